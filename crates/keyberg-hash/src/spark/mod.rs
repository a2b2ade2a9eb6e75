//! Spark's `xxhash64` and `hash`: each value is hashed with the hash so far as its seed, and NULLs are skipped.

mod murmur3;
mod xxh64;

use arrow::array::{Int32Array, Int64Array};
use arrow::buffer::NullBuffer;

use crate::column::{Values, View, comparable_bits, span};
use crate::text::uuid_text;
use crate::{Column, Result};

const SEED: u8 = 42;
/// Spark hashes a decimal of up to this precision as a long, and a wider one as bytes.
const LONG_PRECISION: u8 = 18;

/// Spark's `xxhash64(c1, c2, ...)` of each row.
pub fn xxhash64(columns: &[Column], rows: usize) -> Result<Int64Array> {
    Ok(hash_rows::<i64>(columns, rows)?.into())
}

/// Spark's `hash(c1, c2, ...)` of each row, which also assigns rows to its shuffle partitions.
pub fn murmur3(columns: &[Column], rows: usize) -> Result<Int32Array> {
    Ok(hash_rows::<i32>(columns, rows)?.into())
}

/// The hash so far: XXH64 for `i64` and Murmur3 for `i32`.
trait Seed: Copy + From<u8> + 'static {
    fn bytes(self, value: &[u8]) -> Self;

    #[inline(always)]
    fn int(self, value: i32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    #[inline(always)]
    fn long(self, value: i64) -> Self {
        self.bytes(&value.to_le_bytes())
    }
}

/// A column that can be mixed into the hashes of its rows.
trait Mix<S: Seed> {
    fn mix(&self, row: usize, seed: S) -> S;

    fn mix_all(&self, seeds: &mut [S]) {
        for (row, seed) in seeds.iter_mut().enumerate() {
            *seed = self.mix(row, *seed);
        }
    }
}

impl<S: Seed, F: Fn(usize, S) -> S> Mix<S> for F {
    #[inline(always)]
    fn mix(&self, row: usize, seed: S) -> S {
        self(row, seed)
    }
}

fn hash_rows<S: Seed>(columns: &[Column], rows: usize) -> Result<Vec<S>> {
    let mut hashes = vec![S::from(SEED); rows];
    for column in columns {
        mixer(View::new(&column.values, column.is_uuid, rows)?).mix_all(&mut hashes);
    }
    Ok(hashes)
}

fn mixer<'a, S: Seed>(View { nulls, values }: View<'a>) -> Box<dyn Mix<S> + 'a> {
    match values {
        Values::Boolean(values) => skipping(nulls, move |row, seed: S| seed.int(values.value(row).into())),
        Values::Int(values) | Values::Date(values) => skipping(nulls, move |row, seed: S| seed.int(values[row])),
        Values::Long(values)
        | Values::TimeMicros(values)
        | Values::TimestampMicros(values)
        | Values::TimestampNanos(values) => skipping(nulls, move |row, seed: S| seed.long(values[row])),
        Values::Float(values) => skipping(nulls, move |row, seed: S| seed.int(float_bits(values[row]) as i32)),
        Values::Double(values) => skipping(nulls, move |row, seed: S| seed.long(comparable_bits(values[row]) as i64)),
        Values::Decimal { unscaled, precision: ..=LONG_PRECISION, .. } => {
            skipping(nulls, move |row, seed: S| seed.long(unscaled[row] as i64))
        }
        Values::Decimal { unscaled, .. } => skipping(nulls, move |row, seed| mix_big_integer(unscaled[row], seed)),
        Values::Bytes(values) => skipping(nulls, move |row, seed: S| seed.bytes(values.get(row))),
        Values::LargeBytes(values) => skipping(nulls, move |row, seed: S| seed.bytes(values.get(row))),
        Values::Fixed { data, size } => skipping(nulls, move |row, seed: S| seed.bytes(&data[row * size..][..size])),
        Values::Uuid(values) => skipping(nulls, move |row, seed: S| seed.bytes(&uuid_text(&values[row]))),
        Values::Struct(fields) => {
            let fields: Vec<_> = fields.into_iter().map(|(_, field)| mixer::<S>(field)).collect();
            skipping(nulls, move |row, seed| fields.iter().fold(seed, |seed, field| field.mix(row, seed)))
        }
        Values::List { offsets, items } => {
            let items = mixer::<S>(*items);
            skipping(nulls, move |row, seed| span(offsets, row).fold(seed, |seed, item| items.mix(item, seed)))
        }
        Values::Map { offsets, keys, values } => {
            let (keys, values) = (mixer::<S>(*keys), mixer::<S>(*values));
            skipping(nulls, move |row, seed| {
                span(offsets, row).fold(seed, |seed, entry| values.mix(entry, keys.mix(entry, seed)))
            })
        }
    }
}

fn skipping<'a, S: Seed>(nulls: Option<&'a NullBuffer>, mix: impl Fn(usize, S) -> S + 'a) -> Box<dyn Mix<S> + 'a> {
    match nulls {
        None => Box::new(mix),
        Some(nulls) => Box::new(move |row, seed| if nulls.is_null(row) { seed } else { mix(row, seed) }),
    }
}

fn float_bits(value: f32) -> u32 {
    match value {
        0.0 => 0,
        _ if value.is_nan() => 0x7fc0_0000,
        _ => value.to_bits(),
    }
}

/// Mixes in the shortest big-endian two's complement form, as Java's `BigInteger.toByteArray` gives it.
fn mix_big_integer<S: Seed>(value: i128, seed: S) -> S {
    let repeated_sign_bits = (value ^ (value >> 127)).leading_zeros() as usize - 1;
    seed.bytes(&value.to_be_bytes()[repeated_sign_bits / 8..])
}
