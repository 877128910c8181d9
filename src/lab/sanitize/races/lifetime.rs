//! Checks that a block's shared memory exists for as long as something outside the block uses it.
//!
//! Another block of the cluster may use it only once it knows that the block has started, and only if the block cannot
//! exit first. A bulk copy from it must have been read before the block exits. A barrier of the cluster at each end is
//! the usual way:
//!
//! ```text
//! barrier.cluster.arrive; barrier.cluster.wait;    // without this, the other block may not have started
//! ld.shared::cluster.u32 x, [remote];
//! barrier.cluster.arrive; barrier.cluster.wait;    // without this, it may have exited
//! ```

use super::Races;
use super::clocks::Knowledge;
use super::stamp::Stamp;
use crate::emu::{Access, LANES, Location, Touch, View, Words};
use crate::lab::sanitize::causes::{Cause, Findings, Witness};
use crate::lab::sanitize::finding::Kind;
use std::collections::BTreeMap;

/// The uses of one block's shared memory from outside the block.
#[derive(Clone, Default)]
pub struct Visits {
    /// The latest access of each agent.
    latest: BTreeMap<usize, (Stamp, Location)>,
    /// What the threads of the block that have exited knew.
    at_exit: Knowledge,
}

impl Races<'_> {
    /// Records an access to shared memory, if it does not come from a thread of the block that has the memory.
    pub(super) fn visit(&mut self, &Access { at, touch, .. }: &Access, stamp: Stamp, findings: &mut Findings) {
        let launch = self.history.launch;
        let (rank, _) = launch.grid.placement.split(at.address);
        if rank == stamp.rank() && touch != Touch::CopyFrom {
            return;
        }
        self.visits[rank].latest.insert(stamp.agent(), (stamp, at));
        let warps = launch.grid.placement.warps_of(rank);
        if rank != stamp.rank() && !self.order.has_met(stamp.thread(), warps.start * LANES..warps.end * LANES) {
            let why = "is used before that block is known to have started; wait at the cluster's barrier first";
            findings
                .add(Kind::Lifetime, Cause::Lines, &[self.witness(stamp)], || format!("{} {why}", launch.describe(at)));
        }
    }

    /// Records that some lanes have exited. If they were the last of their block, checks the uses of its memory.
    pub(super) fn exit(&mut self, view: &View<Words>, findings: &mut Findings) {
        let rank = view.cluster.rank(view.warp);
        let known = std::mem::take(&mut self.visits[rank].at_exit);
        self.visits[rank].at_exit = self.order.release(view.warp, view.active, known);
        if !view.cluster.has_exited(rank) {
            return;
        }
        let Visits { latest, at_exit } = &self.visits[rank];
        let thread = view.thread(view.active.trailing_zeros() as usize);
        let exits = Witness { cluster: view.cluster.index(), thread, at: view.at, does: "exits" };
        for &(stamp, at) in latest.values().filter(|(stamp, _)| !self.order.outlook_on(&at_exit.all).is_after(*stamp)) {
            findings.add(Kind::Lifetime, Cause::Lines, &[self.witness(stamp), exits], || {
                let advice = if stamp.rank() == rank { "for the copy" } else { "at the cluster's barrier" };
                let place = self.history.launch.describe(at);
                format!("{place} may still be in use when its block exits; wait {advice} before the exit")
            });
        }
    }
}
