//! Merges each file that is named on standard input through one table handle, and prints its report.
//!
//! `ls batches/*.parquet | cargo run --example merge_files -- ./warehouse sales.orders`

use keyberg::{Input, Warehouse};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (warehouse, name) = arguments.next().zip(arguments.next()).ok_or("usage: merge_files WAREHOUSE TABLE")?;
    let table = Warehouse::open(warehouse).wait()?.table(&name).wait()?;
    for path in std::io::stdin().lines() {
        println!("{}", serde_json::to_string(&table.merge(Input::files([path?])).wait()?)?);
    }
    Ok(())
}
