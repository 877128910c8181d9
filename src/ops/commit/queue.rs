//! Queues one device's kernels, and accounts for their time and work.
//!
//! On a GPU the kernels go on one stream, and run while the host continues. Transfers use another stream and block
//! until they are done. So before a transfer, the caller must wait for the kernels that use its buffer.

use crate::device::{Event, Stream};
use crate::error::Result;
use crate::ops::hash::Rows;
use crate::{Buffer, Device, Hasher};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// What one device did for a [`Commitment`](crate::Commitment).
///
/// On a GPU the transfers overlap with the kernels, so the times may add up to more than the whole.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The device's name.
    pub device: String,
    /// The numbers of the partitions of which the device hashed some or all rows.
    pub partitions: Vec<usize>,
    /// When the device began its share of the rows, in seconds from the start of the commitment.
    pub started: f64,
    /// When the device had hashed its last row, in seconds from the start of the commitment. The tree is built later.
    pub ended: f64,
    /// The time of the uploads, including the host's work to collect each column of the trace.
    pub upload_seconds: f64,
    /// The time of the inverse NTTs, which turn the trace into coefficients.
    pub interpolate_seconds: f64,
    /// The time of the NTTs that evaluate the coefficients on the cosets of the LDE.
    pub extend_seconds: f64,
    /// The time to hash the partitions of each row, and to merge their digests into a leaf.
    pub hash_seconds: f64,
    /// The time to build the device's part of the Merkle tree.
    pub tree_seconds: f64,
    /// The time of the downloads, including the host's work to rearrange the data.
    pub download_seconds: f64,
    /// The permutations of the hash that the device computed, for both the rows and the tree.
    pub permutations: u64,
    /// The bytes copied from the host to the device. This is 0 on the CPU.
    pub uploaded_bytes: u64,
    /// The bytes copied from the device to the host. This is 0 on the CPU.
    pub downloaded_bytes: u64,
    /// The most device memory that was allocated at one time. This is 0 on the CPU, where it is not counted.
    pub peak_bytes: u64,
}

/// Selects the field of [`Usage`] that some work's time is added to.
pub type Phase = fn(&mut Usage) -> &mut f64;

/// A point in a queue. Waiting for it waits for all the work that was pushed up to that point.
#[derive(Clone, Copy)]
pub struct Fence(usize);

pub struct Queue<'a> {
    pub device: &'a Device,
    pub usage: Usage,
    /// Host memory for transfers, which is kept from one to the next.
    pub(super) staging: Vec<u64>,
    /// The permutations that all the devices have finished.
    progress: &'a AtomicU64,
    /// `None` on the CPU.
    stream: Option<Box<dyn Stream + 'a>>,
    /// The work that has not been waited for: its phase, its permutations, and the events before and after it.
    pending: VecDeque<(Phase, u64, [Event; 2])>,
    pushed: usize,
}

impl<'a> Queue<'a> {
    pub fn new(device: &'a Device, usage: Usage, progress: &'a AtomicU64) -> Result<Self> {
        let stream = device.kernels().map(|backend| backend.stream()).transpose()?;
        Ok(Self { device, usage, progress, stream, pending: VecDeque::new(), pushed: 0, staging: Vec::new() })
    }

    /// Adds finished work to the usage and the progress.
    pub fn count(&mut self, phase: Phase, permutations: u64, seconds: f64) {
        *phase(&mut self.usage) += seconds;
        self.usage.permutations += permutations;
        self.progress.fetch_add(permutations, Relaxed);
    }

    /// Queues and times some work. `work` must launch its kernels on the stream, or on the CPU do the work at once.
    pub fn push(
        &mut self,
        phase: Phase,
        permutations: u64,
        work: impl FnOnce(Option<&dyn Stream>) -> Result<()>,
    ) -> Result<Fence> {
        let start = Instant::now();
        if let Some(stream) = self.stream.as_deref() {
            let events = [stream.record()?, work(Some(stream)).and_then(|()| stream.record())?];
            self.pending.push_back((phase, permutations, events));
        } else {
            work(None)?;
            self.count(phase, permutations, start.elapsed().as_secs_f64());
        }
        self.pushed += 1;
        // The emulator has finished the work already, so it can be counted now.
        if !self.device.is_gpu() {
            self.finish()?;
        }
        Ok(Fence(self.pushed))
    }

    pub fn wait(&mut self, Fence(fence): Fence) -> Result<()> {
        while self.pushed - self.pending.len() < fence
            && let Some(stream) = &self.stream
            && let Some((phase, permutations, [start, end])) = self.pending.pop_front()
        {
            self.count(phase, permutations, stream.elapsed(&start, &end)?);
        }
        Ok(())
    }

    /// Waits for all the work that has been pushed.
    pub fn finish(&mut self) -> Result<()> {
        self.wait(Fence(self.pushed))
    }

    /// How many rows to hash in one launch. A GPU takes fewer if a transfer is to overlap with the next launch. The CPU
    /// and the emulator take few, so that the progress bar moves.
    pub fn launch_rows(&self, overlaps_transfer: bool) -> usize {
        let on_gpu = if overlaps_transfer { 1 << 20 } else { 1 << 24 };
        if self.device.is_gpu() { on_gpu } else { 1 << 14 }
    }

    /// Queues the absorption of a batch of rows. The buffers are the input and the output.
    pub fn hash(&mut self, hasher: &Hasher, rows: &Rows, buffers: [&mut Buffer; 2]) -> Result<Fence> {
        let function = hasher.hash.function();
        let per_row = function.permutations(rows.absorbed + rows.words) - function.permutations(rows.absorbed);
        let work = |stream: Option<&dyn Stream>| hasher.queue(stream, rows, buffers);
        self.push(|usage| &mut usage.hash_seconds, rows.count as u64 * per_row, work)
    }
}
