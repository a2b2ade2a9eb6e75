//! The last stage of every write: one snapshot, and then upkeep.

use keyberg_table::catalog::Version;
use keyberg_table::manifest::Content;
use keyberg_table::metadata::Update;
use keyberg_table::{NewSnapshot, Staging, View};

use super::attempt::Proposal;
use crate::definition::{Keyed, State};
use crate::report::Stopwatch;
use crate::{Report, Result, Table, upkeep};

pub(super) struct Commit<'a> {
    pub table: &'a Table,
    /// The version that the attempt was based on.
    pub version: &'a Version,
    pub is_new: bool,
    /// What changes besides the snapshot.
    pub updates: Vec<Update>,
    pub view: &'a View,
    pub staging: &'a Staging,
    /// The key definition and the state to record, unless the table has none.
    pub keyed: Option<(&'a Keyed, &'a State)>,
    /// Whether that state is worth a snapshot though no file changes.
    pub has_new_state: bool,
}

impl Commit<'_> {
    /// Says whether the write is done, rather than beaten by another writer. `release` frees what a retry would need.
    pub fn run(
        self,
        proposal: Proposal,
        report: &mut Report,
        watch: &mut Stopwatch,
        release: impl FnOnce(),
    ) -> Result<bool> {
        let Self { table, view, staging, mut updates, .. } = self;
        let target = table.target(self.version, self.is_new);
        let has_snapshot = !proposal.changes.is_empty() || self.has_new_state;
        let committed = if has_snapshot {
            let mut summary = proposal.counts.summary(&report.operation);
            if let Some((_, state)) = self.keyed {
                updates.extend(state.record(view.metadata(), staging.snapshot_id(), &mut summary)?);
            }
            let snapshot =
                NewSnapshot { files: proposal.changes, is_upkeep: false, summary, attachments: proposal.index_files };
            table.settle(staging.commit(target, view, &updates, &snapshot)?)
        } else if self.is_new || !updates.is_empty() {
            table.settle(target.commit_updates(&updates)?)
        } else {
            Some(self.version.clone())
        };
        watch.lap(|phases| &mut phases.commit);
        let Some(version) = committed else { return Ok(false) };
        (report.created, report.snapshot_id) = (self.is_new, has_snapshot.then(|| staging.snapshot_id()));
        release();
        let Some((keyed, _)) = self.keyed else { return Ok(true) };
        let (index, may_copy_rows) = (&proposal.index, !proposal.is_delegated);
        let done = upkeep::Done { version: &version, before: view, keyed, index, report, may_copy_rows };
        if let Err(error) = upkeep::after_write(table, &done) {
            report.warnings.push(format!("the write is committed, and upkeep after it failed: {error}"));
        }
        watch.lap(|phases| &mut phases.upkeep);
        Ok(true)
    }
}

impl Proposal {
    /// Puts its figures in a report.
    pub fn note(&self, report: &mut Report) {
        let added = &self.changes.added;
        report.counts = self.counts;
        report.data_files_added = added.iter().filter(|file| file.content == Content::Data).count() as u64;
        report.delete_files_added = added.len() as u64 - report.data_files_added;
        report.files_removed = self.changes.removed.len() as u64;
        report.warnings.clone_from(&self.warnings);
        // Later attempts look only at what changed.
        if report.attempts == 1 {
            report.pruning = self.pruning.clone();
        }
    }
}
