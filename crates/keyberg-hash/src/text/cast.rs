//! Spark's `cast(c AS string)` for each type.

use arrow::datatypes::ArrowNativeType;

use super::calendar::{self, put_date, put_time, put_timestamp};
use super::decimal::{self, put_decimal};
use super::digest::hex_pair;
use super::float::{self, put_double, put_float};
use super::joined;
use crate::cells::{BoxedCells, Frame, put, put_first, put_row, row_width};
use crate::column::{Strings, Values, span};

const UUID_WIDTH: usize = 36;
const COMMA: &[u8] = b", ";
const NESTED_NULL: &[u8] = b"null";

pub(super) fn to_text<'a>(frame: Frame<'a>, values: Values<'a>) -> BoxedCells<'a> {
    match values {
        Values::Boolean(values) => {
            frame.bounded(5, move |row, out| if values.value(row) { put(b"true", out) } else { put(b"false", out) })
        }
        Values::Int(values) => frame.bounded(11, move |row, out| put_decimal(values[row].into(), 0, out)),
        Values::Long(values) => frame.bounded(20, move |row, out| put_decimal(values[row].into(), 0, out)),
        Values::Float(values) => frame.bounded(float::WIDTH, move |row, out| put_float(values[row], out)),
        Values::Double(values) => frame.bounded(float::WIDTH, move |row, out| put_double(values[row], out)),
        Values::Decimal { unscaled, scale, .. } => {
            frame.bounded(decimal::WIDTH, move |row, out| put_decimal(unscaled[row], scale, out))
        }
        Values::Date(values) => frame.bounded(calendar::WIDTH, move |row, out| put_date(values[row].into(), out)),
        Values::TimeMicros(values) => frame.bounded(calendar::WIDTH, move |row, out| put_time::<6>(values[row], out)),
        Values::TimestampMicros(values) => {
            frame.bounded(calendar::WIDTH, move |row, out| put_timestamp::<6>(values[row], out))
        }
        Values::TimestampNanos(values) => {
            frame.bounded(calendar::WIDTH, move |row, out| put_timestamp::<9>(values[row], out))
        }
        Values::Bytes(values) => verbatim(frame, values),
        Values::LargeBytes(values) => verbatim(frame, values),
        Values::Fixed { data, size } => frame.bounded(size, move |row, out| put_first(size, &data[row * size..], out)),
        Values::Uuid(values) => frame.bounded(UUID_WIDTH, move |row, out| put(&uuid_text(&values[row]), out)),
        Values::Struct(fields) => structs(frame, joined(fields.into_iter().map(|field| field.1), COMMA, NESTED_NULL)),
        Values::List { offsets, items } => sequences(frame, offsets, joined([*items], b"", NESTED_NULL), *b"[]"),
        Values::Map { offsets, keys, values } => {
            sequences(frame, offsets, joined([*keys, *values], b" -> ", NESTED_NULL), *b"{}")
        }
    }
}

/// The hyphenated, lower-case form of a UUID.
pub(crate) fn uuid_text(uuid: &[u8; 16]) -> [u8; UUID_WIDTH] {
    let mut text = [b'-'; UUID_WIDTH];
    for (&byte, position) in uuid.iter().zip([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34]) {
        put(&hex_pair(byte, b'a'), &mut text[position..]);
    }
    text
}

fn verbatim<'a, O: ArrowNativeType>(frame: Frame<'a>, values: Strings<'a, O>) -> BoxedCells<'a> {
    frame
        .varying(move |row| values.length(row), move |row, out| put_first(values.length(row), values.onwards(row), out))
}

fn structs<'a>(frame: Frame<'a>, fields: Vec<BoxedCells<'a>>) -> BoxedCells<'a> {
    frame.nested(
        fields,
        |fields, row| row_width(fields, row) + 2,
        |fields, row, out| {
            let end = put(b"{", out) + put_row(fields, row, &mut out[1..]);
            end + put(b"}", &mut out[end..])
        },
    )
}

/// Lists or maps, whose items are each made of `parts`.
fn sequences<'a>(
    frame: Frame<'a>,
    offsets: &'a [i32],
    parts: Vec<BoxedCells<'a>>,
    brackets: [u8; 2],
) -> BoxedCells<'a> {
    frame.nested(
        parts,
        move |parts, row| span(offsets, row).fold(2, |width, item| width + COMMA.len() + row_width(parts, item)),
        move |parts, row, out| {
            let mut end = put(&brackets[..1], out);
            for (index, item) in span(offsets, row).enumerate() {
                if index > 0 {
                    end += put(COMMA, &mut out[end..]);
                }
                end += put_row(parts, item, &mut out[end..]);
            }
            end + put(&brackets[1..], &mut out[end..])
        },
    )
}
