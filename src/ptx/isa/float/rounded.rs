//! The arithmetic whose result is the exact one, rounded once as IEEE 754 says.

use super::mode::{Mode, Rounding};
use super::real::Real;
use rustc_apfloat::{Float, Round};

/// Finishes a result that may underflow. `scaled(s)` is the rounded product of `s` and the exact result.
///
/// `.ftz` flushes a result that would be below the least normal number if it were rounded to full precision. That
/// includes some results that round up to that number as subnormals. Doubling them restores the missing bit.
pub(super) fn underflowing<T: Real, const N: usize>(mode: Mode, operands: [T; N], scaled: impl Fn(T) -> T) -> T {
    let (result, two) = (scaled(T::of(1.0)), T::of(2.0));
    let is_at_border = mode.flushes && result.with_sign(false) == T::LEAST_NORMAL;
    let is_tiny = is_at_border && scaled(two).with_sign(false) < two * T::LEAST_NORMAL;
    mode.finish(if is_tiny { T::of(0.0).with_sign(result.has_sign_bit()) } else { result }, operands)
}

/// Computes with the host's arithmetic if the mode rounds to nearest, and with the soft-float library if not.
fn round<T: Real>(mode: Mode, nearest: impl Fn() -> T, directed: impl Fn(Round) -> T::Soft) -> T {
    if mode.rounding == Rounding::Nearest { nearest() } else { T::from_soft(directed(mode.rounding.soft())) }
}

pub fn add<T: Real>(a: T, b: T, mode: Mode) -> T {
    let [x, y] = [a, b].map(|x| mode.flush(x));
    mode.finish(round(mode, || x + y, |round| x.soft().add_r(y.soft(), round).value), [a, b])
}

pub fn sub<T: Real>(a: T, b: T, mode: Mode) -> T {
    add(a, if b.is_nan() { b } else { -b }, mode)
}

pub fn mul<T: Real>(a: T, b: T, mode: Mode) -> T {
    underflowing(mode, [a, b], |scale| {
        let (x, y) = (scale * mode.flush(a), mode.flush(b));
        round(mode, || x * y, |round| x.soft().mul_r(y.soft(), round).value)
    })
}

pub fn fma<T: Real>(a: T, b: T, c: T, mode: Mode) -> T {
    underflowing(mode, [a, b, c], |scale| {
        let (x, y, z) = (scale * mode.flush(a), mode.flush(b), scale * mode.flush(c));
        round(mode, || x.fused(y, z), |round| x.soft().mul_add_r(y.soft(), z.soft(), round).value)
    })
}

pub fn div<T: Real>(a: T, b: T, mode: Mode) -> T {
    underflowing(mode, [a, b], |scale| {
        let (x, y) = (scale * mode.flush(a), mode.flush(b));
        round(mode, || x / y, |round| x.soft().div_r(y.soft(), round).value)
    })
}

/// As on an H100, `.ftz` has no effect on an `f64`.
pub fn rcp<T: Real>(a: T, mode: Mode) -> T {
    div(T::of(1.0), a, Mode { flushes: mode.flushes && size_of::<T>() == 4, ..mode })
}

/// The soft-float library has no square root. This takes the nearest one, and moves it by one unit in the last place if
/// its square shows that it lies on the wrong side.
pub fn sqrt<T: Real>(a: T, mode: Mode) -> T {
    let a = mode.flush(a);
    // An `f64` has more than twice the digits of an `f32`, so rounding a root twice does no harm.
    let nearest = T::of(libm::sqrt(a.wide()));
    // `a` is a float, so the exact square is above it just if the square rounded up is, and likewise below.
    let square = |round| T::from_soft(nearest.soft().mul_r(nearest.soft(), round).value);
    let root = match mode.rounding {
        Rounding::Zero | Rounding::Down if square(Round::TowardPositive) > a => T::from_raw(nearest.raw() - 1),
        Rounding::Up if square(Round::TowardNegative) < a => T::from_raw(nearest.raw() + 1),
        _ => nearest,
    };
    mode.finish(root, [a])
}
