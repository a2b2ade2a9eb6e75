//! Whether stored hashes are right.
//!
//! Widening a column rewrites no row, yet a float and the double of equal value hash differently. So a hash of values
//! is right if it is the recipe's under the types that its columns have, or had together in an earlier schema.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray, make_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, FieldRef};
use iceberg::spec::NestedFieldRef;
use keyberg_lookup::{HashColumn, unhashable};
use keyberg_table::Columns;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::Keyed;
use crate::Result;

impl Keyed {
    /// The rows whose stored hash is not NULL and is not what the recipe gives.
    pub fn wrong_hashes(&self, hash: &HashColumn, batch: &RecordBatch) -> Result<Vec<usize>> {
        let mut rows = self.wrong_or_missing_hashes(hash, batch, &hash.compute(batch)?)?;
        rows.retain(|&row| batch.column(hash.position).is_valid(row));
        Ok(rows)
    }

    /// The same with those that lack a hash. `computed` is what the recipe gives today.
    pub(crate) fn wrong_or_missing_hashes(
        &self,
        hash: &HashColumn,
        batch: &RecordBatch,
        computed: &ArrayRef,
    ) -> Result<Vec<usize>> {
        let stored = batch.column(hash.position);
        let mut wrong = distinct(stored, computed)?.values().clone();
        if hash.has_ghosts {
            wrong = &wrong & &!&ghost_rows(stored);
        }
        let id = self.columns().fields()[hash.position].id;
        let is_of_values = self.definition.diff_hash.as_ref().is_some_and(|of_values| of_values.column == id);
        if is_of_values && wrong.count_set_bits() > 0 {
            for sources in self.earlier_sources(hash) {
                wrong = &wrong & &!&self.hashed_as(&Columns::new(sources)?, hash, batch)?;
            }
        }
        Ok(wrong.set_indices().collect())
    }

    /// The columns that a hash covers, once for each other combination of types that they have had.
    fn earlier_sources(&self, hash: &HashColumn) -> Vec<Vec<NestedFieldRef>> {
        let today = self.columns().select(&hash.sources).fields().to_vec();
        let same_types =
            |a: &[NestedFieldRef], b: &[NestedFieldRef]| a.iter().zip(b).all(|(a, b)| a.field_type == b.field_type);
        let mut found: Vec<Vec<NestedFieldRef>> = Vec::new();
        for schema in &self.schemas {
            let then: Option<Vec<_>> = today.iter().map(|field| schema.field_by_id(field.id).cloned()).collect();
            let is_news = |then: &Vec<_>| !found.iter().chain([&today]).any(|known| same_types(known, then));
            found.extend(then.filter(is_news));
        }
        found
    }

    /// The rows whose values fit the types of `sources`, and whose stored hash is the recipe's for those types.
    fn hashed_as(&self, sources: &Columns, hash: &HashColumn, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let (today, rows) = (batch.project(&hash.sources)?, batch.num_rows());
        let pairs = today.columns().iter().zip(sources.arrow().fields());
        let Some(arrays) = pairs.map(|(values, field)| narrowed(values, field.data_type())).collect() else {
            return Ok(BooleanBuffer::new_unset(rows));
        };
        let then = sources.batch(arrays, rows)?;
        let computed = HashColumn { sources: (0..then.num_columns()).collect(), ..hash.clone() }.compute(&then)?;
        let differs = distinct(batch.column(hash.position), &computed)?;
        // Widening keeps a fingerprint, so one that differs shows a value that the narrower type could not hold.
        let prints = |batch: &RecordBatch| {
            let columns: Vec<_> = (0..).zip(batch.columns().iter().cloned()).collect();
            self.identity.fingerprinter.values(&columns, rows).map_err(unhashable)
        };
        let (exact, narrow) = (prints(&today)?, prints(&then)?);
        Ok(BooleanBuffer::collect_bool(rows, |row| !differs.value(row) && exact[row] == narrow[row]))
    }
}

/// Values as a type that their column had before; none if it had a member that is gone.
fn narrowed(values: &ArrayRef, earlier: &DataType) -> Option<ArrayRef> {
    match earlier {
        DataType::Struct(members) => {
            let values = values.as_struct_opt()?;
            let id = |field: &FieldRef| field.metadata().get(PARQUET_FIELD_ID_META_KEY).cloned();
            let member = |member: &FieldRef| {
                let at = values.fields().iter().position(|field| id(field) == id(member))?;
                narrowed(values.column(at), member.data_type())
            };
            let arrays = members.iter().map(member).collect::<Option<_>>()?;
            Some(Arc::new(StructArray::try_new(members.clone(), arrays, values.nulls().cloned()).ok()?))
        }
        DataType::List(item) | DataType::Map(item, _) => {
            let data = values.to_data();
            let items = narrowed(&make_array(data.child_data().first()?.clone()), item.data_type())?;
            let rebuilt = data.into_builder().data_type(earlier.clone()).child_data(vec![items.to_data()]);
            rebuilt.build().ok().map(make_array)
        }
        _ => cast(values, earlier).ok(),
    }
}

/// The hashes that Data Vault tools give to ghost records: all zeros, or all ones.
pub(crate) fn ghost_rows(hashes: &ArrayRef) -> BooleanBuffer {
    let (text, binary) = (hashes.as_string_opt::<i32>(), hashes.as_binary_opt::<i64>());
    BooleanBuffer::collect_bool(hashes.len(), |row| {
        let bytes = text.map(|text| text.value(row).as_bytes()).or(binary.map(|binary| binary.value(row)));
        let is_ghost = |bytes: &[u8]| b"0fF\0\xff".iter().any(|digit| bytes.iter().all(|byte| byte == digit));
        hashes.is_valid(row) && bytes.is_some_and(|bytes| !bytes.is_empty() && is_ghost(bytes))
    })
}
