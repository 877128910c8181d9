//! Steps the warps of one cluster through the program.
//!
//! The warps take turns in a fixed order. A warp runs until it must wait, polls in vain or has executed [`TURN`]
//! operations, so a cluster's schedule is repeatable.

use super::cluster::{Cluster, TURN};
use super::executor::Executor;
use super::observer::{Observer, View};
use super::waiting::{NO_WRITER, WAITING_WEIGHT, still_waiting};
use super::warp::{Path, State};
use crate::emu::fault::{Fault, FaultKind, Problem, Stepped};
use crate::emu::global::GlobalMemory;
use crate::emu::program::Action;
use crate::emu::{domain::Domain, grid::Grid};
use std::sync::atomic::Ordering;

/// Contacts with global memory that are at most this many steps apart are made in one exclusive turn.
const CLOSE_CONTACTS: u64 = 128;

/// Whether other clusters run during a cluster's turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// They may. The turn ends before the first [contact](crate::emu::contacts) with global memory.
    Parallel,
    /// They do not. The turn ends when the contacts become rare. `watched` is an address that other clusters poll.
    Exclusive { watched: Option<u64> },
    /// They do not. The turn ends after one contact.
    Glance,
    /// The turn lasts until the cluster ends or waits. No others run, unless the grid is [unordered](Grid::is_unordered).
    Alone,
}

/// Why a cluster's turn has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Pause {
    /// Every thread has exited.
    Ended,
    /// It needs the other kind of [`Turn`].
    Running,
    /// It has just passed a barrier, or opened one.
    Passed,
    /// Its threads wait for another cluster to write to global memory.
    Waiting,
}

impl Grid {
    /// Creates the cluster with this linear index, ready to execute its first operation.
    pub fn cluster<D: Domain>(&self, index: u64, domain: D) -> Cluster<'_, D> {
        Cluster::new(self, index, domain)
    }
}

impl<D: Domain> Cluster<'_, D> {
    /// Runs the cluster by itself until every thread has exited, or until a fault.
    pub fn run(
        &mut self,
        global: &impl GlobalMemory<D::Word>,
        observer: &mut impl Observer<D>,
    ) -> Result<(), Box<Fault>> {
        let (mut progress, mut since, has_others) = (0, 0, self.grid.placement.count() > 1);
        loop {
            let pause = self.take_turn(Turn::Alone, global, observer)?;
            if std::mem::replace(&mut progress, self.progress()) != progress {
                since = self.steps;
            }
            let (kind, message) = match pause {
                Pause::Ended => return Ok(()),
                Pause::Waiting if self.is_stuck() => (FaultKind::Deadlock, NO_WRITER.to_owned()),
                Pause::Waiting if self.steps - since > self.grid.step_limit / WAITING_WEIGHT && has_others => {
                    (FaultKind::StepLimit, still_waiting(self.steps - since))
                }
                Pause::Running | Pause::Passed | Pause::Waiting => continue,
            };
            let alone = "this thread waits for another block, and the blocks are examined one at a time";
            let (kind, message) = if has_others { (FaultKind::Undecided, alone.to_owned()) } else { (kind, message) };
            return Err(self.fault_in_wait(kind, message));
        }
    }

    /// Runs the cluster for one turn.
    pub(super) fn take_turn(
        &mut self,
        turn: Turn,
        global: &impl GlobalMemory<D::Word>,
        observer: &mut impl Observer<D>,
    ) -> Result<Pause, Box<Fault>> {
        let (contacts, start) = (&self.grid.program.contacts[..], self.steps);
        let futile = self.futile_polls();
        let mut end = if matches!(turn, Turn::Parallel | Turn::Alone) { u64::MAX } else { start + CLOSE_CONTACTS };
        let outcome = loop {
            let Some(path) = self.next_path() else { break self.end().map(|()| Pause::Ended) };
            let Path { at, lanes, .. } = self.warps[self.current].paths[path];
            if self.steps >= end {
                break Ok(if turn == Turn::Glance && self.futile_polls() > futile {
                    Pause::Waiting
                } else {
                    Pause::Running
                });
            } else if contacts[at]
                && let Some(address) = self.global_address(path)
            {
                let is_close = self.steps - self.last_contact <= CLOSE_CONTACTS;
                end = match turn {
                    Turn::Parallel => break Ok(Pause::Running),
                    Turn::Exclusive { watched } if self.has_passed((at, lanes), address, watched) => {
                        break Ok(Pause::Passed);
                    }
                    Turn::Exclusive { .. } if is_close => (self.steps + CLOSE_CONTACTS).min(start + TURN),
                    Turn::Exclusive { .. } | Turn::Glance => self.steps,
                    Turn::Alone => end,
                };
                self.last_contact = self.steps;
            }
            if let Err(problem) = self.step(path, global, observer) {
                break Err(self.fault(*problem, self.current, at));
            } else if self.has_waited() {
                break Ok(Pause::Waiting);
            }
        };
        self.report_progress();
        outcome
    }

    /// The first address in global memory that the next operation of a path of the current warp accesses.
    fn global_address(&self, path: usize) -> Option<u64> {
        let (warp, path) = (&self.warps[self.current], self.warps[self.current].paths[path]);
        let active = warp.guarded(&self.grid.program.operations[path.at], path.lanes).unwrap_or(0);
        self.view(path.at, path.lanes, active).global_address()
    }

    fn report_progress(&mut self) {
        let unreported = self.stored - std::mem::replace(&mut self.reported, self.stored);
        self.grid.counters.stored.fetch_add(unreported, Ordering::Relaxed);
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

    /// The outcome once no warp can run: success if every thread has exited, and a deadlock otherwise.
    fn end(&self) -> Result<(), Box<Fault>> {
        let waiting = self.warps.iter().enumerate().find_map(|(index, warp)| Some((index, warp.paths.first()?)));
        let Some((warp, path)) = waiting else { return Ok(()) };
        let message = "deadlock: this thread waits for threads that will never arrive".to_owned();
        Err(self.fault(Problem { kind: FaultKind::Deadlock, lane: path.first_lane(), message }, warp, path.at))
    }

    /// Makes `current` a warp that can run, and returns the index of the path to run in it. Returns `None` if no warp
    /// can run.
    #[inline(always)]
    fn next_path(&mut self) -> Option<usize> {
        let goes_on = self.steps < self.turn_end
            && matches!(self.warps[self.current].paths[..], [Path { state: State::Ready, .. }]);
        if goes_on { Some(0) } else { self.find_path() }
    }

    /// [`Self::next_path`], for a warp that has diverged or whose turn is over.
    fn find_path(&mut self) -> Option<usize> {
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
                "still running after {} steps of this block; is there an endless loop? a higher step limit allows more",
                self.steps
            );
            return FaultKind::StepLimit.at(warp.paths[path].first_lane(), message);
        }
        let run = &program.computes[program.runs[at].clone()];
        if run.is_empty()
            && let Action::CopyBulk(bulk) = operation.action
        {
            Executor { cluster: self, operation, active, global }.plan(bulk)?;
        }
        if O::WATCHES {
            observer.before(&self.view(at, lanes, active))?;
        }

        let warp = &mut self.warps[self.current];
        let run = if observer.skips_arithmetic(self.current) { run } else { &run[..run.len().min(1)] };
        let length = run.len().max(1);
        warp.paths[path].at += length;
        self.steps += length as u64;
        if active != 0 && run.is_empty() {
            self.events.clear();
            Executor { cluster: self, operation, active, global }.execute(path)?;
            if O::WATCHES {
                observer.after(&self.view(at, lanes, active), &self.events);
            }
        } else if active != 0 {
            self.domain.run(run, &mut warp.rows, active);
        }
        Ok(())
    }
}
