//! Tests of recipes, fingerprints and order codes.
#![cfg(test)]

mod fingerprints;
mod model;
mod profiles;
mod properties;
mod random;
mod ranks;
mod settings;
mod spark;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use keyberg_hash::{Column, Normalize, Recipe};
use sha2::{Digest, Sha256};

fn texts(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

fn columns(arrays: &[ArrayRef]) -> Vec<Column> {
    arrays.iter().cloned().map(Column::from).collect()
}

/// The default text recipe's hash of each row.
fn sha256_rows(columns: &[Column], normalize: Normalize) -> Vec<String> {
    let hashes = Recipe::sha256().hash(columns, normalize, columns[0].values.len()).unwrap();
    hashes.as_string::<i32>().iter().map(|hash| hash.unwrap().to_owned()).collect()
}
