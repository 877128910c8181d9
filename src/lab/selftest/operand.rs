//! The operands and results of primitives: groups of registers that stand for one number.

use super::polynomial::Polynomial;
use crate::field::{P, bn254};
use num_bigint::BigInt;

/// The values that one register may hold.
pub type Range = std::ops::RangeInclusive<i128>;

pub const ANY_U32: Range = 0..=u32::MAX as i128;
pub const ANY_S32: Range = i32::MIN as i128..=i32::MAX as i128;
pub const ANY_WORD: Range = 0..=u64::MAX as i128;
pub const CANONICAL: Range = 0..=P as i128 - 1;

/// The way in which a group of registers stands for a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// One u64.
    Word,
    /// Four s32, of weights 1, 2^24, 2^48 and 2^72.
    Limbs,
    /// Four limbs, like `Limbs`, of which the second is at least 2^8.
    Lifted,
    /// Two s64, of weights 1 and 2^48.
    Gauss,
    /// Two s32, of weights 1 and 2^48.
    ShortGauss,
    /// Four u32, of weights 1, 2^32, 2^64 and 2^96. This is an integer, not a residue.
    Words,
    /// Three s32, of weights 1, 2^22 and 2^44.
    Thirds,
    /// Two u32, of weights 1 and 2^32.
    Pair,
    /// One u32.
    Half,
    /// Two u64, of weights 1 and 2^32.
    WidePair,
    /// A u32 and an s64, of weights 1 and 2^32. The range of an operand applies to the second.
    Long,
    /// Twelve s32: a column for the MDS matrix. They are compared as one integer with 32 bits for each register.
    Column,
    /// The eight u32 in which `mul_add` accumulates. Their weights are 2^32 to the powers 0, 1, 2, 3, 1, 2, 4 and 3.
    Sum,
    /// Four u64, of weights 1, 2^64, 2^128 and 2^192: an element of BN254's scalar field, below its modulus.
    Bn254,
}

/// The registers of a [`Form`].
pub struct Shape {
    pub registers: usize,
    /// Their PTX type, except as [`Form::types`] says.
    ty: &'static str,
    /// Register i has the weight 2^(i * step).
    step: usize,
}

impl Form {
    /// An operand of this form whose registers each lie in `range`.
    pub fn of(self, range: Range) -> Operand {
        Operand { form: self, range }
    }

    pub fn shape(self) -> Shape {
        let (registers, ty, step) = match self {
            Self::Word => (1, "u64", 0),
            Self::Limbs | Self::Lifted => (4, "s32", 24),
            Self::Gauss => (2, "s64", 48),
            Self::ShortGauss => (2, "s32", 48),
            Self::Words => (4, "u32", 32),
            Self::Thirds => (3, "s32", 22),
            Self::Pair => (2, "u32", 32),
            Self::Half => (1, "u32", 0),
            Self::WidePair => (2, "u64", 32),
            Self::Long => (2, "s64", 32),
            Self::Column => (12, "s32", 32),
            Self::Sum => (8, "u32", 32),
            Self::Bn254 => (4, "u64", 64),
        };
        Shape { registers, ty, step }
    }

    /// The PTX type of each register.
    pub fn types(self) -> Vec<&'static str> {
        let Shape { registers, ty, .. } = self.shape();
        (0..registers).map(|index| if (self, index) == (Self::Long, 0) { "u32" } else { ty }).collect()
    }

    pub fn modulus(self) -> BigInt {
        if self == Self::Bn254 { self.value(&bn254::MODULUS.map(i128::from)) } else { P.into() }
    }

    /// Whether the form allows `value`, given that each register is in its range. Only BN254 has a further limit.
    pub fn can_hold(self, value: &BigInt) -> bool {
        self != Self::Bn254 || *value < self.modulus()
    }

    /// Whether a result in this form must equal the expected integer, and not only be congruent to it.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Words | Self::Thirds | Self::Column | Self::Sum)
    }

    /// log2 of the weight of each register.
    fn places(self) -> impl Iterator<Item = u32> {
        const SUM_WORDS: [usize; 8] = [0, 1, 2, 3, 1, 2, 4, 3];
        (0..).map(move |index| (self.shape().step * if self == Self::Sum { SUM_WORDS[index] } else { index }) as u32)
    }

    /// The integer that these register values stand for. It is not reduced.
    pub fn value(self, registers: &[i128]) -> BigInt {
        registers.iter().zip(self.places()).map(|(&register, place)| BigInt::from(register) << place).sum()
    }

    /// The integer that these registers stand for, as a polynomial.
    pub fn polynomial(self, registers: &[Polynomial]) -> Polynomial {
        let weighted = registers.iter().zip(self.places()).map(|(register, place)| register.clone() << place);
        weighted.fold(Polynomial::default(), |sum, part| sum + part)
    }
}

/// An input of a primitive: its form, and the range of its registers.
#[derive(Clone)]
pub struct Operand {
    pub form: Form,
    pub range: Range,
}

impl Operand {
    /// The range of each register. `Lifted`, `Long` and `Bn254` each change the range of one register.
    pub fn ranges(&self) -> Vec<Range> {
        let low = |index| if self.form == Form::Lifted && index == 1 { 1 << 8 } else { *self.range.start() };
        let high =
            |index| if self.form == Form::Bn254 && index == 3 { bn254::MODULUS[3].into() } else { *self.range.end() };
        let range = |index| if (self.form, index) == (Form::Long, 0) { ANY_U32 } else { low(index)..=high(index) };
        (0..self.form.shape().registers).map(range).collect()
    }
}
