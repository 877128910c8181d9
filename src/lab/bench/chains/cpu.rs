//! Computes the chains on all CPU cores, in the same forms as the kernels in `csrc/field/field.cuh`.

use super::{Chains, Form, Op};
use crate::field::{self, P, bn254};
use rayon::prelude::*;
use std::array::from_fn;

/// A field element in one of the forms.
trait Element: Copy {
    /// Converts any integer of the field's width into this form.
    fn enter(words: &[u64]) -> Self;
    /// Writes the canonical value into `words`.
    fn leave(self, words: &mut [u64]);
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// Propagates carries, so that eight more sums cannot overflow. Only the limb form needs this.
    fn carried(self) -> Self {
        self
    }

    /// Raises to a power, two bits of the exponent at a time.
    fn power(self, exponent: &[u64]) -> Self {
        let (one, square) = (Self::enter(&[1, 0, 0, 0][..exponent.len()]), self.times(self));
        let powers = [one, self, square, square.times(self)];
        let digits = exponent.iter().rev().flat_map(|word| (0..32).rev().map(move |place| word >> (2 * place) & 3));
        digits.fold(one, |result, digit| {
            let square = result.times(result);
            square.times(square).times(powers[digit as usize])
        })
    }

    fn inverse(self) -> Self {
        self.power(&[P - 2])
    }
}

#[derive(Clone, Copy)]
struct Plain(u64);

impl Element for Plain {
    fn enter(words: &[u64]) -> Self {
        Self(words[0])
    }

    fn leave(self, words: &mut [u64]) {
        words[0] = field::reduce(self.0);
    }

    fn plus(self, other: Self) -> Self {
        Self(field::add(self.0, other.0))
    }

    fn minus(self, other: Self) -> Self {
        Self(field::sub(self.0, other.0))
    }

    fn times(self, other: Self) -> Self {
        Self(field::mul_loose(self.0, other.0))
    }
}

#[derive(Clone, Copy)]
struct Montgomery(u64);

impl Element for Montgomery {
    fn enter(words: &[u64]) -> Self {
        Self(field::mul(words[0], P.wrapping_neg()))
    }

    fn leave(self, words: &mut [u64]) {
        words[0] = self.times(Self(1)).0;
    }

    fn plus(self, other: Self) -> Self {
        Self(field::plus(self.0, other.0))
    }

    fn minus(self, other: Self) -> Self {
        Self(field::minus(self.0, other.0))
    }

    fn times(self, other: Self) -> Self {
        let (low, high) = self.0.carrying_mul(other.0, 0);
        Self(field::montgomery(low, high))
    }
}

#[derive(Clone, Copy)]
struct Limb([i32; 4]);

impl Limb {
    /// A u64 with the same residue. Adding a multiple of p makes the limbs' sum positive.
    fn word(self) -> u64 {
        let value = self.0.iter().rev().fold(0, |high, &limb| (high << 24) + i128::from(limb));
        field::reduce_loose((value + (i128::from(P) << 40)) as u128)
    }

    /// Splits `value` into 24-bit pieces, and folds the upper four onto the lower four, since 2^96 = -1 mod p.
    fn cut(value: u128) -> Self {
        let piece = |place: usize| value.unbounded_shr(24 * place as u32) as i32 & 0xFF_FFFF;
        Self(from_fn(|place| piece(place) - piece(place + 4)))
    }
}

impl Element for Limb {
    fn enter(words: &[u64]) -> Self {
        Self::cut(words[0].into())
    }

    fn leave(self, words: &mut [u64]) {
        words[0] = field::reduce(self.word());
    }

    fn plus(self, other: Self) -> Self {
        Self(from_fn(|place| self.0[place] + other.0[place]))
    }

    fn minus(self, other: Self) -> Self {
        Self(from_fn(|place| self.0[place] - other.0[place]))
    }

    fn times(self, other: Self) -> Self {
        Self::cut(u128::from(self.word()) * u128::from(other.word()))
    }

    fn carried(self) -> Self {
        let [a, b, c, d] = self.0.map(|limb| limb >> 24);
        Self(self.0.map(|limb| limb & 0xFF_FFFF)).plus(Self([-d, a, b, c]))
    }
}

impl Element for bn254::Wide {
    fn enter(words: &[u64]) -> Self {
        bn254::mul(bn254::ENTRY, from_fn(|place| words[place]))
    }

    fn leave(self, words: &mut [u64]) {
        words.copy_from_slice(&bn254::mul(self, [1, 0, 0, 0]));
    }

    fn plus(self, other: Self) -> Self {
        bn254::add(self, other)
    }

    fn minus(self, other: Self) -> Self {
        bn254::sub(self, other)
    }

    fn times(self, other: Self) -> Self {
        bn254::mul(self, other)
    }

    fn inverse(self) -> Self {
        bn254::inverse(self)
    }
}

fn chain<E: Element>([x, y]: [&[u64]; 2], steps: u32, step: impl Fn(E, E) -> E) -> E {
    let turn = |pair: (E, E), first: u32| {
        let (x, y) = (first..steps.min(first + 8)).fold(pair, |(x, y), _| (y, step(x, y)));
        (x.carried(), y.carried())
    };
    (0..steps).step_by(8).fold((E::enter(x), E::enter(y)), turn).1
}

fn result<E: Element>(chains: &Chains, operands: [&[u64]; 2], words: &mut [u64]) {
    let last = match chains.op {
        Op::Add => chain(operands, chains.steps, E::plus),
        Op::Sub => chain(operands, chains.steps, E::minus),
        Op::Mul => chain(operands, chains.steps, E::times),
        Op::Div => chain(operands, chains.steps, |x: E, y: E| x.times(y.inverse())),
        Op::Inv => chain(operands, chains.steps, |x: E, y: E| x.plus(y.inverse())),
        Op::Exp => (0..chains.steps).fold(E::enter(operands[0]), |x, _| x.power(operands[1])),
    };
    last.leave(words);
}

/// Fills `results` with the whole grid.
pub fn run(chains: &Chains, pairs: &[u64], results: &mut [u64]) {
    let result = match chains.form {
        Form::Limb => result::<Limb>,
        Form::Plain => result::<Plain>,
        Form::Montgomery => result::<Montgomery>,
        Form::Bn254 => result::<bn254::Wide>,
    };
    let each = results.par_chunks_mut(chains.form.field().words()).enumerate();
    each.for_each(|(index, words)| result(chains, chains.operands(pairs, index), words));
}
