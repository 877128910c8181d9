//! The sanitizer behind `gptx run --check`. It watches a run on the emulator and reports data races, undefined values
//! and divergent barriers. A fault that stops any run, such as an access out of bounds, becomes a finding too.
//!
//! It checks one launch on one input. It goes by the ordering that PTX guarantees, not by the order in which the
//! emulator happened to run the threads. Each checker's module comment says what that checker can miss.
//!
//! | module | job |
//! |---|---|
//! | [`races`] | finds races, and reads of unwritten shared or global memory |
//! | [`happens_before`] | tracks which accesses are ordered, with vector clocks |
//! | [`shadow`], [`stamp`] | remember the recent accesses to each piece of memory |
//! | [`undefined`] | follows values that come from unwritten registers or local memory |
//! | [`barriers`] | finds barriers that only some threads execute |
//! | [`finding`] | collects findings, and merges repeats |
//! | [`reference`](mod@reference) | compares a built-in kernel's output with the CPU's |

mod barriers;
mod finding;
pub(super) mod happens_before;
mod races;
mod reference;
pub(super) mod shadow;
pub(super) mod stamp;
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

/// Locks a mutex even if another block's thread has panicked, so that the first panic is the one reported.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The three checkers and the findings of one block.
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
        // Arithmetic neither accesses memory nor synchronises, so the other two checkers skip it.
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

/// The result of a run under the sanitizer.
#[derive(Debug)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// Whether every thread ran to its end. It is false after a fault.
    pub completed: bool,
}

/// Runs one launch under the sanitizer, on all cores.
///
/// `blank` has the addresses of the output buffers, which the kernel must write before it reads them. A fault of the
/// kernel is a finding, not an error. The only error is that the shadow of global memory outgrows `memory` bytes.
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

/// Runs the launches of a job in order under the sanitizer, and stops after the first one that faults.
pub fn check_job(runner: &Runner<Emulator>) -> crate::error::Result<Report> {
    let mut report = Report { findings: Vec::new(), completed: true };
    let mut blank = Vec::from_iter(runner.buffers_with(|role| role == Role::Out).map(|buffer| buffer.address()));
    for launch in runner.grids() {
        let (grid, global) = launch?;
        // The shadow memory starts empty for each launch, so only the first can treat the output buffers as unwritten.
        let of_launch = check(&grid, &global, &std::mem::take(&mut blank), available_host_memory() / 4 * 3)?;
        report.findings.extend(of_launch.findings);
        report.completed = of_launch.completed;
        if !report.completed {
            break;
        }
    }
    Ok(report)
}
