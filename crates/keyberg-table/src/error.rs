//! The one error type, whose kind says what the caller should do next.

use std::error::Error as StdError;
use std::fmt;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, by what the caller should do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The rows or options are wrong. Fix them; the table is unchanged.
    Input,
    /// The table, snapshot or file does not exist.
    NotFound,
    /// Other writers kept winning until the deadline. Retry; the table is unchanged.
    Conflict,
    /// The store or the catalog failed. Retry; the table is unchanged.
    Unavailable,
    /// The commit may or may not have happened. A rerun applies the batch once.
    OutcomeUnknown,
    /// A stored file cannot be what it claims to be.
    Corrupt,
    /// The table uses a feature that keyberg cannot handle safely.
    Unsupported,
    /// The caller stopped the call; the table is unchanged.
    Cancelled,
}

/// A failure, with a message for people and the cause attached.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    cause: Option<Box<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None }
    }

    /// An [`ErrorKind::Input`] error.
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// An [`ErrorKind::NotFound`] error.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An [`ErrorKind::Unavailable`] error.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// An [`ErrorKind::Corrupt`] error.
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An [`ErrorKind::Unsupported`] error.
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// A failed file operation, described as "cannot `action` `path`".
    pub fn io(action: &str, path: impl fmt::Display, cause: std::io::Error) -> Self {
        let missing = cause.kind() == std::io::ErrorKind::NotFound;
        let kind = if missing { ErrorKind::NotFound } else { ErrorKind::Unavailable };
        Self::new(kind, format!("cannot {action} {path}")).because(cause)
    }

    /// Attaches the underlying failure.
    #[must_use]
    pub fn because(mut self, cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    /// Says what was being done, in front of the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// What the caller should do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// The message, then the cause: one line says it all.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        Self::input("cannot process the rows").because(cause)
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(cause: parquet::errors::ParquetError) -> Self {
        Self::corrupt("cannot process a Parquet file").because(cause)
    }
}

impl From<iceberg::Error> for Error {
    fn from(cause: iceberg::Error) -> Self {
        let unsupported = cause.kind() == iceberg::ErrorKind::FeatureUnsupported;
        Self::new(if unsupported { ErrorKind::Unsupported } else { ErrorKind::Input }, cause.message())
    }
}
