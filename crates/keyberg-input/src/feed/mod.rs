//! Turns a stream that stays open into a series of sources.

mod position;
mod pump;

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;

pub use self::position::Position;
use self::position::Progress;
use self::pump::{Outlet, pump};
use crate::error::{Error, Result};
use crate::limits::{RECORD_BYTES, fits_part};
use crate::options::ReadOptions;
use crate::source::{Body, Source};
use crate::text::ahead::{Ahead, LastWanted};
use crate::text::cut::{CHUNK_BYTES, Cutter};
use crate::text::{Syntax, TextSource};
use crate::typed::{TypedSource, batch_bytes};

const NAME: &str = "stdin";
const READ_BYTES: usize = 64 << 10;
/// How many reads or batches may wait to be taken.
const BACKLOG: usize = 64;

/// CSV, JSON Lines or an Arrow stream that arrives over time. Messages call it `stdin`.
///
/// A thread reads ahead by a bounded amount. It ends with the stream, or at its first read after the feed is dropped.
pub struct Feed {
    options: ReadOptions,
    arrivals: Receiver<Result<Arrival>>,
    /// An error that came after rows which are handed out first. It is final.
    failure: Option<Error>,
    /// Text that arrived before its syntax was known.
    start: Vec<u8>,
    text: Option<(Syntax, Cutter)>,
    /// The JSON keys seen so far.
    columns: Vec<String>,
    progress: Progress,
    last_wanted: LastWanted,
    is_stopped: Arc<AtomicBool>,
    /// Whether nothing more will arrive.
    is_closed: bool,
}

enum Arrival {
    Text(Vec<u8>),
    Batch(RecordBatch),
}

impl Feed {
    /// Starts reading.
    pub fn new(reader: Box<dyn Read + Send>, options: &ReadOptions) -> Self {
        let (sender, arrivals) = sync_channel(BACKLOG);
        let is_stopped = Arc::new(AtomicBool::new(false));
        let (own_options, outlet) = (options.clone(), Outlet { sender, is_stopped: is_stopped.clone() });
        let started = std::thread::Builder::new().name("keyberg-feed".into()).spawn(move || {
            if let Err(error) = pump(reader, &own_options, &outlet) {
                // Nobody is left to tell if the feed was dropped.
                _ = outlet.sender.send(Err(error));
            }
        });
        let failure = started.err().map(|cause| Error::unreadable(NAME, cause));
        let (start, text, columns, progress, last_wanted, is_closed) = Default::default();
        let options = options.clone();
        Self { options, arrivals, failure, start, text, columns, progress, last_wanted, is_stopped, is_closed }
    }

    /// Drops the records before `position`, and fails unless they are the ones that it was taken after.
    #[must_use]
    pub fn resuming_from(mut self, position: Position) -> Self {
        self.progress.resume_from = Some(position);
        self
    }

    /// The place after the last source.
    pub fn position(&self) -> Position {
        self.progress.position()
    }

    /// Reads no further. The whole records that have arrived can still be taken.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Whether the stream has ended. Its last records may not have been taken yet.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Gathers records for `time` or until they fill a part; `None` if no whole record came.
    ///
    /// The columns of JSON Lines are all the keys seen so far, so they can grow from one source to the next.
    pub fn next_source_within(&mut self, time: Duration) -> Result<Option<Source>> {
        let outcome = self.wait_for_source(Instant::now() + time);
        outcome.inspect_err(|error| (self.failure, self.text) = (Some(error.clone()), None))
    }

    fn wait_for_source(&mut self, deadline: Instant) -> Result<Option<Source>> {
        let mut needs_more = false;
        loop {
            let (batches, has_more) = self.take_arrived(needs_more, deadline)?;
            if let Some(source) = self.batch_source(batches) {
                return Ok(Some(source));
            }
            if let Some(source) = self.text_source()? {
                return Ok(Some(source));
            }
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            if self.is_closed && !self.is_stopped.load(Ordering::Relaxed) {
                return self.finish();
            }
            if needs_more && !has_more {
                return Ok(None);
            }
            needs_more = true;
        }
    }

    /// Takes in about a part at most, or at least one arrival if it `needs_more`, and says whether anything came.
    fn take_arrived(&mut self, needs_more: bool, deadline: Instant) -> Result<(Vec<RecordBatch>, bool)> {
        let (mut batches, mut rows, mut bytes, mut has_more) = (Vec::new(), 0, 0, false);
        while self.failure.is_none()
            && (needs_more && !has_more || fits_part(rows, bytes) && self.pending().len() < CHUNK_BYTES)
        {
            match self.arrivals.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(Ok(Arrival::Text(text))) => self.pending().extend_from_slice(&text),
                Ok(Ok(Arrival::Batch(batch))) if batch.num_rows() > 0 && self.progress.pass_batch(&batch)? => {
                    (rows, bytes) = (rows + batch.num_rows(), bytes + batch_bytes(&batch));
                    batches.push(batch);
                }
                Ok(Ok(Arrival::Batch(_))) => {}
                Ok(Err(error)) => self.failure = Some(error),
                Err(silence) => {
                    self.is_closed = silence == RecvTimeoutError::Disconnected;
                    break;
                }
            }
            has_more = true;
        }
        Ok((batches, has_more))
    }

    fn pending(&mut self) -> &mut Vec<u8> {
        self.text.as_mut().map_or(&mut self.start, |(_, cutter)| &mut cutter.pending)
    }

    fn batch_source(&mut self, batches: Vec<RecordBatch>) -> Option<Source> {
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
        let (schema, rows_before) = (batches.first()?.schema(), self.position().number - rows);
        Some(Source::typed(TypedSource::from_batches(NAME, schema, batches, rows_before, &self.options)))
    }

    fn text_source(&mut self) -> Result<Option<Source>> {
        self.detect_syntax(false)?;
        let Some((syntax, cutter)) = &mut self.text else { return Ok(None) };
        while let Some(chunk) = cutter.cut()? {
            if self.progress.resume_from.is_some() {
                // JSON keys count as seen, as they did before.
                let text = TextSource::arrived(NAME, chunk.clone(), syntax.clone(), &self.columns, &self.options)?;
                self.columns = text.columns().to_vec();
            }
            let chunk = self.progress.pass_text(chunk, syntax.newline())?;
            if !chunk.bytes.trim_ascii().is_empty() {
                let size = chunk.bytes.len() as u64;
                let mut text = TextSource::arrived(NAME, chunk, syntax.clone(), &self.columns, &self.options)?;
                (self.columns, text.ahead) = (text.columns().to_vec(), Some(Ahead::new(&self.last_wanted)));
                let source = Source::text(text, size);
                if let Body::Text(text) = &source.body {
                    text.parse_ahead();
                }
                return Ok(Some(source));
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Source>> {
        self.detect_syntax(true)?;
        self.text.iter_mut().for_each(|(_, cutter)| cutter.at_end = true);
        self.text_source()?.map_or_else(|| self.progress.finish().map(|()| None), |source| Ok(Some(source)))
    }

    /// Tells the syntax from the fewest lines that hold a header, since how many more have arrived is chance.
    fn detect_syntax(&mut self, at_end: bool) -> Result<()> {
        if self.text.is_some() {
            return Ok(());
        }
        let line_ends = memchr::memchr_iter(b'\n', &self.start).map(|end| (end + 1, false));
        let mut syntax = None;
        for (end, is_all) in
            line_ends.skip(self.options.skip_rows.unwrap_or(0)).chain(at_end.then_some((self.start.len(), true)))
        {
            let sample = &self.start[..end];
            if sample.trim_ascii_start().is_empty() {
                continue;
            }
            syntax = Syntax::detect(NAME, sample, is_all, self.options.format, &self.options)?;
            if syntax.is_some() {
                break;
            }
            if end > READ_BYTES {
                return Err(Error::at(NAME, "its first 64 KB hold no header; look for a quote that is never closed"));
            }
        }
        let Some(syntax) = syntax else {
            let is_too_long = self.start.len() > RECORD_BYTES;
            return if is_too_long {
                Err(Error::at(NAME, "its first line is longer than the limit of 32 MB"))
            } else {
                Ok(())
            };
        };
        let mut cutter = Cutter::new(NAME, &syntax, 1, &self.options);
        cutter.pending = std::mem::take(&mut self.start);
        self.text = Some((syntax, cutter));
        Ok(())
    }
}
