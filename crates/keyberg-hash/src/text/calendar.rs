//! Dates and times as Spark writes them in UTC. `PLACES` is the number of decimal places in a second's ticks.

use super::decimal::{ASCII_ZEROS, eight_digits, put_decimal};
use crate::cells::put;

/// The longest text: `+294247-01-10 04:00:54.775807`, or as many characters in nanoseconds.
pub(super) const WIDTH: usize = 29;
const SECONDS_PER_DAY: i64 = 86_400;

/// Writes the date that is `days` after 1970-01-01.
#[inline]
pub(super) fn put_date(days: i64, out: &mut [u8]) -> usize {
    let (year, month, day) = civil_date(days);
    // A year outside 0 to 9999 starts with its sign and any digits before the last four.
    let start = match year {
        0..=9999 => 0,
        -9999..0 => put(b"-", out),
        ..-9999 => put_decimal((year / 10_000).into(), 0, out),
        10_000.. => put(b"+", out) + put_decimal((year / 10_000).into(), 0, &mut out[1..]),
    };
    let [y1, y2, y3, y4, m1, m2, d1, d2] = text((year.unsigned_abs() % 10_000) as u32 * 10_000 + month * 100 + day);
    start + put(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2], &mut out[start..])
}

/// Writes the time of day, with no zeros at the end of its fraction.
#[inline]
pub(super) fn put_time<const PLACES: u32>(ticks: i64, out: &mut [u8]) -> usize {
    let per_second = 10i64.pow(PLACES);
    let seconds = ticks.div_euclid(per_second).rem_euclid(SECONDS_PER_DAY) as u32;
    let nanos = ticks.rem_euclid(per_second) as u32 * 10u32.pow(9 - PLACES);
    let [_, h1, h2, m1, m2, s1, s2, tenths] =
        text((seconds / 3600 * 10_000 + seconds / 60 % 60 * 100 + seconds % 60) * 10 + nanos / 100_000_000);
    put(&[h1, h2, b':', m1, m2, b':', s1, s2, b'.', tenths], out);
    if nanos == 0 {
        return 8;
    }
    let rest = eight_digits(nanos % 100_000_000);
    10 + put(&(rest | ASCII_ZEROS).to_le_bytes(), &mut out[10..]) - rest.leading_zeros() as usize / 8
}

#[inline]
pub(super) fn put_timestamp<const PLACES: u32>(ticks: i64, out: &mut [u8]) -> usize {
    let end = put_date(ticks.div_euclid(SECONDS_PER_DAY * 10i64.pow(PLACES)), out);
    out[end] = b' ';
    end + 1 + put_time::<PLACES>(ticks, &mut out[end + 1..])
}

#[inline(always)]
fn text(number: u32) -> [u8; 8] {
    (eight_digits(number) | ASCII_ZEROS).to_le_bytes()
}

/// The Gregorian year, month and day. Calendar libraries stop short of the years that a column can hold.
#[inline(always)]
fn civil_date(days: i64) -> (i64, u32, u32) {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    const DAYS_IN_4_YEARS: u32 = 1461;
    // Counting from 0000-03-01 puts each leap day at the end of its year.
    let quarter_days = (days + 719_468) * 4 + 3;
    let century = quarter_days.div_euclid(DAYS_IN_400_YEARS);
    let in_century = quarter_days.rem_euclid(DAYS_IN_400_YEARS) as u32 | 3;
    let year = century * 100 + i64::from(in_century / DAYS_IN_4_YEARS);
    // From March on, every five months have 153 days.
    let fifths = in_century % DAYS_IN_4_YEARS / 4 * 5 + 2;
    let (month, day) = (fifths / 153 + 3, fifths % 153 / 5 + 1);
    if month > 12 { (year + 1, month - 12, day) } else { (year, month, day) }
}
