//! Which small files upkeep merges next. It looks at manifests alone.
//!
//! A partition's smallest files become one, which takes in the next larger for as long as that is no more than four times
//! the sum. So a row is rewritten a logarithmic number of times, and a partition has few files of each size.

use keyberg_table::{DataFile, View};

use super::survey::by_partition;
use crate::Result;

/// Opening a file costs about as much as copying this many rows.
pub(crate) const FILE_COST: u64 = 512;
/// Wide rows count as one row for each stretch of this many bytes.
const ROW_BYTES: u64 = 128;
/// A step is due when a partition has this many files that cost more to open than to copy,
const TINY_FILES: usize = 8;
/// or this many that a step could merge.
const SMALL_FILES: usize = 20;
/// A file that is half dead is rewritten, if it has at least this many dead rows.
const LEAST_DEAD: u64 = 4096;
/// Readers pay for a deleted row about what they pay for twenty live ones. So a file is worn once one row in this many
/// is dead,
const WORN_SHARE: u64 = 40;
/// and is rewritten if it has lasted this many commits, which spreads the cost over them,
const WORN_AGE: i64 = 256;
/// unless it is more work than this.
const WORN_STEP: u64 = 512 << 10;

/// The work of rewriting a file, in rows.
fn cost(file: &DataFile) -> u64 {
    let share = 1.0 - dead_rows(file) as f64 / file.record_count.max(1) as f64;
    FILE_COST + (file.record_count.max(file.file_size_in_bytes / ROW_BYTES) as f64 * share) as u64
}

fn dead_rows(file: &DataFile) -> u64 {
    file.own_deletes().map(|delete| delete.record_count).sum::<u64>().min(file.record_count)
}

/// One partition's part in a step.
struct Candidate {
    /// Its small files with their costs, the cheapest first, after any that is half dead.
    files: Vec<(u64, u32)>,
    /// How many of them are taken.
    taken: usize,
    /// How near it is to being due, which it is from 1.
    urgency: f64,
}

impl Candidate {
    fn new(view: &View, group: Vec<u32>, budget: u64, largest: u64) -> Self {
        let mut files: Vec<_> = group.into_iter().map(|file| (cost(view.file(file)), file)).collect();
        files.sort_unstable();
        let is_hollow = |&(cost, file): &(u64, u32)| {
            cost <= budget && dead_rows(view.file(file)) >= LEAST_DEAD.max(view.file(file).record_count / 2)
        };
        let hollow = files.iter().copied().find(is_hollow);
        files.retain(|&(cost, file)| cost <= budget / 4 && view.file(file).file_size_in_bytes <= largest);
        if let Some(hollow) = hollow {
            files.retain(|file| *file != hollow);
            files.insert(0, hollow);
            return Self { files, taken: 1, urgency: 1.0 };
        }
        let tiny = files.iter().take_while(|(cost, _)| *cost <= 2 * FILE_COST).count();
        let urgency = (tiny as f64 / TINY_FILES as f64).max(files.len() as f64 / SMALL_FILES as f64);
        let taken = if files.len() >= SMALL_FILES / 2 { tiny.max(TINY_FILES) } else { tiny };
        let mut candidate = Self { files, taken, urgency };
        while candidate.cost() > budget {
            candidate.taken -= candidate.taken.div_ceil(8);
        }
        candidate
    }

    fn cost(&self) -> u64 {
        self.files[..self.taken].iter().map(|(cost, _)| cost).sum()
    }

    fn grow(&mut self, budget: &mut u64) {
        let mut sum = self.cost();
        while let Some(&(next, _)) = self.files.get(self.taken).filter(|(next, _)| *next <= (4 * sum).min(*budget)) {
            (self.taken, sum, *budget) = (self.taken + 1, sum + next, *budget - next);
        }
    }
}

/// The worn file with the most dead rows.
fn most_worn(view: &View) -> Option<u32> {
    let is_worn = |file: &DataFile| {
        view.metadata().last_sequence_number() - file.sequence_number >= WORN_AGE
            && dead_rows(file) >= LEAST_DEAD.max(file.record_count / WORN_SHARE)
            && cost(file) <= WORN_STEP
            && file.spec_id == view.metadata().spec().spec_id()
    };
    let worn = (0..).zip(view.files()).filter(|(_, file)| is_worn(file));
    worn.max_by_key(|(_, file)| dead_rows(file)).map(|(number, _)| number)
}

/// The data files to merge in a step of about `budget` rows, by partition; none until a step is due.
pub(crate) fn due_for_merging(view: &View, budget: u64) -> Result<Vec<Vec<u32>>> {
    let (largest, spec) = (view.metadata().target_file_size()? / 4, view.metadata().spec().spec_id());
    // Files of an earlier spec might split instead of merging.
    let current = (0..).zip(view.files()).filter(|(_, file)| file.spec_id == spec).map(|(number, _)| number);
    let candidates = by_partition(view, current).into_iter().map(|group| Candidate::new(view, group, budget, largest));
    // Those that are halfway come along, so that one snapshot serves many partitions.
    let mut candidates: Vec<_> = candidates.filter(|candidate| candidate.urgency >= 0.5).collect();
    if candidates.iter().all(|candidate| candidate.urgency < 1.0) {
        return Ok(most_worn(view).map(|file| vec![file]).into_iter().collect());
    }
    candidates.sort_by(|a, b| b.urgency.total_cmp(&a.urgency));
    let mut left = budget;
    candidates.retain(|candidate| left.checked_sub(candidate.cost()).map(|rest| left = rest).is_some());
    // The partitions with the most files have the first claim on what is left.
    candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.files.len()));
    let files = |mut candidate: Candidate| {
        candidate.grow(&mut left);
        let mut files: Vec<_> = candidate.files[..candidate.taken].iter().map(|(_, file)| *file).collect();
        files.sort_unstable();
        files
    };
    Ok(candidates.into_iter().map(files).collect())
}
