//! The small steps after a write that keep a table fast. See spec/maintenance.md.

use keyberg_lookup::index::Index;
use keyberg_table::View;
use keyberg_table::catalog::Version;

use crate::definition::Keyed;
use crate::maintenance::{Copying, Retention, collect, due_for_merging, has_many_manifests, is_collectable};
use crate::{Control, Report, Result, Table};

/// The property that lets writes do upkeep.
pub(crate) const ENABLED: &str = "keyberg.upkeep.enabled";
/// The property that lets upkeep expire all but this many snapshots.
pub(crate) const KEEP_SNAPSHOTS: &str = "keyberg.upkeep.keep-snapshots";

/// The index entries that a write merges, at least. A larger batch pays for more.
const INDEX_STEP: u64 = 128 << 10;
/// The same for the rows that it rewrites.
const FILE_STEP: u64 = 256 << 10;
/// How many rows of upkeep each row of a batch pays for.
const LEVY: u64 = 8;
/// Snapshots expire once this many are due, and at most twice as many at a time.
const EXPIRY_STEP: usize = 16;

/// A write that has succeeded.
pub(crate) struct Done<'a> {
    /// The table after it.
    pub version: &'a Version,
    /// The table before it.
    pub before: &'a View,
    pub keyed: &'a Keyed,
    /// The index before it.
    pub index: &'a Index,
    pub report: &'a Report,
    /// False on a cluster's driver, which no rows pass through.
    pub may_copy_rows: bool,
}

/// Whether a step is due is judged on the table before the write, which is in memory already.
pub(crate) fn after_write(table: &Table, done: &Done<'_>) -> Result<()> {
    let (metadata, levy) = (&done.version.metadata, LEVY * done.report.counts.source_rows);
    let is_on = done.report.snapshot_id.is_some() && metadata.property_or(ENABLED, false)?;
    if is_on
        && done.may_copy_rows
        && (has_many_manifests(done.before) || !due_for_merging(done.before, FILE_STEP.max(levy))?.is_empty())
    {
        return merge_files(table, done, levy);
    }
    if done.index.is_untidy() {
        let view = view_after(table, done, done.version)?;
        Index::load(&view, &done.keyed.identity)?.tidy(
            &view,
            &done.keyed.identity,
            done.index,
            INDEX_STEP.max(levy),
        )?;
    }
    if is_on { expire(table, done.version) } else { Ok(()) }
}

fn view_after(table: &Table, done: &Done<'_>, version: &Version) -> Result<View> {
    View::current(version.metadata.clone(), done.before.storage(), &table.warehouse.cache)
}

/// One `replace` snapshot for small files, their deletes and manifests, unless another writer comes first.
fn merge_files(table: &Table, done: &Done<'_>, levy: u64) -> Result<()> {
    let (view, identity) = (view_after(table, done, done.version)?, &done.keyed.identity);
    let (groups, index) = (due_for_merging(&view, FILE_STEP.max(levy))?, Index::load(&view, identity)?);
    let is_overtaken = || table.load().map(|latest| latest.metadata_location != done.version.metadata_location);
    let mut committed = None;
    if (!groups.is_empty() || has_many_manifests(&view)) && !is_overtaken()? {
        let (keyed, control) = (Some(done.keyed), &Control::default());
        let rewrite = Copying { table, view: &view, keyed, groups: &groups, control, outlasts_races: false }.run()?;
        committed = rewrite.commit(table, done.version, &view, rewrite.changes(&view, &groups.concat()), "upkeep")?;
    }
    let version = committed.as_ref().unwrap_or(done.version);
    let view = view_after(table, done, version)?;
    Index::load(&view, identity)?.tidy(&view, identity, &index, INDEX_STEP.max(levy))?;
    expire(table, version)
}

fn expire(table: &Table, version: &Version) -> Result<()> {
    let metadata = &version.metadata;
    let Some(keep) = metadata.property::<usize>(KEEP_SNAPSHOTS)? else { return Ok(()) };
    let step = EXPIRY_STEP.min(keep.div_ceil(2)).max(1);
    if metadata.snapshots().len() < keep.saturating_add(step) || !is_collectable(metadata)? {
        return Ok(());
    }
    let mut outlived = Retention::at_least(metadata, keep)?.outlived(metadata)?;
    outlived.snapshots.truncate(2 * EXPIRY_STEP);
    if outlived.snapshots.len() >= step
        && let Some(after) = table.settle(table.target(version, false).commit_updates(&outlived.updates())?)
    {
        collect(table, metadata, &after, false)?;
    }
    Ok(())
}
