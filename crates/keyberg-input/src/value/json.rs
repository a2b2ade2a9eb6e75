//! Splits JSON objects and arrays into cells, leaving numbers as they are written.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Cell, Kind};

/// The keys and values of an object, in order and with any repeats.
pub type Members<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object;

impl<'a> Visitor<'a> for Object {
    type Value = Members<'a>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((Text(key), value)) = map.next_entry()? {
            members.push((key, cell(value).map_err(serde::de::Error::custom)?));
        }
        Ok(members)
    }
}

pub fn members(text: &str) -> serde_json::Result<Members<'_>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let members = parser.deserialize_map(Object)?;
    parser.end().map(|()| members)
}

pub fn elements(text: &str) -> serde_json::Result<Vec<Cell<'_>>> {
    serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(cell).collect()
}

/// The value that `text` starts with, and its length.
pub fn leading_value(text: &str) -> Option<(Cell<'_>, usize)> {
    let raw = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
    Some((cell(raw).ok()?, raw.get().len()))
}

fn cell(raw: &RawValue) -> serde_json::Result<Cell<'_>> {
    let text = raw.get();
    Ok(match text.as_bytes().first() {
        Some(b'"') => Cell::new(serde_json::from_str::<Text>(text)?.0, Kind::String),
        Some(b'{' | b'[') => Cell::new(text, Kind::Json),
        Some(b't' | b'f') => Cell::new(text, Kind::Boolean),
        Some(b'n') => Cell::NULL,
        _ => Cell::new(text, Kind::Number),
    })
}
