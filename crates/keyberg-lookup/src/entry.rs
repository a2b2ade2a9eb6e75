//! A row, reduced to what deciding about it takes.

use keyberg_table::RowAt;
use rayon::prelude::*;

/// A key's fingerprint.
pub type Key = [u64; 2];

/// A stored row or a row of a batch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    /// The fingerprint of its key.
    pub key: Key,
    /// The fingerprint of its values.
    pub value: u64,
    /// The code of its first order column: the greater wins, and NULL is 0.
    pub rank: u64,
    /// Where it is.
    pub at: RowAt,
}

/// One key: its rows in a batch, in input order, and its live stored rows, oldest file first.
#[derive(Debug, Clone, Copy)]
pub struct KeyGroup<'a> {
    /// Never empty.
    pub incoming: &'a [Entry],
    /// Empty for a new key.
    pub stored: &'a [Entry],
}

/// Pairs two lists that are sorted by key.
pub fn key_groups<'a>(incoming: &'a [Entry], mut stored: &'a [Entry]) -> impl Iterator<Item = KeyGroup<'a>> {
    incoming.chunk_by(|a, b| a.key == b.key).map(move |incoming| {
        let key = incoming[0].key;
        stored = &stored[stored.iter().take_while(|entry| entry.key < key).count()..];
        let (same, later) = stored.split_at(stored.iter().take_while(|entry| entry.key == key).count());
        stored = later;
        KeyGroup { incoming, stored: same }
    })
}

/// Cuts two lists that are sorted by key into matching shares for all cores, never within a key.
pub fn par_key_groups<'a>(
    incoming: &'a [Entry],
    stored: &'a [Entry],
) -> impl IndexedParallelIterator<Item = (&'a [Entry], &'a [Entry])> {
    let mut rest = stored;
    let with_stored = |incoming: &'a [Entry]| {
        let (stored, later) =
            rest.split_at(rest.partition_point(|entry| Some(entry.key) <= incoming.last().map(|last| last.key)));
        rest = later;
        (incoming, stored)
    };
    shares(incoming).map(with_stored).collect::<Vec<_>>().into_par_iter()
}

/// Cuts a list that is sorted by key into shares of work, never within a key.
pub(crate) fn shares(mut entries: &[Entry]) -> impl Iterator<Item = &[Entry]> {
    const SHARE: usize = 8 << 10;
    std::iter::from_fn(move || {
        let last = entries.get(SHARE - 1).or(entries.last())?;
        let (share, later) = entries.split_at(entries.partition_point(|entry| entry.key <= last.key));
        entries = later;
        Some(share)
    })
}
