//! Terms: integer expressions in the unknown data. Each has a range that holds for all values of that data.
//!
//! Terms are over unbounded integers, and never wrap. Where an instruction drops bits, the term says so with a
//! quotient. For example, `add.cc.u32 low, a, b` gives:
//!
//! ```text
//! sum   = a + b                 0..2^33-2
//! carry = sum / 2^32            0..1
//! low   = sum - 2^32 * carry    0..2^32-1
//! ```
//!
//! Equal expressions are stored once (hash-consing). So `low` and the carry flag contain the very same quotient, and
//! [the solver](super::solver) can see that they belong together. The two halves of a product are linked in the same
//! way.

use super::interval::{HUGE, Interval};
use crate::ptx::ast::Type;
use rustc_hash::FxHashMap;

/// The index of a [`Node`] in [`Terms`]. An operand always has a smaller index than the terms that use it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(pub u32);

/// How a term is made from its two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A constant or an unknown.
    Leaf,
    Sum,
    Difference,
    /// If one factor is a constant, it is the second operand.
    Product,
    /// Division by a positive constant, rounded down.
    Quotient,
    /// The bitwise `and` of two numbers that are not negative.
    And,
    /// A function that the prover does not model, identified by a number. Only the range of its result is known.
    Opaque(u16),
}

/// The definition of one term, and what is known about it.
#[derive(Clone, Copy)]
pub struct Node {
    pub range: Interval,
    pub kind: Kind,
    pub operands: [Term; 2],
    /// The number of low bits that are always zero.
    zeros: u8,
    /// Whether a `@range` mark has narrowed it. Later code should need only that range, so the solver does not expand
    /// the term until its last attempt.
    pub is_settled: bool,
}

/// All the terms of a proof. Index it with a [`Term`] to get the node.
#[derive(Default)]
pub struct Terms {
    nodes: Vec<Node>,
    built: FxHashMap<(Kind, [Term; 2]), Term>,
    leaves: FxHashMap<(u64, Interval), Term>,
    /// Terms that are assumed not to be negative. Only the proof of a primitive has any.
    pub premises: Vec<Term>,
}

impl std::ops::Index<Term> for Terms {
    type Output = Node;

    #[inline]
    fn index(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize]
    }
}

impl Terms {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The term's value, if it can have only one.
    #[inline]
    pub fn known(&self, term: Term) -> Option<i128> {
        Some(self[term].range).filter(|range| range.width() == 0).map(|range| range.low)
    }

    /// The number of low bits that are always zero in the term's value.
    pub fn zeros(&self, term: Term) -> u32 {
        self[term].zeros.into()
    }

    /// An unknown in `range`. The same name and range give the same term, and a range of one value gives a constant.
    pub fn unknown(&mut self, name: u64, range: Interval) -> Term {
        let (name, zeros) = if range.width() == 0 { (0, range.low.trailing_zeros() as u8) } else { (name, 0) };
        *self.leaves.entry((name, range)).or_insert_with(|| {
            self.nodes.push(Node { range, kind: Kind::Leaf, operands: Default::default(), zeros, is_settled: false });
            Term(self.nodes.len() as u32 - 1)
        })
    }

    pub fn constant(&mut self, value: i128) -> Term {
        self.unknown(0, Interval::new(value, value))
    }

    /// The range that plain interval arithmetic gives for an operation on these operands.
    fn derived(&self, kind: Kind, operands: [Term; 2]) -> Option<Interval> {
        let [a, b] = operands.map(|operand| self[operand].range);
        match kind {
            Kind::Sum => Some(Interval::new(a.low + b.low, a.high + b.high)),
            Kind::Difference => Some(Interval::new(a.low - b.high, a.high - b.low)),
            Kind::Product => a.times(b),
            Kind::Quotient => Some(Interval::new(a.low.div_euclid(b.low), a.high.div_euclid(b.low))),
            Kind::Leaf | Kind::And | Kind::Opaque(_) => None,
        }
    }

    /// Whether the term's range is tighter than interval arithmetic on its operands would give.
    pub fn is_narrowed(&self, term: Term) -> bool {
        let Node { range, kind, operands, .. } = self[term];
        self.derived(kind, operands).is_some_and(|derived| !derived.is_within(range))
    }

    /// Finds or creates a term. `range` is called only for a new one.
    pub(super) fn build(&mut self, kind: Kind, operands: [Term; 2], range: impl FnOnce(&Self) -> Interval) -> Term {
        if let Some(&term) = self.built.get(&(kind, operands)) {
            return term;
        }
        let (range, [a, b]) = (range(self), operands.map(|operand| self[operand].zeros));
        if range.width() == 0 {
            return self.constant(range.low);
        }
        let zeros = match kind {
            Kind::Sum | Kind::Difference => a.min(b),
            Kind::Product => a.saturating_add(b),
            _ => 0,
        };
        let term = Term(self.nodes.len() as u32);
        self.nodes.push(Node { range, kind, operands, zeros, is_settled: false });
        self.built.insert((kind, operands), term);
        term
    }

    fn derive(&mut self, kind: Kind, operands: [Term; 2]) -> Term {
        self.build(kind, operands, |terms| terms.derived(kind, operands).expect("the caller has checked the size"))
    }

    /// An unmodelled function of `operands`, with a result in `range`. Equal numbers must mean equal functions.
    pub fn opaque(&mut self, function: u16, operands: &[Term], range: Interval) -> Term {
        let (&last, others) = operands.split_last().expect("a function has an operand");
        let pair = |list, &next| self.build(Kind::Opaque(u16::MAX), [list, next], |_| Interval::new(0, 1));
        let list = others.iter().fold(last, pair);
        self.build(Kind::Opaque(function), [list, last], |_| range)
    }

    /// Intersects the term's range with `range`, and returns the term. The caller must know that `range` always holds.
    pub fn narrow(&mut self, term: Term, range: Interval) -> Term {
        let node = &mut self.nodes[term.0 as usize];
        // The two do not meet only if the premises contradict each other.
        node.range = Some(node.range.meet(range)).filter(|both| both.width() >= 0).unwrap_or(node.range);
        term
    }

    /// Sets [`Node::is_settled`].
    pub fn settle(&mut self, term: Term) {
        self.nodes[term.0 as usize].is_settled = true;
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        for (a, b) in [(a, b), (b, a)] {
            match self[a] {
                _ if self.known(b) == Some(0) => return a,
                Node { kind: Kind::Difference, operands: [whole, taken], .. } if taken == b => return whole,
                _ => {}
            }
        }
        self.derive(Kind::Sum, [a.min(b), a.max(b)])
    }

    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        match self.known(b) {
            Some(0) => a,
            _ if a == b => self.constant(0),
            _ => self.derive(Kind::Difference, [a, b]),
        }
    }

    pub fn offset(&mut self, a: Term, by: i128) -> Term {
        let by = self.constant(by);
        self.add(a, by)
    }

    /// The term `from - a`.
    pub fn complement(&mut self, from: i128, a: Term) -> Term {
        let from = self.constant(from);
        self.sub(from, a)
    }

    /// The term `a * b`. A product that could reach [`HUGE`] becomes an opaque term, which stands for some huge number
    /// that is congruent to the product modulo 2^64.
    pub fn mul(&mut self, a: Term, b: Term) -> Term {
        let mut operands = [a, b];
        operands.sort_by_key(|&operand| (self.known(operand).is_some(), operand));
        match self[a].range.times(self[b].range) {
            _ if self.known(operands[1]) == Some(1) => operands[0],
            Some(_) if a == b => {
                let square = self.derive(Kind::Product, operands);
                self.narrow(square, Interval::new(0, HUGE))
            }
            Some(_) => self.derive(Kind::Product, operands),
            None => self.opaque(u16::MAX - 1, &operands, Interval::new(-HUGE, HUGE)),
        }
    }

    pub fn scale(&mut self, a: Term, by: i128) -> Term {
        let by = self.constant(by);
        self.mul(a, by)
    }

    /// The sum of some terms, each times its weight.
    pub fn sum_of(&mut self, parts: impl IntoIterator<Item = (Term, i128)>) -> Term {
        parts.into_iter().fold(self.constant(0), |sum, (part, weight)| {
            let part = self.scale(part, weight);
            self.add(sum, part)
        })
    }

    /// The term `a / divisor`, rounded down. The divisor must be positive.
    pub fn quotient(&mut self, a: Term, divisor: i128) -> Term {
        let Node { kind, operands: [inner, by], .. } = self[a];
        match (kind, self.known(by)) {
            _ if divisor == 1 => a,
            (Kind::Quotient, Some(by)) if by < HUGE / divisor => self.quotient(inner, by * divisor),
            (Kind::Product, Some(by)) if by % divisor == 0 => self.scale(inner, by / divisor),
            (Kind::Product, Some(by @ 1..)) if divisor % by == 0 => self.quotient(inner, divisor / by),
            _ => {
                let divisor = self.constant(divisor);
                self.derive(Kind::Quotient, [a, divisor])
            }
        }
    }

    /// The number in `range` that is congruent to `a` modulo the size of `range`. For 0..255 that is `a - 256 * (a /
    /// 256)`.
    pub fn reduce(&mut self, a: Term, range: Interval) -> Term {
        if self[a].range.is_within(range) {
            return a;
        }
        let (size, above) = (range.width() + 1, self.offset(a, -range.low));
        let turns = self.quotient(above, size);
        let taken = self.scale(turns, size);
        let rest = self.sub(a, taken);
        let step = 1 << self.zeros(rest).min(64);
        self.narrow(rest, Interval::new(range.low, range.high.div_euclid(step) * step))
    }

    /// Whether the term has the form `a - size * quotient`, which [`Self::reduce`] makes.
    pub fn is_remainder(&self, term: Term) -> bool {
        let taken = self[self[term].operands[1]];
        (self[term].kind, taken.kind, self[taken.operands[0]].kind) == (Kind::Difference, Kind::Product, Kind::Quotient)
    }

    /// The value that the low bits of `a` have when they are read as the type `ty`.
    pub fn wrap(&mut self, a: Term, ty: Type) -> Term {
        self.reduce(a, Interval::of(ty))
    }

    /// The unsigned value of the `length` bits of `a` that start at bit `start`.
    pub fn field(&mut self, a: Term, start: u32, length: u32) -> Term {
        let above = self.quotient(a, 1 << start);
        self.reduce(above, Interval::new(0, (1 << length) - 1))
    }

    /// The value of a register as the type `ty`. A 64-bit register has two words, the low one first.
    pub fn read(&mut self, words: &[Term], ty: Type) -> Term {
        if ty.bits < 64 {
            return self.wrap(words[0], ty);
        }
        let (low, high) = (self.wrap(words[0], Type::U32), self.wrap(words[1], Type { bits: 32, ..ty }));
        let high = self.scale(high, 1 << 32);
        self.add(low, high)
    }

    /// The low and the high word of a 64-bit value.
    pub fn halves(&mut self, whole: Term) -> [Term; 2] {
        let (Interval { low, high }, top) = (self[whole].range, self.quotient(whole, 1 << 32));
        // `whole` may have been narrowed since `top` was first made, so narrow `top` too.
        [self.wrap(whole, Type::U32), self.narrow(top, Interval::new(low >> 32, high >> 32))]
    }

    /// If `word` is one of the [halves](Self::halves) of a 64-bit value, returns that value, and 0 for low or 1 for
    /// high.
    pub fn half_of(&mut self, word: Term) -> Option<(Term, usize)> {
        let Node { kind, operands: [whole, _], .. } = self[word];
        let half = [self.is_remainder(word), kind == Kind::Quotient].iter().position(|&is_so| is_so);
        let half = half.filter(|_| self[whole].range.width() >> 64 == 0)?;
        (self.halves(whole)[half] == word).then_some((whole, half))
    }

    /// The value of the 64-bit type `ty` in two words. If they are the [halves](Self::halves) of one value, it has that value's range.
    pub fn whole(&mut self, words: [Term; 2], ty: Type) -> Term {
        match words.map(|word| self.half_of(word)) {
            [Some((low, 0)), Some((high, 1))] if low == high => self.wrap(low, ty),
            _ => self.read(&words, ty),
        }
    }

    /// A term that is 1 if `a < b`, and otherwise 0. Both operands must fit in 65 bits.
    pub fn less(&mut self, a: Term, b: Term) -> Term {
        let difference = self.sub(a, b);
        let sign = self.quotient(difference, self[difference].range.magnitude() + 1);
        self.complement(0, sign)
    }

    /// A term that is `yes` if `condition` is 1, and `no` if it is 0.
    pub fn select(&mut self, condition: Term, yes: Term, no: Term) -> Term {
        if let Some(condition) = self.known(condition) {
            return if condition == 1 { yes } else { no };
        }
        let change = self.sub(yes, no);
        let change = self.mul(condition, change);
        let chosen = self.add(no, change);
        self.narrow(chosen, self[yes].range.hull(self[no].range))
    }
}
