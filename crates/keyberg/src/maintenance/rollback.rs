//! `rollback`: makes another snapshot the current one.

use keyberg_table::View;
use keyberg_table::metadata::{Metadata, Snapshot, Update};
use serde::{Deserialize, Serialize};

use crate::definition::State;
use crate::history::show_time;
use crate::scan::choose_snapshot;
use crate::{Error, Job, Result, Table};

/// One snapshot: by name or by time, and by default the current one.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SnapshotChoice {
    /// A snapshot's id, or the name of a tag or branch.
    pub snapshot: Option<String>,
    /// The snapshot that was current at this time.
    pub as_of: Option<String>,
}

impl SnapshotChoice {
    /// The snapshot with this id, or that this tag or branch points at.
    pub fn named(snapshot: impl ToString) -> Self {
        Self { snapshot: Some(snapshot.to_string()), as_of: None }
    }

    pub(super) fn find(&self, metadata: &Metadata) -> Result<Snapshot> {
        let found = choose_snapshot(metadata, self.snapshot.as_deref(), self.as_of.as_deref())?;
        found.ok_or_else(|| Error::not_found("the table has no snapshot yet"))
    }
}

/// What a rollback did.
#[derive(Debug, Clone, Serialize)]
pub struct RolledBack {
    /// The table's name.
    pub table: String,
    /// The snapshot that is current now.
    pub snapshot_id: i64,
    /// When that was first committed, in RFC 3339.
    pub committed_at: String,
    /// The snapshot that was current before. Rolling back to it undoes this, until it expires.
    pub previous_snapshot_id: Option<i64>,
}

impl Table {
    /// Makes a snapshot current again, with its key definition and batch ids. Later snapshots stay until they expire.
    pub fn rollback(&self, to: SnapshotChoice) -> Job<RolledBack> {
        self.job(move |table, _| {
            if to.snapshot.is_none() && to.as_of.is_none() {
                return Err(Error::input("name the snapshot, tag or time to go back to; `history` lists them"));
            }
            let to = SnapshotChoice::named(to.find(&table.load()?.metadata)?.id());
            table.until_committed(|version| {
                let (metadata, snapshot) = (&version.metadata, to.find(&version.metadata)?);
                let report = RolledBack {
                    table: table.name().to_string(),
                    snapshot_id: snapshot.id(),
                    committed_at: show_time(snapshot.timestamp_ms()),
                    previous_snapshot_id: metadata.current_snapshot().map(Snapshot::id),
                };
                if report.previous_snapshot_id == Some(snapshot.id()) {
                    return Ok(Some(report));
                }
                let columns = columns_before_rekey(metadata, &snapshot)?;
                // A snapshot whose manifests are gone must not become current.
                View::at(metadata.clone(), Some(snapshot), &version.storage, &table.warehouse.cache)?;
                let updates: Vec<_> = columns.into_iter().chain([metadata.move_main_to(report.snapshot_id)]).collect();
                let outcome = table.target(version, false).commit_updates(&updates)?;
                Ok(table.settle(outcome).map(|_| report))
            })
        })
    }
}

/// A key definition goes with its columns: back on the other side of a `rekey`, a table has those of that snapshot.
fn columns_before_rekey(metadata: &Metadata, snapshot: &Snapshot) -> Result<Option<Update>> {
    let number = |state: Option<State>| state.map(|state| state.definition);
    let is_crossed = number(State::at(metadata, Some(snapshot))?) != number(State::of(metadata)?);
    let then = snapshot.details()?.schema_id.and_then(|id| metadata.schema_by_id(id));
    let differing = then.filter(|then| is_crossed && then.schema_id() != metadata.schema().schema_id());
    Ok(differing.map(|then| Update::SetSchema(then.as_ref().clone())))
}
