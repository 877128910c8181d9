//! Translates the halves of a product into terms. The low and the high half get the same quotients, so that a proof of
//! values can put the product together again.

use super::interval::{HUGE, Interval};
use super::linear::cancel;
use super::lower::{Lowering, signed};
use super::terms::Term;
use crate::ptx::ast::Type;
use crate::ptx::isa::Op;

impl Lowering<'_> {
    pub fn product(&mut self) -> Term {
        let (a, b) = (self.typed(0), self.typed(1));
        self.terms.mul(a, b)
    }

    /// The product of two 64-bit factors as `low + 2^32 * high`, which stays within 128 bits. Only the low word of `low`
    /// counts, because `high` includes the rest.
    fn long_product(&mut self, mut factors: [Term; 2]) -> [Term; 2] {
        factors.sort_by_key(|&factor| (self.terms.known(factor).is_some(), factor));
        let [low, high] = self.terms.halves(factors[0]).map(|half| self.terms.mul(half, factors[1]));
        let carried = self.terms.quotient(low, 1 << 32);
        [low, self.terms.add(high, carried)]
    }

    /// A term that is congruent to the low half of the product, and shares its quotients with the high half. nvcc writes
    /// `mul.lo.s64` beside `mul.hi.u64`, so the factors are read as signed only if they are small that way.
    pub fn low_product(&mut self) -> Term {
        let [a, b] = [0, 1].map(|index| {
            let raw = self.raw(index);
            cancel(self.terms, raw);
            let is_signed = self.terms[raw].range.is_within(Interval::of(signed(self.pure.ty().bits)));
            if is_signed { raw } else { self.unsigned(index) }
        });
        if self.terms[a].range.times(self.terms[b].range).is_some_and(|range| range.width() >> 64 == 0) {
            return self.terms.mul(a, b);
        }
        let factors = [0, 1].map(|index| self.unsigned(index));
        let [low, high] = self.long_product(factors).map(|part| self.terms.wrap(part, Type::U32));
        self.terms.sum_of([(low, 1), (high, 1 << 32)])
    }

    /// A term that is congruent to `exact`, the instruction's result in unbounded integers. If that does not fit `ty`, it
    /// may be too large to be modelled, or have the wrong signs to match a high half.
    pub fn low_bits(&mut self, exact: Term, ty: Type) -> Term {
        let range = self.terms[exact].range;
        match self.pure.op() {
            _ if range.is_within(Interval::of(ty)) => exact,
            Op::MulLo | Op::MadLo | Op::MadcLo if ty.bits == 64 || self.known(0).or(self.known(1)).is_none() => {
                let product = self.low_product();
                self.add_operands(product, 2, ty.class)
            }
            Op::Shl
                if range.magnitude() >= HUGE
                    && let Some(count @ ..64) = self.known(1) =>
            {
                let a = self.raw(0);
                let kept = self.terms.field(a, 0, 64 - count);
                self.terms.scale(kept, 1 << count)
            }
            _ => exact,
        }
    }

    /// The high half of the product.
    pub fn high_product(&mut self) -> Term {
        let bits = self.pure.ty().bits;
        if bits < 64 {
            let product = self.product();
            return self.terms.quotient(product, 1 << bits);
        }
        let factors = [self.typed(0), self.typed(1)];
        let [_, high] = self.long_product(factors);
        self.terms.quotient(high, 1 << 32)
    }

    pub fn product24(&mut self, divisor: i128) -> Term {
        let ty = Type { bits: 24, ..self.pure.ty() };
        let [a, b] = [0, 1].map(|index| self.terms.wrap(self.words[index], ty));
        let product = self.terms.mul(a, b);
        self.terms.quotient(product, divisor)
    }
}
