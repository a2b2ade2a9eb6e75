//! A write that is stated as rows to insert, update and delete, on a table with a key definition or without.
//!
//! The caller does `reduce` and `decide`; `locate`, `write` and `commit` are those of every other write.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use keyberg_lookup::index::Index;
use keyberg_lookup::{Entry, Locator, ProbeBuilder, Pruning, Search, Sorter};
use keyberg_table::catalog::Version;
use keyberg_table::{Columns, RowAt, Staging, View};
use parking_lot::Mutex;

use super::attempt::{Proposal, delete, is_copy_on_write};
use super::commit::Commit;
use super::locate::healed_index;
use super::unique::Claims;
use super::{Budget, Decision, Output, Plan};
use crate::definition::{Keyed, Kind, State};
use crate::report::Stopwatch;
use crate::{Control, Counts, Error, Job, Report, Result, Table};

/// What an [`Edit`] is called, and how it deletes rows.
#[derive(Debug, Clone, Copy)]
pub struct EditKind {
    /// Its name in reports and in the table's history.
    pub name: &'static str,
    /// The table property that chooses between delete files and copying, such as `write.update.mode`.
    pub mode: &'static str,
}

/// One attempt's changes. On a keyed table, it fails rather than repeat a key or store a wrong hash.
pub struct Edit<'a> {
    /// The table at the snapshot that this attempt is based on.
    pub view: &'a Arc<View>,
    /// Its key definition, if it has one.
    pub keyed: Option<&'a Keyed>,
    /// What its data files hold.
    pub columns: &'a Columns,
    /// The memory that the attempt may use.
    pub budget: Budget,
    /// The caller's hold on the call.
    pub control: &'a Control,
    plan: Plan<'a>,
    claims: Option<Claims<'a>>,
    index: OnceLock<Index>,
    notes: Mutex<Proposal>,
}

impl Edit<'_> {
    /// Adds rows of the table's columns. Hash columns and audit times that are left unfilled are filled.
    pub fn insert(&self, rows: RecordBatch) -> Result<()> {
        self.claims.iter().try_for_each(|claims| claims.claim(&rows))?;
        self.write(rows)
    }

    /// Replaces live rows with rows that the caller knows to have the same keys.
    pub fn replace(&self, stored: Vec<RowAt>, rows: RecordBatch) -> Result<()> {
        self.plan.record(Decision { delete: stored, ..Decision::default() });
        self.write(rows)
    }

    /// Deletes live rows, which frees their keys.
    pub fn delete(&self, stored: Vec<RowAt>) {
        self.claims.iter().for_each(|claims| claims.vacate(&stored));
        self.plan.record(Decision { delete: stored, ..Decision::default() });
    }

    /// Adds to the report's counts.
    pub fn count(&self, counts: Counts) {
        self.plan.record(Decision { counts, ..Decision::default() });
    }

    /// Says in the report how stored rows were found.
    pub fn report_pruning(&self, pruning: Pruning) {
        self.notes.lock().pruning = pruning;
    }

    fn write(&self, rows: RecordBatch) -> Result<()> {
        self.keyed.iter().try_for_each(|keyed| refuse_wrong_hashes(keyed, &rows))?;
        let count = rows.num_rows();
        self.plan.add(rows, (0..count as u32).collect())?;
        self.control.step("writing", count, None)
    }

    /// Hands `visit` up to about `most` of `keys` at a time, with their live stored rows. Both are sorted by key.
    /// `describe` gives the keys' values to a builder, if a data file must be searched.
    pub fn locate(
        &self,
        keyed: &Keyed,
        keys: &Sorter,
        most: usize,
        describe: &(dyn Fn(&ProbeBuilder<'_>) -> Result<()> + Sync),
        mut visit: impl FnMut(&[Entry], &[Entry]) -> Result<()>,
    ) -> Result<Pruning> {
        let (view, identity, files) = (self.view.as_ref(), &keyed.identity, self.view.file_numbers());
        let index = match self.index.get() {
            Some(index) => index,
            None => {
                let mut warnings = Vec::new();
                let index = healed_index(view, keyed, keys.len(), self.control, &files, self.budget, &mut warnings)?;
                self.notes.lock().warnings.extend(warnings);
                self.index.get_or_init(|| index)
            }
        };
        let probe = &|| {
            let builder = ProbeBuilder::new(identity, view.metadata(), self.budget.slice());
            describe(&builder).map(|()| Arc::new(builder.finish()))
        };
        let budget = self.budget.entries();
        let mut locator = Locator::new(Search { view, identity, index, files, needs_values: true, probe, budget });
        for slice in keys.slices(most) {
            let entries = keys.sorted(&slice)?;
            visit(&entries, &locator.find(&slice, &entries)?)?;
            self.control.step("deciding", entries.len(), Some(keys.len() as u64))?;
        }
        Ok(locator.pruning())
    }
}

fn refuse_wrong_hashes(keyed: &Keyed, rows: &RecordBatch) -> Result<()> {
    for hash in keyed.hashes.iter().filter(|hash| !rows.column(hash.position).data_type().is_null()) {
        if let Some(&row) = keyed.wrong_hashes(hash, rows)?.first() {
            return Err(Error::input(format!(
                "the {} given for key {} is not the table's {} hash of the row; keyberg fills this column, so leave it out",
                keyed.name(hash.position),
                keyed.describe_key(rows, row),
                hash.recipe
            )));
        }
    }
    Ok(())
}

impl Table {
    /// Commits what `work` does to the table, as one snapshot. It starts over if another writer comes first.
    pub fn edit(&self, kind: EditKind, work: impl Fn(&Edit<'_>) -> Result<()> + Send + 'static) -> Job<Report> {
        self.job(move |table, control| {
            let report = Report { table: table.name().to_string(), operation: kind.name.into(), ..Report::default() };
            let mut call = Editing { table, kind, control, staging: None, watch: Stopwatch::start(), report };
            table.until_committed(|version| match call.attempt(version, &work) {
                Err(error) if table.has_expired_under(version, &error) => Ok(None),
                outcome => Ok(outcome?.then_some(())),
            })?;
            Ok(call.report.finished(call.staging.as_ref(), &call.watch))
        })
    }

    /// The table's key definition, if it has one. A table that keeps history is refused.
    pub fn editable(&self, view: &View) -> Result<Option<Keyed>> {
        view.metadata().check_writable()?;
        let keyed = Keyed::of(view.metadata())?;
        let Some(kind) = keyed.as_ref().map(|keyed| &keyed.definition.kind).filter(|kind| **kind != Kind::Keyed) else {
            return Ok(keyed);
        };
        Err(kind.refuse("sql").context(self.name()))
    }
}

struct Editing<'a> {
    table: &'a Table,
    kind: EditKind,
    control: &'a Control,
    /// The call's files, on a storage that counts its requests alone.
    staging: Option<Staging>,
    watch: Stopwatch,
    report: Report,
}

impl Editing<'_> {
    /// Says whether the write is done, rather than beaten by another writer.
    fn attempt(&mut self, version: &Version, work: &impl Fn(&Edit<'_>) -> Result<()>) -> Result<bool> {
        let Self { table, control, kind, .. } = *self;
        self.report.attempts += 1;
        let staging = &*self.staging.get_or_insert_with(|| Staging::new(&version.storage.metered()));
        let view = &Arc::new(View::current(version.metadata.clone(), staging.storage(), &table.warehouse.cache)?);
        let (keyed, state) = (table.editable(view)?, State::of(view.metadata())?);
        let (keyed, columns, budget) = (keyed.as_ref(), &Columns::stored(view.metadata())?, table.warehouse.budget);
        self.watch.lap(|phases| &mut phases.open);
        let output = Output { view, keyed, staging, budget, now: chrono::Utc::now().timestamp_micros() };
        let (mut proposal, written) = output.write(|writer| {
            let (plan, (index, notes)) = (Plan::without_batch(view, Some(writer)), Default::default());
            let claims = keyed.map(|keyed| Claims::new(view, keyed, budget));
            let mut edit = Edit { view, keyed, columns, budget, control, plan, claims, index, notes };
            work(&edit)?;
            self.watch.lap(|phases| &mut phases.decide);
            edit.claims.take().map_or(Ok(()), |claims| claims.verify(&edit))?;
            self.watch.lap(|phases| &mut phases.locate);
            let decided = edit.plan.finish();
            let copies = !decided.deleted.is_empty() && is_copy_on_write(view, kind.mode)?;
            let (changes, index) = (delete(output, writer, &decided.deleted, copies)?, edit.index.into_inner());
            Ok(Proposal {
                changes,
                counts: decided.counts,
                index: index.unwrap_or_default(),
                ..edit.notes.into_inner()
            })
        })?;
        proposal.add(written);
        proposal.note(&mut self.report);
        self.watch.lap(|phases| &mut phases.write);
        control.step("committing", 0, None)?;
        let (keyed, updates) = (keyed.zip(state.as_ref()), Vec::new());
        let commit = Commit { table, version, is_new: false, updates, view, staging, keyed, has_new_state: false };
        commit.run(proposal, &mut self.report, &mut self.watch, || ())
    }
}
