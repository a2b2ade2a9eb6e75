//! Catalogs that only keep a pointer to each table's metadata file, and leave writing the file to us.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use uuid::Uuid;

use super::open::absolute;
use super::{Base, Catalog, Outcome, TableName, Version, name_is_taken, no_such_table, owner};
use crate::metadata::{Metadata, Update};
use crate::storage::{Durability, Pending, Storage, Tag, is_inside};
use crate::{ErrorKind, Result};

pub(super) const METADATA_SUFFIX: &str = ".metadata.json";

/// Where a table's metadata is now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Pointer {
    pub(super) location: String,
    pub(super) tag: Option<Tag>,
}

/// A place that keeps pointers.
pub(super) trait Pointers: Send + Sync + Debug {
    fn list(&self) -> Result<Vec<TableName>>;

    fn get(&self, name: &TableName) -> Result<Option<Pointer>>;

    /// Points `name` at `location` if its pointer is still `expected`, and otherwise returns `None`.
    fn swap(&self, name: &TableName, expected: Option<&Pointer>, location: &str) -> Result<Option<Pointer>>;

    /// Returns whether there was such a table.
    fn remove(&self, name: &TableName) -> Result<bool>;

    /// Runs while a commit's files are on their way, and returns `false` if its swap must not be tried.
    fn prepare(&self, _name: &TableName, _expected: Option<&Pointer>) -> Result<bool> {
        Ok(true)
    }

    /// The local file that holds them all, if there is one.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// The only folder in which this table's pointer can name a file, if there is such a limit.
    fn required_folder(&self, _name: &TableName) -> Option<String> {
        None
    }
}

#[derive(Debug)]
pub(super) struct PointerCatalog<P> {
    pointers: P,
    warehouse: String,
    storage: Storage,
}

impl<P: Pointers> PointerCatalog<P> {
    pub(super) fn new(pointers: P, warehouse: String, storage: &Storage) -> Self {
        Self { pointers, warehouse, storage: storage.clone() }
    }

    fn read(&self, location: &str) -> Result<Arc<Metadata>> {
        // A name such as `v3.metadata.json` can come back with other contents, so it must not be cached.
        let unique = file_name(location).split_once('-').and_then(|(_, rest)| rest.get(..36)?.parse::<Uuid>().ok());
        let file = if unique.is_some() { self.storage.read_cached(location) } else { self.storage.read(location) };
        Metadata::from_bytes(file?).map(Arc::new).map_err(|error| error.context(location))
    }

    /// Writes `metadata` as the table's next metadata file, waits for it and `files`, and swaps the pointer.
    fn publish(
        &self,
        name: &TableName,
        expected: Option<&Pointer>,
        metadata: Metadata,
        storage: &Storage,
        mut files: Vec<Pending>,
    ) -> Result<Option<Version>> {
        let folder = self.pointers.required_folder(name).unwrap_or_else(|| metadata.metadata_folder());
        let number = metadata.metadata_log().last().map_or(0, |previous| number_after(&previous.metadata_file));
        let location = format!("{folder}/{number:05}-{}{METADATA_SUFFIX}", Uuid::new_v4());
        let file = storage.put_cached(&location, metadata.to_json().into(), Durability::Durable);
        files.push(file.unwrap_or_else(|error| Pending::new(|| Err(error))));
        // A writer that was killed may have made the table's folders and synced none of them.
        files.push(Pending::folders_above(&folder, if expected.is_some() { 1 } else { 3 }));
        let prepared = self.pointers.prepare(name, expected);
        let ready = Pending::wait_all(files).and(prepared);
        let swap = || match self.pointers.swap(name, expected, &location) {
            Err(doubt) if doubt.kind() == ErrorKind::OutcomeUnknown => {
                self.in_hindsight(name, expected, &location, &metadata).ok_or(doubt)
            }
            answer => answer,
        };
        let swapped = ready.and_then(|ready| if ready { swap() } else { Ok(None) });
        let may_be_in_use =
            swapped.as_ref().map_or_else(|error| error.kind() == ErrorKind::OutcomeUnknown, Option::is_some);
        if !may_be_in_use {
            discard(storage, &[location]);
        }
        Ok(swapped?.map(|pointer| version_at(pointer, Arc::new(metadata), storage)))
    }

    /// The answer that a swap never got, once the table has moved on: its log shows which file followed `expected`.
    ///
    /// Contention alone loses replies, since MinIO closes a connection on which it has refused a write.
    fn in_hindsight(
        &self,
        name: &TableName,
        expected: Option<&Pointer>,
        location: &str,
        ours: &Metadata,
    ) -> Option<Option<Pointer>> {
        let latest = self.load(name, None).ok()??;
        // Another writer may spell the folder differently, and the names are unique.
        let logged = || latest.metadata.metadata_log().iter().map(|entry| file_name(&entry.metadata_file));
        let was_replaced = |file: &str| logged().any(|name| name == file_name(file));
        let is_latest = file_name(&latest.metadata_location) == file_name(location);
        if is_latest || was_replaced(location) {
            return Some(Some(Pointer { location: location.to_owned(), tag: latest.tag.filter(|_| is_latest) }));
        }
        let has_lost = match expected {
            Some(expected) => was_replaced(&expected.location),
            None => latest.metadata.uuid() != ours.uuid(),
        };
        has_lost.then_some(None)
    }
}

fn version_at(pointer: Pointer, metadata: Arc<Metadata>, storage: &Storage) -> Version {
    Version { metadata, metadata_location: pointer.location, storage: storage.clone(), tag: pointer.tag }
}

pub(super) fn file_name(location: &str) -> &str {
    location.rsplit_once('/').map_or(location, |(_, name)| name)
}

/// One more than the number in `00007-<uuid>.metadata.json` or `v7.metadata.json`.
fn number_after(location: &str) -> u64 {
    let digits = file_name(location).trim_start_matches('v').split(['-', '.']).next();
    digits.and_then(|digits| digits.parse::<u32>().ok()).map_or(0, |number| u64::from(number) + 1)
}

/// Deletes files that nothing needs. One that stays behind only takes up space.
fn discard(storage: &Storage, locations: &[String]) {
    if let Err(error) = storage.delete(locations) {
        tracing::warn!("an unused metadata file stays behind: {error}");
    }
}

impl<P: Pointers> Catalog for PointerCatalog<P> {
    fn list(&self) -> Result<Vec<TableName>> {
        let mut names = self.pointers.list()?;
        names.sort();
        Ok(names)
    }

    fn load(&self, name: &TableName, known: Option<&Version>) -> Result<Option<Version>> {
        let mut current = self.pointers.get(name)?;
        while let Some(pointer) = current {
            let unchanged = known.filter(|known| known.metadata_location == pointer.location);
            match unchanged.map_or_else(|| self.read(&pointer.location), |known| Ok(known.metadata.clone())) {
                Ok(metadata) => return Ok(Some(version_at(pointer, metadata, &self.storage))),
                // Later commits may have deleted the file since we read the pointer.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    current = self.pointers.get(name)?;
                    if current.as_ref() == Some(&pointer) {
                        return Err(crate::Error::corrupt(format!("table {name} has lost its metadata")).because(error));
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn stage(&self, name: &TableName, mut metadata: Metadata) -> Result<Version> {
        let location = match metadata.location() {
            "" => name.folder_in(&self.warehouse),
            chosen => absolute(chosen)?,
        };
        metadata.set_location(location);
        Ok(version_at(Pointer { location: String::new(), tag: None }, Arc::new(metadata), &self.storage))
    }

    fn commit(&self, name: &TableName, base: Base<'_>, updates: &[Update], files: Vec<Pending>) -> Result<Outcome> {
        let Version { metadata, metadata_location, storage, tag } = base.version();
        if !is_inside(metadata.location(), &self.warehouse) {
            self.check_owner(metadata)?;
        }
        let mut next = metadata.apply(updates)?;
        let (expected, mut obsolete) = match base {
            Base::Staged(_) => (None, Vec::new()),
            Base::Existing(_) => {
                let pointer = Pointer { location: metadata_location.clone(), tag: tag.clone() };
                (Some(pointer), next.log_previous(metadata_location, metadata))
            }
        };
        let deletes = next.properties().get("write.metadata.delete-after-commit.enabled");
        if !deletes.is_some_and(|enabled| enabled.eq_ignore_ascii_case("true")) {
            obsolete.clear();
        }
        let committed = self.publish(name, expected.as_ref(), next, storage, files)?;
        Ok(committed.inspect(|_| discard(storage, &obsolete)).map_or(Outcome::Lost, Outcome::Committed))
    }

    fn check_owner(&self, metadata: &Metadata) -> Result<()> {
        owner::check(metadata, self.pointers.file(), &self.storage)
    }

    fn register(&self, name: &TableName, metadata_location: &str) -> Result<Version> {
        let location = absolute(metadata_location)?;
        let metadata = self.read(&location)?;
        let registered = if self.pointers.required_folder(name).is_some() {
            // The pointer can only name a file beside it, so it gets a copy.
            let mut copy = metadata.apply(&[])?;
            copy.log_previous(&location, &metadata);
            self.publish(name, None, copy, &self.storage, Vec::new())?
        } else {
            self.pointers.swap(name, None, &location)?.map(|pointer| version_at(pointer, metadata, &self.storage))
        };
        registered.ok_or_else(|| name_is_taken(name))
    }

    fn drop_table(&self, name: &TableName) -> Result<()> {
        if self.pointers.remove(name)? { Ok(()) } else { Err(no_such_table(name)) }
    }
}
