//! The products of the hashes' S-boxes on the CPU.
//!
//! The parameter `VECTOR` chooses the multiplication. Vector units multiply only 32 bits at a time, so vector code uses
//! Montgomery products, as the kernels do. The S-boxes need no conversion to or from Montgomery form, because their
//! factors of 2^-64 cancel. Scalar code uses plain 128-bit products.

use crate::field::{montgomery, reduce};
use std::hint::{black_box, cold_path, select_unpredictable};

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

/// The exact x * y from products of 32 bits: its two low 32-bit words, and its high 64 bits.
#[inline(always)]
pub fn whole_product(x: u64, y: u64) -> (u64, u64, u64) {
    let (low, high) = ((x & LOW) * (y & LOW), (x >> 32) * (y >> 32));
    let first = (x & LOW) * (y >> 32) + (low >> 32);
    let second = (x >> 32) * (y & LOW) + (first & LOW);
    (low & LOW, second & LOW, high + (first >> 32) + (second >> 32))
}

/// x * y, divided by 2^64 if `VECTOR`. The result is below p if y is.
#[inline(always)]
pub fn product<const VECTOR: bool>(x: u64, y: u64) -> u64 {
    if !VECTOR {
        return reduce(loose_product(x, y));
    }
    let (w0, w1, high) = whole_product(x, y);
    montgomery(w1 << 32 | w0, high)
}

/// x * x, divided by 2^64 if `VECTOR`. The result may be p or more.
#[inline(always)]
pub fn square<const VECTOR: bool>(x: u64) -> u64 {
    if !VECTOR {
        return loose_product(x, x);
    }
    let (low, middle, high) = ((x & LOW) * (x & LOW), (x & LOW) * (x >> 32), (x >> 32) * (x >> 32));
    montgomery(low.wrapping_add(middle << 33), high + ((middle + (low >> 33)) >> 31))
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
