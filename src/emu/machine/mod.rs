//! The stepper: one block's state, and what each operation does to it.
//!
//! A warp runs until it has to wait or its turn is over, and then the next one does, so a run is repeatable.

mod copies;
mod memory;
mod sync;
mod warp;
mod whole_warp;

use super::domain::Domain;
use super::fault::{Fault, FaultKind, Problem};
use super::global::GlobalMemory;
use super::grid::{Grid, Tally};
use super::observer::{Flow, Observer, View};
use super::program::{Action, Operation};
use super::{LANES, lanes_of};
use crate::ptx::ast::Space;
use std::collections::BTreeMap;
use std::sync::atomic::{Ordering, fence};
use warp::{State, Warp};

pub use memory::window;

/// The operations in one turn of a warp. Long turns keep its slots in the host's cache.
const TURN: u64 = 1 << 15;

type Stepped<T = ()> = Result<T, Box<Problem>>;

/// Why [`Block::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Finished,
    Paused,
}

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
    /// Whether the observer has already seen the next operation.
    announced: bool,
    tally: Tally,
}

/// The coordinates of the point with a linear index, x running fastest.
fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32)
}

impl<'a, D: Domain> Block<'a, D> {
    pub(super) fn new(grid: &'a Grid, index: u64, domain: D) -> Self {
        let shared_bytes = grid.program.layout.bytes[Space::Shared as usize] + grid.geometry.shared_bytes;
        Self {
            grid,
            index,
            domain,
            warps: (0..grid.geometry.threads().div_ceil(LANES as u64))
                .map(|warp| Warp::new(grid, index, warp as usize))
                .collect(),
            shared: vec![D::undefined(); shared_bytes.div_ceil(4) as usize],
            barriers: Default::default(),
            mbarriers: BTreeMap::new(),
            current: 0,
            turn_end: TURN,
            steps: 0,
            announced: false,
            tally: Tally::default(),
        }
    }

    /// Runs until every thread has exited or the observer pauses. After a pause, call it again to go on.
    pub fn run<G: GlobalMemory<D::Word>, O: Observer<D>>(
        &mut self,
        global: &G,
        observer: &mut O,
    ) -> Result<Stop, Box<Fault>> {
        let stop = loop {
            let Some(path) = self.next_path() else { break self.end() };
            let at = self.warps[self.current].paths[path].at;
            match self.step(path, global, observer) {
                Ok(Flow::Continue) => {}
                Ok(Flow::Pause) => break Ok(Stop::Paused),
                Err(problem) => break Err(self.fault(*problem, self.current, at)),
            }
        };
        self.tally.flush(&self.grid.counters);
        stop
    }

    fn fault(&self, Problem { kind, lane, message }: Problem, warp: usize, at: usize) -> Box<Fault> {
        let (block, place) = (coordinates(self.index, self.grid.geometry.grid), self.grid.program.place(at).cloned());
        Box::new(Fault { kind, message, block, thread: warp * LANES + lane, place })
    }

    /// What it means that nothing can run.
    fn end(&self) -> Result<Stop, Box<Fault>> {
        let mut waiting =
            self.warps.iter().enumerate().flat_map(|(index, warp)| warp.paths.iter().map(move |path| (index, path)));
        let Some((warp, path)) = waiting.next() else { return Ok(Stop::Finished) };
        let mut message = "deadlock: it waits here for threads that will never come".to_owned();
        if let Some((other, elsewhere)) = waiting.find(|(_, other)| other.at != path.at)
            && let Some(place) = self.grid.program.place(elsewhere.at)
        {
            message += &format!("; thread {} waits at {place}", other * LANES + elsewhere.first_lane());
        }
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
        self.tally.flush(&self.grid.counters);
        self.turn_end = self.steps + TURN;
        (0..self.warps.len()).find_map(|_| {
            self.current = (self.current + 1) % self.warps.len();
            self.warps[self.current].choose()
        })
    }

    #[inline]
    fn step<G: GlobalMemory<D::Word>, O: Observer<D>>(
        &mut self,
        path: usize,
        global: &G,
        observer: &mut O,
    ) -> Stepped<Flow> {
        let program = &*self.grid.program;
        let warp = &mut self.warps[self.current];
        let (at, lanes) = (warp.paths[path].at, warp.paths[path].lanes);
        let operation = &program.operations[at];
        let active = warp.guarded(operation, lanes)?;
        if self.steps >= self.grid.step_limit {
            let message = format!("still running after {} steps of this block; is there an endless loop?", self.steps);
            return FaultKind::StepLimit.at(warp.paths[path].first_lane(), message);
        }
        if O::WATCHES && !std::mem::take(&mut self.announced) {
            let view = View { program, block: self.index, warp: self.current, at, active, rows: &warp.rows };
            if observer.before(&view)? == Flow::Pause {
                self.announced = true;
                return Ok(Flow::Pause);
            }
        }

        let run = &program.computes[program.runs[at].clone()];
        let run = if O::WATCHES { &run[..run.len().min(1)] } else { run };
        let length = run.len().max(1);
        warp.paths[path].at += length;
        self.steps += length as u64;
        self.tally.operations += length as u64;
        if active != 0 && run.is_empty() {
            self.execute(operation, path, active, global)?;
        } else if active != 0 {
            self.domain.run(run, &mut warp.rows, active);
        }
        Ok(Flow::Continue)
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
            Action::Atomic { address, atomic } => {
                G::exclusively(|| self.atomic(operation, address, atomic, active, global))?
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
                warp.complete_collectives(&self.grid.program)?;
            }
            Action::ActiveMask => {
                lanes_of(active).for_each(|lane| warp.set(operation.outputs[0], lane, D::constant(active)))
            }
            Action::Fence => fence(Ordering::SeqCst),
            Action::Branch(target) => warp.send(path, active, target, State::Ready),
            Action::Exit => {
                // Nobody waits for a thread that has gone.
                warp.exit(path, active);
                warp.complete_collectives(&self.grid.program)?;
                self.arrive()?;
            }
            Action::Trap => {
                return FaultKind::Illegal.at(active.trailing_zeros() as usize, "the kernel executed `trap`".into());
            }
        }
        Ok(())
    }
}
