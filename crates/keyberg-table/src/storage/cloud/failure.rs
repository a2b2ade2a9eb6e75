//! What an object store's errors mean to the caller.

use std::error::Error as StdError;

use object_store::Error as StoreError;
use object_store::client::{HttpError, HttpErrorKind};

use crate::storage::network::describe;
use crate::{Error, ErrorKind};

/// A failed request, described as "cannot `action` `location`".
pub(super) fn failure(action: &str, location: &str, cause: &StoreError) -> Error {
    let reason = summarise(cause);
    let (kind, advice) = match cause {
        _ if reason.contains("NoSuchBucket") => (ErrorKind::Input, " (create the bucket first)"),
        StoreError::NotFound { .. } => return Error::not_found(format!("cannot {action} {location}: no such file")),
        StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } => {
            (ErrorKind::Input, " (check the credentials and what they allow)")
        }
        StoreError::NotImplemented { .. } | StoreError::NotSupported { .. } => (ErrorKind::Unsupported, ""),
        _ if reason.contains("501 Not Implemented") => (ErrorKind::Unsupported, ""),
        _ => (ErrorKind::Unavailable, ""),
    };
    Error::new(kind, format!("cannot {action} {location}{advice}")).because(reason)
}

/// The error for one attempt at a conditional write, or `None` if its condition did not hold.
pub(super) fn conditional_failure(location: &str, cause: &StoreError) -> Option<Error> {
    let error = failure("write", location, cause);
    let mut causes = std::iter::successors(cause.source(), |&cause| cause.source());
    let unsent =
        causes.any(|cause| cause.downcast_ref().is_some_and(|http: &HttpError| http.kind() == HttpErrorKind::Connect));
    match (cause, error.kind()) {
        (StoreError::Precondition { .. } | StoreError::AlreadyExists { .. }, ErrorKind::Unavailable) => None,
        (_, ErrorKind::Unavailable) if !unsent => {
            Some(Error::new(ErrorKind::OutcomeUnknown, "the store gave no clear answer").because(error))
        }
        _ => Some(error),
    }
}

pub(super) fn is_past_the_end(cause: &StoreError) -> bool {
    describe(cause).contains("416 Range Not Satisfiable")
}

/// Keeps only the code and message of an XML reply, because the rest can repeat the session token.
fn summarise(cause: &StoreError) -> String {
    let text = describe(cause);
    let Some((start, reply)) = text.split_once("<?xml").or_else(|| text.split_once("<Error>")) else { return text };
    let element = |name: &str| Some(reply.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    format!("{start}{}: {}", element("Code").unwrap_or("no code"), element("Message").unwrap_or("no message"))
}
