//! Cuts batches in memory to the size of parts.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat;
use arrow::datatypes::{DataType, SchemaRef};

use super::{Piece, Pieces};
use crate::error::{Error, Result};
use crate::limits::{fits_part, rows_per_part};
use crate::part::until_error;

/// A batch with fewer rows is joined to its neighbours; for a longer one the copy costs more than it saves.
pub const TINY_BATCH: usize = 4096;

/// About the bytes that the batch's rows take once dictionaries are unpacked, whatever buffers it shares.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|array| array_bytes(array)).sum()
}

pub(super) fn array_bytes(array: &dyn Array) -> usize {
    let share = |items: &dyn Array, count: usize| array_bytes(items) / items.len().max(1) * count;
    match array.data_type() {
        DataType::Dictionary(..) => share(array.as_any_dictionary().values(), array.len()),
        DataType::Utf8View => array.as_string_view().lengths().map(|length| length as usize + 4).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|length| length as usize + 8).sum(),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|child| array_bytes(child)).sum(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            share(list.values(), (list.offsets()[list.len()] - list.offsets()[0]) as usize)
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            share(list.values(), (list.offsets()[list.len()] - list.offsets()[0]) as usize)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            share(map.entries(), (map.offsets()[map.len()] - map.offsets()[0]) as usize)
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(0),
    }
}

/// `is_held` says that the caller keeps the batches anyway, so that keeping a part costs nothing.
pub(super) fn pieces(
    name: Arc<str>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
    is_held: bool,
) -> Pieces {
    let mut batches = batches.fuse();
    let mut slices: VecDeque<(RecordBatch, usize)> = VecDeque::new();
    Box::new(until_error(move || {
        let (mut group, mut rows, mut bytes) = (Vec::new(), 0, 0);
        loop {
            let Some((batch, size)) = slices.pop_front() else {
                let Some(batch) = batches.next().transpose()? else { break };
                check_schema(&name, &schema, &batch)?;
                slices = sliced(&batch);
                continue;
            };
            let is_tiny = batch.num_rows() < TINY_BATCH;
            if !(group.is_empty() || is_tiny && fits_part(rows + batch.num_rows(), bytes + size)) {
                slices.push_front((batch, size));
                break;
            }
            (rows, bytes) = (rows + batch.num_rows(), bytes + size);
            group.push(batch);
            if !is_tiny {
                break;
            }
        }
        Ok((rows > 0).then(|| Box::new(Batches { name: name.clone(), batches: group, is_held }) as Box<dyn Piece>))
    }))
}

fn check_schema(name: &str, schema: &SchemaRef, batch: &RecordBatch) -> Result<()> {
    let (stated, found) = (schema.fields(), batch.schema_ref().fields());
    let mut pairs = stated.iter().zip(found);
    if stated.len() == found.len() && pairs.all(|(a, b)| a.name() == b.name() && a.data_type() == b.data_type()) {
        return Ok(());
    }
    Err(Error::at(name, "a batch has other columns or types than the schema; pass it as a source of its own"))
}

fn sliced(batch: &RecordBatch) -> VecDeque<(RecordBatch, usize)> {
    let (rows, bytes) = (batch.num_rows(), batch_bytes(batch));
    let step = rows_per_part(rows, bytes);
    let slice = |start| (batch.slice(start, step.min(rows - start)), bytes / rows.div_ceil(step));
    (0..rows).step_by(step).map(slice).collect()
}

/// Joins one column of several batches; a single batch is not copied.
pub fn joined(name: &str, batches: &[RecordBatch], column: usize) -> Result<ArrayRef> {
    let plain = |batch: &RecordBatch| match batch.column(column).data_type() {
        // Together the dictionaries may have more values than their keys can number.
        DataType::Dictionary(_, values) => arrow::compute::cast(batch.column(column), values),
        _ => Ok(batch.column(column).clone()),
    };
    let arrays: Result<Vec<_>, _> = batches.iter().map(plain).collect();
    let array = arrays.and_then(|arrays| concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()));
    array.map_err(|cause| Error::unreadable(name, cause))
}

struct Batches {
    name: Arc<str>,
    batches: Vec<RecordBatch>,
    is_held: bool,
}

impl Piece for Batches {
    fn len(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn load(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|column| joined(&self.name, &self.batches, *column)).collect()
    }

    fn is_cheap_to_reread(&self) -> bool {
        self.is_held
    }
}
