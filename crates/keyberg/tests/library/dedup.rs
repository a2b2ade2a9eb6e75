//! `dedup`, and its lookback window.

use std::time::Duration;

use keyberg::{Report, Table};
use serde_json::json;

use crate::support::{Fixture, assert_refused, csv, rows};
use crate::tap::Call;

fn events(index: &str) -> Fixture {
    Fixture::declared("id int, day date", json!({"key": ["id"], "properties": {"keyberg.index.enabled": index}}))
}

fn within_a_week(table: &Table, rows: &str) -> Report {
    table.dedup(csv(&format!("id,day / {rows}"))).lookback(Duration::from_secs(7 * 86_400), "day").wait().unwrap()
}

#[test]
fn dedup_changes_no_stored_row_and_merge_drops_no_update() {
    let table = Fixture::keyed("id", "id,v / 1,a");
    let counts = table.dedup(csv("id,v / 1,b / 2,c / 2,d")).wait().unwrap().counts;
    assert_eq!((counts.inserted, counts.duplicates, rows(&table, "v")), (1, 2, vec!["a".into(), "c".into()]));
    assert_eq!(table.merge(csv("id,v / 1,b")).wait().unwrap().counts.updated, 1);
}

#[test]
fn the_window_is_counted_from_each_rows_own_date() {
    let table = events("true");
    within_a_week(&table, "1,2020-03-10");
    let inserted =
        ["03-13", "03-17", "01-01", "03-20"].map(|day| within_a_week(&table, &format!("1,2020-{day}")).counts.inserted);
    assert_eq!(inserted, [0, 0, 0, 1]);
    assert_eq!(table.info().wait().unwrap().lookback.unwrap(), "7days in day");
}

#[test]
fn a_batch_from_last_year_is_replayed_without_effect() {
    let (table, batch) = (events("true"), "1,2020-01-01 / 1,2020-01-05 / 1,2020-01-10 / 2,2020-01-02");
    assert_eq!(within_a_week(&table, batch).counts.inserted, 3);
    within_a_week(&table, "3,2021-06-01");
    assert_eq!(within_a_week(&table, batch).snapshot_id, None);
}

#[test]
fn a_null_date_on_either_side_is_inside_the_window() {
    let table = events("true");
    within_a_week(&table, "1, / 2,1990-01-01");
    assert_eq!(within_a_week(&table, "1,2030-01-01 / 2,").counts.inserted, 0);
}

#[test]
fn files_and_segments_wholly_before_the_window_are_not_opened() {
    for (index, segments) in [("true", 1), ("false", 0)] {
        let table = events(index);
        within_a_week(&table, "1,2020-03-10");
        let old = table.files_on_disk(".parquet").remove(0);
        within_a_week(&table, "2,2020-03-19");
        let (watched, log) = table.watched();
        let report = within_a_week(&watched, "1,2020-03-20 / 2,2020-03-20");
        assert_eq!((report.counts.inserted, report.pruning.files_pruned_by_window), (1, 1));
        assert_eq!((report.pruning.segments_skipped, report.pruning.segments_probed), (segments, segments));
        assert!(!log.data_files(Call::Read).contains(&old));
    }
}

#[test]
fn a_window_needs_a_date_column() {
    let table = Fixture::keyed("id", "id,v / 1,a");
    assert_refused(table.dedup(csv("id,v / 2,b")).lookback(Duration::ZERO, "v").wait(), &["v", "date"]);
}

#[test]
fn a_window_of_minutes_on_a_date_column_is_refused() {
    let table = events("true");
    let minute = table.dedup(csv("id,day / 1,2020-03-10")).lookback(Duration::from_secs(60), "day");
    assert_refused(minute.wait(), &["day holds dates", "30d"]);
}
