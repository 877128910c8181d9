//! The scheduler: runs a grid's blocks, and steps a block's warps through the program.
//!
//! Blocks run independently, on all cores. Within a block, the warps take turns in a fixed order. A warp runs until it
//! must wait or has executed [`TURN`] operations, so a block's schedule is repeatable.

use super::block::{Block, TURN};
use super::executor::Executor;
use super::observer::{Observer, View};
use crate::emu::fault::{Fault, FaultKind, Problem, Stepped};
use crate::emu::global::{Global, GlobalMemory};
use crate::emu::{domain::Domain, grid::Grid, words::Words};
use rayon::prelude::*;
use std::sync::atomic::Ordering;

impl Grid {
    /// Creates the block with this linear index, ready to execute its first operation.
    pub fn block<D: Domain>(&self, index: u64, domain: D) -> Block<'_, D> {
        Block::new(self, index, domain)
    }

    /// Runs every block, on all cores. If several blocks fault, returns the fault of the one with the lowest index.
    pub fn run(&self, global: &Global) -> Result<(), Box<Fault>> {
        self.each_block(|mut block| block.run(global, &mut ()))
    }

    /// Calls `run` on every block, on all cores, until a call fails. If several fail, returns the error of the block
    /// with the lowest index.
    pub fn each_block<E: Send>(&self, run: impl Fn(Block<Words>) -> Result<(), E> + Sync) -> Result<(), E> {
        let blocks = (0..self.geometry.blocks() as usize).into_par_iter().with_max_len(1);
        blocks.find_map_first(|index| run(self.block(index as u64, Words)).err()).map_or(Ok(()), Err)
    }

    /// Runs the blocks one after another on this thread, while `observer` watches.
    pub fn run_observed(&self, global: &Global, observer: &mut impl Observer<Words>) -> Result<(), Box<Fault>> {
        (0..self.geometry.blocks()).try_for_each(|index| self.block(index, Words).run(global, observer))
    }
}

impl<D: Domain> Block<'_, D> {
    /// Runs the block until every thread has exited, or until a fault.
    pub fn run(
        &mut self,
        global: &impl GlobalMemory<D::Word>,
        observer: &mut impl Observer<D>,
    ) -> Result<(), Box<Fault>> {
        let outcome = loop {
            let Some(path) = self.next_path() else { break self.end() };
            let at = self.warps[self.current].paths[path].at;
            if let Err(problem) = self.step(path, global, observer) {
                break Err(self.fault(*problem, self.current, at));
            }
        };
        self.report_progress();
        outcome
    }

    fn report_progress(&mut self) {
        self.grid.counters.stored.fetch_add(std::mem::take(&mut self.stored), Ordering::Relaxed);
    }

    /// A view of the operation that will execute next, or `None` if every thread has exited.
    pub fn upcoming(&mut self) -> Result<Option<View<'_, D>>, Box<Fault>> {
        let Some(path) = self.next_path() else { return self.end().map(|()| None) };
        let (warp, at) = (&self.warps[self.current], self.warps[self.current].paths[path].at);
        match warp.guarded(&self.grid.program.operations[at], warp.paths[path].lanes) {
            Ok(active) => Ok(Some(self.view(at, warp.paths[path].lanes, active))),
            Err(problem) => Err(self.fault(*problem, self.current, at)),
        }
    }

    /// Executes exactly one operation: the one that [`Self::upcoming`] shows.
    pub fn advance(&mut self, global: &impl GlobalMemory<D::Word>) -> Result<(), Box<Fault>> {
        struct OneAtATime;
        impl<D: Domain> Observer<D> for OneAtATime {}
        let Some(path) = self.next_path() else { return self.end() };
        let before = self.warps[self.current].paths[path];
        self.step(path, global, &mut OneAtATime).map_err(|problem| self.fault(*problem, self.current, before.at))
    }

    /// Starts a new turn for `warp` now, if that warp can run.
    pub fn prefer(&mut self, warp: usize) {
        if self.warps[warp].choose().is_some() {
            (self.current, self.turn_end) = (warp, self.steps + TURN);
        }
    }

    #[inline(always)]
    fn view(&self, at: usize, lanes: u32, active: u32) -> View<'_, D> {
        let (warp, rows) = (self.current, &self.warps[self.current].rows);
        View { program: &self.grid.program, block: self, warp, at, lanes, active, rows }
    }

    /// The outcome once no warp can run: success if every thread has exited, and a deadlock otherwise.
    fn end(&self) -> Result<(), Box<Fault>> {
        let waiting = self.warps.iter().enumerate().find_map(|(index, warp)| Some((index, warp.paths.first()?)));
        let Some((warp, path)) = waiting else { return Ok(()) };
        let message = "deadlock: this thread waits for threads that will never arrive".to_owned();
        Err(self.fault(Problem { kind: FaultKind::Deadlock, lane: path.first_lane(), message }, warp, path.at))
    }

    /// Makes `current` a warp that can run, and returns the index of the path to run in it. Returns `None` if no warp
    /// can run.
    #[inline]
    fn next_path(&mut self) -> Option<usize> {
        if self.steps < self.turn_end {
            if let Some(path) = self.warps[self.current].choose() {
                return Some(path);
            }
        } else {
            self.warps[self.current].give_way();
        }
        self.report_progress();
        self.turn_end = self.steps + TURN;
        (0..self.warps.len()).find_map(|_| {
            self.current = (self.current + 1) % self.warps.len();
            self.warps[self.current].choose()
        })
    }

    /// Executes the next operation of a path of the current warp, or a whole run of arithmetic if the observer allows
    /// it.
    #[inline]
    fn step<G: GlobalMemory<D::Word>, O: Observer<D>>(&mut self, path: usize, global: &G, observer: &mut O) -> Stepped {
        let program = &*self.grid.program;
        let warp = &self.warps[self.current];
        let (at, lanes) = (warp.paths[path].at, warp.paths[path].lanes);
        let operation = &program.operations[at];
        let active = warp.guarded(operation, lanes)?;
        if self.steps >= self.grid.step_limit {
            let message = format!(
                "still running after {} steps of this block; is there an endless loop? --step-limit allows more",
                self.steps
            );
            return FaultKind::StepLimit.at(warp.paths[path].first_lane(), message);
        }
        if O::WATCHES {
            observer.before(&self.view(at, lanes, active))?;
        }

        let warp = &mut self.warps[self.current];
        let run = &program.computes[program.runs[at].clone()];
        let run = if observer.skips_arithmetic(self.current) { run } else { &run[..run.len().min(1)] };
        let length = run.len().max(1);
        warp.paths[path].at += length;
        self.steps += length as u64;
        if active != 0 && run.is_empty() {
            self.events.clear();
            Executor { block: self, operation, active, global }.execute(path)?;
            if O::WATCHES {
                observer.after(&self.view(at, lanes, active), &self.events);
            }
        } else if active != 0 {
            self.domain.run(run, &mut warp.rows, active);
        }
        Ok(())
    }
}
