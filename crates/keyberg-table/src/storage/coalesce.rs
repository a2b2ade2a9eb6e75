//! Turns many small remote reads into few requests.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::RangeReader;
use crate::{Error, Result};

/// Reading this much that nobody wants takes about as long as one more request.
const MAX_GAP: u64 = 512 << 10;
/// Past this length, two requests side by side are faster than one.
const MAX_SPAN: u64 = 8 << 20;

/// Stretches of a file, in order, each read with one request.
pub(super) struct Spans(pub(super) Vec<(u64, Bytes)>);

impl Spans {
    /// Reads spans such that each of `ranges` lies inside one.
    pub(super) fn read(file: &dyn RangeReader, mut ranges: Vec<Range<u64>>) -> Result<Self> {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        if ranges.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let mut spans: Vec<Range<u64>> = Vec::new();
        for range in ranges {
            match spans.last_mut() {
                Some(last) if range.end <= last.end => {}
                Some(last) if range.start.saturating_sub(last.end) <= MAX_GAP && range.end - last.start <= MAX_SPAN => {
                    last.end = range.end;
                }
                _ => spans.push(range),
            }
        }
        Ok(Self(spans.iter().map(|span| span.start).zip(file.read_ranges(&spans)?).collect()))
    }

    /// The bytes of a range that was asked for.
    pub(super) fn slice(&self, range: &Range<u64>) -> Result<Bytes> {
        if range.start == range.end {
            return Ok(Bytes::new());
        }
        match self.0[..self.0.partition_point(|(start, _)| *start <= range.start)].last() {
            Some((start, bytes)) if range.start < range.end && range.end - start <= bytes.len() as u64 => {
                Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
            }
            _ => Err(Error::corrupt(format!("a file has no bytes {}..{}", range.start, range.end))),
        }
    }
}

/// A reader whose nearby ranges share a request.
pub(super) struct Coalescing(pub(super) Arc<dyn RangeReader>);

impl RangeReader for Coalescing {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let spans = Spans::read(&*self.0, ranges.to_vec())?;
        ranges.iter().map(|range| spans.slice(range)).collect()
    }
}
