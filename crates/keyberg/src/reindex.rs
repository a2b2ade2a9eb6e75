//! `reindex`: builds the key index outright.

use keyberg_lookup::index::{self, Health, Index};

use crate::{Error, Job, Result, Table};

/// The rows of one segment. A run that is interrupted keeps the segments that it has finished.
const SEGMENT_ROWS: u64 = 64 << 20;

impl Table {
    /// Builds the index from the data files, in place of whatever was there. It commits nothing.
    pub fn reindex(&self) -> Job<Health> {
        self.job(|table, control| -> Result<Health> {
            let view = table.view(&table.load()?)?;
            let identity = &table.keyed(&view)?.identity;
            if !index::is_enabled(view.metadata())? {
                return Err(Error::input(format!(
                    "the table's index is off; turn it on with `alter --property {}=true`",
                    index::ENABLED
                )));
            }
            let (replaced, total) = (Index::locations(&view)?, view.files().iter().map(|file| file.record_count).sum());
            for files in Index::default().uncovered(&view, &view.file_numbers(), SEGMENT_ROWS) {
                Index::cover(&view, identity, &files, table.warehouse.budget.entries())?;
                control.step(
                    "indexing",
                    files.iter().map(|&file| view.file(file).record_count as usize).sum(),
                    Some(total),
                )?;
            }
            view.storage().delete(&replaced)?;
            Ok(Index::load(&view, identity)?.health())
        })
    }
}
