use keyberg::Settings;

use crate::support::{Fixture, csv, rows};

#[tokio::test]
async fn a_merge_is_awaited_and_seen_by_another_process() {
    let table = Fixture::new();
    table.merge(csv("id,city / 1,Oslo / 2,Lima")).key(["id"]).await.unwrap();
    let report = table.merge(csv("id,city / 2,Quito / 3,")).await.unwrap();
    assert_eq!((report.counts.inserted, report.counts.updated), (1, 1));
    let other = table.reopen(Settings::default()).table("test.t").await.unwrap();
    assert_eq!(rows(&other, "id,city"), ["1,Oslo", "2,Quito", "3,~"]);
}
