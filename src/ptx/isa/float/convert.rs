//! `cvt` between the two floating-point types, and between them and integers.

use super::mode::{Mode, Rounding};
use super::real::{QUIET, Real};
use super::rounded::underflowing;
use rustc_apfloat::{Float, FloatConvert};

/// The bits that the fraction of an `f64` has beyond those of an `f32`.
const EXTRA_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;

fn integral<T: Real>(a: T, mode: Mode) -> f64 {
    let wide = mode.flush(a).wide();
    match mode.rounding {
        Rounding::Nearest => wide.round_ties_even(),
        Rounding::Zero => wide.trunc(),
        Rounding::Down => wide.floor(),
        Rounding::Up => wide.ceil(),
    }
}

/// Rounds to a whole number of the same type, as `cvt.rni.f32.f32` does.
pub fn to_integral<T: Real>(a: T, mode: Mode) -> T {
    mode.finish(T::of(integral(a, mode)), [a])
}

/// Rounds to the mode's integer type, and clamps to its range. The result is extended to 64 bits.
///
/// A NaN gives zero if neither type has 64 bits. Otherwise it gives the integer that has only its top bit set.
pub fn to_integer<T: Real>(a: T, mode: Mode) -> u64 {
    let ty = mode.integer();
    if a.is_nan() {
        return ty.value(u64::from(T::BITS == 64 || ty.bits == 64) << (ty.bits - 1)) as u64;
    }
    (integral(a, mode) as i128).clamp(*ty.range().start(), *ty.range().end()) as u64
}

/// Converts the low bits of `a`, which hold a value of the mode's integer type.
pub fn from_integer<T: Real>(a: u64, mode: Mode) -> T {
    let integer = mode.integer().value(a);
    let result = match mode.rounding {
        Rounding::Nearest => T::nearest_to(integer),
        rounding => T::from_soft(T::Soft::from_i128_r(integer, rounding.soft()).value),
    };
    mode.finish(result, [])
}

/// `cvt.f64.f32`. A NaN keeps its sign and its payload, unless `.ftz` has first made it the canonical one.
pub fn widen(a: f32, mode: Mode) -> f64 {
    let a = if mode.flushes { super::clamp(a, Mode { saturates: false, ..mode }) } else { a };
    let as_nan = f64::from_raw(a.raw() >> 31 << 63 | 0x7FF << 52 | QUIET | a.raw() << EXTRA_BITS);
    mode.finish(a.wide(), [as_nan])
}

/// `cvt.f32.f64`. A NaN keeps its sign and the top of its payload.
pub fn narrow(a: f64, mode: Mode) -> f32 {
    if a.is_nan() && !mode.saturates {
        return f32::from_raw((a.raw() | QUIET) >> EXTRA_BITS & 0x7FFF_FFFF).with_sign(a.has_sign_bit());
    }
    underflowing(mode, [], |scale: f32| {
        f32::from_soft((scale.wide() * a).soft().convert_r(mode.rounding.soft(), &mut false).value)
    })
}
