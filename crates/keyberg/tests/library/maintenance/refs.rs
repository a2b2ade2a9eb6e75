use keyberg::{ErrorKind, SnapshotChoice, TagOptions};

use super::{NO_UPKEEP, Subject, batch};

#[test]
fn a_batch_that_was_rolled_back_is_loaded_again() {
    let mut subject = Subject::new(0..3, &[]);
    let first = subject.snapshots()[0];
    let load = || subject.table.merge(batch(2..5, 1)).batch_id("w", 5).wait().unwrap();
    let loaded = load().snapshot_id;
    assert_eq!(subject.table.rollback(SnapshotChoice::named(first)).wait().unwrap().previous_snapshot_id, loaded);
    subject.check();
    assert_eq!(load().counts.inserted, 2);
    subject.model.extend((2..5).map(|id| (id, 1)));
    subject.check();
}

#[test]
fn a_rollback_across_merged_index_segments_forgets_the_later_merges() {
    let mut subject = Subject::new(0..30, &[NO_UPKEEP]);
    let (first, model) = (subject.put(0..5, 1), subject.model.clone());
    (2..12).for_each(|value| _ = subject.put((value..40).step_by(4), value));
    assert!(subject.info().index.segments < 8);
    subject.table.rollback(SnapshotChoice::named(first)).wait().unwrap();
    subject.model = model;
    subject.put(3..35, 20);
    subject.check();
}

#[test]
fn a_tag_moves_only_when_told_to_and_can_be_rolled_back_to() {
    let mut subject = Subject::new(0..3, &[]);
    let table = subject.other();
    let tag = |name, replace| table.tag(name, TagOptions { replace, ..TagOptions::default() }).wait();
    tag("good", false).unwrap();
    let (second, model) = (subject.put(0..3, 1), subject.model.clone());
    for refused in ["good", "main", "17", ""] {
        assert_eq!(tag(refused, false).unwrap_err().kind(), ErrorKind::Input, "{refused}");
    }
    assert_eq!(tag("good", true).unwrap().snapshot_id, second);
    subject.put(0..9, 2);
    table.rollback(SnapshotChoice::named("good")).wait().unwrap();
    subject.model = model;
    subject.check();
    assert_eq!(table.rollback(SnapshotChoice::named("other")).wait().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(table.drop_tag("main").wait().unwrap_err().kind(), ErrorKind::Input);
}
