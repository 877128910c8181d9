//! The types of the operands.

pub(super) mod sealed {
    /// The conversions that let one definition serve every width.
    pub trait Bits: Copy + Ord {
        const BITS: u32;
        const SIGNED: bool;
        /// The value in 64 bits, extended as its signedness says.
        fn wide(self) -> u64;
        /// The low bits of `wide`.
        fn low(wide: u64) -> Self;
    }
}

/// An integer type that PTX has: 8, 16, 32 or 64 bits, signed or not.
pub trait Int: sealed::Bits {}

/// An integer type with a `.wide` multiplication.
pub trait Narrow: Int {
    /// The type of twice the width and the same signedness.
    type Wide: Int;
}

use sealed::Bits;

macro_rules! ints {
    ($($int:ty $(=> $wide:ty)?),*) => {$(
        impl Bits for $int {
            const BITS: u32 = <$int>::BITS;
            const SIGNED: bool = <$int>::MIN != 0;
            #[inline(always)]
            fn wide(self) -> u64 {
                self as u64
            }
            #[inline(always)]
            fn low(wide: u64) -> Self {
                wide as Self
            }
        }
        impl Int for $int {}
        $(impl Narrow for $int {
            type Wide = $wide;
        })?
    )*};
}
ints!(u8, i8, u16 => u32, i16 => i32, u32 => u64, i32 => i64, u64, i64);

/// The carry flag.
///
/// After a subtraction the hardware leaves it set when there was **no** borrow, so `subc` computes
/// `a + !b + flag`, and additions and subtractions can share one chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Carry(pub bool);

/// The value's own bits, with zeros above them.
#[inline(always)]
pub(super) fn unsigned<T: Int>(a: T) -> u64 {
    a.wide() & (u64::MAX >> (64 - T::BITS))
}

#[inline(always)]
pub(super) fn top_bit<T: Int>(a: T) -> bool {
    unsigned(a) >> (T::BITS - 1) != 0
}

/// The exact value.
#[inline(always)]
pub(super) fn exact<T: Int>(a: T) -> i128 {
    if T::SIGNED { (a.wide() as i64).into() } else { a.wide().into() }
}

/// A mask of the low `count` bits, for any count.
#[inline(always)]
pub(super) fn ones(count: u32) -> u64 {
    u64::MAX.unbounded_shl(count) ^ u64::MAX
}
