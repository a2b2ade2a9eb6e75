//! Keys and values as messages show them.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use keyberg_table::is_uuid;

use super::Keyed;

impl Keyed {
    /// The key of a row of the table's columns, for a message: `id=1, code='A'`.
    pub fn describe_key(&self, batch: &RecordBatch, row: usize) -> String {
        self.describe_columns(&self.identity.key, batch, row)
    }

    /// The same for any columns.
    pub fn describe_columns(&self, positions: &[usize], batch: &RecordBatch, row: usize) -> String {
        let one = |&at: &usize| format!("{}={}", self.name(at), describe_value(batch, at, row));
        positions.iter().map(one).collect::<Vec<_>>().join(", ")
    }
}

/// A value for a message, cut short if it is long.
pub(crate) fn describe_value(batch: &RecordBatch, column: usize, row: usize) -> String {
    const LONGEST: usize = 80;
    let values = batch.column(column);
    let text = ArrayFormatter::try_new(values, &FormatOptions::new().with_null("NULL"))
        .map(|shown| shown.value(row).to_string())
        .unwrap_or_default();
    let text = match uuid::Uuid::try_parse(&text) {
        Ok(id) if is_uuid(batch.schema_ref().field(column)) => id.to_string(),
        _ => text.char_indices().nth(LONGEST).map_or_else(|| text.clone(), |(at, _)| format!("{}...", &text[..at])),
    };
    let is_text = values.is_valid(row) && *values.data_type() == DataType::Utf8;
    if is_text { format!("'{}'", text.escape_debug()) } else { text }
}
