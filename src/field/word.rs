//! [`Word`] lets the CPU's field arithmetic be written once, for a single u64 and for a vector of them.

use super::EPSILON;
use std::hint::select_unpredictable;
use std::num::Wrapping;
use std::ops::{Add, BitAnd, Mul, Shl, Shr, Sub};

/// One or more u64s, each from a different hash state. The operators wrap.
pub trait Word:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    /// How many u64s it holds.
    const STATES: usize;

    fn from_fn(of_state: impl FnMut(usize) -> u64) -> Self;
    fn at(self, state: usize) -> u64;
    /// Shifts right, and keeps the sign.
    fn signed_shr(self, bits: usize) -> Self;
    /// `value` where `self` is below `other`, and 0 elsewhere.
    fn if_below(self, other: Self, value: u64) -> Self;

    #[inline(always)]
    fn of(value: u64) -> Self {
        Self::from_fn(|_| value)
    }

    /// [`minus`](super::minus) of each u64.
    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        self - other - self.if_below(other, EPSILON)
    }

    /// [`montgomery`](super::montgomery) of each u64.
    #[inline(always)]
    fn montgomery(low: Self, high: Self) -> Self {
        let m = low + (low << 32);
        high.minus(m - (m >> 32) - m.if_below(low, 1))
    }
}

/// A single u64. The compiler vectorises loops over these, for any instruction set that is chosen at run time.
pub type Single = Wrapping<u64>;

impl Word for Single {
    const STATES: usize = 1;

    #[inline(always)]
    fn from_fn(mut of_state: impl FnMut(usize) -> u64) -> Self {
        Self(of_state(0))
    }

    #[inline(always)]
    fn at(self, _: usize) -> u64 {
        self.0
    }

    #[inline(always)]
    fn signed_shr(self, bits: usize) -> Self {
        Self((self.0 as i64 >> bits) as u64)
    }

    #[inline(always)]
    fn if_below(self, other: Self, value: u64) -> Self {
        Self(select_unpredictable(self < other, value, 0))
    }
}

/// A whole AVX-512 register. When the compiler tunes for an Intel processor, as with `-C target-cpu=native`, it
/// vectorises loops over [`Single`]s with only half of each register. This type uses AVX-512 only if the compiler flags
/// enable it for the whole build.
#[cfg(any(test, target_feature = "avx512f"))]
impl Word for wide::u64x8 {
    const STATES: usize = 8;

    #[inline(always)]
    fn from_fn(of_state: impl FnMut(usize) -> u64) -> Self {
        Self::from_array(std::array::from_fn(of_state))
    }

    #[inline(always)]
    fn at(self, state: usize) -> u64 {
        self.to_array()[state]
    }

    #[inline(always)]
    fn signed_shr(self, bits: usize) -> Self {
        (self.cast_signed() >> bits).cast_unsigned()
    }

    #[inline(always)]
    fn if_below(self, other: Self, value: u64) -> Self {
        self.simd_lt(other) & Self::of(value)
    }
}
