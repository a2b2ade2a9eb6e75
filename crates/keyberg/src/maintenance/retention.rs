//! Which snapshots, tags and branches have outlived the table's retention, by the rules of the Iceberg spec.

use foldhash::HashSet;
use iceberg::spec::SnapshotRetention;
use keyberg_table::metadata::{MAIN_BRANCH, Metadata, Snapshot, Update};

use crate::Result;

const MAX_AGE: &str = "history.expire.max-snapshot-age-ms";
const MIN_COUNT: &str = "history.expire.min-snapshots-to-keep";
const MAX_REF_AGE: &str = "history.expire.max-ref-age-ms";
const DEFAULT_AGE_MS: i64 = 5 * 24 * 3600 * 1000;

/// What a branch keeps unless it has settings of its own.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retention {
    now_ms: i64,
    /// Snapshots after this time stay. Without one, the count alone decides.
    cutoff_ms: Option<i64>,
    /// So do this many of each branch.
    count: usize,
}

/// What has outlived it.
#[derive(Debug, Default)]
pub(crate) struct Outlived {
    /// Oldest first.
    pub snapshots: Vec<i64>,
    pub refs: Vec<String>,
}

impl Outlived {
    pub fn updates(&self) -> Vec<Update> {
        let snapshots = (!self.snapshots.is_empty()).then(|| Update::RemoveSnapshots(self.snapshots.clone()));
        self.refs.iter().cloned().map(Update::RemoveRef).chain(snapshots).collect()
    }
}

impl Retention {
    /// What is stated, and for the rest the table's properties. A count alone does away with the default age.
    pub fn new(metadata: &Metadata, cutoff_ms: Option<i64>, count: Option<usize>) -> Result<Self> {
        let now_ms = chrono::Utc::now().timestamp_millis();
        let age = metadata.property::<i64>(MAX_AGE)?.or(count.is_none().then_some(DEFAULT_AGE_MS));
        let cutoff_ms = cutoff_ms.or(age.map(|age| now_ms.saturating_sub(age)));
        Ok(Self { now_ms, cutoff_ms, count: count.map_or_else(|| metadata.property_or(MIN_COUNT, 1), Ok)? })
    }

    /// `count`, or more if the table's properties keep more.
    pub fn least_count(metadata: &Metadata, count: usize) -> Result<usize> {
        Ok(count.max(metadata.property_or(MIN_COUNT, 1)?).max(1))
    }

    pub fn outlived(self, metadata: &Metadata) -> Result<Outlived> {
        let (mut kept, mut referenced, mut refs) = (HashSet::default(), HashSet::default(), Vec::new());
        let (default_ref_age, mut main_since) = (metadata.property::<i64>(MAX_REF_AGE)?, i64::MIN);
        for (name, reference) in metadata.refs() {
            let (SnapshotRetention::Branch { max_ref_age_ms, .. } | SnapshotRetention::Tag { max_ref_age_ms }) =
                reference.retention;
            let age = metadata.snapshot(reference.snapshot_id).map(|snapshot| self.now_ms - snapshot.timestamp_ms());
            if name != MAIN_BRANCH && max_ref_age_ms.or(default_ref_age).is_some_and(|most| age > Some(most)) {
                refs.push(name.clone());
                continue;
            }
            kept.insert(reference.snapshot_id);
            let SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, .. } = reference.retention
            else {
                continue;
            };
            let count = min_snapshots_to_keep.map_or(self.count, |count| count.max(1) as usize);
            let cutoff = max_snapshot_age_ms.map(|age| self.now_ms.saturating_sub(age)).or(self.cutoff_ms);
            for (position, snapshot) in lineage(metadata, reference.snapshot_id).enumerate() {
                referenced.insert(snapshot.id());
                if position < count || cutoff.is_some_and(|cutoff| snapshot.timestamp_ms() > cutoff) {
                    kept.insert(snapshot.id());
                    main_since = if name == MAIN_BRANCH { snapshot.timestamp_ms() } else { main_since };
                }
            }
        }
        // One that is on no branch was rolled back, or is staged and waits to be published.
        let is_recent = |time| time > self.cutoff_ms.unwrap_or(main_since);
        let mut expired: Vec<_> =
            metadata.snapshots().iter().filter(|snapshot| !kept.contains(&snapshot.id())).collect();
        expired.retain(|snapshot| referenced.contains(&snapshot.id()) || !is_recent(snapshot.timestamp_ms()));
        expired.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
        Ok(Outlived { snapshots: expired.iter().map(|snapshot| snapshot.id()).collect(), refs })
    }
}

/// A branch's snapshots, newest first. Where one was expired from their midst, the log says what was current before.
fn lineage(metadata: &Metadata, head: i64) -> impl Iterator<Item = &Snapshot> {
    let logged_before = move |child: &Snapshot| {
        let log = metadata.snapshot_log();
        let first_entry = log.iter().position(|entry| entry.snapshot_id == child.id())?;
        log[..first_entry].iter().rev().find_map(|entry| metadata.snapshot(entry.snapshot_id))
    };
    let parent = move |child: &Snapshot| metadata.snapshot(child.parent_id()?);
    // The bound ends a cycle in a damaged file.
    std::iter::successors(metadata.snapshot(head), move |child| parent(child).or_else(|| logged_before(child)))
        .take(metadata.snapshots().len())
}
