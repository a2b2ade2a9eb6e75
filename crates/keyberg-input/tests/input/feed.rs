//! Streams that stay open.

use std::io::{PipeWriter, Write};

use keyberg_input::{BadRows, Feed, ReadOptions};

use crate::support::*;

fn open() -> (Feed, PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    (Feed::new(Box::new(reader), &ReadOptions::default()), writer)
}

#[test]
fn csv_records_are_handed_out_as_they_complete() {
    let (mut feed, mut writer) = open();
    writer.write_all(b"id;note\n1;a\n2;\"b\n").unwrap();
    assert_eq!(load(&feed.next_source().unwrap().unwrap()).unwrap(), ["1|a"]);
    writer.write_all(b"c\"\nx;d").unwrap();
    assert_eq!(load(&feed.next_source().unwrap().unwrap()).unwrap(), ["2|b\nc"]);
    drop(writer);
    assert_refused(read_as(&feed.next_source().unwrap().unwrap(), &["Int32"]), &["stdin, line 5"]);
    assert!(feed.next_source().unwrap().is_none());
}

#[test]
fn json_columns_grow() {
    let (mut feed, mut writer) = open();
    writer.write_all(b"{\"a\":1}\n").unwrap();
    assert_eq!(feed.next_source().unwrap().unwrap().columns(), ["a"]);
    writer.write_all(b"{\"b\":2}\n").unwrap();
    assert_eq!(read_as(&feed.next_source().unwrap().unwrap(), &["Int32", "Int32"]).unwrap(), ["~|2"]);
}

#[test]
fn whole_arrow_batches_come_before_the_error_of_a_cut_one() {
    let (mut feed, mut writer) = open();
    let bytes = ipc_stream(&[numbers(0..2), numbers(2..4), numbers(4..6)]);
    let first = ipc_stream(&[numbers(0..2)]).len() - 8;
    writer.write_all(&bytes[..first]).unwrap();
    assert_eq!(load(&feed.next_source().unwrap().unwrap()).unwrap(), ["0", "1"]);
    writer.write_all(&bytes[first..bytes.len() - 20]).unwrap();
    drop(writer);
    let parts = read(&feed.next_source().unwrap().unwrap(), &schema(&["Int64"]), BadRows::Refuse).unwrap();
    assert_eq!((lines(&parts).len(), parts[0].origin.describe(0).as_str()), (2, "stdin, row 3"));
    assert_refused(feed.next_source(), &["ends early"]);
}
