//! The instructions with `.approx`, for which PTX states only a greatest error.
//!
//! A GPU's bits are not documented, so these results may differ from them, within that error. Most are computed in
//! `f64` and then rounded, which makes them exact wherever the true value is a float, as for `lg2` of a power of two.

use super::mode::Mode;
use super::real::Real;

fn apply<T: Real>(function: impl Fn(f64) -> f64, a: T, mode: Mode) -> T {
    mode.finish(T::of(function(mode.flush(a).wide())), [a])
}

/// As [`apply`]. But for an `f64` with `.ftz`, a GPU reads only the operand's high word, and clears the result's low
/// word.
fn estimate<T: Real>(function: impl Fn(f64) -> f64, a: T, mode: Mode) -> T {
    if T::BITS == 32 || !mode.flushes {
        return apply(function, a, mode);
    }
    let high_word = |raw: u64| T::from_raw(raw >> 32 << 32);
    let result = apply(function, high_word(a.raw()), mode);
    high_word(if result.is_nan() { u64::MAX >> 1 } else { result.raw() })
}

pub fn rcp<T: Real>(a: T, mode: Mode) -> T {
    estimate(f64::recip, a, mode)
}

pub fn rsqrt<T: Real>(a: T, mode: Mode) -> T {
    estimate(|a| libm::sqrt(a).recip(), a, mode)
}

/// `div.approx` multiplies by a reciprocal that is never subnormal. So a divisor beyond 2^126 acts like an infinity.
pub fn div(a: f32, b: f32, mode: Mode) -> f32 {
    let scale = if b.is_subnormal() && !mode.flushes { (1 << 24) as f32 } else { 1.0 };
    super::mul(scale * a, rcp(scale * b, Mode { flushes: true, ..mode }), mode)
}

pub fn sin(a: f32, mode: Mode) -> f32 {
    apply(libm::sin, a, Mode { flushes: true, ..mode })
}

pub fn cos(a: f32, mode: Mode) -> f32 {
    apply(libm::cos, a, mode)
}

pub fn lg2(a: f32, mode: Mode) -> f32 {
    apply(libm::log2, a, mode)
}

pub fn ex2(a: f32, mode: Mode) -> f32 {
    apply(libm::exp2, a, mode)
}

pub fn tanh(a: f32, mode: Mode) -> f32 {
    apply(libm::tanh, a, mode)
}
