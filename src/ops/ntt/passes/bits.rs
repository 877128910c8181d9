//! Index bits, sets of them, and the bit of the output's index that each one becomes.

use std::ops::Range;

/// The number of one bit of an element's index. From bit 0 up come the `log_n` bits of the input's index, then the
/// `log_blowup` bits that select an LDE's coset, then the bits of the column's number.
pub type IndexBit = usize;

/// An element's full index, with all its index bits. It also serves as a mask, for a set of index bits.
pub type Position = u64;

/// The mask in which exactly these index bits are 1.
pub fn set(bits: impl IntoIterator<Item = IndexBit>) -> Position {
    bits.into_iter().fold(0, |set, bit| set | 1 << bit)
}

/// Scatters `value` into a position: bit i of `value` goes to index bit `bits[i]`. So `spread(&[4, 1], 0b01)` is 16.
pub fn spread(bits: &[IndexBit], value: usize) -> Position {
    bits.iter().enumerate().fold(0, |position, (place, bit)| position | (value as u64 >> place & 1) << bit)
}

/// The inverse of [`spread`]: bit i of the result is index bit `bits[i]` of `position`.
pub fn gather(bits: &[IndexBit], position: Position) -> usize {
    bits.iter().enumerate().fold(0, |value, (place, bit)| value | (position as usize >> bit & 1) << place)
}

/// The sum of `weight(bit)` over the index bits that are 1 in `position`.
pub fn weigh(position: Position, weight: impl Fn(IndexBit) -> u64) -> u64 {
    let rests = std::iter::successors(Some(position), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| weight(rest.trailing_zeros() as IndexBit)).sum()
}

/// One NTT, split into digits: `X[k] = sum of x[j] (g w^k)^j` for every k below the order of w, or its inverse.
#[derive(Clone)]
pub struct Transform {
    pub log_n: usize,
    pub log_blowup: usize,
    /// The root w, and below it the coset shift g. An inverse transform holds 1 / w and 1 / g.
    pub root: u64,
    pub coset: u64,
    pub is_inverse: bool,
    /// Each pass's digits, in the order in which they are transformed.
    pub digits: Vec<Vec<Range<IndexBit>>>,
}

impl Transform {
    /// The index bits that select an LDE's coset. An NTT has none.
    pub fn cosets(&self) -> Range<IndexBit> {
        self.log_n..self.first_column()
    }

    /// The lowest index bit of the column's number. It is also log2 of the length of an output column.
    pub fn first_column(&self) -> IndexBit {
        self.log_n + self.log_blowup
    }

    /// Whether there are factors to apply before the first digit: those of a coset, in a forward transform.
    pub fn starts_with_factors(&self) -> bool {
        !self.is_inverse && (self.coset != 1 || self.log_blowup > 0)
    }

    /// The bit of the output's index that `bit` becomes. The coset bits come lowest, and then the digits in the order
    /// in which they are transformed.
    pub fn output_bit(&self, bit: IndexBit) -> usize {
        match self.digits.iter().flatten().find(|digit| digit.contains(&bit)) {
            Some(digit) => self.first_column() - digit.end + bit - digit.start,
            None => bit - self.log_n,
        }
    }
}
