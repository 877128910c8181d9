//! What a blueprint is: a kernel's stages, each a list of elements in the form in which the kernel holds them.

use super::{Gauss, Limbs, reduce};
use rayon::prelude::*;
use std::fmt;

/// An element in one of the forms that marks name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// `u64`: any 64 bits.
    Loose(u64),
    /// `canonical`: below p.
    Canonical(u64),
    Limbs(Limbs),
    Gauss(Gauss),
}

impl Value {
    pub const FORMS: &str = "u64 or canonical with 1 register, gauss with 2, or limbs with 4";

    /// The value that registers with these bits hold in the form of this name.
    pub fn in_form(form: &str, registers: &[u64]) -> Option<Self> {
        Some(match (form, registers) {
            ("u64", &[word]) => Self::Loose(word),
            ("canonical", &[word]) => Self::Canonical(word),
            ("gauss", &[re, im]) => Self::Gauss(Gauss { re: re as i64, im: im as i64 }),
            ("limbs", &[x0, x1, x2, x3]) => Self::Limbs(Limbs([x0, x1, x2, x3].map(|limb| limb as i32))),
            _ => return None,
        })
    }

    /// The field element that it stands for.
    pub fn residue(self) -> u64 {
        match self {
            Self::Loose(word) | Self::Canonical(word) => reduce(word),
            Self::Limbs(limbs) => limbs.normalize(),
            Self::Gauss(gauss) => gauss.normalize(),
        }
    }

    /// Its own limbs, or those that it would be cut into.
    pub fn limbs(self) -> [i32; 4] {
        match self {
            Self::Loose(word) | Self::Canonical(word) => Limbs::split(word).0,
            Self::Limbs(limbs) => limbs.0,
            Self::Gauss(gauss) => gauss.cut(0).0,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016X}, limbs {:?}", self.residue(), self.limbs())?;
        match *self {
            Self::Loose(word) | Self::Canonical(word) if word != self.residue() => write!(f, ", held as {word:016X}"),
            Self::Gauss(Gauss { re, im }) => write!(f, ", held as {re} + {im} i"),
            _ => Ok(()),
        }
    }
}

/// A stage's values go item by item, within an item thread by thread, and within a thread by the marks' indices.
#[derive(Debug)]
pub struct Stage {
    pub name: String,
    pub values: Vec<Value>,
}

#[derive(Debug, Default)]
pub struct Blueprint {
    /// In the order of the algorithm.
    pub stages: Vec<Stage>,
    /// The words of the first output buffer, if they are known.
    pub output: Option<Vec<u64>>,
}

impl Blueprint {
    /// Adds a stage, and hands its values back.
    pub fn stage<T: Copy>(&mut self, name: &str, form: fn(T) -> Value, values: Vec<T>) -> Vec<T> {
        self.stages.push(Stage { name: name.to_owned(), values: values.iter().copied().map(form).collect() });
        values
    }

    /// Joins the blueprints that `of_item` makes of each `item_words` words of `input`. `None` if there is no item.
    pub fn of_items(input: &[u64], item_words: usize, of_item: impl Fn(&[u64]) -> Self + Send + Sync) -> Option<Self> {
        input.par_chunks_exact(item_words).map(of_item).reduce_with(|mut joined, next| {
            joined.stages.iter_mut().zip(next.stages).for_each(|(stage, next)| stage.values.extend(next.values));
            joined.output.iter_mut().zip(next.output).for_each(|(output, next)| output.extend(next));
            joined
        })
    }
}
