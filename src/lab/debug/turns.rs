//! Chooses the cluster that runs next, when the one that ran has ended or waits for others.

use super::Session;
use crate::emu::{Fault, FaultKind};

/// What the clusters have done since they began to wait.
#[derive(Default)]
pub struct Waits {
    /// The running cluster's progress when its turn began.
    progress: u64,
    /// The number of turns in a row in which a cluster only waited.
    idle_turns: usize,
    /// Whether memory may have changed since the clusters last looked for a deadlock.
    is_stale: bool,
}

impl Waits {
    /// Records that something has happened for which a cluster may be waiting.
    pub fn disturb(&mut self) {
        (self.idle_turns, self.is_stale) = (0, true);
    }
}

impl Session<'_> {
    /// The clusters that have not ended, starting with the one after `index`.
    fn unfinished_after(&self, index: u64) -> impl Iterator<Item = u64> {
        (index + 1..self.grid.placement.count()).chain(0..=index).filter(|other| !self.progress.ended.contains(other))
    }

    /// Records that a cluster has ended. Returns the next one to run, if any is left: the one in focus if it can.
    pub(super) fn after_end(&mut self, index: u64) -> Option<u64> {
        self.progress.ended.insert(index);
        self.progress.waits.disturb();
        if index != self.focus.cluster {
            self.progress.clusters.remove(&index);
            return Some(self.focus.cluster);
        }
        let cluster = self.unfinished_after(index).next()?;
        self.move_focus(super::Focus { cluster, ..self.focus });
        Some(cluster)
    }

    /// Returns the cluster to run while the one with this index waits, or the deadlock if none can ever go on.
    pub(super) fn after_wait(&mut self, index: u64) -> Result<u64, Box<Fault>> {
        let (placement, progress) = (self.grid.placement, &mut self.progress);
        if progress.clusters[&index].progress() == progress.waits.progress {
            progress.waits.idle_turns += 1;
        } else {
            progress.waits.disturb();
        }
        let resident = progress.clusters.len();
        let has_unstarted = ((resident + progress.ended.len()) as u64) < placement.count();
        let has_room = has_unstarted && ((resident * placement.ranks) as u64) < placement.resident;
        if progress.waits.idle_turns >= resident && !has_room {
            progress.waits.idle_turns = 0;
            if std::mem::take(&mut progress.waits.is_stale) {
                progress.clusters.values_mut().for_each(|cluster| cluster.reconsider());
            } else if progress.clusters.values().all(|cluster| cluster.is_stuck()) {
                return Err(self.cluster().fault_in_wait(FaultKind::Deadlock, self.grid.deadlock(has_unstarted)));
            }
        }
        let clusters = &self.progress.clusters;
        let started = clusters.range(index + 1..).chain(clusters).map(|(&other, _)| other).next();
        let next = if has_room { self.unfinished_after(index).next() } else { started }.unwrap_or(index);
        self.progress.waits.progress = self.start(next).progress();
        Ok(next)
    }
}
