//! The stepper: one block's state, and what each operation does to it.
//!
//! A warp runs until it has to wait or its turn is over, and then the next one does, so a run is repeatable.

mod copies;
mod inspect;
mod memory;
mod sync;
mod warp;
mod whole_warp;

use super::domain::Domain;
use super::fault::{Fault, FaultKind, Problem, Thread};
use super::global::GlobalMemory;
use super::grid::Grid;
use super::observer::{Event, Observer, View};
use super::program::{Action, Operation};
use super::{LANES, lanes_of};
use std::collections::BTreeMap;
use std::sync::atomic::{Ordering, fence};
use warp::Warp;

pub use memory::{Location, window};
pub use sync::shuffle_source;
pub use warp::{Path, State};

/// The operations in one turn of a warp. Long turns keep its slots in the host's cache.
const TURN: u64 = 1 << 15;

type Stepped<T = ()> = Result<T, Box<Problem>>;

/// All the state of one block. With a clone of global memory, a clone of it is a checkpoint.
#[derive(Clone)]
pub struct Block<'a, D: Domain> {
    grid: &'a Grid,
    index: u64,
    pub domain: D,
    warps: Vec<Warp<D>>,
    shared: Vec<D::Word>,
    barriers: [sync::Barrier; sync::BARRIERS],
    mbarriers: BTreeMap<u64, copies::MbarrierState>,
    /// The warp whose turn it is, and the step at which that turn ends.
    current: usize,
    turn_end: u64,
    steps: u64,
    /// What the last operation that was not arithmetic brought about.
    events: Vec<Event>,
    polls: copies::Polls,
    /// The bytes of global memory that it has written since it last added them to the grid's counters.
    stored: u64,
}

/// The coordinates of the point with a linear index, x running fastest.
pub fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32)
}

impl<'a, D: Domain> Block<'a, D> {
    pub(super) fn new(grid: &'a Grid, index: u64, domain: D) -> Self {
        Self {
            grid,
            index,
            domain,
            warps: (0..grid.geometry.threads().div_ceil(LANES as u64))
                .map(|warp| Warp::new(grid, index, warp as usize))
                .collect(),
            shared: vec![D::undefined(); grid.shared_bytes().div_ceil(4) as usize],
            barriers: Default::default(),
            mbarriers: BTreeMap::new(),
            current: 0,
            turn_end: TURN,
            steps: 0,
            events: Vec::new(),
            polls: Default::default(),
            stored: 0,
        }
    }

    /// Runs until every thread has exited.
    pub fn run<G: GlobalMemory<D::Word>, O: Observer<D>>(
        &mut self,
        global: &G,
        observer: &mut O,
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

    /// The operation that comes next, or `None` if every thread has exited.
    pub fn upcoming(&mut self) -> Result<Option<View<'_, D>>, Box<Fault>> {
        let Some(path) = self.next_path() else { return self.end().map(|()| None) };
        let (warp, at) = (&self.warps[self.current], self.warps[self.current].paths[path].at);
        match warp.guarded(&self.grid.program.operations[at], warp.paths[path].lanes) {
            Ok(active) => Ok(Some(self.view(at, warp.paths[path].lanes, active))),
            Err(problem) => Err(self.fault(*problem, self.current, at)),
        }
    }

    /// Executes the [upcoming](Self::upcoming) operation and no more.
    pub fn advance(&mut self, global: &impl GlobalMemory<D::Word>) -> Result<(), Box<Fault>> {
        struct OneAtATime;
        impl<D: Domain> Observer<D> for OneAtATime {}
        let Some(path) = self.next_path() else { return self.end() };
        let before = self.warps[self.current].paths[path];
        self.step(path, global, &mut OneAtATime).map_err(|problem| self.fault(*problem, self.current, before.at))
    }

    /// Gives a warp a new turn now, if it can run.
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

    pub fn thread(&self, warp: usize, lane: usize) -> Thread {
        Thread { block: coordinates(self.index, self.grid.geometry.grid), index: warp * LANES + lane }
    }

    /// A problem that a warp has met at an operation.
    pub fn fault(&self, Problem { kind, lane, message }: Problem, warp: usize, at: usize) -> Box<Fault> {
        let waiting =
            self.warps.iter().enumerate().flat_map(|(index, warp)| warp.paths.iter().map(move |path| (index, path)));
        let mut elsewhere =
            waiting.filter(|(_, path)| kind == FaultKind::Deadlock && path.at != at && path.is_waiting());
        let other = elsewhere.find_map(|(warp, path)| {
            Some((self.thread(warp, path.first_lane()), self.grid.program.place(path.at)?.clone()))
        });
        let place = self.grid.program.place(at).cloned();
        Box::new(Fault { kind, message, thread: self.thread(warp, lane), operation: at, place, other })
    }

    /// What it means that nothing can run.
    fn end(&self) -> Result<(), Box<Fault>> {
        let waiting = self.warps.iter().enumerate().find_map(|(index, warp)| Some((index, warp.paths.first()?)));
        let Some((warp, path)) = waiting else { return Ok(()) };
        let message = "deadlock: it waits for threads that will never come".to_owned();
        Err(self.fault(Problem { kind: FaultKind::Deadlock, lane: path.first_lane(), message }, warp, path.at))
    }

    /// Makes `current` a warp that can run, and returns the path of it to run.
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
            self.execute(operation, path, active, global)?;
            // The lanes of a collective may still be waiting for others.
            if !matches!(operation.action, Action::Collective(_)) {
                self.domain.settle(operation, &mut self.warps[self.current].rows, active);
            }
            if O::WATCHES {
                observer.after(&self.view(at, lanes, active), &self.events);
            }
        } else if active != 0 {
            self.domain.run(run, &mut warp.rows, active);
        }
        Ok(())
    }

    /// Does what is not plain arithmetic. The path has already moved past the operation.
    fn execute<G: GlobalMemory<D::Word>>(
        &mut self,
        operation: &Operation,
        path: usize,
        active: u32,
        global: &G,
    ) -> Stepped {
        let warp = &mut self.warps[self.current];
        let at = warp.paths[path].at - 1;
        match operation.action {
            Action::Compute(_) | Action::Mark | Action::Nothing => {}
            Action::Load { address, bytes, strong: false } => self.load(operation, address, bytes, active, global)?,
            Action::Load { address, bytes, .. } => {
                G::exclusively(|| self.load(operation, address, bytes, active, global))?
            }
            // Part of a word is written by reading and writing all of it, which other blocks must not disturb.
            Action::Store { address, bytes: bytes @ 4.., strong: false } => {
                self.store(operation, address, bytes, active, global)?
            }
            Action::Store { address, bytes, .. } => {
                G::exclusively(|| self.store(operation, address, bytes, active, global))?
            }
            Action::Atomic { address, atomic, bytes } => {
                G::exclusively(|| self.atomic(operation, address, atomic, bytes, active, global))?
            }
            Action::CopyAsync { to, from, bytes } => self.start_copies(operation, [to, from], bytes, active, global)?,
            Action::CommitCopies => warp.copies.commit(active),
            Action::WaitCopies(newest) => self.land_copies(newest, active, global),
            Action::CopyBulk { to, from, mbarrier } => {
                self.start_bulk(operation, [to, from, mbarrier], active, global)?
            }
            Action::Mbarrier(address, what) => self.mbarrier(operation, address, what, active, global)?,
            Action::Barrier { .. } => {
                warp.send(path, active, at, State::AtBarrier);
                self.arrive()?;
            }
            Action::Collective(_) => {
                warp.send(path, active, at, State::AtCollective);
                warp.complete_collectives(&self.grid.program, &mut self.domain, &mut self.events)?;
            }
            Action::ActiveMask => {
                lanes_of(active).for_each(|lane| warp.set(operation.outputs[0], lane, D::constant(active)))
            }
            Action::Fence { .. } => fence(Ordering::SeqCst),
            Action::Clock => {
                for (&slot, word) in operation.outputs.iter().zip([self.steps, self.steps >> 32]) {
                    lanes_of(active).for_each(|lane| warp.set(slot, lane, D::constant(word as u32)));
                }
            }
            Action::Branch(target) => warp.send(path, active, target, State::Ready),
            Action::Exit => {
                // Nobody waits for a thread that has gone.
                warp.exit(path, active);
                warp.complete_collectives(&self.grid.program, &mut self.domain, &mut self.events)?;
                self.arrive()?;
            }
            Action::Trap(reason) => return FaultKind::Illegal.at(active.trailing_zeros() as usize, reason.into()),
        }
        Ok(())
    }
}
