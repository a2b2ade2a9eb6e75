//! Puts rows in a table's sort order.

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, SortField};
use iceberg::spec::{NullOrder, SortDirection, SortOrder};
use rayon::prelude::*;

use crate::columns::array_by_id;
use crate::{Result, transform};

/// Each row as (batch, row in it), in the sort order. Equal rows keep their order.
pub(crate) fn sorted_rows(order: &SortOrder, batches: &[RecordBatch]) -> Result<Vec<(usize, usize)>> {
    let comparable = |batch: &RecordBatch| {
        let values =
            order.fields.iter().map(|field| transform(&field.transform, &array_by_id(batch, field.source_id)?));
        let values = values.collect::<Result<Vec<_>>>()?;
        let fields = order.fields.iter().zip(&values).map(|(field, values)| {
            let descending = field.direction == SortDirection::Descending;
            let options = SortOptions { descending, nulls_first: field.null_order == NullOrder::First };
            SortField::new_with_options(values.data_type().clone(), options)
        });
        Ok(RowConverter::new(fields.collect())?.convert_columns(&values)?)
    };
    let encoded = batches.par_iter().map(comparable).collect::<Result<Vec<_>>>()?;
    let mut rows = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
    for (batch, encoded) in (0u32..).zip(&encoded) {
        rows.extend((0u32..).zip(encoded).map(|(row, bytes)| (bytes.data(), batch, row)));
    }
    rows.par_sort_unstable();
    Ok(rows.into_iter().map(|(_, batch, row)| (batch as usize, row as usize)).collect())
}
