//! Trying again after a lost race.

use std::time::{Duration, Instant};

use keyberg_table::catalog::Version;
use keyberg_table::metadata::Metadata;

use crate::{Error, ErrorKind, Result, Table};

/// Jittered back-off until a deadline, as the table's `commit.retry.*` properties say.
pub(crate) struct Retry {
    /// The first attempt may take any time, so the deadline counts from its loss.
    first_loss: Option<Instant>,
    losses: u32,
}

impl Retry {
    pub fn new() -> Self {
        Self { first_loss: None, losses: 0 }
    }

    /// Waits before the next attempt, or gives up.
    pub fn after_loss(&mut self, metadata: &Metadata) -> Result<()> {
        let time = |name: &str, default| {
            metadata.property_or(&format!("commit.retry.{name}-ms"), default).map(Duration::from_millis)
        };
        self.losses += 1;
        let retries = metadata.property_or("commit.retry.num-retries", u32::MAX)?;
        if self.losses > retries
            || self.first_loss.get_or_insert_with(Instant::now).elapsed() > time("total-timeout", 30 * 60 * 1000)?
        {
            let message = format!(
                "other writers committed first {} times; the table is unchanged. Run again, or raise the table's \
                 commit.retry.total-timeout-ms and commit.retry.num-retries",
                self.losses
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let least = time("min-wait", 0)?;
        let ceiling =
            least.max(Duration::from_millis(4)).saturating_mul(1 << self.losses.min(16)).min(time("max-wait", 500)?);
        std::thread::sleep(ceiling.mul_f64(fastrand::f64()).max(least));
        Ok(())
    }
}

impl Table {
    /// Whether an attempt on `version` failed only because whoever moved the table on has expired a file of it.
    pub(crate) fn has_expired_under(&self, version: &Version, failure: &Error) -> bool {
        failure.kind() == ErrorKind::NotFound
            && self.load().is_ok_and(|latest| latest.metadata_location != version.metadata_location)
    }

    /// Runs `attempt` on the latest version until it returns something, which it does unless it lost a race.
    pub(crate) fn until_committed<T>(&self, mut attempt: impl FnMut(&Version) -> Result<Option<T>>) -> Result<T> {
        let mut retry = Retry::new();
        loop {
            let version = self.load()?;
            match attempt(&version)? {
                Some(done) => return Ok(done),
                None => retry.after_loss(&version.metadata)?,
            }
        }
    }
}
