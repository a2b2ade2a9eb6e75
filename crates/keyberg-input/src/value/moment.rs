//! Dates and times, as they are written.

use chrono::{Month, NaiveDate, Weekday};

use super::Misfit;
use crate::options::DateOrder;

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
pub const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

/// A date, perhaps with a time of day, perhaps with an offset from UTC.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Since 1970.
    pub days: i32,
    /// Since midnight.
    pub nanos: Option<i64>,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

/// A moment whose date may depend on the order of its numbers.
pub struct Readings {
    /// The date under each of [`ORDERS`].
    pub days: [Option<i32>; 3],
    /// The year has four digits and comes first, or the month is a word: no order applies.
    pub is_fixed: bool,
    nanos: Option<i64>,
    offset: Option<i32>,
}

impl Readings {
    /// The moment, if the orders that are allowed agree on one.
    pub fn under(&self, allowed: [bool; 3]) -> Result<Moment, Misfit> {
        let mut dates = self.days.iter().zip(allowed).filter_map(|(days, allowed)| days.filter(|_| allowed));
        let days = dates.next().ok_or(Misfit::Unreadable)?;
        let moment = Moment { days, nanos: self.nanos, offset: self.offset };
        if dates.all(|other| other == days) { Ok(moment) } else { Err(Misfit::AmbiguousDate) }
    }
}

#[inline]
fn digits(bytes: &[u8]) -> Option<u32> {
    let add = |value: u32, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + u32::from(byte - b'0'));
    if bytes.is_empty() || bytes.len() > 9 { None } else { bytes.iter().try_fold(0, add) }
}

#[inline]
fn days_of(year: u32, month: u32, day: u32) -> Option<i32> {
    NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days())
}

/// Reads ISO 8601, as nearly all files have it.
#[inline]
pub fn iso(text: &str) -> Option<Moment> {
    let (&[a, b, c, d, b'-', e, f, b'-', g, h], rest) = text.as_bytes().split_first_chunk()? else { return None };
    let days = days_of(digits(&[a, b, c, d])?, digits(&[e, f])?, digits(&[g, h])?)?;
    match rest {
        [] => Some(Moment { days, nanos: None, offset: None }),
        [b'T' | b' ', time @ ..] => clock(time).map(|(nanos, offset)| Moment { days, nanos: Some(nanos), offset }),
        _ => None,
    }
}

/// Splits off the leading digits.
#[inline]
fn leading_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(bytes.len()))
}

/// Reads `H:MM[:SS[.fraction]] [AM|PM] [offset]` as nanoseconds since midnight and the offset.
pub fn clock(text: &[u8]) -> Option<(i64, Option<i32>)> {
    let (hour, &[b':', a, b, ref rest @ ..]) = leading_digits(text) else { return None };
    let (mut hour, minute, mut second, mut nanos, mut rest) = (digits(hour)?, digits(&[a, b])?, 0, 0, rest);
    if let &[b':', a, b, ref after @ ..] = rest {
        (second, rest) = (digits(&[a, b])?, after);
        if let [b'.' | b',', after @ ..] = rest {
            let (fraction, after) = leading_digits(after);
            let (kept, finer) = fraction.split_at(fraction.len().min(9));
            finer.iter().all(|digit| *digit == b'0').then_some(())?;
            (nanos, rest) = (digits(kept)? * 10u32.pow(9 - kept.len() as u32), after);
        }
    }
    rest = rest.strip_prefix("\u{202f}".as_bytes()).unwrap_or(rest).trim_ascii_start();
    if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', after @ ..] = rest {
        (1..=12).contains(&hour).then_some(())?;
        (hour, rest) = (hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 }, after.trim_ascii_start());
    }
    (hour < 24 && minute < 60 && second < 60).then_some(())?;
    let offset = if rest.is_empty() { None } else { Some(offset(rest)?) };
    Some((i64::from(hour * 3600 + minute * 60 + second) * NANOS_PER_SECOND + i64::from(nanos), offset))
}

fn offset(text: &[u8]) -> Option<i32> {
    let text = text.strip_prefix(b"UTC").or_else(|| text.strip_prefix(b"GMT")).unwrap_or(text);
    let (sign, hours, minutes) = match *text.strip_suffix(b" UTC").unwrap_or(text) {
        [] | [b'Z' | b'z'] => return Some(0),
        [sign, a] => (sign, digits(&[a])?, 0),
        [sign, a, b] => (sign, digits(&[a, b])?, 0),
        [sign, a, b, c, d] | [sign, a, b, b':', c, d] => (sign, digits(&[a, b])?, digits(&[c, d])?),
        _ => return None,
    };
    let seconds = (hours <= 18 && minutes < 60).then_some((hours * 3600 + minutes * 60) as i32)?;
    match sign {
        b'+' => Some(seconds),
        b'-' => Some(-seconds),
        _ => None,
    }
}

/// Reads any spelling of a date with an optional time.
pub fn readings(text: &str) -> Option<Readings> {
    let text = text.trim();
    if !(6..=64).contains(&text.len()) {
        return None;
    }
    let (date, time) = match text.find(':') {
        Some(colon) => {
            let date = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
            let time = clock(&text.as_bytes()[date.len()..])?;
            (date.strip_suffix(['T', 't', ' '])?.trim_end_matches([' ', ',']), Some(time))
        }
        None => match *text.as_bytes() {
            // ISO 8601 without separators.
            [_, _, _, _, _, _, _, _, b'T', a, b, c, d, e, f, ref rest @ ..] => {
                (text.get(..8)?, Some(clock(&[&[a, b, b':', c, d, b':', e, f], rest].concat())?))
            }
            _ => (text, None),
        },
    };
    let (days, is_fixed) = numeric_date(date).or_else(|| Some(([Some(worded_date(date)?); 3], true)))?;
    let readings = Readings { days, is_fixed, nanos: time.map(|time| time.0), offset: time.and_then(|time| time.1) };
    days.iter().any(Option::is_some).then_some(readings)
}

/// Years of two digits run from 1969 to 2068, as in POSIX.
fn year(text: &str) -> Option<u32> {
    match (text.len(), digits(text.as_bytes())?) {
        (4, year) => Some(year),
        (2, year) => Some(year + if year < 69 { 2000 } else { 1900 }),
        _ => None,
    }
}

fn short(text: &str) -> Option<u32> {
    digits(text.as_bytes()).filter(|_| text.len() <= 2)
}

fn numeric_date(text: &str) -> Option<([Option<i32>; 3], bool)> {
    let date = |y, m, d| days_of(year(y)?, short(m)?, short(d)?);
    let (a, b, c) = match text.chars().find(|c| !c.is_ascii_digit()) {
        None if text.len() == 8 => (&text[..4], &text[4..6], &text[6..]),
        Some(separator @ ('-' | '/' | '.')) => {
            let (a, rest) = text.split_once(separator)?;
            let (b, c) = rest.split_once(separator)?;
            short(b.trim_start())?;
            (a, b.trim_start(), c.trim_start())
        }
        Some('年') => {
            let (a, rest) = text.strip_suffix('日')?.split_once('年')?;
            rest.split_once('月').map(|(b, c)| (a, b, c))?
        }
        _ => return None,
    };
    Some(if a.len() == 4 { ([date(a, b, c); 3], true) } else { ([date(c, b, a), date(c, a, b), date(a, b, c)], false) })
}

/// Reads a date with an English month: `31-Jan-24`, `Wednesday, January 31st, 2024`.
fn worded_date(text: &str) -> Option<i32> {
    let mut words = text.split([' ', '-', '/', '.', ',']).filter(|word| !word.is_empty()).peekable();
    words.next_if(|word| word.parse::<Weekday>().is_ok());
    let (a, b, c, None) = (words.next()?, words.next()?, words.next()?, words.next()) else { return None };
    let month = |word: &str| {
        let word = if word.eq_ignore_ascii_case("sept") { "sep" } else { word };
        word.parse::<Month>().ok().map(|month| month.number_from_month())
    };
    let day =
        |word: &str| short(["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word));
    match (month(a), month(b)) {
        (Some(month), _) => days_of(year(c)?, month, day(b)?),
        (_, Some(month)) if a.len() == 4 && day(a).is_none() => days_of(year(a)?, month, day(c)?),
        (_, month) => days_of(year(c)?, month?, day(a)?),
    }
}
