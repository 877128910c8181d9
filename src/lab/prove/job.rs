//! Proves that a job computes what a reference does.

use super::matrix::Row;
use super::outcome::{Outcome, Verdict};
use super::session::{Checked, Expected, Session};
use crate::device::{Backend, Emulator, reserve_host_memory};
use crate::error::{Error, Result};
use crate::field::{Blueprint, Element, Formula, Sample, WideSample, sub};
use crate::lab::bounds::{Assumption, Elements, OPTIONS};
use crate::lab::catalog::{BuiltIn, Job, Role, Runner, Unknown, ValueProof, Values};
use crate::lab::diff::expected::Reference;
use crate::ptx::Source;
use std::time::{Duration, Instant};

/// Up to this many words of input and of output, a linear job's matrix is compared entry by entry.
const MAX_MATRIX_WORDS: usize = 1024;
/// The host memory that a proof needs for each word of the input and of the output.
const BYTES_PER_WORD: u64 = 2500;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The limit for each proof.
    pub time_limit: Duration,
    /// Whether the PTX is not exactly what ships. It may then be wrong, and may lack `@range` marks.
    pub is_edited: bool,
}

/// The claim that a job turns the contents of one buffer into what a reference does.
pub struct Statement<'a> {
    pub job: &'a Job,
    pub(super) reference: &'a Reference,
    /// The index of the buffer that may hold any elements.
    pub(super) input: usize,
    pub assumptions: Vec<Assumption>,
    /// The indices of the buffers that may hold work counters.
    pub counters: Vec<usize>,
    trusts_cooperation: bool,
}

/// The blueprint's elements, as the values of polynomials of at most this degree.
pub fn formula_of(Blueprint { stages, output, .. }: Blueprint, degree: u32) -> Formula<Sample<1>> {
    let sample = |word| Sample { degree: degree.into(), ..Sample::of(word) };
    let stages = stages
        .into_iter()
        .map(|stage| (stage.name, stage.values.iter().map(|value| sample(value.residue())).collect()));
    Formula { stages: stages.collect(), output: output.unwrap_or_default().into_iter().map(sample).collect() }
}

/// The parts of the tables that a proof of values treats as unknown. The others may hold any bits, so the code cannot
/// rely on their range, and treating them as constants loses nothing.
pub fn canonical_tables(unknowns: Vec<Unknown>) -> Vec<Unknown> {
    unknowns.into_iter().filter(|unknown| matches!(unknown.values, Values::Canonical)).collect()
}

impl<'a> Statement<'a> {
    /// `assumed` has the user's `--assume` options, as [`Assumption::for_job`] takes them. Every buffer but `input` keeps
    /// its contents, unless it starts unwritten.
    pub fn new(
        job: &'a Job,
        reference: &'a Reference,
        input: usize,
        assumed: &[(usize, Option<Elements>)],
    ) -> Result<Self> {
        let is_unfit = |elements: Option<Elements>| elements.is_none_or(|elements| elements.range.low < 0);
        if assumed.iter().any(|&(buffer, elements)| buffer == input && is_unfit(elements)) {
            return Err(Error::Input("--assume: the input holds field elements, so it takes an unsigned range".into()));
        } else if job.first(Role::is_output).is_none() {
            return Err(Error::Input("there is nothing to prove, because this launch has no output".into()));
        }
        let is_table = |&buffer: &usize| buffer != input && !job.buffers[buffer].role.starts_unwritten();
        let kept = (0..job.buffers.len()).filter(is_table).map(|buffer| (buffer, None));
        let ranged =
            assumed.iter().copied().filter(|(buffer, elements)| !is_table(buffer) || *elements != Some(Elements::ANY));
        let by_buffer = Vec::from_iter(kept.chain([(input, Some(Elements::ANY))]).chain(ranged));
        let counters = assumed.iter().filter(|(_, elements)| elements.is_none()).map(|&(buffer, _)| buffer).collect();
        let assumptions = Assumption::for_job(job, Vec::new(), &by_buffer);
        Ok(Self { job, reference, input, assumptions, counters, trusts_cooperation: false })
    }

    /// The statement about the job of a built-in kernel, whose only atomics are work counters and the flags of a pipeline.
    /// `tables` are its [unknown constants](BuiltIn::unknown_constants).
    pub fn of_built_in(mut self, tables: Vec<Unknown>) -> Self {
        self.assumptions.extend(canonical_tables(tables).into_iter().map(Assumption::from));
        Self { counters: (0..self.job.buffers.len()).collect(), trusts_cooperation: true, ..self }
    }

    /// Whether the statement is about all the contents that a buffer may start with, and not only its real ones.
    pub fn is_unknown(&self, buffer: usize) -> bool {
        buffer == self.input || self.job.buffers[buffer].role.starts_unwritten()
    }

    pub(super) fn words(&self, buffer: usize) -> usize {
        self.job.buffers[buffer].bytes.len() / 8
    }

    /// Compares the job with `formula`, at a random point.
    fn check<const N: usize>(
        &self,
        (session, runner): (&mut Session, &Runner<Emulator>),
        limit: Duration,
        formula: impl FnOnce(&[Sample<N>]) -> Result<Formula<Sample<N>>>,
    ) -> Result<Checked> {
        let output = self.job.first(Role::is_output).expect("the statement has an output");
        reserve_host_memory(BYTES_PER_WORD * (self.words(self.input) + self.words(output)) as u64)?;
        let point = Vec::from_iter((0..self.words(self.input)).map(|_| Sample::random(&mut session.rng)));
        let formula = formula(&point)?;
        if formula.output.len() != self.words(output) {
            let reason = format!(
                "its output has {} words, and the reference's has {}",
                self.words(output),
                formula.output.len()
            );
            return Ok(Checked { outcome: Outcome::undecided(reason), matrix: None });
        }
        let addresses = |buffer: usize| (runner.buffers[buffer].address()..).step_by(8).take(self.words(buffer));
        let tables = runner.buffers.iter().enumerate().filter(|&(index, _)| !self.is_unknown(index));
        let is_affine = formula.output.iter().all(|word| word.degree <= 1.0);
        let expected = Expected {
            inputs: addresses(self.input).zip(point).collect(),
            formula,
            outputs: addresses(output).collect(),
            tables: tables.map(|(_, buffer)| buffer.address()..buffer.address() + buffer.bytes()).collect(),
            wants_matrix: is_affine && N == 1 && self.words(self.input).max(self.words(output)) <= MAX_MATRIX_WORDS,
        };
        session.prover.prepare(&Vec::from_iter(&runner.buffers), &self.assumptions, self.counters.iter().copied());
        session.prover.history.trusts_cooperation = self.trusts_cooperation;
        session.check(runner.grids(), &expected, limit)
    }

    /// Whether these are the rows of the reference's matrix. The input starts at the address `first`.
    fn has_matrix(&self, rows: &[Row], first: u64) -> Result<bool> {
        let mut input = vec![0; self.words(self.input)];
        let constants = self.reference.output(&input)?;
        for word in 0..input.len() {
            input[word] = 1;
            let column =
                self.reference.output(&input)?.into_iter().zip(&constants).map(|(sum, &constant)| sub(sum, constant));
            if !column.eq(rows.iter().map(|row| row.get(&(first + 8 * word as u64)).copied().unwrap_or(0))) {
                return Ok(false);
            }
            input[word] = 0;
        }
        Ok(true)
    }

    /// Compares the job with a blueprint whose polynomials have at most this degree.
    fn check_blueprint(
        &self,
        (session, runner): (&mut Session, &Runner<Emulator>),
        limit: Duration,
        degree: u32,
    ) -> Result<Outcome> {
        let mut has_stages = false;
        let at_point = |point: &[Sample<1>]| {
            let input = Vec::from_iter(point.iter().flat_map(|sample| sample.value[0].to_le_bytes()));
            let formula = formula_of(self.reference.blueprint(&input)?, degree);
            has_stages = !formula.stages.is_empty();
            Ok(formula)
        };
        let Checked { outcome, matrix } = self.check((session, runner), limit, at_point)?;
        // The constant terms are then equal too, because the two functions agree at the random point.
        Ok(match matrix.map(|rows| self.has_matrix(&rows, runner.buffers[self.input].address())).transpose()? {
            Some(true) => {
                Outcome { is_certain: true, log_chance: outcome.log_chance.filter(|_| has_stages), ..outcome }
            }
            Some(false) => Outcome::undecided("its matrix is not the reference's"),
            None => outcome,
        })
    }

    fn value_proof(&self) -> ValueProof {
        self.reference.kernel().map_or(ValueProof::linear(1), BuiltIn::value_proof)
    }

    fn try_to_prove(&self, session: &mut Session, runner: &Runner<Emulator>, limit: Duration) -> Result<Outcome> {
        match self.value_proof() {
            ValueProof::Blueprint { degree, .. } => self.check_blueprint((session, runner), limit, degree),
            ValueProof::Formula => {
                let missing = || Error::Input("the input is not whole items of the reference".into());
                let of_items = |point: &[WideSample]| self.reference.formula(point).ok_or_else(missing);
                Ok(self.check((session, runner), limit, of_items)?.outcome)
            }
            ValueProof::Skip(reason) => Ok(Outcome::undecided(format!("it can only be tested, because {reason}"))),
        }
    }

    /// Proves or refutes the statement. `runner` has the job on an emulator with the range prover's [`OPTIONS`].
    pub(super) fn decide(
        &self,
        session: &mut Session,
        runner: &Runner<Emulator>,
        settings: Settings,
    ) -> Result<Outcome> {
        let start = Instant::now();
        // The output of a kernel that is left out need not be field elements, so a comparison of those could refute it wrongly.
        let is_left_out = matches!(self.value_proof(), ValueProof::Skip(_));
        let refute = || if is_left_out { Ok(None) } else { self.refute(runner.device()) };
        // A wrong kernel keeps the search for lemmas busy for long, and a run usually refutes it at once.
        let outcome = match settings.is_edited.then(refute).transpose()?.flatten() {
            Some(refuted) => refuted,
            None => match self.try_to_prove(session, runner, settings.time_limit)? {
                doubt if doubt.verdict != Verdict::Proved && !settings.is_edited => refute()?.unwrap_or(doubt),
                outcome => outcome,
            },
        };
        Ok(outcome.finished(&self.job.name, start))
    }
}

/// Proves or refutes one statement.
pub fn prove_job(emulator: &Emulator, statement: &Statement, settings: Settings) -> Result<Outcome> {
    let emulator = emulator.clone().with_options(OPTIONS);
    statement.decide(&mut Session::new(settings.is_edited), &Runner::new(statement.job, &emulator)?, settings)
}

/// Calls `prove` with the statement that a built-in kernel is right, for the number of items that its proof needs.
/// `module` is its linked PTX.
pub fn with_statement<T>(
    emulator: &Emulator,
    (kernel, module): (Box<dyn BuiltIn>, Source),
    prove: impl FnOnce(&Statement) -> Result<T>,
) -> Result<T> {
    let input = kernel.input(kernel.value_proof().items(), 1);
    let (job, tables) =
        (kernel.job(module, emulator.limits(), &input), kernel.unknown_constants(emulator.limits(), &input));
    let (reference, input) =
        (Reference::Kernel(kernel, None), job.first(Role::is_input).expect("a kernel has an input"));
    prove(&Statement::new(&job, &reference, input, &[])?.of_built_in(tables))
}

/// Proves or refutes a built-in kernel, whose linked PTX is `module`.
pub fn prove_built_in(
    emulator: &Emulator,
    kernel: Box<dyn BuiltIn>,
    module: Source,
    settings: Settings,
) -> Result<Outcome> {
    with_statement(emulator, (kernel, module), |statement| prove_job(emulator, statement, settings))
}
