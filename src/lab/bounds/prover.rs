//! Runs the launches of a proof.

use super::assumptions::{Assumption, Elements};
use super::domain::{Ranges, State};
use super::memory::{Contents, Memory, Region};
use super::report::{Policy, Report};
use super::schedule::{History, Schedule};
use crate::device::{Emulator, RawBuffer};
use crate::emu::{FaultKind, Global, Grid, Options};
use crate::error::Result;
use crate::lab::catalog::{Job, Runner};
use std::cell::RefCell;
use std::ops::Range;

/// How kernels are decoded for a proof. Constant folding is off, because it would change the marked instructions.
pub const OPTIONS: Options = Options { reuse_slots: true, undefine: true, ..Options::LITERAL };

/// Proves a sequence of launches. Each launch sees the terms that the earlier ones left in global memory.
#[derive(Default)]
pub struct Prover {
    state: RefCell<State>,
    contents: Contents,
    pub history: History,
}

impl Prover {
    pub fn new(policy: Policy) -> Self {
        let mut prover = Self::default();
        prover.state.get_mut().ledger.policy = policy;
        prover
    }

    /// Makes the memory at `addresses` unknown: it may hold any such elements. The range must start at an element.
    pub fn assume(&mut self, addresses: Range<u64>, Elements { bits, range }: Elements) {
        let terms = &mut self.state.get_mut().terms;
        let unknowns = [1, 2].map(|name| terms.unknown(name, range));
        let (words, whole) = if bits == 64 { (terms.halves(unknowns[0]), Some(unknowns[0])) } else { (unknowns, None) };
        self.contents.unknown.push(Region { addresses, words, whole });
    }

    pub fn state(&mut self) -> &mut State {
        self.state.get_mut()
    }

    /// The state, and the memory as the launches so far have left it.
    pub fn state_and_memory<'a>(&'a mut self, global: &'a Global) -> (&'a mut State, Memory<'a>) {
        (self.state.get_mut(), Memory(&self.contents, global))
    }

    /// Runs every block of a launch, unless a failure has ended the proof. `grid` must be decoded with [`OPTIONS`].
    /// `after` is called with the index of each cluster that has run to its end.
    pub fn launch(&mut self, grid: &Grid, global: &Global, mut after: impl FnMut(&mut State, &Memory, u64)) {
        let memory = Memory(&self.contents, global);
        let mut schedule = Schedule::new(grid, global, &mut self.history);
        self.state.borrow_mut().ledger.enter(&grid.program);
        for index in (0..grid.placement.count()).take_while(|_| !self.state.borrow().ledger.has_ended) {
            self.state.borrow_mut().start_cluster(grid, index);
            schedule.start_cluster(index);
            // `FaultKind::Mark` means that the ledger stopped the block, and has recorded the failure already.
            if let Err(fault) = grid.cluster(index, Ranges(&self.state)).run(&memory, &mut schedule)
                && fault.kind != FaultKind::Mark
            {
                self.state.borrow_mut().ledger.fault(*fault);
            }
            if !self.state.borrow().ledger.has_ended {
                after(&mut self.state.borrow_mut(), &memory, index);
            }
        }
    }

    /// Returns the result of the launches since the last report, and forgets the memory. The terms and the solver's
    /// cache are kept, which speeds up the next proof.
    pub fn report(&mut self) -> Report {
        (self.contents, self.history) = Default::default();
        self.state.get_mut().ledger.report()
    }

    /// Applies the assumptions about `buffers`, which they refer to by index. `counters` has the indices of those whose
    /// atomic increments are trusted to be work counters.
    pub fn prepare(
        &mut self,
        buffers: &[&RawBuffer],
        assumptions: &[Assumption],
        counters: impl IntoIterator<Item = usize>,
    ) {
        let addresses = |index: usize| buffers[index].address()..buffers[index].address() + buffers[index].bytes();
        self.history.work_counters.extend(counters.into_iter().map(addresses));
        for Assumption { buffer, bytes, elements } in assumptions {
            let start = buffers[*buffer].address();
            let end = bytes.end.min(buffers[*buffer].bytes().next_multiple_of(4));
            self.assume(start + bytes.start..start + end, *elements);
        }
    }

    /// Proves `launches` in order.
    pub fn prove(&mut self, launches: impl IntoIterator<Item = Result<(Grid, Global)>>) -> Result<Report> {
        for launch in launches {
            let (grid, global) = launch?;
            self.launch(&grid, &global, |_, _, _| {});
        }
        Ok(self.report())
    }
}

/// Proves every block of every launch of a job, under these assumptions about its buffers. `counters` has the indices
/// of the buffers that may hold work counters.
pub fn prove(
    emulator: Emulator,
    job: &Job,
    assumptions: &[Assumption],
    counters: impl IntoIterator<Item = usize>,
    policy: Policy,
) -> Result<Report> {
    let emulator = emulator.with_options(OPTIONS);
    let runner = Runner::new(job, &emulator)?;
    let mut prover = Prover::new(policy);
    prover.prepare(&Vec::from_iter(&runner.buffers), assumptions, counters);
    let mut report = prover.prove(runner.grids())?;
    if report.failures.is_empty() || policy == Policy::Unmarked && !report.is_cut_short {
        report.unreached = prover.state.get_mut().ledger.unreached();
    }
    Ok(report)
}
