//! What a policy decides: rows to add and rows to delete.

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use keyberg_table::{RowAt, TableWriter, View, bitmap_of};
use parking_lot::Mutex;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::Context;
use crate::{Counts, Result};

/// What was decided about some keys.
#[derive(Debug, Default)]
pub struct Decision {
    /// Rows of the batch to add as they are.
    pub take: Vec<RowAt>,
    /// Live stored rows to delete.
    pub delete: Vec<RowAt>,
    /// What became of the keys' incoming rows.
    pub counts: Counts,
}

/// A set of stored rows, gathered in any order.
#[derive(Default)]
pub struct RowSet {
    sets: Vec<RoaringBitmap>,
    unsorted: Vec<Vec<u32>>,
}

impl RowSet {
    /// An empty set, for a view with this many files.
    pub fn new(files: usize) -> Self {
        Self { sets: vec![RoaringBitmap::new(); files], unsorted: vec![Vec::new(); files] }
    }

    /// Adds rows.
    pub fn extend(&mut self, rows: impl IntoIterator<Item = RowAt>) {
        const WORTH_PACKING: usize = 1 << 20;
        for row in rows {
            let (set, unsorted) = (&mut self.sets[row.file() as usize], &mut self.unsorted[row.file() as usize]);
            unsorted.push(row.position());
            if unsorted.len() == WORTH_PACKING {
                *set |= bitmap_of(std::mem::take(unsorted));
            }
        }
    }

    /// Adds positions of one file.
    pub fn union(&mut self, file: u32, positions: &RoaringBitmap) {
        self.sets[file as usize] |= positions;
    }

    /// The positions in each file of the view.
    pub fn finish(self) -> Vec<RoaringBitmap> {
        self.sets
            .into_par_iter()
            .zip(self.unsorted)
            .with_min_len(8)
            .map(|(set, unsorted)| set | bitmap_of(unsorted))
            .collect()
    }
}

#[derive(Default)]
struct Gathered {
    taken: Vec<BooleanBufferBuilder>,
    deleted: RowSet,
    counts: Counts,
    has_built_rows: bool,
    /// Decisions are applied in bulk, so that the sets stay in one core's cache instead of moving with the lock.
    waiting: Vec<Decision>,
}

impl Gathered {
    fn apply_waiting(&mut self) {
        for decision in self.waiting.drain(..) {
            decision.take.iter().for_each(|row| self.taken[row.file() as usize].set_bit(row.position() as usize, true));
            self.deleted.extend(decision.delete);
        }
    }
}

/// Takes the rows that a write adds.
pub(super) trait Sink: Sync {
    /// Takes the given rows of a batch of the table's columns.
    fn write_some(&self, batch: RecordBatch, rows: Vec<u32>) -> Result<()>;
}

impl Sink for TableWriter<'_> {
    fn write_some(&self, batch: RecordBatch, rows: Vec<u32>) -> Result<()> {
        TableWriter::write_some(self, batch, rows)
    }
}

/// Collects decisions, from any thread.
pub struct Plan<'a> {
    /// None in a dry run.
    writer: Option<&'a dyn Sink>,
    gathered: Mutex<Gathered>,
}

/// All that was decided.
pub(super) struct Decided {
    /// For each chunk of the batch, the rows to add.
    pub taken: Vec<BooleanBuffer>,
    /// The positions to delete in each data file that has any.
    pub deleted: Vec<(u32, RoaringBitmap)>,
    pub counts: Counts,
    pub has_built_rows: bool,
}

impl<'a> Plan<'a> {
    pub(super) fn new(context: Context<'_>, writer: Option<&'a dyn Sink>) -> Self {
        let none_of = |rows| {
            let mut bits = BooleanBufferBuilder::new(rows);
            bits.append_n(rows, false);
            bits
        };
        let mut plan = Self::without_batch(context.view, writer);
        let gathered = plan.gathered.get_mut();
        gathered.taken = context.incoming.chunk_sizes().map(none_of).collect();
        gathered.counts = context.incoming.counts();
        plan
    }

    /// A plan that adds only rows that its policy makes.
    pub(super) fn without_batch(view: &View, writer: Option<&'a dyn Sink>) -> Self {
        let gathered = Gathered { deleted: RowSet::new(view.files().len()), ..Gathered::default() };
        Self { writer, gathered: Mutex::new(gathered) }
    }

    /// Records a decision.
    pub fn record(&self, decision: Decision) {
        const BULK: usize = 32;
        let mut gathered = self.gathered.lock();
        gathered.counts += decision.counts;
        gathered.waiting.push(decision);
        if gathered.waiting.len() == BULK {
            gathered.apply_waiting();
        }
    }

    /// What has become of the rows so far.
    pub fn counts(&self) -> Counts {
        self.gathered.lock().counts
    }

    /// Deletes live positions of one data file.
    pub fn delete_all(&self, file: u32, positions: &RoaringBitmap) {
        self.gathered.lock().deleted.union(file, positions);
    }

    /// Adds the given rows of a batch that the policy made itself, in the table's columns. Hash columns and audit
    /// times that it leaves unfilled are filled; other unfilled columns are NULL.
    pub fn add(&self, batch: RecordBatch, rows: Vec<u32>) -> Result<()> {
        self.gathered.lock().has_built_rows |= !rows.is_empty();
        self.writer.map_or(Ok(()), |writer| writer.write_some(batch, rows))
    }

    pub(super) fn finish(self) -> Decided {
        let mut gathered = self.gathered.into_inner();
        gathered.apply_waiting();
        let Gathered { mut taken, deleted, counts, has_built_rows, .. } = gathered;
        let deleted = (0..).zip(deleted.finish()).filter(|(_, positions)| !positions.is_empty()).collect();
        Decided { taken: taken.iter_mut().map(BooleanBufferBuilder::finish).collect(), deleted, counts, has_built_rows }
    }
}
