//! What PTX's `.f32` and `.f64` instructions compute.
//!
//! An instruction's modifiers are not part of its row in the table. They are its last operand, a [`Mode`], which the
//! decoder supplies as a constant.
//!
//! No result depends on the host. `rustc_apfloat` does the directed roundings, and `libm` the approximate functions.
//! The host only rounds to nearest, where IEEE 754 fixes every bit except those of a NaN, which are chosen here.

pub mod approximate;
mod convert;
mod mode;
mod real;
mod rounded;
#[cfg(test)]
mod tests;

pub use convert::{from_integer, narrow, to_integer, to_integral, widen};
pub use mode::{Mode, Rounding, class, relation};
pub use rounded::{add, div, fma, mul, rcp, sqrt, sub};

use real::Real;
use std::cmp::Ordering;

/// `cvt` to the same type: applies only `.ftz` and `.sat`.
pub fn clamp<T: Real>(a: T, mode: Mode) -> T {
    mode.finish(mode.flush(a), [a])
}

pub fn abs<T: Real>(a: T, mode: Mode) -> T {
    mode.finish(a.with_sign(false), [a])
}

pub fn neg<T: Real>(a: T, mode: Mode) -> T {
    mode.finish(-a, [a])
}

/// `min` if `wanted` is `Less`, and `max` if it is `Greater`. Both take -0 to be less than +0.
fn extreme<T: Real>(wanted: Ordering, a: T, b: T, mode: Mode) -> T {
    let [x, y] = [a, b].map(|x| mode.flush(if mode.xorsign_abs { x.with_sign(false) } else { x }));
    let chosen = match [a, b].map(T::is_nan) {
        [true, true] => return T::nan([b]),
        [true, _] | [_, true] if mode.keeps_nan => return T::nan([a, b]),
        [true, false] => y,
        [false, false] if y.wide().total_cmp(&x.wide()) == wanted => y,
        _ => x,
    };
    if mode.xorsign_abs { chosen.with_sign(a.has_sign_bit() != b.has_sign_bit()) } else { chosen }
}

pub fn min<T: Real>(a: T, b: T, mode: Mode) -> T {
    extreme(Ordering::Less, a, b, mode)
}

pub fn max<T: Real>(a: T, b: T, mode: Mode) -> T {
    extreme(Ordering::Greater, a, b, mode)
}

/// `setp`: whether the [`relation`] of `a` to `b` is one of those in the mode's `detail`.
pub fn compare<T: Real>(a: T, b: T, mode: Mode) -> bool {
    let found = match mode.flush(a).partial_cmp(&mode.flush(b)) {
        Some(Ordering::Less) => relation::LESS,
        Some(Ordering::Equal) => relation::EQUAL,
        Some(Ordering::Greater) => relation::GREATER,
        None => relation::UNORDERED,
    };
    mode.detail & found != 0
}

/// `testp`: whether the [`class`] of `a` is one of those in the mode's `detail`.
pub fn test<T: Real>(a: T, mode: Mode) -> bool {
    let found = match a.wide() {
        wide if wide.is_nan() => class::NAN,
        wide if wide.is_infinite() => class::INFINITE,
        _ if a.is_subnormal() => class::SUBNORMAL,
        _ => class::NORMAL,
    };
    mode.detail & found != 0
}
