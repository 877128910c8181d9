//! Generates hard cases: random operands that favour long runs of ones and zeros, and the ends of ranges.
//!
//! Uniform random operands are of little use here. They cause a long carry, or a result just above p, only about once
//! in 2^32 tries.
//!
//! The digests in `recorded.txt` depend on the exact sequence of values that [`Hard::within`] returns.

use super::operand::{ANY_WORD, Form, Operand, Range};
use crate::field::{self, EDGES, Limbs, P};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// A seeded generator of hard values.
pub struct Hard(Xoshiro256PlusPlus);

impl Hard {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A uniform number below `count`.
    pub fn below(&mut self, count: u64) -> u64 {
        self.0.random_range(0..count)
    }

    /// 64 bits made of long runs of ones and zeros. The runs often end at byte boundaries.
    fn runs(&mut self) -> u64 {
        let flips = self.0.random_range(0..6);
        (0..flips).fold(0, |bits, _| {
            let at = if self.0.random() { 8 * self.0.random_range(0..8) } else { self.0.random_range(0..64) };
            bits ^ u64::MAX << at
        })
    }

    /// A number in `range`. It is an end of the range, a pattern of runs or a uniform value, often with a small offset.
    pub fn within(&mut self, range: &Range) -> i128 {
        let (low, high) = (*range.start(), *range.end());
        let bits = (high - low).max(1).ilog2() + 1;
        loop {
            let nudge = [0, 0, 0, 1, -1, 2, -2, self.0.random_range(-256..256)][self.0.random_range(0..8)];
            let pattern = i128::from(self.runs()) << (128 - bits);
            let value = nudge
                + match self.0.random_range(0..10) {
                    0 => low,
                    1 => high,
                    2 => self.0.random_range(range.clone()),
                    _ if low < 0 => pattern >> (128 - bits),
                    _ => (pattern as u128 >> (128 - bits)) as i128,
                };
            if range.contains(&value) {
                return value;
            }
        }
    }

    /// A hard u64. One in three is an edge value of the field.
    pub fn word(&mut self) -> u64 {
        if self.0.random_ratio(1, 3) {
            EDGES[self.0.random_range(0..EDGES.len())]
        } else {
            self.within(&ANY_WORD) as u64
        }
    }

    /// Hard limbs. Half of the time they are adjusted, within their ranges, so that the element they stand for is a
    /// hard word too.
    fn limbs(&mut self, ranges: &[Range]) -> [i128; 4] {
        let limbs = std::array::from_fn(|place| self.within(&ranges[place]));
        if self.0.random() {
            return limbs;
        }
        let gap = field::sub(self.word(), Limbs(limbs.map(|limb| limb as i32)).normalize());
        let moves = [Limbs::split(gap), Limbs::split(P - gap).shift_root8(4)];
        let fits = |moved: &[i128; 4]| moved.iter().zip(ranges).all(|(limb, range)| range.contains(limb));
        let moved = moves.map(|by| std::array::from_fn(|place| limbs[place] + i128::from(by.0[place])));
        moved.into_iter().find(fits).unwrap_or(limbs)
    }

    /// A BN254 element: x or -x modulo the modulus, where x is made of four hard words of which some are zero.
    fn bn254(&mut self) -> Vec<i128> {
        let kept: u8 = self.0.random::<u8>() | self.0.random::<u8>();
        let words = [0, 1, 2, 3].map(|place| self.within(&ANY_WORD) * i128::from(kept >> place & 1));
        let (value, modulus) = (Form::Bn254.value(&words), Form::Bn254.modulus());
        let value = if self.0.random() { value % modulus } else { (&modulus - value % &modulus) % modulus };
        value.iter_u64_digits().chain([0; 4]).take(4).map(i128::from).collect()
    }

    /// The input registers for case number `index` of a primitive with these inputs.
    pub fn case(&mut self, inputs: &[Operand], index: usize) -> Vec<i128> {
        if inputs.iter().all(|input| input.form == Form::Word) {
            // The first cases are all the tuples of edge values. After them, every fourth pair has a hard product.
            let is_edge = index < EDGES.len().pow(inputs.len() as u32);
            let word = |place| if is_edge { EDGES[index / EDGES.len().pow(place) % EDGES.len()] } else { self.word() };
            let mut words = Vec::from_iter((0..inputs.len() as u32).map(word));
            if let [x, y] = &mut words[..]
                && !is_edge
                && index.is_multiple_of(4)
            {
                *y = field::mul(*y, field::inverse(*x));
            }
            // An operand that must be canonical gets the residue of a word that is not.
            let in_range = |(word, input): (u64, &Operand)| {
                if input.range.contains(&word.into()) { word } else { field::reduce(word) }
            };
            return words.into_iter().zip(inputs).map(in_range).map(i128::from).collect();
        }
        let registers = |input: &Operand| match input.form {
            Form::Limbs | Form::Lifted => self.limbs(&input.ranges()).to_vec(),
            Form::Bn254 => self.bn254(),
            _ => input.ranges().iter().map(|range| self.within(range)).collect(),
        };
        inputs.iter().flat_map(registers).collect()
    }
}
