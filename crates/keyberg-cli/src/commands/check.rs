use clap::Args;
use indicatif::HumanCount;
use keyberg::hash::{Output, Profile};
use keyberg::{CheckOptions, CheckReport, Keep, PartitionFilter, Repair};

use crate::failure::Result;
use crate::flags::KeyFlags;
use crate::output::{count, grid, size};
use crate::session::Session;
use crate::values::parse_share;

/// Look for duplicate keys, wrong hashes, damaged files and a wrong index; exit with 1 if there are any
#[derive(Args)]
#[command(after_help = "Example:\n  keyberg check sales.orders --partition day=2024-01-15 --repair")]
pub struct Check {
    /// NAMESPACE.NAME, or NAME in the namespace 'default'
    table: String,
    /// Check only this partition; may be repeated
    #[arg(long, value_name = "FIELD=VALUE")]
    partition: Vec<PartitionFilter>,
    /// Check only this share of the data files, such as 10%
    #[arg(long, value_name = "SHARE", value_parser = parse_share, conflicts_with = "repair")]
    sample: Option<f64>,
    /// Check the values of every row [default: in a large table, of the first rows of each file]
    #[arg(long)]
    full: bool,
    /// Delete duplicate rows by the table's order rule, and drop a wrong index
    #[arg(long)]
    repair: bool,
    /// Of rows that the order rule cannot rank, keep the first or the last that was stored
    #[arg(long, value_name = "WHICH", requires = "repair")]
    keep: Option<Keep>,
    /// Whether automatedv, datavault4dbt or keyberg gives the stored hash_key of --key, and hash_diff of --values
    #[arg(long, value_name = "NAME")]
    profile: Option<Profile>,
    /// lower-hex, upper-hex or binary [default: the profile's]
    #[arg(long, value_name = "FORM", requires = "profile")]
    hash_output: Option<Output>,
    #[command(flatten)]
    key: KeyFlags,
}

impl Check {
    pub fn run(self, session: &Session) -> Result {
        let Self { table, partition: partitions, sample, full, repair, keep, profile, hash_output, key } = self;
        let sample = sample.map(|share| 100.0 * share);
        let options = CheckOptions { key: key.options(), profile, hash_output, partitions, sample, full, repair, keep };
        let report = session.run(session.table(&table)?.check(options))?;
        let shown = session.show(&report, describe);
        // A reader that has left must not turn faults into success.
        if report.ok { shown } else { Err(keyberg::Error::corrupt(format!("{} has faults", report.table)).into()) }
    }
}

fn describe(report: &CheckReport) -> String {
    let CheckReport { table, rows, files, files_checked, rows_with_values_checked: with_values, .. } = report;
    let verdict =
        if report.ok { "no faults".to_owned() } else { count(report.faults.len() as u64, "kind") + " of fault" };
    let mut facts: Vec<(&str, String)> = report.repair.iter().map(|done| ("repair", describe_repair(done))).collect();
    facts.push(match files == files_checked {
        true => ("files", format!("{} read", count(*files, "data file"))),
        false => {
            ("files", format!("{files_checked} of {files} read; a key that recurs in the others was not looked for"))
        }
    });
    facts.push((
        "keys",
        format!("{} of ({}) in {}", count(report.keys, "key"), report.key.join(", "), count(*rows, "row")),
    ));
    if let Some(found) = &report.collisions {
        let (column, blooms) = (&found.column, size(report.bloom_bytes));
        facts.push(("key hash", format!("{column} recomputed in each of those rows; its bloom filters take {blooms}")));
        let chance = format!("the chance of one at this table's size is {:.1e}", found.chance);
        facts.push((
            "collisions",
            format!("{}; {chance}. Only joins on {column} alone mind them", HumanCount(found.count)),
        ));
        facts.extend(found.examples.iter().map(|example| ("", example.clone())));
    }
    facts.push(match rows == with_values {
        true => ("values", "read in each of those rows, for their hash and the index".into()),
        false => {
            ("values", format!("read only in {}, the first of each file; --full reads all", count(*with_values, "row")))
        }
    });
    facts.push((
        "index",
        format!("compared with {} of the {files_checked} files read", report.files_compared_with_index),
    ));
    let facts = grid(&[], facts.into_iter().map(|(name, fact)| vec![name.to_owned(), fact]));
    let faults = report.faults.iter().map(|fault| {
        let examples: String = fault.examples.iter().map(|example| format!("  {example}\n")).collect();
        format!("\n\n{}: {}\n{examples}  to mend: {}", fault.description, HumanCount(fault.count), fault.remedy)
    });
    format!("{table}: {verdict}\n{facts}{}", faults.collect::<String>())
}

fn describe_repair(repair: &Repair) -> String {
    let snapshot = repair.snapshot_id.map(|id| format!(" in snapshot {id}")).unwrap_or_default();
    let index = if repair.index_dropped { "; the index was dropped" } else { "" };
    format!("{} deleted{snapshot}{index}", count(repair.rows_removed, "duplicate row"))
}
