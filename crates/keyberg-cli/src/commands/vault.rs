use std::path::PathBuf;

use clap::Args;
use keyberg::{Input, Model, VaultOptions, VaultReport, WriteOptions};

use crate::failure::Result;
use crate::flags::LoadFlags;
use crate::output::{count, describe_write, warn};
use crate::session::Session;
use crate::values::list;

/// Load a source into the hubs, links and satellites of a Data Vault model
#[derive(Args)]
#[command(after_help = "Example:\n  keyberg vault orders.toml orders.csv --load-date 2024-01-15")]
pub struct Vault {
    /// A TOML file that names the hubs, links and satellites
    model: PathBuf,
    /// Files, folders, globs, s3:// URLs, - for standard input, or table:NAME; LABEL=FILE names the record source
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// The load date of sources without such a column; satellites need one or the other
    #[arg(long, value_name = "TIME")]
    load_date: Option<String>,
    /// The record source of sources without such a column [default: the model's, or the file's name]
    #[arg(long, value_name = "NAME")]
    record_source: Option<String>,
    /// Load only these tables of the model [default: all]
    #[arg(long, value_name = "A,B")]
    only: Vec<String>,
    #[command(flatten)]
    load: LoadFlags,
}

impl Vault {
    pub fn run(self, session: &Session) -> Result {
        let Self { model, files, load_date, record_source, only, load } = self;
        let WriteOptions { read, types, evolve_schema, batch_id, dry_run, rejects, .. } = load.options();
        let only = list(&only);
        let options =
            VaultOptions { load_date, record_source, only, read, types, evolve_schema, batch_id, dry_run, rejects };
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
