//! Errors on their way into DataFusion and out of it.

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use keyberg::{Error, ErrorKind, Result};

/// A result of DataFusion or its parser, as one of ours.
pub(crate) trait Ours<T> {
    fn ours(self) -> Result<T>;
}

impl<T> Ours<T> for Result<T, DataFusionError> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| match error.find_root() {
            DataFusionError::External(cause) => {
                Error::new(cause.downcast_ref().map_or(ErrorKind::Input, Error::kind), cause.to_string())
            }
            DataFusionError::ResourcesExhausted(_) => {
                Error::input("the query needs more memory than it may use; raise --memory-limit")
            }
            DataFusionError::NotImplemented(what) => Error::unsupported(format!("this SQL is not supported: {what}")),
            DataFusionError::IoError(cause) => Error::unavailable(format!("the query cannot spill to disk: {cause}")),
            root => Error::input(root.message()),
        })
    }
}

impl<T> Ours<T> for Result<T, ParserError> {
    fn ours(self) -> Result<T> {
        self.map_err(|error| match error {
            ParserError::TokenizerError(why) | ParserError::ParserError(why) => {
                Error::input(format!("cannot read the SQL: {why}"))
            }
            ParserError::RecursionLimitExceeded => Error::input("the SQL is nested too deeply; split it into views"),
        })
    }
}

/// One of our errors, to be found again by [`Ours`].
pub(crate) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
