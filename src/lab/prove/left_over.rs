//! Describes what a proof could not cancel.

use crate::lab::bounds::{Interval, Kind, Line, State, Term};
use crate::lab::selftest::Polynomial;
use num_bigint::{BigInt, Sign};
use std::collections::HashSet;

/// The most monomials of a primitive that a report shows, and the most atoms of a kernel.
const SHOWN_MONOMIALS: usize = 6;
const SHOWN_ATOMS: usize = 3;

/// A variable in the term that is left over.
#[derive(Clone, Debug)]
pub struct Atom {
    pub name: String,
    /// What it stands for, such as "a carry".
    pub meaning: String,
    pub range: Interval,
    /// The instruction that it comes from.
    pub line: Option<Line>,
}

impl Atom {
    fn new(state: &State, name: String, term: Term) -> Self {
        let (terms, range) = (&state.terms, state.terms[term].range);
        let meaning = match (terms[term].kind, terms.known(terms[term].operands[1])) {
            (Kind::Quotient, _) if range.width() == 1 => "a carry, a sign or a comparison".to_owned(),
            (Kind::Quotient, Some(divisor)) if divisor.count_ones() == 1 => {
                format!("the bits from bit {} up", divisor.ilog2())
            }
            (Kind::Quotient, _) => "a quotient".to_owned(),
            (Kind::And, _) => "a bitwise `and`".to_owned(),
            (Kind::Leaf, _) => "a value that the proof cannot follow, such as one that is never written".to_owned(),
            _ => "a result for which the prover has no rule".to_owned(),
        };
        let line = state.ledger.origins.site_of(terms, term).and_then(|site| state.ledger.line(site));
        Self { name, meaning, range, line }
    }
}

/// The difference between the PTX's value and the right one, which the prover could not show to be zero.
#[derive(Clone, Debug)]
pub struct LeftOver {
    pub term: String,
    pub atoms: Vec<Atom>,
}

/// Writes a coefficient as a power of two where it is one modulo `modulus`, with its sign first.
fn coefficient(factor: &BigInt, modulus: &BigInt) -> String {
    let is_power = |sign: i32, bits: u32| ((BigInt::from(sign) << bits) - factor) % modulus == BigInt::ZERO;
    match (10..96).find_map(|bits| Some((bits, [1, -1].into_iter().find(|&sign| is_power(sign, bits))?))) {
        Some((bits, sign)) => format!("{} 2^{bits}", if sign > 0 { '+' } else { '-' }),
        None => format!("{} {}", if factor.sign() == Sign::Minus { '-' } else { '+' }, factor.magnitude()),
    }
}

impl LeftOver {
    /// Describes a polynomial that should have been zero. Operand i is called `xi`.
    pub(super) fn of_polynomial(state: &State, operands: &[Term], difference: &Polynomial, modulus: &BigInt) -> Self {
        let mut newest_first = Vec::from_iter(difference.monomials());
        newest_first.sort_by(|(one, _), (other, _)| other.iter().rev().cmp(one.iter().rev()));
        let (mut atoms, mut named, mut term) = (Vec::new(), Vec::new(), String::new());
        for (monomial, factor) in newest_first.into_iter().take(SHOWN_MONOMIALS) {
            term += &format!(" {}", coefficient(factor, modulus));
            for variable in monomial.iter().copied().map(Term) {
                if let Some(index) = operands.iter().position(|&operand| operand == variable) {
                    term += &format!(" x{}", index + 1);
                    continue;
                } else if !named.contains(&variable) {
                    named.push(variable);
                    atoms.push(Atom::new(state, format!("q{}", named.len()), variable));
                }
                term += &format!(" q{}", named.iter().take_while(|&&other| other != variable).count() + 1);
            }
        }
        if let more @ 1.. = difference.monomials().len().saturating_sub(SHOWN_MONOMIALS) {
            term += &format!(" and {more} more");
        }
        Self { term: term.trim_start_matches([' ', '+']).to_owned(), atoms }
    }

    /// Describes the newest of these atoms, one for each line. Older ones are often left over only because a newer one is.
    pub(super) fn of_atoms(state: &State, atoms: impl Iterator<Item = Term>) -> Option<Self> {
        let (mut atoms, mut lines) = (Vec::from_iter(atoms), HashSet::new());
        atoms.sort_unstable();
        let described = atoms.into_iter().rev().map(|term| Atom::new(state, String::new(), term));
        let different =
            described.filter(|atom| lines.insert(atom.line.as_ref().map(|line| line.place.written_at().clone())));
        let named =
            different.take(SHOWN_ATOMS).zip(1..).map(|(atom, number)| Atom { name: format!("q{number}"), ..atom });
        let atoms = Vec::from_iter(named);
        let names = Vec::from_iter(atoms.iter().map(|atom| &*atom.name)).join(", ");
        (!atoms.is_empty()).then(|| Self { term: format!("a function of {names}"), atoms })
    }
}
