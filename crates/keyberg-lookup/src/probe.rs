//! What a search of data files needs to know about a batch's keys.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::Int64Type;
use fastbloom::BloomFilter;
use foldhash::HashSet;
use iceberg::spec::{PartitionSpec, Transform};
use keyberg_table::metadata::Metadata;
use keyberg_table::{Partition, Result, Scalar, transform};
use parking_lot::Mutex;
use parquet::bloom_filter::Sbbf;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::Identity;

/// Past this many keys, a Parquet bloom filter lets nearly every row group through.
const MOST_BLOOM_KEYS: usize = 16 << 10;
/// Batches up to this size are compared with bounds value by value, larger ones by their own bounds.
const MOST_EXACT_VALUES: usize = 1024;

/// A set of hashes that answers "no" from a core's cache.
pub(crate) struct HashFilter {
    quick: BloomFilter,
    sorted: Vec<u64>,
}

impl HashFilter {
    fn new(mut sorted: Vec<u64>) -> Self {
        sorted.par_sort_unstable();
        let mut quick = BloomFilter::with_num_bits((sorted.len() * 24).max(1 << 16)).hashes(2);
        sorted.iter().for_each(|&hash| _ = quick.insert_hash(hash));
        Self { quick, sorted }
    }

    #[inline]
    pub fn contains(&self, hash: u64) -> bool {
        self.quick.contains_hash(hash) && self.sorted.binary_search(&hash).is_ok()
    }
}

/// One word for each value of a hash column, whatever its type.
pub(crate) fn hash_words(hashes: &ArrayRef) -> Vec<u64> {
    match hashes.as_primitive_opt::<Int64Type>() {
        Some(longs) => longs.values().iter().map(|&hash| hash as u64).collect(),
        None => (0..hashes.len()).map(|row| xxh3_64(hash_bytes(hashes, row))).collect(),
    }
}

/// A hash as a Parquet bloom filter sees it.
fn hash_bytes(hashes: &ArrayRef, row: usize) -> &[u8] {
    match (hashes.as_primitive_opt::<Int64Type>(), hashes.as_string_opt::<i32>(), hashes.as_binary_opt::<i64>()) {
        (Some(longs), ..) => bytemuck::bytes_of(&longs.values()[row]),
        (_, Some(text), _) => text.value(row).as_bytes(),
        (.., binary) => binary.map_or(&[], |binary| binary.value(row)),
    }
}

/// The values that a batch has in one key column.
#[derive(Default)]
struct Spread {
    /// Once finished, ascending and apart.
    intervals: Vec<(Scalar, Scalar)>,
    has_null: bool,
}

impl Spread {
    fn of(values: &ArrayRef) -> Result<Self> {
        let interval = |least, greatest| Scalar::at(values, least).zip(Scalar::at(values, greatest));
        let present = || (0..values.len()).filter(|&row| values.is_valid(row));
        let intervals = if values.len() <= MOST_EXACT_VALUES {
            present().filter_map(|row| interval(row, row)).collect()
        } else {
            let compare = make_comparator(values, values, SortOptions::default())?;
            let ends = present().min_by(|&a, &b| compare(a, b)).zip(present().max_by(|&a, &b| compare(a, b)));
            ends.and_then(|(least, greatest)| interval(least, greatest)).into_iter().collect()
        };
        Ok(Self { intervals, has_null: values.null_count() > 0 })
    }

    fn finish(&mut self) {
        self.intervals.sort_unstable();
        self.intervals.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps && next.1 > kept.1 {
                kept.1 = next.1.clone();
            }
            overlaps
        });
    }
}

/// A partition field whose source is a key column, and the values that the batch has in it.
struct PartitionValues {
    position: usize,
    source_id: i32,
    transform: Transform,
    values: HashSet<Option<Scalar>>,
}

#[derive(Default)]
struct Gathered {
    rows: usize,
    key_words: Vec<u64>,
    hash_words: Vec<u64>,
    hashes: Vec<ArrayRef>,
    spreads: Vec<(usize, Spread)>,
    partitions: Vec<PartitionValues>,
}

/// Learns a batch's keys, from any thread.
pub struct ProbeBuilder<'a> {
    identity: &'a Identity,
    /// Past this many keys none is remembered, and every stored row is a candidate.
    most_keys: usize,
    gathered: Mutex<Gathered>,
}

impl<'a> ProbeBuilder<'a> {
    /// A builder that has seen no key, and may take `budget` bytes.
    pub fn new(identity: &'a Identity, metadata: &Metadata, budget: usize) -> Self {
        let mut gathered = Gathered::default();
        for &position in identity.key.iter().filter(|&&position| identity.is_stored_as_compared(position)) {
            let source_id = identity.columns.fields()[position].id;
            gathered.spreads.push((position, Spread::default()));
            let fields = metadata.specs().flat_map(|spec| spec.fields()).filter(|field| field.source_id == source_id);
            for transform in
                fields.map(|field| field.transform).filter(|t| !matches!(t, Transform::Void | Transform::Unknown))
            {
                gathered.partitions.push(PartitionValues {
                    position,
                    source_id,
                    transform,
                    values: HashSet::default(),
                });
            }
        }
        Self { identity, most_keys: budget / 24, gathered: Mutex::new(gathered) }
    }

    /// Learns the keys of a batch of the table's columns.
    pub fn add(&self, batch: &RecordBatch) -> Result<()> {
        let (columns, fields): (Vec<_>, Vec<_>) = {
            let gathered = self.gathered.lock();
            let fields = gathered.partitions.iter().map(|field| (field.position, field.transform));
            (gathered.spreads.iter().map(|(position, _)| *position).collect(), fields.collect())
        };
        let spreads =
            columns.par_iter().map(|&position| Spread::of(batch.column(position))).collect::<Result<Vec<_>>>()?;
        let distinct = |(position, how): &(usize, Transform)| {
            let values = transform(how, batch.column(*position))?;
            Ok((0..values.len()).map(|row| Scalar::at(&values, row)).collect::<HashSet<_>>())
        };
        let partitions = fields.iter().map(distinct).collect::<Result<Vec<_>>>()?;
        let hashes = self.identity.key_hash.as_ref().map(|column| column.compute(batch)).transpose()?;
        let (keys, words) = (self.identity.keys(batch)?, hashes.as_ref().map(hash_words));
        let mut gathered = self.gathered.lock();
        gathered.rows += keys.len();
        if gathered.rows <= self.most_keys {
            gathered.key_words.extend(keys.iter().map(|key| key[0]));
            gathered.hash_words.extend(words.into_iter().flatten());
        }
        if gathered.rows <= MOST_BLOOM_KEYS {
            gathered.hashes.extend(hashes);
        }
        for ((_, all), spread) in gathered.spreads.iter_mut().zip(spreads) {
            all.intervals.extend(spread.intervals);
            all.has_null |= spread.has_null;
        }
        gathered.partitions.iter_mut().zip(partitions).for_each(|(all, values)| all.values.extend(values));
        Ok(())
    }

    /// What has been learnt.
    pub fn finish(self) -> Probe {
        let Gathered { rows, key_words, hash_words, hashes, mut spreads, partitions } = self.gathered.into_inner();
        spreads.iter_mut().for_each(|(_, spread)| spread.finish());

        // A NULL hash is in no bloom filter, and has no word of its own.
        let hashes_usable = hashes.iter().all(|hashes| hashes.null_count() == 0);
        let filters = (rows <= self.most_keys)
            .then(|| rayon::join(|| HashFilter::new(key_words), || HashFilter::new(hash_words)));
        let hashes = (rows <= MOST_BLOOM_KEYS && hashes_usable).then_some(hashes);
        Probe { rows, filters, hashes, spreads, partitions }
    }
}

/// A batch's keys, in the forms that prune and search data files.
pub struct Probe {
    pub(crate) rows: usize,
    /// The first word of each key's fingerprint, and the word of its stored hash; none if they are too many.
    pub(crate) filters: Option<(HashFilter, HashFilter)>,
    hashes: Option<Vec<ArrayRef>>,
    spreads: Vec<(usize, Spread)>,
    partitions: Vec<PartitionValues>,
}

impl Probe {
    pub(crate) fn may_be_in_partition(&self, spec: &PartitionSpec, partition: &Partition) -> bool {
        spec.fields().iter().zip(partition).all(|(field, value)| {
            let known = self
                .partitions
                .iter()
                .find(|known| known.source_id == field.source_id && known.transform == field.transform);
            known.is_none_or(|known| known.values.contains(value))
        })
    }

    /// `statistics` gives a key column's lower bound, upper bound and count of NULLs, where known.
    pub(crate) fn may_be_within(
        &self,
        statistics: impl Fn(usize) -> (Option<Scalar>, Option<Scalar>, Option<u64>),
    ) -> bool {
        self.spreads.iter().all(|(position, spread)| {
            let (lower, upper, nulls) = statistics(*position);
            let first =
                spread.intervals.partition_point(|(_, greatest)| lower.as_ref().is_some_and(|lower| greatest < lower));
            let overlaps =
                spread.intervals.get(first).is_some_and(|(least, _)| upper.is_none_or(|upper| *least <= upper));
            overlaps || (spread.has_null && nulls != Some(0))
        })
    }

    pub(crate) fn suits_blooms(&self) -> bool {
        self.hashes.is_some()
    }

    pub(crate) fn may_be_in(&self, bloom: &Sbbf) -> bool {
        let any_of = |hashes: &ArrayRef| (0..hashes.len()).any(|row| bloom.check(hash_bytes(hashes, row)));
        self.hashes.as_ref().is_none_or(|hashes| hashes.iter().any(any_of))
    }
}
