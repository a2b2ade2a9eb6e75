//! Encodes a top-level column of numbers, times, text or binary.

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, ByteArrayType, DataType};
use parquet::basic::{Encoding, Type as Physical};
use parquet::bloom_filter::Sbbf;

use super::chunk::{ChunkWriter, Encoded, PageStatistics};
use super::dictionary::Dictionary;
use super::layout::{Bloom, Leaf, Limits};
use super::packing::{bit_width, hybrid, repeated};
use super::values::{Blob, Value};
use crate::Result;

/// Whether [`encode`] takes a top-level column of this type.
pub(super) fn is_flat(data_type: &DataType) -> bool {
    match data_type {
        DataType::Decimal128(precision, _) => *precision <= 18,
        other => !other.is_nested() && *other != DataType::Boolean,
    }
}

/// Encodes consecutive pieces of a column as one chunk.
pub(super) fn encode(leaf: &Leaf, limits: &Limits, pieces: &[&ArrayRef]) -> Result<Encoded> {
    let column = FlatColumn { leaf, limits, pieces };
    match (leaf.descriptor.physical_type(), leaf.field.data_type()) {
        (Physical::INT32, DataType::Decimal128(..)) => column.encode(numbers(pieces, |value: i128| value as i32)),
        (_, DataType::Decimal128(..)) => column.encode(numbers(pieces, |value: i128| value as i64)),
        (Physical::INT32, _) => column.encode(numbers(pieces, |value: i32| value)),
        (Physical::INT64, _) => column.encode(numbers(pieces, |value: i64| value)),
        (Physical::FLOAT, _) => column.encode(numbers(pieces, |value: f32| value)),
        (Physical::DOUBLE, _) => column.encode(numbers(pieces, |value: f64| value)),
        (_, DataType::Utf8) => column.encode(present(pieces, |piece| blobs(piece.as_string::<i32>()))),
        (_, DataType::LargeBinary) => column.encode(present(pieces, |piece| blobs(piece.as_binary::<i64>()))),
        _ => column.encode(present(pieces, |piece| {
            let piece = piece.as_fixed_size_binary();
            (0..piece.len()).map(|row| Blob::<false>::within(piece.value(row), 0..piece.value_length() as usize))
        })),
    }
}

/// The values that are not NULL.
fn present<'a, T, I: Iterator<Item = T>>(pieces: &[&'a ArrayRef], slots: impl Fn(&'a ArrayRef) -> I) -> Vec<T> {
    let mut values = Vec::with_capacity(pieces.iter().map(|piece| piece.len() - piece.null_count()).sum());
    for piece in pieces {
        match piece.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => values.extend(slots(piece)),
            Some(nulls) => values.extend(slots(piece).zip(nulls).filter(|(_, valid)| *valid).map(|(value, _)| value)),
        }
    }
    values
}

fn numbers<N: ArrowNativeType, T>(pieces: &[&ArrayRef], narrow: impl Fn(N) -> T + Copy) -> Vec<T> {
    present(pieces, |piece| {
        let data = piece.to_data();
        let slots = ScalarBuffer::<N>::new(data.buffers()[0].clone(), data.offset(), data.len());
        (0..slots.len()).map(move |row| narrow(slots[row]))
    })
}

fn blobs<T: ByteArrayType>(piece: &GenericByteArray<T>) -> impl Iterator<Item = Blob<'_, true>> {
    let buffer = piece.value_data();
    piece.value_offsets().windows(2).map(move |ends| Blob::within(buffer, ends[0].as_usize()..ends[1].as_usize()))
}

struct FlatColumn<'a> {
    leaf: &'a Leaf,
    limits: &'a Limits,
    pieces: &'a [&'a ArrayRef],
}

impl FlatColumn<'_> {
    fn encode<T: Value>(&self, values: Vec<T>) -> Result<Encoded> {
        let Self { leaf, limits, pieces } = *self;
        let rows: usize = pieces.iter().map(|piece| piece.len()).sum();
        let is_text = *leaf.field.data_type() == DataType::Utf8;
        let levels = (values.len() < rows).then(|| self.definition_levels());
        let dictionary = if leaf.is_random { None } else { Dictionary::build(&values, limits.dictionary_bytes) };
        let plain_bytes: usize = values.iter().map(T::plain_size).sum();
        let mut chunk =
            ChunkWriter::new(leaf.descriptor.clone(), limits.compression, leaf.is_random, plain_bytes * 5 / 8);
        let mut page = Vec::new();
        if let Some(dictionary) = &dictionary {
            T::write_plain(&dictionary.distinct, &mut page);
            chunk.dictionary_page(&page, dictionary.distinct.len())?;
        }
        let row_bytes = if dictionary.is_some() { 2 } else { plain_bytes.div_ceil(rows.max(1)).max(1) };
        let page_rows = (limits.page_bytes / row_bytes).clamp(1, limits.page_rows);
        let (mut extremes, mut is_ordered, mut first_value) = (Vec::new(), true, 0);
        for first_row in (0..rows).step_by(page_rows) {
            let rows = page_rows.min(rows - first_row);
            let levels = levels.as_ref().map(|levels| &levels[first_row..first_row + rows]);
            let count = levels.map_or(rows, |levels| levels.iter().sum::<u32>() as usize);
            let span = first_value..first_value + count;
            first_value = span.end;
            self.start_page(&mut page, levels, rows);
            let (encoding, range) = match &dictionary {
                Some(dictionary) => {
                    let width = bit_width(dictionary.distinct.len() as u32 - 1).max(1);
                    page.push(width);
                    hybrid(&mut page, &dictionary.codes[span.clone()], width);
                    (Encoding::RLE_DICTIONARY, dictionary.range(&dictionary.codes[span]))
                }
                None => {
                    T::write_plain(&values[span.clone()], &mut page);
                    (Encoding::PLAIN, T::range(&values[span]))
                }
            };
            is_ordered &= range.is_some() || count == 0;
            extremes.extend(range.into_iter().flat_map(<[T; 2]>::from));
            let bounds = range.map(|range| T::bounds(range, is_text));
            chunk.data_page(&page, encoding, PageStatistics { rows, nulls: rows - count, bounds })?;
        }
        let range = T::range(&extremes).filter(|_| is_ordered);
        let bounds = range.map(|range| T::bounds(range, is_text));
        let exact = range.zip(bounds.as_ref()).map(|((a, b), (lower, upper))| (a.bytes() == lower, b.bytes() == upper));
        let distinct = dictionary.as_ref().map_or(&values, |dictionary| &dictionary.distinct);
        let bloom = leaf.bloom.map(|bloom| bloom_filter(bloom, distinct));
        chunk.finish(PageStatistics { rows, nulls: rows - values.len(), bounds }, exact.unwrap_or_default(), bloom)
    }

    /// 1 for each value and 0 for each NULL.
    fn definition_levels(&self) -> Vec<u32> {
        let mut levels = Vec::new();
        for piece in self.pieces {
            match piece.nulls() {
                Some(nulls) => levels.extend(nulls.iter().map(u32::from)),
                None => levels.resize(levels.len() + piece.len(), 1),
            }
        }
        levels
    }

    fn start_page(&self, page: &mut Vec<u8>, levels: Option<&[u32]>, rows: usize) {
        page.clear();
        if self.leaf.field.is_nullable() {
            page.extend([0; 4]);
            match levels {
                Some(levels) => hybrid(page, levels, 1),
                None => repeated(page, 1, 1, rows),
            }
            let length = page.len() as u32 - 4;
            page[..4].copy_from_slice(&length.to_le_bytes());
        }
    }
}

fn bloom_filter<T: Value>(bloom: Bloom, values: &[T]) -> Sbbf {
    let mut filter = Sbbf::new_with_num_of_bytes(bloom.bytes_for(values.len()));
    values.iter().for_each(|value| filter.insert(value.bytes()));
    filter
}
