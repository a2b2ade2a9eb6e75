//! What can go wrong.

use arrow::datatypes::DataType;

/// The result of this crate's functions.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an input was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The column's type is not one that an Iceberg table holds.
    #[error("cannot hash or order a column of type {0}; cast it to an Iceberg type first")]
    UnsupportedType(DataType),
    /// Structs, lists and maps have no order.
    #[error("cannot order rows by a column of type {0}; choose one that is not nested")]
    Unordered(DataType),
    /// A column is longer or shorter than the caller said.
    #[error("a column has {found} rows where {expected} were expected")]
    Length {
        /// The number of rows that the caller gave.
        expected: usize,
        /// The length of the column.
        found: usize,
    },
    /// Field ids are repeated or out of order.
    #[error("field id {0} is repeated or out of order; give each column once, in ascending order of id")]
    FieldOrder(i32),
    /// The hex digests would not fit in one Arrow string array.
    #[error("the hex digests of {0} rows exceed 2 GiB; hash smaller batches")]
    TooManyRows(usize),
    /// A setting has a name that we do not know.
    #[error("unknown {what} {name:?}; use one of: {choices}")]
    UnknownName {
        /// The kind of setting.
        what: &'static str,
        /// The name that was given.
        name: String,
        /// The names that are known.
        choices: String,
    },
    /// A normalisation asks for both cases.
    #[error("text cannot be normalised to both upper and lower case; choose one")]
    UpperAndLower,
}
