//! Encodes row groups on any thread, and appends them to a file.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::layout::Encoder;
use super::{Encoded, Layout, flat};
use crate::manifest::ContentFile;
use crate::storage::{Pending, Sink};
use crate::{Error, Result};

/// A row group that belongs to no file yet.
pub(crate) struct RowGroupData {
    pub chunks: Vec<Encoded>,
    /// For each column that has metrics, its NaNs.
    pub nans: Vec<Option<i64>>,
}

impl RowGroupData {
    /// Encodes batches of the layout's columns.
    pub fn encode(layout: &Layout, pieces: &[RecordBatch]) -> Result<Self> {
        const WORTH_SHARING: usize = 4096;
        let rows: usize = pieces.iter().map(RecordBatch::num_rows).sum();
        let columns_per_task = if rows < WORTH_SHARING { usize::MAX } else { 1 };
        let chunks = layout
            .encoders
            .par_iter()
            .enumerate()
            .with_min_len(columns_per_task)
            .with_max_len(columns_per_task)
            .map(|(at, encoder)| {
                let column: Vec<_> = pieces.iter().map(|piece| piece.column(at)).collect();
                let (Encoder::Flat(super::layout::Leaf { field, .. }) | Encoder::Library(field, _)) = encoder;
                if let Some(piece) = column.iter().find(|piece| piece.data_type() != field.data_type()) {
                    return Err(Error::input(format!("column {} cannot hold a {}", field.name(), piece.data_type())));
                }
                if !field.is_nullable() && column.iter().any(|piece| piece.null_count() > 0) {
                    return Err(Error::input(format!(
                        "column {} is NOT NULL, and a row has no value for it",
                        field.name()
                    )));
                }
                match encoder {
                    Encoder::Flat(leaf) => Ok(vec![flat::encode(leaf, &layout.limits, &column)?]),
                    Encoder::Library(field, factory) => encode_with_library(field, factory, &column),
                }
            });
        Ok(Self {
            chunks: chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(),
            nans: layout.metered.iter().map(|column| column.count_nans(pieces)).collect::<Result<_>>()?,
        })
    }
}

fn encode_with_library(
    field: &arrow::datatypes::Field,
    factory: &ArrowRowGroupWriterFactory,
    pieces: &[&ArrayRef],
) -> Result<Vec<Encoded>> {
    let mut writers = factory.create_column_writers(0)?;
    for piece in pieces {
        for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, piece)?) {
            writer.write(&leaf)?;
        }
    }
    writers.into_iter().map(|writer| Ok(Encoded::Library(writer.close()?))).collect()
}

pub(crate) struct FileWriter {
    layout: Arc<Layout>,
    location: String,
    sink: Box<dyn Sink>,
    writer: SerializedFileWriter<Vec<u8>>,
    nans: Vec<Option<i64>>,
    rows: u64,
}

impl FileWriter {
    pub fn new(layout: Arc<Layout>, location: String, sink: Box<dyn Sink>) -> Result<Self> {
        let writer =
            SerializedFileWriter::new(Vec::new(), layout.descriptor.root_schema_ptr(), layout.properties.clone())?;
        Ok(Self { nans: vec![None; layout.metered.len()], layout, location, sink, writer, rows: 0 })
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn row_groups(&self) -> usize {
        self.writer.flushed_row_groups().len()
    }

    pub fn size(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn append(&mut self, data: RowGroupData) -> Result<()> {
        let size = |chunk: &Encoded| match chunk {
            Encoded::Ours(_, closed) => {
                closed.bytes_written as usize + closed.bloom_filter.as_ref().map_or(0, |b| b.num_blocks() * 32)
            }
            Encoded::Library(chunk) => chunk.close().bytes_written as usize,
        };
        self.writer.inner_mut().reserve(data.chunks.iter().map(|chunk| size(chunk) + 512).sum());
        let mut group = self.writer.next_row_group()?;
        for chunk in data.chunks {
            match chunk {
                Encoded::Ours(bytes, closed) => group.append_column(&bytes, closed)?,
                Encoded::Library(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        self.rows += group.close()?.num_rows() as u64;
        for (total, nans) in self.nans.iter_mut().zip(data.nans) {
            *total = nans.map(|nans| nans + total.unwrap_or(0));
        }
        // A small file goes out in one piece, with its footer.
        const WORTH_SENDING: usize = 1 << 20;
        if self.writer.inner().len() >= WORTH_SENDING {
            self.sink.write(std::mem::take(self.writer.inner_mut()).into())?;
        }
        Ok(())
    }

    /// Writes the footer. The description lacks the file's content and partition.
    pub fn finish(mut self, stamp: Option<(String, String)>) -> Result<(ContentFile, Pending)> {
        if let Some((name, value)) = stamp {
            self.writer.append_key_value_metadata(KeyValue::new(name, value));
        }
        let footer = self.writer.finish()?;
        let mut file = ContentFile {
            file_size_in_bytes: self.size(),
            file_path: self.location,
            file_format: "PARQUET".into(),
            record_count: self.rows,
            split_offsets: Some(
                footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64).collect(),
            ),
            ..ContentFile::default()
        };
        for (column, nans) in self.layout.metered.iter().zip(self.nans) {
            column.record(&mut file, footer.row_groups(), nans);
        }
        self.sink.write(std::mem::take(self.writer.inner_mut()).into())?;
        Ok((file, self.sink.finish()?))
    }
}
