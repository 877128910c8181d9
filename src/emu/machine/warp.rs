//! One warp: its registers, its local memory, and the paths into which branches have split its lanes.
//!
//! A path is a group of lanes that are at the same operation. The ready path at the lowest operation index runs first,
//! so lanes that diverged reconverge as early as possible.

use super::pending::Copies;
use crate::emu::domain::{Domain, Row};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Action, Operation, Preset, RANK_SHIFT, Slot};
use crate::emu::{global::Global, grid::Grid, launch::coordinates};

/// Whether a path can run and, if not, what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// The path can run.
    Ready,
    /// The path can run, but has just used a whole turn. The other paths go first, in case it is spinning on one of
    /// them.
    GaveWay,
    /// The path waits for the other members of a collective, such as a shuffle.
    AtCollective,
    /// The path is at a block barrier, and waits for the rest of its warp.
    AtBarrier,
    /// The whole warp has arrived at the barrier with this number, and waits for other warps.
    Arrived(usize),
    /// The path waits for the other threads of the cluster to arrive at its barrier.
    AtCluster,
}

/// A group of lanes that are at the same operation, in the same state.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Path {
    /// The index of the operation that the lanes execute next, or at which they wait.
    pub at: usize,
    pub lanes: u32,
    pub state: State,
}

impl Path {
    pub fn is_waiting(&self) -> bool {
        !matches!(self.state, State::Ready | State::GaveWay)
    }

    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }
}

#[derive(Clone)]
pub struct Warp<D: Domain> {
    /// The registers, indexed by slot.
    pub rows: Vec<Row<D::Word>>,
    pub paths: Vec<Path>,
    /// Local memory, with one row for each word. It grows to include the highest word that has been written.
    pub local: Vec<Row<D::Word>>,
    /// The copies of each [`Group`](crate::emu::program::Group).
    pub copies: [Copies; 2],
    /// The rank of the warp's block.
    pub rank: usize,
    /// The lanes that have arrived in the current phase of the cluster's barrier.
    pub arrived: u32,
    /// The lanes that have arrived at the cluster's barrier, and have yet to wait for it.
    pub owe_wait: u32,
}

impl<D: Domain> Warp<D> {
    /// Creates warp number `warp` of a cluster, with its constants and special registers set.
    pub fn new(grid: &Grid, cluster: u64, warp: usize) -> Self {
        let (geometry, placement) = (&grid.geometry, &grid.placement);
        let (rank, warp) = (warp / placement.block_warps, warp % placement.block_warps);
        let (block, block_index) = (placement.block(cluster, rank), placement.block_index(cluster, rank));
        let mut rows = vec![Row([D::undefined(); LANES]); grid.program.slots];
        for &(preset, slot) in &grid.program.presets {
            let value = |lane: usize| match preset {
                Preset::Constant(bits) => bits,
                Preset::Thread(axis) => coordinates((warp * LANES + lane) as u64, geometry.block)[axis],
                Preset::BlockSize(axis) => geometry.block[axis],
                Preset::Block(axis) => block[axis],
                Preset::GridSize(axis) => geometry.grid[axis],
                Preset::Cluster(axis) => block[axis] / placement.shape[axis],
                Preset::Clusters(axis) => placement.clusters[axis],
                Preset::BlockInCluster(axis) => block[axis] % placement.shape[axis],
                Preset::ClusterSize(axis) => placement.shape[axis],
                Preset::Rank => rank as u32,
                Preset::Ranks => placement.ranks as u32,
                Preset::HasClusters => placement.is_explicit.into(),
                Preset::SharedBase => (rank as u32 + 1) << RANK_SHIFT,
                Preset::WorkspaceHigh => u32::from(geometry.cooperative) * (Global::WORKSPACE >> 32) as u32,
                Preset::LaneBelow(end) => (lane < end).into(),
                Preset::SharedBytes => grid.shared_bytes().next_multiple_of(128) as u32,
                Preset::Reserved => placement.reserved.unwrap_or(0) as u32,
                Preset::Lane => lane as u32,
                Preset::Warp => warp as u32,
                Preset::LaneMask { below, equal, above } => {
                    let parts = [(below, (1 << lane) - 1), (equal, 1 << lane), (above, !1 << lane)];
                    parts.into_iter().filter(|(wanted, _)| *wanted).map(|(_, mask): (_, u32)| mask).sum()
                }
                Preset::DynamicSharedBytes => geometry.shared_bytes as u32,
                Preset::Multiprocessor => (block_index % u64::from(grid.multiprocessors)) as u32,
                Preset::Multiprocessors => grid.multiprocessors,
                Preset::GlobalsHigh => (grid.globals >> 32) as u32,
            };
            rows[slot as usize].0 = match preset {
                Preset::Constant(bits) => [D::constant(bits); LANES],
                _ => std::array::from_fn(|lane| D::constant(value(lane))),
            };
        }
        let threads = (geometry.threads() as usize - warp * LANES).min(LANES);
        let paths = vec![Path { at: 0, lanes: u32::MAX >> (LANES - threads), state: State::Ready }];
        Self { rows, paths, local: Vec::new(), copies: Default::default(), rank, arrived: 0, owe_wait: 0 }
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot, lane: usize) -> D::Word {
        self.rows[slot as usize].0[lane]
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, lane: usize, word: D::Word) {
        self.rows[slot as usize].0[lane] = word;
    }

    /// The bits of a word that controls the machine, such as a guard or an address. Fails if the domain does not know
    /// them.
    #[inline(always)]
    pub fn known(&self, slot: Slot, lane: usize) -> Stepped<u32> {
        match D::known(self.get(slot, lane)) {
            Some(bits) => Ok(bits),
            None => FaultKind::Undecided
                .at(lane, "a branch, a guard, an address or a lane number depends on the data".into()),
        }
    }

    /// The lanes in `lanes` whose guard holds. If [`Domain::SELECTS`] is set and the operation is arithmetic, lanes
    /// whose guard is unknown are included too.
    #[inline(always)]
    pub fn guarded(&self, operation: &Operation, lanes: u32) -> Stepped<u32> {
        let Some(guard) = operation.guard else { return Ok(lanes) };
        if let Some(bits) = self.rows[guard.slot as usize].known::<D>() {
            let set = (0..LANES).fold(0, |set, lane| set | (bits[lane] & 1) << lane);
            return Ok(lanes & if guard.negated { !set } else { set });
        }
        let selects = D::SELECTS && matches!(operation.action, Action::Compute(_));
        lanes_of(lanes).try_fold(0, |set, lane| {
            let is_open = selects && D::known(self.get(guard.slot, lane)).is_none();
            Ok(set | u32::from(is_open || (self.known(guard.slot, lane)? & 1 == 1) != guard.negated) << lane)
        })
    }

    /// The lanes that have not exited.
    pub fn live(&self) -> u32 {
        self.paths.iter().fold(0, |live, path| live | path.lanes)
    }

    /// Merges the paths that have reconverged, and returns the index of the path to run next, if any can run.
    #[inline]
    pub fn choose(&mut self) -> Option<usize> {
        if let [Path { state: State::Ready, .. }] = self.paths[..] {
            return Some(0);
        }
        if self.paths.iter().all(|path| path.state != State::Ready) {
            let gave_way = self.paths.iter_mut().filter(|path| path.state == State::GaveWay);
            gave_way.for_each(|path| path.state = State::Ready);
        }
        self.paths.sort_unstable_by_key(|path| (path.state != State::Ready, path.at));
        self.paths.dedup_by(|later, earlier| {
            let meet = (later.at, later.state) == (earlier.at, earlier.state);
            earlier.lanes |= if meet { later.lanes } else { 0 };
            meet
        });
        self.paths.first().filter(|path| path.state == State::Ready).map(|_| 0)
    }

    /// Ends the turn of the running path, so that the warp's other paths run before it does again.
    pub fn give_way(&mut self) {
        if let Some(path) = self.choose().filter(|_| self.paths.len() > 1) {
            self.paths[path].state = State::GaveWay;
        }
    }

    /// Splits `lanes` off path number `path`, into a new path at operation `at` and in `state`.
    pub fn send(&mut self, path: usize, lanes: u32, at: usize, state: State) {
        self.exit(path, lanes);
        self.paths.push(Path { at, lanes, state });
    }

    /// Removes `lanes` from path number `path`, and drops the path if it is then empty.
    pub fn exit(&mut self, path: usize, lanes: u32) {
        self.paths[path].lanes &= !lanes;
        self.paths.retain(|path| path.lanes != 0);
    }

    /// Lets the waiting lanes in `lanes` continue with their next operation.
    pub fn release(&mut self, lanes: u32) {
        while let Some(path) = self.paths.iter().position(|path| path.state != State::Ready && path.lanes & lanes != 0)
        {
            self.send(path, self.paths[path].lanes & lanes, self.paths[path].at + 1, State::Ready);
        }
    }

    /// The mask of the lanes that are in `state`, and the operation index of each of those lanes.
    pub fn waiting(&self, state: State) -> (u32, [usize; LANES]) {
        let (mut lanes, mut at) = (0, [0; LANES]);
        for path in self.paths.iter().filter(|path| path.state == state) {
            lanes |= path.lanes;
            lanes_of(path.lanes).for_each(|lane| at[lane] = path.at);
        }
        (lanes, at)
    }
}
