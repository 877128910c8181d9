//! Decides what a pair of conflicting accesses amounts to, and words the finding.

use super::Races;
use super::stamp::{STRONG, STRONG_IN_BLOCK, STRONG_IN_CLUSTER, Stamp, VOLATILE};
use crate::emu::Access;
use crate::emu::program::Action;
use crate::lab::sanitize::causes::{Cause, Findings, Witness};
use crate::lab::sanitize::finding::Kind;

impl Races<'_> {
    fn action(&self, stamp: Stamp) -> Action {
        self.history.launch.grid.program.operations[stamp.at()].action
    }

    pub(super) fn witness(&self, stamp: Stamp) -> Witness {
        let does = match (self.action(stamp), stamp.writes()) {
            (Action::CopyAsync { .. } | Action::CopyBulk { .. }, true) => "starts a copy to it",
            (Action::CopyAsync { .. } | Action::CopyBulk { .. }, false) => "starts a copy from it",
            (Action::Atomic { .. }, _) => "changes it atomically",
            (_, true) => "writes it",
            (_, false) => "reads it",
        };
        Witness { cluster: stamp.cluster().into(), thread: stamp.thread(), at: stamp.at(), does }
    }

    /// The kind of finding for the accesses `old` and `new`, and what it says about their memory. It is `None` if PTX
    /// allows the pair after all.
    fn judge(&self, access: &Access, old: Stamp, new: Stamp) -> Option<(Kind, &'static str)> {
        let is_bulk = |stamp| matches!(self.action(stamp), Action::CopyBulk { .. });
        let is_ordered = self.outlook(new.thread(), new.at()).is_after(old);
        let (either, are_strong) = (old.class() | new.class(), old.class() & STRONG != 0 && new.class() & STRONG != 0);
        Some(if is_ordered && is_bulk(new) {
            let why = "is used by an ordinary access and then by a bulk copy, with no `fence.proxy.async` in between";
            (!is_bulk(old)).then_some((if old.writes() { Kind::ProxyFence } else { Kind::ProxyFenceAfterRead }, why))?
        } else if is_ordered {
            (Kind::NonCoherent, "is written in this launch, so `ld.global.nc` or `ldu` may read an old value from it")
        } else if are_strong && either & STRONG_IN_BLOCK != 0 && !old.is_in_block_of(new) {
            (Kind::Race, "is used by two blocks, but the scope of an access covers only its own block")
        } else if are_strong && either & STRONG_IN_CLUSTER != 0 && old.cluster() != new.cluster() {
            (Kind::Race, "is used by two clusters, but the scope of an access covers only its own cluster")
        } else if are_strong {
            let why = "is used through `volatile` with no synchronisation in between, so either access may come first";
            (either & VOLATILE != 0).then_some((Kind::Volatile, why))?
        } else if old.class() & STRONG != 0
            && old.writes()
            && self.flags.observed.get(&access.at).is_some_and(|&read| self.history.depends_on_read(new.at(), read))
        {
            // A strong write that has been observed is complete, even without a fence. This lets the last block to
            // increment a counter reset it.
            return None;
        } else if self.order.outlook(new.thread()).is_after(old) {
            (Kind::Race, "is guarded by a flag, but the second thread uses it whatever value it read from the flag")
        } else if old.cluster() != new.cluster() && self.history.depends_on_flag(new.at()) {
            let why = "is used by two blocks; a flag orders them only with a release or a fence before its write, \
                       and an acquire or a fence after its read, all of `.gpu` scope";
            (Kind::Race, why)
        } else if old.agent() == old.thread() {
            (Kind::Race, "is used by two threads, with no synchronisation in between")
        } else {
            (Kind::Race, "may still be part of a copy, for which the second thread has not waited")
        })
    }

    /// Adds a finding or a warning for each earlier access that the shadow memory has found to conflict with `new`.
    #[cold]
    pub(super) fn report(&mut self, access: &Access, new: Stamp, findings: &mut Findings) {
        let rivals = self.outcome.rivals.iter().map(|&old| (old, self.judge(access, old, new)));
        let same_value =
            (Kind::SameValue, "is written by two threads with no synchronisation in between, but with one value");
        for (old, verdict) in rivals.chain(self.outcome.repeated.iter().map(|&old| (old, Some(same_value)))) {
            let Some((kind, why)) = verdict else { continue };
            let launch = self.history.launch;
            // A barrier or a fence between the two accesses could mend these. The others are about how the memory is
            // used.
            let is_between = matches!(kind, Kind::Race | Kind::ProxyFence);
            let cause = if is_between { Cause::Between(access.at) } else { Cause::Memory(access.at) };
            let witnesses = [old, new].map(|stamp| self.witness(stamp));
            findings.add(kind, cause, &witnesses, || format!("{} {why}", launch.describe(access.at)));
            if !kind.is_warning() {
                findings.note_race(access.at);
            }
        }
        self.outcome.rivals.clear();
        self.outcome.repeated.clear();
    }

    /// Checks an access to global memory that no `griddepcontrol.wait` precedes.
    #[cold]
    pub(super) fn check_early(&self, access: &Access, stamp: Stamp, findings: &mut Findings) {
        if stamp.writes() || self.history.may_be_in_use(access) {
            findings.add(Kind::EarlyAccess, Cause::Kernel, &[self.witness(stamp)], || {
                let place = self.history.launch.describe(access.at);
                let advice = if stamp.writes() { "" } else { "; pass a buffer as `const:` if no kernel writes it" };
                format!(
                    "{place} is used before `griddepcontrol.wait`, while the previous launch may be running{advice}"
                )
            });
        }
    }
}
