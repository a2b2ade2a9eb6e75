//! Iceberg storage, catalogs, snapshots, commits and Parquet files for keyberg.
//!
//! Everything here blocks, and runs on keyberg's own threads. Network calls go to a small runtime of their own.

mod error;

pub use error::{Error, ErrorKind, Result};
