use std::path::PathBuf;

use clap::Args;
use keyberg::{BatchId, Input, Model, VaultOptions, VaultReport};

use crate::failure::Result;
use crate::flags::{ReadFlags, Types, list};
use crate::output::{count, describe_write, warn};
use crate::session::Session;

/// Load a source into the hubs, links and satellites of a Data Vault model
#[derive(Args)]
#[command(after_help = "Example:\n  keyberg vault orders.toml orders.csv --load-date 2024-01-15")]
pub struct Vault {
    /// A TOML file that names the hubs, links and satellites
    model: PathBuf,
    /// Files, folders, globs, s3:// URLs, - for standard input, or table:NAME; LABEL=FILE names the record source
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// For sources without such a column; satellites need one or the other
    #[arg(long, value_name = "TIME")]
    load_date: Option<String>,
    /// For sources without such a column [default: the model's, or the file's name]
    #[arg(long, value_name = "NAME")]
    record_source: Option<String>,
    /// Load only these tables of the model [default: all]
    #[arg(long, value_name = "A,B")]
    only: Vec<String>,
    /// Types for the source's columns in place of the inferred ones, such as 'amount=decimal(18,2)'
    #[arg(long, value_name = "COLUMN=TYPE")]
    types: Vec<Types>,
    /// Add the model's new columns to the satellites, and widen those that need it
    #[arg(long)]
    evolve_schema: bool,
    /// Skip each table into which this writer has loaded this number or a higher one
    #[arg(long, value_name = "WRITER:N")]
    batch_id: Option<BatchId>,
    /// Report what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Put rows that cannot be read in this JSON Lines file, and load the rest
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    read: ReadFlags,
}

impl Vault {
    pub fn run(self, session: &Session) -> Result {
        let Self {
            model,
            files,
            load_date,
            record_source,
            only,
            types,
            evolve_schema,
            batch_id,
            dry_run,
            rejects,
            read,
        } = self;
        let (read, types) = (read.options(), types.into_iter().flat_map(|types| types.0).collect());
        let options = VaultOptions {
            load_date,
            record_source,
            only: list(&only),
            read,
            types,
            evolve_schema,
            batch_id,
            dry_run,
            rejects,
        };
        let model = Model::read(model)?;
        let report = session.run(session.warehouse()?.vault(model, Input::parse(&files), options))?;
        report.tables.iter().for_each(|table| warn(&table.warnings));
        session.show(&report, describe)
    }
}

fn describe(report: &VaultReport) -> String {
    let rejected = (report.rejected > 0).then(|| format!("{} rejected", count(report.rejected, "row")));
    report.tables.iter().map(describe_write).chain(rejected).collect::<Vec<_>>().join("\n")
}
