//! The files that one call writes on its way to a commit.

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use foldhash::HashSet;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::Result;
use crate::metadata::Metadata;
use crate::storage::{Durability, Pending, Sink, Storage};

/// Names the files of one call, and removes those that no commit may have taken when it is dropped.
///
/// All attempts of a call share one snapshot id, so that a commit whose reply was lost can be recognised.
pub struct Staging {
    storage: Storage,
    id: Uuid,
    next_name: AtomicU32,
    pending: Mutex<Vec<Pending>>,
    removable: Mutex<HashSet<String>>,
}

impl Staging {
    /// A staging with no files.
    pub fn new(storage: &Storage) -> Self {
        let (pending, removable) = Default::default();
        Self { storage: storage.clone(), id: Uuid::new_v4(), next_name: AtomicU32::new(0), pending, removable }
    }

    /// Where its files go.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The id of the snapshot that this call commits.
    pub fn snapshot_id(&self) -> i64 {
        let (high, low) = self.id.as_u64_pair();
        ((high ^ low) >> 1).max(1) as i64
    }

    /// A location that nobody else will use. `name` gets this call's id and a number.
    fn name(&self, folder: String, name: impl FnOnce(Uuid, u32) -> String) -> String {
        let location = format!("{folder}/{}", name(self.id, self.next_name.fetch_add(1, Ordering::Relaxed)));
        self.track(location.clone());
        location
    }

    /// Data files share one folder: Iceberg needs no folder per partition, and each would cost an fsync.
    pub(crate) fn create_data_file(&self, metadata: &Metadata) -> Result<(String, Box<dyn Sink>)> {
        let location = self.name(metadata.folder("write.data.path", "data"), |id, n| format!("{id}-{n:05}.parquet"));
        self.storage.create(&location, Durability::Durable).map(|sink| (location, sink))
    }

    pub(crate) fn create_delete_file(&self, metadata: &Metadata, extension: &str) -> Result<(String, Box<dyn Sink>)> {
        let folder = metadata.folder("write.data.path", "data");
        let location = self.name(folder, |id, n| format!("{id}-{n:05}-deletes.{extension}"));
        self.storage.create_cached(&location, Durability::Durable).map(|sink| (location, sink))
    }

    pub(crate) fn name_manifest(&self, metadata: &Metadata) -> String {
        self.name(metadata.folder("write.metadata.path", "metadata"), |id, n| format!("{id}-m{n}.avro"))
    }

    pub(crate) fn name_manifest_list(&self, metadata: &Metadata) -> String {
        let snapshot = self.snapshot_id();
        self.name(metadata.folder("write.metadata.path", "metadata"), |id, n| format!("snap-{snapshot}-{n}-{id}.avro"))
    }

    pub(crate) fn put(&self, location: &str, bytes: Bytes) -> Result<()> {
        self.storage.put_cached(location, bytes, Durability::Durable).map(|pending| self.expect(pending))
    }

    /// Makes the next commit wait until a file is durable.
    pub(crate) fn expect(&self, pending: Pending) {
        self.pending.lock().push(pending);
    }

    pub(crate) fn take_pending(&self) -> Vec<Pending> {
        std::mem::take(&mut self.pending.lock())
    }

    /// Removes this file in the end, unless a commit takes it.
    pub fn track(&self, location: String) {
        self.removable.lock().insert(location);
    }

    /// Waits until every file is durable, and leaves them all to another process to commit.
    pub fn hand_over(self) -> Result<()> {
        Pending::wait_all(self.take_pending())?;
        self.removable.lock().clear();
        Ok(())
    }

    /// Never removes these files.
    pub(crate) fn keep<'a>(&self, locations: impl IntoIterator<Item = &'a String>) {
        let mut removable = self.removable.lock();
        locations.into_iter().for_each(|location| _ = removable.remove(location));
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let leftovers: Vec<_> = self.removable.get_mut().drain().collect();
        // An upload that ended after the deletion would bring its file back.
        _ = Pending::wait_all(self.take_pending());
        if !leftovers.is_empty()
            && let Err(error) = self.storage.delete(&leftovers)
        {
            tracing::warn!(%error, "files of an attempt that was not committed are left for vacuum");
        }
    }
}
