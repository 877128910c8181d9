//! The state of asynchronous copies that have started but not completed, and of the `mbarrier`s that track them.

use crate::emu::lanes::{LANES, lanes_of};

/// One thread's copy from global to shared memory. Both addresses have been checked.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: u64,
    pub from: u64,
    /// The number of bytes to write.
    pub bytes: u64,
    /// The number of bytes to read from the source. The rest of the destination is filled with zeros.
    pub filled: u64,
}

/// A warp's `cp.async` copies that have not completed.
#[derive(Clone, Default)]
pub struct Copies {
    /// Each copy, after the lane that started it and the number of its group.
    pub pending: Vec<(usize, u64, Transfer)>,
    /// The number of groups that each lane has committed, which is also the number of its current group.
    pub committed: [u64; LANES],
}

impl Copies {
    /// Closes the current group of each lane in `active`.
    pub fn commit(&mut self, active: u32) {
        lanes_of(active).for_each(|lane| self.committed[lane] += 1);
    }
}

/// One `mbarrier`. A phase completes when no arrivals and no bytes are left.
#[derive(Clone, Default)]
pub struct MbarrierState {
    pub arrivals_per_phase: u32,
    pub arrivals_left: u32,
    pub bytes_left: i64,
    /// The number of completed phases.
    pub phase: u32,
    /// The bulk copies that report to this `mbarrier` and have not completed.
    pub pending: Vec<Transfer>,
}

impl MbarrierState {
    pub fn advance_if_complete(&mut self) {
        if self.arrivals_left == 0 && self.bytes_left == 0 {
            (self.phase, self.arrivals_left) = (self.phase.wrapping_add(1), self.arrivals_per_phase);
        }
    }
}

/// Detects a block that does nothing but poll `mbarrier`s whose phase never completes.
#[derive(Clone, Default)]
pub struct Polls {
    /// The number of consecutive failed tests that each came less than 32 steps after the one before.
    count: u32,
    last_step: u64,
}

impl Polls {
    /// Records a failed test at `step`. Returns true once the block has done nothing but poll for 2^20 tests.
    pub fn futile(&mut self, step: u64) -> bool {
        *self = Self { count: if step - self.last_step < 32 { self.count + 1 } else { 0 }, last_step: step };
        self.count > 1 << 20
    }
}
