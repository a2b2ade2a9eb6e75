//! Trims, escapes, folds and quotes a column's text.

use std::sync::Arc;

use arrow::array::{Array, LargeBinaryBuilder};
use memchr::memmem;

use super::{TextRecipe, joined};
use crate::cells::for_each_block;
use crate::column::{Values, View};
use crate::{Case, Column, Normalize, Result};

pub(super) struct Standardizer<'a> {
    recipe: &'a TextRecipe,
    /// What the caller asked for, with the recipe's trimming added.
    before_escaping: Normalize,
    /// The recipe's folding.
    after_escaping: Normalize,
    /// For each byte, whether some text to escape starts with it.
    starts_escape: [bool; 256],
    text: Vec<u8>,
    spare: Vec<u8>,
}

impl<'a> Standardizer<'a> {
    pub fn new(recipe: &'a TextRecipe, requested: Normalize) -> Self {
        let mut starts_escape = [false; 256];
        for first in recipe.escapes.iter().filter_map(|(from, _)| from.bytes().next()) {
            starts_escape[usize::from(first)] = true;
        }
        Self {
            recipe,
            before_escaping: Normalize { trim: requested.trim || recipe.normalize.trim, ..requested },
            after_escaping: Normalize { trim: false, ..recipe.normalize },
            starts_escape,
            text: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// What stands for a NULL. Spark pipelines normalise outside their `coalesce`, so it is normalised too.
    pub fn null_text(&self) -> Vec<u8> {
        let (mut once, mut twice) = (Vec::new(), Vec::new());
        self.before_escaping.append(self.recipe.null_text.as_bytes(), &mut once);
        self.after_escaping.append(&once, &mut twice);
        twice
    }

    /// A column whose plain cast to text is the finished text of `column`.
    pub fn column(&mut self, column: &Column, rows: usize) -> Result<Column> {
        let view = View::new(&column.values, column.is_uuid, rows)?;
        if !self.may_change(&view.values) {
            return Ok(column.clone());
        }
        let mut finished = LargeBinaryBuilder::with_capacity(rows, rows * 16);
        let mut row = 0;
        for_each_block(&joined([view], b"", b""), rows, |block| {
            for text in block.rows() {
                finished.append_option(if column.values.is_null(row) { None } else { self.value(text) });
                row += 1;
            }
        });
        Ok(Column { values: Arc::new(finished.finish()), is_uuid: false })
    }

    fn may_change(&self, values: &Values) -> bool {
        let cases = [self.before_escaping.case, self.after_escaping.case];
        let by_content = match values {
            Values::Int(_) | Values::Long(_) | Values::Date(_) | Values::TimeMicros(_) => false,
            Values::TimestampMicros(_) | Values::TimestampNanos(_) => false,
            // The only letter in a decimal is the E of a tiny one.
            Values::Decimal { .. } => cases.contains(&Some(Case::Lower)),
            _ => self.before_escaping.trim || cases != [None; 2] || self.recipe.empty_is_null,
        };
        by_content || !self.recipe.quote.is_empty() || !self.recipe.escapes.is_empty()
    }

    /// The finished text of a value, or `None` if it counts as NULL.
    fn value(&mut self, cast: &[u8]) -> Option<&[u8]> {
        self.text.clear();
        self.before_escaping.append(cast, &mut self.text);
        if self.text.is_empty() && self.recipe.empty_is_null {
            return None;
        }
        if !self.recipe.escapes.is_empty() && self.text.iter().any(|&byte| self.starts_escape[usize::from(byte)]) {
            self.escape();
        }
        self.spare.clear();
        self.spare.extend(self.recipe.quote.bytes());
        self.after_escaping.append(&self.text, &mut self.spare);
        self.spare.extend(self.recipe.quote.bytes());
        Some(&self.spare)
    }

    fn escape(&mut self) {
        for (from, to) in self.recipe.escapes.iter().filter(|(from, _)| !from.is_empty()) {
            self.spare.clear();
            let mut rest = &self.text[..];
            while let Some(found) = memmem::find(rest, from.as_bytes()) {
                self.spare.extend_from_slice(&rest[..found]);
                self.spare.extend_from_slice(to.as_bytes());
                rest = &rest[found + from.len()..];
            }
            self.spare.extend_from_slice(rest);
            std::mem::swap(&mut self.text, &mut self.spare);
        }
    }
}
