//! The interface that the GPU and the emulator both implement. Code that launches kernels cannot tell the two apart.
//!
//! It is as raw as CUDA's: nothing orders two streams unless the caller does. The research tools use it directly, and
//! the library's operations go through a [`Queue`](super::Queue).

use super::launch::Launch;
use super::resource::{Kernel, ModuleVariable, RawBuffer};
use crate::emu::tensor_map::{self, TensorMap};
use crate::emu::{Counters, Limits};
use crate::error::{Error, NO_DEVICE_MEMORY, Result};
use crate::ptx::Source;
use std::any::Any;
use std::sync::Arc;

/// Something that runs PTX: a GPU or the emulator.
pub trait Backend: Any + Send + Sync {
    fn name(&self) -> &str;
    fn limits(&self) -> &Limits;
    fn free_memory(&self) -> Result<u64>;
    /// The free memory that can really be allocated in many pieces, after the driver's overhead.
    fn usable_memory(&self) -> Result<u64>;
    /// Allocates a buffer, whose contents are undefined.
    fn allocate(&self, bytes: u64) -> Result<RawBuffer>;
    /// Allocates page-locked host memory, which a stream can copy to and from while the host goes on.
    fn allocate_pinned(&self, bytes: u64) -> Result<RawBuffer>;
    /// Parses a linked module.
    fn module(&self, source: &Source) -> Result<Box<dyn Module>>;
    /// The variables of the module that `kernel` was loaded from.
    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>>;
    /// The bytes that stand for `map` on this device. It must have passed [`TensorMap::check`].
    fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]>;
    fn stream(&self) -> Result<Box<dyn Stream>>;

    /// The emulator's progress counters. A GPU has none.
    fn counters(&self) -> Option<&Counters> {
        None
    }

    /// Announces that the host is about to use a pinned buffer. The emulator refuses if a stream may still be using it.
    fn host_uses(&self, _pinned: &RawBuffer) -> Result<()> {
        Ok(())
    }

    /// Compiles a linked module, and returns its kernel `entry`.
    fn load(&self, module: &Source, entry: &str) -> Result<Kernel> {
        self.module(module)?.kernel(entry)
    }

    /// Whether this is the emulator, whose times say nothing about a GPU and whose memory is the host's.
    fn is_emulated(&self) -> bool {
        self.counters().is_some()
    }
}

/// One instance of a module on a device. It is compiled once, and its kernels share one copy of its variables.
pub trait Module: Send {
    fn kernel(&mut self, entry: &str) -> Result<Kernel>;

    /// Compiles the module now, in a way that does not hold up other threads that compile. This skips the checks of
    /// [`Self::kernel`], so a mistake in the text gets only the driver's message.
    fn compile_concurrently(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A queue of work on one device. A fault may be reported by any later call.
pub trait Stream: Any + Send + Sync {
    /// Copies `bytes` to the device. It waits for all earlier work and for the copy.
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()>;
    /// Copies from the device into `bytes`. It waits for all earlier work and for the copy.
    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()>;
    /// Queues a copy. Each end is a buffer and a byte offset. The two must not overlap, and at most one is pinned.
    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()>;
    /// Queues the clearing of `bytes` bytes of device memory.
    fn zero(&self, to: &RawBuffer, offset: u64, bytes: u64) -> Result<()>;
    /// Prepares `times` launches in a row, so that queueing them later costs the host as little as possible.
    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>>;
    /// Records an event at this point of the queue. One that is not timed costs the device less.
    fn record(&self, is_timed: bool) -> Result<Arc<dyn RawEvent>>;
    /// Makes later work on this stream wait for an event of the same device. The host does not wait.
    fn wait_for(&self, event: &dyn RawEvent) -> Result<()>;

    fn launch(&self, launch: &Launch) -> Result<()> {
        self.prepare(launch, 1)?()
    }

    /// Runs the launches in order, and returns the sum of their times in seconds.
    fn time_each(&self, launches: &[Launch]) -> Result<f64> {
        let prepared = launches.iter().map(|launch| self.prepare(launch, 1)).collect::<Result<Vec<_>>>()?;
        let spans = prepared.iter().map(|work| Ok((self.record(true)?, work().and_then(|()| self.record(true))?)));
        spans.collect::<Result<Vec<_>>>()?.iter().map(|(start, end)| end.seconds_since(&**start)).sum()
    }

    /// Calls `work`, and returns the seconds that the device needs for what it queued.
    fn time(&self, work: &dyn Fn() -> Result<()>) -> Result<f64> {
        let start = self.record(true)?;
        work()?;
        self.record(true)?.seconds_since(&*start)
    }
}

/// Prepared launches. Each call queues them again.
pub type Work<'a> = Box<dyn Fn() -> Result<()> + 'a>;

/// A point in a stream's queue, from [`Stream::record`].
pub trait RawEvent: Any + Send + Sync {
    /// Waits until the stream has passed the point.
    fn wait(&self) -> Result<()>;
    fn is_done(&self) -> Result<bool>;
    /// Waits, and returns the seconds since `start`. Both events must be timed.
    fn seconds_since(&self, start: &dyn RawEvent) -> Result<f64>;
}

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
    require_fit(device.name(), bytes, device.free_memory()?)
}

/// Refuses a job that needs more than the `free` bytes of the device with this name.
pub(super) fn require_fit(device: &str, bytes: u64, free: u64) -> Result<()> {
    if bytes > free {
        let [bytes, free] = [bytes, free].map(indicatif::BinaryBytes);
        return Err(Error::Resource(format!(
            "{NO_DEVICE_MEMORY}: the job needs {bytes}, and {device} has {free} free"
        )));
    }
    Ok(())
}
