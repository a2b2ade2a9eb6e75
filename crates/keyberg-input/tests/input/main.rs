//! Tests of the public API.

// Clippy's allowance for tests does not reach their helpers.
#![allow(clippy::unwrap_used)]

mod casts;
mod csv;
mod feed;
mod files;
mod inference;
mod json;
mod round_trip;
mod support;
mod typed;
