//! Runs the launches of a proof.

use super::assumptions::{Assumption, Elements};
use super::domain::{Ranges, State};
use super::memory::{Contents, Memory};
use super::report::Report;
use crate::device::{Emulator, RawBuffer};
use crate::emu::{FaultKind, Global, Grid, Options};
use crate::error::Result;
use crate::lab::catalog::{Job, Runner};
use std::cell::RefCell;
use std::ops::Range;

/// Folding would change the instructions that marks speak of.
pub const OPTIONS: Options = Options { reuse_slots: true, ..Options::LITERAL };

/// Proves launches one after another, on the same memory.
#[derive(Default)]
pub struct Prover {
    state: RefCell<State>,
    contents: Contents,
}

impl Prover {
    /// Lets the memory at these addresses, which start with an element, hold any such elements and not what it does.
    pub fn assume(&mut self, addresses: Range<u64>, Elements { bits, range }: Elements) {
        let terms = &mut self.state.get_mut().terms;
        let unknowns = [1, 2].map(|name| terms.unknown(name, range));
        self.contents.unknown.push((addresses, if bits == 64 { terms.halves(unknowns[0]) } else { unknowns }));
    }

    /// Runs each block of a launch that was decoded with [`OPTIONS`], unless a failure has ended the proof.
    pub fn launch(&mut self, grid: &Grid, global: &Global) {
        let (memory, mut ranges) = (Memory(&self.contents, global), Ranges(&self.state));
        self.state.borrow_mut().ledger.enter(&grid.program);
        for index in (0..grid.geometry.blocks()).take_while(|_| !self.state.borrow().ledger.has_ended) {
            self.state.borrow_mut().start_block(grid, index);
            // A broken mark is in the ledger already.
            if let Err(fault) = grid.block(index, ranges).run(&memory, &mut ranges)
                && fault.kind != FaultKind::Mark
            {
                self.state.borrow_mut().ledger.fault(*fault);
            }
        }
    }

    /// What the launches since the last report have shown. The memory is then forgotten, and the solver's work is not.
    pub fn report(&mut self) -> Report {
        self.contents = Contents::default();
        self.state.get_mut().ledger.report()
    }

    /// Proves `launches` in order. `buffers` are the buffers that the assumptions refer to by index.
    pub fn prove(
        &mut self,
        launches: impl IntoIterator<Item = Result<(Grid, Global)>>,
        buffers: &[&RawBuffer],
        assumptions: &[Assumption],
    ) -> Result<Report> {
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

/// Proves every block of every launch of a job.
pub fn prove(emulator: Emulator, job: &Job, assumptions: &[Assumption]) -> Result<Report> {
    let emulator = emulator.with_options(OPTIONS);
    let runner = Runner::new(job, &emulator)?;
    Prover::default().prove(runner.grids(), &Vec::from_iter(&runner.buffers), assumptions)
}
