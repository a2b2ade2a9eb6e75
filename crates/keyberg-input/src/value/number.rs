//! Numbers, exactly as they are written.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use super::Misfit;
use crate::options::DecimalMark;

/// `mantissa * 10^exponent`, with the trailing zeros that were written.
#[derive(Clone, Debug)]
pub struct Number<'a> {
    /// In the spelling of programs.
    pub text: Cow<'a, str>,
    pub mantissa: i128,
    pub exponent: i32,
}

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The digits and the number of decimal places of a short number with no spaces, groups or exponent.
#[inline]
pub fn plain(text: &str) -> Option<(i64, usize)> {
    let (negative, digits) = match text.as_bytes() {
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let (mut value, mut places) = (0, 0);
    for (position, byte) in digits.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b'.' if places == 0 && position + 1 < digits.len() => places = digits.len() - position - 1,
            _ => return None,
        }
    }
    Some((if negative { -value } else { value }, places))
}

/// `mantissa * 10^shift`, if that is whole.
#[inline]
pub fn shifted(mantissa: i128, shift: i32) -> Result<i128, Misfit> {
    if shift == 0 || mantissa == 0 {
        return Ok(mantissa);
    }
    match POWERS.get(shift.unsigned_abs() as usize) {
        Some(power) if shift > 0 => mantissa.checked_mul(*power).ok_or(Misfit::OutOfRange),
        Some(power) if mantissa % power == 0 => Ok(mantissa / power),
        None if shift > 0 => Err(Misfit::OutOfRange),
        _ => Err(Misfit::Inexact),
    }
}

/// `mantissa * 10^exponent` as the unscaled value of a decimal.
#[inline]
pub fn decimal(mantissa: i128, exponent: i32, precision: u8, scale: i8) -> Result<i128, Misfit> {
    let value = shifted(mantissa, exponent + i32::from(scale))?;
    let fits = POWERS.get(usize::from(precision)).is_some_and(|limit| value.unsigned_abs() < limit.unsigned_abs());
    if fits { Ok(value) } else { Err(Misfit::OutOfRange) }
}

impl<'a> Number<'a> {
    /// Reads the spelling of programs: `-1234.5e3`.
    pub fn parse(text: Cow<'a, str>) -> Result<Self, Misfit> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
        let mut exponent = i32::from(exponent.parse::<i16>().map_err(|_| Misfit::Unreadable)?);
        let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(digits);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
            return Err(Misfit::Unreadable);
        }
        exponent -= fraction.len() as i32;
        let mut mantissa = 0;
        for digit in all().map(|byte| i128::from(byte - b'0')) {
            match digit {
                _ if mantissa < POWERS[37] => mantissa = mantissa * 10 + digit,
                0 => exponent += 1,
                _ => return Err(Misfit::OutOfRange),
            }
        }
        let mantissa = if digits.starts_with('-') { -mantissa } else { mantissa };
        Ok(Self { text, mantissa, exponent })
    }

    /// Reads the spellings of people: padded, grouped, and with a sign in front, behind or as brackets.
    pub fn parse_with(text: &str, mark: DecimalMark) -> Result<Self, Misfit> {
        let text = text.trim();
        let negated = text.strip_prefix(['-', '\u{2212}']).or_else(|| text.strip_suffix('-'));
        let negated = negated.or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        let unsigned = negated.or_else(|| text.strip_prefix('+')).unwrap_or(text);
        let mark = if mark == DecimalMark::Point { '.' } else { ',' };
        let (whole, rest) = unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
        if !is_grouped_well(whole) {
            return Err(Misfit::Unreadable);
        }
        let mut spelled = String::with_capacity(text.len());
        spelled.extend(negated.map(|_| '-'));
        spelled.extend(whole.chars().filter(char::is_ascii_digit));
        spelled.extend(rest.chars().map(|c| if c == mark { '.' } else { c }));
        Self::parse(spelled.into())
    }

    /// The number of digits in the mantissa.
    pub fn digits(&self) -> i32 {
        self.mantissa.unsigned_abs().checked_ilog10().map_or(0, |log| log as i32 + 1)
    }

    pub fn integer<T: TryFrom<i128>>(&self) -> Result<T, Misfit> {
        T::try_from(shifted(self.mantissa, self.exponent)?).map_err(|_| Misfit::OutOfRange)
    }

    /// The nearest float, if it gives back every digit that was written. It always does for `safe_digits` digits.
    pub fn float<T: FromStr + LowerExp + Into<f64> + Copy>(&self, safe_digits: i32) -> Result<T, Misfit> {
        let value: T = self.text.parse().map_err(|_| Misfit::Unreadable)?;
        if value.into().is_infinite() || (value.into() == 0.0 && self.mantissa != 0) {
            return Err(Misfit::OutOfRange);
        }
        if self.digits() <= safe_digits {
            return Ok(value);
        }
        let same = |printed: String| {
            Number::parse(printed.into())
                .is_ok_and(|back| shifted(back.mantissa, back.exponent - self.exponent) == Ok(self.mantissa))
        };
        let exact = same(format!("{value:e}")) || same(format!("{value:.*e}", self.digits() as usize - 1));
        if exact { Ok(value) } else { Err(Misfit::Inexact) }
    }
}

/// Whether these are digits alone, or in groups of three (or the Indian two, then three) with one separator.
fn is_grouped_well(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()) else { return true };
    let mut groups = whole.split(separator);
    let (first, last) = (groups.next().unwrap_or_default(), groups.next_back().unwrap_or_default());
    let is_indian = separator == ',' && first.len() <= 2 && groups.clone().all(|group| group.len() == 2);
    matches!(separator, ',' | '.' | ' ' | '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}' | '\u{2009}')
        && whole.chars().all(|c| c == separator || c.is_ascii_digit())
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (is_indian || groups.all(|group| group.len() == 3))
}

/// NaN or an infinity.
pub fn non_finite(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|_| !text.contains(|c: char| c.is_ascii_digit()))
}
