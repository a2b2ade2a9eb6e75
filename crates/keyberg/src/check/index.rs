//! Compares the index with the data files, by a checksum of each file's entries that ignores their order.

use keyberg_lookup::index::Index;
use keyberg_lookup::{Entry, KeySlice};
use keyberg_table::try_each_bounded;
use parking_lot::Mutex;

use super::files::is_damage;
use super::report::{FaultKind, Tally};
use super::survey::Readings;
use super::{CheckReport, Subject};
use crate::{ErrorKind, Result};

pub(super) const WRONG_INDEX: FaultKind = FaultKind {
    name: "wrong_index",
    description: "flaws in the index",
    remedy: "`check --repair` drops the index, and `reindex` builds it anew",
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Checksum(u64);

impl Checksum {
    /// Adds an entry. Its value and rank count only before the position `value_rows`.
    pub fn add(&mut self, entry: &Entry, value_rows: u32) {
        let mix = |sum: u64, word: u64| {
            let product = u128::from(sum ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let mut hash = entry.key.into_iter().fold(mix(1, entry.at.0), mix);
        if entry.at.position() < value_rows {
            hash = mix(mix(hash, entry.value), entry.rank);
        }
        self.absorb(Self(hash));
    }

    pub fn absorb(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

pub(super) fn compare(subject: &Subject<'_>, read: &Readings, report: &mut CheckReport) -> Result<()> {
    /// A writer that merges segments removes those that were listed a moment ago.
    const LISTINGS: usize = 5;
    for _ in 0..LISTINGS {
        let index = Index::load(&subject.view, &subject.keyed.identity)?;
        let is_compared = |&file: &u32| index.covers(file) && read.checksums[file as usize].is_some();
        let files: Vec<u32> = subject.files.iter().copied().filter(is_compared).collect();
        let flaws: Tally<String> = match checksums(subject, &index, read.value_rows) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) if is_damage(&error) => [error.to_string()].into_iter().collect(),
            Err(error) => return Err(error),
            Ok(indexed) => (files.iter())
                .filter(|&&file| read.checksums[file as usize] != Some(indexed[file as usize]))
                .map(|&file| format!("it does not describe the rows of {}", subject.view.file(file).file_path))
                .collect(),
        };
        report.files_compared_with_index = files.len() as u64;
        report.faults.extend(WRONG_INDEX.fault(flaws.count, flaws.first));
        break;
    }
    Ok(())
}

fn checksums(subject: &Subject<'_>, index: &Index, value_rows: u32) -> Result<Vec<Checksum>> {
    let (rows, none) = (index.health().rows, vec![Checksum::default(); subject.view.files().len()]);
    let (slices, totals) = ((rows as usize).div_ceil(subject.slice_entries()).clamp(1, 256), Mutex::new(none.clone()));
    try_each_bounded(0..slices, |slice| {
        let mut sums = none.clone();
        for entry in index.read(&subject.view, &KeySlice::nth(slice, slices))?.iter().flatten() {
            sums[entry.at.file() as usize].add(entry, value_rows);
        }
        totals.lock().iter_mut().zip(sums).for_each(|(total, sum)| total.absorb(sum));
        subject.control.step("reading the index", rows as usize / slices, Some(rows))
    })?;
    Ok(totals.into_inner())
}
