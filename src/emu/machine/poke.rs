//! Lets the debugger change a cluster's registers and memory.

use super::{cluster::Cluster, memory::Request};
use crate::emu::program::{Location, Slot};
use crate::emu::{global::GlobalMemory, words::Words};

impl Cluster<'_, Words> {
    /// Sets the word that one lane of `warp` holds in `slot`. The slot must be a register's, because a constant's slot
    /// is shared by every instruction that uses that constant.
    pub fn set_word(&mut self, warp: usize, slot: Slot, lane: usize, word: u32) {
        self.warps[warp].set(slot, lane, word);
    }

    /// Writes `bytes` at `at` as one lane of a warp would, or says why that lane could not write them.
    pub fn set_bytes(
        &mut self,
        at: Location,
        bytes: &[u8],
        (warp, lane): (usize, usize),
        global: &impl GlobalMemory<u32>,
    ) -> Result<(), String> {
        let request = Request { bytes: bytes.len() as u64, align: 1, writes: true };
        self.check(at, lane, request, global).map_err(|problem| problem.message)?;
        let within = at.address as usize % 4;
        let mut words = vec![0; (within + bytes.len()).div_ceil(4)];
        self.fetch(at, (warp, lane), &mut words, global);
        bytemuck::cast_slice_mut(&mut words)[within..][..bytes.len()].copy_from_slice(bytes);
        // `write` uses the local memory of the warp whose turn it is.
        let current = std::mem::replace(&mut self.current, warp);
        self.write(at, lane, &words, global);
        self.current = current;
        Ok(())
    }
}
