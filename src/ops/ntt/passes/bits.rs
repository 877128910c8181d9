//! One transform's wires, and what each is worth in the input's index and in the output's.

use std::ops::Range;

/// The bits of the input's index come first, then those that number an extension's cosets, then those of the column.
pub type Wire = usize;

/// A set of wires, or the element in whose index just those are 1.
pub type Position = u64;

pub fn set(wires: impl IntoIterator<Item = Wire>) -> Position {
    wires.into_iter().fold(0, |set, wire| set | 1 << wire)
}

/// The position in which `wires` have the bits of `value`, from the lowest.
pub fn spread(wires: &[Wire], value: usize) -> Position {
    wires.iter().enumerate().fold(0, |position, (bit, wire)| position | (value as u64 >> bit & 1) << wire)
}

/// The opposite.
pub fn gather(wires: &[Wire], position: Position) -> usize {
    wires.iter().enumerate().fold(0, |value, (bit, wire)| value | (position as usize >> wire & 1) << bit)
}

/// The sum of the weights of a position's wires.
pub fn weigh(position: Position, weight: impl Fn(Wire) -> u64) -> u64 {
    let rests = std::iter::successors(Some(position), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| weight(rest.trailing_zeros() as Wire)).sum()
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
    pub digits: Vec<Vec<Range<Wire>>>,
}

impl Transform {
    pub fn cosets(&self) -> Range<Wire> {
        self.log_n..self.first_column()
    }

    pub fn first_column(&self) -> Wire {
        self.log_n + self.log_blowup
    }

    /// The bit of the output's index that a wire becomes.
    pub fn output_bit(&self, wire: Wire) -> usize {
        match self.digits.iter().flatten().find(|digit| digit.contains(&wire)) {
            Some(digit) => self.first_column() - digit.end + wire - digit.start,
            None => wire - self.log_n,
        }
    }
}
