//! Iceberg storage, catalogs, snapshots, commits and Parquet files for keyberg.
//!
//! Everything here blocks, and runs on keyberg's own threads. Network calls go to a small runtime of their own.

pub mod catalog;
mod error;
pub mod metadata;
pub mod storage;

pub use error::{Error, ErrorKind, Result};
