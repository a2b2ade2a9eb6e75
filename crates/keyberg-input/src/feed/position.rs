//! How far a feed has come, so that a replay of the same input can go on from there.

use arrow::array::{ArrayData, RecordBatch};
use crc32fast::Hasher;
use memchr::memchr_iter;

use super::NAME;
use crate::error::{Error, Result};
use crate::text::cut::Chunk;

/// A place between two records of a feed. It does not depend on when they arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The lines of text, or the rows of an Arrow stream, that come before it.
    pub number: u64,
    /// A checksum of those, which tells a replay from other input.
    pub checksum: u32,
}

/// Follows a feed, and drops what comes before the position to resume from.
#[derive(Default)]
pub(super) struct Progress {
    number: u64,
    checksum: Hasher,
    pub resume_from: Option<Position>,
}

impl Progress {
    pub fn position(&self) -> Position {
        Position { number: self.number, checksum: self.checksum.clone().finalize() }
    }

    /// Passes over a chunk, and returns its records that are new.
    pub fn pass_text(&mut self, chunk: Chunk, newline: u8) -> Result<Chunk> {
        let lines = self.resume_from.map_or(0, |from| (from.number + 1).saturating_sub(chunk.first_line)) as usize;
        let end = lines
            .checked_sub(1)
            .map_or(0, |last| memchr_iter(newline, &chunk.bytes).nth(last).map_or(chunk.bytes.len(), |end| end + 1));
        self.number = chunk.first_line - 1;
        self.count_lines(&chunk.bytes[..end], newline);
        self.check()?;
        let (bytes, first_line) = (chunk.bytes.slice(end..), self.number + 1);
        self.count_lines(&bytes, newline);
        Ok(Chunk { bytes, first_line, lines: chunk.lines.saturating_sub(lines) })
    }

    fn count_lines(&mut self, text: &[u8], newline: u8) {
        // A replay may have the line end that the last line lacked.
        let lacking = text.last().filter(|last| **last != newline).map(|_| newline);
        for piece in [text, lacking.as_slice()] {
            self.checksum.update(piece);
            self.number += memchr_iter(newline, piece).count() as u64;
        }
    }

    /// Passes over a batch, and says whether it is new.
    pub fn pass_batch(&mut self, batch: &RecordBatch) -> Result<bool> {
        let is_new = self.resume_from.is_none();
        batch.columns().iter().for_each(|values| self.add_buffers(&values.to_data()));
        self.number += batch.num_rows() as u64;
        self.check().map(|()| is_new)
    }

    fn add_buffers(&mut self, data: &ArrayData) {
        let buffers = data.nulls().map(|nulls| nulls.buffer()).into_iter().chain(data.buffers());
        buffers.for_each(|buffer| self.checksum.update(buffer));
        data.child_data().iter().for_each(|child| self.add_buffers(child));
    }

    fn check(&mut self) -> Result<()> {
        match self.resume_from.take_if(|from| from.number <= self.number) {
            Some(from) if from != self.position() => Err(not_a_replay("differs from", from)),
            _ => Ok(()),
        }
    }

    /// Refuses input that has records and ends too soon to be known for a replay.
    pub fn finish(&self) -> Result<()> {
        self.resume_from.filter(|_| self.number > 0).map_or(Ok(()), |from| Err(not_a_replay("is shorter than", from)))
    }
}

fn not_a_replay(how: &str, from: Position) -> Error {
    let cause = format!(
        "it {how} the {} lines or rows that this writer has loaded; replay the same input from its start, or give new \
         input another --writer",
        from.number
    );
    Error::at(NAME, cause)
}
