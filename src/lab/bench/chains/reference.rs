//! A chain in `num-bigint`'s arithmetic, which knows no form.

use super::{Chains, Op};
use num_bigint::BigUint;

pub fn integer(words: &[u64]) -> BigUint {
    BigUint::from_slice(bytemuck::cast_slice(words))
}

/// The words of one result.
pub fn result(job: &Chains, pairs: &[u64], index: usize) -> Vec<u64> {
    let (field, [mut x, mut y]) = (job.form.field(), job.operands(pairs, index).map(integer));
    let modulus = &integer(field.modulus());
    let inverse = |value: &BigUint| value.modinv(modulus).unwrap_or_default();
    for _ in 0..job.steps {
        let next = match job.op {
            Op::Add => &x + &y,
            Op::Sub => &x + modulus - &y % modulus,
            Op::Mul => &x * &y,
            Op::Div => &x * inverse(&y),
            Op::Inv => &x + inverse(&y),
            Op::Exp => x.modpow(&y, modulus),
        } % modulus;
        (x, y) = if job.op == Op::Exp { (next, y) } else { (y, next) };
    }
    let last = if job.op == Op::Exp { x } else { y };
    last.iter_u64_digits().chain(std::iter::repeat(0)).take(field.words()).collect()
}
