//! Keeps the memory of dropped buffers for reuse. A GPU's driver takes up to milliseconds to allocate or to free, and
//! freeing waits for the whole device.
//!
//! Memory keeps its history in the pool, so it may be reused while queued work still uses it: the new owner's work is
//! ordered behind that work.

use super::history::Tracked;
use super::locked;
use crate::error::Result;
use std::collections::VecDeque;
use std::sync::Mutex;

/// The most allocations that a pool keeps.
const MOST_ENTRIES: usize = 256;

/// The oldest allocation is first.
#[derive(Default)]
pub struct Pool(Mutex<VecDeque<Tracked>>);

fn total(entries: &VecDeque<Tracked>) -> u64 {
    entries.iter().map(|memory| memory.raw.bytes).sum()
}

impl Pool {
    /// The bytes that it holds.
    pub fn bytes(&self) -> u64 {
        total(&locked(&self.0))
    }

    /// Takes the oldest allocation of exactly `bytes` bytes. If queued work still uses that one, it is taken only if
    /// the pool has at least `enough` of that size. Until then the caller should allocate another.
    pub fn take(&self, bytes: u64, enough: usize) -> Result<Option<Tracked>> {
        let mut entries = locked(&self.0);
        let mut places = (0..entries.len()).filter(|&place| entries[place].raw.bytes == bytes);
        let Some(oldest) = places.next() else { return Ok(None) };
        let is_taken = 1 + places.count() >= enough || entries[oldest].is_idle()?;
        Ok(is_taken.then(|| entries.remove(oldest)).flatten())
    }

    /// Keeps `memory`, and frees the oldest allocations until the pool holds at most `most_bytes`.
    pub fn put(&self, memory: Tracked, most_bytes: u64) {
        if memory.raw.bytes <= most_bytes {
            locked(&self.0).push_back(memory);
            self.shrink_to(most_bytes);
        }
    }

    /// Frees the oldest allocations until the pool holds at most `most_bytes`.
    pub fn shrink_to(&self, most_bytes: u64) {
        let (mut entries, mut freed) = (locked(&self.0), Vec::new());
        let mut held = total(&entries);
        while let Some(memory) =
            (held > most_bytes || entries.len() > MOST_ENTRIES).then(|| entries.pop_front()).flatten()
        {
            held -= memory.raw.bytes;
            freed.push(memory);
        }
        // Freeing may wait for the device, so it is done without the lock.
        drop(entries);
    }
}
