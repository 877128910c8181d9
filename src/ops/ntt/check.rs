//! A check of a whole result in linear time, which shares nothing with any transform.
//!
//! The values `v[k]` of a polynomial at g w^k, for all N powers of w, give it at any other point z:
//! ((z / g)^N - 1) / N times the sum of `v[k] w^k / (z / g - w^k)`. Its coefficients give it there too. A wrong
//! value changes the one and not the other, unless z is one of a few in 2^32.

use super::cpu::reversed;
use super::{Kind, Order, TransformSpec, inverse};
use crate::field::{P, add, mul, pow, powers, sub};
use rayon::prelude::*;

/// Any number that is not a root of unity times a likely coset.
const POINT: u64 = 0x9E37_79B9_7F4A_7C15;
const PIECE: usize = 1 << 14;

/// `work(first index, words)` summed over pieces of the words, which are taken in natural order.
fn sum(words: &[u64], order: Order, work: impl Fn(u64, &mut dyn Iterator<Item = u64>) -> u64 + Sync) -> u64 {
    let word = |index| words[if order == Order::Natural { index } else { reversed(index, words.len().ilog2()) }];
    let piece = |first: usize| work(first as u64, &mut (first..words.len().min(first + PIECE)).map(word));
    (0..words.len()).into_par_iter().step_by(PIECE).map(piece).reduce(|| 0, add)
}

fn by_coefficients(coefficients: &[u64], order: Order) -> u64 {
    sum(coefficients, order, |first, piece| {
        mul(pow(POINT, first), piece.zip(powers(POINT)).fold(0, |sum, (word, power)| add(sum, mul(word, power))))
    })
}

/// The polynomial that has these values at the powers of `root`, at a point that is none of those.
pub fn value_at(values: &[u64], root: u64, point: u64) -> u64 {
    by_values(values, Order::Natural, root, point)
}

fn by_values(values: &[u64], order: Order, root: u64, z: u64) -> u64 {
    let n = values.len() as u64;
    let fractions = sum(values, order, |first, piece| {
        let (mut numerator, mut denominator, mut power) = (0, 1, pow(root, first));
        for value in piece {
            let gap = sub(z, power);
            numerator = add(mul(numerator, gap), mul(mul(value, power), denominator));
            denominator = mul(denominator, gap);
            power = mul(power, root);
        }
        mul(numerator, inverse(denominator))
    });
    mul(mul(sub(pow(z, n), 1), inverse(n)), fractions)
}

impl TransformSpec {
    /// Whether one column's `output` is canonical, and stands for the same polynomial as its `input`.
    pub fn holds_at_a_point(&self, input: &[u64], output: &[u64]) -> bool {
        let values = |words, order| by_values(words, order, self.root, mul(POINT, inverse(self.coset)));
        let (before, after) = match self.kind {
            Kind::Ntt { is_inverse: false, orders } => (by_coefficients(input, orders[0]), values(output, orders[1])),
            Kind::Ntt { orders, .. } => (values(input, orders[0]), by_coefficients(output, orders[1])),
            Kind::Lde { log_blowup, .. } => {
                (value_at(input, pow(self.root, 1 << log_blowup), POINT), values(output, Order::Natural))
            }
        };
        before == after && output.par_iter().all(|&word| word < P)
    }
}
