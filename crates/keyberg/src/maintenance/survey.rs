//! What is wrong with a table's files.

use std::collections::BTreeMap;

use foldhash::HashMap;
use keyberg_table::metadata::Metadata;
use keyberg_table::{BLOOM_PREFIX, Partition, View};

use crate::definition::Keyed;
use crate::{ErrorKind, Result};

/// The table's key definition if it still fits the table. Maintenance can do without.
pub(crate) fn usable_key(metadata: &Metadata) -> Result<Option<Keyed>> {
    Keyed::of(metadata).or_else(|error| if error.kind() == ErrorKind::Input { Ok(None) } else { Err(error) })
}

/// The Parquet files among these, grouped by partition, in the order of each partition's first file.
pub(crate) fn by_partition(view: &View, files: impl IntoIterator<Item = u32>) -> Vec<Vec<u32>> {
    let mut groups: HashMap<(i32, &Partition), Vec<u32>> = HashMap::default();
    for number in files.into_iter().filter(|&file| is_parquet(view, file)) {
        let file = view.file(number);
        groups.entry((file.spec_id, file.partition())).or_default().push(number);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_unstable();
    groups
}

fn is_parquet(view: &View, file: u32) -> bool {
    view.file(file).file_format.eq_ignore_ascii_case("parquet")
}

/// Whether a data file has the bloom filters that the table asks for; none if it asks for none.
pub(crate) fn has_blooms(view: &View, file: u32) -> Result<Option<bool>> {
    let (metadata, mut wanted) = (view.metadata(), Vec::new());
    for field in metadata.schema().as_struct().fields().iter().filter(|field| field.field_type.is_primitive()) {
        if metadata.property_or(&format!("{BLOOM_PREFIX}{}", field.name), false)? {
            wanted.push(field);
        }
    }
    if wanted.is_empty() || !is_parquet(view, file) {
        return Ok((!wanted.is_empty()).then_some(false));
    }
    let file = match view.open(&view.file(file).file) {
        // A table with a damaged file can still be described.
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => return Ok(Some(false)),
        opened => opened?,
    };
    let is_filtered = |group| wanted.iter().all(|field| file.sizes(group, field).1.is_some());
    Ok(Some(file.row_groups().iter().all(is_filtered)))
}

/// How bad files must be to be rewritten.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tolerance {
    /// The number of small files in one partition that is too many.
    small_files: usize,
    /// The share of a file's rows that may be dead.
    dead_share: f64,
    /// The number of delete files for one data file that is too many.
    delete_files: usize,
}

impl Tolerance {
    /// For `compact`, which leaves nothing to do.
    pub const NONE: Self = Self { small_files: 2, dead_share: 0.0, delete_files: 1 };
    /// For `maintain`, which rewrites only what readers would notice.
    pub const USUAL: Self = Self { small_files: 5, dead_share: 0.1, delete_files: 10 };
}

/// The files that are worth rewriting.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// Data files, by partition.
    pub groups: Vec<Vec<u32>>,
    /// How many of them there are for each reason.
    pub reasons: BTreeMap<String, u64>,
}

impl Survey {
    pub fn everything(view: &View, files: Vec<u32>) -> Self {
        let groups = by_partition(view, files);
        let count = groups.iter().map(|group| group.len() as u64).sum();
        Self { groups, reasons: [("asked for".into(), count)].into() }
    }

    pub fn of(view: &View, files: Vec<u32>, tolerance: Tolerance) -> Result<Self> {
        let groups = by_partition(view, files);
        let files = groups.concat();
        let faults = view.map_io(&files, |&file| fault(view, file, tolerance))?;
        let faults: HashMap<u32, Option<&str>> = files.into_iter().zip(faults).collect();
        let (mut survey, full) = (Self::default(), view.metadata().target_file_size()? / 4 * 3);
        for group in groups {
            let size = |file: &u32| view.file(*file).file_size_in_bytes;
            let (faulty, sound): (Vec<u32>, Vec<u32>) = group.into_iter().partition(|file| faults[file].is_some());
            let mut small: Vec<u32> = sound.into_iter().filter(|file| size(file) < full).collect();
            small.sort_by_key(|file| std::cmp::Reverse(size(file)));
            let mut bytes: u64 = small.iter().chain(&faulty).map(size).sum();
            // A file that outweighs the rest is rewritten only if nothing less will do.
            let dwarfs = |file: &&u32| {
                bytes -= size(file);
                tolerance.small_files > 2 && size(file) > 4 * bytes
            };
            let mut chosen: Vec<u32> = small.iter().skip_while(dwarfs).copied().chain(faulty.iter().copied()).collect();
            if !faulty.is_empty() || chosen.len() >= tolerance.small_files {
                chosen.sort_unstable();
                for file in &chosen {
                    *survey.reasons.entry(faults[file].unwrap_or("small").into()).or_default() += 1;
                }
                survey.groups.push(chosen);
            }
        }
        Ok(survey)
    }
}

/// Why a file should be rewritten, even if it is alone in its partition.
fn fault(view: &View, number: u32, tolerance: Tolerance) -> Result<Option<&'static str>> {
    let (metadata, file) = (view.metadata(), view.file(number));
    let order = metadata.sort_order();
    let is_hollow =
        || Ok::<_, crate::Error>(view.count_dead(number)? as f64 > tolerance.dead_share * file.record_count as f64);
    Ok(if file.deletes.len() >= tolerance.delete_files || is_hollow()? {
        Some("with deletes")
    } else if file.spec_id != metadata.spec().spec_id() {
        Some("partitioned the old way")
    } else if !order.is_unsorted() && file.sort_order_id.map(i64::from) != Some(order.order_id) {
        Some("unsorted")
    } else if has_blooms(view, number)? == Some(false) {
        Some("without bloom filters")
    } else {
        None
    })
}
