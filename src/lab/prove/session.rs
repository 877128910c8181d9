//! Runs a kernel's launches on the range prover, and compares its stages and its output with the reference's at a random
//! point.

use super::lemmas::Lemmas;
use super::matrix::Row;
use super::network::Templates;
use super::outcome::Outcome;
use super::run::Run;
use crate::emu::{Global, Grid};
use crate::error::Result;
use crate::field::{Formula, Sample};
use crate::lab::bounds::journal::Journal;
use crate::lab::bounds::{Factors, Policy, Prover};
use crate::lab::diff::order::Stages;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::{Duration, Instant};

/// What a kernel must compute, at one random point.
pub struct Expected<const N: usize> {
    /// The address of each input word, and its value.
    pub inputs: Vec<(u64, Sample<N>)>,
    pub formula: Formula<Sample<N>>,
    /// The address of each word of the output.
    pub outputs: Vec<u64>,
    /// The addresses that keep their real contents, even where the range prover treats them as unknown.
    pub tables: Vec<Range<u64>>,
    /// Whether to compute the [matrix](Checked::matrix).
    pub wants_matrix: bool,
}

pub struct Checked {
    pub outcome: Outcome,
    /// The row of each output word, if they are all shown to be affine with no appeal to chance.
    pub matrix: Option<Vec<Row>>,
}

/// What lasts from one proof to the next, and makes later ones of the same kernel faster.
pub struct Session {
    pub prover: Prover,
    lemmas: Lemmas,
    templates: Templates,
    pub rng: Xoshiro256PlusPlus,
}

impl Session {
    /// If it `looks_for_canonical`, the proofs find out for themselves which 64-bit results are below p.
    pub fn new(looks_for_canonical: bool) -> Self {
        let mut prover = Prover::new(Policy::Values);
        let state = prover.state();
        (state.factors, state.looks_for_canonical) = (Some(Factors::default()), looks_for_canonical);
        // No kernel can be made to fit a point that is new in every process.
        let seed = std::array::from_fn(|byte| RandomState::new().hash_one(byte) as u8);
        Self { prover, lemmas: Lemmas::default(), templates: Templates::default(), rng: SeedableRng::from_seed(seed) }
    }

    /// Runs `launches`, whose memory the caller has [prepared](Prover::prepare), and compares them with `expected`.
    pub fn check<const N: usize>(
        &mut self,
        launches: impl IntoIterator<Item = Result<(Grid, Global)>>,
        expected: &Expected<N>,
        limit: Duration,
    ) -> Result<Checked> {
        let Self { prover, lemmas, templates, rng } = self;
        let state = prover.state();
        (state.journal, state.ledger.solver.deadline) = (Some(Journal::default()), Some(Instant::now() + limit));
        let inputs = expected.inputs.iter().map(|&(address, whole)| (address, [whole, Sample::random(rng)])).collect();
        let stages =
            Stages::new(expected.formula.stages.iter().map(|(name, values)| (name.clone(), values.len())).collect());
        let (stored, rows, writers, grids, loose, left_over, values) = Default::default();
        let mut run = Run {
            lemmas,
            templates,
            rng,
            expected,
            inputs,
            stages,
            stored,
            rows,
            writers,
            grids,
            loose,
            left_over,
            values,
        };
        let mut memory = Global::new(Vec::new());
        for launch in launches {
            let (grid, global) = launch?;
            run.grids.push(grid.geometry.grid);
            prover.launch(&grid, &global, |state, memory, cluster| run.evaluate(state, memory, &grid, cluster));
            memory = global;
        }
        let (state, memory) = prover.state_and_memory(&memory);
        let checked = (!state.ledger.has_ended).then(|| run.compare(state, &memory));
        Ok(match prover.report().failures.pop() {
            Some(failure) => Checked { outcome: failure.into(), matrix: None },
            None => checked.expect("only a failure ends a proof"),
        })
    }
}
