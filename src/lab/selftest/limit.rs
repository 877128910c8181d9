//! The range that a contract promises for one register of a result. It may depend on the size of the operands.

use super::operand::Range;
use std::ops::{Add, Shl, Shr};

/// The largest absolute value among some input registers, times 2^`shift`, rounded down.
#[derive(Clone)]
pub struct Size {
    pub registers: std::ops::Range<usize>,
    pub shift: i32,
}

/// A constant plus some sizes. It never falls when a size grows.
#[derive(Clone)]
pub struct Limit {
    pub constant: i128,
    pub sizes: Vec<Size>,
}

/// A register's range: from `low` to `high`, or from `-high` to `high` if there is no `low`.
#[derive(Clone)]
pub struct Promise {
    pub low: Option<i128>,
    pub high: Limit,
}

/// The largest absolute value among the input registers with these indices.
pub fn largest(registers: std::ops::Range<usize>) -> Limit {
    Limit { constant: 0, sizes: vec![Size { registers, shift: 0 }] }
}

impl Limit {
    /// The promise that a register's absolute value is at most this limit.
    pub fn either_way(self) -> Promise {
        Promise { low: None, high: self }
    }

    /// The promise that a register is from zero up to this limit.
    pub fn upward(self) -> Promise {
        Promise { low: Some(0), high: self }
    }
}

impl Promise {
    /// The range for a case with these input registers.
    pub fn range(&self, inputs: &[i128]) -> Range {
        let size = |Size { registers, shift }: &Size| {
            let largest = inputs[registers.clone()].iter().map(|register| register.abs()).max().unwrap_or(0);
            largest << shift.max(&0) >> -shift.min(&0)
        };
        let high = self.high.constant + self.high.sizes.iter().map(size).sum::<i128>();
        self.low.unwrap_or(-high)..=high
    }
}

impl From<Range> for Promise {
    fn from(range: Range) -> Self {
        Self { low: Some(*range.start()), high: Limit { constant: *range.end(), sizes: Vec::new() } }
    }
}

impl Add for Limit {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { constant: self.constant + other.constant, sizes: [self.sizes, other.sizes].concat() }
    }
}

impl Add<i128> for Limit {
    type Output = Self;

    fn add(self, constant: i128) -> Self {
        Self { constant: self.constant + constant, ..self }
    }
}

impl Limit {
    /// Multiplies the constant and each size by 2^`bits`, rounding each down.
    fn shifted(mut self, bits: i32) -> Self {
        self.sizes.iter_mut().for_each(|size| size.shift += bits);
        Self { constant: self.constant << bits.max(0) >> -bits.min(0), ..self }
    }
}

impl Shl<u32> for Limit {
    type Output = Self;

    fn shl(self, bits: u32) -> Self {
        self.shifted(bits as i32)
    }
}

impl Shr<u32> for Limit {
    type Output = Self;

    fn shr(self, bits: u32) -> Self {
        self.shifted(-(bits as i32))
    }
}
