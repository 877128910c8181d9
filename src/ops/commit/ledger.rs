//! Enqueues one device's share of a commitment, and accounts for its time and work.
//!
//! The kernels go on one queue and the transfers on another, so that the two overlap. The queues order them wherever
//! they share a buffer.

use super::usage::Usage;
use crate::Hasher;
use crate::device::{Queue, Slice, SliceMut, Timing};
use crate::error::Result;
use crate::ops::Mode;
use crate::ops::hash::Rows;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Selects the field of [`Usage`] that some work's time is added to.
pub type Phase = fn(&mut Usage) -> &mut f64;

/// A device's usage, and the work that has yet to be added to it.
#[derive(Default)]
pub struct Account {
    pub usage: Usage,
    /// Each piece of work's phase, the permutations that it adds to the progress, and its time.
    unfinished: VecDeque<(Phase, u64, Timing)>,
}

impl Account {
    /// Adds the work that is done to the usage and to `progress`. With `waits`, that is all of it.
    pub fn settle(&mut self, waits: bool, progress: &AtomicU64) -> Result<()> {
        while let Some((phase, permutations, timing)) = self.unfinished.front()
            && (waits || timing.is_done()?)
        {
            *phase(&mut self.usage) += timing.seconds()?;
            progress.fetch_add(*permutations, Relaxed);
            self.unfinished.pop_front();
        }
        Ok(())
    }
}

pub struct Ledger<'a> {
    pub kernels: Queue,
    pub transfers: Queue,
    pub account: Account,
    /// The permutations that all the devices have finished.
    pub progress: &'a AtomicU64,
}

impl<'a> Ledger<'a> {
    pub fn new(kernels: Queue, account: Account, progress: &'a AtomicU64) -> Result<Self> {
        Ok(Self { transfers: kernels.device().queue()?, kernels, account, progress })
    }

    /// Enqueues and times the kernels of `work`.
    pub fn push(&mut self, phase: Phase, permutations: u64, work: impl FnOnce(&Queue) -> Result<()>) -> Result<()> {
        let timing = self.kernels.timed(work)?;
        self.account.usage.permutations += permutations;
        // Only a GPU has not done the work yet.
        let later = if self.kernels.device().is_gpu() { permutations } else { 0 };
        self.progress.fetch_add(permutations - later, Relaxed);
        self.account.unfinished.push_back((phase, later, timing));
        self.account.settle(false, self.progress)
    }

    /// Waits for all the kernels.
    pub fn finish(&mut self) -> Result<()> {
        self.account.settle(true, self.progress)
    }

    /// How many rows to hash in one launch. A GPU takes fewer if a transfer is to overlap with the next launch. The CPU
    /// and the emulator take few, so that the progress bar moves.
    pub fn launch_rows(&self, overlaps_transfer: bool) -> usize {
        let on_gpu = if overlaps_transfer { 1 << 20 } else { 1 << 24 };
        if self.kernels.device().is_gpu() { on_gpu } else { 1 << 14 }
    }

    /// Enqueues the absorption of a batch of rows. The buffers are those of [`Hasher::enqueue_batch`].
    pub fn hash(&mut self, hasher: &Hasher, rows: &Rows, input: (Slice, SliceMut), output: SliceMut) -> Result<()> {
        let function = hasher.hash.function();
        let per_row = function.permutations(rows.absorbed + rows.words) - function.permutations(rows.absorbed);
        let work = |queue: &Queue| hasher.enqueue_batch(queue, rows, input, output, Mode::Full);
        self.push(|usage| &mut usage.hash_seconds, rows.count as u64 * per_row, work)
    }
}
