//! Chains of one field operation, for timing that operation in the three forms of Goldilocks and in BN254's scalar field.
//!
//! The input is N pairs of integers, each standing for its residue, and the output is an N x N grid. Result (i, j)
//! starts with x, the first integer of pair i, and y, the second integer of pair j. Each step depends on the last:
//!
//! | operation | one step replaces (x, y) with | the result, in canonical form |
//! |---|---|---|
//! | `add`, `sub`, `mul`, `div` | (y, x op y) | the last y |
//! | `inv` | (y, x + 1 / y) | the last y |
//! | `exp` | (x^y, y), where y is the unreduced integer | the last x |
//!
//! By convention 1 / 0 is 0, and 0^0 is 1.

pub mod cpu;
mod loaded;
pub mod reference;
#[cfg(test)]
mod tests;

pub use loaded::LoadedChains;

use crate::device::{Geometry, LaunchSpec};

/// The largest N. It keeps a thread's index within 32 bits, and the results within 8 GiB.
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

/// How a field element is represented during a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Goldilocks as four signed limbs in base 2^24.
    Limb,
    /// Goldilocks as any u64, not necessarily below p.
    Plain,
    /// Goldilocks in Montgomery form.
    Montgomery,
    /// BN254, which is always in Montgomery form.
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

    /// The number of u64 words in an element.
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

/// A grid of `dimension` x `dimension` chains, each of `steps` operations.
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

    /// The kernel launch, with one thread per chain. Buffer 0 holds the pairs, and buffer 1 receives the results.
    pub fn launch(&self) -> LaunchSpec {
        let geometry = Geometry::linear(self.dimension.pow(2).div_ceil(THREADS), THREADS, 0);
        LaunchSpec::new(self.op.entry(), geometry).buffers([0, 1]).value(self.dimension).value(self.steps)
    }

    /// The starting x and y of the chain with this `index` in the grid.
    pub fn operands<'a>(&self, pairs: &'a [u64], index: usize) -> [&'a [u64]; 2] {
        let (dimension, words) = (self.dimension as usize, self.form.field().words());
        [2 * (index / dimension), 2 * (index % dimension) + 1].map(|element| &pairs[element * words..][..words])
    }
}
