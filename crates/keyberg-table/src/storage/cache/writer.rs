//! Copies a file into the cache while it is uploaded.

use bytes::Bytes;

use super::Slot;
use super::entry::{Entry, PAYLOAD};
use crate::Result;
use crate::storage::{Pending, Sink};

/// Bytes gathered before they are stored. A small file is stored with one write, when it is finished.
const GATHER: usize = 256 * PAYLOAD;

struct CachingSink {
    remote: Box<dyn Sink>,
    /// `None` once the copy has failed or grown too large.
    copy: Option<Copy>,
}

/// A copy in the making. Dropping it removes it, because the file it stands for may never exist.
struct Copy {
    slot: Slot,
    entry: Entry,
    stored: u64,
    gathered: Vec<u8>,
    uploaded: bool,
}

impl Slot {
    /// Writes to `remote` and to the cache.
    pub(in crate::storage) fn sink(self, remote: Box<dyn Sink>) -> Box<dyn Sink> {
        self.forget();
        let entry = self.existing_or_new();
        let begin = |entry| Copy { slot: self, entry, stored: 0, gathered: Vec::new(), uploaded: false };
        Box::new(CachingSink { remote, copy: entry.map(begin) })
    }
}

impl Copy {
    fn append(mut self, mut bytes: &[u8]) -> Option<Self> {
        if !self.slot.cache.admits(self.stored + (self.gathered.len() + bytes.len()) as u64) {
            return None;
        }
        while let Some((filling, rest)) = bytes.split_at_checked(GATHER - self.gathered.len()) {
            self.gathered.extend_from_slice(filling);
            (self, bytes) = (self.flush()?, rest);
        }
        self.gathered.extend_from_slice(bytes);
        Some(self)
    }

    fn flush(mut self) -> Option<Self> {
        self.slot.store(&self.entry, self.stored, &self.gathered).ok()?;
        self.stored += self.gathered.len() as u64;
        self.gathered.clear();
        Some(self)
    }

    fn keep(mut self) {
        self.uploaded = self.entry.set_length(self.stored).is_ok();
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if !self.uploaded {
            self.slot.forget();
        }
    }
}

impl Sink for CachingSink {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.copy = self.copy.take().and_then(|copy| copy.append(&bytes));
        self.remote.write(bytes)
    }

    fn finish(self: Box<Self>) -> Result<Pending> {
        let upload = self.remote.finish()?;
        let Some(mut copy) = self.copy.and_then(Copy::flush) else { return Ok(upload) };
        copy.gathered = Vec::new();
        Ok(Pending::new(|| upload.wait().map(|()| copy.keep())))
    }
}
