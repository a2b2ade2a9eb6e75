//! What the tests share.

use std::ops::Deref;

use keyberg::arrow::array::RecordBatch;
use keyberg::arrow::util::display::{ArrayFormatter, FormatOptions};
use keyberg::{Input, ReadOptions, ScanOptions, Settings, Table, Warehouse};
use keyberg_input::Source;
use tempfile::TempDir;

/// A table that does not exist yet, in a warehouse of its own.
pub struct Fixture {
    pub folder: TempDir,
    pub table: Table,
}

impl Fixture {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let table = open(&folder, Settings::default()).table("test.t").wait().unwrap();
        Self { folder, table }
    }

    /// The same warehouse as another process would see it, with nothing cached.
    pub fn reopen(&self, settings: Settings) -> Warehouse {
        open(&self.folder, settings)
    }
}

fn open(folder: &TempDir, settings: Settings) -> Warehouse {
    Warehouse::open_with(folder.path().to_str().unwrap(), settings).wait().unwrap()
}

impl Deref for Fixture {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

/// A CSV file whose lines are separated by ` / `.
pub fn csv(text: &str) -> Input {
    Source::from_bytes("batch.csv", (text.replace(" / ", "\n") + "\n").into(), &ReadOptions::default()).unwrap().into()
}

/// Each row as its values joined by commas, with NULL as `~`.
pub fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("~");
    let columns: Vec<_> =
        batch.columns().iter().map(|values| ArrayFormatter::try_new(values, &options).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join(",");
    (0..batch.num_rows()).map(line).collect()
}

/// The table's rows as sorted [`lines`] of the columns in a list such as `id,name`.
pub fn rows(table: &Table, columns: &str) -> Vec<String> {
    let options = ScanOptions { columns: Some(columns.split(',').map(Into::into).collect()), ..ScanOptions::default() };
    let mut rows: Vec<_> =
        table.scan(options).wait().unwrap().blocking().flat_map(|batch| lines(&batch.unwrap())).collect();
    rows.sort();
    rows
}
