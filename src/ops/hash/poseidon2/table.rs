//! Computes `Table` of `csrc/hash/poseidon2.cuh`.
//!
//! The kernel does not add a round's constants before its S-boxes. It adds other constants at the end of the previous
//! round's S-boxes, where that is free. Its primitives also leave small offsets of their own. So each lane in the kernel
//! is the true lane plus a known *offset*, and the table makes that offset the round constant wherever an S-box reads it.

use super::constants::{HALF_ROUNDS, PARTIAL_ROUNDS, ROUNDS, fraction, round_constants};
use super::reference::{internal, multiply};
use crate::field::{add, pow, sub, to_montgomery};
use std::array::from_fn;

/// An entry of the inverse of the full rounds' matrix.
fn external_inverse<const WIDTH: usize>(row: usize, column: usize) -> u64 {
    // The circulant block's inverse has this first row, divided by 35. For n blocks, (I + J)^-1 is I - J / (n + 1).
    let (entry, scale) = ([-4, 3, -11, 17][(column + 4 - row % 4) % 4], WIDTH as i128 / 4 + 1);
    fraction(entry * if row / 4 == column / 4 { scale - 1 } else { -1 }, 35 * scale as u64)
}

/// The two words with which `long_product` adds `offset` to an S-box's result.
fn addend(offset: u64) -> [u64; 2] {
    let whole = to_montgomery(sub(offset, pow(2, 65)));
    [whole & 0xFFFF_FFFF, whole >> 32]
}

pub fn of<const WIDTH: usize>() -> Vec<u64> {
    // The offsets that a round's S-boxes need, given that `long_reduce` adds 1. The result is reduced in the same way.
    let needed = |round: usize| -> [u64; WIDTH] {
        from_fn(|lane| sub(round_constants(WIDTH).get(round).map_or(0, |constants| constants[lane]), 1))
    };
    // The kernel adds 2^94 to lane 0 after each partial round, and to the other lanes before each half.
    let bias = pow(2, 94);
    let before_half = |round: usize, offsets: [u64; WIDTH]| -> [u64; WIDTH] {
        from_fn(|lane| sub(needed(round)[lane], add(offsets[lane], if lane == 0 { 0 } else { bias })))
    };
    let second_half = HALF_ROUNDS + PARTIAL_ROUNDS;
    let full_rounds = (0..HALF_ROUNDS).chain(second_half..ROUNDS);
    let full = full_rounds.flat_map(|round| multiply(needed(round + 1), external_inverse::<WIDTH>));

    let (mut offsets, mut partial) = (needed(HALF_ROUNDS), Vec::new());
    for round in HALF_ROUNDS..second_half {
        // Lane 0 becomes the sum of the other lanes, less its own S-box's result.
        offsets[0] = sub(offsets[1..].iter().copied().fold(bias, add), needed(round + 1)[0]);
        partial.push(offsets[0]);
        offsets = multiply(offsets, internal::<WIDTH>());
        offsets[0] = add(offsets[0], bias);
    }
    let first = [before_half(0, [0; WIDTH]), before_half(second_half, offsets)];
    first.into_iter().flatten().chain(full.chain(partial).flat_map(addend)).collect()
}
