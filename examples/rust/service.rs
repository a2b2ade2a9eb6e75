//! A small service that keeps the latest price of each product in an Iceberg table.
//!
//! `cargo run --example service -- ./warehouse` listens on a free local port and prints it. A client sends lines:
//!
//! - `set apple 120` is answered with `ok` once the price is durable. The prices of all clients share commits.
//! - `get apple` is answered with the price, or with `none`.

use std::sync::Arc;
use std::time::Duration;

use keyberg::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use keyberg::arrow::util::display::array_value_to_string;
use keyberg::stream::{Writer, WriterOptions};
use keyberg::{Merge, Table, Warehouse};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

struct Prices {
    table: Table,
    writer: Writer,
}

impl Prices {
    async fn set(&self, product: &str, cents: i64) -> Result<String> {
        let row = RecordBatch::try_from_iter([
            ("product", Arc::new(StringArray::from(vec![product])) as ArrayRef),
            ("cents", Arc::new(Int64Array::from(vec![cents]))),
        ])?;
        let ack = self.writer.push(row).await?;
        ack.await?;
        Ok("ok".into())
    }

    async fn get(&self, product: &str) -> Result<String> {
        let found = self.table.get([("product", Some(product))]).await?.rows;
        Ok(match found.column_by_name("cents").filter(|cents| !cents.is_empty()) {
            Some(cents) => array_value_to_string(cents, 0)?,
            None => "none".into(),
        })
    }

    async fn answer(&self, request: &str) -> Result<String> {
        match request.split_whitespace().collect::<Vec<_>>()[..] {
            ["set", product, cents] => self.set(product, cents.parse()?).await,
            ["get", product] => self.get(product).await,
            _ => Err("say `set PRODUCT CENTS` or `get PRODUCT`".into()),
        }
    }

    async fn serve(self: Arc<Self>, client: TcpStream) -> Result<()> {
        let (requests, mut answers) = client.into_split();
        let mut requests = BufReader::new(requests).lines();
        while let Some(request) = requests.next_line().await? {
            let answer = self.answer(&request).await.unwrap_or_else(|error| format!("error: {error}"));
            answers.write_all(format!("{answer}\n").as_bytes()).await?;
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let location = std::env::args().nth(1).ok_or("usage: service WAREHOUSE")?;
    let table = Warehouse::open(location).await?.table("shop.prices").await?;
    let options = WriterOptions::default().key(["product"]).commit_every(Duration::from_millis(100));
    let prices = Arc::new(Prices { writer: table.writer(Merge::default(), options).await?, table });

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        tokio::spawn(prices.clone().serve(listener.accept().await?.0));
    }
}
