//! Notices threads that wait in a loop, and proves it when they would wait for ever.
//!
//! A *poll* is a [contact](crate::emu::contacts) that changes nothing, such as a volatile load or a failed
//! compare-and-swap, or a failed test of an `mbarrier`. A poll is *futile* if the same lanes have lately made it with
//! the same result. A futile poll ends the warp's turn, and once every path has had a turn, it ends the cluster's.
//!
//! That much only chooses a schedule. A deadlock is claimed only when the whole state of the cluster has repeated. A
//! loop that counts its attempts or reads the clock never repeats, so it is left to the step limit.

use super::cluster::Cluster;
use crate::emu::fault::{Fault, FaultKind, Problem, Stepped};
use crate::emu::{domain::Domain, grid::Grid};
use rustc_hash::{FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};

/// A step counts as this many towards the step limit if it is spent waiting for an `mbarrier`, or waiting while some
/// blocks cannot start. Any other loop over flags may be doing work.
pub const WAITING_WEIGHT: u64 = 16;

/// The most different polls that are remembered.
const MAX_SEEN: usize = 4096;

/// One poll of the current warp.
#[derive(Clone, Copy)]
pub struct Poll {
    /// The index of the operation.
    pub at: usize,
    pub lane: usize,
    /// A hash of the lanes, their operands and their results.
    pub digest: u64,
    pub source: Polled,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Polled {
    /// Global memory, at this address in the first lane.
    Global(u64),
    /// Any memory that only this cluster can change.
    Private,
    Mbarrier,
}

/// A contact after which a barrier may have opened.
#[derive(Clone, Copy)]
pub enum Signal {
    /// A poll by this warp that gave a new result.
    Seen(usize, Poll),
    /// A change of the memory at this address.
    Sent(u64),
}

/// The state of a cluster at one futile poll.
#[derive(Clone, Copy)]
struct Snapshot {
    poll: u64,
    state: u64,
    /// How many more times the state is compared with this one. Each comparison reads all the registers.
    tries: u32,
}

/// What a cluster has polled since it last made progress.
#[derive(Clone, Default)]
pub struct Polls {
    seen: FxHashSet<u64>,
    /// The number of times that the record has started again.
    restarts: u64,
    /// The bytes that the cluster had written to global memory, and its steps, when the record started.
    stored: u64,
    first_step: u64,
    last_step: u64,
    /// The number of futile polls in all, and since the cluster's turn last ended for them.
    futile: u64,
    in_sweep: usize,
    watches_global: bool,
    has_swept: bool,
    snapshot: Option<Snapshot>,
    is_stuck: bool,
    /// The warp that made the last futile poll, and that poll.
    last: Option<(usize, Poll)>,
    /// The last contact with global memory, if it may have ended a wait.
    pub(super) signal: Option<Signal>,
}

impl<D: Domain> Cluster<'_, D> {
    /// Records that the cluster has done something that may end a wait.
    pub(super) fn note_progress(&mut self) {
        let (mut seen, restarts) = (std::mem::take(&mut self.polls.seen), self.polls.restarts + 1);
        seen.clear();
        let (stored, first_step, last_step) = (self.stored, self.steps, self.steps);
        self.polls = Polls { seen, restarts, stored, first_step, last_step, ..Polls::default() };
    }

    /// A number that grows whenever the cluster does anything but wait.
    pub fn progress(&self) -> u64 {
        self.stored + self.polls.restarts
    }

    /// Withdraws the evidence of a deadlock, because something outside the cluster's state may have changed.
    pub fn reconsider(&mut self) {
        (self.polls.snapshot, self.polls.is_stuck, self.polls.futile) = (None, false, 0);
    }

    /// Whether the threads have all had a turn since the last call, and only wait for global memory to change.
    #[inline(always)]
    pub fn has_waited(&mut self) -> bool {
        std::mem::take(&mut self.polls.has_swept)
    }

    /// Whether the cluster is certain to wait until another one writes to global memory.
    pub fn is_stuck(&self) -> bool {
        self.polls.is_stuck
    }

    /// The address in global memory that the cluster has last polled, if it may be waiting there.
    pub(super) fn watched(&self) -> Option<u64> {
        let seen = if let Some(Signal::Seen(_, poll)) = self.polls.signal { Some(poll) } else { None };
        if let Polled::Global(address) = seen.or(self.polls.last.map(|(_, poll)| poll))?.source {
            Some(address)
        } else {
            None
        }
    }

    /// Whether the last contact has probably opened a barrier, given that these `lanes` of the current warp are about
    /// to make the contact `at` with `address`, and that other clusters poll the address `watched`.
    pub(super) fn has_passed(&mut self, (at, lanes): (usize, u32), address: u64, watched: Option<u64>) -> bool {
        match self.polls.signal.take() {
            Some(Signal::Seen(warp, poll)) => warp == self.current && lanes >> poll.lane & 1 == 1 && poll.at != at,
            Some(Signal::Sent(changed)) => Some(changed) == watched && changed != address,
            None => false,
        }
    }

    /// The number of futile polls since the cluster last made progress.
    pub(super) fn futile_polls(&self) -> u64 {
        self.polls.futile
    }

    /// A fault at the last futile poll, or else at the operation that the current warp has reached.
    pub fn fault_in_wait(&self, kind: FaultKind, message: String) -> Box<Fault> {
        let running = || {
            let mut warps = self.warps.iter().enumerate().cycle().skip(self.current).take(self.warps.len());
            warps.find_map(|(index, warp)| warp.paths.first().map(|path| (index, path.at, path.first_lane())))
        };
        let polling = self.polls.last.map(|(warp, poll)| (warp, poll.at, poll.lane));
        let (warp, at, lane) = polling.or_else(running).unwrap_or_default();
        self.fault(Problem { kind, lane, message }, warp, at)
    }

    /// A hash of everything in the cluster that can affect what it does next.
    fn state(&self) -> u64 {
        let mut hasher = FxHasher::default();
        let mut add = |words: &[D::Word]| words.iter().for_each(|&word| hasher.write_u32(D::known(word).unwrap_or(0)));
        add(&self.shared);
        let live = || self.warps.iter().filter(|warp| !warp.paths.is_empty());
        live().flat_map(|warp| warp.rows.iter().chain(&warp.local)).for_each(|row| add(&row.0));
        for warp in live() {
            let copies = warp.copies.each_ref().map(|copies| (copies.pending.len(), copies.committed));
            (&warp.paths, warp.arrived, warp.owe_wait, copies).hash(&mut hasher);
        }
        for state in self.mbarriers.values() {
            (state.arrivals_left, state.bytes_left, state.phase, state.pending.len()).hash(&mut hasher);
        }
        (&self.barriers, self.current).hash(&mut hasher);
        hasher.finish()
    }

    /// Takes a snapshot after 4, 16, 64 and so on futile polls, and compares the state at a few like polls with it.
    fn look_for_cycle(&mut self, poll: u64) {
        let futile = self.polls.futile;
        if let Some(snapshot) = self.polls.snapshot.filter(|snapshot| snapshot.poll == poll && snapshot.tries > 0) {
            self.polls.is_stuck = snapshot.state == self.state();
            self.polls.snapshot = Some(Snapshot { tries: snapshot.tries - 1, ..snapshot });
        }
        if futile >= 4 && futile.is_power_of_two() && futile.ilog2().is_multiple_of(2) {
            self.polls.snapshot = Some(Snapshot { poll, state: self.state(), tries: 4 });
        }
    }

    /// Records a poll that the current warp has just made. Fails if no thread can ever end the wait.
    pub(super) fn poll(&mut self, poll: Poll) -> Stepped {
        // Between two polls of a waiting cluster, each warp does no more than pass a barrier.
        let has_worked = self.steps - self.polls.last_step > 256 + 32 * self.warps.len() as u64;
        if has_worked || self.stored != self.polls.stored || self.polls.seen.len() == MAX_SEEN {
            self.note_progress();
        }
        let mut hasher = FxHasher::default();
        (self.current, poll.at, poll.digest).hash(&mut hasher);
        let (polls, digest) = (&mut self.polls, hasher.finish());
        (polls.last_step, polls.watches_global) =
            (self.steps, polls.watches_global || matches!(poll.source, Polled::Global(_)));
        let is_new = polls.seen.insert(digest) && poll.source != Polled::Mbarrier;
        if let Polled::Global(_) = poll.source {
            polls.signal = is_new.then_some(Signal::Seen(self.current, poll));
        }
        if is_new {
            return Ok(());
        }

        self.turn_end = 0;
        (polls.futile, polls.in_sweep, polls.last) = (polls.futile + 1, polls.in_sweep + 1, Some((self.current, poll)));
        if !polls.is_stuck {
            self.look_for_cycle(digest);
        }
        let waited = self.steps - self.polls.first_step;
        if self.polls.watches_global {
            let runnable = self.warps.iter().flat_map(|warp| &warp.paths).filter(|path| !path.is_waiting());
            if runnable.take(self.polls.in_sweep + 1).count() <= self.polls.in_sweep {
                (self.polls.has_swept, self.polls.in_sweep) = (true, 0);
            }
        } else if self.polls.is_stuck && poll.source == Polled::Mbarrier {
            return FaultKind::Deadlock.at(poll.lane, "deadlock: no thread will complete this mbarrier's phase".into());
        } else if self.polls.is_stuck {
            return FaultKind::Deadlock.at(poll.lane, NO_WRITER.into());
        } else if poll.source == Polled::Mbarrier && waited > self.grid.step_limit / WAITING_WEIGHT {
            return FaultKind::StepLimit.at(poll.lane, still_waiting(waited));
        }
        Ok(())
    }
}

/// The message for a wait on memory that is certain never to end.
pub const NO_WRITER: &str = "deadlock: this thread waits for a write that no thread will make";

/// The message for a wait that has not been proved endless.
pub fn still_waiting(steps: u64) -> String {
    format!(
        "every thread has only waited for the last {steps} steps; is there a deadlock? a higher step limit allows more"
    )
}

impl Grid {
    /// Says why some blocks have not started.
    pub(super) fn residency(&self) -> String {
        let (resident, blocks) = (self.placement.resident, self.geometry.blocks());
        format!(
            "the card holds at most {resident} of this grid's {blocks} blocks at once, and no other starts until one of those ends"
        )
    }

    /// The message for a launch whose resident clusters are all stuck. `is_crowded` says that others have not started.
    pub fn deadlock(&self, is_crowded: bool) -> String {
        if is_crowded {
            format!("deadlock: every resident block waits for another, but {}", self.residency())
        } else {
            NO_WRITER.to_owned()
        }
    }
}
