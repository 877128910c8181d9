//! Turns a slice into a Boolean circuit for a SAT solver.
//!
//! The simplex method works over the reals, and knows nothing of single bits. A circuit is exact, so it can decide code
//! that computes a carry with `and` and `xor`, and it can find the one input in 2^64 at which a comparison holds. But it
//! proves nothing in useful time about a product of two wide numbers.
//!
//! Each number is a list of literals in two's complement, lowest bit first, and is wide enough never to wrap. Gates with
//! constant inputs are folded, so a product with one fixed factor is only a few additions.

use super::interval::Interval;
use super::slice::Step;
use super::terms::Kind;
use batsat::{Callbacks, ClauseKind, Lit, Solver, SolverInterface, SolverOpts, lbool};
use num_bigint::BigInt;
use rustc_hash::FxHashMap;
use std::time::Instant;

/// A product is *wide* if each factor has more than this many bits that are not constants.
const NARROW_BITS: usize = 4;
/// A circuit with more gates than this is not solved.
const MAX_GATES: usize = 400_000;

/// A number in two's complement. The last literal is the sign.
pub type Bits = Vec<Lit>;

/// What a circuit makes of a wide product.
#[derive(Clone, Copy, PartialEq)]
pub enum Products {
    /// Any number in its range. If there is no solution, there is none with real products either.
    Free,
    Exact,
}

/// The outcome of a search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Search {
    Found,
    Impossible,
    GaveUp,
}

/// When a search gives up.
struct Budget {
    conflicts: u32,
    deadline: Instant,
}

impl Callbacks for Budget {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        if matches!(kind, ClauseKind::Learnt) {
            self.conflicts = if Instant::now() < self.deadline { self.conflicts.saturating_sub(1) } else { 0 };
        }
    }

    fn stop(&self) -> bool {
        self.conflicts == 0
    }
}

pub struct Circuit {
    solver: Solver<Budget>,
    zero: Lit,
    /// The output of each gate, by its sorted inputs: two for an exclusive or, and three for a majority.
    gates: FxHashMap<(Lit, Lit, Option<Lit>), Lit>,
    products: Products,
    /// Whether some product has been left [free](Products::Free), so that a solution may not be a real one.
    pub is_relaxed: bool,
    /// The value of each step of the slice.
    pub steps: Vec<Bits>,
}

/// The bits that a signed number in `range` needs.
fn width_of(range: Interval) -> usize {
    129 - range.high.max(!range.low).leading_zeros() as usize
}

/// Bit `index` of a number, which is its sign beyond the last.
fn bit(number: &[Lit], index: usize) -> Lit {
    number[index.min(number.len() - 1)]
}

impl Circuit {
    /// The circuit of a slice. For the index of a leaf, `fixed` gives a mask of the bits that are not free, and a number
    /// that has their values.
    pub fn new(steps: &[Step], products: Products, deadline: Instant, fixed: impl Fn(usize) -> (i128, i128)) -> Self {
        let mut solver = Solver::new(SolverOpts::default(), Budget { conflicts: 0, deadline });
        let zero = Lit::new(solver.new_var_default(), true);
        let (gates, numbers) = (FxHashMap::default(), vec![Vec::new(); steps.len()]);
        let mut circuit = Self { solver, zero, gates, products, is_relaxed: false, steps: numbers };
        circuit.require(&[!zero]);
        for (place, step) in steps.iter().enumerate().rev() {
            let [a, b] = step.operands.map(|index| circuit.steps[index as usize].clone());
            let number = match step.kind {
                _ if step.range.width() == 0 => circuit.constant(&step.range.low.into()),
                Kind::Leaf | Kind::Opaque(_) => circuit.unknown(step.range, fixed(place)),
                Kind::Sum => circuit.add(&a, &b, false),
                Kind::Difference => circuit.add(&a, &b, true),
                Kind::Product if circuit.is_free(&a, &b) => circuit.unknown(step.range, (0, 0)),
                Kind::Product => circuit.times(&a, &b),
                Kind::Quotient => {
                    let [dividend, divisor] = step.operands.map(|index| steps[index as usize].range);
                    circuit.quotient((&a, dividend), divisor.low)
                }
                Kind::And => (0..a.len().max(b.len())).map(|at| circuit.and(bit(&a, at), bit(&b, at))).collect(),
            };
            if step.is_narrowed {
                circuit.confine(&number, step.range);
            }
            // The range now holds, so the bits above its width are copies of the sign.
            let width = width_of(step.range);
            let kept = |at| if at + 1 == width && step.range.low >= 0 { zero } else { bit(&number, at) };
            circuit.steps[place] = (0..width).map(kept).collect();
        }
        circuit
    }

    /// Adds the clause that one of these literals is true.
    pub fn require(&mut self, literals: &[Lit]) {
        self.solver.add_clause_reuse(&mut literals.to_vec());
    }

    fn fresh(&mut self) -> Lit {
        Lit::new(self.solver.new_var_default(), true)
    }

    fn is_constant(&self, literal: Lit) -> bool {
        literal.var() == self.zero.var()
    }

    /// The output of the gate with these inputs, and whether the gate is new and needs its clauses.
    fn gate(&mut self, inputs: (Lit, Lit, Option<Lit>)) -> (Lit, bool) {
        if let Some(&output) = self.gates.get(&inputs) {
            return (output, false);
        } else if self.gates.len() > MAX_GATES {
            return (self.zero, false);
        }
        let output = self.fresh();
        self.gates.insert(inputs, output);
        (output, true)
    }

    fn xor(&mut self, a: Lit, b: Lit) -> Lit {
        // The gate has positive inputs, and their signs move to its output.
        let is_flipped = a.sign() != b.sign();
        let [a, b] = [a.min(b), a.max(b)].map(|input| Lit::new(input.var(), true));
        let output = if a == b || a == self.zero {
            if a == b { self.zero } else { b }
        } else {
            let (output, is_new) = self.gate((a, b, None));
            let clauses = [[a, b, !output], [!a, !b, !output], [a, !b, output], [!a, b, output]];
            clauses.iter().filter(|_| is_new).for_each(|clause| self.require(clause));
            output
        };
        if is_flipped { !output } else { output }
    }

    /// Whether at least two of the inputs are true.
    fn majority(&mut self, mut inputs: [Lit; 3]) -> Lit {
        inputs.sort_unstable();
        let [a, b, c] = inputs;
        if a.var() == b.var() {
            return if a == b { a } else { c };
        } else if b.var() == c.var() {
            return if b == c { b } else { a };
        }
        let (output, is_new) = self.gate((a, b, Some(c)));
        for [x, y] in [[a, b], [a, c], [b, c]].into_iter().filter(|_| is_new) {
            self.require(&[!x, !y, output]);
            self.require(&[x, y, !output]);
        }
        output
    }

    fn and(&mut self, a: Lit, b: Lit) -> Lit {
        self.majority([a, b, self.zero])
    }

    pub fn constant(&self, value: &BigInt) -> Bits {
        (0..=value.bits()).map(|at| if value.bit(at) { !self.zero } else { self.zero }).collect()
    }

    /// Any number in `range` that agrees with `value` in the bits of `mask`.
    fn unknown(&mut self, range: Interval, (mask, value): (i128, i128)) -> Bits {
        let given = self.constant(&value.into());
        let pick = |at: usize| if mask >> at & 1 == 1 { bit(&given, at) } else { self.fresh() };
        let number = Bits::from_iter((0..width_of(range)).map(pick));
        self.confine(&number, range);
        number
    }

    /// `a + b`, or `a - b` if it `subtracts`.
    pub fn add(&mut self, a: &[Lit], b: &[Lit], subtracts: bool) -> Bits {
        let signed = |literal: Lit| if subtracts { !literal } else { literal };
        let mut carry = signed(self.zero);
        let sum_bit = |at| {
            let (x, y) = (bit(a, at), signed(bit(b, at)));
            let half = self.xor(x, y);
            let sum = self.xor(half, carry);
            carry = self.majority([x, y, carry]);
            sum
        };
        let mut sum = Bits::from_iter((0..=a.len().max(b.len())).map(sum_bit));
        while matches!(sum[..], [.., below, sign] if below == sign) {
            sum.pop();
        }
        sum
    }

    fn free_bits(&self, number: &[Lit]) -> usize {
        number.iter().filter(|&&literal| !self.is_constant(literal)).count()
    }

    /// Whether the product of `a` and `b` is left free. If so, the circuit is relaxed from now on.
    pub fn is_free(&mut self, a: &[Lit], b: &[Lit]) -> bool {
        let is_free = self.products == Products::Free && self.free_bits(a).min(self.free_bits(b)) > NARROW_BITS;
        self.is_relaxed |= is_free;
        is_free
    }

    pub fn times(&mut self, a: &[Lit], b: &[Lit]) -> Bits {
        let (a, b) = if self.free_bits(a) < self.free_bits(b) { (b, a) } else { (a, b) };
        // Each digit of `b` is a position, a literal, and whether it is subtracted.
        let mut digits = Vec::from_iter(b.iter().enumerate().map(|(at, &digit)| (at, digit, at + 1 == b.len())));
        if self.free_bits(b) == 0 {
            // A run of ones is a difference of two powers of two.
            let changes = (0..b.len()).filter(|&at| b[at] != at.checked_sub(1).map_or(self.zero, |below| b[below]));
            digits = changes.map(|at| (at, !self.zero, b[at] != self.zero)).collect();
            if let [(at, one, true), (next, _, false)] = digits[..]
                && next == at + 1
            {
                digits = vec![(at, one, false)];
            }
        }
        let mut product = vec![self.zero];
        for (at, digit, subtracts) in digits {
            let mut row = vec![self.zero; at];
            row.extend(a.iter().map(|&literal| self.and(literal, digit)));
            product = self.add(&product, &row, subtracts);
        }
        product
    }

    /// `a / divisor`, rounded down, for an `a` in `range`.
    fn quotient(&mut self, (a, range): (&[Lit], Interval), divisor: i128) -> Bits {
        if divisor.count_ones() == 1 || range.magnitude() < divisor {
            let dropped = if divisor.count_ones() == 1 { divisor.ilog2() as usize } else { a.len() };
            return a[dropped.min(a.len() - 1)..].to_vec();
        }
        let quotient =
            self.unknown(Interval::new(range.low.div_euclid(divisor), range.high.div_euclid(divisor)), (0, 0));
        let taken = self.times(&quotient, &self.constant(&divisor.into()));
        let remainder = self.add(a, &taken, true);
        self.confine(&remainder, Interval::new(0, divisor - 1));
        quotient
    }

    /// Whether `a < b`.
    fn less(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        let sign = a.len().max(b.len()) - 1;
        let below = (0..sign).fold(self.zero, |below, at| self.majority([!bit(a, at), bit(b, at), below]));
        self.majority([bit(a, sign), !bit(b, sign), below])
    }

    /// Whether `number` is below `low`, and whether it is above `high`.
    pub fn outside(&mut self, number: &[Lit], [low, high]: [&BigInt; 2]) -> [Lit; 2] {
        [self.less(number, &self.constant(low)), self.less(&self.constant(high), number)]
    }

    fn confine(&mut self, number: &[Lit], range: Interval) {
        for outside in self.outside(number, [&range.low.into(), &range.high.into()]) {
            self.require(&[!outside]);
        }
    }

    /// Looks for a solution, and gives up after this many conflicts or at the deadline.
    pub fn solve(&mut self, conflicts: u32) -> Search {
        if self.gates.len() > MAX_GATES {
            return Search::GaveUp;
        }
        self.solver.cb_mut().conflicts = conflicts;
        match self.solver.solve_limited(&[]) {
            outcome if outcome == lbool::TRUE => Search::Found,
            outcome if outcome == lbool::FALSE => Search::Impossible,
            _ => Search::GaveUp,
        }
    }

    /// The value of a number in the solution that was just found.
    pub fn value(&self, number: &[Lit]) -> BigInt {
        let digit = |&literal: &Lit| u8::from(self.solver.value_lit(literal) == lbool::TRUE);
        let (sign, rest) = number.split_last().expect("a number has a sign");
        rest.iter().rev().fold(-BigInt::from(digit(sign)), |high, literal| 2 * high + digit(literal))
    }
}
