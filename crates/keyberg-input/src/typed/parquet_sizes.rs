//! How much memory a Parquet file's rows take once they are decoded.

use std::sync::Arc;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::batches::batch_bytes;
use super::parquet_bytes::Window;
use crate::error::Decoded;
use crate::limits::PART_BYTES;
use crate::store::Store;

const SAMPLE_ROWS: usize = 32;
/// Writers shorten or leave out bounds from this length on.
const LONG_BOUND: usize = 64;

/// The rows and decoded bytes of each row group.
pub(super) fn group_sizes(store: &Store, footer: &ParquetMetaData) -> Decoded<Vec<(usize, usize)>> {
    let hidden = hidden_row_bytes(store, footer)?;
    let sizes = footer.row_groups().iter().map(|group| {
        let bytes = group.columns().iter().map(decoded_bytes).fold(0, usize::saturating_add);
        let rows = usize::try_from(group.num_rows())?;
        let bytes = bytes.max(rows.saturating_mul(hidden));
        Ok((rows, bytes.min(rows.saturating_mul(PART_BYTES)).min(usize::MAX / 4)))
    });
    let sizes = sizes.collect::<Decoded<Vec<_>>>()?;
    let rows = sizes.iter().map(|(rows, _)| *rows as i128).sum::<i128>();
    match footer.file_metadata().num_rows() {
        // Some writers leave the total out.
        stated if stated == 0 || i128::from(stated) == rows => Ok(sizes),
        _ => Err("its row groups do not add up to its number of rows".into()),
    }
}

fn decoded_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let values = chunk.num_values().max(0) as usize;
    let stored = chunk.uncompressed_size().max(0) as usize;
    match chunk.column_type() {
        Type::BYTE_ARRAY => chunk.unencoded_byte_array_data_bytes().map_or(stored, |bytes| bytes.max(0) as usize),
        Type::FIXED_LEN_BYTE_ARRAY => values.saturating_mul(chunk.column_descr().type_length().max(16) as usize),
        _ => values.saturating_mul(8),
    }
}

/// A dictionary stores a long value once, however many rows repeat it, and only newer writers say what it comes to.
fn may_hide_long_values(chunk: &ColumnChunkMetaData) -> bool {
    let bounds = chunk.statistics().and_then(|statistics| statistics.min_bytes_opt().zip(statistics.max_bytes_opt()));
    chunk.column_type() == Type::BYTE_ARRAY
        && chunk.unencoded_byte_array_data_bytes().is_none()
        && bounds.is_none_or(|(least, greatest)| least.len().max(greatest.len()) >= LONG_BOUND)
}

/// The size of a row's values in such columns, going by the first rows.
fn hidden_row_bytes(store: &Store, footer: &ParquetMetaData) -> Decoded<usize> {
    let Some(first) = footer.row_groups().first().filter(|first| first.num_rows() > SAMPLE_ROWS as i64) else {
        return Ok(0);
    };
    let schema = footer.file_metadata().schema_descr();
    let leaves = first.columns().iter().enumerate().filter(|(_, chunk)| may_hide_long_values(chunk));
    let roots: Vec<usize> = leaves.map(|(leaf, _)| schema.get_column_root_idx(leaf)).collect();
    if roots.is_empty() {
        return Ok(0);
    }
    let metadata = ArrowReaderMetadata::try_new(Arc::new(footer.clone()), ArrowReaderOptions::new())?;
    let mut sample =
        ParquetRecordBatchReaderBuilder::new_with_metadata(Window::new(store, 0..store.size(), 64 << 10), metadata)
            .with_row_groups(vec![0])
            .with_projection(ProjectionMask::roots(schema, roots))
            .with_batch_size(SAMPLE_ROWS)
            .build()?;
    Ok(sample.next().transpose()?.map_or(0, |batch| batch_bytes(&batch) / SAMPLE_ROWS))
}
