//! XXH64, with short inputs handled inline so that a number costs a few multiplications and no branch.

use super::Seed;

const PRIME_1: u64 = 0x9e37_79b1_85eb_ca87;
const PRIME_2: u64 = 0xc2b2_ae3d_27d4_eb4f;
const PRIME_3: u64 = 0x1656_67b1_9e37_79f9;
const PRIME_4: u64 = 0x85eb_ca77_c2b2_ae63;
const PRIME_5: u64 = 0x27d4_eb2f_1656_67c5;
const STRIPE: usize = 32;

impl Seed for i64 {
    #[inline(always)]
    fn bytes(self, value: &[u8]) -> Self {
        if value.len() >= STRIPE {
            return xxhash_rust::xxh64::xxh64(value, self as u64) as i64;
        }
        let mut hash = (self as u64).wrapping_add(PRIME_5).wrapping_add(value.len() as u64);
        let (words, mut rest) = value.as_chunks();
        for word in words {
            hash ^= u64::from_le_bytes(*word).wrapping_mul(PRIME_2).rotate_left(31).wrapping_mul(PRIME_1);
            hash = hash.rotate_left(27).wrapping_mul(PRIME_1).wrapping_add(PRIME_4);
        }
        if let Some((half, after)) = rest.split_first_chunk() {
            hash ^= u64::from(u32::from_le_bytes(*half)).wrapping_mul(PRIME_1);
            hash = hash.rotate_left(23).wrapping_mul(PRIME_2).wrapping_add(PRIME_3);
            rest = after;
        }
        for &byte in rest {
            hash = (hash ^ u64::from(byte).wrapping_mul(PRIME_5)).rotate_left(11).wrapping_mul(PRIME_1);
        }
        hash = (hash ^ hash >> 33).wrapping_mul(PRIME_2);
        hash = (hash ^ hash >> 29).wrapping_mul(PRIME_3);
        (hash ^ hash >> 32) as i64
    }
}
