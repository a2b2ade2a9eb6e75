//! Sorts entries by key, a slice of the key space at a time, spilling what does not fit in memory.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicUsize, Ordering};

use keyberg_table::{Result, Spill};
use parking_lot::RwLock;
use rayon::prelude::*;

use crate::Entry;

const BUCKETS: usize = 256;
/// Each spill file has its own range of buckets, so that its space can be given up once they have been taken.
const SPILLS: usize = 8;
const BUCKETS_PER_SPILL: usize = BUCKETS / SPILLS;

/// The keys whose fingerprint starts with a byte in this range.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeySlice(pub Range<usize>);

impl KeySlice {
    /// Every key.
    pub const ALL: Self = Self(0..BUCKETS);

    /// Slice number `part` of `parts` equal ones.
    pub fn nth(part: usize, parts: usize) -> Self {
        Self(part * BUCKETS / parts..(part + 1) * BUCKETS / parts)
    }

    /// The first words of the fingerprints in it.
    pub fn words(&self) -> RangeInclusive<u64> {
        (self.0.start as u64) << 56..=((self.0.end as u64) << 56).wrapping_sub(1)
    }

    /// Its part of a list that is sorted by key.
    pub fn of<'a>(&self, entries: &'a [Entry]) -> &'a [Entry] {
        let [start, end] =
            [self.0.start, self.0.end].map(|limit| entries.partition_point(|entry| bucket(entry) < limit));
        &entries[start..end]
    }
}

fn bucket(entry: &Entry) -> usize {
    (entry.key[0] >> 56) as usize
}

enum Place {
    Memory(Vec<Entry>),
    /// Where its entries start in each spill file.
    Disk([u64; SPILLS]),
}

/// Entries that arrived together, grouped by bucket.
struct Run {
    starts: Vec<u32>,
    place: Place,
}

impl Run {
    fn range(&self, buckets: &Range<usize>) -> Range<usize> {
        self.starts[buckets.start] as usize..self.starts[buckets.end] as usize
    }
}

/// Takes entries from any thread, and hands them back sorted by key and then by address.
pub struct Sorter {
    runs: RwLock<(Vec<Run>, usize)>,
    budget: usize,
    /// Each file, with the number of its buckets that have been taken.
    spills: [(Spill, AtomicUsize); SPILLS],
}

/// Groups entries by a small number, keeping their order. Returns where each group starts, and the end.
fn scatter(from: &[Entry], to: &mut [Entry], groups: usize, group: impl Fn(&Entry) -> usize) -> Vec<u32> {
    let mut starts = vec![0u32; groups + 2];
    from.iter().for_each(|entry| starts[group(entry) + 2] += 1);
    (2..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    for entry in from {
        let next = &mut starts[group(entry) + 1];
        to[*next as usize] = *entry;
        *next += 1;
    }
    starts.pop();
    starts
}

impl Sorter {
    /// A sorter that keeps up to `budget` bytes in memory.
    pub fn new(budget: usize) -> Self {
        Self { runs: RwLock::default(), budget, spills: Default::default() }
    }

    /// Adds entries.
    pub fn push(&self, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut grouped = bytemuck::zeroed_vec(entries.len());
        let starts = scatter(entries, &mut grouped, BUCKETS, bucket);
        let place = match (self.len() + entries.len()) * size_of::<Entry>() <= self.budget {
            true => Place::Memory(grouped),
            false => {
                let mut offsets = [0; SPILLS];
                for (number, (spill, _)) in self.spills.iter().enumerate() {
                    let [start, end] = [number, number + 1].map(|at| starts[at * BUCKETS_PER_SPILL] as usize);
                    offsets[number] = spill.append(bytemuck::cast_slice(&grouped[start..end]))?.start;
                }
                Place::Disk(offsets)
            }
        };
        let mut runs = self.runs.write();
        runs.0.push(Run { starts, place });
        runs.1 += entries.len();
        Ok(())
    }

    /// Gives up all entries.
    pub fn clear(&self) {
        *self.runs.write() = Default::default();
        self.spills.iter().for_each(|(spill, _)| spill.clear());
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.runs.read().1
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Equal slices that cover the key space with about `most` entries or fewer in each.
    pub fn slices(&self, most: usize) -> Vec<KeySlice> {
        let parts = self.len().div_ceil(most.max(1)).clamp(1, BUCKETS);
        (0..parts).map(|part| KeySlice::nth(part, parts)).collect()
    }

    /// The entries of a slice, sorted. Nothing may be pushed meanwhile.
    pub fn sorted(&self, slice: &KeySlice) -> Result<Vec<Entry>> {
        let runs = &self.runs.read_recursive().0;
        let count = |buckets: &Range<usize>| runs.iter().map(|run| run.range(buckets).len()).sum::<usize>();
        let mut sorted: Vec<Entry> = bytemuck::zeroed_vec(count(&slice.0));
        // A share is as many buckets as sort within a core's cache.
        const SHARE: usize = 8 << 10;
        let width = (slice.0.len() * SHARE / sorted.len().max(1)).max(1);
        let (mut shares, mut rest) = (Vec::new(), sorted.as_mut_slice());
        for start in slice.0.clone().step_by(width) {
            let buckets = start..slice.0.end.min(start + width);
            let (share, later) = rest.split_at_mut(count(&buckets));
            shares.push((buckets, share));
            rest = later;
        }
        shares.into_par_iter().try_for_each_init(Vec::new, |gathered, (buckets, share)| {
            self.gather(runs, &buckets, gathered)?;
            sort_into(gathered, share, &KeySlice(buckets));
            Ok::<_, keyberg_table::Error>(())
        })?;
        Ok(sorted)
    }

    /// The entries of a slice that will not be asked for again.
    pub(crate) fn take(&self, slice: &KeySlice) -> Result<Vec<Entry>> {
        let sorted = self.sorted(slice)?;
        for (spill, taken) in slice.0.clone().map(|bucket| &self.spills[bucket / BUCKETS_PER_SPILL]) {
            if taken.fetch_add(1, Ordering::AcqRel) + 1 == BUCKETS_PER_SPILL {
                spill.clear();
            }
        }
        Ok(sorted)
    }

    fn gather(&self, runs: &[Run], buckets: &Range<usize>, into: &mut Vec<Entry>) -> Result<()> {
        into.clear();
        for run in runs {
            let offsets = match &run.place {
                Place::Memory(entries) => {
                    into.extend_from_slice(&entries[run.range(buckets)]);
                    continue;
                }
                Place::Disk(offsets) => offsets,
            };
            let files = buckets.start / BUCKETS_PER_SPILL..buckets.end.div_ceil(BUCKETS_PER_SPILL);
            for (number, ((spill, _), offset)) in
                files.clone().zip(self.spills[files.clone()].iter().zip(&offsets[files]))
            {
                let first = number * BUCKETS_PER_SPILL;
                let range = run.range(&(buckets.start.max(first)..buckets.end.min(first + BUCKETS_PER_SPILL)));
                let (start, skipped) = (into.len(), range.start - run.starts[first] as usize);
                into.resize(start + range.len(), Entry::default());
                spill.read_into(
                    offset + (skipped * size_of::<Entry>()) as u64,
                    bytemuck::cast_slice_mut(&mut into[start..]),
                )?;
            }
        }
        Ok(())
    }
}

/// Fingerprints are spread evenly, so one scatter leaves groups of about one key.
fn sort_into(from: &[Entry], to: &mut [Entry], slice: &KeySlice) {
    let groups = from.len().clamp(1, 1 << 20);
    let (first, per_bucket) = (*slice.words().start(), groups.div_ceil(slice.0.len()) as u64);
    let group = |entry: &Entry| ((((entry.key[0] - first) >> 24) * per_bucket) >> 32) as usize;
    for ends in scatter(from, to, per_bucket as usize * slice.0.len(), group).windows(2) {
        if ends[1] - ends[0] > 1 {
            to[ends[0] as usize..ends[1] as usize].sort_unstable_by_key(|entry| (entry.key[0], entry.key[1], entry.at));
        }
    }
}
