//! The small steps after a write that keep a table fast.

use keyberg_lookup::index::Index;
use keyberg_table::View;
use keyberg_table::catalog::Version;

use crate::definition::Keyed;
use crate::{Report, Result, Table};

/// The property that lets writes do upkeep.
pub(crate) const ENABLED: &str = "keyberg.upkeep.enabled";

/// The index entries that a write merges, at least. A larger batch pays for more.
const INDEX_STEP: u64 = 128 << 10;

/// A write that has succeeded.
pub(crate) struct Done<'a> {
    /// The table after it.
    pub version: &'a Version,
    /// The table before it.
    pub before: &'a View,
    pub keyed: &'a Keyed,
    /// The index before it.
    pub index: &'a Index,
    pub report: &'a Report,
}

pub(crate) fn after_write(table: &Table, done: &Done<'_>) -> Result<()> {
    if done.index.is_untidy() {
        let view = View::current(done.version.metadata.clone(), done.before.storage(), &table.warehouse.cache)?;
        let (identity, step) = (&done.keyed.identity, INDEX_STEP.max(8 * done.report.counts.source_rows));
        Index::load(&view, identity)?.tidy(&view, identity, done.index, step)?;
    }
    Ok(())
}
