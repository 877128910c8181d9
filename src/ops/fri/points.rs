//! The table from which a kernel computes the point of any row, in a domain of any size.
//!
//! In bit-reversed order, bit b of a row's position stands for the root of unity of order 2^(b + 1), whatever the size of the
//! domain is. The row's point is the product of the roots of its bits. The table has that product for each value of each byte.

use crate::Root;
use crate::field::{from_montgomery, inverse, mul, pow, to_montgomery};

/// The words of the table.
pub const WORDS: usize = 4 * 256;

/// The table of the points, in Montgomery form, followed by that of their inverses. `root` must be a named convention.
pub fn tables(root: Root) -> Vec<u64> {
    let largest = root.of_order(32).expect("a convention has every root");
    let table = |largest: u64| {
        let roots = Vec::from_iter((0..32).rev().map(|log| pow(largest, 1 << log)));
        (0..WORDS).map(move |entry| {
            let bits = (0..8).filter(|bit| entry >> bit & 1 == 1);
            to_montgomery(bits.fold(1, |point, bit| mul(point, roots[entry / 256 * 8 + bit])))
        })
    };
    table(largest).chain(table(inverse(largest))).collect()
}

/// The point at `position` of the coset of `shift`.
pub fn point_at(table: &[u64], shift: u64, position: usize) -> u64 {
    let factors = table.chunks(256).zip((position as u32).to_le_bytes());
    factors.fold(shift, |point, (factors, byte)| mul(point, from_montgomery(factors[usize::from(byte)])))
}
