//! Reads and writes of files that never change. Remote ones go through the cache, and local ones need none.

use std::sync::Arc;

use bytes::Bytes;

use super::cache::{Cache, Slot};
use super::{Durability, Location, Pending, RangeReader, Sink, Storage, write_whole};
use crate::Result;

impl Storage {
    fn slot(&self, location: &str) -> Result<Option<Slot>> {
        let Location::Remote { scheme, bucket, key } = Location::parse(location) else { return Ok(None) };
        let endpoint = self.options().endpoint(scheme).unwrap_or_default();
        Ok(Cache::configured(self.options())?
            .map(|cache| cache.slot(&format!("{endpoint}\n{scheme}://{bucket}/{key}"))))
    }

    /// [`Storage::read`] for a file that never changes.
    pub fn read_cached(&self, location: &str) -> Result<Bytes> {
        self.remembered(location, || self.read(location))
    }

    /// What is cached under `location`, or else the result of `find`, which is then cached.
    pub(crate) fn remembered(&self, location: &str, find: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
        let Some(slot) = self.slot(location)? else { return find() };
        slot.get().map_or_else(|| find().inspect(|bytes| slot.put(bytes)), Ok)
    }

    /// [`Storage::open`] for a file of `size` bytes that never changes. Only the blocks that are read are fetched.
    pub fn open_cached(&self, location: &str, size: u64) -> Result<Arc<dyn RangeReader>> {
        match self.slot(location)? {
            Some(slot) => Ok(slot.reader(self.open_uncoalesced(location)?, location, size)),
            None => self.open(location),
        }
    }

    /// [`Storage::create`] for a file that never changes. It stays cached if its [`Pending`] is waited for.
    pub fn create_cached(&self, location: &str, durability: Durability) -> Result<Box<dyn Sink>> {
        let sink = self.create(location, durability)?;
        Ok(match self.slot(location)? {
            Some(slot) => slot.sink(sink),
            None => sink,
        })
    }

    /// [`Storage::put`] for a file that never changes.
    pub fn put_cached(&self, location: &str, bytes: Bytes, durability: Durability) -> Result<Pending> {
        write_whole(self.create_cached(location, durability)?, bytes)
    }

    /// Drops the cached copy of a file. [`Storage::delete`] does so too.
    pub fn forget_cached(&self, location: &str) {
        if let Ok(Some(slot)) = self.slot(location) {
            slot.forget();
        }
    }
}
