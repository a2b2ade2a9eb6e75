//! Conditions on rows, such as the one that marks deletes in a change feed.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, Scalar, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::eq;
use keyberg_input::{ReadOptions, cast_exact};
use keyberg_table::{Columns, View};
use roaring::RoaringBitmap;

use crate::input::unreadable;
use crate::settings::Budget;
use crate::{Error, Result};

/// Positions in data files, by the files' numbers.
#[doc(hidden)]
pub type Candidates = BTreeMap<u32, RoaringBitmap>;

/// A test of each row.
pub trait Condition: Debug + Send + Sync {
    /// The columns that it reads.
    fn columns(&self) -> Vec<String>;

    /// Whether those columns only mark rows, so that a new table does not store them.
    fn is_marker(&self) -> bool {
        false
    }

    /// Which rows pass. `rows` has its columns, in its order.
    fn evaluate(&self, rows: &RecordBatch) -> Result<BooleanBuffer>;

    /// The only stored rows that may pass, if statistics or the index can tell. `tested` is its columns in the table.
    #[doc(hidden)]
    fn candidates(
        &self,
        _view: &Arc<View>,
        _is_past: bool,
        _tested: &Columns,
        _budget: Budget,
    ) -> Result<Option<Candidates>> {
        Ok(None)
    }
}

/// `op=D`, or `op=D|X` or `op=D,X` for either. Text matches whatever its letter case and the spaces around it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Equals {
    column: String,
    values: Vec<String>,
}

impl FromStr for Equals {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_plain = |part: &str| !part.trim().is_empty() && !part.contains(['=', '<', '>', '!', '\'', '"', '(']);
        let quoted =
            |value: &str| value.trim().strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).map(str::to_owned);
        // As a value, the rest of `op=D or id is null` would match no row and say nothing.
        let goes_on =
            |value: &str| value.split_whitespace().skip(1).any(|word| matches!(&*word.to_lowercase(), "and" | "or"));
        let is_single = |values: &str| !values.split('|').any(|value| quoted(value).is_none() && goes_on(value));
        let parsed = text.split_once('=').filter(|(_, values)| is_single(values)).and_then(|(column, values)| {
            let listed = |text: &str| text.split(',').map(|value| value.trim().to_owned()).collect();
            let values: Vec<_> =
                values.split('|').flat_map(|text| quoted(text).map_or_else(|| listed(text), |one| vec![one])).collect();
            (is_plain(column) && values.iter().all(|value| is_plain(value)))
                .then(|| Self { column: column.trim().into(), values })
        });
        parsed
            .ok_or_else(|| Error::input(format!("'{text}' is not a condition of the form COLUMN=VALUE, such as op=D")))
    }
}

impl Condition for Equals {
    fn columns(&self) -> Vec<String> {
        vec![self.column.clone()]
    }

    fn is_marker(&self) -> bool {
        true
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let column = rows.column(0);
        if let Some(text) = column.as_string_opt::<i32>() {
            let matches = |row| {
                text.is_valid(row) && self.values.iter().any(|value| text.value(row).trim().eq_ignore_ascii_case(value))
            };
            return Ok(BooleanBuffer::collect_bool(text.len(), matches));
        }
        self.values.iter().try_fold(BooleanBuffer::new_unset(column.len()), |any, value| {
            let literal: ArrayRef = Arc::new(StringArray::from(vec![value.as_str()]));
            let literal =
                cast_exact(&literal, &rows.schema_ref().fields()[0], &ReadOptions::default()).map_err(unreadable)?;
            let (equal, nulls) = eq(column, &Scalar::new(literal))?.into_parts();
            Ok(&any | &nulls.map_or_else(|| equal.clone(), |nulls| &equal & nulls.inner()))
        })
    }
}
