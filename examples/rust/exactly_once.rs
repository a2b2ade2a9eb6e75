//! Loads a log of numbered messages exactly once, however often it is killed.
//!
//! Run `cargo run --example exactly_once -- ./warehouse 1000`, kill it, and run it again. Each commit stores its rows
//! and the offset of its last message in one atomic step, so the table itself says where to go on.

use std::sync::Arc;
use std::time::Duration;

use keyberg::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use keyberg::stream::{Ack, WriterOptions};
use keyberg::{Merge, Warehouse};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Stands for a log such as a Kafka partition: the same offset always gives the same ten payments.
async fn fetch(offset: u64) -> Result<RecordBatch> {
    tokio::time::sleep(Duration::from_millis(5)).await;
    let ids = Int64Array::from_iter_values((0..10).map(|row| offset as i64 * 10 + row));
    let cents: Int64Array = ids.unary(|id| 100 + id % 7);
    Ok(RecordBatch::try_from_iter([("payment_id", Arc::new(ids) as ArrayRef), ("cents", Arc::new(cents))])?)
}

/// Only now may the log forget a message.
async fn confirm(mut acks: UnboundedReceiver<(u64, Ack)>) -> Result<()> {
    while let Some((offset, ack)) = acks.recv().await {
        ack.await?;
        println!("durable {offset}");
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [location, messages] = &arguments[..] else { return Err("usage: exactly_once WAREHOUSE MESSAGES".into()) };
    let table = Warehouse::open(location).await?.table("shop.payments").await?;
    let options = WriterOptions::default().key(["payment_id"]).name("payments-0");
    let writer = table.writer(Merge::default(), options.commit_every(Duration::from_millis(100))).await?;

    let first = writer.resumed_after().map_or(0, |last| last + 1);
    println!("starting at {first}");
    let (acks, to_confirm) = unbounded_channel();
    let confirming = tokio::spawn(confirm(to_confirm));
    for offset in first..messages.parse()? {
        // This waits only if the writer has fallen behind.
        let ack = writer.push_numbered(offset, fetch(offset).await?).await?;
        acks.send((offset, ack))?;
    }
    let counts = writer.close().await?.counts;
    drop(acks);
    confirming.await??;
    println!("read {} rows, inserted {}", counts.source_rows, counts.inserted);
    Ok(())
}
