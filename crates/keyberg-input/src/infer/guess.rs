//! Works out the type that holds every value of a text column.

use arrow::datatypes::{DataType, Field, TimeUnit};
use foldhash::HashMap;

use crate::limits;
use crate::types::{list_of, map_of, timestamp};
use crate::value::number::{Number, non_finite};
use crate::value::{Cell, Kind, Misfit, Spelling, json, moment};

/// A new decimal column has this many more decimal places than any value seen.
const SPARE_PLACES: i32 = 2;
const FEWEST_PLACES: i32 = 4;
/// A new decimal column has room for amounts with at least this many more digits.
const SPARE_DIGITS: i32 = 6;
/// More decimal places than this are the mark of a printed float, not of an amount.
const MOST_PLACES_OF_AMOUNTS: i32 = 9;

/// Objects with more distinct keys than this are maps.
const MOST_MEMBERS: usize = 500;

// What the values seen so far include.
const TEXT: u16 = 1;
const BOOLEAN: u16 = 1 << 1;
const NUMBER: u16 = 1 << 2;
const MOMENT: u16 = 1 << 3;
const TIME: u16 = 1 << 4;
const OBJECT: u16 = 1 << 5;
const ARRAY: u16 = 1 << 6;
const SHAPES: u16 = (1 << 7) - 1;
/// A value that its format does not give a type.
const UNTYPED: u16 = 1 << 7;
/// A number that is not a declared string, nor NaN or an infinity.
const BARE_NUMBER: u16 = 1 << 8;
const FRACTION: u16 = 1 << 9;
const FLOAT_SPELLING: u16 = 1 << 10;
const BEYOND_LONG: u16 = 1 << 11;
const BEYOND_DOUBLE: u16 = 1 << 12;
const CLOCK: u16 = 1 << 13;
const OFFSET: u16 = 1 << 14;
const TOO_DEEP: u16 = 1 << 15;

/// A summary of a column's values. Merging summaries gives the same however the values were divided.
#[derive(Clone, Default)]
pub struct Guess {
    seen: u16,
    whole_digits: i32,
    places: i32,
    members: Vec<(String, Guess)>,
    positions: HashMap<String, usize>,
    elements: Option<Box<Guess>>,
}

impl Guess {
    fn has(&self, flags: u16) -> bool {
        self.seen & flags != 0
    }

    pub fn observe(&mut self, cell: &Cell, spelling: &Spelling, depth: usize) {
        if cell.kind == Kind::Null {
            return;
        }
        if matches!(cell.kind, Kind::Text | Kind::String) {
            self.seen |= UNTYPED;
        }
        self.seen |= match cell.kind {
            _ if self.has(TEXT) => TEXT,
            Kind::Json => self.nested(&cell.text, &spelling.nested(), depth),
            Kind::Boolean => BOOLEAN,
            Kind::Temporal => temporal(&cell.text, spelling).unwrap_or(TEXT),
            _ => self.scalar(cell, spelling),
        };
    }

    fn scalar(&mut self, cell: &Cell, spelling: &Spelling) -> u16 {
        let text = cell.text.trim();
        if self.has(MOMENT)
            && let Some(flags) = temporal(text, spelling)
        {
            return flags;
        }
        let bare = if cell.kind == Kind::String { 0 } else { BARE_NUMBER };
        match spelling.number(cell) {
            Ok(number) if cell.kind == Kind::Number || is_quantity(text, &number) => self.number(&number) | bare,
            // Reading refuses it, with its line and the flag that settles it.
            Err(Misfit::AmbiguousNumber | Misfit::MixedMarks) => NUMBER | FRACTION | bare,
            _ if cell.spells_null() => 0,
            _ if non_finite(text).is_some() => NUMBER | FLOAT_SPELLING,
            _ if cell.kind == Kind::Text && ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) => {
                BOOLEAN
            }
            _ => temporal(text, spelling).unwrap_or(TEXT),
        }
    }

    fn number(&mut self, number: &Number) -> u16 {
        self.whole_digits = self.whole_digits.max(number.digits() + number.exponent);
        self.places = self.places.max(-number.exponent);
        let has_exponent = number.text.bytes().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
        let is_integer = number.exponent >= 0 && !has_exponent;
        let safe_digits = f64::DIGITS as i32;
        let is_double = (number.digits() <= safe_digits && !has_exponent) || number.float::<f64>(safe_digits).is_ok();
        NUMBER
            | if has_exponent { FLOAT_SPELLING } else { 0 }
            | if is_integer { 0 } else { FRACTION }
            | if is_integer && number.integer::<i64>().is_err() { BEYOND_LONG } else { 0 }
            | if is_double { 0 } else { BEYOND_DOUBLE }
    }

    fn nested(&mut self, text: &str, spelling: &Spelling, depth: usize) -> u16 {
        if depth >= limits::NESTING {
            return TOO_DEEP;
        }
        if text.starts_with('[') {
            let Ok(cells) = json::elements(text) else { return TEXT };
            let elements = self.elements.get_or_insert_default();
            cells.iter().for_each(|cell| elements.observe(cell, spelling, depth + 1));
            return ARRAY;
        }
        let Ok(members) = json::members(text) else { return TEXT };
        for (key, cell) in members {
            self.member(&key).observe(&cell, spelling, depth + 1);
        }
        OBJECT
    }

    /// The guess for a key. Once there are too many for a struct, the rest share one.
    fn member(&mut self, key: &str) -> &mut Guess {
        let position = self.positions.get(key).copied().unwrap_or(self.members.len().min(MOST_MEMBERS));
        if position == self.members.len() {
            self.positions.insert(key.to_owned(), position);
            self.members.push((key.to_owned(), Guess::default()));
        }
        &mut self.members[position].1
    }

    pub fn merge(&mut self, other: Guess) {
        self.seen |= other.seen;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.places = self.places.max(other.places);
        for (key, guess) in other.members {
            self.member(&key).merge(guess);
        }
        if let Some(elements) = other.elements {
            self.elements.get_or_insert_default().merge(*elements);
        }
    }

    /// The type, which is `Null` if there were no values.
    pub fn data_type(&self, is_key: bool) -> Result<DataType, String> {
        Ok(match self.seen & SHAPES {
            shapes if shapes & TEXT != 0 || (is_key && self.has(UNTYPED)) => DataType::Utf8,
            _ if self.has(TOO_DEEP) => return Err(format!("it is nested more than {} deep", limits::NESTING)),
            0 => DataType::Null,
            BOOLEAN => DataType::Boolean,
            NUMBER if self.has(BARE_NUMBER) => self.number_type(),
            MOMENT if self.has(CLOCK) => timestamp(self.has(OFFSET)),
            MOMENT => DataType::Date32,
            TIME => DataType::Time64(TimeUnit::Microsecond),
            OBJECT if self.members.len() > MOST_MEMBERS => {
                let mut values = Guess::default();
                self.members.iter().for_each(|(_, guess)| values.merge(guess.clone()));
                map_of(Field::new("", DataType::Utf8, false), Field::new("", values.data_type(false)?, true))
            }
            // Parquet cannot store a struct without fields.
            OBJECT if !self.members.is_empty() => {
                let field = |(name, guess): &(String, Guess)| Ok(Field::new(name, guess.data_type(false)?, true));
                DataType::Struct(self.members.iter().map(field).collect::<Result<_, String>>()?)
            }
            ARRAY => {
                let element = self.elements.as_ref().map_or(Ok(DataType::Null), |guess| guess.data_type(false))?;
                list_of(Field::new("", element, true))
            }
            _ => DataType::Utf8,
        })
    }

    fn number_type(&self) -> DataType {
        if !self.has(FRACTION | FLOAT_SPELLING) {
            return if self.has(BEYOND_LONG) { DataType::Utf8 } else { DataType::Int64 };
        }
        if (self.has(FLOAT_SPELLING) || self.places > MOST_PLACES_OF_AMOUNTS) && !self.has(BEYOND_DOUBLE) {
            return DataType::Float64;
        }
        let room = 38 - self.whole_digits.max(1);
        let scale = (self.places + SPARE_PLACES).max(FEWEST_PLACES).min(room);
        if scale < self.places {
            return DataType::Utf8;
        }
        let precision = if self.whole_digits + SPARE_DIGITS + scale <= 18 { 18 } else { 38 };
        DataType::Decimal128(precision, scale as i8)
    }
}

/// Whether text that reads as a number is one, and not a code such as `0001`, `+49301234`, `12E3`, `(12)` or
/// `10.100.200.250`.
fn is_quantity(text: &str, number: &Number) -> bool {
    let digits = number.text.trim_start_matches('-').as_bytes();
    let has_fraction = digits.contains(&b'.');
    let is_padded = matches!(digits, [b'0', b'0'..=b'9', ..]);
    if digits.iter().all(u8::is_ascii_digit) && text.len() == number.text.len() && !text.ends_with('-') {
        return !is_padded;
    }
    let has_bare_exponent = digits.windows(2).any(|pair| matches!(pair, [b'e' | b'E', b'0'..=b'9']));
    let is_address = text.matches('.').count() == 3;
    let is_marked =
        is_address || text.starts_with(['+', '(']) || text.ends_with('-') || text.contains(' ') || has_bare_exponent;
    !is_padded && !text.ends_with(['.', ',']) && (has_fraction || !is_marked)
}

fn temporal(text: &str, spelling: &Spelling) -> Option<u16> {
    let is_micros = |nanos: i64| nanos % 1000 == 0;
    if moment::iso(text).is_none() {
        // `12:30` may be a duration or a score, `20240131` a number and `1.2.24` a version.
        if let Some((nanos, None)) = moment::clock(text.as_bytes()) {
            return (is_micros(nanos) && text.len() >= "0:00:00".len()).then_some(TIME);
        }
        let date = text.split([' ', 'T']).next().unwrap_or_default();
        let has_year = date.split(['.', '-']).any(|part| part.len() == 4);
        let is_code = date.bytes().all(|byte| byte.is_ascii_digit() || b".-".contains(&byte)) && !has_year;
        if is_code && date == text && (spelling.date_order.is_none() || !text.contains(['.', '-'])) {
            return None;
        }
    }
    let moment = match spelling.moment(text) {
        Err(Misfit::AmbiguousDate | Misfit::MixedOrders) => {
            return Some(MOMENT | if text.contains(':') { CLOCK } else { 0 });
        }
        moment => moment.ok()?,
    };
    let flags = MOMENT | moment.nanos.map_or(0, |_| CLOCK) | moment.offset.map_or(0, |_| OFFSET);
    moment.nanos.is_none_or(is_micros).then_some(flags)
}
