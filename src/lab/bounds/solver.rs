//! Proves ranges that interval arithmetic cannot, because terms cancel or a carry is linked to the sum that produced
//! it.
//!
//! For example, with 32-bit `a` and `b`:
//!
//! ```text
//! add.cc.u32 low, a, b;     low = a + b - 2^32 * carry, in 0..2^32-1
//! addc.u32 r, low, 0;       r = low + carry, which must fit in 32 bits
//! ```
//!
//! Intervals give `r` the range 0..2^32, which is one too many. But `a + b` is at most 2^33 - 2, so `low` is at most
//! 2^32 - 2 when the carry is 1. The solver sees this, because it keeps the equation of `low` as a linear constraint.
//!
//! It takes a *slice*: the newest terms that the value depends on. These become a system of linear constraints for the
//! [simplex method](super::simplex), and older terms contribute only their ranges. Results are cached by slice. A
//! primitive gives the same slice wherever it is inlined, so each is solved once.

use super::interval::Interval;
use super::samples::escapes;
use super::simplex::{Bounds, Form, Tableau};
use super::terms::{Kind, Node, Term, Terms};
use num_bigint::BigInt;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet, hash_map::Entry};

/// The slices to try, in order: the most terms to expand, and whether to expand those that are settled.
const ATTEMPTS: [(usize, bool); 4] = [(24, false), (96, false), (320, false), (320, true)];

/// One term of a slice. A term that is not expanded appears as a leaf with its range.
#[derive(PartialEq, Eq, Hash)]
pub struct Step {
    pub range: Interval,
    pub kind: Kind,
    /// The indices of the operands in the slice. Operands come after the steps that use them.
    pub operands: [u16; 2],
    is_narrowed: bool,
}

/// The solver, with its cache: for a slice and a target range, the range that was proved, if any.
#[derive(Default)]
pub struct Solver(FxHashMap<(Vec<Step>, Interval), Option<Interval>>);

impl Solver {
    /// Tries to prove that `term` lies within `target` for all data. On success it narrows the term's range.
    pub fn proves(&mut self, terms: &mut Terms, term: Term, target: Interval) -> bool {
        let attempt = |(size, expands_settled)| {
            let key = (slice(terms, term, size, expands_settled), target);
            match self.0.entry(key) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) if escapes(&new.key().0, target) => None,
                Entry::Vacant(new) => {
                    let range = solve(&new.key().0, target);
                    *new.insert(range)
                }
            }
        };
        terms[term].range.is_within(target)
            || ATTEMPTS.into_iter().find_map(attempt).map(|range| terms.narrow(term, range)).is_some()
    }
}

/// Whether a term can be expanded into its operands.
pub fn can_open(terms: &Terms, term: Term, even_if_settled: bool) -> bool {
    let Node { kind, is_settled, .. } = terms[term];
    !matches!(kind, Kind::Leaf | Kind::Opaque(_)) && (even_if_settled || !is_settled) && terms.known(term).is_none()
}

/// The slice of `root`, with `root` first. It expands at most `size` terms, newest first.
fn slice(terms: &Terms, root: Term, size: usize, expands_settled: bool) -> Vec<Step> {
    let (mut pending, mut taken, mut opened) = (BTreeSet::from([root]), Vec::new(), 0);
    while let Some(term) = pending.pop_last() {
        let opens = opened < size && can_open(terms, term, expands_settled || term == root);
        if opens {
            pending.extend(terms[term].operands);
            opened += 1;
        }
        taken.push((term, opens));
    }
    // Constants are sorted by value, not by age, so that slices of the same shape compare equal.
    let (mut order, constants): (Vec<_>, Vec<_>) =
        taken.into_iter().partition(|&(term, _)| terms.known(term).is_none());
    let constants = BTreeSet::from_iter(constants.into_iter().map(|(term, _)| (terms[term].range.low, term)));
    order.extend(constants.into_iter().map(|(_, term)| (term, false)));
    let places: FxHashMap<_, _> = order.iter().map(|&(term, _)| term).zip(0..).collect();
    let step = |&(term, opens): &(Term, bool)| {
        let Node { range, kind, operands, .. } = terms[term];
        let (kind, operands) = if opens { (kind, operands.map(|term| places[&term])) } else { (Kind::Leaf, [0; 2]) };
        Step { range, kind, operands, is_narrowed: opens && terms.is_narrowed(term) }
    };
    order.iter().map(step).collect()
}

/// A sparse linear function, which maps a column to its coefficient. Column 0 is the constant 1.
type Sum = BTreeMap<usize, BigInt>;

/// The sum of each part times its multiplier.
fn combined(parts: &[(&Sum, BigInt)]) -> Sum {
    let mut sum = Sum::new();
    for (part, times) in parts {
        part.iter().for_each(|(&column, factor)| *sum.entry(column).or_default() += factor * times);
    }
    sum.retain(|_, factor| factor.bits() > 0);
    sum
}

fn bounds(Interval { low, high }: Interval) -> Bounds {
    [low.into(), high.into()]
}

/// Variables with their bounds (`columns`), and constraints that each bound a linear function of them (`rows`).
struct System {
    columns: Vec<Bounds>,
    rows: BTreeMap<Sum, Bounds>,
}

impl System {
    fn new() -> Self {
        Self { columns: vec![bounds(Interval::new(1, 1))], rows: BTreeMap::new() }
    }

    /// Adds a variable in `range`.
    fn column(&mut self, range: Interval) -> Sum {
        self.columns.push(bounds(range));
        Sum::from([(self.columns.len() - 1, 1.into())])
    }

    /// Adds the constraint that `sum` lies between `ends`.
    fn require(&mut self, mut sum: Sum, ends: Bounds) {
        let constant = sum.remove(&0).unwrap_or_default();
        let [low, high] = ends.map(|end| end - &constant);
        let [row_low, row_high] = self.rows.entry(sum).or_insert_with(|| [low.clone(), high.clone()]);
        (*row_low, *row_high) = (low.max(row_low.clone()), high.min(row_high.clone()));
    }

    /// Bounds the product of `a` and `b` by its McCormick envelope. If `p` is an end of `a`'s range and `q` an end of
    /// `b`'s, then `(a - p)(b - q)` has a known sign, and is linear in `a`, `b` and the product. That gives four
    /// constraints.
    fn enclose(&mut self, product: &Sum, [(a, x), (b, y)]: [(&Sum, Interval); 2]) {
        let (one, area) = (Sum::from([(0, 1.into())]), BigInt::from(x.width()) * y.width());
        for (p, q, is_positive) in
            [(x.low, y.low, true), (x.high, y.high, true), (x.low, y.high, false), (x.high, y.low, false)]
        {
            let sum = combined(&[(product, 1.into()), (a, (-q).into()), (b, (-p).into()), (&one, BigInt::from(p) * q)]);
            self.require(sum, if is_positive { [0.into(), area.clone()] } else { [-&area, 0.into()] });
        }
    }

    /// Adds the variables and the constraints of a slice. Returns the value of its first step as a linear function.
    fn add_slice(&mut self, steps: &[Step]) -> Sum {
        let mut sums = vec![Sum::new(); steps.len()];
        for (place, &Step { range, kind, operands, is_narrowed }) in steps.iter().enumerate().rev() {
            let [(a, x), (b, y)] = operands.map(usize::from).map(|index| (&sums[index], steps[index].range));
            let sum = match kind {
                _ if range.width() == 0 => Sum::from([(0, range.low.into())]),
                Kind::Sum => combined(&[(a, 1.into()), (b, 1.into())]),
                Kind::Difference => combined(&[(a, 1.into()), (b, (-1).into())]),
                Kind::Product if y.width() == 0 => combined(&[(a, y.low.into())]),
                _ => {
                    let variable = self.column(range);
                    if kind == Kind::Product {
                        self.enclose(&variable, [(a, x), (b, y)]);
                    } else if kind == Kind::Quotient {
                        let remainder = combined(&[(a, 1.into()), (&variable, (-y.low).into())]);
                        self.require(remainder, bounds(Interval::new(0, y.low - 1)));
                    }
                    sums[place] = variable;
                    continue;
                }
            };
            if is_narrowed {
                self.require(sum.clone(), bounds(range));
            }
            sums[place] = sum;
        }
        sums.swap_remove(0)
    }

    /// `sign * sum`, with a coefficient for every column.
    fn dense(&self, sum: &Sum, sign: i128) -> Form {
        (0..self.columns.len()).map(|column| sum.get(&column).map_or(BigInt::ZERO, |factor| factor * sign)).collect()
    }
}

/// Returns a range within `target` that holds for the first step of a slice, if the simplex method finds one.
fn solve(steps: &[Step], target: Interval) -> Option<Interval> {
    let mut system = System::new();
    let (objective, known) = (system.add_slice(steps), steps[0].range);
    let most = |sign: i128, known: i128, target: i128| {
        if sign * known <= sign * target {
            return Some(known);
        }
        let rows = system.rows.iter().map(|(sum, ends)| (system.dense(sum, 1), ends.clone())).collect();
        let tableau = Tableau::new(system.columns.clone(), rows, system.dense(&objective, sign));
        Some(sign * i128::try_from(tableau.bound(&(sign * target).into())?).ok()?)
    };
    Some(Interval::new(most(-1, known.low, target.low)?, most(1, known.high, target.high)?))
}
