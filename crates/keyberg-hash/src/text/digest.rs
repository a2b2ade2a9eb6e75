//! Takes the digest of each row's text and builds the hash column.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use md5::Md5;
use sha1::Sha1;
use sha2::Digest;
use sha2::block_api::compress256;

use super::{Algorithm, AllNull, Output, TextRecipe};
use crate::cells::{Block, BoxedCells, SLACK, for_each_block, put};
use crate::{Error, Result};

const SHA256_START: [u32; 8] =
    [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a, 0x510e_527f, 0x9b05_688c, 0x1f83_d9ab, 0x5be0_cd19];
/// The longest padding of a SHA-256 message, before its length is filled in.
const SHA256_PADDING: [u8; SLACK] = {
    let mut padding = [0; 72];
    padding[0] = 0x80;
    padding
};

/// The hash column. `all_null` marks the rows that get the recipe's special result.
pub(super) fn digest_rows(
    recipe: &TextRecipe,
    columns: &[BoxedCells],
    all_null: Option<BooleanBuffer>,
    rows: usize,
) -> Result<ArrayRef> {
    let (size, digest): (usize, fn(Block, &mut Vec<u8>)) = match recipe.algorithm {
        Algorithm::Md5 => (16, digest_each::<Md5>),
        Algorithm::Sha1 => (20, digest_each::<Sha1>),
        Algorithm::Sha256 => (32, sha256_each),
    };
    if recipe.output == Output::Binary {
        let mut bytes = Vec::with_capacity(rows * size);
        for_each_block(columns, rows, |block| digest(block, &mut bytes));
        let nulls = mark_all_null(recipe, all_null, bytes.chunks_exact_mut(size), 0);
        return Ok(Arc::new(LargeBinaryArray::new(
            OffsetBuffer::from_repeated_length(size, rows),
            bytes.into(),
            nulls,
        )));
    }
    if rows > i32::MAX as usize / (2 * size) {
        return Err(Error::TooManyRows(rows));
    }
    let ten = if recipe.output == Output::UpperHex { b'A' } else { b'a' };
    let (mut bytes, mut pairs) = (Vec::new(), Vec::with_capacity(rows * size));
    for_each_block(columns, rows, |block| {
        bytes.clear();
        digest(block, &mut bytes);
        pairs.extend(bytes.iter().map(move |&byte| hex_pair(byte, ten)));
    });
    let mut hex = pairs.into_flattened();
    let nulls = mark_all_null(recipe, all_null, hex.chunks_exact_mut(2 * size), b'0');
    Ok(Arc::new(StringArray::new(OffsetBuffer::from_repeated_length(2 * size, rows), hex.into(), nulls)))
}

/// Zeroes the hashes of the marked rows, and returns the column's NULLs.
fn mark_all_null<'a>(
    recipe: &TextRecipe,
    all_null: Option<BooleanBuffer>,
    hashes: impl Iterator<Item = &'a mut [u8]>,
    zero: u8,
) -> Option<NullBuffer> {
    let all_null = all_null?;
    hashes.zip(&all_null).filter(|(_, marked)| *marked).for_each(|(hash, _)| hash.fill(zero));
    (recipe.all_null == AllNull::Null).then(|| NullBuffer::new(!&all_null))
}

/// A byte's two hex digits, where `ten` is `a` or `A`. Arithmetic vectorises; a table would not.
#[inline(always)]
pub(super) fn hex_pair(byte: u8, ten: u8) -> [u8; 2] {
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { ten - 10 };
    [digit(byte >> 4), digit(byte & 15)]
}

fn digest_each<D: Digest>(block: Block, out: &mut Vec<u8>) {
    block.rows().for_each(|row| out.extend_from_slice(&D::digest(row)));
}

/// Pads each row where it lies, which spares the copies that `Digest` makes.
fn sha256_each(block: Block, out: &mut Vec<u8>) {
    let padded_end = |start: usize, end: usize| start + (end - start + 9).next_multiple_of(64);
    // A pass of its own lets these small stores finish before the wide loads that read them.
    for (start, end) in block.spans() {
        put(&SHA256_PADDING, &mut block.bytes[end..]);
        put(&((end - start) as u64 * 8).to_be_bytes(), &mut block.bytes[padded_end(start, end) - 8..]);
    }
    for (start, end) in block.spans() {
        let mut state = SHA256_START;
        compress256(&mut state, block.bytes[start..padded_end(start, end)].as_chunks().0);
        out.extend_from_slice(state.map(u32::to_be_bytes).as_flattened());
    }
}
