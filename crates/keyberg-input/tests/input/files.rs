//! Folders, globs, streams and workbooks.

use std::path::Path;

use keyberg_input::{BadRows, Hints, ReadOptions, Result, Source, infer_schema};

use crate::support::*;

fn write(root: &Path, path: &str, text: &str) {
    std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    std::fs::write(root.join(path), text).unwrap();
}

fn open(root: &Path, pattern: &str) -> Result<Vec<Source>> {
    Source::open(root.join(pattern).to_str().unwrap(), &ReadOptions::default())
}

#[test]
fn folders_and_globs_give_sorted_files_with_their_folder_columns() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    write(root, "up=1/day=2024-01-02/city=__HIVE_DEFAULT_PARTITION__/b.jsonl", "{\"id\":2}");
    write(root, "up=1/day=2024-01-01/city=K%C3%B6ln/a.csv", "id\n1\n");
    write(root, "up=1/day=2024-01-03/city=x/c.csv", "id,day,city\n3,2020-01-01,own\n");
    for skipped in ["_SUCCESS", ".hidden.csv", "_temporary/0/d.csv"] {
        write(root, &format!("up=1/{skipped}"), "id\n9\n");
    }
    for pattern in ["up=1", "up=1/**/*.*", "up=1/day=*"] {
        let sources = open(root, pattern).unwrap();
        let table = infer_schema(&sources, &Hints::default()).unwrap();
        assert_eq!(table.field(1).data_type().to_string(), "Date32");
        let rows = sources.iter().flat_map(|source| lines(&read(source, &table, BadRows::Refuse).unwrap()));
        assert_eq!(rows.collect::<Vec<_>>(), ["1|2024-01-01|Köln", "2|2024-01-02|~", "3|2020-01-01|own"]);
    }
    assert_refused(open(root, "*.parquet"), &["no file"]);
    assert_refused(open(root, "missing.csv"), &["missing.csv"]);
    write(root, "table/metadata/00000.metadata.json", "{}");
    assert_refused(open(root, "table"), &["is a table"]);
}

#[test]
fn a_file_that_changes_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "a.csv", "id\n1\n");
    let sources = open(folder.path(), "a.csv").unwrap();
    write(folder.path(), "a.csv", "id\n1\n2\n");
    assert_refused(load(&sources[0]), &["a.csv", "changed"]);
}

#[test]
fn an_empty_file_has_no_columns_and_no_parts() {
    for (name, bytes) in
        [("a.csv", vec![]), ("a.parquet", vec![]), ("a.jsonl.gz", gzip(b"")), ("a.csv", b"\n\n".into())]
    {
        let input = source(name, bytes);
        assert_eq!((input.columns().len(), input.parts().count()), (0, 0));
    }
}

#[test]
fn a_long_stream_is_spooled_whole() {
    let rows = numbers(0..4_300_000);
    let bytes = std::io::Cursor::new(ipc_file(&[rows]));
    let input = Source::from_reader("stdin", Box::new(bytes), &ReadOptions::default()).unwrap();
    let parts = read(&input, &schema(&["Int64"]), BadRows::Refuse).unwrap();
    let last = &parts[parts.len() - 1];
    assert_eq!(shown(&last.columns[0], last.len - 1), "4299999");
}

#[test]
#[cfg(feature = "xlsx")]
fn a_worksheet_keeps_its_types() {
    let open = |json| source_with("orders.xlsx", include_bytes!("data/orders.xlsx"), json);
    let two_tables = source_with("a.xlsx", include_bytes!("data/two_tables.xlsx"), "{}");
    assert_refused(two_tables, &["--sheet", "\"North\", \"South\""]);
    for sheet in [r#"{"sheet": "2"}"#, r#"{"sheet": "notes"}"#] {
        assert_eq!(load(&open(sheet).unwrap()).unwrap(), ["checked"]);
    }
    let orders = open("{}").unwrap();
    assert_eq!(orders.columns(), ["Order ID", "Amount", "Day", "Updated", "Paid", "Code"]);
    let expected = [
        "1001|0.3000|2024-01-31|2024-01-31T10:15:00|true|007",
        "1002|1234.5000|2024-02-01|2024-02-01T00:00:00|false|~",
    ];
    assert_eq!(load(&orders).unwrap(), expected);
    assert_refused(read_as(&orders, &["Int32", "Decimal128(3, 1)"]), &["orders.xlsx, row 6, column \"Amount\""]);
}
