//! Casts Arrow arrays to the table's types without changing a value.

mod nested;
mod scalar;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::util::display::array_value_to_string;

use crate::error::{Error, Result, quoted};
use crate::options::ReadOptions;
use crate::types::type_name;
use crate::value::{Cell, Converted, Fault, Kind, Misfit, Spelling, check, parse_cells};

/// Casts values to the field's type as reading a source does: each value exactly, or not at all.
pub fn cast_exact(values: &ArrayRef, field: &FieldRef, options: &ReadOptions) -> Result<ArrayRef> {
    cast(values, field, &Spelling::new(options)?).map_err(|faults| {
        let first = faults.iter().min_by_key(|fault| fault.row);
        let row = first.filter(|_| values.len() > 1).map(|fault| format!("row {}, ", fault.row + 1));
        let place = format!("{}column {}", row.unwrap_or_default(), quoted(field.name()));
        Error::at(place, first.map_or("", |fault| &fault.reason))
    })
}

pub(crate) fn cast(values: &ArrayRef, field: &Field, spelling: &Spelling) -> Converted {
    use DataType::*;
    let recast = |plain: &DataType| cast(&arrow_cast(values, plain)?, field, spelling);
    match (values.data_type(), field.data_type()) {
        (from, to) if from == to => Ok(values.clone()),
        (_, to) if values.logical_null_count() == values.len() => Ok(new_null_array(to, values.len())),
        (Dictionary(_, plain), _) => recast(plain),
        (RunEndEncoded(_, plain), _) => recast(plain.data_type()),
        (LargeUtf8 | Utf8View, _) => recast(&Utf8),
        (Float16, _) => recast(&Float32),
        (Utf8 | Binary | BinaryView | FixedSizeBinary(_), LargeBinary) => arrow_cast(values, &LargeBinary),
        (Utf8, _) => {
            let cell = |text| Option::map_or(text, Cell::NULL, |text| Cell::new(text, Kind::String));
            parse_cells(&values.as_string::<i32>().iter().map(cell).collect::<Vec<_>>(), field, spelling)
        }
        (Binary | BinaryView | FixedSizeBinary(_), Utf8 | FixedSizeBinary(_)) => recast(&LargeBinary),
        (LargeBinary, Utf8 | FixedSizeBinary(_)) => checked_cast(values, field, Misfit::Unreadable),
        (Boolean | Date32, Utf8) | (Float32, Float64) => checked_cast(values, field, Misfit::OutOfRange),
        (from, Int32 | Int64 | Utf8) if from.is_integer() => checked_cast(values, field, Misfit::OutOfRange),
        (from, &Decimal128(precision, scale)) if from.is_integer() || matches!(from, Decimal128(..)) => {
            scalar::rescale(values, field, precision, scale)
        }
        (from, Float32 | Float64) if from.is_integer() => scalar::integers_as_floats(values, field),
        (from, to) if from.is_numeric() && (to.is_numeric() || to == &Boolean) => {
            scalar::through_digits(values, field, spelling)
        }
        (Date32 | Date64 | Timestamp(..), Date32 | Timestamp(..)) => scalar::moments(values, field, spelling.zone),
        (Time32(unit) | Time64(unit), Time64(_)) => scalar::times(values, *unit, field),
        (Struct(_), Struct(fields)) => nested::structs(values.as_struct(), fields, spelling),
        (List(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item), List(_)) => {
            recast(&LargeList(item.clone()))
        }
        (LargeList(_), List(item)) => nested::lists(values.as_list(), item, field, spelling),
        (Map(..), Map(..)) => nested::maps(values.as_map(), field, spelling),
        _ => Err(mismatch(values, field)),
    }
}

fn mismatch(values: &ArrayRef, field: &Field) -> Vec<Fault> {
    let row = (0..values.len()).find(|row| values.is_valid(*row)).unwrap_or(0);
    let (from, to) = (type_name(&Field::new("", values.data_type().clone(), true)), type_name(field));
    let value = quoted(&shown(values, row));
    let reason = format!("the {from} {value} cannot be stored as {to}; convert the column in the source");
    vec![Fault { row, reason, whole_column: true }]
}

/// Arrow's own cast, which gives NULL for what does not fit, and rounds.
fn arrow_cast(values: &dyn Array, to: &DataType) -> Converted {
    arrow::compute::cast(values, to).map_err(Fault::of_column)
}

/// Arrow's own cast, for pairs of types between which it never rounds.
fn checked_cast(values: &ArrayRef, field: &Field, misfit: Misfit) -> Converted {
    let result = arrow_cast(values, field.data_type())?;
    if result.null_count() != values.null_count() {
        let lost = (0..values.len()).filter(|row| result.is_null(*row) && values.is_valid(*row));
        check(lost.map(|row| misfit.fault(row, &shown(values, row), field)).collect())?;
    }
    Ok(result)
}

/// A value as text, for messages.
pub(crate) fn shown(values: &dyn Array, row: usize) -> String {
    array_value_to_string(values, row).unwrap_or_else(|cause| cause.to_string())
}
