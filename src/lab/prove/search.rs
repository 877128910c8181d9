//! Gives a claim about a primitive to a SAT solver, which may prove it or find operands that break it.
//!
//! The solver cannot cope with a product of two free words. So the first search leaves each such product free: if even
//! that has no solution, the claim holds. Later searches have exact products, with part of the operands fixed at hard
//! values, which makes most products linear.

use super::expansion::reduced;
use crate::error::Result;
use crate::lab::bounds::circuit::{Circuit, Products, Search};
use crate::lab::bounds::{Interval, Reach, Slice, Term, Terms};
use crate::lab::selftest::{Case, Counterexample, Hard, Polynomial};
use num_bigint::{BigInt, Sign};
use std::time::Instant;

/// The conflicts after which the first search gives up, and each later one.
const FIRST_CONFLICTS: u32 = 60_000;
const LATER_CONFLICTS: u32 = 2_000;
/// The number of searches with fixed operands.
const SEARCHES: usize = 64;
/// How many different multiples of the modulus a value may be.
const MAX_MULTIPLES: usize = 32;

/// What must be true of a polynomial in some terms.
pub enum Claim {
    IsMultiple(Polynomial, BigInt),
    IsWithin(Term, Interval),
}

pub enum Decision {
    Holds,
    Fails(Counterexample),
    Open,
}

/// A claim, with the slice of everything that it depends on.
pub struct Question<'a> {
    claim: Claim,
    slice: Slice,
    terms: &'a Terms,
    /// The term of each input register.
    operands: &'a [Term],
    deadline: Instant,
}

impl<'a> Question<'a> {
    pub fn new(terms: &'a Terms, operands: &'a [Term], mut claim: Claim, deadline: Instant) -> Self {
        let mut roots = operands.to_vec();
        match &mut claim {
            Claim::IsWithin(term, _) => roots.push(*term),
            Claim::IsMultiple(value, modulus) => {
                // Dividing by one coefficient usually makes all of them small, and the value then has few multiples.
                let inverses = value.monomials().filter_map(|(_, factor)| factor.modinv(modulus)).take(8);
                let scaled = inverses.map(|inverse| reduced(&(value.clone() * Polynomial::constant(inverse)), modulus));
                let size = |value: &Polynomial| value.monomials().map(|(_, factor)| factor.bits()).sum::<u64>();
                *value = scaled.min_by_key(size).unwrap_or_default();
                roots.extend(value.monomials().flat_map(|(monomial, _)| monomial.iter().copied().map(Term)));
            }
        }
        roots.sort_unstable();
        roots.dedup();
        let slice = Slice::new(terms, &Vec::from_iter(roots.into_iter().map(|root| (root, Reach::WHOLE))));
        Self { claim, slice, terms, operands, deadline }
    }

    fn place(&self, term: Term) -> usize {
        self.slice.place(term).expect("it is a root of the slice")
    }

    /// Looks for a solution of `circuit` that breaks the claim.
    fn break_claim(&self, circuit: &mut Circuit, conflicts: u32) -> Search {
        let (value, modulus) = match &self.claim {
            Claim::IsMultiple(value, modulus) => (value, modulus),
            Claim::IsWithin(term, Interval { low, high }) => {
                let outside =
                    circuit.outside(&circuit.steps[self.place(*term)].clone(), [&(*low).into(), &(*high).into()]);
                circuit.require(&outside);
                return circuit.solve(conflicts);
            }
        };
        let mut sum = circuit.constant(&BigInt::ZERO);
        for (monomial, factor) in value.monomials() {
            let mut product = circuit.constant(&1.into());
            for &variable in monomial {
                let bits = circuit.steps[self.place(Term(variable))].clone();
                if circuit.is_free(&product, &bits) {
                    return Search::GaveUp;
                }
                product = circuit.times(&product, &bits);
            }
            let part = circuit.times(&product, &circuit.constant(factor));
            sum = circuit.add(&sum, &part, false);
        }
        let mut multiple = BigInt::ZERO;
        for _ in 0..MAX_MULTIPLES {
            let differs = circuit.outside(&sum, [&multiple; 2]);
            circuit.require(&differs);
            match circuit.solve(conflicts) {
                Search::Found => multiple = circuit.value(&sum),
                outcome => return outcome,
            }
            if (&multiple % modulus).sign() != Sign::NoSign {
                return Search::Found;
            }
        }
        Search::GaveUp
    }

    /// The operands in the solution that `circuit` has just found.
    fn case(&self, circuit: &Circuit) -> Case {
        let value = |&operand: &Term| circuit.value(&circuit.steps[self.place(operand)]);
        self.operands.iter().map(|operand| value(operand).try_into().expect("an operand has 64 bits")).collect()
    }

    /// For search number `turn`, the bits of each operand that are fixed, and their values.
    fn fixed_bits(&self, hard: &mut Hard, turn: usize) -> Vec<(i128, i128)> {
        const LOW: i128 = u32::MAX as i128;
        let chosen = turn / 4 % self.operands.len();
        let fixed = |(index, &operand): (usize, &Term)| {
            let Interval { low, high } = self.terms[operand].range;
            let mask = match turn % 4 {
                _ if turn == 0 => 0,
                0 | 1 if self.operands.len() > 1 => -i128::from((index == chosen) == (turn % 4 == 1)),
                _ if (high - low) >> 32 == 0 => -i128::from(hard.below(2)),
                _ => [0, LOW, !LOW, -1][hard.below(4) as usize],
            };
            (mask, hard.within(&(low..=high)))
        };
        self.operands.iter().enumerate().map(fixed).collect()
    }

    /// Decides the claim if it can. `run` runs the primitive on some operands, and returns what is wrong, if anything.
    pub fn decide(&self, mut run: impl FnMut(Case) -> Result<Option<Counterexample>>) -> Result<Decision> {
        let mut circuit = Circuit::new(&self.slice.steps, Products::Free, self.deadline, |_| (0, 0));
        match self.break_claim(&mut circuit, FIRST_CONFLICTS) {
            Search::Impossible => return Ok(Decision::Holds),
            Search::Found if let Some(found) = run(self.case(&circuit))? => return Ok(Decision::Fails(found)),
            Search::GaveUp | Search::Found if circuit.is_relaxed => {}
            Search::GaveUp => {}
            // The solution relies on a value that the proof does not model.
            Search::Found => return Ok(Decision::Open),
        }
        let mut hard = Hard::new(1);
        for turn in (0..SEARCHES).take_while(|_| Instant::now() < self.deadline) {
            let fixed = self.fixed_bits(&mut hard, turn);
            let of_step = |step| self.operands.iter().position(|&operand| operand == self.slice.terms[step]);
            let fixed = |step| of_step(step).map_or((0, 0), |operand| fixed[operand]);
            let mut circuit = Circuit::new(&self.slice.steps, Products::Exact, self.deadline, fixed);
            if self.break_claim(&mut circuit, LATER_CONFLICTS) == Search::Found
                && let Some(found) = run(self.case(&circuit))?
            {
                return Ok(Decision::Fails(found));
            }
        }
        Ok(Decision::Open)
    }
}
