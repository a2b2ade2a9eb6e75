//! One segment: its parts, and the data files that it answers for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use keyberg_table::{Error, ErrorKind, Result, RowAt, View};

use super::folder;
use super::format::{Covered, Header, PartName, Record};
use super::part::Part;
use crate::Entry;

/// A segment as the folder's listing shows it.
pub(super) struct Segment {
    pub id: u128,
    /// Ascending; some may be missing.
    pub parts: Vec<Part>,
    pub modified: SystemTime,
    pub header: Option<Arc<Header>>,
    /// Whether its entries follow the table's key definition.
    pub is_current: bool,
    /// The ordinal of each covered file's first row.
    starts: Vec<u32>,
    /// For each covered file, its number in the view, if this segment is the one that answers for it.
    pub owned: Vec<Option<u32>>,
    is_damaged: AtomicBool,
}

impl Segment {
    /// The segments in the index's folder, with their headers.
    pub fn list(view: &View) -> Result<Vec<Self>> {
        let (folder, mut listed) = (folder(view.metadata()), BTreeMap::<u128, (Vec<Part>, SystemTime)>::new());
        for object in view.storage().list(&folder)? {
            let Some(name) = PartName::parse(&object.location) else { continue };
            let (parts, modified) = listed.entry(name.segment).or_insert((Vec::new(), object.modified));
            *modified = object.modified.max(*modified);
            parts.push(Part { name, location: object.location, size: object.size });
        }
        let listed: Vec<_> = listed.into_iter().collect();
        view.storage()
            .map_io(&folder, &listed, |(id, (parts, modified))| Ok(Self::open(view, *id, parts.clone(), *modified)))
    }

    fn open(view: &View, id: u128, mut parts: Vec<Part>, modified: SystemTime) -> Self {
        parts.sort_unstable_by_key(|part| part.name);
        let header = parts.first().filter(|first| first.name.part == 0).map(|first| first.header(view)).transpose();
        let (starts, owned, is_damaged) = Default::default();
        let mut segment = Self { id, parts, modified, header: None, is_current: false, starts, owned, is_damaged };
        match header {
            Ok(header) => segment.header = header,
            Err(error) => segment.note_failure(view, &error),
        }
        segment.starts = segment.header.as_ref().map(|header| header.starts()).unwrap_or_default();
        segment
    }

    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    pub fn is_complete(&self) -> bool {
        let is_in_place = |(at, part): (usize, &Part)| part.name.part == at && part.name.parts == self.parts.len();
        self.parts.iter().enumerate().all(is_in_place)
    }

    pub fn files(&self) -> &[Covered] {
        self.header.as_ref().map_or(&[], |header| &header.files)
    }

    pub fn owned_files(&self) -> impl Iterator<Item = u32> {
        self.owned.iter().flatten().copied()
    }

    pub fn owned_rows(&self) -> u64 {
        self.files()
            .iter()
            .zip(&self.owned)
            .filter(|(_, owned)| owned.is_some())
            .map(|(file, _)| u64::from(file.rows))
            .sum()
    }

    pub fn is_in_use(&self) -> bool {
        self.owned_files().next().is_some() && !self.is_damaged()
    }

    /// A record's entry, under the number that `numbers` gives its file; none if it gives none.
    #[inline]
    pub fn entry(&self, record: &Record, numbers: &[Option<u32>]) -> Option<Entry> {
        let file = self.starts.partition_point(|&start| start <= record.ordinal).checked_sub(1)?;
        let at = RowAt::new(numbers[file]?, record.ordinal - self.starts[file]);
        Some(Entry { key: record.key, value: record.value, rank: record.rank, at })
    }

    pub fn note_failure(&self, view: &View, error: &Error) {
        tracing::warn!(%error, "an index segment cannot be used");
        if error.kind() == ErrorKind::Corrupt {
            self.is_damaged.store(true, Ordering::Relaxed);
            self.parts.iter().for_each(|part| view.storage().forget_cached(&part.location));
        }
    }

    pub fn locations(&self) -> impl Iterator<Item = String> {
        self.parts.iter().map(|part| part.location.clone())
    }
}
