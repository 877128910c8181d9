//! Arithmetic in the Goldilocks field, p = 2^64 - 2^32 + 1, and the forms in which kernels hold its elements.
//!
//! An element is a plain `u64`. It is *canonical* if it is below p, and *loose* if it may be p or more. Unless they say
//! otherwise, the functions here accept loose values and return canonical ones. Reduction needs no division, because
//! 2^64 = 2^32 - 1 and 2^96 = -1 modulo p.
//!
//! [`Limbs`] and [`Gauss`] model the kernels' redundant forms, and a [`Blueprint`] lists the values that a kernel
//! should hold at each stage. A [`Sample`] is the value of a polynomial at a random point, which is how `gptx prove` compares
//! two of them. [`Quadratic`] is the extension field of a STARK's challenges. [`bn254`] is a second field, for comparison in benchmarks.

pub mod bn254;
mod limbs;
mod quadratic;
mod sample;
mod stages;
#[cfg(test)]
mod tests;
pub(crate) mod word;

use std::hint::select_unpredictable;
use std::num::Wrapping;
use word::Word;

pub use limbs::{Gauss, Limbs, Twiddle};
pub use quadratic::Quadratic;
pub use sample::{Element, Sample, WideSample};
pub use stages::{Blueprint, Formula, Stage, Value};

/// The Goldilocks prime, 2^64 - 2^32 + 1.
pub const P: u64 = 0xFFFF_FFFF_0000_0001;

/// 2^64 mod p.
const EPSILON: u64 = (1 << 32) - 1;

/// Test inputs at which carries, limb boundaries or the reduction change behaviour. Random inputs almost never hit
/// them.
pub const EDGES: [u64; 16] = [
    0,
    1,
    (1 << 24) - 1,
    1 << 24,
    (1 << 24) + 1,
    (1 << 32) - 1,
    1 << 32,
    (1 << 32) + 1,
    (1 << 48) - 1,
    1 << 48,
    (1 << 48) + 1,
    1 << 63,
    P - 1,
    P,
    P + 1,
    u64::MAX,
];

/// The canonical value of `x`.
#[inline]
pub fn reduce(x: u64) -> u64 {
    select_unpredictable(x >= P, x.wrapping_sub(P), x)
}

/// The canonical residue of any integer, which may be negative.
pub fn residue(x: i128) -> u64 {
    x.rem_euclid(P.into()) as u64
}

/// a - b modulo p.
#[inline]
pub fn sub(a: u64, b: u64) -> u64 {
    let (difference, borrowed) = reduce(a).overflowing_sub(reduce(b));
    select_unpredictable(borrowed, difference.wrapping_add(P), difference)
}

/// a + b modulo p.
#[inline]
pub fn add(a: u64, b: u64) -> u64 {
    let (a, gap) = (reduce(a), P - reduce(b));
    select_unpredictable(a >= gap, a.wrapping_sub(gap), a.wrapping_sub(gap).wrapping_add(P))
}

/// x - y modulo p, for y <= p. It is faster than [`sub`], which reduces its operands. The result is canonical if x is.
#[inline(always)]
pub fn minus(x: u64, y: u64) -> u64 {
    Wrapping(x).minus(Wrapping(y)).0
}

/// x + y modulo p, for y <= p. It is faster than [`add`], which reduces its operands. The result is canonical if x is.
#[inline(always)]
pub fn plus(x: u64, y: u64) -> u64 {
    minus(x, P.wrapping_sub(y))
}

/// Montgomery reduction: (low + 2^64 high) / 2^64 modulo p. The result is canonical if `high` is below p.
#[inline(always)]
pub fn montgomery(low: u64, high: u64) -> u64 {
    Word::montgomery(Wrapping(low), Wrapping(high)).0
}

/// x 2^64 modulo p, which is x in Montgomery form.
#[inline]
pub fn to_montgomery(x: u64) -> u64 {
    mul(x, EPSILON)
}

/// x / 2^64 modulo p.
#[inline]
pub fn from_montgomery(x: u64) -> u64 {
    montgomery(x, 0)
}

/// A u64 congruent to a * b, which may be p or more.
#[inline]
pub fn mul_loose(a: u64, b: u64) -> u64 {
    reduce_loose(u128::from(a) * u128::from(b))
}

/// A u64 congruent to `wide`, which may be p or more.
#[inline]
pub fn reduce_loose(wide: u128) -> u64 {
    let (low, w2, w3) = (wide as u64, (wide >> 64) as u32, (wide >> 96) as u64);
    // 2^96 = -1. After a borrow the difference is at least 2^64 - 2^32, so the correction cannot borrow.
    let (difference, borrowed) = low.overflowing_sub(w3);
    let difference = difference - select_unpredictable(borrowed, EPSILON, 0);
    // 2^64 = EPSILON. After a carry the sum is below EPSILON^2, so the correction cannot carry.
    let (sum, carried) = difference.overflowing_add(u64::from(w2) * EPSILON);
    sum + select_unpredictable(carried, EPSILON, 0)
}

/// a * b modulo p.
#[inline]
pub fn mul(a: u64, b: u64) -> u64 {
    reduce(mul_loose(a, b))
}

/// base^exponent modulo p.
pub fn pow(base: u64, exponent: u64) -> u64 {
    (0..64).rev().fold(1, |power, bit| mul(mul(power, power), if exponent >> bit & 1 == 1 { base } else { 1 }))
}

/// 1 / x, by Fermat's little theorem. It is 0 if x is.
pub fn inverse(x: u64) -> u64 {
    pow(x, P - 2)
}

/// The endless sequence 1, base, base^2, and so on.
pub fn powers(base: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(1), move |&power| Some(mul(power, base)))
}

/// The name of each convention for roots of unity, and its primitive root of order 2^32. Smaller roots are powers of
/// that one. The 64th root is 8 in every convention except `plonky3`.
pub const CONVENTIONS: [(&str, u64); 3] =
    [("winterfell", 0x64FD_D1A4_6201_E246), ("plonky3", 0x1856_29DC_DA58_878C), ("tester", 0x0000_005A_1597_A0CA)];

/// The primitive 2^log_n-th root of unity in the named convention. `None` if the name is unknown or `log_n` is above
/// 32.
pub fn root_of(convention: &str, log_n: u32) -> Option<u64> {
    let (_, largest) = CONVENTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(convention))?;
    Some(pow(*largest, 1 << 32u32.checked_sub(log_n)?))
}

/// The primitive 2^log_n-th root of unity in the `tester` convention. Panics if `log_n` is above 32.
pub fn tester_root(log_n: u32) -> u64 {
    root_of("tester", log_n).expect("the field has roots up to the order 2^32")
}
