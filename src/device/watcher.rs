//! A [`Watcher`] sees every allocation, transfer, launch and wait of a [`Device`](crate::Device), and may refuse it.
//!
//! This is how memory limits are enforced, how transfers are counted, and how tests inject faults. The CPU has none of
//! those calls.

use crate::error::{Error, NO_DEVICE_MEMORY, Result};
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
    /// Called when an allocation that was allowed has been freed.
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
                        "{NO_DEVICE_MEMORY}: {bytes} bytes are asked for, and {live} of the limit of {} are taken",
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

/// Tells the watcher when an allocation of this many bytes is freed.
pub struct Lease(Arc<dyn Watcher>, u64);

impl Lease {
    pub fn new(watcher: &Arc<dyn Watcher>, bytes: u64) -> Result<Self> {
        watcher.allow(Call::Allocate(bytes)).map(|()| Self(watcher.clone(), bytes))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.freed(self.1);
    }
}
