//! Cuts text into chunks of whole records, without splitting them into values.

use std::borrow::Cow;
use std::io::{self, Read};

use bytes::Bytes;
use memchr::{memchr, memchr_iter, memrchr};

use super::Syntax;
use super::csv::{Marks, closing_quote};
use crate::error::{Error, Result};
use crate::limits::{RECORD_BYTES, text_part_rows};
use crate::options::ReadOptions;

/// The size of a chunk, unless a record is longer.
pub const CHUNK_BYTES: usize = 1 << 20;
const SMALLEST_READ: usize = 16 << 10;

/// Whole records.
#[derive(Clone)]
pub struct Chunk {
    pub bytes: Bytes,
    pub first_line: u64,
    /// The number of line ends.
    pub lines: usize,
}

impl Chunk {
    /// The text, which is owned if and only if some bytes are not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        str::from_utf8(&self.bytes).map_or_else(|_| String::from_utf8_lossy(&self.bytes), Cow::Borrowed)
    }
}

/// Reads until the buffer has `wanted` bytes, and tells whether the input ended first.
pub fn fill(reader: &mut impl Read, buffer: &mut Vec<u8>, wanted: usize) -> io::Result<bool> {
    let missing = wanted.saturating_sub(buffer.len());
    // A short file never gets a long buffer.
    let first = missing.min(SMALLEST_READ);
    if reader.take(first as u64).read_to_end(buffer)? < first {
        return Ok(true);
    }
    buffer.reserve_exact(missing - first);
    Ok(reader.take((missing - first) as u64).read_to_end(buffer)? < missing - first)
}

pub struct Cutter {
    name: String,
    /// For CSV, where a quoted field may hold line ends.
    quoting: Option<Marks>,
    newline: u8,
    most_lines: usize,
    /// The lines before the first record that are yet to be dropped.
    skip: u64,
    line: u64,
    /// What was read and not yet cut off.
    pub pending: Vec<u8>,
    /// Whether nothing follows `pending`.
    pub at_end: bool,
}

impl Cutter {
    pub fn new(name: &str, syntax: &Syntax, columns: usize, options: &ReadOptions) -> Self {
        let (quoting, skip) = match syntax {
            Syntax::Csv(dialect) => (Some(dialect.marks), dialect.lines_before_data),
            Syntax::Jsonl => (None, options.skip_rows.unwrap_or(0) as u64),
        };
        let (newline, most_lines) = (syntax.newline(), text_part_rows(columns));
        Self { name: name.to_owned(), quoting, newline, most_lines, skip, line: 1, pending: Vec::new(), at_end: false }
    }

    /// Cuts a chunk again, from its first byte.
    pub fn resuming(self, chunk: &Chunk) -> Self {
        Self { skip: 0, line: chunk.first_line, pending: chunk.bytes.to_vec(), at_end: true, ..self }
    }

    pub fn is_done(&self) -> bool {
        self.at_end && self.pending.is_empty()
    }

    /// Reads a chunk of about `size` bytes.
    pub fn read_chunk(&mut self, reader: &mut impl Read, size: usize) -> Result<Option<Chunk>> {
        let mut wanted = size;
        loop {
            if !self.at_end {
                let filled = fill(reader, &mut self.pending, wanted);
                self.at_end = filled.map_err(|cause| Error::unreadable(&self.name, cause))?;
            }
            match self.cut()? {
                None if !self.at_end => wanted = (2 * self.pending.len()).clamp(size, RECORD_BYTES + 1),
                chunk => return Ok(chunk),
            }
        }
    }

    /// Cuts off the whole records that are pending, up to the size of a part.
    pub fn cut(&mut self) -> Result<Option<Chunk>> {
        self.drop_skipped_lines();
        let mut end = match self.skip {
            0 if self.at_end => self.pending.len(),
            0 => self.end_of_records(&self.pending),
            _ => 0,
        };
        if end == 0 && self.pending.len() > RECORD_BYTES {
            let cause = "the record is longer than the limit of 32 MB; look for a quote that is never closed";
            return Err(Error::at(format!("{}, line {}", self.name, self.line), cause));
        }
        let count_lines = |end| memchr_iter(self.newline, &self.pending[..end]).count();
        let mut lines = count_lines(end);
        let mut allowed = self.most_lines;
        while lines > allowed {
            let limit = memchr_iter(self.newline, &self.pending).nth(allowed - 1).map_or(end, |last| last + 1);
            match self.end_of_records(&self.pending[..limit]) {
                0 => allowed *= 2,
                shorter => (end, lines) = (shorter, count_lines(shorter)),
            }
        }
        if end == 0 {
            return Ok(None);
        }
        let bytes = if end < self.pending.len() / 2 {
            self.pending.drain(..end).collect()
        } else {
            let rest = self.pending.split_off(end);
            std::mem::replace(&mut self.pending, rest)
        };
        let chunk = Chunk { bytes: bytes.into(), first_line: self.line, lines };
        self.line += lines as u64;
        Ok(Some(chunk))
    }

    fn drop_skipped_lines(&mut self) {
        let ends = memchr_iter(self.newline, &self.pending).take(self.skip as usize);
        let (count, length) = ends.fold((0, 0), |(count, _), end| (count + 1, end + 1));
        self.pending.drain(..length);
        (self.skip, self.line) = (self.skip - count, self.line + count);
        if self.skip > 0 && self.at_end {
            self.pending.clear();
        }
    }

    /// The length of the whole records that `bytes` starts with.
    fn end_of_records(&self, bytes: &[u8]) -> usize {
        let last_end = |from: usize, to: usize| memrchr(self.newline, &bytes[from..to]).map(|at| from + at + 1);
        let Some(marks) = self.quoting else { return last_end(0, bytes.len()).unwrap_or(0) };
        // `outside` is where the text after the last quoted field starts.
        let (mut end, mut outside, mut next) = (0, 0, 0);
        while let Some(quote) = memchr(b'"', &bytes[next..]).map(|at| next + at) {
            next = quote + 1;
            if marks.opens_field(&bytes[..quote]) {
                end = last_end(outside, quote).unwrap_or(end);
                let Some((close, _)) = closing_quote(bytes, next) else { return end };
                (outside, next) = (close + 1, close + 1);
            }
        }
        last_end(outside, bytes.len()).unwrap_or(end)
    }
}
