//! The state of one thread block, and the methods with which tools read it.

use super::pending::{MbarrierState, Polls};
use super::warp::{Path, Warp};
use crate::emu::fault::{Fault, FaultKind, Problem, Thread};
use crate::emu::{domain::Domain, grid::Grid, lanes::LANES, launch::coordinates, program::Slot};
use std::collections::BTreeMap;

/// The most operations that a warp executes before the next warp gets a turn. Long turns keep the warp's slots in the
/// host's cache.
pub const TURN: u64 = 1 << 15;

/// The number of named barriers in a block.
pub const BARRIERS: usize = 16;

/// The arrivals at one named barrier since it last opened.
#[derive(Clone, Copy, Default)]
pub struct Barrier {
    /// The number of warps that have arrived.
    pub warps: u32,
    /// The number of warps to wait for, or 0 to wait for all that have not exited.
    pub expected: u32,
    /// For `bar.red`: the number of threads that have arrived.
    pub threads: u32,
    /// For `bar.red`: the number of those threads whose predicate is true.
    pub ayes: u32,
}

/// A synchronisation that the last operation caused. Lane masks refer to the warp that executed that operation.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// The lanes in `lanes` have all reached `bar.warp.sync`.
    Synchronised { lanes: u32 },
    /// All the remaining lanes of the warp, `lanes`, have reached a named barrier.
    Arrived { barrier: usize, lanes: u32 },
    /// A named barrier is complete, and releases the warps in the mask `warps`. `for_all` is true if the barrier had no
    /// thread count, and so waited for the whole block.
    Opened { barrier: usize, warps: u32, for_all: bool },
}

/// The whole state of one thread block. A clone of the block and a clone of global memory together form a checkpoint.
#[derive(Clone)]
pub struct Block<'a, D: Domain> {
    pub(super) grid: &'a Grid,
    pub(super) index: u64,
    pub domain: D,
    pub(super) warps: Vec<Warp<D>>,
    pub(super) shared: Vec<D::Word>,
    pub(super) barriers: [Barrier; BARRIERS],
    /// The initialised `mbarrier`s, by shared-memory address.
    pub(super) mbarriers: BTreeMap<u64, MbarrierState>,
    /// The index of the warp whose turn it is.
    pub(super) current: usize,
    /// The value of `steps` at which the current turn ends.
    pub(super) turn_end: u64,
    /// The number of operations that the block's warps have executed.
    pub(super) steps: u64,
    /// The events caused by the last operation that was not arithmetic.
    pub(super) events: Vec<Event>,
    pub(super) polls: Polls,
    /// The bytes written to global memory that have not yet been added to the grid's counters.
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

    /// The block's linear index in the grid.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The number of warps, including those that have exited.
    pub fn warps(&self) -> usize {
        self.warps.len()
    }

    /// The lanes of `warp` that have not exited, grouped by their next operation and their state.
    pub fn paths(&self, warp: usize) -> &[Path] {
        &self.warps[warp].paths
    }

    /// The word that one lane of `warp` holds in `slot`.
    pub fn word(&self, warp: usize, slot: Slot, lane: usize) -> D::Word {
        self.warps[warp].get(slot, lane)
    }

    /// The number of phases that the `mbarrier` at this shared address has completed, or `None` if it is not
    /// initialised.
    pub fn mbarrier_phase(&self, address: u64) -> Option<u32> {
        self.mbarriers.get(&address).map(|state| state.phase)
    }

    /// Identifies one lane of `warp` within the launch.
    pub fn thread(&self, warp: usize, lane: usize) -> Thread {
        Thread { block: coordinates(self.index, self.grid.geometry.grid), index: warp * LANES + lane }
    }

    /// Turns a problem that `warp` met at operation `at` into a fault, by adding the thread and the source line.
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
