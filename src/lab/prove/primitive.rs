//! Proves that a primitive keeps its contract, for all operands.
//!
//! The proof runs the self-test's harness with unknown operands, so it covers the same two calls: with the shift amount
//! as a constant, and in a register. It is split into cases: one for each shift amount, for each sign of the operands
//! whose absolute value the contract mentions, and for each path through branches on the data.

use super::expansion::{Expansion, MAX_MONOMIALS, reduced};
use super::left_over::LeftOver;
use super::lemmas::Lemmas;
use super::outcome::{Outcome, Site, Verdict};
use super::search::{Claim, Decision, Question};
use crate::device::{Emulator, Modules};
use crate::emu::{CARDS, Options};
use crate::error::Result;
use crate::field::P;
use crate::lab::bounds::journal::{Import, Journal, Source};
use crate::lab::bounds::{Elements, Interval, OPTIONS, OUT_OF_TIME, Path, Policy, Prover, Solver, State, Term};
use crate::lab::selftest::{Case, Contract, Counterexample, Harness, Polynomial, Promise, STEP_LIMIT, Size};
use crate::ptx::ast::Type;
use num_bigint::BigInt;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The hard cases that are tried before the proof, and those that are tried if it is undecided.
const FIRST_CASES: usize = 2048;
const LAST_CASES: usize = 100_000;
/// The most paths through branches on the data, for one shift amount.
const MAX_PATHS: usize = 256;
/// An exact result is compared modulo the prime 2^521 - 1, which is far larger than any result.
const EXACT_BITS: u32 = 521;

/// The terms of one run of the harness.
struct Run {
    prover: Prover,
    k: u32,
    /// The term of each input register.
    operands: Vec<Term>,
    /// The registers of each call's result.
    results: Vec<Vec<Term>>,
}

/// What lasts from one case of a proof to the next.
struct Proof<'a> {
    contract: &'a Contract,
    modules: &'a Modules,
    emulator: Emulator,
    harness: Harness,
    solver: Solver,
    lemmas: Lemmas,
    deadline: Instant,
}

/// Runs the primitive on concrete cases, exactly as `gptx selftest` does.
fn test(contract: &Contract, modules: &Modules, cases: impl Iterator<Item = Case>) -> Result<Option<Counterexample>> {
    contract.test(&Emulator::new(&CARDS[0], u64::MAX), modules, cases)
}

/// Splits the ranges of the input registers, so that each register whose own absolute value is in a limit has one sign.
fn sign_cases(ranges: Vec<Interval>, promises: &[Promise]) -> Vec<Vec<Interval>> {
    let sizes = promises.iter().flat_map(|promise| &promise.high.sizes).filter(|size| size.registers.len() == 1);
    BTreeSet::from_iter(sizes.map(|size| size.registers.start)).into_iter().fold(vec![ranges], |cases, register| {
        let halves = |ranges: Vec<Interval>| {
            let Interval { low, high } = ranges[register];
            let halves = [Interval::new(low, high.min(-1)), Interval::new(low.max(0), high)].into_iter();
            let with = move |half| [&ranges[..register], &[half], &ranges[register + 1..]].concat();
            halves.filter(|half| half.width() >= 0).map(with)
        };
        cases.into_iter().flat_map(halves).collect()
    })
}

impl Run {
    /// A term that is at least the value of `size`, and equal to it for some values of the unknowns.
    fn size(&mut self, Size { registers, shift }: &Size) -> Term {
        let terms = &mut self.prover.state().terms;
        let largest = match self.operands[registers.clone()] {
            [one] if terms[one].range.low >= 0 => one,
            [one] => terms.complement(0, one),
            ref several => {
                let most = several.iter().map(|&register| terms[register].range.magnitude()).max().unwrap_or(0);
                let (known, name) = (terms.len(), 3 << 62 | (registers.start as u64) << 16 | registers.end as u64);
                let largest = terms.unknown(name, Interval::new(0, most));
                for &register in several.iter().filter(|_| largest.0 as usize >= known) {
                    let premises = [terms.sub(largest, register), terms.add(largest, register)];
                    terms.premises.extend(premises);
                }
                largest
            }
        };
        if *shift >= 0 { terms.scale(largest, 1 << shift) } else { terms.quotient(largest, 1 << -shift) }
    }

    /// The terms that must lie in given ranges for `register` to keep its promise.
    fn range_claims(&mut self, register: Term, Promise { low, high }: &Promise) -> Vec<(Term, Interval)> {
        let sizes = Vec::from_iter(high.sizes.iter().map(|size| (self.size(size), 1)));
        let terms = &mut self.prover.state().terms;
        let size = terms.sum_of(sizes);
        let (above, below) =
            (terms.sub(register, size), if low.is_some() { register } else { terms.add(register, size) });
        let low = low.unwrap_or(-high.constant);
        vec![(above, Interval::new(-1 << 100, high.constant)), (below, Interval::new(low, 1 << 100))]
    }
}

impl Proof<'_> {
    /// Runs the harness along one path, with operands in these ranges.
    fn run(&mut self, k: u32, ranges: &[Interval], path: Option<Path>) -> Result<Run> {
        let table = Vec::from_iter(ranges.iter().map(|_| 0).chain(self.contract.shifts.map(|_| k.into())));
        let (grid, global, [from, to]) = self.harness.grid(&self.emulator, &table)?;
        let mut prover = Prover::new(Policy::Values);
        let state = prover.state();
        (state.journal, state.ledger.solver) = (Some(Journal::default()), std::mem::take(&mut self.solver));
        state.path = Some(path.unwrap_or_else(|| Path::first(&grid.program)));
        let named = |ty| Type::named(ty).expect("a contract has PTX's types");
        for ((address, &range), (_, ty)) in (from..).step_by(8).zip(ranges).zip(self.contract.registers()) {
            let bits = named(ty).bits;
            prover.assume(address..address + u64::from(bits / 8), Elements { bits, range });
        }
        prover.launch(&grid, &global, |_, _, _| {});

        let (state, memory) = prover.state_and_memory(&global);
        let mut operands = Vec::from_iter(ranges.iter().map(|range| state.terms.constant(range.low)));
        for Import { unknown, source, .. } in state.journal.take().unwrap_or_default().imports {
            if let Source::Sent(owner, term) = source
                && let Some(bytes) = memory.bytes_of(owner, term)
            {
                operands[(bytes.start - from) as usize / 8] = unknown;
            }
        }
        let (types, mut addresses) = (self.contract.output.types(), (to..).step_by(8));
        let mut result = || {
            let register = |(&ty, address)| {
                let words = memory.pair(address).map(|word| state.term(word));
                if named(ty).bits == 64 {
                    state.terms.whole(words, named(ty))
                } else {
                    state.terms.read(&words, named(ty))
                }
            };
            types.iter().zip(&mut addresses).map(register).collect()
        };
        let mut results = Vec::from_iter((0..=self.contract.shifts.iter().len()).map(|_| result()));
        results.dedup();
        Ok(Run { prover, k, operands, results })
    }

    /// Gives a claim to the SAT solver. The result is `None` if it holds, and `doubt` if it stays open.
    fn decide(&self, run: &mut Run, claim: Claim, doubt: Outcome) -> Result<Option<Outcome>> {
        let shift = self.contract.shifts.map(|_| i128::from(run.k));
        let confirm = |mut case: Case| {
            case.extend(shift.iter());
            self.contract.check_operands(&case).and_then(|()| test(self.contract, self.modules, [case].into_iter()))
        };
        Ok(match Question::new(&run.prover.state().terms, &run.operands, claim, self.deadline).decide(confirm)? {
            Decision::Holds => None,
            Decision::Fails(found) => Some(found.into()),
            Decision::Open => Some(doubt),
        })
    }

    /// Proves that `result` stands for the contract's value. Returns why not, if it fails.
    fn check_value(&mut self, run: &mut Run, result: &[Term]) -> Result<Option<Outcome>> {
        let (form, state) = (self.contract.output, run.prover.state());
        let modulus = if form.is_exact() { (BigInt::from(1) << EXACT_BITS) - 1 } else { P.into() };
        let difference = loop {
            let roots = [result, &run.operands].concat();
            let Some(expansion) = Expansion::new(&state.terms, &self.lemmas, &roots, &modulus) else {
                let reason = format!("its polynomial has more than {MAX_MONOMIALS} terms, which is the limit");
                return Ok(Some(Outcome::undecided(reason)));
            };
            let expanded =
                |registers: &[Term]| Vec::from_iter(registers.iter().map(|&register| expansion.of(register)));
            let expected = self.contract.polynomial(&expanded(&run.operands), run.k).expect("it has no obstacle");
            let difference = reduced(&(form.polynomial(&expanded(result)) - expected), &modulus);
            if difference == Polynomial::default() {
                return Ok(None);
            }
            let atoms = difference.monomials().flat_map(|(monomial, _)| monomial.iter().copied().map(Term));
            let left = Vec::from_iter(BTreeSet::from_iter(atoms.chain(expansion.choices(&state.terms))));
            if !self.lemmas.learn(&state.terms, &left, self.deadline) {
                break difference;
            }
        };
        let left_over = LeftOver::of_polynomial(state, &run.operands, &difference, &modulus);
        let line = left_over.atoms.iter().find_map(|atom| atom.line.as_ref());
        let site = line.map(|line| Site { place: line.place.clone(), thread: None });
        let reason = "the result minus the contract's value is not shown to be zero";
        let doubt = Outcome { site, left_over: Some(left_over), ..Outcome::undecided(reason) };
        self.decide(run, Claim::IsMultiple(difference, modulus), doubt)
    }

    /// Proves that each register of `result` is in its range. Returns why not, if it fails.
    fn check_ranges(&mut self, run: &mut Run, result: &[Term]) -> Result<Option<Outcome>> {
        for (number, (&register, promise)) in (1..).zip(result.iter().zip(self.contract.promises(run.k))) {
            for (term, range) in run.range_claims(register, &promise) {
                let State { terms, ledger, .. } = run.prover.state();
                if ledger.solver.proves(terms, term, range) {
                    continue;
                }
                let line = ledger.origins.site_of(terms, register).and_then(|site| ledger.line(site));
                let reason = format!(
                    "register {number} of the result is not shown to lie in the contract's range; it lies in {}",
                    terms[register].range
                );
                let site = line.map(|line| Site { place: line.place, thread: None });
                let doubt = Outcome { site, ..Outcome::undecided(reason) };
                if let Some(outcome) = self.decide(run, Claim::IsWithin(term, range), doubt)? {
                    return Ok(Some(outcome));
                }
            }
        }
        Ok(None)
    }

    /// Checks the marks, the value and the ranges of one run. Returns the worst that it finds.
    fn check(&mut self, run: &mut Run) -> Result<Option<Outcome>> {
        self.lemmas.proved.clear();
        if let Some(failure) = run.prover.report().failures.pop() {
            let (claim, mut doubt) = (failure.claim, Outcome::from(failure));
            doubt.site.iter_mut().for_each(|site| site.thread = None);
            // The run has stopped at the mark, so even a proof of the mark would come too late.
            let decided = claim.map(|(term, range)| self.decide(run, Claim::IsWithin(term, range), doubt.clone()));
            return Ok(decided.transpose()?.flatten().or(Some(doubt)));
        }
        let (results, mut worst) = (run.results.clone(), None);
        // The ranges come last, because their premises make every slice larger.
        for check in [Self::check_value, Self::check_ranges] {
            for result in &results {
                if !is_refuted(&worst) {
                    worst = worse(worst, check(self, run, result)?);
                }
            }
        }
        Ok(worst)
    }

    /// Proves every case. Returns a refutation if it finds one, or else the first reason for doubt, if there is any.
    fn check_all(&mut self) -> Result<Option<Outcome>> {
        let (registers, mut worst) = (self.contract.registers(), None);
        let inputs = &registers[..registers.len() - self.contract.shifts.iter().len()];
        let ranges = Vec::from_iter(inputs.iter().map(|(range, _)| Interval::new(*range.start(), *range.end())));
        for k in 0..self.contract.shifts.unwrap_or(1) {
            for ranges in sign_cases(ranges.clone(), &self.contract.promises(k)) {
                let mut path = None;
                for paths in 1.. {
                    let mut run = self.run(k, &ranges, path)?;
                    let mut found = self.check(&mut run)?;
                    if let (Some(doubt), Some(_)) =
                        (found.as_mut().filter(|found| found.operands.is_none()), self.contract.shifts)
                    {
                        doubt.reason += &format!(", for the shift amount {k}");
                    }
                    worst = worse(worst, found);
                    self.solver = std::mem::take(&mut run.prover.state().ledger.solver);
                    path = run.prover.state().path.take().and_then(Path::next);
                    if is_refuted(&worst) {
                        return Ok(worst);
                    } else if Instant::now() >= self.deadline {
                        return Ok(Some(Outcome::undecided(OUT_OF_TIME)));
                    } else if path.is_none() {
                        break;
                    } else if paths == MAX_PATHS {
                        let reason = format!("it has more than {MAX_PATHS} paths, which is the limit");
                        return Ok(worse(worst, Some(Outcome::undecided(reason))));
                    }
                }
            }
        }
        Ok(worst)
    }
}

fn is_refuted(outcome: &Option<Outcome>) -> bool {
    outcome.as_ref().is_some_and(|outcome| outcome.verdict == Verdict::Refuted)
}

/// The earlier of two failures, unless only the later one is a refutation.
fn worse(earlier: Option<Outcome>, later: Option<Outcome>) -> Option<Outcome> {
    if is_refuted(&later) { later } else { earlier.or(later) }
}

/// Tries to prove a primitive without testing it first. Returns why it is not proved, if it is not.
pub fn find_failure(contract: &Contract, modules: &Modules, deadline: Instant) -> Result<Option<Outcome>> {
    if let Some(obstacle) = contract.obstacle() {
        return Ok(Some(Outcome::undecided(format!("it can only be tested, because {obstacle}"))));
    }
    let options = Options { reuse_slots: false, ..OPTIONS };
    let emulator = Emulator::new(&CARDS[0], u64::MAX).with_options(options).with_step_limit(STEP_LIMIT);
    let (harness, mut solver) = (contract.harness(&emulator, modules)?, Solver::default());
    solver.deadline = Some(deadline);
    Proof { contract, modules, emulator, harness, solver, lemmas: Lemmas::default(), deadline }.check_all()
}

/// Proves the primitive that `modules` has for this contract, or refutes it, within the time `limit`.
pub fn prove_primitive(contract: &Contract, modules: &Modules, limit: Duration) -> Result<Outcome> {
    let start = Instant::now();
    let deadline = start + limit;
    let refute = |count| test(contract, modules, contract.cases(1, count)).map(|found| found.map(Outcome::from));
    let mut failure = refute(FIRST_CASES)?;
    if failure.is_none() {
        failure = find_failure(contract, modules, deadline)?;
    }
    if failure.is_some() && !is_refuted(&failure) && Instant::now() < deadline {
        failure = worse(failure, refute(LAST_CASES)?);
    }
    let amounts = contract.shifts.map_or(String::new(), |count| format!(" and all {count} shift amounts"));
    let kind = if contract.output.is_exact() { "exactly" } else { "modulo p" };
    let proved =
        Outcome { is_certain: true, ..Outcome::new(Verdict::Proved, format!("{kind}, for all operands{amounts}")) };
    Ok(failure.unwrap_or(proved).finished(contract.name, start))
}
