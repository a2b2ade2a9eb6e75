//! Puts rows in a table's sort order: in memory, or through sorted runs on disk.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::{SortOptions, interleave_record_batch};
use arrow::row::{RowConverter, Rows, SortField};
use iceberg::spec::{NullOrder, SortDirection, SortOrder};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::columns::array_by_id;
use crate::{Result, Spill, memory_size, transform};

/// Each row as bytes that compare as the rows sort.
fn sort_keys(order: &SortOrder, batch: &RecordBatch) -> Result<Rows> {
    let values = order.fields.iter().map(|field| transform(&field.transform, &array_by_id(batch, field.source_id)?));
    let values = values.collect::<Result<Vec<_>>>()?;
    let fields = order.fields.iter().zip(&values).map(|(field, values)| {
        let descending = field.direction == SortDirection::Descending;
        let options = SortOptions { descending, nulls_first: field.null_order == NullOrder::First };
        SortField::new_with_options(values.data_type().clone(), options)
    });
    Ok(RowConverter::new(fields.collect())?.convert_columns(&values)?)
}

/// Batches, and their rows in the sort order. Equal rows keep their order.
pub(crate) struct Sorted {
    batches: Vec<RecordBatch>,
    /// Each row as (batch, row in it).
    rows: Vec<(usize, usize)>,
}

impl Sorted {
    pub fn new(order: &SortOrder, batches: Vec<RecordBatch>) -> Result<Self> {
        Self::split(order, batches, None).map(|(sorted, _)| sorted)
    }

    /// The rows up to a sort key, and a copy of the rest.
    fn split(order: &SortOrder, batches: Vec<RecordBatch>, bound: Option<&[u8]>) -> Result<(Self, Vec<RecordBatch>)> {
        let keys = batches.par_iter().map(|batch| sort_keys(order, batch)).collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
        for (batch, keys) in (0u32..).zip(&keys) {
            rows.extend((0u32..).zip(keys).map(|(row, key)| (key.data(), batch, row)));
        }
        rows.par_sort_unstable();
        let end = rows.partition_point(|(key, ..)| bound.is_none_or(|bound| *key <= bound));
        let mut sorted =
            Self { rows: rows.into_iter().map(|(_, batch, row)| (batch as usize, row as usize)).collect(), batches };
        let rest = sorted.gather(&sorted.rows[end..], SHARE)?;
        sorted.rows.truncate(end);
        Ok((sorted, rest))
    }

    fn gather(&self, rows: &[(usize, usize)], piece_rows: usize) -> Result<Vec<RecordBatch>> {
        let batches: Vec<_> = self.batches.iter().collect();
        rows.par_chunks(piece_rows).map(|rows| Ok(interleave_record_batch(&batches, rows)?)).collect()
    }

    /// The memory that a row takes, on average.
    pub fn row_bytes(&self) -> usize {
        let rows: usize = self.batches.iter().map(RecordBatch::num_rows).sum();
        (self.batches.iter().map(memory_size).sum::<usize>() / rows.max(1)).max(1)
    }

    /// The rows in order, in groups of even size with at most `most_rows` rows.
    pub fn groups(&self, most_rows: usize) -> impl Iterator<Item = Result<Vec<RecordBatch>>> {
        let rows = self.rows.len().div_ceil(self.rows.len().div_ceil(most_rows).max(1));
        self.rows.chunks(rows.max(1)).map(|rows| self.gather(rows, SHARE))
    }
}

/// The rows that one task gathers.
const SHARE: usize = 16 << 10;
/// A merge holds a piece of each run, so a run has this many pieces, and there are about half as many runs.
const RUN_PIECES: usize = 256;

/// Sorted runs on disk.
#[derive(Default)]
pub(crate) struct Runs {
    spill: Spill,
    /// Each piece's first sort key, and where the piece is.
    pieces: Mutex<Vec<(Vec<u8>, Range<u64>)>>,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.pieces.lock().is_empty()
    }

    /// Whether another run would make the merge too wide, or the runs take more than `bytes`.
    pub fn is_full(&self, bytes: u64) -> bool {
        let pieces = self.pieces.lock();
        pieces.len() >= RUN_PIECES * RUN_PIECES / 2 || pieces.last().is_some_and(|(_, place)| place.end > bytes)
    }

    pub fn add(&self, order: &SortOrder, run: &Sorted) -> Result<()> {
        let piece_rows = run.rows.len().div_ceil(RUN_PIECES).max(1);
        for rows in run.rows.chunks(piece_rows * RUN_PIECES / 8) {
            let store = |piece: &RecordBatch| {
                Ok((sort_keys(order, &piece.slice(0, 1))?.row(0).data().to_vec(), self.spill.append_batch(piece)?))
            };
            let stored = run.gather(rows, piece_rows)?.par_iter().map(store).collect::<Result<Vec<_>>>()?;
            self.pieces.lock().extend(stored);
        }
        Ok(())
    }

    /// Hands all rows to `visit` in order, reading about `budget` bytes at a time.
    ///
    /// Pieces are read in the order of their first keys, so the rows up to the next piece's first key are complete.
    pub fn merge(&self, order: &SortOrder, budget: usize, mut visit: impl FnMut(Sorted) -> Result<()>) -> Result<()> {
        let mut pieces = std::mem::take(&mut *self.pieces.lock());
        pieces.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut held, mut bytes) = (Vec::new(), 0);
        for (at, (_, place)) in pieces.iter().enumerate() {
            let (piece, next) = (self.spill.read_batch(place)?, pieces.get(at + 1));
            bytes += memory_size(&piece);
            held.push(piece);
            if bytes >= budget || next.is_none() {
                let (complete, rest) = Sorted::split(order, held, next.map(|(key, _)| key.as_slice()))?;
                visit(complete)?;
                (held, bytes) = (rest, 0);
            }
        }
        Ok(())
    }
}
