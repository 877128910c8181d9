//! Integer expressions in the unknown data, each with a range that holds whatever that data is.
//!
//! Equal expressions are one term. So a carry and the word that it leaves, or the two halves of a product, share their
//! quotient, and [the solver](super::solver) can see that they belong together.

use super::interval::{HUGE, Interval};
use crate::ptx::ast::Type;
use rustc_hash::FxHashMap;

/// An operand is always older, and so smaller, than its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A constant or an unknown.
    Leaf,
    Sum,
    Difference,
    /// A constant factor is the second.
    Product,
    /// Rounded down, by a positive constant.
    Quotient,
    /// The function of this number, of which only the range is known.
    Opaque(u16),
}

#[derive(Clone, Copy)]
pub struct Node {
    pub range: Interval,
    pub kind: Kind,
    pub operands: [Term; 2],
    /// It is a multiple of two to this power.
    zeros: u8,
    /// Whether a mark has asked for its range, so that what follows should need to know no more of it.
    pub is_settled: bool,
}

#[derive(Default)]
pub struct Terms {
    nodes: Vec<Node>,
    built: FxHashMap<(Kind, [Term; 2]), Term>,
    leaves: FxHashMap<(u64, Interval), Term>,
}

impl std::ops::Index<Term> for Terms {
    type Output = Node;

    fn index(&self, term: Term) -> &Node {
        &self.nodes[term.0 as usize]
    }
}

impl Terms {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn known(&self, term: Term) -> Option<i128> {
        Some(self[term].range).filter(|range| range.width() == 0).map(|range| range.low)
    }

    pub fn zeros(&self, term: Term) -> u32 {
        self[term].zeros.into()
    }

    /// The unknown of this name and range.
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

    /// What the operands' ranges alone say of a term.
    fn derived(&self, kind: Kind, operands: [Term; 2]) -> Option<Interval> {
        let [a, b] = operands.map(|operand| self[operand].range);
        match kind {
            Kind::Sum => Some(Interval::new(a.low + b.low, a.high + b.high)),
            Kind::Difference => Some(Interval::new(a.low - b.high, a.high - b.low)),
            Kind::Product => a.times(b),
            Kind::Quotient => Some(Interval::new(a.low.div_euclid(b.low), a.high.div_euclid(b.low))),
            Kind::Leaf | Kind::Opaque(_) => None,
        }
    }

    /// Whether more is known of its range than follows from its operands'.
    pub fn is_narrowed(&self, term: Term) -> bool {
        let Node { range, kind, operands, .. } = self[term];
        self.derived(kind, operands).is_some_and(|derived| !derived.is_within(range))
    }

    fn build(&mut self, kind: Kind, operands: [Term; 2], range: impl FnOnce(&Self) -> Interval) -> Term {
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

    /// Some function of these terms. The same number must mean the same function.
    pub fn opaque(&mut self, function: u16, operands: &[Term], range: Interval) -> Term {
        let (&last, others) = operands.split_last().expect("a function has an operand");
        let pair = |list, &next| self.build(Kind::Opaque(u16::MAX), [list, next], |_| Interval::new(0, 1));
        let list = others.iter().fold(last, pair);
        self.build(Kind::Opaque(function), [list, last], |_| range)
    }

    /// Notes a range that the caller has shown to hold for all data.
    pub fn narrow(&mut self, term: Term, range: Interval) -> Term {
        let node = &mut self.nodes[term.0 as usize];
        node.range = node.range.meet(range);
        term
    }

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

    /// `from` - `a`.
    pub fn complement(&mut self, from: i128, a: Term) -> Term {
        let from = self.constant(from);
        self.sub(from, a)
    }

    /// A product that may be huge is some huge number that is congruent to it modulo 2^64.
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

    /// The number in `range` that is congruent to `a` modulo the size of that range.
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

    /// Whether [`Self::reduce`] has taken a multiple off it that depends on the data.
    pub fn is_remainder(&self, term: Term) -> bool {
        let taken = self[self[term].operands[1]];
        (self[term].kind, taken.kind, self[taken.operands[0]].kind) == (Kind::Difference, Kind::Product, Kind::Quotient)
    }

    /// What its low bits stand for in a type.
    pub fn wrap(&mut self, a: Term, ty: Type) -> Term {
        self.reduce(a, Interval::of(ty))
    }

    /// `length` bits from `start` on.
    pub fn field(&mut self, a: Term, start: u32, length: u32) -> Term {
        let above = self.quotient(a, 1 << start);
        self.reduce(above, Interval::new(0, (1 << length) - 1))
    }

    /// The value of one word or two in a type.
    pub fn read(&mut self, words: &[Term], ty: Type) -> Term {
        if ty.bits < 64 {
            return self.wrap(words[0], ty);
        }
        let (low, high) = (self.wrap(words[0], Type::U32), self.wrap(words[1], Type { bits: 32, ..ty }));
        let high = self.scale(high, 1 << 32);
        self.add(low, high)
    }

    /// The two words of a 64-bit value.
    pub fn halves(&mut self, whole: Term) -> [Term; 2] {
        let (Interval { low, high }, top) = (self[whole].range, self.quotient(whole, 1 << 32));
        // The whole may have been narrowed since its top was made.
        [self.wrap(whole, Type::U32), self.narrow(top, Interval::new(low >> 32, high >> 32))]
    }

    /// The value of which a word is one of the [halves](Self::halves), and which.
    pub fn half_of(&mut self, word: Term) -> Option<(Term, usize)> {
        let Node { kind, operands: [whole, _], .. } = self[word];
        let half = [self.is_remainder(word), kind == Kind::Quotient].iter().position(|&is_so| is_so);
        let half = half.filter(|_| self[whole].range.width() >> 64 == 0)?;
        (self.halves(whole)[half] == word).then_some((whole, half))
    }

    /// 1 if `a` < `b`, and otherwise 0. Both fit 65 bits.
    pub fn less(&mut self, a: Term, b: Term) -> Term {
        let difference = self.sub(a, b);
        let sign = self.quotient(difference, self[difference].range.magnitude() + 1);
        self.complement(0, sign)
    }

    /// `yes` if `condition` is 1, and `no` if it is 0.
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
