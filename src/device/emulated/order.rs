//! Checks that streams and events put all the uses of a piece of memory in order.
//!
//! The emulator does each piece of work at once, so a missing wait would never change its results, as it may a GPU's.
//! So work counts as *pending* until the host has waited for it. A new piece of work must come after all the pending
//! work that conflicts with it: on the same stream, or on a stream that it has waited for, however indirectly.

use crate::device::{RawBuffer, Region};
use crate::error::{Error, Result};
use std::collections::BTreeMap;

/// A vector clock. For each stream, it gives the number of the last piece of work that is known to come earlier.
pub type Clock = BTreeMap<u64, u64>;

struct Pending {
    region: Region,
    what: &'static str,
    stream: u64,
    number: u64,
}

impl Pending {
    fn is_before(&self, clock: &Clock) -> bool {
        clock.get(&self.stream).is_some_and(|&known| self.number <= known)
    }
}

#[derive(Default)]
pub struct Order {
    pending: Vec<Pending>,
    /// The last number that was given to a stream or to a piece of work.
    count: u64,
}

fn whole(buffer: &RawBuffer) -> Region {
    Region { addresses: buffer.address..buffer.address + buffer.bytes, is_written: true }
}

impl Order {
    pub fn next_number(&mut self) -> u64 {
        self.count += 1;
        self.count
    }

    fn check(&self, what: &str, region: &Region, clock: &Clock) -> Result<()> {
        let is_unordered = |other: &&Pending| other.region.conflicts_with(region) && !other.is_before(clock);
        let Some(other) = self.pending.iter().find(is_unordered) else { return Ok(()) };
        let verb = |region: &Region| if region.is_written { "write" } else { "read" };
        Err(Error::Check(format!(
            "a wait is missing: {what} would {} the memory at {:#X}, which {} that was queued elsewhere may still {}",
            verb(region),
            region.addresses.start.max(other.region.addresses.start),
            other.what,
            verb(&other.region)
        )))
    }

    /// Checks a piece of work that uses `regions`, and adds it to a stream whose clock is `clock`.
    pub fn add(&mut self, what: &'static str, regions: &[Region], stream: u64, clock: &mut Clock) -> Result<()> {
        regions.iter().try_for_each(|region| self.check(what, region, clock))?;
        let number = self.next_number();
        self.pending.retain(|other| other.stream != stream || !regions.contains(&other.region));
        self.pending.extend(regions.iter().map(|region| Pending { region: region.clone(), what, stream, number }));
        clock.retain(|known, _| self.pending.iter().any(|other| other.stream == *known));
        clock.insert(stream, number);
        Ok(())
    }

    /// Checks that no pending work uses a pinned buffer.
    pub fn check_host(&self, pinned: &RawBuffer) -> Result<()> {
        self.check("the host", &whole(pinned), &Clock::new())
    }

    /// Whether none of the work that comes before `clock` is pending.
    pub fn is_done(&self, clock: &Clock) -> bool {
        !self.pending.iter().any(|work| work.is_before(clock))
    }

    /// Notes that the host has waited for all the work that comes before `clock`.
    pub fn finish(&mut self, clock: &Clock) {
        self.pending.retain(|work| !work.is_before(clock));
    }

    /// Forgets the work on whatever had a new buffer's addresses before. Freeing a GPU's memory waits for that work.
    pub fn forget(&mut self, buffer: &RawBuffer) {
        self.pending.retain(|work| !work.region.conflicts_with(&whole(buffer)));
    }
}
