//! A salt plan, applied to DataFusion's frames.

mod aggregate;
mod join;
mod phases;
mod salt;

pub use aggregate::{Aggregate, Function, two_phase_aggregate};
pub use join::{Keeps, salted_join};
pub use salt::salted;
