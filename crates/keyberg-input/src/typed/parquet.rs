//! Parquet files, cut into parts along their row groups.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use rayon::prelude::*;

use super::parquet_bytes::Window;
use super::parquet_sizes::group_sizes;
use super::{Piece, Pieces, parquet_types};
use crate::error::{Decoded, Result, decoding};
use crate::limits::{fits_part, rows_per_part};
use crate::store::Store;

const FORMAT: &str = "Parquet";
/// Most footers are within this many bytes of the end.
const FOOTER_GUESS: u64 = 64 << 10;
/// Columns are decoded in parallel from this many bytes on.
const PARALLEL_BYTES: usize = 512 << 10;
/// The bytes to fetch at once from a row group that is read a slice at a time, most of whose pages are skipped.
const LOCAL_SLICE_FETCH: u64 = 8 << 10;
const REMOTE_SLICE_FETCH: u64 = 1 << 20;

pub struct ParquetFile {
    name: String,
    store: Store,
    metadata: ArrowReaderMetadata,
    /// The same with INT96 as nanoseconds, if the file has that type.
    int96_nanos: Option<ArrowReaderMetadata>,
    /// The rows and decoded bytes of each row group.
    groups: Vec<(usize, usize)>,
}

impl ParquetFile {
    pub fn open(name: &str, store: Store) -> Result<Self> {
        decoding(name, FORMAT, || {
            let tail = store.size().saturating_sub(FOOTER_GUESS)..store.size();
            let window = Window::new(&store, tail.clone(), FOOTER_GUESS);
            window.fetch(tail.start, 0)?;
            let mut footer = ParquetMetaDataReader::new().parse_and_finish(&window)?;
            let groups = group_sizes(&store, &footer)?;
            if groups.iter().any(|(rows, bytes)| !fits_part(*rows, *bytes)) {
                // With the offset index a slice of a row group goes straight to its pages.
                let reader = ParquetMetaDataReader::new_with_metadata(footer);
                let mut reader = reader.with_offset_index_policy(PageIndexPolicy::Optional);
                reader.read_page_indexes(&window)?;
                footer = reader.finish()?;
            }
            let stated = ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new())?;
            let (metadata, int96_nanos) = parquet_types::int96_readers(stated)?;
            Ok(Self { name: name.to_owned(), store, metadata, int96_nanos, groups })
        })
    }

    pub fn schema(&self) -> SchemaRef {
        parquet_types::with_uuids(&self.metadata)
    }

    pub(super) fn pieces(self: &Arc<Self>) -> Pieces {
        let (file, mut next) = (self.clone(), 0);
        let runs = std::iter::from_fn(move || {
            let (first, (mut rows, mut bytes)) = (next, *file.groups.get(next)?);
            next += 1;
            while let Some(more) = file.groups.get(next).filter(|more| fits_part(rows + more.0, bytes + more.1)) {
                (rows, bytes, next) = (rows + more.0, bytes + more.1, next + 1);
            }
            let (file, groups, step) = (file.clone(), first..next, rows_per_part(rows, bytes));
            Some((0..rows).step_by(step).map(move |start| {
                let slice = start..rows.min(start + step);
                let piece =
                    Slice { file: file.clone(), groups: groups.clone(), rows: slice, is_whole: step == rows, bytes };
                Ok(Box::new(piece) as Box<dyn Piece>)
            }))
        });
        Box::new(runs.flatten())
    }
}

/// Some whole row groups, or some rows of one.
struct Slice {
    file: Arc<ParquetFile>,
    groups: Range<usize>,
    rows: Range<usize>,
    is_whole: bool,
    bytes: usize,
}

impl Slice {
    /// A view of the bytes that hold these columns.
    fn window(&self, mask: &ProjectionMask) -> Window {
        let groups = &self.file.metadata.metadata().row_groups()[self.groups.clone()];
        let chunks = groups.iter().flat_map(|group| group.columns().iter().enumerate());
        let ranges = chunks.filter(|(leaf, _)| mask.leaf_included(*leaf)).map(|(_, chunk)| chunk.byte_range());
        let (mut start, mut end, mut longest) = (u64::MAX, 0, 0);
        for (offset, length) in ranges {
            (start, end, longest) = (start.min(offset), end.max(offset + length), longest.max(length));
        }
        let step = match self.is_whole {
            true if self.groups.len() == 1 || self.bytes < PARALLEL_BYTES => end.saturating_sub(start),
            true => longest,
            false if matches!(self.file.store, Store::Blob(_)) => REMOTE_SLICE_FETCH,
            false => LOCAL_SLICE_FETCH,
        };
        Window::new(&self.file.store, start..end, step)
    }

    fn decode(&self, metadata: &ArrowReaderMetadata, columns: &[usize]) -> Decoded<Vec<ArrayRef>> {
        let mask = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.window(&mask), metadata.clone())
            .with_row_groups(self.groups.clone().collect())
            .with_projection(mask)
            .with_batch_size(self.rows.len());
        if !self.is_whole {
            builder = builder.with_offset(self.rows.start).with_limit(self.rows.len());
        }
        Ok(builder.build()?.next().ok_or("a row group has no rows")??.columns().to_vec())
    }

    fn columns(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        decoding(&self.file.name, FORMAT, || {
            let mut arrays = self.decode(&self.file.metadata, columns)?;
            let Some(nanos) = &self.file.int96_nanos else { return Ok(arrays) };
            for (array, column) in arrays.iter_mut().zip(columns) {
                if array.data_type() != nanos.schema().field(*column).data_type() {
                    let finer = self.decode(nanos, &[*column])?.pop().ok_or("a column is missing")?;
                    *array = parquet_types::exact_int96(array.clone(), finer)?;
                }
            }
            Ok(arrays)
        })
    }
}

impl Piece for Slice {
    fn len(&self) -> usize {
        self.rows.len()
    }

    fn load(&self, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        if self.bytes < PARALLEL_BYTES {
            return self.columns(columns);
        }
        let arrays: Result<Vec<_>> = columns.par_chunks(1).map(|column| self.columns(column)).collect();
        Ok(arrays?.concat())
    }

    fn is_cheap_to_reread(&self) -> bool {
        true
    }
}
