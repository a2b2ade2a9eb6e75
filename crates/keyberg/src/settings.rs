//! What a warehouse is opened with, and how its memory limit is shared out.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate};

use crate::{Error, Result};

/// The least memory that keyberg can work in.
const LEAST_MEMORY: u64 = 16 << 20;

/// This many rows are held at once without a look at their size.
pub const FEW_ROWS: usize = 256;

/// How to open a warehouse.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A PostgreSQL, SQLite or Iceberg REST URL. By default the catalog lives in the warehouse.
    pub catalog: Option<String>,
    /// The bytes that one call may use. By default, half of what the machine or its container has.
    pub memory_limit: Option<u64>,
    /// The size of a thread pool of the warehouse's own. By default it shares rayon's, which has one thread a core.
    pub threads: Option<usize>,
    /// Storage and catalog settings, named like the environment variables that they take the place of.
    pub options: HashMap<String, String>,
}

/// The catalog's URL and the options may hold secrets.
impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Settings")
            .field("memory_limit", &self.memory_limit)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// The shares of the memory limit, in bytes. Each also has a ceiling, past which more memory buys no speed.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// The whole limit.
    pub limit: usize,
}

impl Budget {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let limit = settings
            .memory_limit
            .unwrap_or_else(|| available_memory().map_or(1 << 30, |bytes| (bytes / 2).max(LEAST_MEMORY)));
        if limit < LEAST_MEMORY {
            return Err(Error::input(format!("the memory limit must be at least {} MiB", LEAST_MEMORY >> 20)));
        }
        Ok(Self { limit: usize::try_from(limit).unwrap_or(usize::MAX) })
    }

    /// Rows of the batch that would otherwise be spilled.
    pub fn held_rows(self) -> usize {
        self.limit / 5
    }

    /// Rows of the batch that could be read again.
    pub fn cached_rows(self) -> usize {
        self.held_rows().min(192 << 20)
    }

    /// One sorter of entries.
    pub fn entries(self) -> usize {
        (self.limit / 16).min(64 << 20)
    }

    /// The entries or rows of the slice of the key space that is being decided. Arrow holds 2 GB of text in one column.
    pub fn slice(self) -> usize {
        (self.limit / 8).min(1 << 30)
    }

    /// Rows that wait for their row group. Sorted runs are as long as this allows.
    pub fn writer(self, is_sorted: bool) -> usize {
        (self.limit / 8).min(if is_sorted { 1 << 30 } else { 96 << 20 })
    }

    /// Manifests, deletes, footers and small index segments.
    pub fn cache(self) -> usize {
        (self.limit / 8).min(256 << 20)
    }
}

fn available_memory() -> Option<u64> {
    let (mut system, process) = (sysinfo::System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    _ = system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[process]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let limits = system.process(process).and_then(Process::cgroup_limits);
    Some(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}
