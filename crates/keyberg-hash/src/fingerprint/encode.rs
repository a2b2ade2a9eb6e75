//! The row encoding under the fingerprints. It is a stored format, defined in `spec/recipes.md`.

use std::cell::RefCell;
use std::ops::Range;

use arrow::datatypes::{ArrowNativeType, Field};

use crate::cells::{BoxedCells, Frame, Literal, put, put_first, put_row, row_width};
use crate::column::{Strings, Values, View, comparable_bits, double_bits, span};
use crate::{Error, Result};

/// A count below this takes one byte; any other is this byte and eight more.
const LONG_COUNT: u8 = 0xff;
const COUNT_WIDTH: usize = 9;
/// Stands before a decimal that needs 16 bytes.
const WIDE_DECIMAL: i64 = i64::MIN;

/// The two encodings differ in one value: a key's -0.0 is written as 0.0.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Key,
    Value,
}

impl Encoding {
    /// Writes 0 for a NULL, and 1 before any other value.
    pub fn nullable(self, view: View<'_>) -> Result<BoxedCells<'_>> {
        self.cells(Frame { nulls: view.nulls, prefix: Literal::new(&[1]), null: Literal::new(&[0]) }, view.values)
    }

    /// Writes nothing for a NULL, and its column's id plus one before any other value.
    pub fn tagged(self, columns: Vec<(i32, View<'_>)>) -> Result<Vec<BoxedCells<'_>>> {
        if let Some(pair) = columns.windows(2).find(|pair| pair[0].0 >= pair[1].0) {
            return Err(Error::FieldOrder(pair[1].0));
        }
        let cells = columns.into_iter().map(|(id, View { nulls, values })| {
            let mut tag = [0; COUNT_WIDTH];
            let length = put_count(u64::from(id as u32) + 1, &mut tag);
            self.cells(Frame { nulls, prefix: Literal::new(&tag[..length]), null: Literal::default() }, values)
        });
        cells.collect()
    }

    fn cells<'a>(self, frame: Frame<'a>, values: Values<'a>) -> Result<BoxedCells<'a>> {
        Ok(match values {
            Values::Boolean(values) => frame.bounded(1, move |row, out| put(&[values.value(row).into()], out)),
            Values::Int(values) => frame.bounded(8, move |row, out| put(&i64::from(values[row]).to_le_bytes(), out)),
            Values::Date(values) => frame.bounded(4, move |row, out| put(&values[row].to_le_bytes(), out)),
            Values::Long(values)
            | Values::TimeMicros(values)
            | Values::TimestampMicros(values)
            | Values::TimestampNanos(values) => frame.bounded(8, move |row, out| put(&values[row].to_le_bytes(), out)),
            Values::Float(values) => frame.bounded(8, move |row, out| self.put_double(values[row].into(), out)),
            Values::Double(values) => frame.bounded(8, move |row, out| self.put_double(values[row], out)),
            Values::Decimal { unscaled, .. } => frame.bounded(24, move |row, out| put_decimal(unscaled[row], out)),
            Values::Bytes(values) => counted(frame, values),
            Values::LargeBytes(values) => counted(frame, values),
            Values::Fixed { data, size } => {
                frame.bounded(size, move |row, out| put_first(size, &data[row * size..], out))
            }
            Values::Uuid(values) => frame.bounded(16, move |row, out| put(&values[row], out)),
            Values::Struct(fields) => structs(frame, self.tagged(by_field_id(fields))?),
            Values::List { offsets, items } => lists(frame, offsets, self.nullable(*items)?),
            Values::Map { offsets, keys, values } => {
                maps(frame, offsets, [self.nullable(*keys)?, self.nullable(*values)?])
            }
        })
    }

    #[inline(always)]
    fn put_double(self, value: f64, out: &mut [u8]) -> usize {
        let bits = match self {
            Self::Key => comparable_bits(value),
            Self::Value => double_bits(value),
        };
        put(&bits.to_le_bytes(), out)
    }
}

#[inline(always)]
fn put_count(count: u64, out: &mut [u8]) -> usize {
    if count < LONG_COUNT.into() {
        return put(&[count as u8], out);
    }
    put(&[LONG_COUNT], out) + put(&count.to_le_bytes(), &mut out[1..])
}

#[inline(always)]
fn put_decimal(unscaled: i128, out: &mut [u8]) -> usize {
    match i64::try_from(unscaled) {
        Ok(narrow) if narrow != WIDE_DECIMAL => put(&narrow.to_le_bytes(), out),
        _ => put(&WIDE_DECIMAL.to_le_bytes(), out) + put(&unscaled.to_le_bytes(), &mut out[8..]),
    }
}

fn counted<'a, O: ArrowNativeType>(frame: Frame<'a>, values: Strings<'a, O>) -> BoxedCells<'a> {
    frame.varying(
        move |row| COUNT_WIDTH + values.length(row),
        #[inline(always)]
        move |row, out| {
            let length = values.length(row);
            let start = put_count(length as u64, out);
            start + put_first(length, values.onwards(row), &mut out[start..])
        },
    )
}

/// A struct's fields in order of their Iceberg ids, or numbered from 0 if any has no id.
fn by_field_id<'a>(fields: Vec<(&Field, View<'a>)>) -> Vec<(i32, View<'a>)> {
    let ids: Option<Vec<i32>> =
        fields.iter().map(|(field, _)| field.metadata().get("PARQUET:field_id")?.parse().ok()).collect();
    let ids = ids.unwrap_or_else(|| (0..).take(fields.len()).collect());
    let mut fields: Vec<_> = ids.into_iter().zip(fields).map(|(id, (_, view))| (id, view)).collect();
    fields.sort_by_key(|(id, _)| *id);
    fields
}

fn structs<'a>(frame: Frame<'a>, fields: Vec<BoxedCells<'a>>) -> BoxedCells<'a> {
    frame.nested(
        fields,
        |fields, row| row_width(fields, row) + 1,
        |fields, row, out| {
            let end = put_row(fields, row, out);
            end + put(&[0], &mut out[end..])
        },
    )
}

fn lists<'a>(frame: Frame<'a>, offsets: &'a [i32], items: BoxedCells<'a>) -> BoxedCells<'a> {
    frame.nested(vec![items], sequence_width(offsets), move |items, row, out| {
        let start = put_count(span(offsets, row).len() as u64, out);
        span(offsets, row).fold(start, |end, item| end + put_row(items, item, &mut out[end..]))
    })
}

/// Like a list of entries, but sorted by their bytes, since a map's order means nothing.
fn maps<'a>(frame: Frame<'a>, offsets: &'a [i32], entries: [BoxedCells<'a>; 2]) -> BoxedCells<'a> {
    let scratch: RefCell<(Vec<u8>, Vec<Range<usize>>)> = RefCell::default();
    frame.nested(entries.into(), sequence_width(offsets), move |entries, row, out| {
        let (unsorted, spans) = &mut *scratch.borrow_mut();
        spans.clear();
        let size = span(offsets, row).fold(0, |start, entry| {
            let end = start + put_row(entries, entry, &mut out[start..]);
            spans.push(start..end);
            end
        });
        out[..size].clone_into(unsorted);
        spans.sort_unstable_by_key(|entry| &unsorted[entry.clone()]);
        let start = put_count(spans.len() as u64, out);
        spans.iter().fold(start, |end, entry| end + put(&unsorted[entry.clone()], &mut out[end..]))
    })
}

fn sequence_width(offsets: &[i32]) -> impl Fn(&[BoxedCells], usize) -> usize {
    move |parts, row| COUNT_WIDTH + span(offsets, row).map(|item| row_width(parts, item)).sum::<usize>()
}
