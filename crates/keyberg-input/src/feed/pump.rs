//! The thread that reads a feed's stream.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;

use super::{Arrival, NAME, READ_BYTES};
use crate::detect::{self, Reader};
use crate::error::{Error, Result};
use crate::options::{Format, ReadOptions};
use crate::typed::ipc::IpcStream;

pub(super) struct Outlet {
    pub sender: SyncSender<Result<Arrival>>,
    pub is_stopped: Arc<AtomicBool>,
}

impl Outlet {
    /// Says whether more is wanted.
    fn send(&self, arrival: Arrival) -> bool {
        self.sender.send(Ok(arrival)).is_ok() && !self.is_stopped.load(Ordering::Relaxed)
    }
}

/// Sends what arrives until the stream ends or the feed is dropped.
pub(super) fn pump(reader: Reader, options: &ReadOptions, outlet: &Outlet) -> Result<()> {
    let unreadable = |cause| Error::unreadable(NAME, cause);
    let (start, reader) =
        detect::decompressed(reader).and_then(|reader| detect::peek(reader, 4)).map_err(unreadable)?;
    match detect::format_of(NAME, &start, options) {
        _ if start.is_empty() => Ok(()),
        Some(Format::Parquet | Format::Xlsx) => {
            Err(Error::at(NAME, "only CSV, JSON Lines and Arrow streams can be read as they arrive"))
        }
        Some(Format::Arrow) => {
            let mut stream = IpcStream::open(NAME, reader, false)?;
            while let Some(batch) = stream.next_batch()?
                && outlet.send(Arrival::Batch(batch))
            {}
            Ok(())
        }
        _ => pump_text(detect::decoded(reader, options).map_err(unreadable)?, outlet).map_err(unreadable),
    }
}

fn pump_text(mut reader: Reader, outlet: &Outlet) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        match reader.read(&mut buffer) {
            Ok(count) if count > 0 && outlet.send(Arrival::Text(buffer[..count].to_vec())) => {}
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map(drop),
        }
    }
}
