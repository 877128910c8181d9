//! Checks a whole transform in linear time, by a method that shares no code with the transforms.
//!
//! The input and the output describe the same polynomial, so both must give the same value at a point z. From
//! coefficients, that value is a plain sum. From the values `v[k]` at g w^k, for all N powers of w, it is given by the
//! barycentric formula: ((z / g)^N - 1) / N times the sum of `v[k] w^k / (z / g - w^k)`. A wrong result goes unnoticed
//! only if z is a root of the error, and at most about one point in 2^32 is.

use super::{Kind, Order, TransformSpec};
use crate::field::{P, add, inverse, mul, pow, powers, sub};
use crate::ops::strided::reversed;
use rayon::prelude::*;

/// The point z. Any number will do that is not a root of unity times a likely coset shift.
const POINT: u64 = 0x9E37_79B9_7F4A_7C15;
const PIECE: usize = 1 << 14;

/// Splits `words` into pieces, in natural order, and sums `work(index of the first word, words)` over the pieces.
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

/// Evaluates at `point` the polynomial that has `values` at the powers of `root`. `point` must not be such a power.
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
    /// Whether one column's `output` is canonical, and describes the same polynomial as its `input`.
    pub fn holds_at_a_point(&self, input: &[u64], output: &[u64]) -> bool {
        let values = |words, order| by_values(words, order, self.root, mul(POINT, inverse(self.coset)));
        let (before, after) = match self.kind {
            Kind::Ntt { is_inverse: false, orders, .. } => {
                (by_coefficients(input, orders[0]), values(output, orders[1]))
            }
            Kind::Ntt { orders, .. } => (values(input, orders[0]), by_coefficients(output, orders[1])),
            Kind::Lde { log_blowup, order, .. } => {
                (value_at(input, pow(self.root, 1 << log_blowup), POINT), values(output, order))
            }
        };
        before == after && output.par_iter().all(|&word| word < P)
    }
}
