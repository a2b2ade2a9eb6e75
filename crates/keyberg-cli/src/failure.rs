//! Why a command did not succeed, and the exit status that says so.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub struct Failure(Box<dyn std::error::Error>);

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(Box::new(error))
    }
}

impl Failure {
    pub fn is_closed_pipe(&self) -> bool {
        self.0.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    }

    /// Prints the message, unless the reader of our output has simply left.
    pub fn report(self) -> ExitCode {
        if self.is_closed_pipe() {
            return ExitCode::SUCCESS;
        }
        _ = writeln!(std::io::stderr(), "error: {}", self.0);
        ExitCode::FAILURE
    }
}
