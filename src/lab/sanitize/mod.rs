//! The sanitizer: an observer that finds races, undefined values and divergent barriers, beside the faults that stop
//! any run.
//!
//! It judges one launch on one input, by the order that PTX promises and not by the order in which the emulator
//! happened to run the threads. Each checker's header says what it can miss.

mod barriers;
mod finding;
mod happens_before;
mod races;
mod reference;
mod shadow;
mod stamp;
#[cfg(test)]
mod tests;
mod undefined;

pub use finding::{Finding, MAX_FINDINGS, Site};
pub use reference::compare_with_reference;

use crate::device::{Emulator, available_host_memory};
use crate::emu::{Event, Fault, FaultKind, Global, Grid, Observer, Problem, View, Words};
use crate::lab::catalog::{Role, Runner};
use finding::Findings;
use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The checkers of one block.
struct Sanitizer<'a> {
    races: races::Races<'a>,
    undefined: undefined::Undefined,
    barriers: barriers::Barriers<'a>,
    findings: Findings<'a>,
}

impl Observer<Words> for Sanitizer<'_> {
    fn skips_arithmetic(&self, warp: usize) -> bool {
        self.undefined.is_clean(warp)
    }

    #[inline(always)]
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        self.undefined.before(view, &mut self.findings);
        if view.program.runs[view.at].is_empty() {
            self.barriers.before(view);
            self.races.before(view, &mut self.findings)?;
        }
        Ok(())
    }

    fn after(&mut self, view: &View<Words>, events: &[Event]) {
        self.races.after(view, events);
        self.barriers.after(view, events, &mut self.findings);
    }
}

pub struct Report {
    pub findings: Vec<Finding>,
    /// Whether every thread came to its end.
    pub completed: bool,
}

/// Runs a launch under the sanitizer, on all cores. `blank` has the addresses of the buffers that start with nothing
/// worth reading. It fails only if its records of global memory would take more than `memory` bytes.
pub fn check(grid: &Grid, global: &Global, blank: &[u64], memory: u64) -> Result<Report, Box<Fault>> {
    let (launch, flow) = (races::Launch::new(grid, global, blank, memory), barriers::Flow::new(&grid.program));
    let lines = finding::source_lines(&grid.program);
    let all = Mutex::new(Findings::new(grid, &lines));
    let outcome = grid.each_block(|mut block| {
        let mut sanitizer = Sanitizer {
            races: races::Races::new(&launch, block.index()),
            undefined: undefined::Undefined::new(&block),
            barriers: barriers::Barriers::new(&flow, &block),
            findings: Findings::new(grid, &lines),
        };
        let outcome = block.run(global, &mut sanitizer);
        if outcome.as_ref().is_err_and(|fault| fault.kind == FaultKind::Deadlock) {
            sanitizer.barriers.stuck(&block, &mut sanitizer.findings);
        }
        lock(&all).absorb(sanitizer.findings);
        outcome
    });
    let mut report = Report { findings: lock(&all).take(), completed: outcome.is_ok() };
    if let Err(fault) = outcome {
        report.findings.push(Finding::of_fault(fault)?);
    }
    Ok(report)
}

/// Runs every launch of a job under the sanitizer, until one does not complete.
pub fn check_job(runner: &Runner<Emulator>) -> crate::error::Result<Report> {
    let mut report = Report { findings: Vec::new(), completed: true };
    let mut blank = Vec::from_iter(runner.buffers_with(|role| role == Role::Out).map(|buffer| buffer.address()));
    for launch in runner.grids() {
        let (grid, global) = launch?;
        // What one launch has written is not known to the next, so only the first finds its outputs blank.
        let of_launch = check(&grid, &global, &std::mem::take(&mut blank), available_host_memory() / 4 * 3)?;
        report.findings.extend(of_launch.findings);
        report.completed = of_launch.completed;
        if !report.completed {
            break;
        }
    }
    Ok(report)
}
