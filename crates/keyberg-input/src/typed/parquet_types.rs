//! The Parquet types that Arrow's reader does not carry over whole: UUID and INT96.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{LogicalType, Type};
use parquet::schema::types::ColumnDescPtr;

use crate::error::Decoded;
use crate::types::as_uuid;

type Leaves<'a> = std::slice::Iter<'a, ColumnDescPtr>;

/// The file's schema, with `change` applied to the fields of the leaf columns that are `chosen`; nothing if none is.
fn changed(
    metadata: &ArrowReaderMetadata,
    chosen: fn(&ColumnDescPtr) -> bool,
    change: impl Fn(Field) -> Field,
) -> Option<SchemaRef> {
    let mut leaves = metadata.parquet_schema().columns().iter();
    leaves.clone().any(chosen).then(|| {
        let change = |field: Field, leaf: &ColumnDescPtr| if chosen(leaf) { change(field) } else { field };
        let fields = metadata.schema().fields().iter().map(|field| map_leaves(field, &mut leaves, &change));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    })
}

fn map_leaves(field: &Field, leaves: &mut Leaves, change: &dyn Fn(Field, &ColumnDescPtr) -> Field) -> FieldRef {
    let mut inner = |child: &FieldRef| map_leaves(child, leaves, change);
    let data_type = match field.data_type() {
        DataType::Struct(children) => DataType::Struct(children.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::ListView(item) => DataType::ListView(inner(item)),
        DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        _ => return Arc::new(leaves.next().map_or_else(|| field.clone(), |leaf| change(field.clone(), leaf))),
    };
    Arc::new(field.clone().with_data_type(data_type))
}

pub fn with_uuids(metadata: &ArrowReaderMetadata) -> SchemaRef {
    let uuids = changed(metadata, |leaf| leaf.logical_type_ref() == Some(&LogicalType::Uuid), as_uuid);
    uuids.unwrap_or_else(|| metadata.schema().clone())
}

/// Readers of INT96 instants as microseconds, which reach the year 9999 but drop digits, and as nanoseconds, which
/// wrap around. A file without INT96 needs no second reader.
pub fn int96_readers(stated: ArrowReaderMetadata) -> Decoded<(ArrowReaderMetadata, Option<ArrowReaderMetadata>)> {
    let reader = |unit| {
        let instants = |field: Field| field.with_data_type(DataType::Timestamp(unit, Some("+00:00".into())));
        let schema = changed(&stated, |leaf| leaf.physical_type() == Type::INT96, instants)?;
        Some(ArrowReaderMetadata::try_new(stated.metadata().clone(), ArrowReaderOptions::new().with_schema(schema)))
    };
    let (micros, nanos) = (reader(TimeUnit::Microsecond).transpose()?, reader(TimeUnit::Nanosecond).transpose()?);
    Ok((micros.unwrap_or(stated), nanos))
}

/// Whichever of the two readings of an INT96 column holds its values exactly.
pub fn exact_int96(micros: ArrayRef, nanos: ArrayRef) -> Decoded<ArrayRef> {
    let (coarse, fine) = (micros.to_data(), nanos.to_data());
    if all_pairs(&coarse, &fine, |micros, nanos| micros.wrapping_mul(1000) == nanos) {
        Ok(micros)
    } else if all_pairs(&coarse, &fine, |micros, nanos| micros.abs_diff(nanos / 1000) <= 1) {
        Ok(nanos)
    } else {
        Err("an INT96 column has both nanoseconds and years outside 1677 to 2262, which no type holds".into())
    }
}

fn all_pairs(micros: &ArrayData, nanos: &ArrayData, holds: fn(i64, i64) -> bool) -> bool {
    match micros.data_type() {
        same if same == nanos.data_type() => true,
        DataType::Timestamp(..) => {
            let pairs = micros.buffer::<i64>(0).iter().zip(nanos.buffer::<i64>(0)).take(micros.len());
            pairs.enumerate().all(|(row, (a, b))| micros.is_null(row) || holds(*a, *b))
        }
        _ => micros.child_data().iter().zip(nanos.child_data()).all(|(a, b)| all_pairs(a, b, holds)),
    }
}
