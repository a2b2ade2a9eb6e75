//! Ranged reads through the cache.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Slot;
use super::entry::{Entry, PAYLOAD};
use crate::Result;
use crate::storage::RangeReader;
use crate::storage::backend::too_short;
use crate::storage::coalesce::{Coalescing, Spans};

/// A miss fetches whole blocks, which take no longer to arrive than a few bytes.
const BLOCK: u64 = 64 * PAYLOAD as u64;
/// Longer spans are stored only from a file's second use on. A job that starts with an empty cache may end with it too.
const SHORT_SPAN: usize = 1 << 20;

struct CachedReader {
    slot: Slot,
    entry: Entry,
    remote: Arc<dyn RangeReader>,
    location: String,
    size: u64,
    is_first_use: bool,
}

impl Slot {
    /// Reads `remote`, which has `size` bytes, through the cache.
    pub(in crate::storage) fn reader(
        self,
        remote: Arc<dyn RangeReader>,
        location: &str,
        size: u64,
    ) -> Arc<dyn RangeReader> {
        let (existing, location) = (self.existing(), location.to_owned());
        let is_first_use = existing.is_none();
        match existing.or_else(|| self.existing_or_new()) {
            Some(entry) => Arc::new(CachedReader { slot: self, entry, remote, location, size, is_first_use }),
            None => Arc::new(Coalescing(remote)),
        }
    }
}

impl CachedReader {
    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.size { Ok(()) } else { Err(too_short(&self.location, range)) }
    }

    fn fetch<'a>(&self, ranges: impl Iterator<Item = &'a Range<u64>>) -> Result<Spans> {
        let blocks =
            |range: &Range<u64>| range.start / BLOCK * BLOCK..(range.end.div_ceil(BLOCK) * BLOCK).min(self.size);
        let spans = Spans::read(&*self.remote, ranges.map(blocks).collect())?;
        if self.slot.cache.admits(spans.0.iter().map(|(_, bytes)| bytes.len() as u64).sum()) {
            for (offset, bytes) in spans.0.iter().filter(|(_, bytes)| !self.is_first_use || bytes.len() <= SHORT_SPAN) {
                _ = self.slot.store(&self.entry, *offset, bytes);
            }
        }
        Ok(spans)
    }
}

impl RangeReader for CachedReader {
    fn read_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        ranges.iter().try_for_each(|range| self.check(range))?;
        let hits: Vec<_> = ranges.iter().map(|range| self.entry.read(range)).collect();
        let fetched = self.fetch(ranges.iter().zip(&hits).filter(|(_, hit)| hit.is_none()).map(|(range, _)| range))?;
        ranges
            .iter()
            .zip(hits)
            .map(|(range, hit)| hit.map_or_else(|| fetched.slice(range), |hit| Ok(hit.into())))
            .collect()
    }
}
