//! Exact casts between numbers, and between dates and times.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int64Type, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};

use super::{arrow_cast, mismatch, shown};
use crate::types::nanos_in;
use crate::value::moment::{NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::value::number::decimal;
use crate::value::zone::{Stamp, Zone, whole_units};
use crate::value::{Cell, Converted, Kind, Misfit, Spelling, check, collect, parse_cells};

/// Casts integers and decimals to a decimal.
pub fn rescale(values: &ArrayRef, field: &Field, precision: u8, scale: i8) -> Converted {
    let wide =
        if values.data_type().is_integer() { &arrow_cast(values, &DataType::Decimal128(38, 0))? } else { values };
    let wide = wide.as_primitive::<Decimal128Type>();
    let exponent = -i32::from(wide.scale());
    let rescaled = wide.iter().map(|value| value.map(|value| decimal(value, exponent, precision, scale)).transpose());
    collect::<Decimal128Type>(rescaled, field, |row| shown(values, row))
}

/// Casts integers to the floats that equal them.
pub fn integers_as_floats(values: &ArrayRef, field: &Field) -> Converted {
    let wide = arrow_cast(values, &DataType::Decimal128(38, 0))?;
    let bits = if field.data_type() == &DataType::Float32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    let is_inexact = |value: i128| value != 0 && (value.unsigned_abs() >> value.trailing_zeros()) >> bits != 0;
    let rows =
        wide.as_primitive::<Decimal128Type>().iter().enumerate().filter(|(_, value)| value.is_some_and(is_inexact));
    check(rows.map(|(row, _)| Misfit::Inexact.fault(row, &shown(values, row), field)).collect())?;
    arrow_cast(values, field.data_type())
}

/// Casts any number by way of its digits, so that the double 19.99 is the decimal 19.99.
pub fn through_digits(values: &ArrayRef, field: &Field, spelling: &Spelling) -> Converted {
    // The shortest digits of a large float end in zeros that are not its own.
    let float = |value: f64, shortest: String| match field.data_type() {
        DataType::Float32 if f64::from(value as f32) == value => format!("{:e}", value as f32),
        to if value.fract() == 0.0 && !to.is_floating() => format!("{value:.0}"),
        _ => shortest,
    };
    let digits = |row| match (values.as_primitive_opt::<Float64Type>(), values.as_primitive_opt::<Float32Type>()) {
        (Some(doubles), _) => float(doubles.value(row), format!("{:?}", doubles.value(row))),
        (_, Some(floats)) => float(floats.value(row).into(), format!("{:?}", floats.value(row))),
        _ => shown(values, row),
    };
    let cell = |row| if values.is_null(row) { Cell::NULL } else { Cell::new(digits(row), Kind::Number) };
    parse_cells(&(0..values.len()).map(cell).collect::<Vec<_>>(), field, spelling)
}

/// Casts between dates and timestamps.
pub fn moments(values: &ArrayRef, field: &Field, zone: Zone) -> Converted {
    let (seconds_each, unit, is_instant) = match values.data_type() {
        DataType::Timestamp(unit, zone) => (1, *unit, zone.is_some()),
        DataType::Date64 => (1, TimeUnit::Millisecond, false),
        _ => (SECONDS_PER_DAY, TimeUnit::Second, false),
    };
    let counts = arrow_cast(values, &DataType::Int64)?;
    if matches!(field.data_type(), DataType::Timestamp(to, Some(_)) if *to == unit && is_instant) {
        return arrow_cast(&counts, field.data_type());
    }
    let per_second = NANOS_PER_SECOND / nanos_in(unit);
    let stamp = |count: i64| Stamp {
        seconds: count.div_euclid(per_second) * seconds_each,
        nanos: count.rem_euclid(per_second) * nanos_in(unit),
        is_instant,
    };
    let stamps = counts.as_primitive::<Int64Type>().iter().map(|count| count.map(stamp));
    let shown = |row| shown(values, row);
    let DataType::Timestamp(unit, to_zone) = field.data_type() else {
        return collect::<Date32Type>(
            stamps.map(|stamp| stamp.map(|stamp| zone.date(stamp)).transpose()),
            field,
            shown,
        );
    };
    let converted = stamps.map(|stamp| stamp.map(|stamp| zone.timestamp(stamp, *unit, to_zone.is_some())).transpose());
    match unit {
        TimeUnit::Microsecond => collect::<TimestampMicrosecondType>(converted, field, shown),
        TimeUnit::Nanosecond => collect::<TimestampNanosecondType>(converted, field, shown),
        _ => Err(mismatch(values, field)),
    }
}

/// Casts times of day to microseconds.
pub fn times(values: &ArrayRef, unit: TimeUnit, field: &Field) -> Converted {
    if field.data_type() != &DataType::Time64(TimeUnit::Microsecond) {
        return Err(mismatch(values, field));
    }
    let counts = match values.data_type() {
        DataType::Time32(_) => arrow_cast(&arrow_cast(values, &DataType::Int32)?, &DataType::Int64)?,
        _ => arrow_cast(values, &DataType::Int64)?,
    };
    let micros =
        |count: i64| whole_units(count.checked_mul(nanos_in(unit)).ok_or(Misfit::OutOfRange)?, TimeUnit::Microsecond);
    let converted = counts.as_primitive::<Int64Type>().iter().map(|count| count.map(micros).transpose());
    collect::<Time64MicrosecondType>(converted, field, |row| shown(values, row))
}
