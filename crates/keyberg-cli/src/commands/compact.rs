use clap::Args;
use keyberg::{CompactOptions, Compacted, PartitionFilter};

use crate::failure::Result;
use crate::output::{count, size, warn};
use crate::session::Session;

/// Rewrite small files, and files with deleted rows, as large ones
#[derive(Args)]
#[command(after_help = "Example:\n  keyberg compact sales.orders --partition day=2024-01-15")]
pub struct Compact {
    /// NAMESPACE.NAME, or NAME in the namespace 'default'
    table: String,
    /// Only this partition; may be repeated
    #[arg(long = "partition", value_name = "FIELD=VALUE")]
    partitions: Vec<PartitionFilter>,
    /// Rewrite files that are fine too, as after a change of codec
    #[arg(long)]
    all: bool,
    /// Say what would be rewritten
    #[arg(long)]
    dry_run: bool,
}

impl Compact {
    pub fn run(self, session: &Session) -> Result {
        let Self { table, partitions, all, dry_run } = self;
        let report = session.run(session.table(&table)?.compact(CompactOptions { partitions, all, dry_run }))?;
        warn(&report.warnings);
        session.show(&report, |report| format!("{}: {}", report.table, describe(report)))
    }
}

pub fn describe(report: &Compacted) -> String {
    let reasons: Vec<_> = report.reasons.iter().map(|(reason, files)| format!("{files} {reason}")).collect();
    let before = format!(
        "{} ({}) and {}",
        count(report.data_files_removed, "data file"),
        [size(report.bytes_removed), reasons.join(", ")].join(if reasons.is_empty() { "" } else { ": " }),
        count(report.delete_files_removed, "delete file"),
    );
    match (report.snapshot_id, report.data_files_removed + report.delete_files_removed) {
        (None, 0) => "nothing to compact".into(),
        (None, _) => format!("would rewrite {before}"),
        (Some(id), 0) => format!("merged the manifests; snapshot {id}"),
        (Some(id), _) => format!(
            "rewrote {before} as {} ({}); snapshot {id}",
            count(report.data_files_added, "data file"),
            size(report.bytes_added)
        ),
    }
}
