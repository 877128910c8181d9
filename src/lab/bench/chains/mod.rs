//! Chains of one field operation, for timing it: in Goldilocks' three forms, and in the scalar field of BN254.
//!
//! The input is N pairs of integers, each of which stands for its residue. Result (i, j) starts from x, the first of pair
//! i, and y, the second of pair j. A step makes (y, x op y) of (x, y), and the result is the last y, canonical. For `inv`,
//! x op y is x + 1 / y. For `exp` a step makes x^y of x, where y is the whole integer. 1 / 0 is 0, and 0^0 is 1.

pub mod cpu;
mod plan;
pub mod reference;
#[cfg(test)]
mod tests;

pub use plan::LoadedChains;

use crate::device::{Geometry, LaunchSpec};

/// The threads of a grid are counted in 32 bits, and its results are at most 8 GiB.
pub const MAX_DIMENSION: u32 = 1 << 14;
pub const MAX_STEPS: u32 = 1 << 20;
const THREADS: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Field {
    /// 2^64 - 2^32 + 1
    Goldilocks,
    /// The scalar field of BN254
    Bn254,
}

/// How an element is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Limb,
    /// Any u64.
    Plain,
    Montgomery,
    /// It has only Montgomery's form.
    Bn254,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Inv,
    Exp,
}

impl Field {
    pub const ALL: [Self; 2] = [Self::Goldilocks, Self::Bn254];

    pub fn name(self) -> &'static str {
        ["goldilocks", "bn254"][self as usize]
    }

    pub fn forms(self) -> &'static [Form] {
        [&Form::ALL[..3], &Form::ALL[3..]][self as usize]
    }

    pub fn modulus(self) -> &'static [u64] {
        [&[crate::field::P][..], &crate::field::bn254::MODULUS][self as usize]
    }

    /// The u64s of an element.
    pub fn words(self) -> usize {
        self.modulus().len()
    }
}

impl Form {
    pub const ALL: [Self; 4] = [Self::Limb, Self::Plain, Self::Montgomery, Self::Bn254];

    pub fn field(self) -> Field {
        if self == Self::Bn254 { Field::Bn254 } else { Field::Goldilocks }
    }

    pub fn name(self) -> &'static str {
        ["limb", "plain", "montgomery", "montgomery"][self as usize]
    }

    pub fn module_name(self) -> &'static str {
        ["field-limb", "field-plain", "field-montgomery", "field-bn254"][self as usize]
    }
}

impl Op {
    pub const ALL: [Self; 6] = [Self::Add, Self::Sub, Self::Mul, Self::Div, Self::Inv, Self::Exp];

    pub fn entry(self) -> &'static str {
        ["field_add", "field_sub", "field_mul", "field_div", "field_inv", "field_exp"][self as usize]
    }

    pub fn name(self) -> &'static str {
        &self.entry()["field_".len()..]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Chains {
    pub form: Form,
    pub op: Op,
    pub dimension: u32,
    pub steps: u32,
}

impl Chains {
    pub fn results(&self) -> usize {
        (self.dimension as usize).pow(2)
    }

    pub fn operations(&self) -> f64 {
        self.results() as f64 * f64::from(self.steps)
    }

    /// Its buffers are the pairs and the results.
    pub fn launch(&self) -> LaunchSpec {
        let geometry = Geometry::linear(self.dimension.pow(2).div_ceil(THREADS), THREADS, 0);
        LaunchSpec::new(self.op.entry(), geometry).buffers([0, 1]).value(self.dimension).value(self.steps)
    }

    /// The x and the y of one result.
    pub fn operands<'a>(&self, pairs: &'a [u64], index: usize) -> [&'a [u64]; 2] {
        let (dimension, words) = (self.dimension as usize, self.form.field().words());
        [2 * (index / dimension), 2 * (index % dimension) + 1].map(|place| &pairs[place * words..][..words])
    }
}
