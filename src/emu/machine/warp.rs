//! A warp's registers, and the paths into which branches split its lanes.
//!
//! The path that is furthest back runs first, so lanes that parted meet again as soon as they can.

use super::pending::Copies;
use crate::emu::domain::{Domain, Row};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Action, Operation, Preset, Slot};
use crate::emu::{card::coordinates, grid::Grid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// Ready, but it has had a whole turn. Other paths go first, in case it spins waiting for them.
    GaveWay,
    AtCollective,
    /// At a block barrier, waiting for the rest of its warp.
    AtBarrier,
    /// With all its warp at the barrier of this number.
    Arrived(usize),
}

/// Lanes that are at the same operation.
#[derive(Clone, Copy, Debug)]
pub struct Path {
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
    pub rows: Vec<Row<D::Word>>,
    pub paths: Vec<Path>,
    /// Each word of local memory, as far as the last that has been written.
    pub local: Vec<Row<D::Word>>,
    pub copies: Copies,
}

impl<D: Domain> Warp<D> {
    pub fn new(grid: &Grid, block: u64, warp: usize) -> Self {
        let geometry = &grid.geometry;
        let mut rows = vec![Row([D::undefined(); LANES]); grid.program.slots];
        for &(preset, slot) in &grid.program.presets {
            let value = |lane: usize| match preset {
                Preset::Constant(bits) => bits,
                Preset::Thread(axis) => coordinates((warp * LANES + lane) as u64, geometry.block)[axis],
                Preset::BlockSize(axis) => geometry.block[axis],
                Preset::Block(axis) => coordinates(block, geometry.grid)[axis],
                Preset::GridSize(axis) => geometry.grid[axis],
                Preset::Lane => lane as u32,
                Preset::Warp => warp as u32,
                Preset::LaneMask { below, equal, above } => {
                    let parts = [(below, (1 << lane) - 1), (equal, 1 << lane), (above, !1 << lane)];
                    parts.into_iter().filter(|(wanted, _)| *wanted).map(|(_, mask): (_, u32)| mask).sum()
                }
                Preset::DynamicSharedBytes => geometry.shared_bytes as u32,
                Preset::Multiprocessor => (block % u64::from(grid.multiprocessors)) as u32,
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
        Self { rows, paths, local: Vec::new(), copies: Copies::default() }
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot, lane: usize) -> D::Word {
        self.rows[slot as usize].0[lane]
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, lane: usize, word: D::Word) {
        self.rows[slot as usize].0[lane] = word;
    }

    /// The bits of a word that steers the machine.
    #[inline(always)]
    pub fn known(&self, slot: Slot, lane: usize) -> Stepped<u32> {
        match D::known(self.get(slot, lane)) {
            Some(bits) => Ok(bits),
            None => FaultKind::Undecided
                .at(lane, "a branch, a guard, an address or a lane number depends on the data".into()),
        }
    }

    /// Those of `lanes` for which the operation's guard holds, or may hold if the domain can tell the two apart itself.
    #[inline(always)]
    pub fn guarded(&self, operation: &Operation, lanes: u32) -> Stepped<u32> {
        let Some(guard) = operation.guard else { return Ok(lanes) };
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

    /// The path to run next, if any can run.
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

    /// Ends the turn of the path that was running.
    pub fn give_way(&mut self) {
        if let Some(path) = self.choose().filter(|_| self.paths.len() > 1) {
            self.paths[path].state = State::GaveWay;
        }
    }

    /// Moves some lanes of a path to another operation or state.
    pub fn send(&mut self, path: usize, lanes: u32, at: usize, state: State) {
        self.exit(path, lanes);
        self.paths.push(Path { at, lanes, state });
    }

    pub fn exit(&mut self, path: usize, lanes: u32) {
        self.paths[path].lanes &= !lanes;
        self.paths.retain(|path| path.lanes != 0);
    }

    /// Lets waiting lanes go on to their next operation.
    pub fn release(&mut self, lanes: u32) {
        while let Some(path) = self.paths.iter().position(|path| path.state != State::Ready && path.lanes & lanes != 0)
        {
            self.send(path, self.paths[path].lanes & lanes, self.paths[path].at + 1, State::Ready);
        }
    }

    /// The lanes that are in `state`, and the operation that each is at.
    pub fn waiting(&self, state: State) -> (u32, [usize; LANES]) {
        let (mut lanes, mut at) = (0, [0; LANES]);
        for path in self.paths.iter().filter(|path| path.state == state) {
            lanes |= path.lanes;
            lanes_of(path.lanes).for_each(|lane| at[lane] = path.at);
        }
        (lanes, at)
    }
}
