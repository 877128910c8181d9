//! Pending.

use crate::emu::lanes::{LANES, lanes_of};

#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    /// How many of the bytes come from the source. The rest are zeros.
    pub filled: u64,
}

/// A warp's `cp.async` copies that have not landed.
#[derive(Clone, Default)]
pub struct Copies {
    /// Each with its lane and the number of its group.
    pub pending: Vec<(usize, u64, Transfer)>,
    /// How many groups each lane has committed.
    pub committed: [u64; LANES],
}

impl Copies {
    pub fn commit(&mut self, active: u32) {
        lanes_of(active).for_each(|lane| self.committed[lane] += 1);
    }
}

#[derive(Clone, Default)]
pub struct MbarrierState {
    pub arrivals_per_phase: u32,
    pub arrivals_left: u32,
    pub bytes_left: i64,
    pub phase: u32,
    pub pending: Vec<Transfer>,
}

impl MbarrierState {
    pub fn advance_if_complete(&mut self) {
        if self.arrivals_left == 0 && self.bytes_left == 0 {
            (self.phase, self.arrivals_left) = (self.phase.wrapping_add(1), self.arrivals_per_phase);
        }
    }
}

/// Tests of `mbarrier`s that have failed one after another, with next to nothing done in between.
#[derive(Clone, Default)]
pub struct Polls {
    count: u32,
    last_step: u64,
}

impl Polls {
    /// Counts a failed test, and returns whether the block has long done nothing else.
    pub fn futile(&mut self, step: u64) -> bool {
        *self = Self { count: if step - self.last_step < 32 { self.count + 1 } else { 0 }, last_step: step };
        self.count > 1 << 20
    }
}
