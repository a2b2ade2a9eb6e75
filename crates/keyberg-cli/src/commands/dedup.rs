use std::time::Duration;

use clap::Args;
use keyberg::Keep;
use keyberg::syntax::parse_duration;

use crate::failure::Result;
use crate::flags::FileWrite;
use crate::session::Session;

/// Insert only the keys that the table has not seen
#[derive(Args)]
#[command(
    after_help = "Example:\n  keyberg dedup raw.events events.csv --key event_id --lookback 7d --date-column day"
)]
pub struct Dedup {
    /// A row is a duplicate only of rows dated at most this long before it, or later
    #[arg(long, value_name = "SPAN", value_parser = parse_duration, requires = "date_column")]
    lookback: Option<Duration>,
    /// The date or timestamp column of the lookback window
    #[arg(long, value_name = "COLUMN", requires = "lookback")]
    date_column: Option<String>,
    /// Without order columns, which of a new key's rows is inserted: first or last [default: first]
    #[arg(long, value_name = "WHICH")]
    keep: Option<Keep>,
    #[command(flatten)]
    write: FileWrite,
}

impl Dedup {
    pub fn run(self, session: &Session) -> Result {
        let Self { lookback, date_column, keep, write } = self;
        write.run(session, keyberg::Dedup { lookback, date_column, keep })
    }
}
