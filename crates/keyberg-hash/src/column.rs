//! Input columns, and the typed view of them that every hash starts from.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{
    ArrowNativeType, ByteArrayType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int32Type,
    Int64Type, Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};

use crate::{Error, Result};

/// A column to hash with a recipe.
#[derive(Debug, Clone)]
pub struct Column {
    /// The values, in the Arrow type of an Iceberg column.
    pub values: ArrayRef,
    /// Whether these 16-byte values are UUIDs, which Spark sees as hyphenated text.
    ///
    /// A UUID inside a struct, list or map is marked by the `arrow.uuid` extension name on its field.
    pub is_uuid: bool,
}

impl From<ArrayRef> for Column {
    fn from(values: ArrayRef) -> Self {
        Self { values, is_uuid: false }
    }
}

/// A column's buffers, borrowed.
pub(crate) struct View<'a> {
    /// `None` when no value is NULL.
    pub nulls: Option<&'a NullBuffer>,
    pub values: Values<'a>,
}

pub(crate) enum Values<'a> {
    Boolean(&'a BooleanBuffer),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal { unscaled: &'a [i128], precision: u8, scale: usize },
    Date(&'a [i32]),
    TimeMicros(&'a [i64]),
    TimestampMicros(&'a [i64]),
    TimestampNanos(&'a [i64]),
    Bytes(Strings<'a, i32>),
    LargeBytes(Strings<'a, i64>),
    Fixed { data: &'a [u8], size: usize },
    Uuid(&'a [[u8; 16]]),
    Struct(Vec<(&'a Field, View<'a>)>),
    List { offsets: &'a [i32], items: Box<View<'a>> },
    Map { offsets: &'a [i32], keys: Box<View<'a>>, values: Box<View<'a>> },
}

impl<'a> View<'a> {
    /// Views a top-level column, which must have `rows` rows.
    pub fn new(array: &'a dyn Array, is_uuid: bool, rows: usize) -> Result<Self> {
        if array.len() != rows {
            return Err(Error::Length { expected: rows, found: array.len() });
        }
        Self::of(array, is_uuid)
    }

    fn of(array: &'a dyn Array, is_uuid: bool) -> Result<Self> {
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0), values: Values::of(array, is_uuid)? })
    }

    fn of_child(field: &Field, array: &'a dyn Array) -> Result<Self> {
        Self::of(array, field.extension_type_name() == Some("arrow.uuid"))
    }
}

impl<'a> Values<'a> {
    fn of(array: &'a dyn Array, is_uuid: bool) -> Result<Self> {
        use TimeUnit::{Microsecond, Nanosecond};
        Ok(match array.data_type() {
            DataType::Boolean => Self::Boolean(array.as_boolean().values()),
            DataType::Int32 => Self::Int(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Self::Long(array.as_primitive::<Int64Type>().values()),
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => Self::Double(array.as_primitive::<Float64Type>().values()),
            &DataType::Decimal128(precision, scale @ 0..=38) => {
                let unscaled = array.as_primitive::<Decimal128Type>().values();
                Self::Decimal { unscaled, precision, scale: scale as usize }
            }
            DataType::Date32 => Self::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Time64(Microsecond) => Self::TimeMicros(array.as_primitive::<Time64MicrosecondType>().values()),
            DataType::Timestamp(Microsecond, _) => {
                Self::TimestampMicros(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::Timestamp(Nanosecond, _) => {
                Self::TimestampNanos(array.as_primitive::<TimestampNanosecondType>().values())
            }
            DataType::Utf8 => Self::Bytes(Strings::of(array.as_string::<i32>())),
            DataType::Binary => Self::Bytes(Strings::of(array.as_binary::<i32>())),
            DataType::LargeUtf8 => Self::LargeBytes(Strings::of(array.as_string::<i64>())),
            DataType::LargeBinary => Self::LargeBytes(Strings::of(array.as_binary::<i64>())),
            DataType::FixedSizeBinary(16) if is_uuid => {
                Self::Uuid(array.as_fixed_size_binary().value_data().as_chunks().0)
            }
            &DataType::FixedSizeBinary(size) => {
                Self::Fixed { data: array.as_fixed_size_binary().value_data(), size: size as usize }
            }
            _ => return Self::of_nested(array),
        })
    }

    fn of_nested(array: &'a dyn Array) -> Result<Self> {
        match array.data_type() {
            DataType::Struct(fields) => {
                let children = fields.iter().zip(array.as_struct().columns());
                let views = children.map(|(field, child)| Ok((field.as_ref(), View::of_child(field, child)?)));
                views.collect::<Result<_>>().map(Self::Struct)
            }
            DataType::List(field) => {
                let list = array.as_list::<i32>();
                Ok(Self::List { offsets: list.value_offsets(), items: Box::new(View::of_child(field, list.values())?) })
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let child = |index: usize| View::of_child(&map.entries().fields()[index], map.entries().column(index));
                Ok(Self::Map { offsets: map.value_offsets(), keys: Box::new(child(0)?), values: Box::new(child(1)?) })
            }
            other => Err(Error::UnsupportedType(other.clone())),
        }
    }
}

/// Text or binary values of varying length.
#[derive(Clone, Copy)]
pub(crate) struct Strings<'a, Offset> {
    offsets: &'a [Offset],
    data: &'a [u8],
}

impl<'a, Offset: ArrowNativeType> Strings<'a, Offset> {
    fn of<T: ByteArrayType<Offset = Offset>>(array: &'a GenericByteArray<T>) -> Self {
        Self { offsets: array.value_offsets(), data: array.value_data() }
    }

    #[inline(always)]
    pub fn length(self, row: usize) -> usize {
        self.offsets[row + 1].as_usize() - self.offsets[row].as_usize()
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> &'a [u8] {
        &self.data[span(self.offsets, row)]
    }

    /// The row's value and all that follows it, so that a short value can be read in one fixed-size load.
    #[inline(always)]
    pub fn onwards(self, row: usize) -> &'a [u8] {
        &self.data[self.offsets[row].as_usize()..]
    }
}

/// The positions that `row` covers in its column's data.
#[inline(always)]
pub(crate) fn span<Offset: ArrowNativeType>(offsets: &[Offset], row: usize) -> Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}

/// The bits of `value`, with every NaN made Java's one.
#[inline(always)]
pub(crate) fn double_bits(value: f64) -> u64 {
    if value.is_nan() { 0x7ff8_0000_0000_0000 } else { value.to_bits() }
}

/// Bits that are equal when the values compare equal in SQL: all NaNs are one, and so are the two zeros.
#[inline(always)]
pub(crate) fn comparable_bits(value: f64) -> u64 {
    if value == 0.0 { 0 } else { double_bits(value) }
}
