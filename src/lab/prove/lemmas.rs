//! Explains atoms that are left over, by proving that each equals a linear function of older terms.
//!
//! These are typical lemmas. Each is exact, and holds for every input.
//!
//! ```text
//! shl.b32 m, x, 8;  shr.u32 t, x, 24;       what the first drops is t
//! subc.u32 fix, 0, 0;                       it wraps exactly if there was a borrow
//! subc.u32 high, high, 0;                   after one correction, it never wraps
//! selp.u64 r, y, x, p;                      where p holds, y - x is a constant
//! ```
//!
//! The search looks at a slice around the atom, and at the nearest other atoms that are left over and share a term with
//! it. It is cached by slice, so each line of a primitive is explained once.

use super::relation::{Equation, Problem};
use crate::field::P;
use crate::lab::bounds::{Kind, Reach, Slice, Step, Term, Terms};
use num_bigint::{BigInt, Sign};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Instant;

/// A factor with fewer values than this makes its product a *choice*, as a `selp` or a mask does.
const CHOICE_VALUES: i128 = 16;
/// How many of the atoms before an atom are examined for partners, and how many partners it gets.
const NEIGHBOURS: usize = 64;
const PARTNERS: usize = 4;
/// Two atoms are partners if they share a term within this reach.
const NEAR: Reach = Reach { opens_logic: true, ..Reach::of(8) };
/// The most terms that are expanded for each partner.
const PARTNER_REACH: usize = 20;
/// The most terms that a lemma is chosen from.
const MAX_COLUMNS: usize = 40;

/// One level of effort.
struct Level {
    /// The terms that a lemma may mention.
    mentions: Reach,
    /// The terms that its proof may use.
    proof: Reach,
    uses_circuit: bool,
    /// After this many failures in a row, older atoms are not tried. In correct code the newest atom has a lemma.
    patience: usize,
}

const fn reach(size: usize, opens_settled: bool) -> Reach {
    Reach { size, opens_settled, opens_logic: true }
}

const LEVELS: [Level; 4] = [
    Level { mentions: reach(8, false), proof: reach(8, false), uses_circuit: false, patience: usize::MAX },
    Level { mentions: reach(20, false), proof: reach(32, false), uses_circuit: false, patience: 256 },
    Level { mentions: reach(40, false), proof: reach(96, false), uses_circuit: true, patience: 16 },
    Level { mentions: reach(64, true), proof: reach(256, true), uses_circuit: true, patience: 6 },
];

/// The equation `divisor * term = constant + the sum of each part times its weight`. The divisor is no multiple of p.
pub struct Lemma {
    pub divisor: BigInt,
    pub constant: BigInt,
    /// These terms are older than the one that the lemma explains.
    pub parts: Vec<Term>,
    pub weights: Vec<BigInt>,
}

/// If `term` is a product with a factor that has few values, returns that factor and the other.
pub fn as_choice(terms: &Terms, term: Term) -> Option<[Term; 2]> {
    let [a, b] = terms[term].operands;
    let is_choice = |[small, other]: &[Term; 2]| {
        (1..CHOICE_VALUES).contains(&terms[*small].range.width()) && terms.known(*other).is_none()
    };
    [[a, b], [b, a]].into_iter().find(is_choice).filter(|_| terms[term].kind == Kind::Product)
}

#[derive(Default)]
pub struct Lemmas {
    pub proved: FxHashMap<Term, Lemma>,
    /// The result of each search, by its level, its slice and its columns. It does not depend on the store of terms.
    searched: FxHashMap<(usize, Vec<Step>, Vec<usize>), Option<Equation>>,
}

/// The terms within `reach` of `root` that are not constants, each with whether a lemma may mention it. It needs no
/// sum that is expanded, unless the sum is narrowed, and so may be a leaf in some samples.
fn cone(terms: &Terms, root: Term, reach: Reach) -> Vec<(Term, bool)> {
    let mut cone = Vec::new();
    reach.walk(terms, root, |term, opens| {
        let is_linear = match terms[term].kind {
            Kind::Sum | Kind::Difference => true,
            Kind::Product => terms[term].operands.iter().any(|&factor| terms.known(factor).is_some()),
            _ => false,
        };
        cone.extend(terms.known(term).is_none().then_some((term, !(opens && is_linear) || terms.is_narrowed(term))));
    });
    cone
}

impl Lemmas {
    /// Tries to explain the atoms and choices in `left_over`, which is sorted. It spends more effort only while it finds
    /// nothing. Returns whether it has proved a new lemma.
    pub fn learn(&mut self, terms: &Terms, left_over: &[Term], deadline: Instant) -> bool {
        let near = Vec::from_iter(left_over.iter().map(|&atom| cone(terms, atom, NEAR)));
        // Two atoms are the more closely related, the newer the newest term that they share.
        let partners = |index: usize| {
            let is_near = |other: usize, term: Term| near[other].binary_search_by(|(older, _)| term.cmp(older)).is_ok();
            let shared = |other: usize| Some((near[index].iter().find(|&&(term, _)| is_near(other, term))?.0, other));
            let mut related = Vec::from_iter((0..index).rev().take(NEIGHBOURS).filter_map(shared));
            related.sort_unstable();
            Vec::from_iter(related.into_iter().rev().take(PARTNERS).map(|(_, other)| left_over[other]))
        };
        let known = self.proved.len();
        (0..LEVELS.len()).any(|level| {
            // An atom that a new lemma mentions has probably just cancelled.
            let (mut mentioned, mut failures) = (FxHashSet::default(), 0);
            for (index, &atom) in left_over.iter().enumerate().rev().take_while(|_| Instant::now() < deadline) {
                let is_done = self.proved.contains_key(&atom) || mentioned.contains(&atom);
                if !is_done
                    && failures < LEVELS[level].patience
                    && !matches!(terms[atom].kind, Kind::Leaf | Kind::Opaque(_))
                {
                    let lemma = self.explain(terms, atom, &partners(index), level, deadline);
                    failures = if lemma.is_some() { 0 } else { failures + 1 };
                    mentioned.extend(lemma.iter().flat_map(|lemma| &lemma.parts).copied());
                    self.proved.extend(lemma.map(|lemma| (atom, lemma)));
                }
            }
            self.proved.len() > known
        })
    }

    fn explain(
        &mut self,
        terms: &Terms,
        atom: Term,
        partners: &[Term],
        level: usize,
        deadline: Instant,
    ) -> Option<Lemma> {
        let [dividend, divisor] = terms[atom].operands;
        if let (Kind::Quotient, Some(divisor)) = (terms[atom].kind, terms.known(divisor))
            && divisor.count_ones() == 1
            && divisor.ilog2() <= terms.zeros(dividend)
        {
            // The bits that it drops are known to be zeros.
            return Some(Lemma {
                divisor: divisor.into(),
                constant: BigInt::ZERO,
                parts: vec![dividend],
                weights: vec![1.into()],
            });
        }
        let Level { mentions, proof, uses_circuit, .. } = LEVELS[level];
        let beside = Reach { size: mentions.size.min(PARTNER_REACH), ..NEAR };
        let roots =
            |reach| Vec::from_iter([(atom, reach)].into_iter().chain(partners.iter().map(|&other| (other, beside))));
        let mut near = Vec::from_iter(roots(mentions).into_iter().flat_map(|(root, reach)| cone(terms, root, reach)));
        near.sort_unstable();
        near.dedup_by_key(|(term, _)| *term);
        near.retain(|&(_, is_mentioned)| is_mentioned);
        let mentioned = &near[near.len().saturating_sub(MAX_COLUMNS)..];

        let slice = Slice::new(terms, &[roots(proof), roots(mentions)].concat());
        let columns = mentioned.iter().map(|&(term, _)| slice.place(term)).collect::<Option<_>>()?;
        let equation = self
            .searched
            .entry((level, slice.steps, columns))
            .or_insert_with_key(|(_, steps, columns)| Problem { steps, columns, deadline }.solve(uses_circuit));
        let [constant, weights @ .., last] = &equation.as_ref()?[..] else { unreachable!("it has the atom's column") };
        let parts = mentioned.iter().zip(weights).map(|(&(term, _), weight)| (term, weight.clone()));
        let (parts, weights) = parts.filter(|(_, weight)| weight.sign() != Sign::NoSign).collect();
        ((last % P).sign() != Sign::NoSign).then(|| Lemma {
            divisor: -last,
            constant: constant.clone(),
            parts,
            weights,
        })
    }
}
