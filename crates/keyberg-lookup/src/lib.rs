//! Finds the rows of a key in an Iceberg table: through the key index, or by pruning and searching data files.

mod entry;
mod identity;
pub mod index;
mod locator;
mod probe;
mod search;
mod sorter;

pub use entry::{Entry, Key, KeyGroup, key_groups, par_key_groups};
pub use identity::{HashColumn, Identity, OrderColumn, STAMP};
pub use locator::{Locator, Pruning, Search};
pub use probe::{Probe, ProbeBuilder};
pub use sorter::{KeySlice, Sorter};

/// The error for values that a hash recipe or a fingerprint cannot take.
pub fn unhashable(cause: keyberg_hash::Error) -> keyberg_table::Error {
    keyberg_table::Error::input(cause.to_string())
}
