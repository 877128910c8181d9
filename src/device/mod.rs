//! What a launch plan needs of a device. A GPU and the emulator both offer it, and a plan cannot tell them apart.

pub mod buffer;
#[cfg(gpu)]
#[allow(unsafe_code, reason = "this is the driver boundary")]
mod cuda;
mod emulated;
pub mod handle;
mod host;
mod launch;
mod loader;
mod modules;
mod watched;

pub use crate::emu::{Counters, Geometry, Limits};
pub use buffer::Storage;
pub use emulated::{Emulator, STEP_LIMIT};
pub use host::{available_host_memory, processor, reserve_host_memory};
pub use launch::{Launch, LaunchSpec, Parameter};
pub use loader::Loader;
pub use modules::Modules;
#[cfg(test)]
pub use watched::Call;
pub use watched::{Meter, Watcher};

use crate::error::{Error, Result};
use crate::ptx::Source;
use std::any::Any;

pub trait Backend: Send + Sync {
    fn name(&self) -> &str;
    fn limits(&self) -> &Limits;
    /// The emulator's running totals. A GPU has none.
    fn counters(&self) -> Option<&Counters>;
    fn free_memory(&self) -> Result<u64>;
    /// The part of that which a plan may count on, in many allocations.
    fn usable_memory(&self) -> Result<u64>;
    /// A buffer whose contents are undefined.
    fn allocate(&self, bytes: u64) -> Result<RawBuffer>;
    /// The kernel `entry` of a linked module.
    fn load(&self, module: &Source, entry: &str) -> Result<Kernel>;
    fn stream(&self) -> Result<Box<dyn Stream + '_>>;

    /// Whether its time is the emulator's and its memory the host's.
    fn is_emulated(&self) -> bool {
        self.counters().is_some()
    }
}

/// A queue of work on one device. A fault may be reported by any later call.
pub trait Stream {
    /// Returns when the bytes have been taken.
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()>;
    /// Returns when the bytes, and so all earlier work, are there.
    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()>;
    /// Copies between two places, each a buffer and an offset, that do not overlap.
    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()>;
    /// Readies `times` launches in a row, so that starting them costs the host as little as it can.
    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>>;
    /// Marks this point of the queue.
    fn record(&self) -> Result<Event>;
    /// Waits for `end`, and returns the seconds since `start`.
    fn elapsed(&self, start: &Event, end: &Event) -> Result<f64>;

    fn launch(&self, launch: &Launch) -> Result<()> {
        self.prepare(launch, 1)?()
    }

    /// Makes launches one after another, and returns the sum of their times in seconds.
    fn time_each(&self, launches: &[Launch]) -> Result<f64> {
        let prepared = launches.iter().map(|launch| self.prepare(launch, 1)).collect::<Result<Vec<_>>>()?;
        let spans = prepared.iter().map(|work| Ok((self.record()?, work().and_then(|()| self.record())?)));
        spans.collect::<Result<Vec<_>>>()?.iter().map(|(start, end)| self.elapsed(start, end)).sum()
    }

    /// The seconds that the device takes over what `work` queues.
    fn time(&self, work: &dyn Fn() -> Result<()>) -> Result<f64> {
        let start = self.record()?;
        work()?;
        self.elapsed(&start, &self.record()?)
    }
}

/// Queues some work each time that it is called.
pub type Work<'a> = Box<dyn Fn() -> Result<()> + 'a>;

/// A back end's own state behind a buffer, kernel or event.
struct Handle(Box<dyn Any + Send + Sync>);

impl Handle {
    fn new(state: impl Any + Send + Sync) -> Self {
        Self(Box::new(state))
    }

    fn get<T: Any>(&self) -> Result<&T> {
        self.0
            .downcast_ref()
            .ok_or_else(|| Error::Resource("a buffer, kernel or event belongs to another back end".into()))
    }
}

/// Device memory, freed when dropped.
pub struct RawBuffer {
    address: u64,
    bytes: u64,
    handle: Handle,
    /// Each tells a watcher when the buffer has gone.
    leases: Vec<Handle>,
}

impl RawBuffer {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// The address of a part of it.
    fn address_of(&self, offset: u64, bytes: u64) -> Result<u64> {
        if offset.checked_add(bytes).is_none_or(|end| end > self.bytes) {
            return Err(Error::Resource(format!(
                "{bytes} bytes at offset {offset} do not fit a buffer of {}",
                self.bytes
            )));
        }
        Ok(self.address + offset)
    }
}

pub struct Kernel(Handle);

pub struct Event(Handle);

/// A new buffer that holds `bytes`.
pub fn upload_new(device: &dyn Backend, bytes: &[u8]) -> Result<RawBuffer> {
    let buffer = device.allocate(bytes.len() as u64)?;
    device.stream()?.upload(&buffer, 0, bytes)?;
    Ok(buffer)
}

/// Runs `launch`, and returns the words that `result` then holds.
pub fn run_and_read(device: &dyn Backend, launch: &Launch, result: &RawBuffer) -> Result<Vec<u64>> {
    let (stream, mut words) = (device.stream()?, vec![0; result.bytes as usize / 8]);
    stream.launch(launch)?;
    stream.download(result, 0, bytemuck::cast_slice_mut(&mut words)).map(|()| words)
}

/// Does each device's part on a thread of its own. It waits for all, and gives their results or the first fault.
pub fn side_by_side<P: Send, T: Send>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut parts = Vec::from_iter(parts);
    if parts.len() == 1 {
        return Ok(vec![work(parts.remove(0))?]);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = parts.into_iter().map(|part| scope.spawn(|| work(part))).collect();
        // They may hand work to rayon. If all of rayon's threads waited here, none would do it.
        while let Some(turn) = rayon::yield_now().filter(|_| !threads.iter().all(|own| own.is_finished())) {
            if turn == rayon::Yield::Idle {
                std::thread::sleep(std::time::Duration::from_micros(100));
            }
        }
        threads.into_iter().map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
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

/// How many GPUs there are, or why there is no usable one.
pub fn gpu_count() -> Result<u32> {
    cfg_select! {
        gpu => cuda::count(),
        _ => Err(Error::Resource("this build has no GPU back end, which needs Linux and the `cuda` feature".into())),
    }
}

/// The newest CUDA that the driver supports, such as `13.0`.
pub fn driver_version() -> Result<String> {
    cfg_select! {
        gpu => cuda::version("the NVIDIA driver").map(|(major, minor)| format!("{major}.{minor}")),
        _ => gpu_count().map(|_| unreachable!("this build counts no GPU")),
    }
}

/// Opens a GPU, as if it had no more than `shared_limit` bytes of shared memory for a block.
pub fn open_gpu(id: u32, shared_limit: u64) -> Result<Box<dyn Backend>> {
    open_context(id, shared_limit, true)
}

/// Opens each. A card that is named again gets a further context, with its own memory and kernels.
pub fn open_gpus(ids: &[u32], shared_limit: u64) -> Result<Vec<Box<dyn Backend>>> {
    ids.iter().enumerate().map(|(place, id)| open_context(*id, shared_limit, !ids[..place].contains(id))).collect()
}

fn open_context(id: u32, shared_limit: u64, is_primary: bool) -> Result<Box<dyn Backend>> {
    cfg_select! {
        gpu => Ok(Box::new(cuda::Gpu::open(id, shared_limit, is_primary)?)),
        _ => {
            let _ = (id, shared_limit, is_primary);
            gpu_count().map(|_| unreachable!("this build counts no GPU"))
        }
    }
}
