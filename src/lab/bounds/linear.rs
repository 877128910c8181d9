//! Narrows a term by expanding it into a linear sum, in which equal parts cancel. This is cheaper than the
//! [solver](super::solver), because it ignores the constraints between the parts.

use super::interval::Interval;
use super::slice::can_open;
use super::terms::{Kind, Node, Term, Terms};
use crate::ptx::ast::Type;
use std::collections::BTreeMap;

/// The most terms that one sum expands.
const MAX_OPENED: usize = 320;

/// What an expansion does besides opening sums, differences and multiples.
#[derive(Clone, Copy, PartialEq)]
enum Expansion {
    Plain,
    /// It opens `k * (a / k)` into `a` minus a remainder.
    Quotients,
    /// It opens quotients and drops multiples of 2^32, so the sum is only congruent to the term.
    LowWord,
}

/// Narrows a term in which parts cancel: `(x + y) - x` gets the range of `y`.
pub fn cancel(terms: &mut Terms, term: Term) {
    if let Some(range) = range_of_sum(terms, term, Expansion::Plain) {
        terms.narrow(term, range);
    }
}

/// Narrows a term from which a multiple of its own quotient is taken, as in the carry step `h - ((h + 8) >> 4 << 4)`.
/// That gets the range -8..7.
pub fn cancel_carries(terms: &mut Terms, term: Term) {
    if let Some(range) = range_of_sum(terms, term, Expansion::Quotients) {
        terms.narrow(term, range);
    }
}

/// Narrows the signed and the unsigned value of a 32-bit word. If only the low word of a carry step is used, nvcc gets
/// just that word right, and so the parts cancel only modulo 2^32.
pub fn cancel_in_word(terms: &mut Terms, word: Term) {
    let Some(range) = range_of_sum(terms, word, Expansion::LowWord) else { return };
    for ty in [Type::S32, Type::U32].into_iter().filter(|&ty| range.is_within(Interval::of(ty))) {
        let value = terms.wrap(word, ty);
        terms.narrow(value, range);
    }
}

/// The range of `root` as a linear sum of older terms, or `None` if the sum overflows.
fn range_of_sum(terms: &Terms, root: Term, expansion: Expansion) -> Option<Interval> {
    // Each term passes its coefficient in the sum on to its operands, which are older.
    let (mut factors, mut ends, mut opened) = (BTreeMap::from([(root, 1i128)]), [0i128; 2], 0);
    while let Some((term, mut factor)) = factors.pop_last() {
        match expansion {
            Expansion::Quotients if factor == 0 => continue,
            Expansion::LowWord if factor % (1 << 32) == 0 => continue,
            _ => {}
        }
        let Node { kind, operands, range, .. } = terms[term];
        let opens = opened < MAX_OPENED && can_open(terms, term, term == root);
        // The weight of each operand, and the range of what remains.
        let (weights, rest) = match (kind, terms.known(operands[1])) {
            _ if !opens => ([0, 0], range),
            (Kind::Sum, _) => ([1, 1], Interval::new(0, 0)),
            (Kind::Difference, _) => ([1, -1], Interval::new(0, 0)),
            (Kind::Product, Some(by)) => ([by, 0], Interval::new(0, 0)),
            (Kind::Quotient, Some(by)) if expansion != Expansion::Plain && factor % by == 0 => {
                factor /= by;
                ([1, 0], Interval::new(1 - by, 0))
            }
            _ => ([0, 0], range),
        };
        if opens {
            opened += 1;
            for (operand, weight) in operands.into_iter().zip(weights) {
                let sum = factors.entry(operand).or_default();
                *sum = sum.checked_add(factor.checked_mul(weight)?)?;
            }
        }
        let [low, high] = [factor.checked_mul(rest.low)?, factor.checked_mul(rest.high)?];
        ends = [ends[0].checked_add(low.min(high))?, ends[1].checked_add(low.max(high))?];
    }
    Some(Interval::new(ends[0], ends[1]))
}
