//! A block's state, for tools to read.

use super::memory::{Location, Use};
use super::{Block, Path};
use crate::emu::program::Slot;
use crate::emu::{Domain, GlobalMemory, Grid, Words};

impl<'a, D: Domain> Block<'a, D> {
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
}

impl Block<'_, Words> {
    /// The bytes at `at`, as a lane of a warp sees them, or why it could not read them.
    pub fn bytes(
        &self,
        at: Location,
        count: u64,
        (warp, lane): (usize, usize),
        global: &impl GlobalMemory<u32>,
    ) -> Result<Vec<u8>, String> {
        self.checked(at, lane, Use { bytes: count, align: 1, writes: false }, global)
            .map_err(|problem| problem.message)?;
        let mut words = vec![0; (at.address % 4 + count).div_ceil(4) as usize];
        self.fetch(at, (warp, lane), &mut words, global);
        Ok(bytemuck::cast_slice(&words)[at.address as usize % 4..][..count as usize].to_vec())
    }
}
