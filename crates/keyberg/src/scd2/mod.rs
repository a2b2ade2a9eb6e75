//! `scd2`: a dimension that keeps every version of each entity. See spec/history.md.

mod build;
mod decide;
mod define;
mod layout;
mod missing;
mod timeline;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use keyberg_input::ReadOptions;
use keyberg_table::{Scalar, View};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use self::layout::{Layout, ValidAt};
use self::timeline::Rules;
use crate::definition::{Definition, Keyed, State};
use crate::merge::reduce::winners_at_each_time;
use crate::pipeline::{Context, Entry, Fill, Form, Mapping, Plan, Policy, Reading, RowAt, RowSet};
use crate::schema::{Draft, position_of};
use crate::time;
use crate::write::strings;
use crate::{Condition, Error, Input, Keep, KeyOptions, Result, Table, Write};

/// The options of a load into a dimension. It takes one of `valid_from` and `snapshot_at`.
#[derive(Debug, Clone, Default)]
pub struct Scd2 {
    /// The source's column that says from when each row holds.
    pub valid_from: Option<String>,
    /// Takes the batch for the whole population at this time.
    pub snapshot_at: Option<String>,
    /// Marks the rows that close their entity.
    pub delete_when: Option<Arc<dyn Condition>>,
    /// What the first load stores with the table.
    pub dimension: Dimension,
}

/// What a call says about a dimension. On a table that is one already, whatever is stated must agree with it.
///
/// The columns that a dimension can do without take the name `none`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dimension {
    /// The columns whose change makes a version; by default all. The others are overwritten.
    pub track: Option<Vec<String>>,
    /// What `valid_to` holds in a current version: a time or `null`. By default 9999-12-31.
    pub open_end: Option<String>,
    /// `valid_from` by default.
    pub valid_from_column: Option<String>,
    /// `valid_to` by default.
    pub valid_to_column: Option<String>,
    /// `is_current` by default.
    pub current_column: Option<String>,
    /// `observed_at` by default.
    pub observed_column: Option<String>,
    /// `row_hash_key` by default.
    pub row_hash_column: Option<String>,
}

impl Table {
    /// Adds changes to a dimension that keeps every version of each entity, in one snapshot.
    pub fn scd2(&self, input: impl Into<Input>) -> Write<Scd2> {
        self.write(input, Scd2::default())
    }
}

impl Write<Scd2> {
    /// The source's column that says from when each row holds.
    pub fn valid_from(mut self, column: impl Into<String>) -> Self {
        self.form.valid_from = Some(column.into());
        self
    }

    /// Takes the batch for the whole population at this time, and closes the entities that it lacks.
    pub fn snapshot_at(mut self, time: impl Into<String>) -> Self {
        self.form.snapshot_at = Some(time.into());
        self
    }

    /// The columns whose change makes a version. The others are overwritten.
    pub fn track(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.form.dimension.track = Some(strings(columns));
        self
    }

    /// Marks the rows that close their entity.
    pub fn delete_when(mut self, condition: impl Condition + 'static) -> Self {
        self.form.delete_when = Some(Arc::new(condition));
        self
    }
}

impl Scd2 {
    fn check_time(&self) -> Result<()> {
        match self.valid_from.is_some() == self.snapshot_at.is_some() {
            true => Err(Error::input("say when the rows hold with one of --valid-from COLUMN and --snapshot-at TIME")),
            false => Ok(()),
        }
    }
}

impl Form for Scd2 {
    fn name(&self) -> &'static str {
        "scd2"
    }

    fn reading(&self) -> Reading {
        let is_full_snapshot = self.snapshot_at.is_some();
        Reading { delete_when: self.delete_when.clone(), is_full_snapshot, ..Reading::default() }
    }

    fn stores(&self, column: &str, _keys: &[String], is_new: bool) -> bool {
        is_new || self.valid_from.as_ref().is_none_or(|time| position_of(&[column], time).is_none())
    }

    fn define(&self, options: &KeyOptions, draft: &mut Draft, salt: Uuid) -> Result<Definition> {
        self.check_time()?;
        define::define(self, options, draft, salt)
    }

    fn check(&self, options: &KeyOptions, stored: &Definition, draft: &Draft) -> Result<()> {
        self.check_time()?;
        define::check(&self.dimension, stored, draft)?;
        options.check_against(stored, draft)
    }

    fn policy<'a>(&'a self, keyed: &'a Keyed) -> Result<Box<dyn Policy + 'a>> {
        let layout = Layout::of(keyed).ok_or_else(|| keyed.definition.kind.refuse(self.name()))?;
        Ok(Box::new(Versioning { options: self, layout, snapshot_time: OnceLock::new(), matched: Mutex::default() }))
    }
}

struct Versioning<'a> {
    options: &'a Scd2,
    layout: Layout<'a>,
    /// For a snapshot: its time, from the mapping or, where an earlier attempt read the rows, from a row.
    snapshot_time: OnceLock<i64>,
    /// For a snapshot: the stored rows whose keys it has.
    matched: Mutex<Option<RowSet>>,
}

impl Versioning<'_> {
    fn is_snapshot(&self) -> bool {
        self.options.snapshot_at.is_some()
    }

    fn rules(&self, context: Context<'_>) -> Result<Rules> {
        let last_snapshot = State::of(context.view.metadata())?.and_then(|state| state.snapshot_at);
        if let Some((&time, last)) = self.snapshot_time.get().zip(last_snapshot).filter(|(time, last)| *time < last) {
            let (time, last) = (self.layout.show(time), self.layout.show(last));
            return Err(Error::input(format!(
                "the snapshot at {time} is older than the last one loaded, at {last}; load snapshots in order"
            )));
        }
        Ok(Rules { has_list: self.layout.observed.is_some(), is_snapshot: self.is_snapshot(), last_snapshot })
    }
}

impl Policy for Versioning<'_> {
    fn mapping(&self, read: &ReadOptions) -> Result<Mapping> {
        let (layout, fixed) = (&self.layout, |value: Option<i64>| Fill::Fixed(value.map(time::scalar)));
        let start = match &self.options.snapshot_at {
            Some(text) => {
                let time = time::parse(text, layout.time_type(), read)?;
                fixed(Some(*self.snapshot_time.get_or_init(|| time)))
            }
            None => Fill::Column(self.options.valid_from.clone().unwrap_or_default()),
        };
        let mut fills = vec![(layout.valid_from, start), (layout.valid_to, fixed(layout.open_end))];
        fills.extend(layout.is_current.map(|at| (at, Fill::Fixed(Some(Scalar::Integer(1))))));
        fills.extend(layout.observed.map(|at| (at, fixed(None))));
        Ok(Mapping { fills, ignores_others: false })
    }

    fn entry_columns(&self, _: &View) -> Vec<usize> {
        self.layout.keyed.identity.entry_positions()
    }

    fn entries(&self, rows: &RecordBatch, first: RowAt) -> Result<Vec<Entry>> {
        self.layout.keyed.identity.entries(rows, (first.0..).map(RowAt))
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn reduce(&self, context: Context<'_>, incoming: Vec<Entry>) -> Result<Vec<Entry>> {
        let end = self.layout.open_end;
        let beyond = incoming.iter().filter(|entry| end.is_some() && time::of_rank(entry.rank) >= end);
        if let Some((row, end)) = beyond.map(|entry| entry.at).min().zip(end) {
            let ((key, place), end) = (context.describe(row)?, self.layout.show(end));
            return Err(Error::input(format!(
                "{place}: the row of key {key} is not before the table's open end, {end}"
            )));
        }
        if let Some(time) = incoming.first().filter(|_| self.is_snapshot()).and_then(|row| time::of_rank(row.rank)) {
            self.snapshot_time.get_or_init(|| time);
        }
        let has_order = !self.is_snapshot() || self.options.delete_when.is_some();
        winners_at_each_time(context, incoming, has_order.then_some(Keep::Last), "a snapshot has one row for each key")
    }

    fn decide(&self, context: Context<'_>, incoming: &[Entry], stored: &[Entry], plan: &Plan<'_>) -> Result<()> {
        if self.is_snapshot() {
            let mut matched = self.matched.lock();
            let matched = matched.get_or_insert_with(|| RowSet::new(context.view.files().len()));
            matched.extend(stored.iter().map(|entry| entry.at));
        }
        decide::decide(context, &self.layout, self.rules(context)?, incoming, stored, plan)
    }

    fn finish(&self, context: Context<'_>, plan: &Plan<'_>, state: &mut State) -> Result<()> {
        if !self.is_snapshot() {
            return Ok(());
        }
        let empty =
            || Error::input("the batch is empty, and as a snapshot it would close every entity; check the source");
        let has_rows = |_: &_| context.incoming.counts().source_rows > 0 || context.incoming.is_share();
        let (&time, matched) =
            self.snapshot_time.get().zip(self.matched.lock().take()).filter(has_rows).ok_or_else(empty)?;
        state.snapshot_at = Some(time);
        missing::close(context, &self.layout, time, matched, plan)
    }
}
