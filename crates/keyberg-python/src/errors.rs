//! One exception class for each kind of error.

use keyberg::{Error, ErrorKind};
use pyo3::prelude::*;

/// An error of the library or of Python, on its way to the caller.
pub struct Failure(PyErr);

pub type Result<T> = std::result::Result<T, Failure>;

mod class {
    pyo3::import_exception!(keyberg.errors, KeybergError);
    pyo3::import_exception!(keyberg.errors, InputError);
    pyo3::import_exception!(keyberg.errors, NotFoundError);
    pyo3::import_exception!(keyberg.errors, ConflictError);
    pyo3::import_exception!(keyberg.errors, UnavailableError);
    pyo3::import_exception!(keyberg.errors, OutcomeUnknownError);
    pyo3::import_exception!(keyberg.errors, CorruptError);
    pyo3::import_exception!(keyberg.errors, UnsupportedError);
    pyo3::import_exception!(keyberg.errors, CancelledError);
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let raise = match error.kind() {
            ErrorKind::Input => class::InputError::new_err::<String>,
            ErrorKind::NotFound => class::NotFoundError::new_err,
            ErrorKind::Conflict => class::ConflictError::new_err,
            ErrorKind::Unavailable => class::UnavailableError::new_err,
            ErrorKind::OutcomeUnknown => class::OutcomeUnknownError::new_err,
            ErrorKind::Corrupt => class::CorruptError::new_err,
            ErrorKind::Unsupported => class::UnsupportedError::new_err,
            ErrorKind::Cancelled => class::CancelledError::new_err,
            _ => class::KeybergError::new_err,
        };
        Self(raise(error.to_string()))
    }
}

impl From<arrow::error::ArrowError> for Failure {
    fn from(error: arrow::error::ArrowError) -> Self {
        Error::from(error).into()
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}
