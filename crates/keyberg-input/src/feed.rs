//! Turns a stream that stays open into a series of sources.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use arrow::array::RecordBatch;

use crate::detect::{self, Reader};
use crate::error::{Error, Result};
use crate::limits::{RECORD_BYTES, fits_part};
use crate::options::{Format, ReadOptions};
use crate::source::Source;
use crate::text::cut::{CHUNK_BYTES, Cutter};
use crate::text::dialect::Dialect;
use crate::text::{Syntax, TextSource};
use crate::typed::ipc::IpcStream;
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
    rows_before: u64,
}

enum Arrival {
    Text(Vec<u8>),
    Batch(RecordBatch),
}

impl Feed {
    /// Starts reading.
    pub fn new(reader: Box<dyn Read + Send>, options: &ReadOptions) -> Self {
        let (sender, arrivals) = sync_channel(BACKLOG);
        let own_options = options.clone();
        let started = std::thread::Builder::new().name("keyberg-feed".into()).spawn(move || {
            if let Err(error) = pump(reader, &own_options, &sender) {
                // Nobody is left to tell if the feed was dropped.
                _ = sender.send(Err(error));
            }
        });
        let failure = started.err().map(|cause| Error::unreadable(NAME, cause));
        let (start, columns) = Default::default();
        Self { options: options.clone(), arrivals, failure, start, text: None, columns, rows_before: 0 }
    }

    /// Waits for a whole record, then returns all that have arrived, up to a part; `None` once the stream has ended.
    ///
    /// The columns of JSON Lines are all the keys seen so far, so they can grow from one source to the next.
    pub fn next_source(&mut self) -> Result<Option<Source>> {
        let outcome = self.wait_for_source();
        outcome.inspect_err(|error| (self.failure, self.text) = (Some(error.clone()), None))
    }

    fn wait_for_source(&mut self) -> Result<Option<Source>> {
        let mut batches = self.take_arrived(None);
        loop {
            if let Some(source) = self.batch_source(batches) {
                return Ok(Some(source));
            }
            if let Some(source) = self.text_source()? {
                return Ok(Some(source));
            }
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            let Ok(arrival) = self.arrivals.recv() else { return self.finish() };
            batches = self.take_arrived(Some(arrival));
        }
    }

    /// Takes in what is waiting, up to about a part.
    fn take_arrived(&mut self, mut first: Option<Result<Arrival>>) -> Vec<RecordBatch> {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while self.failure.is_none()
            && (first.is_some() || fits_part(rows, bytes) && self.pending().len() < CHUNK_BYTES)
        {
            match first.take().or_else(|| self.arrivals.try_recv().ok()) {
                Some(Ok(Arrival::Text(text))) => self.pending().extend_from_slice(&text),
                Some(Ok(Arrival::Batch(batch))) => {
                    (rows, bytes) = (rows + batch.num_rows(), bytes + batch_bytes(&batch));
                    batches.extend((batch.num_rows() > 0).then_some(batch));
                }
                Some(Err(error)) => self.failure = Some(error),
                None => break,
            }
        }
        batches
    }

    fn pending(&mut self) -> &mut Vec<u8> {
        self.text.as_mut().map_or(&mut self.start, |(_, cutter)| &mut cutter.pending)
    }

    fn batch_source(&mut self, batches: Vec<RecordBatch>) -> Option<Source> {
        let (schema, rows_before) = (batches.first()?.schema(), self.rows_before);
        self.rows_before += batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
        Some(Source::typed(TypedSource::from_batches(NAME, schema, batches, rows_before, &self.options)))
    }

    fn text_source(&mut self) -> Result<Option<Source>> {
        self.detect_syntax(false)?;
        let Some((syntax, cutter)) = &mut self.text else { return Ok(None) };
        while let Some(chunk) = cutter.cut()? {
            if !chunk.bytes.trim_ascii().is_empty() {
                let size = chunk.bytes.len() as u64;
                let text = TextSource::arrived(NAME, chunk, syntax.clone(), &self.columns, &self.options)?;
                self.columns = text.columns().to_vec();
                return Ok(Some(Source::text(text, size)));
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<Option<Source>> {
        self.detect_syntax(true)?;
        self.text.iter_mut().for_each(|(_, cutter)| cutter.at_end = true);
        self.text_source()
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
            let format = self.options.format;
            syntax = match format.map_or_else(|| detect::looks_like_json(sample), |format| format == Format::Jsonl) {
                true => Some(Syntax::Jsonl),
                false => Dialect::detect(NAME, sample, is_all, format, &self.options)?.map(Arc::new).map(Syntax::Csv),
            };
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

/// Sends what arrives until the stream ends or the feed is dropped.
fn pump(reader: Reader, options: &ReadOptions, sender: &SyncSender<Result<Arrival>>) -> Result<()> {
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
                && sender.send(Ok(Arrival::Batch(batch))).is_ok()
            {}
            Ok(())
        }
        _ => pump_text(detect::decoded(reader, options).map_err(unreadable)?, sender).map_err(unreadable),
    }
}

fn pump_text(mut reader: Reader, sender: &SyncSender<Result<Arrival>>) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        match reader.read(&mut buffer) {
            Ok(count) if count > 0 && sender.send(Ok(Arrival::Text(buffer[..count].to_vec()))).is_ok() => {}
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map(drop),
        }
    }
}
