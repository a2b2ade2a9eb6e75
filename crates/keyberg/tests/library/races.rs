//! Writers that lose a race, or the reply to their commit.

use std::sync::atomic::{AtomicBool, Ordering};

use keyberg::arrow::array::{ArrayRef, Int32Array, RecordBatch, RecordBatchIterator, StringArray};
use keyberg::{ErrorKind, Input, Table};
use serde_json::json;

use crate::engine::named_files;
use crate::support::{Fixture, assert_refused, csv, options, rows};
use crate::tap::Call;

fn merging(text: &'static str) -> impl FnOnce(&Table) + Send {
    move |table| _ = table.merge(csv(text)).key(["id"]).wait().unwrap()
}

#[test]
fn two_writers_that_insert_one_key_into_different_partitions_leave_one_row() {
    let table = Fixture::declared("id int, region string", json!({"key": ["id"], "partition_by": ["region"]}));
    let report = table.outrun(merging("id,region / 9,east")).0.merge(csv("id,region / 9,west")).wait().unwrap();
    assert_eq!((report.attempts, report.counts.updated), (2, 1));
    assert_eq!(rows(&table, "id,region"), ["9,west"]);
}

#[test]
fn a_merge_that_races_a_compaction_does_not_bring_the_old_row_back() {
    let table = Fixture::keyed("id", "id,v / 1,old / 2,kept");
    let engine = table.engine();
    assert_eq!(table.outrun(move |_| engine.compact()).0.merge(csv("id,v / 1,new")).wait().unwrap().attempts, 2);
    assert_eq!(rows(&table, "id,v"), ["1,new", "2,kept"]);
}

#[test]
fn a_merge_that_races_a_rollback_sees_the_rows_that_came_back() {
    let table = Fixture::keyed("id", "id,v / 1,a / 2,a");
    let (engine, first) = (table.engine(), table.engine().snapshot().unwrap());
    merging("id,v / 1,b")(&table);
    table.outrun(move |_| engine.roll_back(first)).0.merge(csv("id,v / 1,c")).wait().unwrap();
    assert_eq!(rows(&table, "id,v"), ["1,c", "2,a"]);
}

#[test]
fn after_a_lost_race_data_files_are_kept_and_only_new_files_are_searched() {
    let table =
        Fixture::declared("id int, v string", json!({"key": ["id"], "properties": {"keyberg.index.enabled": "false"}}));
    merging("id,v / 1,a / 9,a")(&table);
    let old = table.files_on_disk(".parquet");
    let (loser, log) = table.outrun(merging("id,v / 0,b / 8,b"));
    assert_eq!(loser.merge(csv("id,v / 1,c / 5,c")).wait().unwrap().attempts, 2);
    assert_eq!(log.data_files(Call::Create), [""; 0]);
    assert!(matches!(&log.data_files(Call::Read)[..], [rivals] if !old.contains(rivals)));
    assert_eq!(rows(&table, "id,v"), ["0,b", "1,c", "5,c", "8,b", "9,a"]);
    let named = named_files(&table.engine().view());
    assert!(table.files_on_disk(".parquet").iter().all(|file| named.contains(file)), "the lost attempt leaves no file");
}

#[test]
fn a_batch_of_many_slices_keeps_its_data_files_too() {
    let mut table = Fixture::keyed("id", "id,v / 1,a");
    table.tapped_memory = 16 << 20;
    let batch: String = (0..40_000).map(|id| format!(" / {id},c")).collect();
    let (loser, log) = table.outrun(merging("id,v / 1,b / -1,b"));
    let report = loser.merge(csv(&format!("id,v{batch}"))).wait().unwrap();
    assert_eq!((report.attempts, report.counts.inserted, report.counts.updated), (2, 39_999, 1));
    assert_eq!(log.data_files(Call::Create), [""; 0]);
    assert_eq!(table.info().wait().unwrap().rows, 40_001);
}

#[test]
fn a_stream_is_replayed_after_losing_the_race_to_create_the_table() {
    let stream = || {
        let columns: [(_, ArrayRef); 2] = [
            ("v", std::sync::Arc::new(StringArray::from(vec!["x", "y"]))),
            ("id", std::sync::Arc::new(Int32Array::from(vec![1, 2]))),
        ];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        Input::stream(RecordBatchIterator::new([Ok(batch.slice(0, 1)), Ok(batch.slice(1, 1))], batch.schema()))
    };
    let table = Fixture::new();
    let report = table.outrun(merging("id,v / 2,a / 3,a")).0.merge(stream()).key(["id"]).wait().unwrap();
    assert_eq!((report.created, report.counts.inserted, report.counts.updated), (false, 1, 1));
    assert_eq!(rows(&table, "id,v"), ["1,x", "2,y", "3,a"]);
    let other = Fixture::new();
    let (loser, _) = other.outrun(merging("id,v / 2,a"));
    assert_refused(loser.merge(stream()).key(["v"]).wait(), &["different key definition"]);
}

#[test]
fn two_writers_that_add_different_columns_keep_both() {
    let table = Fixture::keyed("id", "id / 1");
    let (loser, _) = table.outrun(|table| _ = table.merge(csv("id,a / 1,x")).evolve_schema().wait().unwrap());
    loser.merge(csv("id,b / 1,y")).evolve_schema().partial().wait().unwrap();
    assert_eq!(rows(&table, "id,a,b"), ["1,x,y"]);
}

#[test]
fn two_writers_with_one_batch_id_apply_it_once() {
    let table = Fixture::keyed("id", "id,v / 1,a");
    let (loser, _) = table.outrun(|table| _ = table.merge(csv("id,v / 1,first")).batch_id("w", 1).wait().unwrap());
    assert!(loser.merge(csv("id,v / 1,second")).batch_id("w", 1).wait().unwrap().already_loaded);
    assert_eq!(rows(&table, "v"), ["first"]);
}

#[test]
fn a_writer_gives_up_as_the_tables_retry_properties_say() {
    let table = Fixture::keyed("id", "id,v / 1,a");
    table.alter(options(json!({"properties": {"commit.retry.num-retries": "0"}}))).wait().unwrap();
    let outcome = table.outrun(merging("id,v / 2,b")).0.merge(csv("id,v / 3,c")).wait();
    assert_eq!((outcome.unwrap_err().kind(), rows(&table, "id").len()), (ErrorKind::Conflict, 2));
}

/// A writer whose first commit goes through, after which `meanwhile` happens and the reply is lost.
fn unanswered(table: &Fixture, meanwhile: impl Fn() + Send + Sync + 'static) -> Table {
    let is_first = AtomicBool::new(true);
    table.tapped(move |call, _| {
        let is_lost = call == Call::Committed && is_first.swap(false, Ordering::Relaxed);
        is_lost.then(|| std::thread::scope(|scope| _ = scope.spawn(&meanwhile))).is_none()
    })
}

#[test]
fn a_commit_whose_reply_is_lost_is_applied_once_and_keeps_its_files() {
    let table = Fixture::keyed("id", "id,v / 1,a / 2,a");
    let rival = table.table.clone();
    let report = unanswered(&table, move || merging("id,v / 1,later")(&rival)).merge(csv("id,v / 1,b / 3,b")).wait();
    assert_eq!(report.unwrap().snapshot_id, Some(table.history().wait().unwrap()[1].snapshot_id));
    assert_eq!(rows(&table, "id,v"), ["1,later", "2,a", "3,b"]);
}

#[test]
fn a_commit_that_expired_before_it_was_asked_about_is_not_made_again() {
    let table = Fixture::keyed("id", "id,v / 1,a");
    let (rival, engine) = (table.table.clone(), table.engine());
    let writer = unanswered(&table, move || {
        merging("id,v / 1,later")(&rival);
        engine.expire();
    });
    assert_eq!(writer.merge(csv("id,v / 1,b")).wait().unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(rows(&table, "id,v"), ["1,later"]);
}

#[test]
fn a_merge_whose_snapshot_expires_under_it_starts_again() {
    let table = Fixture::keyed("id", "id,v / 1,a");
    let (rival, is_first) = (table.table.clone(), AtomicBool::new(true));
    let reader = table.tapped(move |call, location| {
        if call == Call::Read && location.contains("/snap-") && is_first.swap(false, Ordering::Relaxed) {
            merging("id,v / 2,b")(&rival);
            std::fs::remove_file(location).unwrap();
        }
        true
    });
    assert_eq!(reader.merge(csv("id,v / 1,c")).wait().unwrap().attempts, 2);
    assert_eq!(rows(&table, "id,v"), ["1,c", "2,b"]);
}
