//! Simple implementations of the NTT `X[k] = sum of x[j] * w^(jk)`, against which the kernels are checked. Inputs and
//! outputs are in natural order. An input can be any u64, and the outputs are canonical.

use crate::field::{add, mul, pow, powers, reduce, sub};
use rayon::prelude::*;

/// Computes the NTT from its definition, in quadratic time. The length of `x` must be the order of `root`.
pub fn direct(x: &[u64], root: u64) -> Vec<u64> {
    let table: Vec<_> = powers(root).take(x.len()).collect();
    let output = |k: usize| {
        x.iter().enumerate().fold(0, |sum, (j, &value)| add(sum, mul(value, table[(j * k) & (x.len() - 1)])))
    };
    (0..x.len()).map(output).collect()
}

/// Applies the NTT `times` times, at the cost of at most one. Two NTTs in a row multiply the input by n and negate its
/// indices.
pub fn repeated(x: &[u64], root: u64, times: u32) -> Vec<u64> {
    let (n, pairs) = (x.len(), times / 2);
    let base = if times % 2 == 1 { direct(x, root) } else { x.to_vec() };
    let scale = pow(n as u64, pairs.into());
    (0..n).map(|k| mul(scale, base[if pairs % 2 == 1 { (n - k) % n } else { k }])).collect()
}

/// Transforms `input` as consecutive NTTs of `points` words each, on all cores.
pub fn batch(input: &[u64], points: usize, root: u64) -> Vec<u64> {
    let ntt = Ntt::new(points, root);
    let mut data = input.to_vec();
    data.par_chunks_mut(points).for_each(|transform| ntt.apply(transform));
    data
}

/// The textbook radix-2 NTT, for one size and root.
pub struct Ntt {
    /// The first n / 2 powers of the root.
    twiddles: Vec<u64>,
}

impl Ntt {
    /// `points` must be a power of two, at least 2, and the order of `root`.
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
