//! The modifiers of a floating-point instruction, packed into one operand.

use super::real::Real;
use crate::ptx::ast::{Class, Type};
use crate::ptx::isa::{Kind, meaning::Value};
use rustc_apfloat::Round;

/// The direction in which a result is rounded: `.rn`, `.rz`, `.rm` or `.rp`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rounding {
    /// To the nearest value, and to the even one in a tie.
    #[default]
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub const ALL: [Self; 4] = [Self::Nearest, Self::Zero, Self::Down, Self::Up];

    pub(super) fn soft(self) -> Round {
        [Round::NearestTiesToEven, Round::TowardZero, Round::TowardNegative, Round::TowardPositive][self as usize]
    }
}

/// The outcomes of a comparison, as bits of [`Mode::detail`].
pub mod relation {
    pub const LESS: u8 = 1;
    pub const EQUAL: u8 = 2;
    pub const GREATER: u8 = 4;
    /// An operand is a NaN.
    pub const UNORDERED: u8 = 8;
}

/// The classes that `testp` tells apart, as bits of [`Mode::detail`].
pub mod class {
    /// In PTX this includes zero.
    pub const NORMAL: u8 = 1;
    pub const SUBNORMAL: u8 = 2;
    pub const INFINITE: u8 = 4;
    pub const NAN: u8 = 8;
}

/// The modifiers of a floating-point instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    pub rounding: Rounding,
    /// `.ftz`: subnormal operands and results become zeros of the same sign.
    pub flushes: bool,
    /// `.sat`: the result is clamped to the range from +0 to 1, and a NaN becomes +0.
    pub saturates: bool,
    /// `.NaN` of `min` and `max`: one NaN operand is enough to make the result a NaN.
    pub keeps_nan: bool,
    /// `.xorsign.abs` of `min` and `max`: magnitudes are compared, and the result has the sign of the product.
    pub xorsign_abs: bool,
    /// The [`relation`]s or [`class`]es that a test accepts, or the integer type of a conversion.
    pub detail: u8,
}

impl Mode {
    /// This mode, for a conversion to or from the integer type `ty`.
    pub fn with_integer(self, ty: Type) -> Self {
        Self { detail: (ty.bits / 8).ilog2() as u8 | u8::from(ty.class == Class::Signed) << 2, ..self }
    }

    pub(super) fn integer(self) -> Type {
        Type { class: if self.detail & 4 == 0 { Class::Unsigned } else { Class::Signed }, bits: 8 << (self.detail & 3) }
    }

    /// The operand that stands for this mode.
    pub fn word(self) -> u32 {
        let flags = [self.flushes, self.saturates, self.keeps_nan, self.xorsign_abs];
        let flags: u32 = (2..).zip(flags).map(|(bit, flag)| u32::from(flag) << bit).sum();
        self.rounding as u32 | flags | u32::from(self.detail) << 8
    }

    /// Applies `.ftz` to an operand or a result.
    pub(super) fn flush<T: Real>(self, a: T) -> T {
        if self.flushes && a.is_subnormal() { T::of(0.0).with_sign(a.has_sign_bit()) } else { a }
    }

    /// Applies `.ftz` and `.sat` to a result. If it is a NaN, gives it the bits that a GPU does for these `operands`.
    pub(super) fn finish<T: Real, const N: usize>(self, result: T, operands: [T; N]) -> T {
        match self.flush(result) {
            result if self.saturates => T::of(if result.wide() > 0.0 { result.wide().min(1.0) } else { 0.0 }),
            result if result.is_nan() => T::nan(operands),
            result => result,
        }
    }
}

impl Value for Mode {
    const KIND: Kind = Kind::Int(32);

    #[inline(always)]
    fn from_words(words: &[u32]) -> Self {
        let [flushes, saturates, keeps_nan, xorsign_abs] = [2, 3, 4, 5].map(|bit| words[0] >> bit & 1 == 1);
        let (rounding, detail) = (Rounding::ALL[words[0] as usize % 4], (words[0] >> 8) as u8);
        Self { rounding, flushes, saturates, keeps_nan, xorsign_abs, detail }
    }

    fn to_words(self, words: &mut [u32]) {
        words[0] = self.word();
    }
}
