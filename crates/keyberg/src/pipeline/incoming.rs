//! The rows of a batch, in chunks that stay in memory, go to disk, or are read again when they are needed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchIterator};
use arrow::error::ArrowError;
use keyberg_input::{Part, ReadOptions, Rejected, Source};
use keyberg_lookup::Sorter;
use keyberg_table::{Columns, RowAt, Spill, memory_size};
use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;

use super::Policy;
use super::conform::{Conformer, Marks};
use super::regrouped::SliceRows;
use super::shelf::gather;
use super::thin::thin;
use crate::input::OpenSource;
use crate::parts::read_parts;
use crate::settings::Budget;
use crate::{Control, Counts, Result};

struct Chunk {
    source: usize,
    rows: usize,
    marks: Marks,
    /// The rows under the source's own names, if they are in memory.
    held: Mutex<Option<RecordBatch>>,
    /// Where they are otherwise.
    backing: Option<Backing>,
}

enum Backing {
    Part(Box<dyn Part>),
    Disk(Range<u64>),
}

/// How rows become entries.
pub(super) struct Keying<'a> {
    /// The table's columns that the policy's entries are made from.
    pub columns: &'a [usize],
    pub policy: &'a dyn Policy,
    /// Whether sure duplicates get no entry. A worker of a cluster must see every tie, since its rows have no order.
    pub thins: bool,
}

/// A batch that has been conformed and keyed. A row's address is its chunk's number and its place in the chunk.
pub struct Incoming {
    columns: Columns,
    conformers: Vec<Conformer>,
    chunks: Vec<Chunk>,
    spill: Spill,
    budget: Budget,
    /// The memory for rows that could be read again.
    cache_room: usize,
    held_bytes: AtomicUsize,
    widest_row: AtomicUsize,
    /// The rows that were known for duplicates at once, and have no entry.
    thinned: AtomicUsize,
    pub(super) entries: Sorter,
    /// The rows of the slice that is being decided, if they have been regrouped.
    pub(super) at_hand: RwLock<Option<SliceRows>>,
    /// Set in a task of a distributed write.
    pub(super) share: Option<super::distributed::Share>,
}

impl Incoming {
    /// Reads every source once, on all cores.
    pub(super) fn read(
        columns: &Columns,
        conformers: Vec<Conformer>,
        keying: &Keying<'_>,
        budget: Budget,
        control: &Control,
    ) -> Result<Self> {
        let (spill, held_bytes, widest_row) = Default::default();
        let entries = Sorter::new(budget.entries());
        // Keeping a small share of a large batch would cost its memory and save next to nothing.
        let stored_size: u64 = conformers.iter().filter_map(|one| one.open.source.size()).sum();
        let cache_room = if stored_size > budget.cached_rows() as u64 { 0 } else { budget.cached_rows() };
        let mut incoming = Self {
            columns: columns.clone(),
            conformers,
            chunks: Vec::new(),
            spill,
            budget,
            cache_room,
            held_bytes,
            widest_row,
            thinned: AtomicUsize::new(0),
            entries,
            at_hand: RwLock::default(),
            share: None,
        };
        incoming.chunks =
            read_parts(incoming.conformers.iter().map(|one| &one.open.source), |number, source, part| {
                let chunk = incoming.read_chunk(number, source, part, keying)?;
                control.step("reading", chunk.rows, None).map(|()| chunk)
            })?;
        Ok(incoming)
    }

    fn read_chunk(&self, number: u32, source: usize, part: Box<dyn Part>, keying: &Keying<'_>) -> Result<Chunk> {
        const SHARE: usize = 16 << 10;
        let (conformer, can_reread) = (&self.conformers[source], part.is_cheap_to_reread());
        let room = if can_reread { self.cache_room } else { self.budget.held_rows() };
        let is_kept = self.held_bytes.load(Ordering::Relaxed) < room;
        let (raw, marks) = conformer.read(part.as_ref(), (can_reread && !is_kept).then_some(keying.columns))?;
        let (rows, bytes) = (raw.num_rows(), memory_size(&raw));
        self.widest_row.fetch_max(bytes / rows.max(1), Ordering::Relaxed);
        let needed = conformer.assemble(&raw, marks.deletes.as_ref())?.project(keying.columns)?;
        let needed = self.columns.widen(keying.columns, &needed)?;
        (0..rows).into_par_iter().step_by(SHARE).try_for_each(|start| {
            let mut entries = keying
                .policy
                .entries(&needed.slice(start, SHARE.min(rows - start)), RowAt::new(number, start as u32))?;
            if let Some(left_out) = &marks.left_out {
                entries.retain(|entry| !left_out.value(entry.at.position() as usize));
            }
            let read = entries.len();
            if keying.thins {
                thin(&mut entries, |earlier, later| {
                    keying.policy.survivor(earlier, later).filter(|_| marks.omit_alike(earlier.at, later.at))
                });
            }
            self.thinned.fetch_add(read - entries.len(), Ordering::Relaxed);
            self.entries.push(&entries)
        })?;
        let backing = match (can_reread, is_kept) {
            (true, _) => Some(Backing::Part(part)),
            (_, true) => None,
            _ => Some(Backing::Disk(self.spill.append_batch(&raw)?)),
        };
        self.held_bytes.fetch_add(if is_kept { bytes } else { 0 }, Ordering::Relaxed);
        Ok(Chunk { source, rows, marks, held: Mutex::new(is_kept.then_some(raw)), backing })
    }

    /// A chunk under its source's names. Unless it is in memory, only the table's columns in `only` may be filled.
    fn raw(&self, chunk: &Chunk, only: Option<&[usize]>) -> Result<RecordBatch> {
        let held = chunk.held.lock().clone();
        match (held, &chunk.backing) {
            (Some(raw), _) => Ok(raw),
            (_, Some(Backing::Part(part))) => Ok(self.conformers[chunk.source].read(part.as_ref(), only)?.0),
            (_, Some(Backing::Disk(range))) => self.spill.read_batch(range),
            (None, None) => Err(crate::Error::corrupt("a chunk of the batch is nowhere")),
        }
    }

    /// The number of rows in each chunk.
    pub fn chunk_sizes(&self) -> impl ExactSizeIterator<Item = usize> {
        self.chunks.iter().map(|chunk| chunk.rows)
    }

    /// A chunk as the table's columns. With `only`, the others may be unfilled.
    pub fn chunk(&self, number: u32, only: Option<&[usize]>) -> Result<RecordBatch> {
        let chunk = &self.chunks[number as usize];
        self.conformers[chunk.source].assemble(&self.raw(chunk, only)?, chunk.marks.deletes.as_ref())
    }

    /// Hands every chunk to `visit`, on all cores.
    pub fn for_each_chunk(&self, only: &[usize], visit: impl Fn(u32, RecordBatch) -> Result<()> + Sync) -> Result<()> {
        keyberg_table::try_each_bounded(0..self.chunks.len() as u32, |number| {
            visit(number, self.chunk(number, Some(only))?)
        })
    }

    /// Whether its entries have been given up, so that another attempt must read the sources again.
    pub(super) fn is_spent(&self) -> bool {
        self.entries.is_empty() && self.chunks.iter().any(|chunk| chunk.rows > 0)
    }

    /// Frees a chunk's memory, if its rows can be had again.
    pub(super) fn release(&self, number: u32) {
        let chunk = &self.chunks[number as usize];
        if chunk.backing.is_some() {
            chunk.held.lock().take();
        }
    }

    /// The rows at these addresses, in the order given, with the table's columns at `positions` filled.
    pub fn gather(&self, rows: &[RowAt], positions: &[usize]) -> Result<RecordBatch> {
        if let Some(gathered) = self
            .at_hand
            .read_recursive()
            .as_ref()
            .and_then(|slice| slice.incoming.gather(&self.columns, rows, positions))
        {
            return gathered;
        }
        let type_of = |at| self.columns.arrow().field(at).data_type();
        let gathered =
            gather(rows, positions, self.chunks.len(), type_of, |number| self.chunk(number, Some(positions)))?;
        let mut arrays = vec![Arc::new(NullArray::new(rows.len())) as ArrayRef; self.columns.fields().len()];
        positions.iter().zip(gathered).for_each(|(&at, values)| arrays[at] = values);
        self.columns.batch(arrays, rows.len())
    }

    /// Whether the delete condition marks this row.
    pub fn is_delete(&self, row: RowAt) -> bool {
        self.chunks[row.file() as usize]
            .marks
            .deletes
            .as_ref()
            .is_some_and(|deletes| deletes.value(row.position() as usize))
    }

    /// Whether this row has no value for a column of the table, not even NULL.
    pub fn lacks(&self, row: RowAt, column: usize) -> bool {
        let chunk = &self.chunks[row.file() as usize];
        self.conformers[chunk.source].absent.binary_search(&column).is_ok()
            || chunk.marks.omits(row.position() as usize, column)
    }

    /// The table's columns that this row lacks.
    pub fn lacked_by(&self, row: RowAt) -> impl Iterator<Item = usize> {
        let chunk = &self.chunks[row.file() as usize];
        let omitted = chunk.marks.omitted.iter().filter(move |(_, rows)| rows.value(row.position() as usize));
        self.conformers[chunk.source].absent.iter().copied().chain(omitted.map(|(column, _)| *column))
    }

    /// The table's columns that any row lacks, ascending.
    pub fn lacked(&self) -> Vec<usize> {
        let absent = self.conformers.iter().flat_map(|one| one.absent.iter().copied());
        let omitted = self.chunks.iter().flat_map(|chunk| chunk.marks.omitted.iter().map(|(column, _)| *column));
        absent.chain(omitted).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether rows differ in the columns that they lack.
    pub fn is_ragged(&self) -> bool {
        self.conformers.array_windows().any(|[a, b]| a.absent != b.absent)
            || self.chunks.iter().any(|chunk| !chunk.marks.omitted.is_empty())
    }

    /// Where a row came from, such as `orders.csv, line 17`.
    pub fn place(&self, row: RowAt) -> String {
        self.chunks[row.file() as usize].marks.origin.describe(row.position() as usize)
    }

    /// About the bytes of one row in memory.
    pub fn row_bytes(&self) -> usize {
        self.widest_row.load(Ordering::Relaxed)
    }

    /// How many rows count, were set aside and were skipped.
    pub fn counts(&self) -> Counts {
        let skipped = self.chunks.iter().map(|chunk| chunk.marks.keyless as u64).sum();
        let duplicates = self.thinned.load(Ordering::Relaxed) as u64;
        Counts {
            source_rows: self.entries.len() as u64 + duplicates,
            duplicates,
            rejected: self.rejected().count() as u64,
            skipped,
            ..Counts::default()
        }
    }

    pub(super) fn rejected(&self) -> impl Iterator<Item = &Rejected> {
        self.chunks.iter().flat_map(|chunk| &chunk.marks.rejected)
    }

    /// The same sources, ready to be read again for a table that has changed its shape. Streams are replayed from
    /// what was kept of them. Returns also the rows that those streams will not show again.
    pub(super) fn into_sources(self, options: &ReadOptions) -> Result<(Vec<OpenSource>, Vec<Rejected>)> {
        let (this, mut sources, mut rejected) = (Arc::new(self), Vec::new(), Vec::new());
        for (source, conformer) in this.conformers.iter().enumerate() {
            let mut open = conformer.open.clone();
            let numbers: Vec<usize> =
                (0..this.chunks.len()).filter(|&number| this.chunks[number].source == source).collect();
            if open.is_one_shot {
                let Some(&first) = numbers.first() else { continue };
                rejected.extend(numbers.iter().flat_map(|&number| this.chunks[number].marks.rejected.iter().cloned()));
                let (schema, kept) = (this.raw(&this.chunks[first], None)?.schema(), this.clone());
                let batches = numbers.into_iter().map(move |number| {
                    let chunk = &kept.chunks[number];
                    let raw = kept.raw(chunk, None).map_err(|error| ArrowError::ExternalError(error.into()))?;
                    match chunk.marks.left_out.as_ref().filter(|_| !chunk.marks.rejected.is_empty()) {
                        Some(left_out) => {
                            arrow::compute::filter_record_batch(&raw, &arrow::array::BooleanArray::new(!left_out, None))
                        }
                        None => Ok(raw),
                    }
                });
                open.source = Source::from_stream(
                    conformer.open.source.name(),
                    Box::new(RecordBatchIterator::new(batches, schema)),
                    options,
                );
            }
            sources.push(open);
        }
        Ok((sources, rejected))
    }
}
