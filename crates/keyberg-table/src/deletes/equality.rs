//! Equality deletes, which other engines write.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashSet;
use iceberg::spec::{NestedField, Type};
use roaring::RoaringBitmap;

use crate::columns::array_by_id;
use crate::manifest::{Content, ContentFile};
use crate::metadata::Metadata;
use crate::{Columns, Error, Result, View};

/// The positions of a data file's rows that an equality delete matches. NULL matches NULL.
pub(super) fn matching_rows(view: &View, file: u32) -> Result<Arc<RoaringBitmap>> {
    let data = view.file(file);
    let mut by_columns: BTreeMap<&[i32], Vec<&Arc<ContentFile>>> = BTreeMap::new();
    for delete in data.deletes.iter().filter(|delete| delete.content == Content::EqualityDeletes) {
        let ids = delete.equality_ids.as_deref().filter(|ids| !ids.is_empty());
        let ids = ids.ok_or_else(|| Error::corrupt(format!("{} names no equality columns", delete.file_path)))?;
        by_columns.entry(ids).or_default().push(delete);
    }
    if by_columns.is_empty() {
        return Ok(Arc::default());
    }
    let paths: Vec<_> = by_columns.values().flatten().map(|delete| &delete.file_path).collect();
    view.cache().get_or_load(&data.file_path, foldhash::quality::FixedState::default().hash_one(paths), || {
        let mut dead = RoaringBitmap::new();
        for (ids, deletes) in &by_columns {
            let columns = columns_holding(view.metadata(), ids)?;
            let mut deleted = Vec::new();
            for delete in deletes {
                each_batch(view, delete, &columns, ids, |values, _| deleted.push(values))?;
            }
            let deleted: HashSet<&[u8]> = deleted.iter().flatten().map(|row| row.data()).collect();
            each_batch(view, &data.file, &columns, ids, |values, positions| {
                dead.extend(
                    values.iter().zip(positions).filter(|(row, _)| deleted.contains(row.data())).map(|(_, at)| at),
                );
            })?;
        }
        let size = dead.serialized_size();
        Ok((dead, size))
    })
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
