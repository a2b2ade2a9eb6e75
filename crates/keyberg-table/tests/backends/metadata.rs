//! The metadata model, judged by the `iceberg` crate's own reader.

use std::io::Write;

use iceberg::spec::{
    NullOrder, SnapshotReference, SnapshotRetention, SortDirection, SortField, SortOrder, TableMetadata, Transform,
    UnboundPartitionSpec,
};
use keyberg_table::ErrorKind;
use keyberg_table::metadata::{Metadata, Update};
use serde_json::{Value, json};

use crate::fixtures::{append, empty_table, lineage, schema, set_main, set_property};

fn as_json(metadata: &Metadata) -> Value {
    serde_json::from_slice(&metadata.to_json()).unwrap()
}

fn from_json(document: &Value) -> keyberg_table::Result<Metadata> {
    Metadata::parse(&serde_json::to_vec(document).unwrap())
}

/// Applies the updates, and checks that both we and the `iceberg` crate read the result.
fn after(metadata: &Metadata, updates: &[Update]) -> Metadata {
    let file = metadata.apply(updates).unwrap().to_json();
    let (ours, theirs) = (Metadata::parse(&file).unwrap(), serde_json::from_slice::<TableMetadata>(&file).unwrap());
    assert_eq!(ours.to_json(), file);
    assert_eq!(theirs.current_snapshot_id(), lineage(&ours).first().copied());
    assert_eq!((theirs.current_schema(), theirs.default_partition_spec()), (ours.schema(), ours.spec()));
    ours
}

fn with_snapshots(format_version: u8, count: i64) -> Metadata {
    let mut empty = as_json(&empty_table(format_version));
    empty["location"] = "/t".into();
    (1..=count).fold(from_json(&empty).unwrap(), |metadata, id| after(&metadata, &append(&metadata, id)))
}

fn logged(metadata: &Metadata) -> Vec<i64> {
    metadata.snapshot_log().iter().map(|entry| entry.snapshot_id).collect()
}

pub fn partitioned_by(columns: &[i32]) -> Update {
    let add = |spec: iceberg::spec::UnboundPartitionSpecBuilder, id: &i32| {
        spec.add_partition_field(*id, format!("b{id}"), Transform::Bucket(4)).unwrap()
    };
    Update::SetSpec(columns.iter().fold(UnboundPartitionSpec::builder(), add).build())
}

pub fn sorted_by(source_id: i32) -> Update {
    let (direction, null_order) = (SortDirection::Ascending, NullOrder::First);
    let fields = vec![SortField { source_id, transform: Transform::Identity, direction, null_order }];
    Update::SetSortOrder(SortOrder { order_id: 0, fields })
}

#[test]
fn a_new_table_keeps_its_field_ids() {
    let metadata =
        Metadata::new(schema(&[7, 3]), Default::default(), SortOrder::unsorted_order(), "/t", 2, []).unwrap();
    let metadata = after(&metadata, &[]);
    assert_eq!((metadata.schema().field_id_by_name("c7"), metadata.last_column_id()), (Some(7), 7));
}

#[test]
fn snapshots_advance_the_sequence_and_the_row_ids() {
    let metadata = with_snapshots(3, 3);
    assert_eq!((lineage(&metadata), logged(&metadata)), (vec![3, 2, 1], vec![1, 2, 3]));
    assert_eq!((metadata.last_sequence_number(), metadata.next_row_id()), (3, 30));
    let details = metadata.snapshot(2).unwrap().details().unwrap();
    assert_eq!((details.first_row_id, details.summary["operation"].as_str()), (Some(10), "append"));
    assert_eq!(logged(&after(&metadata, &[set_main(1)])), [1, 2, 3, 1]);
}

#[test]
fn time_never_goes_backwards() {
    let (mut document, future) = (as_json(&with_snapshots(2, 1)), 9_000_000_000_000_i64);
    (document["last-updated-ms"], document["snapshot-log"][0]["timestamp-ms"]) = (future.into(), future.into());
    let skewed = from_json(&document).unwrap();
    let next = after(&skewed, &append(&skewed, 2));
    assert_eq!((next.last_updated_ms(), next.snapshot_log()[1].timestamp_ms), (future, future));
}

#[test]
fn removed_snapshots_take_their_tags_statistics_and_earlier_log() {
    let mut document = as_json(&with_snapshots(2, 4));
    let file = |id| json!({"snapshot-id": id, "statistics-path": format!("/s{id}"), "file-size-in-bytes": 1});
    document["partition-statistics"] = json!([file(2), file(3)]);
    let reference = SnapshotReference::new(2, SnapshotRetention::Tag { max_ref_age_ms: None });
    let updates = [Update::SetRef { name: "old".into(), reference }, Update::RemoveSnapshots(vec![2])];
    let metadata = after(&from_json(&document).unwrap(), &updates);
    assert_eq!((lineage(&metadata), logged(&metadata), metadata.refs().len()), (vec![4, 3], vec![3, 4], 1));
    assert_eq!(metadata.statistics_files().collect::<Vec<_>>(), [(3, "/s3")]);
}

#[test]
fn equal_schemas_specs_and_orders_are_reused() {
    let updates = [Update::SetSchema(schema(&[1, 2, 5])), partitioned_by(&[1]), partitioned_by(&[5, 1]), sorted_by(2)];
    let changed = after(&with_snapshots(2, 0), &updates);
    let ids = |m: &Metadata| (m.schema().schema_id(), m.spec().spec_id(), m.sort_order().order_id, m.last_column_id());
    assert_eq!(ids(&changed), (1, 2, 1, 5));
    assert_eq!(changed.spec().fields().iter().map(|field| field.field_id).collect::<Vec<_>>(), [1001, 1000]);
    let back = after(&changed, &[partitioned_by(&[1]), Update::SetSchema(schema(&[1, 2])), sorted_by(2)]);
    assert_eq!((ids(&back), back.schemas().count(), back.last_partition_id()), ((0, 1, 1, 5), 2, 1001));
}

#[test]
fn updates_that_would_break_a_table_are_refused() {
    let (metadata, older) = (after(&with_snapshots(3, 2), &[partitioned_by(&[2])]), with_snapshots(3, 1));
    let refusals = [
        (append(&metadata, 2), "has it already"),
        (append(&older, 9), "sequence number is taken"),
        (append(&with_snapshots(2, 2), 9), "unused row ids"),
        (vec![set_main(9)], "no snapshot 9"),
        (vec![Update::UpgradeFormat(2)], "only rises"),
        (vec![Update::SetSchema(schema(&[1]))], "partitioned or sorted by it"),
        (vec![set_property("format-version", "3")], "upgrade the format"),
    ];
    for (updates, reason) in refusals {
        let error = metadata.apply(&updates).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn unknown_fields_survive_a_commit() {
    let mut document = as_json(&with_snapshots(2, 2));
    let places = ["", "/snapshots/1", "/schemas/0/fields/0", "/partition-specs/0", "/sort-orders/0"];
    for place in places {
        document.pointer_mut(place).unwrap()["future"] = json!({"a": [1]});
    }
    let metadata = from_json(&document).unwrap();
    let written = as_json(&after(&metadata, &append(&metadata, 3)));
    assert!(places.iter().all(|place| written.pointer(place).unwrap()["future"] == json!({"a": [1]})));
}

#[test]
fn a_gzipped_v1_table_is_read_and_upgraded() {
    let document = json!({
        "format-version": 1, "location": "/t", "last-updated-ms": 5, "last-column-id": 1, "current-snapshot-id": 8,
        "schema": {"type": "struct", "fields": [{"id": 1, "name": "a", "required": false, "type": "int"}]},
        "partition-spec": [{"name": "a", "transform": "identity", "source-id": 1}],
        "snapshots": [{"snapshot-id": 8, "timestamp-ms": 5, "manifest-list": "/m", "summary": {"operation": "append"}}],
    });
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(document.to_string().as_bytes()).unwrap();
    let old = Metadata::parse(&gzip.finish().unwrap()).unwrap();
    assert_eq!(old.apply(&append(&old, 9)).unwrap_err().kind(), ErrorKind::Unsupported);
    let upgraded = after(&old, &[Update::UpgradeFormat(2)]);
    assert_eq!((lineage(&after(&upgraded, &append(&upgraded, 9))), upgraded.last_partition_id()), (vec![9, 8], 1000));
}

#[test]
fn files_that_we_cannot_trust_are_refused_by_name() {
    let changes = [
        ("/format-version", json!(4), ErrorKind::Unsupported, "format v4"),
        ("/schemas/0/fields/1/type", json!("hologram"), ErrorKind::Unsupported, "\"c2\" of type \"hologram\""),
        ("/snapshots", json!([]), ErrorKind::Corrupt, "missing snapshot 1"),
        ("/snapshots/0/snapshot-id", json!("x"), ErrorKind::Corrupt, "snapshot cannot be read"),
        ("/current-schema-id", json!(9), ErrorKind::Corrupt, "current-schema-id"),
    ];
    for (place, value, kind, reason) in changes {
        let mut document = as_json(&with_snapshots(2, 1));
        *document.pointer_mut(place).unwrap() = value;
        let error = from_json(&document).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(reason), "{error}");
    }
    let file = with_snapshots(2, 1).to_json();
    assert!((0..file.len()).all(|length| Metadata::parse(&file[..length]).is_err()));
}
