//! What each primitive promises: the ranges of its operands, and its result in `num-bigint`'s arithmetic.
//!
//! These are stated here and not read from the PTX, so that a replacement is held to what the kernels rely on.

use crate::field::{P, bn254};
use num_bigint::BigInt;
use std::ops::RangeInclusive;

/// How some registers stand for a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// One u64.
    Word,
    /// Four s32, of weights 1, 2^24, 2^48 and 2^72.
    Limbs,
    /// The same, with the second at least 2^8.
    Lifted,
    /// Two s64, of weights 1 and 2^48.
    Gauss,
    /// Two s32, of weights 1 and 2^48.
    ShortGauss,
    /// Four u32, of weights 1, 2^32, 2^64 and 2^96. This is an integer, not a residue.
    Words,
    /// Three s32, of weights 1, 2^22 and 2^44.
    Thirds,
    /// Two u32, and twelve s32, as one integer with 32 bits for each.
    Pair,
    Column,
    /// The eight u32 of `mul_add`.
    Sum,
    /// Four u64, of weights 1, 2^64, 2^128 and 2^192: an element of BN254's scalar field, below its modulus.
    Bn254,
}

impl Form {
    /// The number of registers, their PTX type, and the bits between their weights.
    pub fn shape(self) -> (usize, &'static str, usize) {
        match self {
            Self::Word => (1, "u64", 0),
            Self::Limbs | Self::Lifted => (4, "s32", 24),
            Self::Gauss => (2, "s64", 48),
            Self::ShortGauss => (2, "s32", 48),
            Self::Words => (4, "u32", 32),
            Self::Thirds => (3, "s32", 22),
            Self::Pair => (2, "u32", 32),
            Self::Column => (12, "s32", 32),
            Self::Sum => (8, "u32", 32),
            Self::Bn254 => (4, "u64", 64),
        }
    }

    pub fn modulus(self) -> BigInt {
        if self == Self::Bn254 { self.value(&bn254::MODULUS.map(i128::from)) } else { P.into() }
    }

    /// Whether registers that are each in their range are as a whole too.
    pub fn admits(self, registers: &[i128]) -> bool {
        self != Self::Bn254 || self.value(registers) < self.modulus()
    }

    /// Whether it stands for an integer, and not for a residue.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Words | Self::Thirds | Self::Column | Self::Sum)
    }

    pub fn value(self, registers: &[i128]) -> BigInt {
        if self == Self::Sum {
            return registers
                .iter()
                .zip([0, 1, 2, 3, 1, 2, 4, 3])
                .map(|(&own, place)| BigInt::from(own) << (32 * place))
                .sum();
        }
        registers.iter().rev().fold(BigInt::ZERO, |high, &register| (high << self.shape().2) + register)
    }
}

/// A form, and the range of each of its registers.
#[derive(Clone)]
pub struct Operand {
    pub form: Form,
    pub range: RangeInclusive<i128>,
}

impl Operand {
    /// The range of each register.
    pub fn ranges(&self) -> Vec<RangeInclusive<i128>> {
        let low = |place| if self.form == Form::Lifted && place == 1 { 1 << 8 } else { *self.range.start() };
        let high =
            |place| if self.form == Form::Bn254 && place == 3 { bn254::MODULUS[3].into() } else { *self.range.end() };
        (0..self.form.shape().0).map(|place| low(place)..=high(place)).collect()
    }
}

pub struct Contract {
    pub name: &'static str,
    pub inputs: Vec<Operand>,
    /// If it has a last parameter k: the number of values of k, from zero.
    pub shifts: Option<u32>,
    pub output: Form,
    /// The range of each register of the result, given k and the registers of all the inputs.
    pub output_ranges: fn(u32, &[i128]) -> Vec<RangeInclusive<i128>>,
    /// A number congruent to the result, given k and the registers of each input.
    pub expected: fn(u32, &[&[i128]]) -> BigInt,
}

pub const ANY_WORD: RangeInclusive<i128> = 0..=u64::MAX as i128;
pub const CANONICAL: RangeInclusive<i128> = 0..=P as i128 - 1;

fn within(bound: i128) -> RangeInclusive<i128> {
    -bound..=bound
}

fn largest(registers: &[i128]) -> i128 {
    registers.iter().map(|register| register.abs()).max().unwrap_or(0)
}

/// The ranges of a sum or difference of two operands, each of `count` registers.
fn summed(count: usize, inputs: &[i128]) -> Vec<RangeInclusive<i128>> {
    vec![within(largest(&inputs[..count]) + largest(&inputs[count..])); count]
}

pub fn all() -> Vec<Contract> {
    of_limbs().into_iter().chain(super::hash_contracts::all()).chain(super::field_contracts::all()).collect()
}

fn of_limbs() -> Vec<Contract> {
    use Form::{Gauss, Limbs, ShortGauss, Word, Words};
    let word = || Operand { form: Word, range: ANY_WORD };
    let limbs = |bound| Operand { form: Limbs, range: within(bound) };
    let gauss = |bound| Operand { form: Gauss, range: within(bound) };
    let short = || Operand { form: ShortGauss, range: i32::MIN.into()..=i32::MAX.into() };
    let product: fn(u32, &[&[i128]]) -> BigInt = |_, x| Word.value(x[0]) * Word.value(x[1]);
    let contract = |name, inputs, shifts, output, output_ranges, expected| Contract {
        name,
        inputs,
        shifts,
        output,
        output_ranges,
        expected,
    };
    vec![
        contract(
            "add",
            vec![limbs((1 << 30) - 1); 2],
            None,
            Limbs,
            |_, x| summed(4, x),
            |_, x| Limbs.value(x[0]) + Limbs.value(x[1]),
        ),
        contract(
            "sub",
            vec![limbs((1 << 30) - 1); 2],
            None,
            Limbs,
            |_, x| summed(4, x),
            |_, x| Limbs.value(x[0]) - Limbs.value(x[1]),
        ),
        contract(
            "shift_root8",
            vec![limbs((1 << 31) - 1)],
            Some(8),
            Limbs,
            |_, x| vec![within(largest(x)); 4],
            |k, x| Limbs.value(x[0]) << (24 * k),
        ),
        contract(
            "shift_root32",
            vec![limbs((1 << 31) - 1)],
            Some(32),
            Limbs,
            |k, x| {
                vec![
                    within(if k % 4 == 0 { largest(x) } else { (1 << 24) + (largest(x) >> (24 - 6 * (k % 4))) + 1 });
                    4
                ]
            },
            |k, x| Limbs.value(x[0]) << (6 * k),
        ),
        contract(
            "split",
            vec![word()],
            None,
            Limbs,
            |_, _| [24, 24, 16, 0].map(|bits| 0..=(1 << bits) - 1).to_vec(),
            |_, x| Word.value(x[0]),
        ),
        contract("mul_words", vec![word(); 2], None, Words, |_, _| vec![0..=u32::MAX.into(); 4], product),
        contract("mul", vec![word(); 2], None, Limbs, |_, _| vec![within((1 << 24) - 1); 4], product),
        contract("mul_loose", vec![word(); 2], None, Word, |_, _| vec![ANY_WORD], product),
        contract(
            "normalize",
            vec![limbs((1 << 31) - (1 << 25))],
            None,
            Word,
            |_, _| vec![0..=i128::from(P) - 1],
            |_, x| Limbs.value(x[0]),
        ),
        contract(
            "normalize_lifted",
            vec![Operand { form: Form::Lifted, range: within((1 << 31) - (1 << 8)) }],
            None,
            Word,
            |_, _| vec![0..=i128::from(P) - 1],
            |_, x| Limbs.value(x[0]) + 1,
        ),
        contract(
            "twiddle",
            vec![limbs(1 << 29), short(), short(), gauss(1 << 61)],
            None,
            Gauss,
            |_, x| vec![within((x[..4].iter().map(|limb| limb.abs()).sum::<i128>() << 31) + largest(&x[8..])); 2],
            |_, x| {
                (0..2).map(|half| Gauss.value(&[x[0][half], x[0][half + 2]]) * Gauss.value(x[1 + half])).sum::<BigInt>()
                    + Gauss.value(x[3])
            },
        ),
        contract(
            "gauss_add",
            vec![gauss((1 << 62) - 1); 2],
            Some(4),
            Gauss,
            |_, x| summed(2, x),
            |k, x| Gauss.value(x[0]) + (Gauss.value(x[1]) << (48 * k)),
        ),
        contract(
            "cut",
            vec![Operand { form: Gauss, range: i64::MIN.into()..=i64::MAX.into() }],
            Some(32),
            Limbs,
            |_, _| vec![within((1 << 27) + (1 << 24)); 4],
            |k, x| Gauss.value(x[0]) << (6 * k),
        ),
    ]
}
