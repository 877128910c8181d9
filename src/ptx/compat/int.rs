//! The operand types: PTX's integers and the carry flag.

pub(super) mod sealed {
    /// Conversions to and from `u64`, which let one definition of an instruction serve every width.
    pub trait Bits: Copy + Ord {
        const BITS: u32;
        const SIGNED: bool;
        /// The value in 64 bits: sign-extended if the type is signed, and zero-extended otherwise.
        fn wide(self) -> u64;
        /// Truncates `wide` to this type.
        fn low(wide: u64) -> Self;
    }
}

/// A Rust integer type that stands for a PTX type: `u8`, `u16`, `u32`, `u64`, `i8`, `i16`, `i32` or `i64`.
///
/// This trait is sealed: other crates cannot implement it.
pub trait Int: sealed::Bits {}

/// An integer type that PTX's `mul.wide` and `mad.wide` accept: `u16`, `u32`, `i16` or `i32`.
pub trait Narrow: Int {
    /// The type of the full product, which has twice the width and the same signedness.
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

/// PTX's carry flag, which `.cc` instructions set and `addc`, `subc` and `madc` read.
///
/// After an addition, the flag is set if there was a carry. After a subtraction, the hardware sets it if there was
/// **no** borrow. So `subc` computes `a + !b + flag`, and additions and subtractions can share one carry chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Carry(pub bool);

/// The bits of `a`, zero-extended to 64 bits even if its type is signed.
#[inline(always)]
pub(super) fn unsigned<T: Int>(a: T) -> u64 {
    a.wide() & (u64::MAX >> (64 - T::BITS))
}

#[inline(always)]
pub(super) fn top_bit<T: Int>(a: T) -> bool {
    unsigned(a) >> (T::BITS - 1) != 0
}

/// The value of `a` in a type that holds every signed and unsigned operand.
#[inline(always)]
pub(super) fn exact<T: Int>(a: T) -> i128 {
    if T::SIGNED { (a.wide() as i64).into() } else { a.wide().into() }
}

/// A mask of the low `count` bits, for any count.
#[inline(always)]
pub(super) fn ones(count: u32) -> u64 {
    u64::MAX.unbounded_shl(count) ^ u64::MAX
}
