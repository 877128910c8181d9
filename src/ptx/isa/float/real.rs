//! What `f32` and `f64` have in common, so that each instruction is written once for both.

use rustc_apfloat::{Float, ieee};
use std::ops::{Add, Div, Mul, Neg};

/// The bit that makes an `f64` NaN a quiet one.
pub const QUIET: u64 = 1 << 51;

/// `f32` or `f64`. The operators round to nearest.
pub trait Real:
    Copy + PartialOrd + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    /// The same format in the soft-float library.
    type Soft: Float;
    const BITS: u32;
    const LEAST_NORMAL: Self;

    fn raw(self) -> u64;
    fn from_raw(raw: u64) -> Self;
    /// The same value as an `f64`.
    fn wide(self) -> f64;
    /// The value nearest to `wide`.
    fn of(wide: f64) -> Self;
    fn nearest_to(integer: i128) -> Self;
    /// `self * b + c`, rounded once, to nearest.
    fn fused(self, b: Self, c: Self) -> Self;
    fn is_subnormal(self) -> bool;

    /// The NaN that a GPU gives for an operation on `operands`. For `f32` it is always the same one. For `f64` it is
    /// the first NaN among the operands, made quiet, or else a default.
    fn nan<const N: usize>(operands: [Self; N]) -> Self {
        let passed_on = || operands.into_iter().find(|a| a.is_nan()).map(|a| a.raw() | QUIET);
        Self::from_raw(if Self::BITS == 32 { 0x7FFF_FFFF } else { passed_on().unwrap_or(0xFFF8 << 48) })
    }

    fn is_nan(self) -> bool {
        self.wide().is_nan()
    }

    fn has_sign_bit(self) -> bool {
        self.raw() >> (Self::BITS - 1) == 1
    }

    fn with_sign(self, negative: bool) -> Self {
        if self.has_sign_bit() == negative { self } else { -self }
    }

    fn soft(self) -> Self::Soft {
        Self::Soft::from_bits(self.raw().into())
    }

    fn from_soft(soft: Self::Soft) -> Self {
        Self::from_raw(soft.to_bits() as u64)
    }
}

macro_rules! reals {
    ($($float:ident: $bits:ty, $soft:ty, $fma:path;)*) => {$(
        impl Real for $float {
            type Soft = $soft;
            const BITS: u32 = <$bits>::BITS;
            const LEAST_NORMAL: Self = Self::MIN_POSITIVE;

            fn raw(self) -> u64 {
                self.to_bits().into()
            }
            fn from_raw(raw: u64) -> Self {
                Self::from_bits(raw as $bits)
            }
            fn wide(self) -> f64 {
                self.into()
            }
            fn of(wide: f64) -> Self {
                wide as Self
            }
            fn nearest_to(integer: i128) -> Self {
                integer as Self
            }
            fn fused(self, b: Self, c: Self) -> Self {
                $fma(self, b, c)
            }
            fn is_subnormal(self) -> bool {
                $float::is_subnormal(self)
            }
        }
    )*};
}
reals! {
    f32: u32, ieee::Single, libm::fmaf;
    f64: u64, ieee::Double, libm::fma;
}
