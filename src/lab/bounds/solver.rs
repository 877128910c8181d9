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
//! It turns a [slice](super::slice) into a system of linear constraints for the [simplex method](super::simplex).
//! Results are cached by slice, so a primitive is solved once, however often it is inlined.

use super::circuit::{Circuit, Products, Search};
use super::interval::Interval;
use super::samples::samples;
use super::simplex::{Bounds, Form, Point, Tableau};
use super::slice::{Reach, Slice, Step};
use super::terms::{Kind, Term, Terms};
use num_bigint::BigInt;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::time::Instant;

/// The slices to try, in order.
const ATTEMPTS: [Reach; 4] =
    [Reach::of(24), Reach::of(96), Reach::of(320), Reach { opens_settled: true, ..Reach::of(320) }];
/// The slice that goes to the SAT solver, and the conflicts after which that gives up.
const LAST_ATTEMPT: (Reach, u32) = (Reach { size: 160, ..Reach::WHOLE }, 20_000);

/// A slice, the index of one of its steps, and the range to prove for that step.
type Question = (Vec<Step>, usize, Interval);

#[derive(Default)]
pub struct Solver {
    /// For each question, the range that the simplex method proved, if any.
    ranges: FxHashMap<Question, Option<Interval>>,
    /// For each question that went to the SAT solver, whether it was proved.
    circuits: FxHashMap<Question, bool>,
    /// When a proof of values must end. Only such a proof uses the SAT solver.
    pub deadline: Option<Instant>,
}

fn question(terms: &Terms, term: Term, reach: Reach, target: Interval) -> Question {
    let slice = Slice::new(terms, &[(term, reach)]);
    let place = slice.place(term).expect("it is the root");
    (slice.steps, place, target)
}

impl Solver {
    /// Tries to prove that `term` lies within `target` for all data. On success it narrows the term's range.
    pub fn proves(&mut self, terms: &mut Terms, term: Term, target: Interval) -> bool {
        self.tries(&ATTEMPTS, terms, term, target) || self.tries_circuit(terms, term, target)
    }

    /// Whether the proof has passed its deadline.
    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Like [`Self::proves`], but with small slices only. This is for a claim that may well be false.
    pub fn proves_quickly(&mut self, terms: &mut Terms, term: Term, target: Interval) -> bool {
        self.tries(&ATTEMPTS[..2], terms, term, target)
    }

    fn tries(&mut self, attempts: &[Reach], terms: &mut Terms, term: Term, target: Interval) -> bool {
        let attempt = |&reach| *self.ranges.entry(question(terms, term, reach, target)).or_insert_with_key(solve);
        terms[term].range.is_within(target)
            || attempts.iter().find_map(attempt).map(|range| terms.narrow(term, range)).is_some()
    }

    fn tries_circuit(&mut self, terms: &mut Terms, term: Term, target: Interval) -> bool {
        let (Some(deadline), (reach, conflicts)) = (self.deadline, LAST_ATTEMPT) else { return false };
        let holds =
            *self.circuits.entry(question(terms, term, reach, target)).or_insert_with_key(|(steps, place, _)| {
                let mut circuit = Circuit::new(steps, Products::Free, deadline, |_| (0, 0));
                let outside = circuit.outside(&circuit.steps[*place].clone(), bounds(target).each_ref());
                circuit.require(&outside);
                circuit.solve(conflicts) == Search::Impossible
            });
        holds.then(|| terms.narrow(term, target)).is_some()
    }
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
pub struct System {
    columns: Vec<Bounds>,
    rows: BTreeMap<Sum, Bounds>,
    /// The value of each step of the slice, as a linear function of the variables.
    steps: Vec<Sum>,
}

impl System {
    pub fn new(steps: &[Step]) -> Self {
        let mut system = Self { columns: vec![bounds(Interval::new(1, 1))], rows: BTreeMap::new(), steps: Vec::new() };
        system.steps = system.add_slice(steps);
        system.enclose_wholes(steps);
        system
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

    /// Adds the variables and the constraints of a slice. Returns the value of each step.
    fn add_slice(&mut self, steps: &[Step]) -> Vec<Sum> {
        let mut sums = vec![Sum::new(); steps.len()];
        for (place, &Step { range, kind, operands, is_narrowed }) in steps.iter().enumerate().rev() {
            let [(a, x), (b, y)] = operands.map(|index| index as usize).map(|index| (&sums[index], steps[index].range));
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
        sums
    }

    /// Where both halves of a value are multiplied by one factor, bounds the whole value's product too. That adds something
    /// only if the value's range is narrower than its halves allow, as a canonical element's is.
    fn enclose_wholes(&mut self, steps: &[Step]) {
        let is_product = |step: &Step| step.kind == Kind::Product && steps[step.operands[1] as usize].range.width() > 0;
        let products = steps.iter().enumerate().filter(|(_, step)| is_product(step));
        let both_ways = |(place, step): (usize, &Step)| {
            let [a, b] = step.operands.map(|operand| operand as usize);
            [(place, a, b), (place, b, a)]
        };
        let products = Vec::from_iter(products.flat_map(both_ways));
        for &(of_high, high, factor) in products.iter().filter(|&&(_, high, _)| steps[high].kind == Kind::Quotient) {
            let [whole, divisor] = steps[high].operands.map(|operand| operand as usize);
            let divisor = steps[divisor].range.low;
            let low = combined(&[(&self.steps[whole], 1.into()), (&self.steps[high], (-divisor).into())]);
            let of_low = products.iter().find(|&&(_, half, other)| other == factor && self.steps[half] == low);
            if let Some(&(of_low, ..)) = of_low.filter(|_| (steps[whole].range.high + 1) % divisor != 0) {
                let product = combined(&[(&self.steps[of_low], 1.into()), (&self.steps[of_high], divisor.into())]);
                let [a, b] = [whole, factor].map(|step| self.steps[step].clone());
                self.enclose(&product, [(&a, steps[whole].range), (&b, steps[factor].range)]);
            }
        }
    }

    /// The coefficient of every column in `sum`.
    fn dense(&self, sum: &Sum) -> Form {
        (0..self.columns.len()).map(|column| sum.get(&column).cloned().unwrap_or_default()).collect()
    }

    /// Returns an upper bound, of at most `target`, on the sum of some steps that are each multiplied by a weight. The
    /// error has the value of every step at a point that exceeds the target, if the search found one.
    pub fn bound(&self, parts: &[(usize, BigInt)], target: &BigInt) -> Result<BigInt, Option<Point>> {
        let objective =
            combined(&Vec::from_iter(parts.iter().map(|(step, weight)| (&self.steps[*step], weight.clone()))));
        let rows = self.rows.iter().map(|(sum, ends)| (self.dense(sum), ends.clone())).collect();
        Tableau::new(self.columns.clone(), rows, self.dense(&objective)).bound(target).map_err(|point| {
            let Point { numerators, denominator } = point?;
            let value = |sum: &Sum| sum.iter().map(|(&column, factor)| factor * &numerators[column]).sum();
            Some(Point { numerators: self.steps.iter().map(value).collect(), denominator })
        })
    }
}

/// Returns a range within the target that holds for the step in question, if the simplex method finds one.
fn solve(&(ref steps, place, target): &Question) -> Option<Interval> {
    if samples(steps).any(|values| !(target.low..=target.high).contains(&values[place])) {
        return None;
    }
    let (system, known) = (System::new(steps), steps[place].range);
    let most = |sign: i128, known: i128, target: i128| {
        if sign * known <= sign * target {
            return Some(known);
        }
        Some(sign * i128::try_from(system.bound(&[(place, sign.into())], &(sign * target).into()).ok()?).ok()?)
    };
    Some(Interval::new(most(-1, known.low, target.low)?, most(1, known.high, target.high)?))
}
