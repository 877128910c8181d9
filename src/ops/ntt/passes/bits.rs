//! One transform's wires, and what each is worth in the input's index and in the output's.

use std::ops::Range;

/// The bits of the input's index come first, then those that number an extension's cosets, then those of the column.
pub type IndexBit = usize;

/// A set of wires, or the element in whose index just those are 1.
pub type Position = u64;

pub fn set(bits: impl IntoIterator<Item = IndexBit>) -> Position {
    bits.into_iter().fold(0, |set, bit| set | 1 << bit)
}

/// The position in which `wires` have the bits of `value`, from the lowest.
pub fn spread(bits: &[IndexBit], value: usize) -> Position {
    bits.iter().enumerate().fold(0, |position, (place, bit)| position | (value as u64 >> place & 1) << bit)
}

/// The opposite.
pub fn gather(bits: &[IndexBit], position: Position) -> usize {
    bits.iter().enumerate().fold(0, |value, (place, bit)| value | (position as usize >> bit & 1) << place)
}

/// The sum of the weights of a position's wires.
pub fn weigh(position: Position, weight: impl Fn(IndexBit) -> u64) -> u64 {
    let rests = std::iter::successors(Some(position), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| weight(rest.trailing_zeros() as IndexBit)).sum()
}

/// `X[k] = sum of x[j] (g w^k)^j` for all k below the order of w, or its inverse.
pub struct Transform {
    pub log_n: usize,
    pub log_blowup: usize,
    /// For an inverse these are 1 / w and 1 / g.
    pub root: u64,
    pub coset: u64,
    pub is_inverse: bool,
    /// Each pass's digits, in the order in which they are transformed.
    pub digits: Vec<Vec<Range<IndexBit>>>,
}

impl Transform {
    pub fn cosets(&self) -> Range<IndexBit> {
        self.log_n..self.first_column()
    }

    pub fn first_column(&self) -> IndexBit {
        self.log_n + self.log_blowup
    }

    /// The bit of the output's index that a wire becomes.
    pub fn output_bit(&self, bit: IndexBit) -> usize {
        match self.digits.iter().flatten().find(|digit| digit.contains(&bit)) {
            Some(digit) => self.first_column() - digit.end + bit - digit.start,
            None => bit - self.log_n,
        }
    }
}
