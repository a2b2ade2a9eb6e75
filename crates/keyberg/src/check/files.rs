//! Which data files a check reads, and which files are not there to be read.

use foldhash::HashSet;
use keyberg_table::View;

use super::CheckOptions;
use super::report::{FaultKind, Tally};
use crate::{Error, ErrorKind, PartitionFilter, Result};

pub(super) const DAMAGED: FaultKind = FaultKind {
    name: "damaged_files",
    description: "files that are missing, cut short or unreadable",
    remedy: "restore them from a backup, or `rollback` to a snapshot without them",
};

/// The data files that the options ask for.
pub(super) fn choose(view: &View, options: &CheckOptions) -> Result<Vec<u32>> {
    let mut files = PartitionFilter::select(&options.partitions, view)?;
    if let Some(percent) = options.sample {
        if !(percent > 0.0 && percent <= 100.0) {
            return Err(Error::input(format!("a sample is over 0% and at most 100% of the files, not {percent}%")));
        }
        fastrand::Rng::with_seed(view.snapshot().map_or(0, |snapshot| snapshot.id() as u64)).shuffle(&mut files);
        files.truncate((files.len() as f64 * percent / 100.0).ceil() as usize);
        files.sort_unstable();
    }
    Ok(files)
}

/// Whether an error is the fault of a stored file, rather than of the store or the caller.
pub(super) fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound)
}

/// Finds the data files and their delete files that lack their recorded size, and takes what they spoil off `files`.
pub(super) fn set_aside_damaged(view: &View, files: &mut Vec<u32>) -> Result<Tally<String>> {
    let needed = |file: u32| std::iter::once(&view.file(file).file).chain(&view.file(file).deletes);
    let mut recorded: Vec<(&str, u64)> =
        files.iter().flat_map(|&file| needed(file)).map(|file| (&*file.file_path, file.file_size_in_bytes)).collect();
    recorded.sort_unstable();
    recorded.dedup();
    let flaws = view.map_io(&recorded, |&(path, size)| match view.storage().size(path) {
        Ok(actual) => Ok((actual != size).then(|| (path, format!("{path} has {actual} bytes, not {size}")))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Some((path, format!("{path} is missing")))),
        Err(error) => Err(error),
    })?;
    let (damaged, messages): (HashSet<&str>, Vec<String>) = flaws.into_iter().flatten().unzip();
    files.retain(|&file| !needed(file).any(|file| damaged.contains(&*file.file_path)));
    Ok(messages.into_iter().collect())
}
