use clap::Args;
use keyberg::{Keep, Missing};

use crate::condition;
use crate::failure::Result;
use crate::flags::FileWrite;
use crate::session::Session;

/// Insert new keys, update the rows that changed, and skip the rest
#[derive(Args)]
#[command(
    after_help = "Example:\n  keyberg merge sales.orders orders.parquet --key order_id,line --order-by updated_at"
)]
pub struct Merge {
    /// Without order columns, which of a key's conflicting rows counts: first or last
    #[arg(long, value_name = "WHICH")]
    keep: Option<Keep>,
    /// Rows that match are deletes, such as op=D or the SQL 'deleted_at IS NOT NULL'
    #[arg(long, value_name = "CONDITION", value_parser = condition::marker_or_sql)]
    delete_when: Option<condition::Parsed>,
    /// The batch is a full snapshot: delete what it lacks from the table, or with =partitions from its partitions
    #[arg(long, value_name = "WITHIN", num_args = 0..=1, require_equals = true, default_missing_value = "table")]
    delete_missing: Option<Missing>,
    /// Columns that a source lacks keep their stored values
    #[arg(long)]
    partial: bool,
    #[command(flatten)]
    write: FileWrite,
}

impl Merge {
    pub fn run(self, session: &Session) -> Result {
        let Self { keep, delete_when, delete_missing, partial, write } = self;
        write.run(session, keyberg::Merge { keep, delete_when, delete_missing, partial })
    }
}
