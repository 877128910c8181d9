//! Checks the rounded arithmetic against exact fractions, in every rounding mode.

use super::*;
use crate::ptx::ast::Type;
use num_bigint::BigInt;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

/// Every `f64`, and every midpoint between two of them, is a multiple of 2^-SCALE.
const SCALE: u32 = 1075;

fn fraction_bits<T: Real>() -> u32 {
    if T::BITS == 32 { 23 } else { 52 }
}

/// `a` times 2^SCALE. An infinity counts as the power of two that follows the greatest float.
fn exact<T: Real>(a: T) -> BigInt {
    let (raw, bits) = (a.with_sign(false).raw(), fraction_bits::<T>());
    let (exponent, bias) = ((raw >> bits) as u32, (1 << (T::BITS - bits - 2)) - 1);
    let digits = raw & ((1 << bits) - 1) | u64::from(exponent > 0) << bits;
    (BigInt::from(digits) * if a.has_sign_bit() { -1 } else { 1 }) << (SCALE + exponent.max(1) - bias - bits)
}

/// A finite float with few or many digits, whose exponent is often extreme or close to that of `near`.
fn sample<T: Real>(rng: &mut Rng, near: T) -> T {
    let bits = fraction_bits::<T>();
    let (top, close) = ((1 << (T::BITS - bits - 1)) - 2, (near.with_sign(false).raw() >> bits) as i64);
    let exponent = [0, top, top / 2, close, rng.random_range(0..=top)][rng.random_range(0..5)];
    let exponent = (exponent + rng.random_range(-60..=60) / rng.random_range(1..60)).clamp(0, top) as u64;
    let fraction = [0, u64::MAX, rng.random()][rng.random_range(0..3)] << rng.random_range(0..bits);
    T::from_raw(exponent << bits | (fraction ^ rng.random_range(0..2)) & ((1 << bits) - 1)).with_sign(rng.random())
}

/// Whether `result` is the correct rounding of a true value. `versus(x)` orders that value against x / 2^SCALE.
fn is_rounded<T: Real>(result: T, rounding: Rounding, versus: impl Fn(&BigInt) -> Ordering) -> bool {
    // Work with magnitudes, where `inner` and `outer` are the neighbours towards zero and away from it.
    let (negative, size) = (result.has_sign_bit(), result.with_sign(false));
    let versus = |x: &BigInt| if negative { versus(&-x).reverse() } else { versus(x) };
    let [inner, here, outer] =
        [size.raw().saturating_sub(1), size.raw(), size.raw() + 1].map(|raw| exact(T::from_raw(raw)));
    let is_infinite = size.wide().is_infinite();
    match (rounding, negative) {
        _ if versus(&BigInt::ZERO).is_eq() => size.raw() == 0,
        _ if versus(&BigInt::ZERO).is_lt() => false,
        (Rounding::Nearest, _) => {
            let is_inside = |order: Ordering| order.is_gt() || order.is_eq() && size.raw() % 2 == 0;
            is_inside(versus(&((inner + &here) / 2)))
                && (is_infinite || is_inside(versus(&((here + outer) / 2)).reverse()))
        }
        (Rounding::Up, false) | (Rounding::Down, true) => {
            versus(&inner).is_gt() && (is_infinite || versus(&here).is_le())
        }
        _ => {
            let is_greatest = T::from_raw(size.raw() + 1).wide().is_infinite();
            !is_infinite && versus(&here).is_ge() && (is_greatest || versus(&outer).is_lt())
        }
    }
}

fn check_arithmetic<T: Real + std::fmt::Debug>() {
    let mut rng = Rng::seed_from_u64(1);
    for rounding in Rounding::ALL.repeat(1500) {
        let (mode, a) = (Mode { rounding, ..Mode::default() }, sample(&mut rng, T::of(1.0)));
        let b = sample(&mut rng, a);
        let c = if rng.random() && (a * b).wide().is_finite() { -(a * b) } else { sample(&mut rng, a * b) };
        let (integer, [x, y, z]) = (rng.random::<i64>() >> rng.random_range(0..64), [a, b, c].map(exact));
        let check = |name: &str, result: T, versus: &dyn Fn(&BigInt) -> Ordering| {
            assert!(is_rounded(result, rounding, versus), "{name} {rounding:?} of {a:?}, {b:?}, {c:?}: {result:?}");
        };
        check("add", add(a, b, mode), &|r| (&x + &y).cmp(r));
        check("sub", sub(a, b, mode), &|r| (&x - &y).cmp(r));
        check("mul", mul(a, b, mode), &|r| (&x * &y).cmp(&(r << SCALE)));
        check("fma", fma(a, b, c, mode), &|r| (&x * &y + (&z << SCALE)).cmp(&(r << SCALE)));
        check("sqrt", sqrt(a.with_sign(false), mode), &|r| (x.magnitude() << SCALE).cmp((r * r).magnitude()));
        if b.wide() != 0.0 {
            check("div", div(a, b.with_sign(false), mode), &|r| (&x << SCALE).cmp(&(r * exact(b.with_sign(false)))));
        }
        let signed = mode.with_integer(Type::for_range(-1, 64));
        check("cvt", from_integer(integer as u64, signed), &|r| (BigInt::from(integer) << SCALE).cmp(r));
        assert!(is_rounded(narrow(a.wide(), mode), rounding, |r| x.cmp(r)), "{a:?} {rounding:?}");
    }
}

#[test]
fn singles_are_rounded_as_exact_fractions_say() {
    check_arithmetic::<f32>();
}

#[test]
fn doubles_are_rounded_as_exact_fractions_say() {
    check_arithmetic::<f64>();
}

#[test]
fn an_exact_zero_has_sign_bit_only_when_rounding_down() {
    for rounding in Rounding::ALL {
        let mode = Mode { rounding, ..Mode::default() };
        for zero in [sub(1.5, 1.5, mode), fma(2.0, 3.0, -6.0, mode), fma(0.0, 3.0, -0.0, mode)] {
            assert_eq!(f64::to_bits(zero), u64::from(rounding == Rounding::Down) << 63);
        }
    }
}

#[test]
fn flushing_looks_at_the_result_in_full_precision() {
    let (ftz, below_one) = (Mode { flushes: true, ..Mode::default() }, 1f32.next_down());
    assert_eq!(mul(f32::MIN_POSITIVE, below_one, Mode::default()), f32::MIN_POSITIVE);
    assert_eq!(mul(f32::MIN_POSITIVE, below_one, ftz), 0.0);
    // ptxas compares with this very constant when it expands `cvt.rn.ftz.f32.f64`.
    let border = f64::from_bits(0x380F_FFFF_F000_0000);
    assert_eq!([narrow(border, ftz), narrow(border.next_down(), ftz)], [f32::MIN_POSITIVE, 0.0]);
}

#[test]
fn powers_of_two_have_exact_logarithms_and_back() {
    for exponent in -149..128 {
        let (power, mode) = (libm::ldexpf(1.0, exponent), Mode::default());
        assert_eq!([approximate::lg2(power, mode), approximate::ex2(exponent as f32, mode)], [exponent as f32, power]);
    }
}
