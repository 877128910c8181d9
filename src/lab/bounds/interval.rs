//! Closed ranges of integers.

use crate::ptx::ast::Type;
use std::fmt;

/// Every product is kept below this magnitude, so that a sum of a few products still fits an `i128`.
pub const HUGE: i128 = 1 << 120;

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub low: i128,
    pub high: i128,
}

impl Interval {
    #[inline]
    pub const fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    /// All the values of an integer type.
    pub fn of(ty: Type) -> Self {
        Self::new(*ty.range().start(), *ty.range().end())
    }

    /// `high - low`, which is zero for a single value.
    #[inline]
    pub fn width(self) -> i128 {
        self.high - self.low
    }

    /// The largest absolute value in the range.
    pub fn magnitude(self) -> i128 {
        self.high.max(-self.low)
    }

    #[inline]
    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// The number of its values that are outside `other`, or more if the two do not meet.
    pub fn excess(self, other: Self) -> i128 {
        (other.low - self.low).max(0) + (self.high - other.high).max(0)
    }

    /// The smallest range that contains both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// The intersection.
    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    /// The range of `function(a, b)` for `a` in `self` and `b` in `other`. The function must be monotonic in each
    /// operand. The result is `None` if the function gives `None` at one of the four corners.
    pub fn corners(self, other: Self, function: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let at = |a, b| function(a, b).map(|value| Self::new(value, value));
        let edge = |a| Some(at(a, other.low)?.hull(at(a, other.high)?));
        Some(edge(self.low)?.hull(edge(self.high)?))
    }

    /// The range of a product, or `None` if its magnitude can reach [`HUGE`].
    pub fn times(self, other: Self) -> Option<Self> {
        self.corners(other, |a, b| a.checked_mul(b).filter(|product| product.unsigned_abs() < HUGE as u128))
    }

    /// How many times the range could double and still fit a signed type of `bits` bits. It is 7 for 0..2^24 in 32
    /// bits.
    pub fn spare_bits(self, bits: u8) -> f64 {
        f64::from(bits - 1) - (self.magnitude().max(1) as f64).log2()
    }
}

/// Prints `low..high`. With `{:#}`, large ends are powers of two, as in `-2^28.09..2^29.00`.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |end: i128| match end.abs() {
            size @ 1000.. if f.alternate() => {
                format!("{}2^{:.2}", if end < 0 { "-" } else { "" }, (size as f64).log2())
            }
            _ => end.to_string(),
        };
        let (low, high) = (end(self.low), end(self.high));
        if self.width() == 0 { f.write_str(&low) } else { write!(f, "{low}..{high}") }
    }
}
