//! Block.

use super::pending::{MbarrierState, Polls};
use super::warp::{Path, Warp};
use crate::emu::fault::{Fault, FaultKind, Problem, Thread};
use crate::emu::{card::coordinates, domain::Domain, grid::Grid, lanes::LANES, program::Slot};
use std::collections::BTreeMap;

/// The operations in one turn of a warp. Long turns keep its slots in the host's cache.
pub const TURN: u64 = 1 << 15;

/// The named barriers of a block.
pub const BARRIERS: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Barrier {
    pub warps: u32,
    /// The warps that it waits for, or zero for all that have not exited.
    pub expected: u32,
    /// For `bar.red`: the threads that have arrived, and how many of them brought a true predicate.
    pub threads: u32,
    pub ayes: u32,
}

/// A synchronisation that has just taken place. The lanes are those of the warp in view.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// These lanes have all come to `bar.warp.sync`.
    Synchronised { lanes: u32 },
    /// These lanes, which are all that are left of the warp, have come to a barrier.
    Arrived { barrier: usize, lanes: u32 },
    /// A barrier is full, and these warps stop waiting. It is `for_all` if it was given no count of threads.
    Opened { barrier: usize, warps: u32, for_all: bool },
}

/// All the state of one block. With a clone of global memory, a clone of it is a checkpoint.
#[derive(Clone)]
pub struct Block<'a, D: Domain> {
    pub(super) grid: &'a Grid,
    pub(super) index: u64,
    pub domain: D,
    pub(super) warps: Vec<Warp<D>>,
    pub(super) shared: Vec<D::Word>,
    pub(super) barriers: [Barrier; BARRIERS],
    pub(super) mbarriers: BTreeMap<u64, MbarrierState>,
    /// The warp whose turn it is, and the step at which that turn ends.
    pub(super) current: usize,
    pub(super) turn_end: u64,
    pub(super) steps: u64,
    /// What the last operation that was not arithmetic brought about.
    pub(super) events: Vec<Event>,
    pub(super) polls: Polls,
    /// The bytes of global memory that it has written since it last added them to the grid's counters.
    pub(super) stored: u64,
}

impl<'a, D: Domain> Block<'a, D> {
    pub(super) fn new(grid: &'a Grid, index: u64, domain: D) -> Self {
        let warps = (grid.geometry.threads() as usize).div_ceil(LANES);
        Self {
            grid,
            index,
            domain,
            warps: (0..warps).map(|warp| Warp::new(grid, index, warp)).collect(),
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

    pub fn grid(&self) -> &'a Grid {
        self.grid
    }

    /// Its linear index in the grid.
    pub fn index(&self) -> u64 {
        self.index
    }

    pub fn warps(&self) -> usize {
        self.warps.len()
    }

    /// Where the lanes of a warp that have not exited are.
    pub fn paths(&self, warp: usize) -> &[Path] {
        &self.warps[warp].paths
    }

    pub fn word(&self, warp: usize, slot: Slot, lane: usize) -> D::Word {
        self.warps[warp].get(slot, lane)
    }

    /// How many phases the `mbarrier` at this shared address has completed.
    pub fn mbarrier_phase(&self, address: u64) -> Option<u32> {
        self.mbarriers.get(&address).map(|state| state.phase)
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
}
