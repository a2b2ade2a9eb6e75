//! Where a rewrite put each row, so that deletes which arrive meanwhile can follow it.

use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;
use keyberg_table::{RowAt, Spill};
use parking_lot::Mutex;

use crate::Result;

/// A run of consecutive labels is stored as its first label, and its length in this many low bits.
const LENGTH_BITS: u32 = 16;
const LONGEST_RUN: usize = (1 << LENGTH_BITS) - 1;
/// Places are read this many at a time.
const PAGE: u64 = 512;

/// Rows that follow one another in a new file.
struct Stretch {
    first: RowAt,
    labels: RangeInclusive<u64>,
    runs: Range<u64>,
}

/// The new place of each label, kept on disk. Recording is cheap; the cost of looking up is paid only after a race.
pub(super) struct Moves {
    spill: Spill,
    stretches: Mutex<Vec<Stretch>>,
    /// The labels in one table of places, which is built in memory.
    window: u64,
    /// Where each table that has been built starts in the spill.
    tables: HashMap<u64, u64>,
}

impl Moves {
    /// For labels below `labels`, in about `budget` bytes.
    pub fn new(labels: u64, budget: usize) -> Self {
        let window = labels.min((budget / size_of::<RowAt>()) as u64).max(1).next_multiple_of(PAGE);
        Self { spill: Spill::default(), stretches: Mutex::default(), window, tables: HashMap::default() }
    }

    pub fn record(&self, labels: &[u64], first: RowAt) -> Result<()> {
        let Some((&least, &most)) = labels.iter().min().zip(labels.iter().max()) else { return Ok(()) };
        let runs = labels.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(LONGEST_RUN));
        let runs: Vec<u64> = runs.map(|run| run[0] << LENGTH_BITS | run.len() as u64).collect();
        let runs = self.spill.append(bytemuck::cast_slice(&runs))?;
        self.stretches.lock().push(Stretch { first, labels: least..=most, runs });
        Ok(())
    }

    /// Hands `visit` the place of each recorded label. They ascend.
    pub fn follow(&mut self, labels: impl Iterator<Item = u64>, mut visit: impl FnMut(RowAt)) -> Result<()> {
        let (mut loaded, mut places) = (None, [RowAt::default(); PAGE as usize]);
        for label in labels {
            let page = label - label % PAGE;
            if loaded.replace(page) != Some(page) {
                let offset = self.table(page / self.window)? + page % self.window * size_of::<RowAt>() as u64;
                self.spill.read_into(offset, bytemuck::cast_slice_mut(&mut places))?;
            }
            visit(places[(label % PAGE) as usize]);
        }
        Ok(())
    }

    fn table(&mut self, number: u64) -> Result<u64> {
        if let Some(&offset) = self.tables.get(&number) {
            return Ok(offset);
        }
        let wanted = number * self.window..(number + 1) * self.window;
        let mut places = vec![RowAt::default(); self.window as usize];
        let overlaps =
            |stretch: &&Stretch| *stretch.labels.start() < wanted.end && wanted.start <= *stretch.labels.end();
        for stretch in self.stretches.get_mut().iter().filter(overlaps) {
            let mut runs = vec![0u64; (stretch.runs.end - stretch.runs.start) as usize / size_of::<u64>()];
            self.spill.read_into(stretch.runs.start, bytemuck::cast_slice_mut(&mut runs))?;
            let labels = runs.iter().flat_map(|run| (run >> LENGTH_BITS..).take(*run as usize & LONGEST_RUN));
            for (label, place) in labels.zip(stretch.first.0..).filter(|(label, _)| wanted.contains(label)) {
                places[(label - wanted.start) as usize] = RowAt(place);
            }
        }
        let offset = self.spill.append(bytemuck::cast_slice(&places))?.start;
        self.tables.insert(number, offset);
        Ok(offset)
    }
}
