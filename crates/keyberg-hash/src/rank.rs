//! Order values squeezed into 64 bits.

use arrow::array::{ArrayRef, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::column::{Values, View, comparable_bits};
use crate::{Error, Result};

const SIGN: u64 = 1 << 63;

/// A code for each value of an order column: of two rows, the one with the greater code wins.
///
/// NULL is 0 and any other value at least 1. Different values share a code only where [`rank_is_exact`] says so.
pub fn rank(column: &ArrayRef, highest_wins: bool) -> Result<Vec<u64>> {
    let rows = 0..column.len();
    let view = View::new(column, false, column.len())?;
    let mut codes: Vec<u64> = match view.values {
        Values::Boolean(values) => values.iter().map(|value| of_integer(value.into())).collect(),
        Values::Int(values) | Values::Date(values) => values.iter().map(|&value| of_integer(value.into())).collect(),
        Values::Long(values)
        | Values::TimeMicros(values)
        | Values::TimestampMicros(values)
        | Values::TimestampNanos(values) => values.iter().map(|&value| of_integer(value)).collect(),
        Values::Float(values) => values.iter().map(|&value| of_double(value.into())).collect(),
        Values::Double(values) => values.iter().map(|&value| of_double(value)).collect(),
        Values::Decimal { unscaled, .. } => {
            unscaled.iter().map(|&value| of_integer(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)).collect()
        }
        Values::Bytes(values) => rows.map(|row| of_bytes(values.get(row))).collect(),
        Values::LargeBytes(values) => rows.map(|row| of_bytes(values.get(row))).collect(),
        Values::Fixed { data, size } => rows.map(|row| of_bytes(&data[row * size..][..size])).collect(),
        Values::Uuid(values) => values.iter().map(|value| of_bytes(value)).collect(),
        Values::Struct(_) | Values::List { .. } | Values::Map { .. } => {
            return Err(Error::Unordered(column.data_type().clone()));
        }
    };
    let flip = if highest_wins { 0 } else { u64::MAX };
    codes.iter_mut().for_each(|code| *code = (*code ^ flip).max(1));
    if let Some(nulls) = view.nulls {
        codes.iter_mut().zip(nulls).for_each(|(code, is_valid)| *code *= u64::from(is_valid));
    }
    Ok(codes)
}

/// Whether two values of this type that share this code from [`rank`] are sure to be equal.
pub fn rank_is_exact(data_type: &DataType, code: u64) -> bool {
    let is_number = data_type.is_primitive() || *data_type == DataType::Boolean;
    code == 0 || (is_number && code != 1 && code != u64::MAX)
}

/// The integers, dates or timestamps that have these codes, unless the type is another or a code is not exact.
pub fn unrank(codes: &[u64], data_type: &DataType, highest_wins: bool) -> Option<ArrayRef> {
    use DataType::{Date32, Int32, Int64, Timestamp};
    let is_known = matches!(data_type, Int32 | Int64 | Date32 | Timestamp(..))
        && codes.iter().all(|&code| rank_is_exact(data_type, code));
    let flip = if highest_wins { SIGN } else { !SIGN };
    let values = codes.iter().map(|&code| (code != 0).then_some((code ^ flip) as i64));
    is_known.then(|| cast(&values.collect::<Int64Array>(), data_type).ok()).flatten()
}

fn of_integer(value: i64) -> u64 {
    value as u64 ^ SIGN
}

fn of_double(value: f64) -> u64 {
    let bits = comparable_bits(value);
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn of_bytes(value: &[u8]) -> u64 {
    match value.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => value.iter().rev().fold(0, |code, &byte| code >> 8 | u64::from(byte) << 56),
    }
}
