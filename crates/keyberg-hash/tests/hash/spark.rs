//! Agreement with the results that `vectors/generate.py` recorded from Spark.

use std::iter::Peekable;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, FixedSizeBinaryArray, Float32Array, Float64Array, LargeBinaryArray, StructArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use keyberg_hash::{Column, Normalize, murmur3, xxhash64};
use serde::Deserialize;

use crate::{columns, sha256, sha256_rows, texts, unhex};

const SWEEP_SIZE: u64 = 20_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Vector {
    types: Vec<String>,
    values: Vec<Option<String>>,
    xxhash64: i64,
    murmur3: i32,
    text_hex: String,
    sha256: String,
    sha256_trim_upper: String,
    sha256_lower: String,
}

fn parse_type<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> DataType {
    let name = words.next().unwrap();
    let mut field = |name: &str, nullable| Field::new(name, parse_type(words), nullable);
    let data_type = match name {
        "array" => DataType::List(field("element", true).into()),
        "map" => {
            Field::new_map("", "entries", field("key", false), field("value", true), false, true).data_type().clone()
        }
        "struct" => {
            let mut fields = Vec::new();
            while let Some(name) = words.next_if(|word| *word != ">") {
                fields.push(Field::new(name, parse_type(words), true));
            }
            DataType::Struct(fields.into())
        }
        "decimal" => {
            DataType::Decimal128(words.next().unwrap().parse().unwrap(), words.next().unwrap().parse().unwrap())
        }
        "tinyint" | "smallint" | "int" => DataType::Int32,
        "bigint" => DataType::Int64,
        "boolean" => DataType::Boolean,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "timestamp" => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "string" => DataType::Utf8,
        "binary" => DataType::LargeBinary,
        other => panic!("unknown type {other}"),
    };
    if data_type.is_nested() {
        assert_eq!(words.next(), Some(">"));
    }
    data_type
}

fn parse_value(spark_type: &str, value: Option<&str>) -> ArrayRef {
    let spaced = spark_type.replace('>', " > ").replace(['<', ',', ':', '(', ')'], " ");
    let data_type = parse_type(&mut spaced.split_whitespace().peekable());
    let Some(value) = value else { return new_null_array(&data_type, 1) };
    if data_type == DataType::LargeBinary {
        return Arc::new(LargeBinaryArray::from_vec(vec![&unhex(value)]));
    }
    if !data_type.is_nested() {
        return cast(&texts(&[Some(value)]), &data_type).unwrap();
    }
    let reader = arrow::json::ReaderBuilder::new(Schema::new(vec![Field::new("v", data_type, true)]).into());
    reader.build(format!("{{\"v\": {value}}}").as_bytes()).unwrap().next().unwrap().unwrap().column(0).clone()
}

#[test]
fn every_vector_matches() {
    let lines = include_str!("../vectors/spark-hashes.jsonl").lines();
    assert!(lines.clone().count() > 150);
    for line in lines {
        let vector: Vector = serde_json::from_str(line).unwrap();
        let values = vector.types.iter().zip(&vector.values);
        let row: Vec<Column> = values.map(|(name, value)| parse_value(name, value.as_deref()).into()).collect();
        assert_eq!(xxhash64(&row, 1).unwrap().value(0), vector.xxhash64, "{line}");
        assert_eq!(murmur3(&row, 1).unwrap().value(0), vector.murmur3, "{line}");
        for (normalize, expected) in [
            ("none", sha256(unhex(&vector.text_hex))),
            ("none", vector.sha256),
            ("trim,upper", vector.sha256_trim_upper),
            ("lower", vector.sha256_lower),
        ] {
            assert_eq!(sha256_rows(&row, normalize.parse().unwrap()), [expected], "{normalize} of {line}");
        }
    }
}

fn assert_sweep(name: &str, values: ArrayRef) {
    let recorded: serde_json::Value = serde_json::from_str(include_str!("../vectors/spark-sweeps.json")).unwrap();
    assert_eq!(sha256(sha256_rows(&[values.into()], Normalize::default()).concat()), recorded[name], "{name}");
}

fn floats(width: u32, fraction_bits: u32, from_bits: fn(u64) -> f64) -> impl Iterator<Item = f64> {
    let mixed = (0..SWEEP_SIZE).flat_map(move |index| {
        let scattered = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let decimal = format!("{}e{}", scattered >> (index % 64), index as i64 % 41 - 25);
        [from_bits(scattered >> (64 - width)), decimal.parse().unwrap()]
    });
    let exponents = (0..1 << (width - fraction_bits - 1)).map(move |exponent| exponent << fraction_bits);
    mixed.chain((0..fraction_bits).map(|bit| 1 << bit).chain(exponents).map(from_bits))
}

#[test]
fn floats_are_written_as_java_17_writes_them() {
    assert_sweep("double", Arc::new(Float64Array::from_iter_values(floats(64, 52, f64::from_bits))));
    let singles = floats(32, 23, |bits| f32::from_bits(bits as u32).into());
    assert_sweep("float", Arc::new(Float32Array::from_iter_values(singles.map(|value| value as f32))));
}

#[test]
fn every_letter_folds_as_in_java_17() {
    let letters: String = ('\0'..'\u{20000}').flat_map(|letter| [letter, ' ']).collect();
    for case in ["upper", "lower"] {
        assert_sweep(case, case.parse::<Normalize>().unwrap().apply(&texts(&[Some(&letters)])));
    }
}

#[test]
fn a_uuid_hashes_as_its_hyphenated_text() {
    let text = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let values: ArrayRef =
        Arc::new(FixedSizeBinaryArray::try_from_iter([unhex(&text.replace('-', ""))].iter()).unwrap());
    let field = Field::new("id", values.data_type().clone(), true)
        .with_metadata([("ARROW:extension:name".into(), "arrow.uuid".into())].into());
    let nested: ArrayRef = Arc::new(StructArray::from(vec![(Arc::new(field), values.clone())]));
    let uuids = [Column { values, is_uuid: true }, nested.into()];
    let strings = texts(&[Some(text)]);
    assert_eq!(xxhash64(&uuids, 1), xxhash64(&columns(&[strings.clone(), strings]), 1));
    assert_eq!(sha256_rows(&uuids, Normalize::default()), [sha256(format!("{text}||{{{text}}}"))]);
}
