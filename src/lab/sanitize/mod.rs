//! The sanitizer behind `gptx run --check`. It watches a run on the emulator and reports data races, undefined values
//! and divergent barriers. A fault that stops any run, such as an access out of bounds, becomes a finding too.
//!
//! It checks the launches of one job on one input. It goes by the ordering that PTX guarantees, not by the order in
//! which the emulator happened to run the threads. Each checker's module comment says what that checker can miss.
//!
//! | module | job |
//! |---|---|
//! | [`races`] | finds accesses that nothing orders |
//! | [`undefined`] | follows the bits that come from unwritten registers and memory |
//! | [`barriers`] | finds barriers that only some threads execute |
//! | [`variables`] | finds accesses that leave their variable |
//! | [`causes`], [`finding`] | collect findings, and merge those that have one cause |
//! | [`launch`] | what the checkers know about a launch |
//! | [`reference`](mod@reference) | compares a built-in kernel's output with the CPU's |

mod barriers;
mod causes;
mod finding;
mod launch;
pub(super) mod races;
mod reference;
#[cfg(test)]
mod tests;
mod undefined;
mod variables;

pub use finding::{Finding, Kind, Site};
pub use launch::Roles;
pub use reference::compare_with_reference;

use crate::device::{Emulator, available_host_memory};
use crate::emu::{Access, Block, Event, Fault, FaultKind, Global, Grid, Observer, Problem, View, Words};
use crate::error::{Error, Result};
use crate::lab::catalog::Runner;
use causes::{Findings, Found};
use launch::Launch;
use races::history::{History, WrittenTables};
use races::stamp::Stamp;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A report has at most this many findings, and as many warnings.
pub const MAX_FINDINGS: usize = 100;

/// Locks a mutex even if another block's thread has panicked, so that the first panic is the one reported.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The checkers and the findings of one cluster.
struct Sanitizer<'a> {
    races: races::Races<'a>,
    undefined: undefined::Undefined<'a>,
    barriers: barriers::Barriers<'a>,
    findings: Findings<'a>,
    /// The memory accesses of the current operation.
    accesses: Vec<Access>,
}

impl Observer<Words> for Sanitizer<'_> {
    fn skips_arithmetic(&self, warp: usize) -> bool {
        self.undefined.is_clean(warp)
    }

    #[inline(always)]
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        // Arithmetic is by far the most common case. It neither accesses memory nor synchronises.
        if view.program.runs[view.at].is_empty() {
            return self.before_other(view);
        }
        self.undefined.before_arithmetic(view);
        Ok(())
    }

    fn after(&mut self, view: &View<Words>, events: &[Event]) {
        self.races.after(view, events, &mut self.findings);
        self.barriers.after(view, events, &mut self.findings);
    }
}

impl Sanitizer<'_> {
    fn before_other(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        self.accesses.clear();
        view.accesses(|access| self.accesses.push(access));
        self.undefined.check_controls(view, &mut self.findings);
        self.accesses.iter().try_for_each(|access| self.findings.launch.variables.check(access))?;
        self.barriers.before(view);
        self.races.before(view, &self.accesses, &mut self.findings)?;
        self.undefined.follow(view, &self.accesses, &mut self.findings);
        Ok(())
    }

    /// Adds the findings of a cluster that has ended or been stopped to `all`. Returns whether one of them is the cause
    /// of its `fault`.
    fn finish(mut self, cluster: &Block<Words>, fault: Option<&Fault>, all: &Mutex<Found>) -> bool {
        if fault.is_some_and(|fault| fault.kind == FaultKind::Deadlock) {
            self.barriers.stuck(cluster, &mut self.findings);
        }
        lock(all).absorb(self.findings.found);
        fault.is_some_and(|fault| {
            let is_bad_address = matches!(fault.kind, FaultKind::OutOfBounds | FaultKind::Misaligned);
            is_bad_address && self.undefined.has_reported(fault.thread.index)
        })
    }
}

/// The result of a run under the sanitizer.
#[derive(Debug)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// What is often a mistake, but is also done on purpose.
    pub warnings: Vec<Finding>,
    /// Whether every thread ran to its end. It is false after a fault.
    pub completed: bool,
}

/// Runs launches in order under the sanitizer, each on all cores, and stops after the first one that faults. Their
/// kernels must be decoded with `Options::CHECKED`.
///
/// A fault of a kernel is a finding, not an error. It is an error if the shadow of global memory outgrows `memory`
/// bytes.
pub fn check(launches: impl IntoIterator<Item = Result<(Grid, Global)>>, roles: &Roles, memory: u64) -> Result<Report> {
    let (mut buffers, mut written_tables) = (undefined::Buffers::default(), WrittenTables::default());
    let (mut by_kernel, mut stop) = (BTreeMap::<String, Mutex<Found>>::new(), None);
    let is_explained = AtomicBool::new(false);
    for next in launches {
        let (grid, global) = next?;
        if grid.placement.count() > Stamp::MAX_CLUSTERS {
            return Err(Error::Resource(format!(
                "the sanitizer is limited to {} blocks in a launch",
                Stamp::MAX_CLUSTERS
            )));
        }
        buffers.add_new(&global, roles);
        let launch = Launch::new(&grid, &global, roles);
        let (history, flow) = (History::new(&launch, &written_tables, memory), barriers::Flow::new(&grid.program));
        let all = &*by_kernel.entry(grid.program.kernel.name.clone()).or_default();
        let watch = |cluster: &Block<Words>| Sanitizer {
            races: races::Races::new(&history, cluster.index()),
            undefined: undefined::Undefined::new(&buffers, cluster),
            barriers: barriers::Barriers::new(&flow, cluster),
            findings: Findings { launch: &launch, found: Found::default() },
            accesses: Vec::new(),
        };
        let finish = |sanitizer: Sanitizer, cluster: &Block<Words>, fault: Option<&Fault>| {
            is_explained.fetch_or(sanitizer.finish(cluster, fault, all), Relaxed);
        };
        stop = grid.run_watched(&global, watch, finish).err();
        if stop.is_some() {
            break;
        }
        let written = history.written_tables();
        written_tables.extend(written);
    }

    let all = by_kernel.values().flat_map(|found| std::mem::take(&mut *lock(found)).into_findings());
    let (mut warnings, mut findings): (Vec<_>, Vec<_>) = all.partition(|finding| finding.kind.is_warning());
    let completed = stop.is_none();
    let fault = stop.filter(|_| !is_explained.into_inner()).map(Finding::of_fault).transpose()?;
    findings.truncate(MAX_FINDINGS - usize::from(fault.is_some()));
    findings.extend(fault);
    warnings.truncate(MAX_FINDINGS);
    Ok(Report { findings, warnings, completed })
}

/// Runs the launches of a job under the sanitizer. The runner's emulator must have `Options::CHECKED`.
pub fn check_job(runner: &Runner<Emulator>) -> Result<Report> {
    check(runner.grids(), &runner.roles().collect(), available_host_memory() / 4 * 3)
}
