//! Finds the stored rows of a batch's keys, healing the index on the way and reusing an earlier attempt's work.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use keyberg_lookup::index::{self, Index};
use keyberg_lookup::{Entry, KeySlice, Locator, Probe, ProbeBuilder};
use keyberg_table::manifest::ContentFile;
use keyberg_table::{RowAt, View};

use super::Context;
use crate::definition::Keyed;
use crate::settings::Budget;
use crate::{Control, Result};

/// The rows that a write indexes on behalf of others, at least. A larger batch pays for more.
const HEALING_ROWS: u64 = 2 << 20;

/// The table's index, after covering some of the files that it lacks. Trouble with it is only a warning.
pub(super) fn healed_index(
    view: &View,
    keyed: &Keyed,
    batch_rows: usize,
    control: &Control,
    files: &[u32],
    budget: Budget,
    warnings: &mut Vec<String>,
) -> Result<Index> {
    let identity = &keyed.identity;
    let index = Index::load(view, identity)?;
    let groups = index.uncovered(view, files, HEALING_ROWS.max(4 * batch_rows as u64));
    let Some(first) = groups.first().filter(|_| index::is_enabled(view.metadata()).unwrap_or(false)) else {
        return Ok(index);
    };
    control.step("indexing", 0, None)?;
    match Index::cover(view, identity, first, budget.entries()) {
        Ok(()) => Index::load(view, identity),
        Err(error) => {
            warnings.push(format!("the index could not be extended: {error}"));
            Ok(index)
        }
    }
}

/// Describes the batch's keys for a search of data files, once.
pub(super) fn probe(context: Context<'_>, known: &OnceLock<Arc<Probe>>, budget: Budget) -> Result<Arc<Probe>> {
    if let Some(probe) = known.get() {
        return Ok(probe.clone());
    }
    let builder = ProbeBuilder::new(&context.keyed.identity, context.view.metadata(), budget.slice());
    context.incoming.for_each_chunk(&context.keyed.identity.key, |_, rows| builder.add(&rows))?;
    let probe = Arc::new(builder.finish());
    Ok(known.get_or_init(|| probe).clone())
}

/// What an attempt that lost its race had found.
pub(super) struct Located {
    snapshot: Option<i64>,
    files: Vec<Arc<ContentFile>>,
    stored: Vec<Entry>,
}

impl Located {
    pub fn new(view: &View, stored: Vec<Entry>) -> Self {
        Self {
            snapshot: view.snapshot().map(|snapshot| snapshot.id()),
            files: view.files().iter().map(|data| data.file.clone()).collect(),
            stored,
        }
    }

    /// Those rows that are live in a later view, and that view's files that are new. There is no answer after a
    /// rollback, which may have brought dead rows back.
    pub fn carry_over(self, view: &View) -> Result<Option<(Vec<Entry>, Vec<bool>)>> {
        let mut lineage = view.snapshot().into_iter().flat_map(|current| view.metadata().ancestors(current.id()));
        if self.snapshot.is_some_and(|earlier| !lineage.any(|ancestor| ancestor.id() == earlier)) {
            return Ok(None);
        }
        let numbers: HashMap<&str, u32> = view.files().iter().map(|data| data.file_path.as_str()).zip(0..).collect();
        let renumbered: Vec<Option<u32>> =
            self.files.iter().map(|file| numbers.get(file.file_path.as_str()).copied()).collect();
        let mut is_new = vec![true; view.files().len()];
        renumbered.iter().flatten().for_each(|&file| is_new[file as usize] = false);
        let moved = |entry: Entry| {
            Some(Entry { at: RowAt::new(renumbered[entry.at.file() as usize]?, entry.at.position()), ..entry })
        };
        Ok(Some((
            Locator::live(view, &KeySlice::ALL, vec![self.stored.into_iter().filter_map(moved).collect()])?,
            is_new,
        )))
    }
}
