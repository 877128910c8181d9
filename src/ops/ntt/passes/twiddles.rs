//! The factors between the steps.
//!
//! Each digit k of the output and each later digit j of the input owe a factor w^(kj), which may be applied anywhere
//! between their steps. Paid all at once, as is usual, they need a table as long as the transform. Spread over the
//! steps they need small ones: 2^15 entries each for 2^20 points. So every factor is looked up, and none is computed.

use super::bits::{Position, Transform, set, weigh};
use super::pass::{Pass, Step};
use crate::field::{mul, pow, powers};
use crate::ops::ntt::inverse;

/// The powers of one base, by a table for each byte of the exponent.
struct Powers([Vec<u64>; 4]);

impl Powers {
    fn new(base: u64) -> Self {
        Self([0, 8, 16, 24].map(|shift| powers(pow(base, 1 << shift)).take(256).collect()))
    }

    fn of(&self, exponent: u64) -> u64 {
        self.0.iter().zip(exponent.to_le_bytes()).map(|(table, byte)| table[usize::from(byte)]).fold(1, mul)
    }
}

/// What the elements are multiplied by at one point of the transform.
#[derive(Clone, Default)]
pub struct Layer {
    /// The wires of a k and of a j.
    pairs: Vec<(Position, Position)>,
    /// The wires whose power of the coset's shift it has.
    shifted: Position,
    /// Whether it has an inverse's 1 / n.
    divides: bool,
}

impl Layer {
    /// The wires that its factors depend on.
    pub fn bits(&self) -> Position {
        self.pairs.iter().fold(self.shifted, |bits, (k, j)| bits | k | j)
    }

    fn is_empty(&self) -> bool {
        self.bits() == 0 && !self.divides
    }

    /// Its table's entries, and a charge for the part of them that each tile reads.
    fn cost(&self, pass: &Pass, step: &Step) -> u64 {
        let bits = self.bits() | set(step.registers.iter().copied());
        let in_tile = (bits & set(pass.tile.iter().copied())).count_ones() as usize;
        (1 << bits.count_ones()) + (1 << (18 + in_tile - pass.tile.len()))
    }
}

pub struct Twiddles {
    /// What follows each step of each pass.
    pub layers: Vec<Vec<Option<Layer>>>,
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
        // The first comes before the first digit, and one follows each.
        let mut layers = vec![Layer::default(); steps.len() + 1];
        for (index, (.., digit)) in steps.iter().enumerate().filter(|_| transform.coset != 1) {
            layers[index + usize::from(transform.is_inverse)].shifted = *digit;
        }
        layers[1].divides = transform.is_inverse;

        // The number of a coset is a digit of the output that is known from the start.
        let cosets = Vec::from_iter(transform.cosets());
        let cosets = cosets.chunks(4).map(|bits| (0, set(bits.iter().copied())));
        let mut pairs = Vec::new();
        for (earliest, k) in cosets.chain(steps.iter().zip(1..).map(|(step, after)| (after, step.2))) {
            for (latest, (.., j)) in steps.iter().enumerate().skip(earliest) {
                layers[latest].pairs.push((k, *j));
                pairs.push(((k, *j), earliest..=latest));
            }
        }
        // Each pair in turn moves to the layer to which it adds the least.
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

    pub fn factor(&self, layer: &Layer, position: Position) -> u64 {
        let output = |bits: Position| weigh(position & bits, |bit| self.output_weights[bit]);
        let exponent = layer.pairs.iter().map(|&(k, j)| output(k) * (position & j)).sum();
        let shift = if self.is_inverse { output(layer.shifted) } else { position & layer.shifted };
        mul(mul(self.root.of(exponent), self.coset.of(shift)), if layer.divides { self.over_n } else { 1 })
    }
}
