//! The unreduced sums in which the CPU does Poseidon2's linear layers, in a scalar and a vector form.

use crate::field::P;
use crate::field::word::{Single, Word};
use crate::ops::hash::products::{LOW, halves, loose_product, vector_product, vector_square, whole_product};
use std::hint::{black_box, cold_path};
use std::num::Wrapping;

/// One lane of a state, as an unreduced sum. It may grow to nearly 2^30 times a u64, with either sign.
pub trait Sum: Copy {
    type Word: Word;

    /// A product of an S-box. The vector form divides each by 2^64, and over a whole S-box those factors cancel.
    fn product(x: Self::Word, y: Self::Word) -> Self::Word;
    fn square(x: Self::Word) -> Self::Word;
    /// The last product of an S-box. It is at most twice as large as a u64.
    fn of_product(x: Self::Word, y: Self::Word) -> Self;
    fn of(word: Self::Word) -> Self;
    /// `self` + `factor` * `other`.
    fn add_times(self, factor: i64, other: Self) -> Self;
    /// `self` / 2^`bits` modulo p.
    fn divided(self, bits: u32) -> Self;
    /// A u64 that is congruent to `self` + `constant`, and may be p or more.
    fn reduced(self, constant: u64) -> Self::Word;
    /// The two words in which it is stored.
    fn words(self) -> [Self::Word; 2];
    fn from_words(words: [Self::Word; 2]) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::of(Word::of(0))
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.add_times(1, other)
    }
}

/// The scalar form.
impl Sum for i128 {
    type Word = Single;

    #[inline(always)]
    fn product(x: Single, y: Single) -> Single {
        Wrapping(loose_product(x.0, y.0))
    }

    #[inline(always)]
    fn square(x: Single) -> Single {
        Self::product(x, x)
    }

    #[inline(always)]
    fn of_product(x: Single, y: Single) -> Self {
        let whole = u128::from(x.0) * u128::from(y.0);
        let (w2, w3) = ((whole >> 64) as u64 & LOW, (whole >> 96) as u64);
        Self::from(whole as u64) + Self::from(w2 * LOW) - Self::from(w3)
    }

    #[inline(always)]
    fn of(word: Single) -> Self {
        word.0.into()
    }

    #[inline(always)]
    fn add_times(self, factor: i64, other: Self) -> Self {
        self.wrapping_add(other.wrapping_mul(factor.into()))
    }

    /// The bits that are shifted out are worth t / 2^32, which is t - 2^32 t.
    #[inline(always)]
    fn divided(self, bits: u32) -> Self {
        let t = u64::from((self as u32) << (32 - bits));
        (self >> bits).wrapping_sub(((t << 32) - t).into())
    }

    #[inline(always)]
    fn reduced(self, constant: u64) -> Single {
        let whole = self.wrapping_add(constant.into());
        let top = (whole >> 64) as i64;
        // 2^64 is 2^32 - 1 modulo p. The top is nearly always small, and the addition then rarely wraps.
        let (sum, wrapped) = (whole as u64).overflowing_add_signed(top.wrapping_mul(LOW as i64));
        if wrapped {
            cold_path();
            return Wrapping(black_box(sum).wrapping_add_signed(top.signum() * LOW as i64));
        }
        Wrapping(sum)
    }

    #[inline(always)]
    fn words(self) -> [Single; 2] {
        [Wrapping(self as u64), Wrapping((self >> 64) as u64)]
    }

    #[inline(always)]
    fn from_words([low, high]: [Single; 2]) -> Self {
        Self::from(low.0) | Self::from(high.0) << 64
    }
}

/// The vector form, low + 2^32 high, where both are signed. Its sums need no carry.
#[derive(Clone, Copy)]
pub struct Halves<W>(W, W);

impl<W: Word> Sum for Halves<W> {
    type Word = W;

    #[inline(always)]
    fn product(x: W, y: W) -> W {
        vector_product(x, y)
    }

    #[inline(always)]
    fn square(x: W) -> W {
        vector_square(x)
    }

    /// With f = 2^32, the four words of a product divided by 2^64 are (w2 + w1) + f (w3 - w0 - w1).
    #[inline(always)]
    fn of_product(x: W, y: W) -> Self {
        let (w0, w1, high) = whole_product(x, y);
        let (w2, w3) = halves(high);
        Self(w2 + w1, w3 - (w0 + w1))
    }

    #[inline(always)]
    fn of(word: W) -> Self {
        let (low, high) = halves(word);
        Self(low, high)
    }

    #[inline(always)]
    fn add_times(self, factor: i64, other: Self) -> Self {
        let factor = W::of(factor as u64);
        Self(self.0 + other.0 * factor, self.1 + other.1 * factor)
    }

    #[inline(always)]
    fn divided(self, bits: u32) -> Self {
        let bits = bits as usize;
        let (low, high) = (halves(self.0 << (32 - bits)).0, halves(self.1 << (32 - bits)).0);
        Self(self.0.signed_shr(bits) + (low + high), self.1.signed_shr(bits) - low)
    }

    #[inline(always)]
    fn reduced(self, constant: u64) -> W {
        // The bias is 2^30 p, and makes both halves positive.
        let low = self.0 + W::of((1 << 62) + (1 << 30) + (constant & LOW));
        let high = self.1 + W::of((1 << 62) - (1 << 31) + (constant >> 32));
        (low + ((high & W::of(!LOW)) - (high >> 32))).minus(W::of(P) - (high << 32))
    }

    #[inline(always)]
    fn words(self) -> [W; 2] {
        [self.0, self.1]
    }

    #[inline(always)]
    fn from_words([low, high]: [W; 2]) -> Self {
        Self(low, high)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::field::{EDGES, mul, reduce, residue};

    /// The largest sum, in multiples of a u64.
    pub const LIMIT: i64 = (1 << 30) - 4;

    /// `of_halves` makes low + 2^32 high. A product times `factor` is the plain product.
    fn check<S: Sum>(of_halves: impl Fn(i64, i64) -> S, factor: u64) {
        let value = |sum: S, constant| reduce(sum.reduced(constant).at(S::Word::STATES - 1));
        let ends = [0, 1, -1, LOW as i64, -(LOW as i64), 1 << 32, LIMIT << 32, -LIMIT << 32];
        for (low, high) in ends.into_iter().flat_map(|low| ends.map(|high| (low, high))) {
            let (sum, whole) = (of_halves(low, high), i128::from(low) + (i128::from(high) << 32));
            for constant in [0, P - 1] {
                assert_eq!(value(sum, constant), residue(whole + i128::from(constant)));
            }
            for bits in 1..=3 {
                assert_eq!(mul(value(sum.divided(bits), 0), 1 << bits), residue(whole));
            }
        }
        for (x, y) in EDGES.into_iter().flat_map(|x| EDGES.map(|y| (x, y))) {
            let (a, b) = (Word::of(x), Word::of(y));
            let products = [S::of_product(a, b), S::of(S::product(a, b)), S::of(S::square(a))];
            assert_eq!(products.map(|sum| mul(value(sum, 0), factor)), [mul(x, y), mul(x, y), mul(x, x)]);
        }
    }

    /// Whole permutations never come near the largest sums.
    #[test]
    fn sums_hold_at_their_limits() {
        check(|low, high| i128::from(low) + (i128::from(high) << 32), 1);
        check(|low, high| Halves(Single::of(low as u64), Single::of(high as u64)), LOW);
        check(|low, high| Halves(wide::u64x8::of(low as u64), Word::of(high as u64)), LOW);
    }
}
