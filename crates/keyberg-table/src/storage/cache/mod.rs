//! A bounded cache on the local disk for remote files that never change, shared by all of a user's processes.
//!
//! Any failure in here is a miss, which only costs time.

mod entry;
mod reader;
mod writer;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_128;

use super::descriptor::Descriptor;
use super::options::Options;
use crate::{Error, Result};
use entry::Entry;

const DEFAULT_LIMIT: u64 = 4 << 30;
/// The ledger grows by one byte for each disk block stored, so its length tells every process when to evict.
const LEDGER: &str = "ledger";
const DISK_BLOCK: u64 = 4096;

#[derive(Debug, Clone)]
pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// The place of one remote file in the cache.
pub(super) struct Slot {
    cache: Cache,
    key: u128,
}

impl Cache {
    /// The cache that the options describe, or `None` if it is off.
    pub(super) fn configured(options: &Options) -> Result<Option<Self>> {
        let parse = |text: &str| {
            let wrong = |_| Error::input(format!("KEYBERG_CACHE_SIZE is {text:?}: give a size such as 4GiB, or 0"));
            text.parse().map(|size: bytesize::ByteSize| size.as_u64()).map_err(wrong)
        };
        let limit = options.get("keyberg_cache_size").map_or(Ok(DEFAULT_LIMIT), parse)?;
        let chosen = options.get("keyberg_cache_dir").map(PathBuf::from);
        // Eviction deletes files, so it keeps to a folder of its own.
        let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("keyberg"))).map(|root| root.join("pages-v1"));
        Ok(folder.filter(|_| limit > 0).map(|folder| Self { folder, limit }))
    }

    /// The slot of the file that `identity` names.
    pub(super) fn slot(self, identity: &str) -> Slot {
        Slot { cache: self, key: xxh3_128(identity.as_bytes()) }
    }

    /// Whether a file is small enough not to push out everything else.
    fn admits(&self, length: u64) -> bool {
        length <= self.limit / 4
    }

    /// Creates a file that only this user can read, in a folder that only this user can enter.
    fn create(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        options.create(true).mode(0o600).open(path).or_else(|_| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            options.open(path)
        })
    }

    /// Notes that `length` bytes were stored, and evicts each time an eighth of the limit has been.
    fn charge(&self, length: usize) -> io::Result<()> {
        let mut ledger = self.create(&self.folder.join(LEDGER), OpenOptions::new().append(true))?;
        // Checksums add a hundredth, and the two ends may each begin a block.
        ledger.write_all(&vec![0; (length + length / 100) / DISK_BLOCK as usize + 2])?;
        if ledger.metadata()?.len() * DISK_BLOCK > self.limit / 8 {
            ledger.set_len(0)?;
            self.evict_down_to(self.limit - self.limit / 8)?;
        }
        Ok(())
    }

    fn evict_down_to(&self, target: u64) -> io::Result<()> {
        let describe = |file: fs::DirEntry| {
            let status = file.metadata().ok().filter(|_| file.file_name() != LEDGER)?;
            Some((status.modified().ok()?, status.blocks() * 512, file.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        files.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in files.iter().rev() {
            kept += size;
            if kept > target {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

impl Slot {
    fn path(&self) -> PathBuf {
        self.cache.folder.join(format!("{:032x}", self.key))
    }

    fn entry(&self, open: impl FnOnce(&Path, &mut OpenOptions) -> io::Result<File>) -> Option<Entry> {
        let (path, mut options) = (self.path(), OpenOptions::new());
        let file = open(&path, &mut options.read(true).write(true).clone()).ok()?;
        // Eviction goes by this time, so what is in use stays.
        _ = file.set_modified(SystemTime::now());
        Some(Entry { file: Descriptor::new(file, path, &options), seed: self.key as u64 })
    }

    fn existing(&self) -> Option<Entry> {
        self.entry(|path, options| options.open(path))
    }

    fn existing_or_new(&self) -> Option<Entry> {
        self.entry(|path, options| self.cache.create(path, options))
    }

    fn store(&self, entry: &Entry, offset: u64, bytes: &[u8]) -> io::Result<()> {
        entry.write(offset, bytes).and(self.cache.charge(bytes.len()))
    }

    /// The whole file, if it is all here.
    pub(super) fn get(&self) -> Option<Bytes> {
        let entry = self.existing()?;
        entry.read(&(0..entry.length()?)).map(Bytes::from)
    }

    /// Stores the whole file.
    pub(super) fn put(&self, bytes: &[u8]) {
        if let Some(entry) = self.cache.admits(bytes.len() as u64).then(|| self.existing_or_new()).flatten() {
            _ = self.store(&entry, 0, bytes).and_then(|()| entry.set_length(bytes.len() as u64));
        }
    }

    pub(super) fn forget(&self) {
        _ = fs::remove_file(self.path());
    }
}
