//! The salt plan.

use std::sync::Arc;

use keyberg::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringViewArray};
use keyberg::skew::SaltPlan;
use serde_json::{Value, json};

fn plan(hot_keys: Value, salt: Value) -> SaltPlan {
    let key = json!([{"name": "store", "type": "int"}, {"name": "till", "type": "string"}]);
    serde_json::from_value(json!({"key": key, "hot_keys": hot_keys, "factor": 4, "salt": salt})).unwrap()
}

fn sales() -> RecordBatch {
    let stores = Int64Array::from(vec![Some(7), Some(7), None, Some(1 << 40), Some(7)]);
    let tills = StringViewArray::from(vec![Some("a"), None, Some("a"), Some("a"), Some("a")]);
    let ids = Int32Array::from(vec![1, 2, 3, 4, 5]);
    let columns: [(_, ArrayRef); 3] = [("store", Arc::new(stores)), ("till", Arc::new(tills)), ("id", Arc::new(ids))];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn only_hot_keys_are_salted_and_replicated_and_null_is_a_value() {
    let plan = plan(json!([["7", "a"], [null, "a"]]), json!("round_robin"));
    assert_eq!(plan.salts(&sales(), 1).unwrap().values(), &[1, 0, 3, 0, 1]);
    assert_eq!(plan.copies(&sales().columns()[..2]).unwrap().values(), &[4, 1, 4, 1, 4]);
}

#[test]
fn a_hashed_salt_is_sparks_pmod_of_hash() {
    // Spark's hash(1) to hash(5) are -559580957, 1765031574, -1823081949, -397064898 and 1023896466.
    let plan = plan(Value::Null, json!({"hash": "id"}));
    assert_eq!(plan.salts(&sales(), 99).unwrap().values(), &[3, 2, 3, 2, 2]);
    assert_eq!(plan.copies(&sales().columns()[..2]).unwrap().values(), &[4; 5]);
}

#[test]
fn a_plan_that_does_not_fit_the_rows_is_refused() {
    let refusal = |plan: SaltPlan| plan.salts(&sales(), 0).unwrap_err().to_string();
    assert!(refusal(plan(json!([["7"]]), json!("round_robin"))).contains("needs 2 values"));
    assert!(refusal(plan(json!([["x", "a"]]), json!("round_robin"))).contains("store"));
    assert!(refusal(plan(Value::Null, json!({"hash": "nope"}))).contains("needs column 'nope'"));
}
