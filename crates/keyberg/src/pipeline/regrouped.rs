//! Rows spilled by slice of the key space, for a policy that holds rows and a batch that does not fit in memory.
//!
//! A slice's rows are scattered over the whole batch and the whole table. Without this, every slice would decode both.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use foldhash::HashMap;
use keyberg_lookup::{Entry, KeySlice, Locator};
use keyberg_table::{Columns, RowAt, Spill, take_rows};
use parking_lot::Mutex;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::shelf::gather;
use super::{Context, RowSet};
use crate::Result;

/// The batch's rows, and the stored rows of their keys.
pub(super) struct Regrouped([Side; 2]);

/// One slice of a [`Regrouped`], in memory.
pub(super) struct SliceRows {
    pub incoming: Loaded,
    pub stored: Loaded,
}

impl Regrouped {
    /// Reads the batch once, and of the stored rows the columns at `fetched` once.
    pub fn new(
        context: Context<'_>,
        slices: &[KeySlice],
        locator: &mut Locator<'_>,
        fetched: Vec<usize>,
    ) -> Result<Self> {
        let (view, columns) = (context.view, context.keyed.columns());
        let own = (0..columns.fields().len()).filter(|at| !context.keyed.filled.contains(at)).collect();
        let (mut incoming, mut stored) = (Side::new(own, slices.len()), Side::new(fetched, slices.len()));
        for (number, slice) in slices.iter().enumerate() {
            let entries = context.incoming.entries.sorted(slice)?;
            stored.expect(number, view.files().len(), &locator.find(slice, &entries)?);
            incoming.expect(number, context.incoming.chunk_sizes().len(), &entries);
        }
        context.incoming.for_each_chunk(&incoming.positions, |chunk, rows| {
            context.incoming.release(chunk);
            incoming.add(chunk, &rows.project(&incoming.positions)?, &(0..rows.num_rows() as u32).collect::<Vec<_>>())
        })?;
        let files: Vec<u32> =
            view.file_numbers().into_iter().filter(|file| stored.members.contains_key(file)).collect();
        view.for_each_split(&files, |split| {
            let of_slices =
                stored.members[&split.number].iter().flat_map(|(_, rows)| rows.range(split.group.rows.clone()));
            let mut positions: Vec<u32> = of_slices.collect();
            positions.sort_unstable();
            let mut batches = split.file.read(&split.group, &columns.select(&stored.positions), positions)?;
            batches.try_for_each(|rows| rows.and_then(|rows| stored.add(split.number, &rows.batch, &rows.positions)))
        })?;
        Ok(Self([incoming, stored]))
    }

    pub fn load(&self, slice: usize) -> Result<SliceRows> {
        Ok(SliceRows { incoming: self.0[0].load(slice)?, stored: self.0[1].load(slice)? })
    }
}

struct Side {
    /// The table's columns that are kept. A piece has these, then its rows' addresses.
    positions: Vec<usize>,
    /// For each chunk or data file, the rows of each slice.
    members: HashMap<u32, Vec<(usize, RoaringBitmap)>>,
    pieces: Vec<Mutex<Vec<Range<u64>>>>,
    spill: Spill,
}

impl Side {
    fn new(positions: Vec<usize>, slices: usize) -> Self {
        Self {
            positions,
            members: HashMap::default(),
            pieces: (0..slices).map(|_| Mutex::default()).collect(),
            spill: Spill::default(),
        }
    }

    fn expect(&mut self, slice: usize, files: usize, entries: &[Entry]) {
        let mut rows = RowSet::new(files);
        rows.extend(entries.iter().map(|entry| entry.at));
        for (file, rows) in (0..).zip(rows.finish()).filter(|(_, rows)| !rows.is_empty()) {
            self.members.entry(file).or_default().push((slice, rows));
        }
    }

    /// Takes rows of one chunk or data file, at ascending positions that include every expected one between them.
    fn add(&self, file: u32, batch: &RecordBatch, positions: &[u32]) -> Result<()> {
        let Some(((first, last), members)) = positions.first().zip(positions.last()).zip(self.members.get(&file))
        else {
            return Ok(());
        };
        let addresses: ArrayRef =
            Arc::new(UInt64Array::from_iter_values(positions.iter().map(|&at| RowAt::new(file, at).0)));
        let piece =
            RecordBatch::try_from_iter(batch.columns().iter().chain([&addresses]).map(|values| ("", values.clone())))?;
        for (slice, rows) in members {
            let rows: Vec<u32> =
                rows.range(first..=last).map(|at| positions.partition_point(|&other| other < at) as u32).collect();
            if !rows.is_empty() {
                let place = self.spill.append_batch(&take_rows(&piece, rows)?)?;
                self.pieces[*slice].lock().push(place);
            }
        }
        Ok(())
    }

    fn load(&self, slice: usize) -> Result<Loaded> {
        let places = std::mem::take(&mut *self.pieces[slice].lock());
        let pieces = places.par_iter().map(|place| self.spill.read_batch(place)).collect::<Result<Vec<_>>>()?;
        let addresses = (0..).zip(&pieces).flat_map(|(number, piece)| {
            let addresses = piece.column(self.positions.len()).as_primitive::<UInt64Type>().values();
            (0..).zip(addresses).map(move |(row, &address)| (RowAt(address), RowAt::new(number, row)))
        });
        Ok(Loaded { positions: self.positions.clone(), places: addresses.collect(), pieces })
    }
}

pub(super) struct Loaded {
    positions: Vec<usize>,
    places: HashMap<RowAt, RowAt>,
    pieces: Vec<RecordBatch>,
}

impl Loaded {
    /// The rows at these addresses with the columns at `positions` filled, unless it lacks any of them.
    pub fn gather(&self, columns: &Columns, rows: &[RowAt], positions: &[usize]) -> Option<Result<RecordBatch>> {
        let kept: Vec<usize> =
            positions.iter().map(|at| self.positions.iter().position(|kept| kept == at)).collect::<Option<_>>()?;
        let places: Vec<RowAt> = rows.iter().map(|row| self.places.get(row).copied()).collect::<Option<_>>()?;
        let type_of = |at: usize| columns.arrow().field(self.positions[at]).data_type();
        let arrays =
            gather(&places, &kept, self.pieces.len(), type_of, |piece| Ok(self.pieces[piece as usize].clone()));
        Some(arrays.and_then(|arrays| columns.widen(positions, &columns.select(positions).batch(arrays, rows.len())?)))
    }
}
