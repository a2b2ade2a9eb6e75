//! The bytes of an index segment. See spec/index.md.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use crate::{Entry, Key};

const PREFIX: &str = "v1-";
const EXTENSION: &str = ".kbi";
const KEYS_PER_BUCKET: u64 = 8;
pub(super) const BUCKETS_PER_PAGE: usize = 31;
pub(super) const PAGE_BYTES: u64 = size_of::<Page>() as u64;
pub(super) const RECORD_BYTES: u64 = size_of::<Record>() as u64;

/// One row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Record {
    pub key: Key,
    pub value: u64,
    pub rank: u64,
    /// The row's number, counting through the segment's files in the header's order.
    pub ordinal: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Bucket {
    /// The number of the first record after the bucket.
    pub end: u32,
    pub checksum: u32,
    pub filter: u64,
}

/// A piece of the directory that can be read and verified alone.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Page {
    pub checksum: u64,
    /// The number of the first record of the first bucket.
    pub start: u64,
    pub buckets: [Bucket; BUCKETS_PER_PAGE],
}

impl Page {
    pub fn records(&self, slot: usize) -> Range<u64> {
        let start = if slot == 0 { self.start } else { self.buckets[slot - 1].end.into() };
        start..self.buckets[slot].end.into()
    }
}

/// The four bits that a key sets in its bucket's filter.
#[inline]
pub(super) fn filter_bits(key: &Key) -> u64 {
    (0..4).fold(0, |bits, at| bits | 1 << (key[1] >> (6 * at) & 63))
}

/// One file of a segment, as its name describes it. A segment's parts share the key space equally.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartName {
    pub segment: u128,
    /// A power of two, at most 256.
    pub parts: usize,
    pub part: usize,
    pub records: u32,
}

impl PartName {
    pub fn parse(location: &str) -> Option<Self> {
        let name = location.rsplit('/').next()?;
        let [segment, part, parts, records] =
            *name.strip_prefix(PREFIX)?.strip_suffix(EXTENSION)?.split('-').collect::<Vec<_>>()
        else {
            return None;
        };
        let segment = u128::from_str_radix(segment, 16).ok()?;
        let parsed =
            Self { segment, part: part.parse().ok()?, parts: parts.parse().ok()?, records: records.parse().ok()? };
        (parsed.parts.is_power_of_two()
            && parsed.parts <= 256
            && parsed.part < parsed.parts
            && parsed.to_string() == name)
            .then_some(parsed)
    }

    pub fn buckets(&self) -> u64 {
        u64::from(self.records) / KEYS_PER_BUCKET + 1
    }

    /// The bucket of a key of this part, from the first word of its fingerprint.
    #[inline]
    pub fn bucket(&self, word: u64) -> u32 {
        ((u128::from(word << self.parts.ilog2()) * u128::from(self.buckets())) >> 64) as u32
    }

    pub fn records_offset(&self) -> u64 {
        self.buckets().div_ceil(BUCKETS_PER_PAGE as u64) * PAGE_BYTES
    }

    /// Where the records end, and in the first part the header starts.
    pub fn header_offset(&self) -> u64 {
        self.records_offset() + u64::from(self.records) * RECORD_BYTES
    }

    /// Ties checksums to the name, so that bytes under another name do not pass.
    pub fn seed(&self) -> u64 {
        xxh3_128(self.to_string().as_bytes()) as u64
    }
}

impl std::fmt::Display for PartName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{PREFIX}{:032x}-{}-{}-{}{EXTENSION}", self.segment, self.part, self.parts, self.records)
    }
}

pub(super) fn page_checksum(page: &Page, seed: u64, number: u64) -> u64 {
    xxh3_64(&bytemuck::bytes_of(page)[8..]) ^ seed.wrapping_add(number)
}

pub(super) fn bucket_checksum(records: &[u8]) -> u32 {
    xxh3_64(records) as u32
}

/// A part's directory and records. `entries` are sorted, and `ordinal` numbers each one's row.
pub(super) fn encode_part(
    name: &PartName,
    entries: &[Entry],
    ordinal: impl Fn(&Entry) -> u32,
    spare: usize,
) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(name.header_offset() as usize + spare);
    bytes.resize(name.records_offset() as usize, 0);
    let (seed, mut done) = (name.seed(), 0);
    for number in 0..name.records_offset() / PAGE_BYTES {
        let mut page = Page { start: done as u64, ..Page::zeroed() };
        for (bucket, slot) in (number as u32 * BUCKETS_PER_PAGE as u32..).zip(&mut page.buckets) {
            let start = bytes.len();
            for entry in entries[done..].iter().take_while(|entry| name.bucket(entry.key[0]) == bucket) {
                let record = Record { key: entry.key, value: entry.value, rank: entry.rank, ordinal: ordinal(entry) };
                bytes.extend_from_slice(bytemuck::bytes_of(&record));
                slot.filter |= filter_bits(&entry.key);
                done += 1;
            }
            (slot.end, slot.checksum) = (done as u32, bucket_checksum(&bytes[start..]));
        }
        page.checksum = page_checksum(&page, seed, number);
        bytes[(number * PAGE_BYTES) as usize..][..PAGE_BYTES as usize].copy_from_slice(bytemuck::bytes_of(&page));
    }
    bytes
}

/// A data file that a segment covers.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Covered {
    pub id: u128,
    pub rows: u32,
}

impl Covered {
    pub fn of(file: &keyberg_table::manifest::ContentFile) -> Self {
        let described =
            [file.file_path.as_bytes(), &file.file_size_in_bytes.to_le_bytes(), &file.record_count.to_le_bytes()];
        Self { id: xxh3_128(&described.concat()), rows: file.record_count as u32 }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Preamble {
    signature: u128,
    last_column_id: i32,
    inputs: u32,
}

/// What a segment describes.
#[derive(Debug, Clone)]
pub(super) struct Header {
    /// The key definition that its entries follow.
    pub signature: u128,
    pub last_column_id: i32,
    /// The segments that it is merged from, so that any writer can finish an unfinished merge.
    pub inputs: Vec<u128>,
    pub files: Vec<Covered>,
}

impl Header {
    pub fn encode(&self, name: &PartName) -> Vec<u8> {
        let preamble = Preamble {
            signature: self.signature,
            last_column_id: self.last_column_id,
            inputs: self.inputs.len() as u32,
        };
        let body =
            [bytemuck::bytes_of(&preamble), bytemuck::cast_slice(&self.inputs), bytemuck::cast_slice(&self.files)]
                .concat();
        [&xxh3_64_with_seed(&body, name.seed()).to_le_bytes(), body.as_slice()].concat()
    }

    pub fn decode(name: &PartName, bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.split_first_chunk()?;
        if u64::from_le_bytes(*checksum) != xxh3_64_with_seed(body, name.seed()) {
            return None;
        }
        let (preamble, lists) = body.split_at_checked(size_of::<Preamble>())?;
        let Preamble { signature, last_column_id, inputs } = *bytemuck::from_bytes(preamble);
        let (inputs, files) = lists.split_at_checked(inputs as usize * size_of::<u128>())?;
        let files: Vec<Covered> = bytemuck::try_cast_slice(files).ok()?.to_vec();
        let header = Self { signature, last_column_id, inputs: bytemuck::pod_collect_to_vec(inputs), files };
        (header.rows() <= u32::MAX.into()).then_some(header)
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| u64::from(file.rows)).sum()
    }

    /// The ordinal of each file's first row.
    pub fn starts(&self) -> Vec<u32> {
        self.files.iter().scan(0, |next, file| Some(std::mem::replace(next, *next + file.rows))).collect()
    }
}
