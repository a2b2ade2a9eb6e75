//! Parquet files with Iceberg's field ids, types and metrics.
//!
//! Writing is most of a merge, so flat columns are encoded here and only handed to the parquet crate as finished
//! pages. It writes the nested and the rarer columns, and every footer.

mod adapt;
mod chunk;
mod dictionary;
mod flat;
mod layout;
mod metrics;
mod packing;
mod read;
mod small;
mod values;
mod write;

pub(crate) use chunk::{ChunkWriter, Encoded, PageStatistics};
pub use layout::BLOOM_PREFIX;
pub(crate) use layout::Layout;
pub(crate) use packing::{delta_binary_packed, repeated};
pub use read::{Batches, ParquetFile, RowGroup, StoredRows};
pub(crate) use write::{FileWriter, RowGroupData};
