//! Hot keys: finding them, and the salt plan that spreads them.

mod salt;
mod values;

pub use salt::{Salt, SaltPlan};
pub use values::{KeyColumn, KeyValues};
