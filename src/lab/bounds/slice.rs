//! Cuts out the few terms that a question is about, so that the solvers work on a small problem.
//!
//! A *slice* holds the newest terms that some roots depend on. Older terms contribute only their ranges. A slice does
//! not say which terms it was cut from, so a primitive gives the same slice wherever it is inlined, and an answer can be
//! cached.

use super::interval::Interval;
use super::terms::{Kind, Node, Term, Terms};
use std::collections::BTreeSet;

/// How far a slice goes back from one root.
#[derive(Clone, Copy)]
pub struct Reach {
    /// The most terms to expand into their operands.
    pub size: usize,
    /// Whether [settled](Node::is_settled) terms are expanded too.
    pub opens_settled: bool,
    /// Whether a bitwise `and` is expanded. The simplex method has no use for its operands.
    pub opens_logic: bool,
}

impl Reach {
    /// All the way back to the inputs, for any primitive of a sensible length.
    pub const WHOLE: Self = Self { size: 6000, opens_settled: true, opens_logic: true };

    pub const fn of(size: usize) -> Self {
        Self { size, opens_settled: false, opens_logic: false }
    }

    /// Calls `visit` with `root` and each term within reach of it, newest first, and with whether that term is expanded.
    pub fn walk(self, terms: &Terms, root: Term, mut visit: impl FnMut(Term, bool)) {
        let (mut pending, mut opened) = (BTreeSet::from([root]), 0);
        while let Some(term) = pending.pop_last() {
            let is_logic = self.opens_logic && terms[term].kind == Kind::And && terms.known(term).is_none();
            let opens = opened < self.size && (is_logic || can_open(terms, term, self.opens_settled || term == root));
            if opens {
                pending.extend(terms[term].operands);
                opened += 1;
            }
            visit(term, opens);
        }
    }
}

/// Whether a term is arithmetic that can be expanded into its operands.
pub fn can_open(terms: &Terms, term: Term, even_if_settled: bool) -> bool {
    let Node { kind, is_settled, .. } = terms[term];
    !matches!(kind, Kind::Leaf | Kind::And | Kind::Opaque(_))
        && (even_if_settled || !is_settled)
        && terms.known(term).is_none()
}

/// One term of a slice. A term that is not expanded appears as a leaf with its range.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub range: Interval,
    pub kind: Kind,
    /// The indices of the operands in the slice. Operands come after the steps that use them.
    pub operands: [u32; 2],
    /// Whether the range says more than the operands' ranges do.
    pub is_narrowed: bool,
}

pub struct Slice {
    pub steps: Vec<Step>,
    /// The term of each step: first those that are not constants, newest first.
    pub terms: Vec<Term>,
}

impl Slice {
    /// The slice of these roots. It also has the [premises](Terms::premises), with the first root's reach.
    pub fn new(terms: &Terms, roots: &[(Term, Reach)]) -> Self {
        let mut taken = Vec::new();
        for (root, reach) in roots.iter().copied().chain(terms.premises.iter().map(|&premise| (premise, roots[0].1))) {
            reach.walk(terms, root, |term, opens| taken.push((term, opens)));
        }
        // Constants are sorted by value, not by age, so that slices of the same shape compare equal.
        let rank = |term: Term| (terms.known(term), !term.0);
        taken.sort_by_cached_key(|&(term, opens)| (rank(term), !opens));
        taken.dedup_by_key(|(term, _)| *term);
        let places: rustc_hash::FxHashMap<_, _> = taken.iter().map(|&(term, _)| term).zip(0..).collect();
        let step = |&(term, opens): &(Term, bool)| {
            let Node { mut range, kind, operands, .. } = terms[term];
            let (kind, operands) =
                if opens { (kind, operands.map(|term| places[&term])) } else { (Kind::Leaf, [0; 2]) };
            let is_premise = range.low < 0 && terms.premises.contains(&term);
            if is_premise {
                // A range of one value would make the step a constant, whose operands no longer count.
                range = Interval::new(0, range.high.max(1));
            }
            Step { range, kind, operands, is_narrowed: opens && (is_premise || terms.is_narrowed(term)) }
        };
        Self { steps: taken.iter().map(step).collect(), terms: taken.iter().map(|&(term, _)| term).collect() }
    }

    /// The index of a term's step, if the slice has it.
    pub fn place(&self, term: Term) -> Option<usize> {
        self.terms.iter().position(|&other| other == term)
    }
}
