//! Decides after which step each twiddle factor is applied.
//!
//! For each digit k of the output's index and each digit j of the input's that is transformed later, the element must
//! be multiplied by w^(kj). Here k and j include their place values. That factor can be applied anywhere between the
//! two digits' steps. The usual method applies all of a digit's factors at once, which needs a table as long as the
//! transform. Spread over the steps, they need only small tables: three of 2^15 entries for 2^20 points. So the kernel
//! looks up every factor, and computes none.

use super::bits::{Position, Transform, set, weigh};
use super::pass::Pass;
use crate::field::{inverse, mul, pow, powers};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use std::ops::RangeInclusive;

/// How many orders of the factors are tried for the fused kernel.
const ATTEMPTS: usize = 32;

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
}

/// The step that applies a layer, as far as the layer's cost depends on it.
struct Host {
    tile: Position,
    registers: Position,
    is_gaussian: bool,
}

impl Host {
    /// The host of the layer that follows step `index` of `pass`.
    fn new(pass: &Pass, index: usize) -> Self {
        let is_gaussian = pass.is_gaussian(index);
        let registers = &pass.steps[index + usize::from(is_gaussian)].registers;
        Self { tile: set(pass.tile.iter().copied()), registers: set(registers.iter().copied()), is_gaussian }
    }

    /// What the planner minimises for a layer that depends on `bits`: the table's words, plus a penalty for the words
    /// that a tile reads per element.
    fn cost(&self, bits: Position) -> u64 {
        let bits = bits | self.registers;
        let in_tile = (bits & self.tile).count_ones();
        let entries = (1 << bits.count_ones()) + (1 << (18 + in_tile - self.tile.count_ones()));
        match self.is_gaussian {
            // Shared memory has room for 2^10 factors in this form.
            true if in_tile > 10 => entries << 20,
            true => 2 * entries,
            false => entries,
        }
    }
}

/// The masks of a factor's digits k and j, and the layers that may apply it.
type Pair = ((Position, Position), RangeInclusive<usize>);

/// Greedy search, in three rounds: moves each pair in turn to the layer whose cost it raises least.
fn place(pairs: &[Pair], hosts: &[Host], layers: &mut [Layer]) {
    for (pair, allowed) in pairs.iter().cycle().take(3 * pairs.len()) {
        layers.iter_mut().for_each(|layer| layer.pairs.retain(|other| other != pair));
        let growth = |&index: &usize| {
            let (host, bits) = (&hosts[index], layers[index].bits());
            host.cost(bits | pair.0 | pair.1) - host.cost(bits)
        };
        let best = allowed.clone().rev().min_by_key(growth).expect("k is known before j is transformed");
        layers[best].pairs.push(*pair);
    }
}

/// The fused kernel's layers have less room, so a factor's digits are split where a tile ends, and the search is
/// repeated from `layers` in several orders.
fn place_split(pairs: &[Pair], hosts: &[Host], layers: &[Layer]) -> Vec<Layer> {
    let parts = |digit: Position| {
        let split = |parts: Vec<Position>, host: &Host| {
            parts.iter().flat_map(|part| [part & host.tile, part & !host.tile]).filter(|&part| part != 0).collect()
        };
        hosts.iter().fold(vec![digit], split)
    };
    let mut split: Vec<Pair> = Vec::new();
    for ((k, j), allowed) in pairs {
        for k in parts(*k) {
            split.extend(parts(*j).into_iter().map(|j| ((k, j), allowed.clone())));
        }
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let attempt = |_| {
        split.shuffle(&mut rng);
        split.sort_by_key(|(_, allowed)| allowed.start() != allowed.end());
        let mut layers = layers.to_vec();
        place(&split, hosts, &mut layers);
        layers
    };
    let cost = |layers: &Vec<Layer>| hosts.iter().zip(layers).map(|(host, layer)| host.cost(layer.bits())).sum::<u64>();
    (0..ATTEMPTS).map(attempt).min_by_key(cost).expect("there is an attempt")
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
        let digits = Vec::from_iter(transform.digits.iter().flatten().map(|digit| set(digit.clone())));
        // Layer 0 comes before the first digit, and one more layer follows each digit. For each, this has the pass and
        // the step that it follows. A layer between two fused passes is at the start of the later one.
        let mut places = vec![(0, 0)];
        for (number, pass) in passes.iter().enumerate() {
            let steps = (0..pass.steps.len()).filter(|&index| pass.steps[index].digit.is_some());
            places.extend(steps.map(|index| (number, index)));
            if pass.is_fused && number + 1 < passes.len() {
                *places.last_mut().expect("a pass has a digit") = (number + 1, 0);
            }
        }
        let hosts = Vec::from_iter(places.iter().map(|&(number, index)| Host::new(&passes[number], index)));
        let mut layers = vec![Layer::default(); places.len()];
        for (index, digit) in digits.iter().enumerate().filter(|_| transform.coset != 1) {
            layers[index + usize::from(transform.is_inverse)].shifted = *digit;
        }
        // For every third n, some small root of unity divided by n has no Gaussian form.
        layers[1 + usize::from(hosts[1].is_gaussian)].divides = transform.is_inverse;

        // An LDE's coset number is a digit of the output's index that is known before any step.
        let cosets = Vec::from_iter(transform.cosets());
        let cosets = cosets.chunks(4).map(|bits| (0, set(bits.iter().copied())));
        let mut pairs = Vec::new();
        for (earliest, k) in cosets.chain(digits.iter().zip(1..).map(|(&digit, after)| (after, digit))) {
            pairs.extend(digits.iter().enumerate().skip(earliest).map(|(latest, &j)| ((k, j), earliest..=latest)));
        }
        if passes[0].is_fused {
            layers = place_split(&pairs, &hosts, &layers);
        } else {
            pairs.iter().for_each(|(pair, allowed)| layers[*allowed.end()].pairs.push(*pair));
            place(&pairs, &hosts, &mut layers);
        }
        let mut after_steps = Vec::from_iter(passes.iter().map(|pass| vec![None; pass.steps.len()]));
        for (&(number, index), layer) in places.iter().zip(layers).filter(|(_, layer)| !layer.is_empty()) {
            after_steps[number][index] = Some(layer);
        }
        Self {
            layers: after_steps,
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
