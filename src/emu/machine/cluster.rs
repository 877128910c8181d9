//! The state of one cluster of thread blocks, and the methods with which tools read it.

use super::pending::{MbarrierState, Piece};
use super::waiting::Polls;
use super::warp::{Path, Warp};
use crate::emu::fault::{Fault, FaultKind, Problem, Thread};
use crate::emu::program::{Scope, Slot};
use crate::emu::{domain::Domain, grid::Grid, lanes::LANES};
use std::collections::BTreeMap;

/// The most operations that a warp executes before the next warp gets a turn. Long turns keep the warp's slots in the
/// host's cache.
pub const TURN: u64 = 1 << 15;

/// The number of named barriers in a block.
pub const BARRIERS: usize = 16;

/// The address that stands for the cluster's barrier in an [`Event`]. That barrier has phases, as an `mbarrier` does.
pub const CLUSTER_BARRIER: u64 = u64::MAX;

/// The arrivals at one named barrier since it last opened.
#[derive(Clone, Copy, Default, Hash)]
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

/// An `mbarrier` by its shared address, and the number of phases that it has completed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Phase {
    pub mbarrier: u64,
    pub completed: u32,
}

/// A synchronisation that the last operation caused. Lane masks refer to the warp that executed that operation, unless
/// the event names another. `relaxed` is the scope of the fence that an arrival or a wait needs to order any access, or
/// `None` if it needs no fence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The lanes in `lanes` have all reached `bar.warp.sync`.
    Synchronised { lanes: u32 },
    /// All the remaining lanes of the warp, `lanes`, have reached a named barrier. Barriers are numbered block by
    /// block.
    Arrived { barrier: usize, lanes: u32 },
    /// A named barrier is complete, and releases the warps in the mask `warps`, whose bit 0 is `first_warp`. `for_all`
    /// is true if the barrier had no thread count, and so waited for the whole block.
    Opened { barrier: usize, first_warp: usize, warps: u32, for_all: bool },
    /// The `mbarrier` at this shared address has been initialised.
    Initialised { mbarrier: u64 },
    /// The lanes have arrived at an `mbarrier` or at the cluster's barrier.
    Released { at: Phase, lanes: u32, relaxed: Option<Scope> },
    /// An `mbarrier` now waits for the `cp.async` copies that the lanes have started.
    Tracks { at: Phase, lanes: u32 },
    /// The lanes have seen that the phases so far of an `mbarrier` or of the cluster's barrier are complete.
    Acquired { at: Phase, warp: usize, lanes: u32, relaxed: Option<Scope> },
}

impl Event {
    fn lanes_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::Released { lanes, .. } | Self::Tracks { lanes, .. } | Self::Acquired { lanes, .. } => Some(lanes),
            _ => None,
        }
    }
}

/// The whole state of one cluster, which is one block unless the launch has [clusters](crate::emu::Placement). A clone
/// of it and a clone of global memory together form a checkpoint.
#[derive(Clone)]
pub struct Cluster<'a, D: Domain> {
    pub(super) grid: &'a Grid,
    pub(super) index: u64,
    pub domain: D,
    pub(super) warps: Vec<Warp<D>>,
    pub(super) shared: Vec<D::Word>,
    /// The named barriers of each block.
    pub(super) barriers: Vec<[Barrier; BARRIERS]>,
    /// The number of phases that the cluster's barrier has completed.
    pub(super) barrier_phase: u32,
    /// The initialised `mbarrier`s, by shared-memory address.
    pub(super) mbarriers: BTreeMap<u64, MbarrierState>,
    /// The index of the warp whose turn it is.
    pub(super) current: usize,
    /// The value of `steps` at which the current turn ends.
    pub(super) turn_end: u64,
    /// The number of operations that the cluster's warps have executed.
    pub(super) steps: u64,
    /// The nanoseconds that they have asked to sleep.
    pub(super) slept: u64,
    /// The value of `steps` at the last contact with global memory.
    pub(super) last_contact: u64,
    /// The events caused by the last operation that was not arithmetic.
    pub(super) events: Vec<Event>,
    /// While a bulk copy starts, the pieces that it will move.
    pub(super) planned: Vec<Piece>,
    pub(super) polls: Polls,
    /// The bytes written to global memory, and how many of those have been added to the grid's counters.
    pub(super) stored: u64,
    pub(super) reported: u64,
    /// What the threads have written with `printf`.
    pub printed: Vec<u8>,
}

impl<'a, D: Domain> Cluster<'a, D> {
    pub(super) fn new(grid: &'a Grid, index: u64, domain: D) -> Self {
        Self {
            grid,
            index,
            domain,
            warps: (0..grid.placement.warps()).map(|warp| Warp::new(grid, index, warp)).collect(),
            shared: vec![D::undefined(); grid.placement.shared_end().div_ceil(4) as usize],
            barriers: vec![Default::default(); grid.placement.ranks],
            barrier_phase: 0,
            mbarriers: BTreeMap::new(),
            current: 0,
            turn_end: TURN,
            steps: 0,
            slept: 0,
            last_contact: 0,
            events: Vec::new(),
            planned: Vec::new(),
            polls: Default::default(),
            stored: 0,
            reported: 0,
            printed: Vec::new(),
        }
    }

    /// Adds an event of the lanes `more`, which it makes with `of_lanes`. Neighbours that do the same share one event.
    pub(super) fn raise(&mut self, more: u32, of_lanes: impl Fn(u32) -> Event) {
        if let Some(last) = self.events.last_mut()
            && let Some(&mut lanes) = last.lanes_mut()
            && *last == of_lanes(lanes)
        {
            *last = of_lanes(lanes | more);
        } else {
            self.events.push(of_lanes(more));
        }
    }

    pub fn grid(&self) -> &'a Grid {
        self.grid
    }

    /// The cluster's linear index in the grid.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The number of warps, including those that have exited.
    pub fn warps(&self) -> usize {
        self.warps.len()
    }

    /// The rank of the block that `warp` belongs to.
    #[inline(always)]
    pub fn rank(&self, warp: usize) -> usize {
        self.warps[warp].rank
    }

    /// Whether every thread of the block with this rank has exited.
    pub fn has_exited(&self, rank: usize) -> bool {
        self.warps[self.grid.placement.warps_of(rank)].iter().all(|warp| warp.paths.is_empty())
    }

    /// The lanes of `warp` that have not exited, grouped by their next operation and their state.
    pub fn paths(&self, warp: usize) -> &[Path] {
        &self.warps[warp].paths
    }

    /// The word that one lane of `warp` holds in `slot`.
    pub fn word(&self, warp: usize, slot: Slot, lane: usize) -> D::Word {
        self.warps[warp].get(slot, lane)
    }

    /// The phase of the `mbarrier` at this shared address, or `None` if it is not initialised.
    pub fn phase(&self, mbarrier: u64) -> Option<Phase> {
        self.mbarriers.get(&mbarrier).map(|state| Phase { mbarrier, completed: state.phase })
    }

    /// Identifies one lane of `warp` within the launch.
    pub fn thread(&self, warp: usize, lane: usize) -> Thread {
        self.grid.placement.thread(self.index, warp * LANES + lane)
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
