//! The physical values that flat columns are made of.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::metrics::{shorten_lower, shorten_upper};

/// The longest bound that a footer or a page index holds.
pub(super) const LONGEST_BOUND: usize = 64;

/// A value that can be plain-encoded, put in a dictionary and bounded.
pub(super) trait Value: Copy + Send {
    /// The bytes that identify the value, as a bloom filter hashes them.
    fn bytes(&self) -> &[u8];

    /// The size of its plain encoding.
    fn plain_size(&self) -> usize {
        self.bytes().len()
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>);

    fn hash(&self, state: &RandomState) -> u64;

    fn same(&self, other: &Self) -> bool {
        self.bytes() == other.bytes()
    }

    /// The least and the greatest; none if there is no value or they have no order.
    fn range(values: &[Self]) -> Option<(Self, Self)>;

    /// A range as statistics hold it.
    fn bounds(range: (Self, Self), _is_text: bool) -> (Vec<u8>, Vec<u8>) {
        (range.0.bytes().into(), range.1.bytes().into())
    }
}

macro_rules! number {
    ($kind:ty, $bits:ty, $range:expr) => {
        impl Value for $kind {
            fn bytes(&self) -> &[u8] {
                bytemuck::bytes_of(self)
            }

            fn write_plain(values: &[Self], out: &mut Vec<u8>) {
                out.extend_from_slice(bytemuck::cast_slice(values));
            }

            fn hash(&self, state: &RandomState) -> u64 {
                state.hash_one(bytemuck::cast::<_, $bits>(*self))
            }

            fn range(values: &[Self]) -> Option<(Self, Self)> {
                let first = *values.first()?;
                let (least, greatest) = values.iter().fold((first, first), |(a, b), &x| (a.min(x), b.max(x)));
                $range(values, least, greatest)
            }
        }
    };
}

fn integer_range<T>(_: &[T], least: T, greatest: T) -> Option<(T, T)> {
    Some((least, greatest))
}

/// Readers disagree on where NaN sorts, so it leaves a column without bounds. Zero bounds take in both zeros.
fn float_range<T: Copy + From<f32> + Into<f64>>(values: &[T], least: T, greatest: T) -> Option<(T, T)> {
    let unless_zero = |bound: T, zero: f32| if bound.into() == 0.0 { zero.into() } else { bound };
    let has_nan = values.iter().fold(false, |any, &value| any | value.into().is_nan());
    (!has_nan).then(|| (unless_zero(least, -0.0), unless_zero(greatest, 0.0)))
}

number!(i32, u32, integer_range);
number!(i64, u64, integer_range);
number!(f32, u32, float_range);
number!(f64, u64, float_range);

/// Text or binary. `SIZED` values have their length in front of them; the others have a fixed length.
#[derive(Clone, Copy)]
pub(super) struct Blob<'a, const SIZED: bool> {
    bytes: &'a [u8],
    /// The first 8 bytes as a number, which settles most comparisons.
    head: u64,
}

impl<'a, const SIZED: bool> Blob<'a, SIZED> {
    /// The value at `range` of a buffer. Loading a word across its end is quicker than copying a few bytes.
    #[inline]
    pub fn within(buffer: &'a [u8], range: std::ops::Range<usize>) -> Self {
        let bytes = &buffer[range.clone()];
        let word = buffer[range.start..].first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        });
        let beyond = u64::MAX.checked_shr(8 * bytes.len().min(8) as u32).unwrap_or(0);
        Self { bytes, head: u64::from_be_bytes(word) & !beyond }
    }

    #[inline]
    fn is_below(&self, other: &Self) -> bool {
        if self.head == other.head { self.bytes < other.bytes } else { self.head < other.head }
    }

    #[inline]
    fn tail(&self) -> u64 {
        self.bytes.last_chunk().map_or(0, |word| u64::from_le_bytes(*word))
    }
}

impl<const SIZED: bool> Value for Blob<'_, SIZED> {
    fn bytes(&self) -> &[u8] {
        self.bytes
    }

    fn plain_size(&self) -> usize {
        self.bytes.len() + if SIZED { 4 } else { 0 }
    }

    fn write_plain(values: &[Self], out: &mut Vec<u8>) {
        out.reserve(values.iter().map(Self::plain_size).sum());
        for value in values {
            if SIZED {
                out.extend((value.bytes.len() as u32).to_le_bytes());
            }
            out.extend_from_slice(value.bytes);
        }
    }

    #[inline]
    fn hash(&self, state: &RandomState) -> u64 {
        if self.bytes.len() <= 16 { state.hash_one((self.head, self.tail())) } else { state.hash_one(self.bytes) }
    }

    #[inline]
    fn same(&self, other: &Self) -> bool {
        let length = self.bytes.len();
        self.head == other.head
            && length == other.bytes.len()
            && self.tail() == other.tail()
            && (length <= 16 || self.bytes == other.bytes)
    }

    fn range(values: &[Self]) -> Option<(Self, Self)> {
        let (mut least, mut greatest) = (values.first()?, values.last()?);
        for value in values {
            least = if value.is_below(least) { value } else { least };
            greatest = if greatest.is_below(value) { value } else { greatest };
        }
        Some((*least, *greatest))
    }

    fn bounds((least, greatest): (Self, Self), is_text: bool) -> (Vec<u8>, Vec<u8>) {
        if !SIZED || least.bytes.len().max(greatest.bytes.len()) <= LONGEST_BOUND {
            return (least.bytes.into(), greatest.bytes.into());
        }
        let upper = shorten_upper(greatest.bytes, LONGEST_BOUND, is_text).unwrap_or_else(|| greatest.bytes.into());
        (shorten_lower(least.bytes, LONGEST_BOUND, is_text), upper)
    }
}
