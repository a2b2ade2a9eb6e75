//! The values that flags take.

use std::collections::BTreeMap;
use std::str::FromStr;

use keyberg::syntax::{parse_pair, split_list};
use keyberg::{Error, Result};

/// The items of a flag that may be repeated, and may hold several separated by commas. `None` if it was not given.
pub fn list(occurrences: &[String]) -> Option<Vec<String>> {
    (!occurrences.is_empty()).then(|| occurrences.iter().flat_map(|text| split_list(text)).collect())
}

/// One argument that holds items separated by commas.
#[derive(Clone)]
pub struct List<T>(Vec<T>);

impl<T: FromStr<Err = Error>> FromStr for List<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        split_list(text).iter().map(|item| item.parse()).collect::<Result<_>>().map(Self)
    }
}

/// The items of all of a flag's occurrences.
pub fn items<T>(occurrences: Vec<List<T>>) -> Vec<T> {
    occurrences.into_iter().flat_map(|list| list.0).collect()
}

/// `NAME=VALUE`.
#[derive(Clone)]
pub struct Pair((String, String));

impl FromStr for Pair {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_pair(text).map(Self)
    }
}

/// The pairs of all of a flag's occurrences, by name.
pub fn pairs(occurrences: Vec<List<Pair>>) -> BTreeMap<String, String> {
    items(occurrences).into_iter().map(|pair| pair.0).collect()
}

/// `10%`, or `0.1` for the same.
pub fn parse_share(text: &str) -> Result<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .ok_or_else(|| Error::input("a share is above 0 and at most 1, such as 0.1 or 10%"))
}
