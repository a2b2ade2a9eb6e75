//! One cached file: a sparse file of small pages, each with its own checksum.
//!
//! A page that was never written, is half written or was torn by a power cut fails its checksum, and so is a miss.
//! Processes that write the same page write the same bytes. So the cache needs no locks and no syncs.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::storage::descriptor::Descriptor;

const PAGE: usize = 1024;
/// A page ends with the number of bytes in use, which is less than the payload in a last page, and a checksum.
const USED: usize = 2;
const CHECKSUM: usize = 8;
/// The bytes of the original that one page holds.
pub(super) const PAYLOAD: usize = PAGE - USED - CHECKSUM;
/// Pages per read or write, which bounds the memory used beside the caller's.
const STEP: usize = 256;

/// Page 0 holds the length of the original, and its contents follow.
pub(super) struct Entry {
    pub(super) file: Descriptor,
    /// Ties the checksums to the original's location.
    pub(super) seed: u64,
}

impl Entry {
    fn checksum(&self, page: u64, payload: &[u8]) -> [u8; CHECKSUM] {
        xxh3_64_with_seed(payload, self.seed.wrapping_add(page)).to_le_bytes()
    }

    /// Fills `buffer` from `offset` among the payloads, and returns whether every page was there.
    fn read_payloads(&self, offset: u64, mut buffer: &mut [u8]) -> bool {
        let (mut page, mut skip) = (offset / PAYLOAD as u64, (offset % PAYLOAD as u64) as usize);
        let mut pages = Vec::new();
        while !buffer.is_empty() {
            pages.resize((skip + buffer.len()).div_ceil(PAYLOAD).min(STEP) * PAGE, 0);
            if self.file.with(|file| file.read_exact_at(&mut pages, page * PAGE as u64)).is_err() {
                return false;
            }
            for (payload, checksum) in pages.chunks_exact(PAGE).map(|page| page.split_at(PAYLOAD + USED)) {
                let used = usize::from(u16::from_le_bytes([payload[PAYLOAD], payload[PAYLOAD + 1]]));
                let (now, later) = buffer.split_at_mut(buffer.len().min(PAYLOAD - skip));
                if checksum != self.checksum(page, payload) || skip + now.len() > used {
                    return false;
                }
                now.copy_from_slice(&payload[skip..skip + now.len()]);
                (buffer, page, skip) = (later, page + 1, 0);
            }
        }
        true
    }

    fn write_pages(&self, mut page: u64, bytes: &[u8]) -> io::Result<()> {
        let mut pages = Vec::new();
        for step in bytes.chunks(STEP * PAYLOAD) {
            let position = page * PAGE as u64;
            pages.clear();
            for payload in step.chunks(PAYLOAD) {
                let start = pages.len();
                pages.extend_from_slice(payload);
                pages.resize(start + PAYLOAD, 0);
                pages.extend_from_slice(&(payload.len() as u16).to_le_bytes());
                pages.extend_from_slice(&self.checksum(page, &pages[start..]));
                page += 1;
            }
            self.file.with(|file| file.write_all_at(&pages, position))?;
        }
        Ok(())
    }

    /// A range of the original, if it is all there.
    pub(super) fn read(&self, range: &Range<u64>) -> Option<Vec<u8>> {
        let mut buffer = vec![0; (range.end - range.start) as usize];
        self.read_payloads(range.start + PAYLOAD as u64, &mut buffer).then_some(buffer)
    }

    /// Stores bytes that start on a page boundary, and end on one or at the end of the original.
    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_pages(1 + offset / PAYLOAD as u64, bytes)
    }

    /// The length of the original, if all of it has been stored.
    pub(super) fn length(&self) -> Option<u64> {
        let mut length = [0; 8];
        self.read_payloads(0, &mut length).then(|| u64::from_le_bytes(length))
    }

    pub(super) fn set_length(&self, length: u64) -> io::Result<()> {
        self.write_pages(0, &length.to_le_bytes())
    }
}
