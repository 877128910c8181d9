//! Narrows a range where intervals are too coarse: where terms cancel, or a carry is tied to the word that it left.
//!
//! The newest terms that lead to the value become a system of linear constraints, and the rest are only their ranges.
//! A primitive gives the same system wherever it is inlined, so each is solved once.

use super::interval::Interval;
use super::simplex::{Bounds, Form, Tableau};
use super::terms::{Kind, Node, Term, Terms};
use num_bigint::BigInt;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// The terms of each attempt, and whether it looks behind those that are settled.
const ATTEMPTS: [(usize, bool); 4] = [(24, false), (96, false), (320, false), (320, true)];

#[derive(PartialEq, Eq, Hash)]
struct Step {
    range: Interval,
    kind: Kind,
    /// Places among the steps, which come after it.
    operands: [u16; 2],
    is_narrowed: bool,
}

#[derive(Default)]
pub struct Solver(FxHashMap<(Vec<Step>, Interval), Option<Interval>>);

impl Solver {
    /// Whether a term lies within `target` for all data. If so, its range now says that.
    pub fn proves(&mut self, terms: &mut Terms, term: Term, target: Interval) -> bool {
        let attempt = |(size, goes_behind)| {
            let key = (slice(terms, term, size, goes_behind), target);
            *self.0.entry(key).or_insert_with_key(|(steps, _)| solve(steps, target))
        };
        terms[term].range.is_within(target)
            || ATTEMPTS.into_iter().find_map(attempt).map(|range| terms.narrow(term, range)).is_some()
    }
}

/// Narrows a term to what is left once its parts have cancelled.
pub fn cancel(terms: &mut Terms, term: Term) {
    let mut system = System::new();
    let sum = system.take(&slice(terms, term, ATTEMPTS[2].0, false));
    let end = |is_high: bool| {
        let part = |(&column, factor): (&usize, &BigInt)| {
            factor * &system.columns[column][usize::from(is_high == (*factor > BigInt::ZERO))]
        };
        i128::try_from(sum.iter().map(part).sum::<BigInt>()).unwrap_or(if is_high { i128::MAX } else { i128::MIN })
    };
    terms.narrow(term, Interval::new(end(false), end(true)));
}

fn slice(terms: &Terms, root: Term, size: usize, goes_behind: bool) -> Vec<Step> {
    let (mut pending, mut taken, mut opened) = (BTreeSet::from([root]), Vec::new(), 0);
    while let Some(term) = pending.pop_last() {
        let Node { kind, operands, is_settled, .. } = terms[term];
        let is_closed = matches!(kind, Kind::Leaf | Kind::Opaque(_)) || is_settled && !goes_behind && term != root;
        let opens = !is_closed && opened < size && terms.known(term).is_none();
        if opens {
            pending.extend(operands);
            opened += 1;
        }
        taken.push((term, opens));
    }
    // Constants are numbered as they are used, and not by their age, so that alike slices are equal.
    let (mut order, constants): (Vec<_>, Vec<_>) = taken.into_iter().partition(|own| terms.known(own.0).is_none());
    let constants = BTreeSet::from_iter(constants.into_iter().map(|(term, _)| (terms[term].range.low, term)));
    order.extend(constants.into_iter().map(|(_, term)| (term, false)));
    let places: FxHashMap<_, _> = order.iter().map(|own| own.0).zip(0..).collect();
    let step = |&(term, opens): &(Term, bool)| {
        let Node { range, kind, operands, .. } = terms[term];
        let (kind, operands) = if opens { (kind, operands.map(|own| places[&own])) } else { (Kind::Leaf, [0; 2]) };
        Step { range, kind, operands, is_narrowed: opens && terms.is_narrowed(term) }
    };
    order.iter().map(step).collect()
}

/// A sum of multiples of columns, of which the first is always 1.
type Sum = BTreeMap<usize, BigInt>;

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

struct System {
    columns: Vec<Bounds>,
    rows: BTreeMap<Sum, Bounds>,
}

impl System {
    fn new() -> Self {
        Self { columns: vec![bounds(Interval::new(1, 1))], rows: BTreeMap::new() }
    }

    fn column(&mut self, range: Interval) -> Sum {
        self.columns.push(bounds(range));
        Sum::from([(self.columns.len() - 1, 1.into())])
    }

    fn require(&mut self, mut sum: Sum, ends: Bounds) {
        let constant = sum.remove(&0).unwrap_or_default();
        let [low, high] = ends.map(|end| end - &constant);
        let [own_low, own_high] = self.rows.entry(sum).or_insert_with(|| [low.clone(), high.clone()]);
        (*own_low, *own_high) = (low.max(own_low.clone()), high.min(own_high.clone()));
    }

    /// A product lies within McCormick's four planes: the factors' distances from any two of their ends have a product
    /// of known sign.
    fn enclose(&mut self, product: &Sum, [(a, x), (b, y)]: [(&Sum, Interval); 2]) {
        let (one, area) = (Sum::from([(0, 1.into())]), BigInt::from(x.width()) * y.width());
        for (p, q, is_positive) in
            [(x.low, y.low, true), (x.high, y.high, true), (x.low, y.high, false), (x.high, y.low, false)]
        {
            let sum = combined(&[(product, 1.into()), (a, (-q).into()), (b, (-p).into()), (&one, BigInt::from(p) * q)]);
            self.require(sum, if is_positive { [0.into(), area.clone()] } else { [-&area, 0.into()] });
        }
    }

    /// The value of the first step.
    fn take(&mut self, steps: &[Step]) -> Sum {
        let mut sums = vec![Sum::new(); steps.len()];
        for (place, &Step { range, kind, operands, is_narrowed }) in steps.iter().enumerate().rev() {
            let [(a, x), (b, y)] = operands.map(usize::from).map(|own| (&sums[own], steps[own].range));
            let sum = match kind {
                _ if range.width() == 0 => Sum::from([(0, range.low.into())]),
                Kind::Sum => combined(&[(a, 1.into()), (b, 1.into())]),
                Kind::Difference => combined(&[(a, 1.into()), (b, (-1).into())]),
                Kind::Product if y.width() == 0 => combined(&[(a, y.low.into())]),
                _ => {
                    let own = self.column(range);
                    if kind == Kind::Product {
                        self.enclose(&own, [(a, x), (b, y)]);
                    } else if kind == Kind::Quotient {
                        let remainder = combined(&[(a, 1.into()), (&own, (-y.low).into())]);
                        self.require(remainder, bounds(Interval::new(0, y.low - 1)));
                    }
                    sums[place] = own;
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

    fn dense(&self, sum: &Sum, sign: i128) -> Form {
        (0..self.columns.len()).map(|column| sum.get(&column).map_or(BigInt::ZERO, |factor| factor * sign)).collect()
    }
}

fn solve(steps: &[Step], target: Interval) -> Option<Interval> {
    let mut system = System::new();
    let (objective, known) = (system.take(steps), steps[0].range);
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
