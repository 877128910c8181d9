//! Arithmetic in the scalar field of BN254, whose modulus is q = [`MODULUS`].
//!
//! An element x is held in Montgomery form, as x * 2^256 modulo q. Operands and results are below q unless a function
//! says otherwise. The running time of [`inverse`] depends on its operand, so this code is not for secrets.

use std::array::from_fn;

/// A 256-bit integer, least significant word first.
pub type Wide = [u64; 4];

pub const MODULUS: Wide = [0x43E1_F593_F000_0001, 0x2833_E848_79B9_7091, 0xB850_45B6_8181_585D, 0x3064_4E72_E131_A029];
/// 2^512 modulo q. [`mul`] by this converts an integer into Montgomery form.
pub const ENTRY: Wide = [0x1BB8_E645_AE21_6DA7, 0x53FE_3AB1_E35C_59E3, 0x8C49_833D_53BB_8085, 0x0216_D0B1_7F4E_44A5];
/// -1 / q modulo 2^64, the constant of Montgomery reduction.
const NEGATIVE_INVERSE: u64 = 0xC2E1_F593_EFFF_FFFF;

/// Adds or subtracts word by word, as `step` does. Returns the result modulo 2^256, and the final carry or borrow.
#[inline(always)]
fn ripple(x: Wide, y: Wide, step: fn(u64, u64, bool) -> (u64, bool)) -> (Wide, bool) {
    let (mut result, mut carry) = ([0; 4], false);
    (0..4).for_each(|place| (result[place], carry) = step(x[place], y[place], carry));
    (result, carry)
}

/// x - y modulo q. y may be q itself.
#[inline]
pub fn sub(x: Wide, y: Wide) -> Wide {
    let (difference, borrowed) = ripple(x, y, u64::borrowing_sub);
    ripple(difference, MODULUS.map(|word| word & u64::from(borrowed).wrapping_neg()), u64::carrying_add).0
}

/// x + y modulo q.
#[inline]
pub fn add(x: Wide, y: Wide) -> Wide {
    sub(x, ripple(MODULUS, y, u64::borrowing_sub).0)
}

/// The Montgomery product x * y / 2^256 modulo q. y may be any 256-bit integer.
#[inline]
pub fn mul(x: Wide, y: Wide) -> Wide {
    let mut sum = [0; 4];
    for word in y {
        let (lowest, mut carry) = x[0].carrying_mul(word, sum[0]);
        let multiple = lowest.wrapping_mul(NEGATIVE_INVERSE);
        let (_, mut reduction_carry) = multiple.carrying_mul(MODULUS[0], lowest);
        for place in 1..4 {
            (sum[place], carry) = x[place].carrying_mul_add(word, sum[place], carry);
            (sum[place - 1], reduction_carry) = multiple.carrying_mul_add(MODULUS[place], sum[place], reduction_carry);
        }
        // This cannot overflow: the sum stays below 2q, and q has only 254 bits.
        sum[3] = carry + reduction_carry;
    }
    sub(sum, MODULUS)
}

/// The inverse in Montgomery form, 2^512 / x, or 0 if x = 0. `ptx/bn254/bn254_inv.ptx` explains the algorithm, a binary
/// GCD, with the same variable names.
pub fn inverse(x: Wide) -> Wide {
    let (mut u, mut v, mut a, mut b) = (MODULUS, x, [0; 4], [1, 0, 0, 0]);
    let (mut k, mut is_swapped) = (0, false);
    while v != [0; 4] {
        while v[0] & 1 == 0 {
            let zeros = v[0].trailing_zeros();
            let pair = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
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
