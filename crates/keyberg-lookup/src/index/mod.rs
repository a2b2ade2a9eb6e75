//! The key index: immutable segments that say where each key is in the data files that they cover.
//!
//! It describes immutable files, and the snapshot says which of their rows are live. So it cannot go stale, and any
//! trouble with it costs time alone: nothing here fails a write.

mod build;
mod format;
mod part;
mod tiers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

pub use build::SegmentBuilder;
use foldhash::HashMap;
use format::{Covered, Header, PartName, Record};
use keyberg_table::metadata::Metadata;
use keyberg_table::{Error, ErrorKind, Result, RowAt, View};
use part::Part;
use serde::Serialize;

use crate::{Entry, Identity, KeySlice};

/// The property that turns the index off when it is `false`.
pub const ENABLED: &str = "keyberg.index.enabled";
/// The property that names the index's folder.
pub const LOCATION: &str = "keyberg.index.location";

/// The folder of a table's index.
pub fn folder(metadata: &Metadata) -> String {
    match metadata.properties().contains_key(LOCATION) {
        // Tables may share the folder that the property names.
        true => format!("{}/{}", metadata.folder(LOCATION, ""), metadata.uuid()),
        false => metadata.folder(LOCATION, "_keyberg/index"),
    }
}

/// Whether writes keep an index for this table.
pub fn is_enabled(metadata: &Metadata) -> Result<bool> {
    metadata.property_or(ENABLED, true)
}

/// How much of a table the index covers.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Health {
    /// The segments in use.
    pub segments: u64,
    /// Their size.
    pub bytes: u64,
    /// The data files that they cover.
    pub files: u64,
    /// The rows of those files, dead ones too.
    pub rows: u64,
}

/// A segment as the folder's listing shows it.
struct Segment {
    id: u128,
    /// Ascending; some may be missing.
    parts: Vec<Part>,
    modified: SystemTime,
    header: Option<Arc<Header>>,
    /// Whether its entries follow the table's key definition.
    is_current: bool,
    /// The ordinal of each covered file's first row.
    starts: Vec<u32>,
    /// For each covered file, its number in the view, if this segment is the one that answers for it.
    owned: Vec<Option<u32>>,
    is_damaged: AtomicBool,
}

impl Segment {
    fn is_complete(&self) -> bool {
        let is_in_place = |(at, part): (usize, &Part)| part.name.part == at && part.name.parts == self.parts.len();
        self.parts.iter().enumerate().all(is_in_place)
    }

    fn files(&self) -> &[Covered] {
        self.header.as_ref().map_or(&[], |header| &header.files)
    }

    fn owned_files(&self) -> impl Iterator<Item = u32> {
        self.owned.iter().flatten().copied()
    }

    fn owned_rows(&self) -> u64 {
        self.files()
            .iter()
            .zip(&self.owned)
            .filter(|(_, owned)| owned.is_some())
            .map(|(file, _)| u64::from(file.rows))
            .sum()
    }

    fn is_in_use(&self) -> bool {
        self.owned_files().next().is_some() && !self.is_damaged.load(Ordering::Relaxed)
    }

    /// A record's entry, under the number that `numbers` gives its file; none if it gives none.
    #[inline]
    fn entry(&self, record: &Record, numbers: &[Option<u32>]) -> Option<Entry> {
        let file = self.starts.partition_point(|&start| start <= record.ordinal).checked_sub(1)?;
        let at = RowAt::new(numbers[file]?, record.ordinal - self.starts[file]);
        Some(Entry { key: record.key, value: record.value, rank: record.rank, at })
    }

    fn note_failure(&self, view: &View, error: &Error) {
        tracing::warn!(%error, "an index segment cannot be used");
        if error.kind() == ErrorKind::Corrupt {
            self.is_damaged.store(true, Ordering::Relaxed);
            self.parts.iter().for_each(|part| view.storage().forget_cached(&part.location));
        }
    }

    fn locations(&self) -> impl Iterator<Item = String> {
        self.parts.iter().map(|part| part.location.clone())
    }
}

/// The segments that exist, matched with the data files of one view.
#[derive(Default)]
pub struct Index {
    segments: Vec<Segment>,
    covered: Vec<bool>,
}

impl Index {
    /// Lists the index's folder and reads the segments' headers. A table that turns the index off has an empty one.
    pub fn load(view: &View, identity: &Identity) -> Result<Self> {
        if view.files().is_empty() || !is_enabled(view.metadata())? {
            return Ok(Self::default());
        }
        let mut segments = Self::list(view).unwrap_or_else(|error| {
            tracing::warn!(%error, "the index cannot be listed");
            Vec::new()
        });
        for segment in &mut segments {
            let follows = |header: &Arc<Header>| identity.signature(header.last_column_id) == Some(header.signature);
            segment.is_current = segment.header.as_ref().is_some_and(follows);
        }
        Ok(Self::assign(view, segments))
    }

    fn list(view: &View) -> Result<Vec<Segment>> {
        let (folder, mut listed) = (folder(view.metadata()), BTreeMap::<u128, (Vec<Part>, SystemTime)>::new());
        for object in view.storage().list(&folder)? {
            let Some(name) = PartName::parse(&object.location) else { continue };
            let (parts, modified) = listed.entry(name.segment).or_insert((Vec::new(), object.modified));
            *modified = object.modified.max(*modified);
            parts.push(Part { name, location: object.location, size: object.size });
        }
        let read = |(id, (parts, modified)): &(u128, (Vec<Part>, SystemTime))| {
            let (id, mut parts, modified) = (*id, parts.clone(), *modified);
            parts.sort_unstable_by_key(|part| part.name);
            let header = parts.first().filter(|first| first.name.part == 0).map(|first| first.header(view)).transpose();
            let (starts, owned, is_damaged) = Default::default();
            let mut segment =
                Segment { id, parts, modified, header: None, is_current: false, starts, owned, is_damaged };
            match header {
                Ok(header) => segment.header = header,
                Err(error) => segment.note_failure(view, &error),
            }
            segment.starts = segment.header.as_ref().map(|header| header.starts()).unwrap_or_default();
            Ok(segment)
        };
        view.storage().map_io(&folder, &listed.into_iter().collect::<Vec<_>>(), read)
    }

    /// Gives each data file to one segment: a merged one before those that it was merged from.
    fn assign(view: &View, mut segments: Vec<Segment>) -> Self {
        let mut unowned: HashMap<u128, u32> =
            (0..).zip(view.files()).map(|(number, file)| (Covered::of(file).id, number)).collect();
        segments.sort_by_cached_key(|segment| {
            let live = segment.files().iter().filter(|file| unowned.contains_key(&{ file.id })).count();
            (std::cmp::Reverse(live), segment.files().len())
        });
        let mut covered = vec![false; view.files().len()];
        for segment in &mut segments {
            let is_usable = segment.is_current && segment.is_complete() && !segment.is_damaged.load(Ordering::Relaxed);
            segment.owned =
                segment.files().iter().map(|file| is_usable.then(|| unowned.remove(&{ file.id })).flatten()).collect();
            segment.owned_files().for_each(|file| covered[file as usize] = true);
        }
        Self { segments, covered }
    }

    /// Whether a segment answers for this data file.
    pub fn covers(&self, file: u32) -> bool {
        self.covered.get(file as usize) == Some(&true)
    }

    /// How much it covers.
    pub fn health(&self) -> Health {
        self.segments.iter().filter(|segment| segment.is_in_use()).fold(Health::default(), |sum, segment| Health {
            segments: sum.segments + 1,
            bytes: sum.bytes + segment.parts.iter().map(|part| part.size).sum::<u64>(),
            files: sum.files + segment.owned_files().count() as u64,
            rows: sum.rows + segment.owned_rows(),
        })
    }

    pub(crate) fn segments_answering_for(&self, files: &[bool]) -> Vec<usize> {
        let answers = |&at: &usize| {
            self.segments[at].is_in_use() && self.segments[at].owned_files().any(|file| files[file as usize])
        };
        (0..self.segments.len()).filter(answers).collect()
    }

    /// The rows of sorted `keys` in the marked `files`, live or not; and those files for which a segment failed.
    pub(crate) fn probe(&self, view: &View, files: &[bool], keys: &[Entry]) -> (Vec<Vec<Entry>>, Vec<u32>) {
        let marked =
            |segment: &Segment| segment.owned.iter().map(|file| file.filter(|&file| files[file as usize])).collect();
        let numbers: Vec<Vec<Option<u32>>> = self.segments.iter().map(marked).collect();
        let mut tasks = Vec::new();
        for (at, segment) in self.segments.iter().enumerate().filter(|(at, _)| numbers[*at].iter().any(Option::is_some))
        {
            for part in &segment.parts {
                let of_part = KeySlice::nth(part.name.part, part.name.parts).of(keys);
                tasks.extend(crate::entry::shares(of_part).map(|keys| (at, part, keys)));
            }
        }
        let probe = |&(at, part, keys): &(usize, &Part, &[Entry])| {
            let (segment, mut hits) = (&self.segments[at], Vec::new());
            let outcome = part.probe(view, keys, |record| hits.extend(segment.entry(record, &numbers[at])));
            Ok((at, outcome.inspect_err(|error| segment.note_failure(view, error)).ok().map(|()| hits)))
        };
        let outcomes = view.storage().map_io(&folder(view.metadata()), &tasks, probe);
        let outcomes = outcomes.unwrap_or_else(|_| tasks.iter().map(|task| (task.0, None)).collect());
        let mut failed = vec![false; self.segments.len()];
        outcomes.iter().for_each(|(at, hits)| failed[*at] |= hits.is_none());
        let abandoned = numbers
            .iter()
            .zip(&failed)
            .filter(|(_, failed)| **failed)
            .flat_map(|(numbers, _)| numbers.iter().flatten());
        (
            outcomes.into_iter().filter(|(at, _)| !failed[*at]).filter_map(|(_, hits)| hits).collect(),
            abandoned.copied().collect(),
        )
    }

    /// Every entry in a slice of the key space, of live and dead rows alike and in no order. Unlike a probe, it
    /// fails if a segment is damaged.
    pub fn read(&self, view: &View, slice: &KeySlice) -> Result<Vec<Vec<Entry>>> {
        let in_use = self.segments.iter().filter(|segment| segment.is_in_use());
        let parts: Vec<_> = in_use.flat_map(|segment| segment.parts.iter().map(move |part| (segment, part))).collect();
        view.storage().map_io(&folder(view.metadata()), &parts, |(segment, part)| {
            let mut entries = Vec::new();
            let outcome = part.read(view, slice, |record| entries.extend(segment.entry(record, &segment.owned)));
            outcome.inspect_err(|error| segment.note_failure(view, error)).map(|()| entries)
        })
    }

    /// The files of the segments that cover none of `files`, whatever key definition they follow, each with the time
    /// when its segment was last written to. A write in flight has such a segment too.
    pub fn unreachable<'a>(
        view: &View,
        files: impl Iterator<Item = &'a keyberg_table::manifest::ContentFile>,
    ) -> Result<Vec<(String, SystemTime)>> {
        let reachable: foldhash::HashSet<u128> = files.map(|file| Covered::of(file).id).collect();
        let mut segments = Self::list(view)?;
        // A header that could not be fetched may well cover a live file.
        let is_unknown = |segment: &Segment| {
            segment.header.is_none() && segment.is_complete() && !segment.is_damaged.load(Ordering::Relaxed)
        };
        segments.retain(|segment| {
            !is_unknown(segment) && !segment.files().iter().any(|file| reachable.contains(&{ file.id }))
        });
        Ok(segments
            .iter()
            .flat_map(|segment| segment.locations().map(|location| (location, segment.modified)))
            .collect())
    }
}

/// Whether a file is part of an index segment.
pub fn is_segment_file(location: &str) -> bool {
    PartName::parse(location).is_some()
}
