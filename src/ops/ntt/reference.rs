//! The transform `X[k] = sum of x[j] * w^(jk)` in plain field arithmetic: natural order, any u64 in, canonical out.

use crate::field::{add, mul, pow, powers, reduce, sub};
use rayon::prelude::*;

/// The definition itself, in quadratic time. The length of `x` is the order of `root`.
pub fn direct(x: &[u64], root: u64) -> Vec<u64> {
    let table: Vec<_> = powers(root).take(x.len()).collect();
    let output = |k: usize| {
        x.iter().enumerate().fold(0, |sum, (j, &value)| add(sum, mul(value, table[(j * k) & (x.len() - 1)])))
    };
    (0..x.len()).map(output).collect()
}

/// The transform applied `times` times, at the cost of one at most: twice is n times the input, with its indices
/// negated.
pub fn repeated(x: &[u64], root: u64, times: u32) -> Vec<u64> {
    let (n, pairs) = (x.len(), times / 2);
    let base = if times % 2 == 1 { direct(x, root) } else { x.to_vec() };
    let scale = pow(n as u64, pairs.into());
    (0..n).map(|k| mul(scale, base[if pairs % 2 == 1 { (n - k) % n } else { k }])).collect()
}

/// Transforms each `points` words of `input`, on all cores.
pub fn batch(input: &[u64], points: usize, root: u64) -> Vec<u64> {
    let ntt = Ntt::new(points, root);
    let mut data = input.to_vec();
    data.par_chunks_mut(points).for_each(|transform| ntt.apply(transform));
    data
}

/// The radix-2 transform of one size.
pub struct Ntt {
    /// Half the powers of the root.
    twiddles: Vec<u64>,
}

impl Ntt {
    /// For `points` points, a power of two from 2 up and the order of `root`.
    pub fn new(points: usize, root: u64) -> Self {
        Self { twiddles: powers(root).take(points / 2).collect() }
    }

    pub fn apply(&self, x: &mut [u64]) {
        let n = x.len();
        assert_eq!(n, 2 * self.twiddles.len(), "the transform is for another size");
        for index in 0..n {
            let reversed = index.reverse_bits() >> (usize::BITS - n.ilog2());
            if index <= reversed {
                (x[index], x[reversed]) = (reduce(x[reversed]), reduce(x[index]));
            }
        }
        for half in (0..n.ilog2()).map(|layer| 1 << layer) {
            for group in x.chunks_exact_mut(2 * half) {
                let (evens, odds) = group.split_at_mut(half);
                let twiddles = self.twiddles.iter().step_by(n / (2 * half));
                for ((even, odd), &twiddle) in evens.iter_mut().zip(odds).zip(twiddles) {
                    let turned = mul(*odd, twiddle);
                    (*even, *odd) = (add(*even, turned), sub(*even, turned));
                }
            }
        }
    }
}
