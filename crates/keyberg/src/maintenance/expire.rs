//! `expire`: drops old snapshots, and deletes the files that only they could reach.

use foldhash::HashSet;
use keyberg_lookup::index::Index;
use keyberg_table::View;
use keyberg_table::catalog::Version;
use keyberg_table::metadata::{Metadata, Snapshot};
use serde::{Deserialize, Serialize};

use super::Others;
use super::reach::{IfMissing, Reach, Removed, check_collectable, file_name};
use super::retention::Retention;
use crate::syntax::{parse_duration, parse_instant};
use crate::{Error, Job, ReadOptions, Result, Table};

/// Which snapshots to drop. What is not stated follows the table's `history.expire.*` properties.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExpireOptions {
    /// An age such as `7d`, or a time. The default is five days, or none if `keep_last` is stated.
    pub older_than: Option<String>,
    /// How many snapshots of each branch stay, whatever their age. The default is 1.
    pub keep_last: Option<usize>,
    /// Reports what would go, and changes nothing.
    pub dry_run: bool,
}

/// What an expiry did.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Expired {
    /// The table's name.
    pub table: String,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// The snapshots that were dropped, oldest first.
    pub snapshots: Vec<i64>,
    /// How many are left.
    pub snapshots_kept: usize,
    /// The tags and branches that had outlived their maximum age.
    pub refs: Vec<String>,
    /// The files that nothing can reach any more.
    #[serde(flatten)]
    pub removed: Removed,
    /// The imported files that were left, and what went wrong without harm to the table.
    pub warnings: Vec<String>,
}

impl Table {
    /// Drops the snapshots that no tag, branch or retention keeps, and deletes the files that only they could reach.
    pub fn expire(&self, options: ExpireOptions) -> Job<Expired> {
        self.job(move |table, _| run(table, &options))
    }
}

/// The time that an age or a time stands for, in milliseconds.
fn parse_cutoff(text: &str) -> Result<i64> {
    let now = chrono::Utc::now().timestamp_millis();
    let by_age = parse_duration(text).map(|age| now.saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX)));
    let cutoff = by_age.or_else(|_| parse_instant(text, &ReadOptions::default()).map(|time| time.div_euclid(1000)));
    cutoff.map_err(|_| Error::input(format!("'{text}' is neither an age such as 7d nor a time such as 2024-01-15")))
}

pub(super) fn run(table: &Table, options: &ExpireOptions) -> Result<Expired> {
    if options.keep_last == Some(0) {
        return Err(Error::input("--keep-last must be at least 1: the current snapshot always stays"));
    }
    let (cutoff, dry_run) = (options.older_than.as_deref().map(parse_cutoff).transpose()?, options.dry_run);
    table.until_committed(|before| {
        check_collectable(table, &before.metadata)?;
        let outlived = Retention::new(&before.metadata, cutoff, options.keep_last)?.outlived(&before.metadata)?;
        let (updates, mut after) = (outlived.updates(), before.clone());
        if !updates.is_empty() {
            Others::of(table, &before.metadata)?.refuse_twin()?;
        }
        if dry_run {
            after.metadata = before.metadata.apply(&updates)?.into();
        } else if !updates.is_empty() {
            // Earlier snapshots are the way back from a current one that is damaged.
            table.view(before)?;
            let Some(committed) = table.settle(table.target(before, false).commit_updates(&updates)?) else {
                return Ok(None);
            };
            after = committed;
        }
        let (removed, warnings) = match collect(table, &before.metadata, &after, dry_run) {
            Ok(collected) => collected,
            Err(error) if dry_run => return Err(error),
            Err(error) => {
                (Removed::default(), vec![format!("the snapshots are gone, and files are left for vacuum: {error}")])
            }
        };
        let (table, snapshots_kept) = (table.name().to_string(), after.metadata.snapshots().len());
        Ok(Some(Expired {
            table,
            dry_run,
            snapshots: outlived.snapshots,
            snapshots_kept,
            refs: outlived.refs,
            removed,
            warnings,
        }))
    })
}

/// Deletes the files that `before` could reach and `after` cannot, and warns of those that it leaves.
pub(crate) fn collect(
    table: &Table,
    before: &Metadata,
    after: &Version,
    dry_run: bool,
) -> Result<(Removed, Vec<String>)> {
    let Version { metadata, storage, .. } = after;
    let expired: Vec<_> = before.snapshots().iter().filter(|old| metadata.snapshot(old.id()).is_none()).collect();
    let Some(newest) = expired.iter().map(|snapshot| snapshot.sequence_number()).max() else {
        return Ok(Default::default());
    };
    let cache = &table.warehouse.cache;
    let (mut kept, mut doomed) = (Reach::new(storage, cache), Reach::new(storage, cache));
    let witnesses = witnesses(metadata, newest)?;
    kept.add_snapshots(metadata, &witnesses, IfMissing::Fail)?;
    metadata.statistics_files().for_each(|(_, file)| _ = kept.add(file, 0));
    doomed.add_snapshots(before, &expired, IfMissing::Skip)?;
    // A segment that covers no expired file either may belong to a write in flight.
    let view = View::at(metadata.clone(), None, storage, cache)?;
    let unneeded = Index::unreachable(&view, kept.data.iter())?;
    let unrelated: HashSet<_> =
        Index::unreachable(&view, doomed.data.iter())?.into_iter().map(|(file, _)| file).collect();
    let segments = unneeded.into_iter().filter(|(file, _)| !unrelated.contains(file)).map(|(file, _)| (file, 0));
    // Only other engines add links to a table.
    let is_all_ours = expired.iter().chain(&witnesses).all(|snapshot| is_own_work(snapshot).unwrap_or(false));
    let needed = if is_all_ours { kept.names() } else { kept.names_through_links() };
    doomed.files.retain(|location, _| !needed.contains(file_name(location)));
    let warnings = Vec::from_iter(doomed.spare_imports(metadata));
    let removed = Removed::new(doomed.files.into_values().chain(segments));
    if !dry_run {
        removed.delete(storage)?;
    }
    Ok((removed, warnings))
}

/// The kept snapshots that must be read to find every file that any kept snapshot shares with an expired one.
///
/// A snapshot of keyberg's holds only its parent's files and brand-new ones. So if its parent is kept and it is newer
/// than all that expired, it shares nothing that its parent does not.
fn witnesses(kept: &Metadata, newest_expired: i64) -> Result<Vec<&Snapshot>> {
    let (heads, mut witnesses) =
        (kept.refs().values().map(|head| head.snapshot_id).collect::<HashSet<_>>(), Vec::new());
    for snapshot in kept.snapshots() {
        if snapshot.sequence_number() <= newest_expired
            || heads.contains(&snapshot.id())
            || snapshot.parent_id().and_then(|parent| kept.snapshot(parent)).is_none()
            || !is_own_work(snapshot)?
        {
            witnesses.push(snapshot);
        }
    }
    Ok(witnesses)
}

fn is_own_work(snapshot: &Snapshot) -> Result<bool> {
    let summary = &snapshot.details()?.summary;
    Ok(summary.contains_key("keyberg.operation") && !summary.contains_key("source-snapshot-id"))
}
