use clap::Args;
use keyberg::Loading;
use keyberg::hash::{Output, Profile};

use crate::failure::Result;
use crate::flags::FileWrite;
use crate::session::Session;

/// Insert the business keys that a Data Vault hub lacks
#[derive(Args)]
#[command(after_help = "Example:\n  keyberg hub vault.hub_customer crm.csv --key customer_id --record-source CRM")]
pub struct Hub {
    /// The record source of sources without such a column [default: the file's name]
    #[arg(long, value_name = "NAME")]
    record_source: Option<String>,
    /// The load date of sources without such a column [default: now]
    #[arg(long, value_name = "TIME")]
    load_date: Option<String>,
    /// Whose hash keys to make: keyberg, automatedv or datavault4dbt [default: keyberg]
    #[arg(long, value_name = "NAME")]
    profile: Option<Profile>,
    /// lower-hex, upper-hex or binary [default: the profile's]
    #[arg(long, value_name = "FORM")]
    hash_output: Option<Output>,
    /// The column of the load date [default: load_date]
    #[arg(long, value_name = "NAME")]
    load_date_column: Option<String>,
    /// The column of the record source [default: record_source]
    #[arg(long, value_name = "NAME")]
    record_source_column: Option<String>,
    /// Add a ghost record, whose hash key is all zeros
    #[arg(long)]
    ghost: bool,
    #[command(flatten)]
    write: FileWrite,
}

impl Hub {
    pub fn run(self, session: &Session) -> Result {
        let Self {
            record_source,
            load_date,
            profile,
            hash_output,
            load_date_column,
            record_source_column,
            ghost,
            write,
        } = self;
        let loading = Loading { load_date, record_source, load_date_column, record_source_column, ghost };
        write.run(session, keyberg::Hub { profile, hash_output, loading })
    }
}
