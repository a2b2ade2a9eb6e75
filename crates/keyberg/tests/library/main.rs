//! The library's tests, in one binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod first_steps;
mod maintenance;
mod salt;
mod support;
