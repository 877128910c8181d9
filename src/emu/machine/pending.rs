//! The state of asynchronous copies that have started but not completed, and of the `mbarrier`s that track them.

use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Atomic, Location};

/// Consecutive bytes that a copy moves.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Location,
    pub from: Location,
    /// The number of bytes to write.
    pub bytes: u32,
    /// The number of bytes to read from the source. The rest of the destination is filled with zeros.
    pub filled: u32,
    /// For a reduction, how each element is combined with the destination's, and its size in words.
    pub reduction: Option<(Atomic, u8)>,
}

/// One transfer of a bulk copy, before it has been checked.
#[derive(Clone, Copy)]
pub struct Piece {
    pub lane: usize,
    pub transfer: Transfer,
    /// The low words of the destination's and the source's address, with their tags.
    pub pointers: [u32; 2],
    /// The shared address of the `mbarrier` that counts its bytes.
    pub mbarrier: Option<u64>,
}

/// A transfer that belongs to a thread's group of copies.
#[derive(Clone, Copy)]
pub struct Grouped {
    pub lane: usize,
    /// The number of the group.
    pub group: u64,
    /// The cluster's step count when the copy started.
    pub started: u64,
    pub transfer: Transfer,
}

/// A warp's copies that have not completed, and that its threads commit in groups.
#[derive(Clone, Default)]
pub struct Copies {
    pub pending: Vec<Grouped>,
    /// The number of groups that each lane has committed, which is also the number of its current group.
    pub committed: [u64; LANES],
}

impl Copies {
    /// Adds a transfer to the current group of `lane`.
    pub fn start(&mut self, lane: usize, started: u64, transfer: Transfer) {
        self.pending.push(Grouped { lane, group: self.committed[lane], started, transfer });
    }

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
    /// The arrivals that wait for `cp.async` copies: a warp, a lane, and the step before which the copies started.
    pub after_copies: Vec<(usize, usize, u64)>,
}

impl MbarrierState {
    /// Counts arrivals on behalf of `lane`, and starts the next phase if this one is then complete.
    pub fn count(&mut self, arrivals: u32, lane: usize) -> Stepped {
        let Some(left) = self.arrivals_left.checked_sub(arrivals) else {
            return FaultKind::Illegal.at(lane, "more arrivals than the mbarrier's phase has left".into());
        };
        self.arrivals_left = left;
        if left == 0 && self.bytes_left == 0 {
            (self.phase, self.arrivals_left) = (self.phase.wrapping_add(1), self.arrivals_per_phase);
        }
        Ok(())
    }
}
