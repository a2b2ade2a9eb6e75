//! Keeps segments few: merges them in tiers, a bounded step at a time, and removes those that are of no use.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use keyberg_table::storage::Pending;
use keyberg_table::{Result, View};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::build::{new_header, part_count, write_part};
use super::format::{Covered, Header};
use super::{Index, Segment};
use crate::{Identity, KeySlice, Sorter};

/// This many segments of like size become one.
const FAN_IN: usize = 8;
/// Segments with fewer rows than this times `FAN_IN` are all of the first tier.
const SMALLEST_TIER: u64 = 4096;
/// A segment that covers no live file may belong to a write in flight, until it is this old.
const IN_FLIGHT: Duration = Duration::from_secs(3600);

impl Index {
    /// Whether [`Self::tidy`] may have anything to do.
    pub fn is_untidy(&self) -> bool {
        self.segments.iter().any(|segment| !segment.is_in_use()) || !due_for_merging(self.segments.iter()).is_empty()
    }

    /// Does about `budget` entries' worth of merging, and removes the segments that are of no use.
    ///
    /// `earlier` is the index as the same call saw it before its commit: the files that it covered are not in flight.
    pub fn tidy(&self, view: &View, identity: &Identity, earlier: &Self, budget: u64) -> Result<()> {
        let settled: HashSet<u128> =
            earlier.segments.iter().filter(|segment| segment.is_in_use()).map(|segment| segment.id).collect();
        let damaged = earlier.segments.iter().filter(|segment| segment.is_damaged());
        let damaged: HashSet<u128> = damaged.map(|segment| segment.id).collect();
        let live: HashSet<u128> = view.files().iter().map(|file| Covered::of(file).id).collect();
        let unfinished: Vec<_> =
            self.segments.iter().filter_map(|segment| Some((segment, self.inputs_of(segment)?))).collect();
        let busy: HashSet<u128> =
            unfinished.iter().flat_map(|(merged, inputs)| inputs.iter().chain([merged])).map(|s| s.id).collect();
        let is_useless = |segment: &&Segment| {
            let has_live_file = segment.files().iter().any(|file| live.contains(&{ file.id }));
            let is_replaced =
                segment.is_complete() && (has_live_file || settled.contains(&segment.id)) && segment.header.is_some();
            let is_old = segment.modified.elapsed().is_ok_and(|age| age > IN_FLIGHT)
                && !(segment.header.is_none() && segment.is_complete());
            let is_damaged = damaged.contains(&segment.id) || segment.is_damaged();
            is_damaged || !segment.is_in_use() && !busy.contains(&segment.id) && (is_replaced || is_old)
        };
        remove(view, self.segments.iter().filter(is_useless))?;
        let free = self
            .segments
            .iter()
            .filter(|segment| segment.is_in_use() && !busy.contains(&segment.id) && !damaged.contains(&segment.id));
        let mut budget = budget;
        for inputs in due_for_merging(free) {
            let owned = |input: &&Segment| {
                input
                    .files()
                    .iter()
                    .zip(&input.owned)
                    .filter(|(_, owned)| owned.is_some())
                    .map(|(file, _)| *file)
                    .collect::<Vec<_>>()
            };
            let header = new_header(
                view,
                identity,
                inputs.iter().map(|input| input.id).collect(),
                inputs.iter().flat_map(owned).collect(),
            )?;
            // Writers that start the same merge write the same files.
            let id = xxh3_128(
                &[
                    bytemuck::cast_slice(&header.inputs),
                    bytemuck::cast_slice::<_, u8>(&header.files),
                    &header.signature.to_le_bytes(),
                    &header.last_column_id.to_le_bytes(),
                ]
                .concat(),
            );
            Merge { view, id, header: &header, inputs: &inputs }.advance(&[], &mut budget)?;
        }
        for (merged, inputs) in &unfinished {
            let done: Vec<_> = merged.parts.iter().map(|part| part.name.part).collect();
            if let Some(header) = &merged.header {
                Merge { view, id: merged.id, header, inputs }.advance(&done, &mut budget)?;
            }
        }
        Ok(())
    }

    /// The inputs of an unfinished merge, if they are all still there.
    fn inputs_of(&self, merged: &Segment) -> Option<Vec<&Segment>> {
        let header = merged
            .header
            .as_ref()
            .filter(|header| merged.is_current && !merged.is_complete() && !header.inputs.is_empty())?;
        let is_input = |segment: &Segment, id| segment.id == id && segment.is_current && segment.is_complete();
        header.inputs.iter().map(|&id| self.segments.iter().find(|segment| is_input(segment, id))).collect()
    }

    /// The locations of all segments, in use or not.
    pub fn locations(view: &View) -> Result<Vec<String>> {
        Ok(Segment::list(view)?.iter().flat_map(Segment::locations).collect())
    }
}

fn remove<'a>(view: &View, segments: impl Iterator<Item = &'a Segment>) -> Result<()> {
    let locations: Vec<_> = segments.flat_map(Segment::locations).collect();
    locations.iter().for_each(|location| view.storage().forget_cached(location));
    view.cache().forget(locations.iter().map(String::as_str));
    if locations.is_empty() { Ok(()) } else { view.storage().delete(&locations) }
}

/// Full tiers, the smallest first; then segments that are mostly about files that have left the table.
fn due_for_merging<'a>(segments: impl Iterator<Item = &'a Segment>) -> Vec<Vec<&'a Segment>> {
    let mut tiers: BTreeMap<u32, Vec<&Segment>> = BTreeMap::new();
    for segment in segments {
        tiers.entry((segment.owned_rows() / SMALLEST_TIER).max(1).ilog(FAN_IN as u64)).or_default().push(segment);
    }
    let fits = |tier: &Vec<&Segment>| tier.iter().map(|segment| segment.owned_rows()).sum::<u64>() <= u32::MAX.into();
    let (full, others): (Vec<_>, Vec<_>) = tiers.into_values().partition(|tier| tier.len() >= FAN_IN && fits(tier));
    let is_hollow = |segment: &&Segment| {
        segment.header.as_ref().is_some_and(|header| header.rows() > 2 * segment.owned_rows() + 16 * SMALLEST_TIER)
    };
    full.into_iter().chain(others.into_iter().flatten().filter(is_hollow).map(|segment| vec![segment])).collect()
}

/// A merge keeps every row of the files that it covers, dead ones too: a rollback may bring them back.
struct Merge<'a> {
    view: &'a View,
    id: u128,
    header: &'a Header,
    inputs: &'a [&'a Segment],
}

impl Merge<'_> {
    /// Writes missing parts while there is budget. The inputs go once the last part is there.
    fn advance(&self, done: &[usize], budget: &mut u64) -> Result<()> {
        let parts = part_count(self.header.rows());
        let missing: Vec<usize> = (0..parts).filter(|part| !done.contains(part)).collect();
        let cost = self.header.rows() / parts as u64 + 1;
        let step = &missing[..missing.len().min(budget.div_ceil(cost) as usize)];
        *budget = budget.saturating_sub(cost * step.len() as u64);
        let mut unclaimed: HashMap<u128, u32> = self.header.files.iter().map(|file| file.id).zip(0..).collect();
        let claim = |input: &&Segment| input.files().iter().map(|file| unclaimed.remove(&{ file.id })).collect();
        let numbers: Vec<Vec<Option<u32>>> = self.inputs.iter().map(claim).collect();
        let pending =
            keyberg_table::map_bounded(step.iter(), |&part| self.write(&numbers, part, KeySlice::nth(part, parts)));
        Pending::wait_all(pending.into_iter().collect::<Result<_>>()?)?;
        if step.len() == missing.len() { remove(self.view, self.inputs.iter().copied()) } else { Ok(()) }
    }

    fn write(&self, numbers: &[Vec<Option<u32>>], part: usize, slice: KeySlice) -> Result<Pending> {
        let sorter = Sorter::new(usize::MAX);
        self.inputs.par_iter().zip(numbers).try_for_each(|(input, numbers)| {
            let mut entries = Vec::new();
            let read = input.parts.iter().try_for_each(|part| {
                part.read(self.view, &slice, |record| entries.extend(input.entry(record, numbers)))
            });
            if let Err(error) = &read {
                input.note_failure(self.view, error);
                remove(self.view, std::iter::once(*input).filter(|input| input.is_damaged()))?;
            }
            read.and_then(|()| sorter.push(&entries))
        })?;
        Ok(write_part(self.view, self.id, self.header, part, &sorter.sorted(&slice)?)?.1)
    }
}
