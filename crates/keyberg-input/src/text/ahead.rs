//! Parses a feed's text before it is asked for, as the types that its earlier text was asked for.

use std::sync::Arc;

use parking_lot::Mutex;

use super::TextSource;
use crate::part::{BadRows, Part, Rows, Wanted};

/// The columns that a feed's text was last read as.
pub type LastWanted = Arc<Mutex<Vec<Wanted>>>;

#[derive(Default)]
pub struct Ahead {
    last_wanted: LastWanted,
    /// Each part's first line, and what it was read as.
    parsed: Mutex<Vec<(u64, Vec<Wanted>, Rows)>>,
}

impl Ahead {
    pub fn new(last_wanted: &LastWanted) -> Self {
        Self { last_wanted: last_wanted.clone(), parsed: Mutex::default() }
    }

    /// The rows of the part that starts at `line`, if they were parsed as `wanted`.
    pub fn take(&self, line: u64, wanted: &[Wanted]) -> Option<Rows> {
        wanted.clone_into(&mut self.last_wanted.lock());
        let mut parsed = self.parsed.lock();
        let at = parsed.iter().position(|(first_line, read_as, _)| *first_line == line && read_as == wanted)?;
        Some(parsed.swap_remove(at).2)
    }
}

impl TextSource {
    /// A part with a fault is left for its reader, which meets the fault again and knows what to do about it.
    pub fn parse_ahead(self: &Arc<Self>) {
        let Some(ahead) = &self.ahead else { return };
        let wanted = ahead.last_wanted.lock().clone();
        for part in self.parts().flatten().take_while(|_| !wanted.is_empty()) {
            if let Some((line, rows)) = part.first_line().zip(part.read(&wanted, BadRows::Refuse).ok()) {
                ahead.parsed.lock().push((line, wanted.clone(), rows));
            }
        }
    }
}
