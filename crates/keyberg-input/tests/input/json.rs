//! JSON Lines.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use keyberg_input::BadRows;

use crate::support::*;

#[test]
fn keys_may_come_in_any_order_or_not_at_all() {
    let text = "{\"a\":1,\"b\":\"x\"}\r\n\n{ \"b\" : \"\\u00e9\\n\", \"a\" : 2 }\n{\"b\":null}\n{}\n{\"a\":3e0}";
    assert_eq!(read_as(&source("stdin", text), &["Int32", "Utf8"]).unwrap(), ["1|x", "2|é\n", "~|~", "~|~", "3|~"]);
}

#[test]
fn broken_lines_are_set_aside() {
    let broken =
        [r#"{"a":1"#, r#"{"a":01}"#, r#"{"a":1,}"#, r#"{"a":1,"a":2}"#, r#"{"a":1}{"a":2}"#, "[1]", r#"{"a":1.}"#];
    let text = format!("{{\"a\":0}}\n{}\n{{\"a\":9}}\n", broken.join("\n"));
    let parts = read(&source("a.jsonl", &text), &schema(&["Int32"]), BadRows::SetAside).unwrap();
    assert_eq!(lines(&parts), ["0", "9"]);
    assert_eq!(rejected(&parts).iter().map(|bad| bad.row.as_str()).collect::<Vec<_>>(), broken);
    assert_refused(load(&source("a.jsonl", text)), &["a.jsonl, line 2", "not a JSON object"]);
    assert_refused(source_with("a.json", "[{\"a\":1}]", "{}"), &["jq -c"]);
    assert_refused(source_with("a.jsonl", "{\"a\":1}\r{\"a\":2}\r", "{}"), &["carriage return alone", "jq -c"]);
    assert_refused(source_with("a.jsonl", "{\"a\":1", "{}"), &["no line is a whole JSON object"]);
}

#[test]
fn the_null_flag_settles_a_string_that_its_refusal_names() {
    let text = "{\"a\":\"n/a\"}\n{\"a\":-1}\n";
    assert_refused(read_as(&source("a.jsonl", text), &["Int32"]), &["line 1", "--null"]);
    let settled = source_with("a.jsonl", text, r#"{"null_text": ["n/a"]}"#).unwrap();
    assert_eq!(read_as(&settled, &["Int32"]).unwrap(), ["~", "-1"]);
}

#[test]
fn a_late_key_is_refused_until_the_columns_are_scanned() {
    let early = format!("{{\"a\":\"{}\"}}\n", "x".repeat(1000)).repeat(1200);
    let input = source("a.jsonl", format!("{early}{{\"a\":\"y\",\"late\":5}}\n"));
    assert_refused(read_as(&input, &["Utf8"]), &["line 1201: the key \"late\""]);
    assert_eq!(input.clone().scan_columns().unwrap(), ["a", "late"]);
    assert_eq!(read_as(&input, &["Utf8", "Int32"]).unwrap()[1200], "y|5");
}

#[test]
fn objects_and_arrays_become_structs_lists_and_maps() {
    let text = "{\"s\":{\"x\":1,\"l\":[{\"y\":\"a\"},null]}}\n{\"s\":null}\n{\"s\":{\"z\":true,\"l\":[]}}\n";
    assert_eq!(load(&source("a.jsonl", text)).unwrap(), ["{x: 1, l: [{y: a}, ], z: }", "~", "{x: , l: [], z: true}"]);
    let keyed: String = (0..600).map(|key| format!("{{\"m\":{{\"k{key}\":{key}}}}}\n")).collect();
    assert!(matches!(infer(&source("a.jsonl", &keyed)).unwrap().field(0).data_type(), DataType::Map(..)));
    assert_eq!(load(&source("a.jsonl", keyed)).unwrap()[599], "{k599: 599}");
    let deep = format!("{{\"a\":{}1{}}}", "[".repeat(5000), "]".repeat(5000));
    assert_refused(load(&source("a.jsonl", deep)), &["nested more than 32"]);
}

#[test]
fn faults_inside_nested_values_name_their_row() {
    let item = Field::new_struct("element", vec![Field::new("n", DataType::Int32, false)], false);
    let table = Schema::new(vec![Field::new("l", DataType::List(Arc::new(item)), true)]);
    let rows = ["[{\"N\":1},{\"n\":2}]", "[{\"n\":\"x\"}]", "[{}]", "null", "[null]", "[{\"n\":1,\"o\":2}]", "7", "[]"];
    let text: String = rows.iter().map(|row| format!("{{\"l\":{row}}}\n")).collect();
    let parts = read(&source("a.jsonl", text), &table, BadRows::SetAside).unwrap();
    assert_eq!(lines(&parts), ["[{n: 1}, {n: 2}]", "~", "[]"]);
    assert_eq!(rejected(&parts).iter().map(|bad| bad.line).collect::<Vec<_>>(), [2, 3, 5, 6, 7]);
}
