//! Turns a change of files into manifests, a manifest list and a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashSet;
use rayon::prelude::*;

use crate::manifest::{Content, ContentFile, Manifest, ManifestInfo, Status, write_manifest, write_manifest_list};
use crate::metadata::{Snapshot, SnapshotDetails};
use crate::{Error, Result, Staging, View};

/// A manifest holds at most this many files, so that removing one file never rewrites a long list.
const MANIFEST_FILES: usize = 1000;

/// Files that enter and leave a table.
#[derive(Debug, Clone, Default)]
pub struct FileChanges {
    /// New data files and delete files.
    pub added: Vec<ContentFile>,
    /// Files of the view that the change is based on.
    pub removed: Vec<Arc<ContentFile>>,
}

impl FileChanges {
    /// Whether no file enters or leaves.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Adds another change to this one.
    pub fn absorb(&mut self, other: Self) {
        self.added.extend(other.added);
        self.removed.extend(other.removed);
    }
}

/// A snapshot to be.
#[derive(Debug, Clone, Default)]
pub struct NewSnapshot {
    /// What it does to the table's files.
    pub files: FileChanges,
    /// Whether the table's rows stay as they are: a `replace` snapshot, which also merges small manifests.
    pub is_upkeep: bool,
    /// Entries for its summary, beside the standard ones.
    pub summary: BTreeMap<String, String>,
    /// Files outside Iceberg's metadata that stay if it is committed.
    pub attachments: Vec<String>,
}

impl Manifest {
    /// Whether upkeep would merge it with others of its kind.
    pub fn is_small(&self) -> bool {
        self.files.len() < MANIFEST_FILES / 4
    }

    /// Manifests of one kind can be merged: they share their content and their spec.
    pub fn kind(&self) -> (i32, i32) {
        (self.info.content, self.info.partition_spec_id)
    }
}

/// Writes what the snapshot needs. Returns it, and the locations of its manifests and its list.
pub(crate) fn write_snapshot(view: &View, staging: &Staging, new: &NewSnapshot) -> Result<(Snapshot, Vec<String>)> {
    let metadata = view.metadata();
    let (id, sequence_number) = (staging.snapshot_id(), metadata.last_sequence_number() + 1);
    let Arrangement { kept, rewritten } = arrange(view, new)?;
    let groups =
        rewritten.iter().flat_map(|(kind, entries)| entries.chunks(MANIFEST_FILES).map(move |entries| (kind, entries)));
    let write = |(&(content, partition_spec_id), entries): (_, &[(Status, &ContentFile)])| {
        let manifest_path = staging.name_manifest(metadata);
        let added_snapshot_id = Some(id);
        let mut info = ManifestInfo {
            manifest_path,
            partition_spec_id,
            content,
            sequence_number,
            added_snapshot_id,
            ..Default::default()
        };
        let bytes = write_manifest(view.cache(), metadata, &mut info, entries)?;
        staging.put(&info.manifest_path, bytes)?;
        Ok((
            info,
            rows_without_ids(entries.iter().filter(|(status, _)| *status != Status::Deleted).map(|(_, file)| *file)),
        ))
    };
    let mut manifests = groups.collect::<Vec<_>>().into_par_iter().map(write).collect::<Result<Vec<_>>>()?;
    let mut locations: Vec<_> = manifests.iter().map(|(info, _)| info.manifest_path.clone()).collect();
    manifests.extend(
        kept.iter().map(|manifest| (manifest.info.clone(), rows_without_ids(manifest.files.iter().map(AsRef::as_ref)))),
    );
    let first_row_id = (metadata.format_version() >= 3).then(|| metadata.next_row_id());
    let added_rows = first_row_id.map(|first| assign_row_ids(&mut manifests, first));
    let details = SnapshotDetails {
        manifest_list: staging.name_manifest_list(metadata),
        summary: summary(view, new),
        schema_id: Some(metadata.schema().schema_id()),
        first_row_id,
        added_rows,
    };
    let list_location = details.manifest_list.clone();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64);
    // Time travel needs times that ascend, whatever the writers' clocks say.
    let time = now.max(view.snapshot().map_or(0, |parent| parent.timestamp_ms() + 1));
    let snapshot = Snapshot::new(id, view.snapshot().map(Snapshot::id), sequence_number, time, details);
    let infos: Vec<_> = manifests.into_iter().map(|(info, _)| info).collect();
    staging.put(&list_location, write_manifest_list(view.cache(), metadata.format_version(), &snapshot, &infos)?)?;
    locations.push(list_location);
    let kept: HashSet<&str> = kept.iter().map(|manifest| manifest.info.manifest_path.as_str()).collect();
    let replaced = view
        .manifests()
        .iter()
        .map(|manifest| manifest.info.manifest_path.as_str())
        .filter(|path| !kept.contains(path));
    view.cache().forget(replaced.chain(new.files.removed.iter().map(|file| file.file_path.as_str())));
    Ok((snapshot, locations))
}

struct Arrangement<'a> {
    kept: Vec<&'a Manifest>,
    /// The entries of new manifests, by kind.
    rewritten: BTreeMap<(i32, i32), Vec<(Status, &'a ContentFile)>>,
}

fn arrange<'a>(view: &'a View, new: &'a NewSnapshot) -> Result<Arrangement<'a>> {
    let metadata = view.metadata();
    let merge_from = match (new.is_upkeep, metadata.property_or("commit.manifest-merge.enabled", true)?) {
        (true, _) => 2,
        (_, true) => metadata.property_or("commit.manifest.min-count-to-merge", 100)?,
        (_, false) => usize::MAX,
    };
    let mut small = BTreeMap::<_, usize>::new();
    view.manifests()
        .iter()
        .filter(|manifest| manifest.is_small())
        .for_each(|manifest| *small.entry(manifest.kind()).or_default() += 1);
    let mut removed: HashSet<_> = new.files.removed.iter().map(|file| file.identity()).collect();
    let mut arrangement = Arrangement { kept: Vec::new(), rewritten: BTreeMap::new() };
    for manifest in view.manifests().iter().filter(|manifest| !manifest.files.is_empty()) {
        let is_merged = manifest.is_small() && small[&manifest.kind()] >= merge_from;
        // A list of format v1 may lack the counts that later versions require.
        let is_outdated = manifest.info.added_rows_count.is_none() || manifest.info.added_snapshot_id.is_none();
        if is_merged || is_outdated || manifest.files.iter().any(|file| removed.contains(&file.identity())) {
            let status = |file: &ContentFile| {
                if removed.contains(&file.identity()) { Status::Deleted } else { Status::Existing }
            };
            let entries = manifest.files.iter().map(|file| (status(file), file.as_ref()));
            arrangement.rewritten.entry(manifest.kind()).or_default().extend(entries);
        } else {
            arrangement.kept.push(manifest);
        }
    }
    arrangement.rewritten.values().flatten().for_each(|(_, file)| _ = removed.remove(&file.identity()));
    if let Some((location, _)) = removed.iter().next() {
        return Err(Error::new(crate::ErrorKind::Conflict, format!("{location} is no longer part of the table")));
    }
    for file in &new.files.added {
        let kind = (i32::from(file.content != Content::Data), file.spec_id);
        arrangement.rewritten.entry(kind).or_default().push((Status::Added, file));
    }
    Ok(arrangement)
}

fn rows_without_ids<'a>(files: impl Iterator<Item = &'a ContentFile>) -> u64 {
    files.filter(|file| file.first_row_id.is_none()).map(|file| file.record_count).sum()
}

/// Gives each data manifest without row ids a range of them, and returns how many were handed out.
fn assign_row_ids(manifests: &mut [(ManifestInfo, u64)], first: u64) -> u64 {
    let mut assigned = 0;
    for (info, rows) in manifests.iter_mut().filter(|(info, _)| info.content == 0 && info.first_row_id.is_none()) {
        info.first_row_id = Some((first + assigned) as i64);
        assigned += *rows;
    }
    assigned
}

/// The standard figures of a snapshot's summary.
fn summary(view: &View, new: &NewSnapshot) -> BTreeMap<String, String> {
    const FIGURES: [[&str; 3]; 6] = [
        ["added-data-files", "deleted-data-files", "total-data-files"],
        ["added-records", "deleted-records", "total-records"],
        ["added-delete-files", "removed-delete-files", "total-delete-files"],
        ["added-position-deletes", "removed-position-deletes", "total-position-deletes"],
        ["added-equality-deletes", "removed-equality-deletes", "total-equality-deletes"],
        ["added-files-size", "removed-files-size", "total-files-size"],
    ];
    fn tally<'a>(files: impl Iterator<Item = &'a ContentFile>) -> [u64; 6] {
        files.fold([0; 6], |mut sums, file| {
            let (count, rows) = match file.content {
                Content::Data => (0, 1),
                Content::PositionDeletes => (2, 3),
                Content::EqualityDeletes => (2, 4),
            };
            sums[count] += 1;
            sums[rows] += file.record_count;
            sums[5] += file.content_size_in_bytes.map_or(file.file_size_in_bytes, |size| size as u64);
            sums
        })
    }
    let (added, removed) = (tally(new.files.added.iter()), tally(new.files.removed.iter().map(AsRef::as_ref)));
    let before = tally(view.content_files().map(AsRef::as_ref));
    let mut summary = new.summary.clone();
    for (at, [adds, removes, total]) in FIGURES.into_iter().enumerate() {
        let changes = [(adds, added[at]), (removes, removed[at])].into_iter().filter(|(_, figure)| *figure > 0);
        let figures = changes.chain([(total, (before[at] + added[at]).saturating_sub(removed[at]))]);
        summary.extend(figures.map(|(name, figure)| (name.to_owned(), figure.to_string())));
    }
    let deletes_rows = added[2] + removed[0] + removed[2] > 0;
    let operation = match (new.is_upkeep, deletes_rows, added[0] > 0) {
        (true, ..) => "replace",
        (_, false, _) => "append",
        (_, true, true) => "overwrite",
        (_, true, false) => "delete",
    };
    summary.insert("operation".into(), operation.into());
    summary
}
