//! Avro's container format, around records that `serde_avro_fast` encodes.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::Schema;
use serde_avro_fast::de::DeserializerState;
use serde_avro_fast::ser::SerializerConfig;
use serde_bytes::Bytes;

use crate::{Cache, Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
const HEADER: &str = r#"{"type":"map","values":"bytes"}"#;
const BLOCK: &str =
    r#"{"type":"record","name":"block","fields":[{"name":"count","type":"long"},{"name":"data","type":"bytes"}]}"#;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Serialize, serde::Deserialize)]
struct Block<'a> {
    count: i64,
    #[serde(borrow)]
    data: &'a Bytes,
}

/// Parsing a schema takes longer than reading a small manifest, and a table's manifests share theirs.
fn schema(cache: &Cache, json: &str) -> Result<Arc<Schema>> {
    cache.get_or_load(json, 0, || {
        // Without logical types, decimals and dates arrive as the bytes and integers that they are stored as.
        let parsed = json.replace("\"logicalType\"", "\"ignoredType\"").parse::<Schema>();
        Ok((parsed.map_err(|cause| Error::corrupt("bad Avro schema").because(cause))?, 4 * json.len()))
    })
}

/// Decodes one value from the front of `input`.
fn take<'a, T: serde::Deserialize<'a>>(input: &mut &'a [u8], schema: &Schema) -> Result<T, Failure> {
    let mut state = DeserializerState::from_slice(input, schema);
    let value = T::deserialize(state.deserializer())?;
    let left = std::io::BufRead::fill_buf(&mut state.into_reader())?.len();
    *input = &input[input.len() - left..];
    Ok(value)
}

/// Every record of a file.
pub(super) fn read<T: DeserializeOwned>(cache: &Cache, location: &str, file: &[u8]) -> Result<Vec<T>> {
    read_records(cache, file).map_err(|cause| Error::corrupt(format!("cannot read {location}")).because(cause))
}

fn read_records<T: DeserializeOwned>(cache: &Cache, file: &[u8]) -> Result<Vec<T>, Failure> {
    let mut input = file.strip_prefix(MAGIC).ok_or("it is not an Avro file")?;
    let header: BTreeMap<&str, &Bytes> = take(&mut input, &*schema(cache, HEADER)?)?;
    let record = schema(cache, std::str::from_utf8(header.get("avro.schema").ok_or("it has no schema")?)?)?;
    let codec = header.get("avro.codec").map_or(&b"null"[..], |codec| codec);
    let (marker, mut input) = input.split_at_checked(16).ok_or("it is cut short")?;
    let (block_schema, mut records) = (schema(cache, BLOCK)?, Vec::new());
    while !input.is_empty() {
        let block: Block = take(&mut input, &block_schema)?;
        input = input.strip_prefix(marker).ok_or("it is cut short")?;
        let data = decompress(codec, block.data)?;
        let mut state = DeserializerState::from_slice(&data, &record);
        for _ in 0..block.count {
            records.push(T::deserialize(state.deserializer())?);
        }
    }
    Ok(records)
}

fn decompress(codec: &[u8], data: &[u8]) -> Result<Vec<u8>, Failure> {
    Ok(match codec {
        b"null" => data.to_vec(),
        b"deflate" => {
            let mut plain = Vec::with_capacity(data.len() * 4);
            flate2::bufread::DeflateDecoder::new(data).read_to_end(&mut plain)?;
            plain
        }
        b"zstandard" => zstd::decode_all(data)?,
        b"snappy" => snap::raw::Decoder::new().decompress_vec(&data[..data.len().saturating_sub(4)])?,
        other => return Err(format!("keyberg lacks the Avro codec {}", String::from_utf8_lossy(other)).into()),
    })
}

/// A file of these records, with `properties` in its header.
///
/// Of the two `schemas`, the first is declared and the second has the field names that the records use.
pub(super) fn write<T: Serialize>(
    cache: &Cache,
    schemas: [&str; 2],
    properties: &[(&str, String)],
    records: impl Iterator<Item = T>,
) -> Result<bytes::Bytes> {
    let encoded = write_records(cache, schemas, properties, records);
    Ok(encoded.map_err(|cause| Error::unsupported("cannot encode a manifest").because(cause))?.into())
}

fn write_records<T: Serialize>(
    cache: &Cache,
    [declared, encoding]: [&str; 2],
    properties: &[(&str, String)],
    records: impl Iterator<Item = T>,
) -> Result<Vec<u8>, Failure> {
    let record = schema(cache, encoding)?;
    let (mut config, mut data, mut count) = (SerializerConfig::new(&record), Vec::new(), 0);
    for value in records {
        data = serde_avro_fast::to_datum(&value, data, &mut config)?;
        count += 1;
    }
    // Inflating takes longer than reading a small manifest whole.
    const WORTH_COMPRESSING: usize = 256 << 10;
    let codec = if data.len() < WORTH_COMPRESSING { "null" } else { "deflate" };
    if codec == "deflate" {
        let mut packed = Vec::new();
        flate2::bufread::DeflateEncoder::new(data.as_slice(), flate2::Compression::fast()).read_to_end(&mut packed)?;
        data = packed;
    }
    let standard = [("avro.schema", declared), ("avro.codec", codec)];
    let header = properties.iter().map(|(name, value)| (*name, value.as_str())).chain(standard);
    let header: BTreeMap<_, _> = header.map(|(name, value)| (name, Bytes::new(value.as_bytes()))).collect();
    let marker = uuid::Uuid::new_v4();
    let mut file =
        serde_avro_fast::to_datum(&header, MAGIC.to_vec(), &mut SerializerConfig::new(&*schema(cache, HEADER)?))?;
    file.extend(marker.as_bytes());
    if count > 0 {
        let block = Block { count, data: Bytes::new(&data) };
        file = serde_avro_fast::to_datum(&block, file, &mut SerializerConfig::new(&*schema(cache, BLOCK)?))?;
        file.extend(marker.as_bytes());
    }
    Ok(file)
}
