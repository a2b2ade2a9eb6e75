//! Integers and decimals as Java's `BigDecimal.toString` writes them.

use crate::cells::put;

/// The longest text: a sign, `0.00000` and 38 digits.
pub(super) const WIDTH: usize = 46;
/// Turns eight digit values into their characters.
pub(super) const ASCII_ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
/// A number whose first digit is further than this behind the point is written with an exponent.
const PLAIN_PLACES: usize = 6;
const EIGHT_DIGITS: u64 = 100_000_000;

/// The eight decimal digits of a number below 10^8, one per byte, with the first in the lowest.
///
/// It divides all lanes of a word at once: two lanes by 100, then four by 10.
#[inline(always)]
pub(super) fn eight_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7f_0000_007f;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = (twos * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (twos - tens * 10) << 8
}

/// Writes `unscaled` divided by 10 to the power of `scale`.
#[inline(always)]
pub(super) fn put_decimal(unscaled: i128, scale: usize, out: &mut [u8]) -> usize {
    out[0] = b'-';
    let sign = usize::from(unscaled < 0);
    let out = &mut out[sign..];
    sign + match i64::try_from(unscaled).map(i64::unsigned_abs) {
        Ok(small @ ..EIGHT_DIGITS) if scale <= PLAIN_PLACES => put_eight_digits(small as u32, scale, out),
        Ok(medium) if medium < EIGHT_DIGITS * EIGHT_DIGITS && scale < 16 => put_sixteen_digits(medium, scale, out),
        _ => put_any(unscaled.unsigned_abs(), scale, out),
    }
}

/// Writes all the digits, then the point and the fraction over their end, with no loop.
#[inline(always)]
fn put_eight_digits(number: u32, scale: usize, out: &mut [u8]) -> usize {
    let digits = eight_digits(number);
    let skipped = (digits.trailing_zeros() as usize / 8).min(7 - scale);
    let text = digits | ASCII_ZEROS;
    put(&(text >> (8 * skipped)).to_le_bytes(), out);
    let fraction = text.unbounded_shr(8 * (8 - scale) as u32) << 8 | u64::from(b'.');
    put(&fraction.to_le_bytes(), &mut out[8 - scale - skipped..]);
    8 - skipped + usize::from(scale > 0)
}

fn put_sixteen_digits(number: u64, scale: usize, out: &mut [u8]) -> usize {
    let [high, low] = [number / EIGHT_DIGITS, number % EIGHT_DIGITS].map(|half| u128::from(eight_digits(half as u32)));
    let digits = high | low << 64;
    let leading_zeros = (digits.trailing_zeros() as usize / 8).min(15);
    if scale >= 16 - leading_zeros + PLAIN_PLACES {
        return put_any(number.into(), scale, out);
    }
    let skipped = leading_zeros.min(15 - scale);
    let text = digits | u128::from_le_bytes([b'0'; 16]);
    put(&(text >> (8 * skipped)).to_le_bytes(), out);
    let fraction = text.unbounded_shr(8 * (16 - scale) as u32) << 8 | u128::from(b'.');
    put(&fraction.to_le_bytes(), &mut out[16 - scale - skipped..]);
    16 - skipped + usize::from(scale > 0)
}

fn put_any(number: u128, scale: usize, out: &mut [u8]) -> usize {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    let Some(zeros) = scale.checked_sub(digits.len()) else {
        return put_with_point(digits, digits.len() - scale, out);
    };
    if zeros < PLAIN_PLACES {
        return put_fraction(zeros, digits, out);
    }
    let end = put_with_point(digits, 1, out);
    end + put_exponent(-1 - zeros as i32, &mut out[end..])
}

/// Writes the digits with a point after the first `whole` of them, unless that is all of them.
pub(super) fn put_with_point(digits: &[u8], whole: usize, out: &mut [u8]) -> usize {
    put(&digits[..whole], out);
    out[whole] = b'.';
    put(&digits[whole..], &mut out[whole + 1..]);
    digits.len() + usize::from(whole < digits.len())
}

/// Writes `0.`, up to five zeros, and the digits.
pub(super) fn put_fraction(zeros: usize, digits: &[u8], out: &mut [u8]) -> usize {
    put(b"0.000000", out);
    2 + zeros + put(digits, &mut out[2 + zeros..])
}

pub(super) fn put_exponent(exponent: i32, out: &mut [u8]) -> usize {
    put(b"E", out) + put(itoa::Buffer::new().format(exponent).as_bytes(), &mut out[1..])
}
