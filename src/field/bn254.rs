//! The scalar field of BN254, in Montgomery's form: times 2^256, and canonical. Its inverse's time depends on the value.

use std::array::from_fn;

/// The lowest word first.
pub type Wide = [u64; 4];

pub const MODULUS: Wide = [0x43E1_F593_F000_0001, 0x2833_E848_79B9_7091, 0xB850_45B6_8181_585D, 0x3064_4E72_E131_A029];
/// 2^512, the factor that brings an integer into the form.
pub const ENTRY: Wide = [0x1BB8_E645_AE21_6DA7, 0x53FE_3AB1_E35C_59E3, 0x8C49_833D_53BB_8085, 0x0216_D0B1_7F4E_44A5];
/// -1 / the modulus, modulo 2^64.
const CLEARING: u64 = 0xC2E1_F593_EFFF_FFFF;

/// A sum or a difference modulo 2^256, and its carry or borrow.
#[inline(always)]
fn ripple(x: Wide, y: Wide, step: fn(u64, u64, bool) -> (u64, bool)) -> (Wide, bool) {
    let (mut result, mut carry) = ([0; 4], false);
    (0..4).for_each(|place| (result[place], carry) = step(x[place], y[place], carry));
    (result, carry)
}

/// y may be the modulus.
#[inline]
pub fn sub(x: Wide, y: Wide) -> Wide {
    let (difference, borrowed) = ripple(x, y, u64::borrowing_sub);
    ripple(difference, MODULUS.map(|word| word & u64::from(borrowed).wrapping_neg()), u64::carrying_add).0
}

#[inline]
pub fn add(x: Wide, y: Wide) -> Wide {
    sub(x, ripple(MODULUS, y, u64::borrowing_sub).0)
}

/// x y / 2^256. y may be any integer.
#[inline]
pub fn mul(x: Wide, y: Wide) -> Wide {
    let mut sum = [0; 4];
    for word in y {
        let (lowest, mut carry) = x[0].carrying_mul(word, sum[0]);
        let multiple = lowest.wrapping_mul(CLEARING);
        let (_, mut other) = multiple.carrying_mul(MODULUS[0], lowest);
        for place in 1..4 {
            (sum[place], carry) = x[place].carrying_mul_add(word, sum[place], carry);
            (sum[place - 1], other) = multiple.carrying_mul_add(MODULUS[place], sum[place], other);
        }
        // The sum stays below twice the modulus, which has 254 bits.
        sum[3] = carry + other;
    }
    sub(sum, MODULUS)
}

/// 2^512 / x, and 0 for 0, by the binary GCD that `ptx/bn254/bn254_inv.ptx` explains.
pub fn inverse(x: Wide) -> Wide {
    let (mut u, mut v, mut a, mut b, mut k, mut is_swapped) = (MODULUS, x, [0; 4], [1, 0, 0, 0], 0, false);
    while v != [0; 4] {
        while v[0] & 1 == 0 {
            let (zeros, pair) = (v[0].trailing_zeros(), |low: u64, high: u64| u128::from(high) << 64 | u128::from(low));
            v = from_fn(|place| (pair(v[place], *v.get(place + 1).unwrap_or(&0)) >> zeros) as u64);
            a = from_fn(|place| (pair(*a.get(place.wrapping_sub(1)).unwrap_or(&0), a[place]) >> (64 - zeros)) as u64);
            k += zeros;
        }
        if ripple(v, u, u64::borrowing_sub).1 {
            (u, v, a, b, is_swapped) = (v, u, b, a, !is_swapped);
        }
        (v, b) = (ripple(v, u, u64::borrowing_sub).0, ripple(a, b, u64::carrying_add).0);
    }
    let power = |exponent: u32| from_fn(|place| 1u64.unbounded_shl(exponent.wrapping_sub(64 * place as u32)));
    let scaled = mul(mul(ENTRY, ENTRY), power(4));
    mul(mul(if is_swapped { a } else { sub([0; 4], a) }, scaled), power(508 - k))
}
