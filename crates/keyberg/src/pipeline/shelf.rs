//! Rows of any columns, in chunks that stay in memory or go to disk.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::{DataType, SchemaRef};
use keyberg_table::{RowAt, Spill, memory_size};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::Result;

#[derive(Clone)]
enum Chunk {
    Held(RecordBatch),
    Spilled(Range<u64>),
}

#[derive(Default)]
struct Contents {
    chunks: Vec<(usize, Chunk)>,
    bytes: usize,
}

/// Batches of one schema. A row's address is its chunk's number and its place in the chunk.
pub struct Shelf {
    schema: SchemaRef,
    room: usize,
    spill: Spill,
    contents: Mutex<Contents>,
}

impl Shelf {
    /// An empty shelf that keeps about `room` bytes in memory.
    pub fn new(schema: SchemaRef, room: usize) -> Self {
        Self { schema, room, spill: Spill::default(), contents: Mutex::default() }
    }

    /// Adds a chunk, from any thread, and returns its number.
    pub fn push(&self, batch: RecordBatch) -> Result<u32> {
        let (rows, bytes) = (batch.num_rows(), memory_size(&batch));
        let has_room = self.contents.lock().bytes < self.room;
        let chunk = if has_room { Chunk::Held(batch) } else { Chunk::Spilled(self.spill.append_batch(&batch)?) };
        let mut contents = self.contents.lock();
        contents.bytes += bytes;
        contents.chunks.push((rows, chunk));
        Ok(contents.chunks.len() as u32 - 1)
    }

    /// The number of rows in each chunk.
    pub fn chunk_sizes(&self) -> Vec<usize> {
        self.contents.lock().chunks.iter().map(|(rows, _)| *rows).collect()
    }

    /// About the bytes of one row in memory.
    pub fn row_bytes(&self) -> usize {
        let contents = self.contents.lock();
        contents.bytes / contents.chunks.iter().map(|(rows, _)| rows).sum::<usize>().max(1)
    }

    /// The chunk with this number.
    pub fn chunk(&self, number: u32) -> Result<RecordBatch> {
        let (_, chunk) = self.contents.lock().chunks[number as usize].clone();
        match chunk {
            Chunk::Held(batch) => Ok(batch),
            Chunk::Spilled(range) => self.spill.read_batch(&range),
        }
    }

    /// Hands every chunk to `visit`, on all cores.
    pub fn for_each_chunk(&self, visit: impl Fn(u32, RecordBatch) -> Result<()> + Sync) -> Result<()> {
        let chunks = self.contents.lock().chunks.len() as u32;
        keyberg_table::try_each_bounded(0..chunks, |number| visit(number, self.chunk(number)?))
    }

    /// The columns at `positions` of the rows at these addresses, in the order given.
    pub fn gather(&self, rows: &[RowAt], positions: &[usize]) -> Result<Vec<ArrayRef>> {
        let chunks = self.contents.lock().chunks.len();
        gather(rows, positions, chunks, |at| self.schema.field(at).data_type(), |number| self.chunk(number))
    }
}

/// The columns at `positions` of the rows at these addresses, out of `chunks` chunks that `load` gives.
pub(super) fn gather<'a>(
    rows: &[RowAt],
    positions: &[usize],
    chunks: usize,
    type_of: impl Fn(usize) -> &'a DataType + Sync,
    load: impl Fn(u32) -> Result<RecordBatch> + Sync,
) -> Result<Vec<ArrayRef>> {
    let mut picks: Vec<Vec<u32>> = vec![Vec::new(); chunks];
    let place = |row: &RowAt| {
        let picked = &mut picks[row.file() as usize];
        picked.push(row.position());
        (row.file() as usize, picked.len() - 1)
    };
    let mut order: Vec<(usize, usize)> = rows.iter().map(place).collect();
    let (numbers, picks): (Vec<usize>, Vec<Vec<u32>>) =
        picks.into_iter().enumerate().filter(|(_, picked)| !picked.is_empty()).unzip();
    let pick = |(&number, picked): (&usize, Vec<u32>)| -> Result<Vec<ArrayRef>> {
        let (chunk, picked) = (load(number as u32)?, UInt32Array::from(picked));
        positions.par_iter().map(|&at| Ok(take(chunk.column(at), &picked, None)?)).collect()
    };
    let picked = numbers.par_iter().zip(picks).map(pick).collect::<Result<Vec<_>>>()?;
    let is_in_order = order.is_sorted();
    order.iter_mut().for_each(|(chunk, _)| *chunk = numbers.partition_point(|number| number < chunk));
    let column = |column: usize| -> Result<ArrayRef> {
        let pieces: Vec<&dyn Array> = picked.iter().map(|arrays| arrays[column].as_ref()).collect();
        Ok(match picked.as_slice() {
            [] => new_empty_array(type_of(positions[column])),
            [only] => only[column].clone(),
            _ if is_in_order => concat(&pieces)?,
            _ => interleave(&pieces, &order)?,
        })
    };
    (0..positions.len()).into_par_iter().map(column).collect()
}
