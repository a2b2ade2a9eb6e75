//! Widening a value column leaves stored hashes as they are, and right.

use std::sync::Arc;

use keyberg::arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use serde_json::json;

use super::{Stranger, assert_sound, check, faults};
use crate::support::{Fixture, assert_refused, csv, options, rows};

fn widen(table: &Fixture, column: &str, kind: &str) {
    table.alter(options(json!({"widen_columns": {column: kind}}))).wait().unwrap();
}

#[test]
fn hashes_from_before_a_widening_stay_right_until_rekey_renews_them() {
    for (recipe, narrow, wide, value) in [
        ("sha256", "float", "double", "0.1"),
        ("xxhash64", "int", "long", "7"),
        ("xxhash64", "decimal(18,2)", "decimal(30,2)", "7.25"),
    ] {
        let columns = format!("id int, a {narrow}, b {narrow}");
        let table = Fixture::declared(&columns, json!({"key": ["id"], "diff_hash": recipe}));
        let load = |id: u8| table.merge(csv(&format!("id,a,b / {id},{value},{value}"))).wait().unwrap();
        load(1);
        widen(&table, "a", wide);
        load(2);
        widen(&table, "b", wide);
        load(3);
        let stored = rows(&table, "id,hash_diff");
        table.compact(options(json!({}))).wait().unwrap();
        assert_sound(&table);
        let exported: Vec<_> = table.scan(Default::default()).wait().unwrap().blocking().map(Result::unwrap).collect();
        assert_eq!(table.merge(exported).wait().unwrap().counts.unchanged, 3);
        assert_eq!(rows(&table, "id,hash_diff"), stored);
        assert_eq!(table.rekey(options(json!({}))).wait().unwrap().files_rewritten, 1);
        assert_ne!(rows(&table, "id,hash_diff"), stored);
        assert_sound(&table);
    }
}

#[test]
fn a_merge_may_widen_columns_and_their_members() {
    let table = Fixture::declared("id string, v float", json!({"key": ["id"]}));
    table.merge(csv("id,v / a,0.1")).wait().unwrap();
    let (id, v) = (Arc::new(StringArray::from(vec!["b"])) as ArrayRef, Arc::new(Float64Array::from(vec![0.1])));
    table.merge(RecordBatch::try_from_iter([("id", id), ("v", v)]).unwrap()).evolve_schema().wait().unwrap();
    assert_eq!(rows(&table, "v"), ["0.1", "0.10000000149011612"]);
    assert_sound(&table);

    let (table, read) = (Fixture::new(), keyberg::ReadOptions::default());
    for line in [r#"{"id": 1, "v": [{"x": 1}]}"#, r#"{"id": 2, "v": [{"x": 1, "y": 2}]}"#] {
        let source = keyberg_input::Source::from_bytes("a.jsonl", line.into(), &read).unwrap();
        table.merge(source).key(["id"]).evolve_schema().wait().unwrap();
    }
    assert_eq!(rows(&table, "v"), ["[{x: 1, y: 2}]", "[{x: 1, y: ~}]"]);
    assert_sound(&table);
}

#[test]
fn an_old_hash_does_not_pass_for_a_value_that_the_old_type_could_not_hold() {
    let table = Fixture::declared("id int, v float", json!({"key": ["id"], "key_hash": "none"}));
    table.merge(csv("id,v / 1,0.1")).wait().unwrap();
    widen(&table, "v", "double");
    Stranger::at(&table).append(&format!("2,0.100000001,{}", rows(&table, "hash_diff")[0]));
    assert_eq!(faults(&check(&table)), [("wrong_hashes", 1)]);
}

#[test]
fn a_dimensions_start_is_not_widened_alone() {
    let table = Fixture::new();
    let write = table.scd2(csv("id,t / 1,5")).with_options(options(json!({"key": ["id"], "types": {"t": "int"}})));
    write.valid_from("t").wait().unwrap();
    assert_refused(table.alter(options(json!({"widen_columns": {"valid_from": "long"}}))).wait(), &["would break"]);
}
