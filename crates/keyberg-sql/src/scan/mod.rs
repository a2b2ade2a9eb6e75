//! Tables and files as relations that DataFusion reads.

mod bounds;
mod exec;
mod files;
mod filter;
mod prune;
mod table;

pub(crate) use files::FileSource;
pub(crate) use prune::describe_pruning;
pub(crate) use table::{ADDRESS, TableSource};
