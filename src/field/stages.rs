//! Blueprints: the values that a correct kernel holds at each of its stages.
//!
//! A stage is a checkpoint that a kernel names with a `@stage` mark. `gptx diff` records the marked registers in the
//! emulator, and compares them with the blueprint to find the first stage that is wrong.

use super::{Gauss, Limbs, reduce};
use rayon::prelude::*;
use std::fmt;

/// A field element in one of the forms that a `@stage` mark can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The form `u64`: any 64 bits, which may be p or more.
    Loose(u64),
    /// The form `canonical`: a u64 below p.
    Canonical(u64),
    Limbs(Limbs),
    Gauss(Gauss),
}

impl Value {
    /// The forms and their numbers of registers, for error messages.
    pub const FORMS: &str = "u64 or canonical with 1 register, gauss with 2, or limbs with 4";

    /// Reads `registers` as the named form. `None` if the form is unknown or has a different number of registers.
    pub fn in_form(form: &str, registers: &[u64]) -> Option<Self> {
        Some(match (form, registers) {
            ("u64", &[word]) => Self::Loose(word),
            ("canonical", &[word]) => Self::Canonical(word),
            ("gauss", &[re, im]) => Self::Gauss(Gauss { re: re as i64, im: im as i64 }),
            ("limbs", &[x0, x1, x2, x3]) => Self::Limbs(Limbs([x0, x1, x2, x3].map(|limb| limb as i32))),
            _ => return None,
        })
    }

    /// If `form` has this many registers, register i has the weight 2^(i * step). Returns that step.
    pub fn step_of(form: &str, registers: usize) -> Option<u32> {
        Self::in_form(form, &vec![0; registers]).map(|value| match value {
            Self::Loose(_) | Self::Canonical(_) => 0,
            Self::Limbs(_) => 24,
            Self::Gauss(_) => 48,
        })
    }

    /// The canonical field element that the value represents.
    pub fn residue(self) -> u64 {
        match self {
            Self::Loose(word) | Self::Canonical(word) => reduce(word),
            Self::Limbs(limbs) => limbs.normalize(),
            Self::Gauss(gauss) => gauss.normalize(),
        }
    }

    /// The value's limbs. A value in another form is first split or cut into limbs.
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

/// One stage of a kernel. Its values are ordered by item (a transform or a row), then by thread, then by mark index.
#[derive(Debug)]
pub struct Stage {
    pub name: String,
    pub values: Vec<Value>,
}

/// The expected stages and output of one kernel launch.
#[derive(Debug, Default)]
pub struct Blueprint {
    /// The stages, in the order in which the algorithm reaches them.
    pub stages: Vec<Stage>,
    /// The words of the first output buffer, if they are known.
    pub output: Option<Vec<u64>>,
    /// Whether the values are raw bytes and not field elements, so that they must be equal bit for bit.
    pub holds_bytes: bool,
}

/// The field elements of a blueprint, in any type of element and without their forms.
pub struct Formula<F> {
    pub stages: Vec<(String, Vec<F>)>,
    pub output: Vec<F>,
}

impl<F> Formula<F> {
    /// The blueprint in which each element is the canonical word that `word` gives.
    pub fn blueprint(self, word: impl Fn(F) -> u64 + Copy) -> Blueprint {
        let mut blueprint =
            Blueprint { output: Some(self.output.into_iter().map(word).collect()), ..Blueprint::default() };
        for (name, values) in self.stages {
            blueprint.stage(&name, Value::Canonical, values.into_iter().map(word).collect());
        }
        blueprint
    }
}

impl Blueprint {
    /// Appends a stage that holds `values` in the given `form`, and returns `values` for computing the next stage.
    pub fn stage<T: Copy>(&mut self, name: &str, form: fn(T) -> Value, values: Vec<T>) -> Vec<T> {
        self.stages.push(Stage { name: name.to_owned(), values: values.iter().copied().map(form).collect() });
        values
    }

    /// The blueprint of a batch. Cuts `input` into items of `item_words` words, calls `of_item` on each in parallel,
    /// and concatenates the results stage by stage. `None` if there are no items.
    pub fn of_items(input: &[u64], item_words: usize, of_item: impl Fn(&[u64]) -> Self + Send + Sync) -> Option<Self> {
        input.par_chunks_exact(item_words).map(of_item).reduce_with(|mut joined, next| {
            joined.stages.iter_mut().zip(next.stages).for_each(|(stage, next)| stage.values.extend(next.values));
            joined.output.iter_mut().zip(next.output).for_each(|(output, next)| output.extend(next));
            joined
        })
    }
}
