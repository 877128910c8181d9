//! The value of a polynomial at a random point, for testing whether two polynomials are equal.
//!
//! Two different polynomials of degree d agree at a random point of a field of q elements with a chance of at most d / q
//! (the Schwartz-Zippel lemma). For a transform d is 1, and the field of p elements is large enough. A Rescue permutation
//! has a degree of about 2^462, so its points are in an extension field of degree 16.

use super::{P, add, minus, mul, plus, reduce, sub};
use rand::Rng;

/// 7 generates the multiplicative group, and p = 1 mod 4. So x^N - 7 is irreducible for every power of two N.
pub const NON_RESIDUE: u64 = 7;

/// An element of the Goldilocks field or of an extension of it. A reference that is written for any such type can be
/// run on numbers and on [`Sample`]s.
pub trait Element: Copy {
    /// The residue of any u64.
    fn of(word: u64) -> Self;

    fn plus(self, other: Self) -> Self;

    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    fn power(self, exponent: u64) -> Self {
        let bits = (0..u64::BITS - exponent.leading_zeros()).rev().map(|bit| exponent >> bit & 1 == 1);
        bits.fold(Self::of(1), |power, is_set| if is_set { power.times(power).times(self) } else { power.times(power) })
    }

    fn sum(terms: impl Iterator<Item = Self>) -> Self {
        terms.fold(Self::of(0), Self::plus)
    }
}

impl Element for u64 {
    #[inline(always)]
    fn of(word: u64) -> Self {
        reduce(word)
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        add(self, other)
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        sub(self, other)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        mul(self, other)
    }
}

/// The value of a polynomial at a point of the extension field F\[x\] / (x^N - 7), where N is a power of two.
#[derive(Clone, Copy, Debug)]
pub struct Sample<const N: usize> {
    /// The canonical coefficients of 1, x, x^2 and so on.
    pub value: [u64; N],
    /// An upper bound on the polynomial's degree.
    pub degree: f64,
}

/// A sample in a field that is large enough for the polynomials of every hash.
pub type WideSample = Sample<16>;

impl<const N: usize> Sample<N> {
    /// The value of a new variable.
    #[inline]
    pub fn random(rng: &mut impl Rng) -> Self {
        Self::new(1.0, |_| std::iter::repeat_with(|| rng.next_u64()).find(|&word| word < P).expect("it is endless"))
    }

    /// log2 of the chance that two different polynomials of this degree agree at a random point.
    pub fn log_chance(degree: f64) -> f64 {
        degree.max(1.0).log2() - N as f64 * (P as f64).log2()
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        self.value.iter().all(|&coefficient| coefficient == 0)
    }

    /// The sample of this degree whose coefficient of x^i is `coefficient(i)`.
    #[inline(always)]
    fn new(degree: f64, mut coefficient: impl FnMut(usize) -> u64) -> Self {
        let mut value = [0; N];
        value.iter_mut().enumerate().for_each(|(power, value)| *value = coefficient(power));
        Self { value, degree }
    }

    #[inline]
    pub fn scaled(self, factor: u64) -> Self {
        Self::new(self.degree, |at| mul(self.value[at], factor))
    }
}

impl<const N: usize> Element for Sample<N> {
    #[inline]
    fn of(word: u64) -> Self {
        Self::new(0.0, |at| if at == 0 { reduce(word) } else { 0 })
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self::new(self.degree.max(other.degree), |at| plus(self.value[at], other.value[at]))
    }

    #[inline]
    fn minus(self, other: Self) -> Self {
        Self::new(self.degree.max(other.degree), |at| minus(self.value[at], other.value[at]))
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        let coefficient = |power: usize| {
            let term = |at: usize| mul(self.value[at], other.value[(N + power - at) % N]);
            add(u64::sum((0..=power).map(term)), mul(NON_RESIDUE, u64::sum((power + 1..N).map(term))))
        };
        Self::new(self.degree + other.degree, coefficient)
    }
}
