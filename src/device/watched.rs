//! A back end wrapped in a [`Watcher`], which sees every allocation, transfer and launch, and may refuse it.
//!
//! This is how memory limits are enforced, how transfers are counted, and how tests inject faults.

use super::{Backend, Counters, Event, Handle, Kernel, Launch, Limits, ModuleVariable, RawBuffer, Stream, Work};
use crate::emu::tensor_map::{self, TensorMap};
use crate::error::{Error, Result};
use crate::ptx::Source;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A request to a back end, with its size in bytes if it has one.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Allocate(u64),
    Upload(u64),
    Download(u64),
    Launch,
    Wait,
}

pub trait Watcher: Send + Sync + 'static {
    fn allow(&self, call: Call) -> Result<()>;
    /// Called when an allocation that was allowed has been freed, or has failed.
    fn freed(&self, bytes: u64);
    /// The largest allocation that it would allow now.
    fn room(&self) -> u64;
}

/// A watcher that counts transferred and allocated bytes, and enforces a memory limit.
#[derive(Default)]
pub struct Meter {
    limit: u64,
    live: AtomicU64,
    pub peak: AtomicU64,
    pub uploaded: AtomicU64,
    pub downloaded: AtomicU64,
}

impl Meter {
    pub fn new(limit: u64) -> Self {
        Self { limit, ..Self::default() }
    }
}

impl Watcher for Meter {
    fn allow(&self, call: Call) -> Result<()> {
        match call {
            Call::Allocate(bytes) => {
                let grown = |live: u64| live.checked_add(bytes).filter(|&sum| sum <= self.limit);
                let before = self.live.try_update(Relaxed, Relaxed, grown).map_err(|live| {
                    Error::Resource(format!(
                        "too little device memory: {bytes} bytes are asked for, and {live} of the limit of {} are taken",
                        self.limit
                    ))
                })?;
                self.peak.fetch_max(before + bytes, Relaxed)
            }
            Call::Upload(bytes) => self.uploaded.fetch_add(bytes, Relaxed),
            Call::Download(bytes) => self.downloaded.fetch_add(bytes, Relaxed),
            Call::Launch | Call::Wait => 0,
        };
        Ok(())
    }

    fn freed(&self, bytes: u64) {
        self.live.fetch_sub(bytes, Relaxed);
    }

    fn room(&self) -> u64 {
        self.limit - self.live.load(Relaxed)
    }
}

pub struct Watched {
    pub device: Arc<dyn Backend>,
    pub watcher: Arc<dyn Watcher>,
}

/// Tells the watcher when an allocation of this many bytes is freed.
struct Lease(Arc<dyn Watcher>, u64);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.freed(self.1);
    }
}

impl Backend for Watched {
    fn name(&self) -> &str {
        self.device.name()
    }

    fn limits(&self) -> &Limits {
        self.device.limits()
    }

    fn counters(&self) -> Option<&Counters> {
        self.device.counters()
    }

    fn free_memory(&self) -> Result<u64> {
        Ok(self.device.free_memory()?.min(self.watcher.room()))
    }

    fn usable_memory(&self) -> Result<u64> {
        Ok(self.device.usable_memory()?.min(self.watcher.room()))
    }

    fn allocate(&self, bytes: u64) -> Result<RawBuffer> {
        self.watcher.allow(Call::Allocate(bytes))?;
        let lease = Lease(self.watcher.clone(), bytes);
        let mut buffer = self.device.allocate(bytes)?;
        buffer.leases.push(Handle::new(lease));
        Ok(buffer)
    }

    fn load_together(&self, module: &Source, entries: &[&str]) -> Result<Vec<Kernel>> {
        self.device.load_together(module, entries)
    }

    fn variables(&self, kernel: &Kernel) -> Result<Vec<ModuleVariable>> {
        self.device.variables(kernel)
    }

    fn encode_tensor_map(&self, map: &TensorMap) -> Result<[u8; tensor_map::BYTES]> {
        self.device.encode_tensor_map(map)
    }

    fn stream(&self) -> Result<Box<dyn Stream + '_>> {
        Ok(Box::new(WatchedStream { stream: self.device.stream()?, watcher: &*self.watcher }))
    }
}

struct WatchedStream<'a> {
    stream: Box<dyn Stream + 'a>,
    watcher: &'a dyn Watcher,
}

impl Stream for WatchedStream<'_> {
    fn upload(&self, to: &RawBuffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.watcher.allow(Call::Upload(bytes.len() as u64))?;
        self.stream.upload(to, offset, bytes)
    }

    fn download(&self, from: &RawBuffer, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.watcher.allow(Call::Download(bytes.len() as u64))?;
        self.stream.download(from, offset, bytes)
    }

    fn copy(&self, to: (&RawBuffer, u64), from: (&RawBuffer, u64), bytes: u64) -> Result<()> {
        self.stream.copy(to, from, bytes)
    }

    fn prepare<'a>(&'a self, launch: &'a Launch, times: u32) -> Result<Work<'a>> {
        self.watcher.allow(Call::Launch)?;
        self.stream.prepare(launch, times)
    }

    fn record(&self) -> Result<Event> {
        self.stream.record()
    }

    fn elapsed(&self, start: &Event, end: &Event) -> Result<f64> {
        self.watcher.allow(Call::Wait)?;
        self.stream.elapsed(start, end)
    }
}
