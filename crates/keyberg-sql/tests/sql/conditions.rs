use std::sync::Arc;

use keyberg::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use keyberg_sql::SqlCondition;

fn passing(text: &str) -> Vec<usize> {
    let rows = RecordBatch::try_from_iter([
        ("op", Arc::new(StringArray::from(vec![Some("d"), Some("X"), None, Some("to go")])) as ArrayRef),
        ("n", Arc::new(Int64Array::from(vec![Some(1), None, Some(3), Some(4)]))),
    ])
    .unwrap();
    let condition = SqlCondition::or_equals(text).unwrap();
    let read: Vec<usize> =
        condition.columns().iter().map(|name| rows.schema().index_of(&name.to_lowercase()).unwrap()).collect();
    condition.evaluate(&rows.project(&read).unwrap()).unwrap().set_indices().collect()
}

#[test]
fn markers_stay_markers_and_the_rest_is_sql() {
    assert_eq!(passing("op=D"), [0]);
    assert_eq!(passing("op=D|x"), [0, 1]);
    assert_eq!(passing("op=to go"), [3]);
    assert_eq!(passing("n=1 or OP is null"), [0, 2]);
    assert_eq!(passing("n <> 1"), [2, 3]);
    assert_eq!(passing("upper(op) IN ('D', 'X') AND coalesce(n, 0) / 2 < 0.5"), [1]);
    assert!(SqlCondition::or_equals("n >").is_err());
    assert!(SqlCondition::or_equals("n IN (SELECT 1)").unwrap_err().to_string().contains("`sql` takes subqueries"));
}
