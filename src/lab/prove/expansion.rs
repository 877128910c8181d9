//! Expands terms into polynomials in the inputs and the atoms, modulo a prime. Each variable's number is its term's.

use super::lemmas::{Lemma, Lemmas, as_choice};
use crate::lab::bounds::{Interval, Kind, Node, Term, Terms};
use crate::lab::selftest::Polynomial;
use num_bigint::BigInt;
use num_integer::Integer;
use std::collections::{BTreeMap, BTreeSet};

/// The most monomials in one polynomial, before like ones are added up.
pub const MAX_MONOMIALS: usize = 20_000;

/// The terms that the value of `term` is computed from. An atom has none, unless a lemma explains it.
pub fn sources<'a>(terms: &'a Terms, lemmas: &'a Lemmas, term: Term) -> &'a [Term] {
    let Node { kind, operands, .. } = &terms[term];
    match kind {
        _ if terms.known(term).is_some() => &[],
        Kind::Product | Kind::Quotient | Kind::And if let Some(lemma) = lemmas.proved.get(&term) => &lemma.parts,
        Kind::Sum | Kind::Difference | Kind::Product => operands,
        Kind::Leaf | Kind::Quotient | Kind::And | Kind::Opaque(_) => &[],
    }
}

/// Reduces each coefficient to the residue that is nearest to zero.
pub fn reduced(polynomial: &Polynomial, modulus: &BigInt) -> Polynomial {
    let half: BigInt = modulus >> 1;
    polynomial
        .monomials()
        .map(|(monomial, factor)| (monomial.clone(), (factor + &half).mod_floor(modulus) - &half))
        .collect()
}

/// The polynomials of some terms, and of all that they are computed from.
pub struct Expansion(BTreeMap<Term, Polynomial>);

impl Expansion {
    /// Returns `None` if a polynomial gets too large.
    pub fn new(terms: &Terms, lemmas: &Lemmas, roots: &[Term], modulus: &BigInt) -> Option<Self> {
        let (mut pending, mut order) = (BTreeSet::from_iter(roots.iter().copied()), Vec::new());
        while let Some(term) = pending.pop_last() {
            pending.extend(sources(terms, lemmas, term));
            order.push(term);
        }
        let mut expansion = Self(BTreeMap::new());
        for term in order.into_iter().rev() {
            let Node { kind, operands, .. } = terms[term];
            let operand = |index: usize| expansion.of(operands[index]);
            let polynomial = match (terms.known(term), lemmas.proved.get(&term), kind) {
                (Some(value), ..) => Polynomial::constant(value),
                (_, Some(Lemma { divisor, constant, parts, weights }), _) => {
                    let weighted = parts
                        .iter()
                        .zip(weights)
                        .map(|(part, weight)| expansion.of(*part) * Polynomial::constant(weight.clone()));
                    let sum = weighted.fold(Polynomial::constant(constant.clone()), |sum, part| sum + part);
                    sum * Polynomial::constant(divisor.modinv(modulus)?)
                }
                (.., Kind::Sum) => operand(0) + operand(1),
                (.., Kind::Difference) => operand(0) - operand(1),
                (.., Kind::Product) => product(terms, [operand(0), operand(1)])?,
                _ => Polynomial::variable(term.0),
            };
            expansion.0.insert(term, reduced(&polynomial, modulus));
        }
        Some(expansion)
    }

    pub fn of(&self, term: Term) -> Polynomial {
        self.0[&term].clone()
    }

    /// The products among the terms that choose between two values.
    pub fn choices(&self, terms: &Terms) -> impl Iterator<Item = Term> {
        self.0.keys().copied().filter(|&term| as_choice(terms, term).is_some())
    }
}

/// Multiplies two polynomials. A variable that is 0 or 1 equals its square.
fn product(terms: &Terms, [a, b]: [Polynomial; 2]) -> Option<Polynomial> {
    let is_bit = |variable: u32| terms[Term(variable)].range == Interval::new(0, 1);
    let simplified = |(monomial, factor): (&Vec<u32>, &BigInt)| {
        let mut monomial = monomial.clone();
        monomial.dedup_by(|one, other| one == other && is_bit(*one));
        (monomial, factor.clone())
    };
    let size = a.monomials().len() * b.monomials().len();
    (size <= MAX_MONOMIALS).then(|| (a * b).monomials().map(simplified).collect())
}
