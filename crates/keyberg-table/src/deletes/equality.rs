//! Equality deletes, which other engines write.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use iceberg::spec::{NestedField, Type};
use roaring::RoaringBitmap;

use crate::columns::array_by_id;
use crate::manifest::{Content, ContentFile};
use crate::metadata::Metadata;
use crate::{Columns, Error, Partition, Result, View};

/// The values that some delete files name, each with the highest sequence number among those that name it.
pub(crate) type Deleted = HashMap<Box<[u8]>, i64>;

/// Delete files with one scope compare the same columns, and apply to the same data files but for their age.
fn scope(delete: &ContentFile) -> (i32, &Partition, Option<&[i32]>) {
    (delete.spec_id, delete.partition(), delete.equality_ids.as_deref())
}

fn is_equality(file: &&Arc<ContentFile>) -> bool {
    file.content == Content::EqualityDeletes
}

/// Tells one set of delete files, read with one schema, from another.
fn cache_part(view: &View, deletes: &[&Arc<ContentFile>]) -> u64 {
    let paths: Vec<_> = deletes.iter().map(|delete| &delete.file_path).collect();
    foldhash::quality::FixedState::default().hash_one((view.metadata().schema().schema_id(), paths))
}

/// The positions of a data file's rows that an equality delete matches. NULL matches NULL.
pub(super) fn matching_rows(view: &View, file: u32) -> Result<Arc<RoaringBitmap>> {
    let data = view.file(file);
    let deletes: Vec<_> = data.deletes.iter().filter(is_equality).collect();
    if deletes.is_empty() {
        return Ok(Arc::default());
    }
    view.cache().get_or_load(&data.file_path, cache_part(view, &deletes), || {
        let mut dead = RoaringBitmap::new();
        for one in deletes.iter().map(|delete| (scope(delete), delete)).collect::<HashMap<_, _>>().into_values() {
            let ids = one.equality_ids.as_deref().filter(|ids| !ids.is_empty());
            let ids = ids.ok_or_else(|| Error::corrupt(format!("{} names no equality columns", one.file_path)))?;
            let columns = columns_holding(view.metadata(), ids)?;
            let deleted = deleted_in_scope(view, one, &columns, ids)?;
            let is_dead = |row: &[u8]| deleted.get(row).is_some_and(|&sequence| sequence > data.sequence_number);
            each_batch(view, &data.file, &columns, ids, |values, positions| {
                dead.extend(values.iter().zip(positions).filter(|(row, _)| is_dead(row.data())).map(|(_, at)| at));
            })?;
        }
        let size = dead.serialized_size();
        Ok((dead, size))
    })
}

/// What all delete files of one's scope name. They are read once, however many data files they apply to.
fn deleted_in_scope(view: &View, one: &ContentFile, columns: &Columns, ids: &[i32]) -> Result<Arc<Deleted>> {
    let deletes: Vec<_> = view.content_files().filter(is_equality).filter(|other| scope(other) == scope(one)).collect();
    let part = cache_part(view, &deletes);
    if let Some((_, deleted)) = view.latest_deleted.lock().as_ref().filter(|(known, _)| *known == part) {
        return Ok(deleted.clone());
    }
    let deleted = view.cache().get_or_load(view.metadata().location(), part, || {
        let mut deleted = Deleted::default();
        for delete in &deletes {
            each_batch(view, delete, columns, ids, |values, _| {
                for row in &values {
                    let sequence = deleted.entry(row.data().into()).or_default();
                    *sequence = delete.sequence_number.max(*sequence);
                }
            })?;
        }
        let size = deleted.keys().map(|values| values.len() + size_of::<(Box<[u8]>, i64)>()).sum();
        Ok((deleted, size))
    })?;
    *view.latest_deleted.lock() = Some((part, deleted.clone()));
    Ok(deleted)
}

/// The top-level columns that hold these fields, which may have been dropped since.
fn columns_holding(metadata: &Metadata, ids: &[i32]) -> Result<Columns> {
    fn holds(field: &NestedField, id: i32) -> bool {
        field.id == id
            || matches!(&*field.field_type, Type::Struct(members) if members.fields().iter().any(|member| holds(member, id)))
    }
    let column = |&id: &i32| {
        let mut fields =
            [metadata.schema()].into_iter().chain(metadata.schemas()).flat_map(|schema| schema.as_struct().fields());
        let found = fields.find(|field| holds(field, id)).cloned();
        found.ok_or_else(|| Error::corrupt(format!("an equality delete names field {id}, which the table never had")))
    };
    Columns::new(ids.iter().map(column).collect::<Result<Vec<_>>>()?)
}

fn each_batch(
    view: &View,
    file: &Arc<ContentFile>,
    columns: &Columns,
    ids: &[i32],
    mut visit: impl FnMut(Rows, Vec<u32>),
) -> Result<()> {
    let comparable = |batch: &RecordBatch| -> Result<Rows> {
        let arrays = ids.iter().map(|&id| array_by_id(batch, id)).collect::<Result<Vec<_>>>()?;
        let types = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
        Ok(RowConverter::new(types.collect())?.convert_columns(&arrays)?)
    };
    let file = view.open(file)?;
    for group in file.row_groups() {
        for rows in file.read(&group, columns, group.rows.clone().collect())? {
            let rows = rows?;
            visit(comparable(&rows.batch)?, rows.positions);
        }
    }
    Ok(())
}
