//! The interface that the GPU and the emulator both implement. Code that launches kernels cannot tell the two apart.

use super::launch::Launch;
use super::resource::{Handle, Kernel, ModuleVariable, RawBuffer};
use crate::emu::tensor_map::{self, TensorMap};
use crate::emu::{Counters, Limits};
use crate::error::{Error, Result};
use crate::ptx::Source;

/// Something that runs PTX: a GPU or the emulator.
pub trait Backend: Send + Sync {
    fn name(&self) -> &str;
    fn limits(&self) -> &Limits;
    /// The emulator's progress counters. A GPU has none.
    fn counters(&self) -> Option<&Counters>;
    fn free_memory(&self) -> Result<u64>;
    /// The free memory that can really be allocated in many pieces, after the driver's overhead.
    fn usable_memory(&self) -> Result<u64>;
    /// Allocates a buffer, whose contents are undefined.
    fn allocate(&self, bytes: u64) -> Result<RawBuffer>;
    /// Compiles a linked module, and returns a kernel for each of `entries`. They share one copy of its variables.
    fn load_together(&self, module: &Source, entries: &[&str]) -> Result<Vec<Kernel>>;
    /// The variables of the module that `kernel` was loaded from.
    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>>;
    /// The bytes that stand for `map` on this device. It must have passed [`TensorMap::check`].
    fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]>;
    fn stream(&self) -> Result<Box<dyn Stream + '_>>;

    /// Compiles a linked module, and returns its kernel `entry`.
    fn load(&self, module: &Source, entry: &str) -> Result<Kernel> {
        Ok(self.load_together(module, &[entry])?.remove(0))
    }

    /// Whether this is the emulator, whose times say nothing about a GPU and whose memory is the host's.
    fn is_emulated(&self) -> bool {
        self.counters().is_some()
    }
}

/// A queue of work on one device. A fault may be reported by any later call.
pub trait Stream {
    /// Copies `bytes` to the device. It returns once they have been read.
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()>;
    /// Copies from the device into `bytes`. It waits for all earlier work and for the copy.
    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()>;
    /// Queues a copy on the device. Each end is a buffer and a byte offset, and the two must not overlap.
    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()>;
    /// Prepares `times` launches in a row, so that queueing them later costs the host as little as possible.
    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>>;
    /// Records an event at this point of the queue.
    fn record(&self) -> Result<Event>;
    /// Waits for `end`, and returns the seconds since `start`.
    fn elapsed(&self, start: &Event, end: &Event) -> Result<f64>;

    fn launch(&self, launch: &Launch) -> Result<()> {
        self.prepare(launch, 1)?()
    }

    /// Runs the launches in order, and returns the sum of their times in seconds.
    fn time_each(&self, launches: &[Launch]) -> Result<f64> {
        let prepared = launches.iter().map(|launch| self.prepare(launch, 1)).collect::<Result<Vec<_>>>()?;
        let spans = prepared.iter().map(|work| Ok((self.record()?, work().and_then(|()| self.record())?)));
        spans.collect::<Result<Vec<_>>>()?.iter().map(|(start, end)| self.elapsed(start, end)).sum()
    }

    /// Calls `work`, and returns the seconds that the device needs for what it queued.
    fn time(&self, work: &dyn Fn() -> Result<()>) -> Result<f64> {
        let start = self.record()?;
        work()?;
        self.elapsed(&start, &self.record()?)
    }
}

/// Prepared launches. Each call queues them again.
pub type Work<'a> = Box<dyn Fn() -> Result<()> + 'a>;

/// A point in a stream's queue, from [`Stream::record`].
pub struct Event(pub(super) Handle);

/// Allocates a buffer and uploads `bytes` into it.
pub fn upload_new(device: &dyn Backend, bytes: &[u8]) -> Result<RawBuffer> {
    let buffer = device.allocate(bytes.len() as u64)?;
    device.stream()?.upload(&buffer, 0, bytes)?;
    Ok(buffer)
}

/// Runs `launch`, and returns the words that `result` then holds.
pub fn run_and_read(device: &dyn Backend, launch: &Launch, result: &RawBuffer) -> Result<Vec<u64>> {
    let stream = device.stream()?;
    let mut words = vec![0; result.bytes as usize / 8];
    stream.launch(launch)?;
    stream.download(result, 0, bytemuck::cast_slice_mut(&mut words)).map(|()| words)
}

/// Refuses a job that needs more memory than `device` has free.
pub fn require_memory(device: &dyn Backend, bytes: u64) -> Result<()> {
    let free = device.free_memory()?;
    if bytes > free {
        let [bytes, free] = [bytes, free].map(indicatif::BinaryBytes);
        return Err(Error::Resource(format!(
            "too little device memory: the job needs {bytes}, and {} has {free} free",
            device.name()
        )));
    }
    Ok(())
}
