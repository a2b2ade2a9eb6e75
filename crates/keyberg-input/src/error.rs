//! The one error type.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The result of reading input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Input that cannot be read. The message names the place, the cause and the way out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    /// An error with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }

    pub(crate) fn at(place: impl Display, cause: impl Display) -> Self {
        Self::new(format!("{place}: {cause}"))
    }

    pub(crate) fn unreadable(name: &str, cause: impl Display) -> Self {
        Self::new(format!("cannot read {name}: {cause}"))
    }
}

/// What another crate's decoder returns.
pub(crate) type Decoded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the process's panic hook from printing a decoder's panic on a damaged file, which is returned as an error.
/// Other panics reach the hook as before. It is for a program to call, once.
pub fn silence_decoder_panics() {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !IS_DECODING.get() {
            hook(panic);
        }
    }));
}

/// Runs a decoder of a binary format. Those assert on some damaged files, which must be an error like any other.
pub(crate) fn decoding<T>(name: &str, format: &str, decode: impl FnOnce() -> Decoded<T>) -> Result<T> {
    let was_decoding = IS_DECODING.replace(true);
    let outcome =
        catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err("its contents are inconsistent".into()));
    IS_DECODING.set(was_decoding);
    outcome.map_err(|cause| {
        Error::new(format!("cannot read {name} as {format}: {cause}; if it is damaged or cut short, export it again"))
    })
}

/// A value as messages show it: quoted, on one line and short.
pub(crate) fn quoted(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}
