//! Runs the launches of a proof.

use super::assumptions::{Assumption, Elements};
use super::domain::{Ranges, State};
use super::memory::{Contents, Memory};
use super::report::Report;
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
    history: History,
}

impl Prover {
    /// Makes the memory at `addresses` unknown: it may hold any such elements. The range must start at an element.
    pub fn assume(&mut self, addresses: Range<u64>, Elements { bits, range }: Elements) {
        let terms = &mut self.state.get_mut().terms;
        let unknowns = [1, 2].map(|name| terms.unknown(name, range));
        self.contents.unknown.push((addresses, if bits == 64 { terms.halves(unknowns[0]) } else { unknowns }));
    }

    /// Runs every block of a launch, unless a failure has ended the proof. `grid` must be decoded with [`OPTIONS`].
    pub fn launch(&mut self, grid: &Grid, global: &Global) {
        let memory = Memory(&self.contents, global);
        let mut schedule = Schedule::new(grid, global, &mut self.history);
        self.state.borrow_mut().ledger.enter(&grid.program);
        for index in (0..grid.placement.count()).take_while(|_| !self.state.borrow().ledger.has_ended) {
            self.state.borrow_mut().start_block(grid, index);
            schedule.start_block(index);
            // `FaultKind::Mark` means that the ledger stopped the block, and has recorded the failure already.
            if let Err(fault) = grid.block(index, Ranges(&self.state)).run(&memory, &mut schedule)
                && fault.kind != FaultKind::Mark
            {
                self.state.borrow_mut().ledger.fault(*fault);
            }
        }
    }

    /// Returns the result of the launches since the last report, and forgets the memory. The terms and the solver's
    /// cache are kept, which speeds up the next proof.
    pub fn report(&mut self) -> Report {
        (self.contents, self.history) = Default::default();
        self.state.get_mut().ledger.report()
    }

    /// Proves `launches` in order. `buffers` are the buffers that the assumptions refer to by index. `counters`
    /// has the indices of those whose atomic increments are trusted to be work counters.
    pub fn prove(
        &mut self,
        launches: impl IntoIterator<Item = Result<(Grid, Global)>>,
        buffers: &[&RawBuffer],
        assumptions: &[Assumption],
        counters: impl IntoIterator<Item = usize>,
    ) -> Result<Report> {
        let addresses = |index: usize| buffers[index].address()..buffers[index].address() + buffers[index].bytes();
        self.history.work_counters.extend(counters.into_iter().map(addresses));
        for Assumption { buffer, bytes, elements } in assumptions {
            let start = buffers[*buffer].address();
            let end = bytes.end.min(buffers[*buffer].bytes().next_multiple_of(4));
            self.assume(start + bytes.start..start + end, *elements);
        }
        for launch in launches {
            let (grid, global) = launch?;
            self.launch(&grid, &global);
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
) -> Result<Report> {
    let emulator = emulator.with_options(OPTIONS);
    let runner = Runner::new(job, &emulator)?;
    let mut prover = Prover::default();
    let mut report = prover.prove(runner.grids(), &Vec::from_iter(&runner.buffers), assumptions, counters)?;
    if report.failures.is_empty() {
        report.unreached = prover.state.get_mut().ledger.unreached();
    }
    Ok(report)
}
