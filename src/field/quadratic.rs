//! The quadratic extension F\[u\] / (u^2 - 7), in which a STARK draws its challenges.

use super::sample::NON_RESIDUE;
use super::{Element, P};

/// The element a + b u, as `[a, b]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quadratic<F = u64>(pub [F; 2]);

impl<F: Element> Quadratic<F> {
    /// The product with an element of the base field.
    #[inline]
    pub fn scaled(self, factor: F) -> Self {
        Self(self.0.map(|coefficient| coefficient.times(factor)))
    }

    pub fn conjugate(self) -> Self {
        Self([self.0[0], F::of(0).minus(self.0[1])])
    }

    /// The product with the conjugate. It is zero only for zero.
    pub fn norm(self) -> F {
        self.times(self.conjugate()).0[0]
    }

    /// 1 / self, or zero for zero.
    pub fn inverse(self) -> Self {
        self.conjugate().scaled(self.norm().power(P - 2))
    }
}

impl<F: Element> Element for Quadratic<F> {
    #[inline]
    fn of(word: u64) -> Self {
        Self([word, 0].map(F::of))
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self([0, 1].map(|at| self.0[at].plus(other.0[at])))
    }

    #[inline]
    fn minus(self, other: Self) -> Self {
        Self([0, 1].map(|at| self.0[at].minus(other.0[at])))
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        let ([a, b], [c, d]) = (self.0, other.0);
        Self([a.times(c).plus(b.times(d).times(F::of(NON_RESIDUE))), a.times(d).plus(b.times(c))])
    }
}
