//! The reference for the chains: plain modular arithmetic with `num-bigint`, independent of any form.

use super::{Chains, Op};
use num_bigint::BigUint;

pub fn integer(words: &[u64]) -> BigUint {
    BigUint::from_slice(bytemuck::cast_slice(words))
}

/// The result of the chain with this `index` in the grid, least significant word first.
pub fn result(chains: &Chains, pairs: &[u64], index: usize) -> Vec<u64> {
    let field = chains.form.field();
    let [mut x, mut y] = chains.operands(pairs, index).map(integer);
    let modulus = &integer(field.modulus());
    let inverse = |value: &BigUint| value.modinv(modulus).unwrap_or_default();
    for _ in 0..chains.steps {
        let next = match chains.op {
            Op::Add => &x + &y,
            Op::Sub => &x + modulus - &y % modulus,
            Op::Mul => &x * &y,
            Op::Div => &x * inverse(&y),
            Op::Inv => &x + inverse(&y),
            Op::Exp => x.modpow(&y, modulus),
        } % modulus;
        (x, y) = if chains.op == Op::Exp { (next, y) } else { (y, next) };
    }
    let last = if chains.op == Op::Exp { x } else { y };
    last.iter_u64_digits().chain(std::iter::repeat(0)).take(field.words()).collect()
}
