//! The products of the hashes' S-boxes on the CPU.
//!
//! Vector units multiply only 32 bits at a time, so vector code uses Montgomery products, as the kernels do. The
//! S-boxes need no conversion to or from Montgomery form, because their factors of 2^-64 cancel. Scalar code uses plain
//! 128-bit products.

use crate::field::reduce;
use crate::field::word::Word;
use std::hint::{black_box, cold_path, select_unpredictable};
use std::num::Wrapping;

pub const LOW: u64 = 0xFFFF_FFFF;

/// Like [`crate::field::mul_loose`], but with a branch for the borrow, which occurs in one product in 2^32. The branch
/// is what makes this faster than winter-crypto's product.
#[inline(always)]
pub fn loose_product(x: u64, y: u64) -> u64 {
    let whole = u128::from(x) * u128::from(y);
    let (mut difference, borrowed) = (whole as u64).overflowing_sub((whole >> 96) as u64);
    if borrowed {
        cold_path();
        // Without `black_box` the compiler hoists the subtraction above the branch, and every product pays for it.
        difference = black_box(difference) - LOW;
    }
    let (sum, carried) = difference.overflowing_add(((whole >> 64) as u64 & LOW) * LOW);
    select_unpredictable(carried, sum.wrapping_add(LOW), sum)
}

/// The low and the high 32 bits of `x`.
#[inline(always)]
pub fn halves<W: Word>(x: W) -> (W, W) {
    (x & W::of(LOW), x >> 32)
}

/// The exact x * y from products of 32 bits: its two low 32-bit words, and its high 64 bits.
#[inline(always)]
pub fn whole_product<W: Word>(x: W, y: W) -> (W, W, W) {
    let ((x0, x1), (y0, y1)) = (halves(x), halves(y));
    let (w0, carry) = halves(x0 * y0);
    let first = halves(x0 * y1 + carry);
    let second = halves(x1 * y0 + first.0);
    (w0, second.0, x1 * y1 + first.1 + second.1)
}

/// x * y / 2^64. The result is below p if y is.
#[inline(always)]
pub fn vector_product<W: Word>(x: W, y: W) -> W {
    let (w0, w1, high) = whole_product(x, y);
    W::montgomery((w1 << 32) + w0, high)
}

/// x * x / 2^64. The result may be p or more.
#[inline(always)]
pub fn vector_square<W: Word>(x: W) -> W {
    let (x0, x1) = halves(x);
    let (low, middle) = (x0 * x0, x0 * x1);
    W::montgomery(low + (middle << 33), x1 * x1 + ((middle + (low >> 33)) >> 31))
}

/// x * y, divided by 2^64 if `VECTOR`. The result is below p if y is.
#[inline(always)]
pub fn product<const VECTOR: bool>(x: u64, y: u64) -> u64 {
    if VECTOR { vector_product(Wrapping(x), Wrapping(y)).0 } else { reduce(loose_product(x, y)) }
}

/// x * x, divided by 2^64 if `VECTOR`. The result may be p or more.
#[inline(always)]
pub fn square<const VECTOR: bool>(x: u64) -> u64 {
    if VECTOR { vector_square(Wrapping(x)).0 } else { loose_product(x, x) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::{EDGES, mul, plus, pow};

    /// Whole permutations miss the rare carries, because after one round a state is as good as random.
    #[test]
    fn the_arithmetic_holds_at_the_edges() {
        let over_2_64 = |x| mul(x, pow(2, 128));
        for (x, y) in EDGES.into_iter().flat_map(|x| EDGES.map(|y| (x, reduce(y)))) {
            assert_eq!([product::<false>(x, y), product::<true>(x, y)], [mul(x, y), over_2_64(mul(x, y))]);
            assert_eq!([square::<false>(x), square::<true>(x)].map(reduce), [mul(x, x), over_2_64(mul(x, x))]);
            assert_eq!(plus(reduce(x), y), crate::field::add(x, y));
        }
    }
}
