//! Decides after which step each twiddle factor is applied.
//!
//! For each digit k of the output's index and each digit j of the input's that is transformed later, the element must
//! be multiplied by w^(kj). Here k and j include their place values. That factor can be applied anywhere between the
//! two digits' steps. The usual method applies all of a digit's factors at once, which needs a table as long as the
//! transform. Spread over the steps, they need only small tables: three of 2^15 entries for 2^20 points. So the kernel
//! looks up every factor, and computes none.

use super::bits::{Position, Transform, set, weigh};
use super::pass::{Pass, Step};
use crate::field::{mul, pow, powers};
use crate::ops::ntt::inverse;

/// Computes powers of one base, with a table for each byte of a 32-bit exponent.
struct Powers([Vec<u64>; 4]);

impl Powers {
    fn new(base: u64) -> Self {
        Self([0, 8, 16, 24].map(|shift| powers(pow(base, 1 << shift)).take(256).collect()))
    }

    fn of(&self, exponent: u64) -> u64 {
        self.0.iter().zip(exponent.to_le_bytes()).map(|(table, byte)| table[usize::from(byte)]).fold(1, mul)
    }
}

/// The factors that are applied together after one step. They become one table.
#[derive(Clone, Default)]
pub struct Layer {
    /// The masks of the digits k and j of each factor w^(kj).
    pairs: Vec<(Position, Position)>,
    /// The index bits whose share of the coset factor is included: g^j going forward, and g^-k for an inverse.
    shifted: Position,
    /// Whether the 1 / n of an inverse transform is included.
    divides: bool,
}

impl Layer {
    /// The mask of the index bits that the layer's factors depend on.
    pub fn bits(&self) -> Position {
        self.pairs.iter().fold(self.shifted, |bits, (k, j)| bits | k | j)
    }

    fn is_empty(&self) -> bool {
        self.bits() == 0 && !self.divides
    }

    /// What the planner minimises: the table's entries, plus a penalty for the factors that a tile reads per element.
    fn cost(&self, pass: &Pass, step: &Step) -> u64 {
        let bits = self.bits() | set(step.registers.iter().copied());
        let in_tile = (bits & set(pass.tile.iter().copied())).count_ones() as usize;
        (1 << bits.count_ones()) + (1 << (18 + in_tile - pass.tile.len()))
    }
}

/// All the factors of one NTT.
pub struct Twiddles {
    /// `layers[pass][step]` is the multiplication that follows that step, if there is one.
    pub layers: Vec<Vec<Option<Layer>>>,
    /// For each index bit, its place value in the output's index.
    output_weights: Vec<u64>,
    is_inverse: bool,
    root: Powers,
    coset: Powers,
    over_n: u64,
}

impl Twiddles {
    pub fn new(transform: &Transform, passes: &[Pass]) -> Self {
        let steps = passes.iter().flat_map(|pass| pass.steps.iter().map(move |step| (pass, step)));
        let steps: Vec<_> = steps.filter_map(|(pass, step)| Some((pass, step, set(step.digit.clone()?)))).collect();
        // Layer 0 comes before the first digit, and one more layer follows each digit.
        let mut layers = vec![Layer::default(); steps.len() + 1];
        for (index, (.., digit)) in steps.iter().enumerate().filter(|_| transform.coset != 1) {
            layers[index + usize::from(transform.is_inverse)].shifted = *digit;
        }
        layers[1].divides = transform.is_inverse;

        // An LDE's coset number is a digit of the output's index that is known before any step.
        let cosets = Vec::from_iter(transform.cosets());
        let cosets = cosets.chunks(4).map(|bits| (0, set(bits.iter().copied())));
        let mut pairs = Vec::new();
        for (earliest, k) in cosets.chain(steps.iter().zip(1..).map(|(step, after)| (after, step.2))) {
            for (latest, (.., j)) in steps.iter().enumerate().skip(earliest) {
                layers[latest].pairs.push((k, *j));
                pairs.push(((k, *j), earliest..=latest));
            }
        }
        // Greedy search, in three rounds: move each pair in turn to the layer whose cost it raises least.
        for (pair, allowed) in pairs.iter().cycle().take(3 * pairs.len()) {
            layers.iter_mut().for_each(|layer| layer.pairs.retain(|other| other != pair));
            let growth = |&index: &usize| {
                let ((pass, step, _), mut layer) = (steps[index.saturating_sub(1)], layers[index].clone());
                let before = layer.cost(pass, step);
                layer.pairs.push(*pair);
                layer.cost(pass, step) - before
            };
            let best = allowed.clone().rev().min_by_key(growth).expect("k is known before j is transformed");
            layers[best].pairs.push(*pair);
        }
        let mut layers = layers.into_iter().skip((!passes[0].scales).into());
        let mut after = |(index, step): (usize, &Step)| {
            (index == 0 || step.digit.is_some()).then(|| layers.next())?.filter(|layer| !layer.is_empty())
        };
        Self {
            layers: passes.iter().map(|pass| pass.steps.iter().enumerate().map(&mut after).collect()).collect(),
            output_weights: (0..transform.first_column()).map(|bit| 1 << transform.output_bit(bit)).collect(),
            is_inverse: transform.is_inverse,
            root: Powers::new(transform.root),
            coset: Powers::new(transform.coset),
            over_n: inverse(1 << transform.log_n),
        }
    }

    /// The factor by which `layer` multiplies the element at `position`.
    pub fn factor(&self, layer: &Layer, position: Position) -> u64 {
        let output = |bits: Position| weigh(position & bits, |bit| self.output_weights[bit]);
        let exponent = layer.pairs.iter().map(|&(k, j)| output(k) * (position & j)).sum();
        let shift = if self.is_inverse { output(layer.shifted) } else { position & layer.shifted };
        mul(mul(self.root.of(exponent), self.coset.of(shift)), if layer.divides { self.over_n } else { 1 })
    }
}
