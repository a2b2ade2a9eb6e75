//! Reads a table's live rows, or the rows at given addresses.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use rayon::prelude::*;

use crate::parquet_file::{Batches, ParquetFile, RowGroup, StoredRows};
use crate::{Columns, Result, RowAt, View, memory_size};

/// A row group of a data file: the unit of work of a scan.
#[derive(Clone)]
pub struct Split {
    /// The data file's number.
    pub number: u32,
    /// The open file.
    pub file: Arc<ParquetFile>,
    /// The row group.
    pub group: RowGroup,
}

impl Split {
    /// Every row, dead ones too.
    pub fn read_all(&self, columns: &Columns) -> Result<Batches> {
        self.file.read(&self.group, columns, self.group.rows.clone().collect())
    }
}

/// Footers are read for this many files at a time, so that a scan's memory does not follow the table.
const FILES_AT_ONCE: usize = 64;

impl View {
    /// The row groups of these data files, in order.
    pub fn splits(&self, files: &[u32]) -> Result<Vec<Split>> {
        let of_file = |&number: &u32| {
            let file = self.open(&self.file(number).file)?;
            Ok(file
                .row_groups()
                .into_iter()
                .map(|group| Split { number, file: file.clone(), group })
                .collect::<Vec<_>>())
        };
        Ok(self.map_io(files, of_file)?.concat())
    }

    /// Runs `work` on each row group of these files, on all cores.
    pub fn for_each_split(&self, files: &[u32], work: impl Fn(&Split) -> Result<()> + Sync) -> Result<()> {
        files.chunks(FILES_AT_ONCE).try_for_each(|files| crate::try_each_bounded(self.splits(files)?.iter(), &work))
    }

    /// The positions of a row group's live rows.
    pub fn live_positions(&self, split: &Split) -> Result<Vec<u32>> {
        let rows = split.group.rows.clone();
        let (mut live, mut next) = (Vec::with_capacity(rows.len()), rows.start);
        for dead in self.dead_rows(split.number)?.range(rows.clone()).chain([rows.end]) {
            live.extend(next..dead);
            next = dead.saturating_add(1);
        }
        Ok(live)
    }

    /// A row group's live rows.
    pub fn read_live(&self, split: &Split, columns: &Columns) -> Result<Batches> {
        split.file.read(&split.group, columns, self.live_positions(split)?)
    }

    /// Hands the live rows of these files to `visit` with their file's number, on all cores and in no order.
    pub fn scan(
        &self,
        files: &[u32],
        columns: &Columns,
        visit: impl Fn(u32, StoredRows) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each_split(files, |split| {
            self.read_live(split, columns)?.try_for_each(|rows| visit(split.number, rows?))
        })
    }

    /// How many rows are live. Only delete files that may overlap are read.
    pub fn count_rows(&self) -> Result<u64> {
        let live =
            self.map_io(&self.file_numbers(), |&file| Ok(self.file(file).record_count - self.count_dead(file)?))?;
        Ok(live.into_iter().sum())
    }

    /// How many rows of a data file are dead.
    pub fn count_dead(&self, file: u32) -> Result<u64> {
        let data = self.file(file);
        match data.deletes.as_slice() {
            [only] if only.is_vector() => Ok(only.record_count.min(data.record_count)),
            _ => Ok(self.dead_rows(file)?.range_cardinality(..data.record_count as u32)),
        }
    }

    /// About the bytes that these columns of a row take in memory, from a few rows of a few files. Text may be
    /// thousands of times its stored size. No file is opened for columns of a fixed width.
    pub fn sample_row_bytes(&self, columns: &Columns) -> Result<usize> {
        const FILES: usize = 3;
        const ROWS: u64 = 32;
        let widths = columns.arrow().fields().iter().map(|field| match field.data_type() {
            DataType::Boolean => Some(1),
            other => other.primitive_width(),
        });
        if let Some(bytes) = widths.sum() {
            return Ok(bytes);
        }
        let files: Vec<u32> =
            self.file_numbers().into_iter().step_by(self.files().len().div_ceil(FILES).max(1)).collect();
        let of_file = |&file: &u32| {
            let rows = (0..self.file(file).record_count.min(ROWS) as u32).map(|position| RowAt::new(file, position));
            let batches = self.fetch_batches(&rows.collect::<Vec<_>>(), columns)?;
            Ok(batches.iter().map(|batch| memory_size(batch) / batch.num_rows().max(1)).max())
        };
        Ok(self.map_io(&files, of_file)?.into_iter().flatten().max().unwrap_or(0))
    }

    /// The rows at these addresses, which ascend, as consecutive batches.
    pub fn fetch_batches(&self, rows: &[RowAt], columns: &Columns) -> Result<Vec<RecordBatch>> {
        let by_file: Vec<_> = rows.chunk_by(|a, b| a.file() == b.file()).collect();
        let files: Vec<_> = by_file.iter().map(|rows| rows[0].file()).collect();
        let mut batches = Vec::new();
        for (files, by_file) in files.chunks(FILES_AT_ONCE).zip(by_file.chunks(FILES_AT_ONCE)) {
            let hit = |split: Split| {
                let rows = by_file[files.binary_search(&split.number).ok()?];
                let [start, end] = [split.group.rows.start, split.group.rows.end]
                    .map(|limit| rows.partition_point(|row| row.position() < limit));
                (start < end).then(|| (split, &rows[start..end]))
            };
            let hits: Vec<_> = self.splits(files)?.into_iter().filter_map(hit).collect();
            let read = |(split, rows): &(Split, &[RowAt])| {
                let fetched =
                    split.file.read(&split.group, columns, rows.iter().map(|row| row.position()).collect())?;
                fetched.map(|rows| Ok(rows?.batch)).collect::<Result<Vec<_>>>()
            };
            batches.extend(self.map_io(&hits, read)?.into_iter().flatten());
        }
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() != rows.len() {
            return Err(crate::Error::corrupt("a row's address is past the end of its file"));
        }
        Ok(batches)
    }

    /// The rows at these addresses, in the order given. An address may repeat.
    pub fn fetch(&self, rows: &[RowAt], columns: &Columns) -> Result<RecordBatch> {
        let mut asked: Vec<(RowAt, u32)> = rows.iter().copied().zip(0..).collect();
        asked.par_sort_unstable_by_key(|(row, _)| *row);
        let (mut sorted, mut order) = (Vec::with_capacity(rows.len()), vec![0; rows.len()]);
        for same in asked.chunk_by(|a, b| a.0 == b.0) {
            same.iter().for_each(|&(_, place)| order[place as usize] = sorted.len() as u32);
            sorted.push(same[0].0);
        }
        let fetched = concat_batches(columns.arrow(), &self.fetch_batches(&sorted, columns)?)?;
        crate::take_rows(&fetched, order)
    }
}
