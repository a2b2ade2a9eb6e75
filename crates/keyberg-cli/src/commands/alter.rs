use clap::Args;
use keyberg::syntax::parse_pair;
use keyberg::{AlterOptions, ColumnInfo};

use crate::failure::Result;
use crate::flags::TableFlags;
use crate::session::Session;
use crate::values::{List, Pair, items, list, pairs};

/// Change a table's columns, layout or properties, without rewriting a file
#[derive(Args)]
#[command(
    after_help = "Example:\n  keyberg alter sales.orders --add-column 'note string' --rename-column qty=quantity --bloom sku"
)]
pub struct Alter {
    /// NAMESPACE.NAME, or NAME in the namespace 'default'
    table: String,
    /// Columns to drop
    #[arg(long, value_name = "A,B")]
    drop_column: Vec<String>,
    /// Columns to rename
    #[arg(long, value_name = "OLD=NEW")]
    rename_column: Vec<List<Pair>>,
    /// Columns to add, each as NAME TYPE [comment 'TEXT']
    #[arg(long, value_name = "COLUMNS")]
    add_column: Vec<List<ColumnInfo>>,
    /// Wider types, such as 'qty=long' or 'amount=decimal(20,2)'
    #[arg(long, value_name = "COLUMN=TYPE")]
    widen_column: Vec<List<Pair>>,
    /// A column's comment; an empty one removes it
    #[arg(long, value_name = "COLUMN=TEXT", value_parser = parse_pair)]
    comment: Vec<(String, String)>,
    /// Columns that may be NULL from now on
    #[arg(long, value_name = "A,B")]
    drop_not_null: Vec<String>,
    /// A table property to remove
    #[arg(long, value_name = "NAME")]
    unset_property: Vec<String>,
    #[command(flatten)]
    layout: TableFlags,
}

impl Alter {
    pub fn run(self, session: &Session) -> Result {
        let options = AlterOptions {
            drop_columns: list(&self.drop_column).unwrap_or_default(),
            rename_columns: pairs(self.rename_column),
            add_columns: items(self.add_column),
            widen_columns: pairs(self.widen_column),
            comments: self.comment.into_iter().collect(),
            drop_not_null: list(&self.drop_not_null).unwrap_or_default(),
            unset_properties: self.unset_property,
            table: self.layout.options(),
        };
        let done = session.table(&self.table)?.alter(options).wait()?;
        session.show(&done, |done| format!("{}: {}", done.table, if done.changed { "altered" } else { "no change" }))
    }
}
