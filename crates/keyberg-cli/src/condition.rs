//! The conditions that flags take. SQL is there only with the `sql` feature.

use std::sync::Arc;

use keyberg::{Condition, Result};

pub type Parsed = Arc<dyn Condition>;

/// `op=D`, or an SQL condition.
#[cfg(feature = "sql")]
pub fn marker_or_sql(text: &str) -> Result<Parsed> {
    keyberg_sql::SqlCondition::or_equals(text)
}

#[cfg(feature = "sql")]
pub fn sql(text: &str) -> Result<Parsed> {
    Ok(Arc::new(text.parse::<keyberg_sql::SqlCondition>()?))
}

#[cfg(not(feature = "sql"))]
pub fn marker_or_sql(text: &str) -> Result<Parsed> {
    let marker = text.parse::<keyberg::Equals>().map(|equals| Arc::new(equals) as Parsed);
    marker.or_else(|cause| sql(text).map_err(|error| error.context(cause)))
}

#[cfg(not(feature = "sql"))]
pub fn sql(_: &str) -> Result<Parsed> {
    Err(keyberg::Error::unsupported("SQL conditions need a keyberg that is built with the `sql` feature"))
}
