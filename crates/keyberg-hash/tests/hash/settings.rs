//! Names, stored forms and refusals.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, TimestampMicrosecondArray, UInt8Array};
use arrow::datatypes::DataType;
use keyberg_hash::{Error, Normalize, Profile, Recipe, collision_chance};
use serde_json::{from_value, json, to_value};

use crate::{columns, sha256, sha256_rows, texts};

#[test]
fn names_round_trip() {
    for name in ["none", "trim", "upper", "lower", "trim,upper", "trim,lower"] {
        let normalize: Normalize = from_value(json!(name)).unwrap();
        assert_eq!((to_value(normalize).unwrap(), normalize.is_none()), (json!(name), name == "none"));
    }
    for name in ["xxhash64", "sha256", "sha1", "md5"] {
        assert_eq!(to_value(from_value::<Recipe>(json!(name)).unwrap()).unwrap(), name);
    }
    for name in ["keyberg", "automatedv", "datavault4dbt"] {
        let profile: Profile = name.parse().unwrap();
        assert_eq!((profile.to_string().as_str(), to_value(profile).unwrap()), (name, json!(name)));
    }
    assert_eq!("UPPER, trim".parse::<Normalize>().unwrap().to_string(), "trim,upper");
}

#[test]
fn a_recipe_without_a_name_is_stored_with_every_setting() {
    let mut stored = json!({
        "algorithm": "md5", "output": "binary", "separator": "||", "null_text": "^^", "quote": "", "escapes": [],
        "empty_is_null": true, "all_null": "null", "sort_columns_by_name": false, "normalize": "trim,upper",
    });
    let recipe = Profile::AutomateDv.key_recipe(None, None);
    assert_eq!(to_value(&recipe).unwrap(), stored);
    assert_eq!(from_value::<Recipe>(stored.clone()).unwrap(), recipe);
    stored["from_a_later_version"] = true.into();
    assert!(from_value::<Recipe>(stored).is_err());
    assert_eq!(Profile::Keyberg.key_recipe(None, None).to_string(), "sha256 (normalize=trim,upper)");
}

#[test]
fn wrong_names_are_refused_with_the_choices() {
    let message = "sha".parse::<Recipe>().unwrap_err().to_string();
    assert_eq!(message, r#"unknown hash "sha"; use one of: xxhash64, sha256, sha1, md5"#);
    assert!("trim,uper".parse::<Normalize>().unwrap_err().to_string().contains("none, trim, upper, lower"));
    assert_eq!("upper,lower".parse::<Normalize>(), Err(Error::UpperAndLower));
}

#[test]
fn wrong_columns_are_refused() {
    for recipe in [Recipe::Xxhash64, Recipe::sha256()] {
        let error = |column: ArrayRef| recipe.hash(&[column.into()], Normalize::default(), 1).unwrap_err();
        assert_eq!(error(Arc::new(UInt8Array::from(vec![1]))), Error::UnsupportedType(DataType::UInt8));
        assert_eq!(error(texts(&[None, None])), Error::Length { expected: 1, found: 2 });
    }
    assert_eq!(Recipe::sha256().hash(&[], Normalize::default(), 1 << 25).unwrap_err(), Error::TooManyRows(1 << 25));
}

#[test]
fn the_furthest_dates_have_a_text() {
    let dates = Arc::new(Date32Array::from(vec![i32::MIN, i32::MAX]));
    let row = columns(&[dates, Arc::new(TimestampMicrosecondArray::from(vec![i64::MIN, i64::MAX]))]);
    let expected = ["-5877641-06-23||-290308-12-21 19:59:05.224192", "+5881580-07-11||+294247-01-10 04:00:54.775807"];
    assert_eq!(sha256_rows(&row, Normalize::default()), expected.map(sha256));
}

#[test]
fn collision_chance_follows_the_birthday_bound() {
    assert!((collision_chance(1_000_000_000, 64) - 0.026_74).abs() < 1e-5);
    assert!((collision_chance(1_000_000_000, 128) / 1.469e-21 - 1.0).abs() < 1e-3);
    assert_eq!([0, 1, 257].map(|keys| collision_chance(keys, 8)), [0.0, 0.0, 1.0]);
}
