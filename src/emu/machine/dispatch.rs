//! What each [`Action`] does. Every action that is not arithmetic is executed from the one `match` in this file.

use super::waiting::{Poll, Polled, Signal};
use super::{executor::Executor, warp::State};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::program::{Action, Group, Preset, Slot, Storage};
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use std::hash::Hasher;
use std::sync::atomic::{Ordering, fence};

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// A hash of `seed` and of what the active lanes hold in these slots.
    fn digest(&self, seed: u64, slots: &[Slot]) -> u64 {
        let (mut hasher, warp) =
            (rustc_hash::FxHasher::with_seed(seed as usize), &self.cluster.warps[self.cluster.current]);
        for &slot in slots {
            lanes_of(self.active).for_each(|lane| hasher.write_u32(D::known(warp.get(slot, lane)).unwrap_or(0)));
        }
        hasher.finish()
    }

    /// Makes the [contact](crate::emu::contacts) `at` by calling `access`, which returns whether it has changed memory.
    fn contact(&mut self, at: usize, access: impl FnOnce(&mut Self) -> Stepped<bool>) -> Stepped {
        let global = self.cluster.view(at, self.active, self.active).global_address();
        let source = global.map_or(Polled::Private, Polled::Global);
        let operands = self.digest(self.active.into(), &self.operation.inputs);
        if G::exclusively(|| access(self))? {
            self.cluster.note_progress();
            self.cluster.polls.signal = global.map(Signal::Sent);
            return Ok(());
        }
        let (lane, digest) = (self.active.trailing_zeros() as usize, self.digest(operands, &self.operation.outputs));
        self.cluster.poll(Poll { at, lane, digest, source })
    }

    /// The message for a `trap`. CUDA's grid barrier traps if the launch is not cooperative.
    fn trap(&self, reason: &str) -> String {
        let grid = self.cluster.grid;
        let syncs_grid = grid.program.has(Preset::WorkspaceHigh);
        let advice = "; it synchronises the whole grid, which needs a cooperative launch";
        reason.to_owned() + if syncs_grid && !grid.geometry.cooperative { advice } else { "" }
    }

    /// Executes the operation for the active lanes of the warp's path number `path`. That path already points to the
    /// next operation.
    pub fn execute(&mut self, path: usize) -> Stepped {
        let (active, at) = (self.active, self.warp().paths[path].at - 1);
        let is_contact = self.cluster.grid.program.contacts[at];
        match self.operation.action {
            Action::Compute(_) | Action::Mark | Action::Nothing => {}
            Action::Load { address, bytes, .. } if !is_contact => self.load(address, bytes)?,
            Action::Load { address, bytes, .. } => {
                self.contact(at, |this| this.load(address, bytes).map(|()| false))?
            }
            Action::Store { address, bytes: bytes @ 4.., .. } if !is_contact => self.store(address, bytes)?,
            Action::Store { address, bytes, .. } if is_contact => {
                self.contact(at, |this| this.store(address, bytes).map(|()| true))?
            }
            // A store of 1 or 2 bytes reads and rewrites the whole word, so it needs the lock as a contact does.
            Action::Store { address, bytes, .. } => G::exclusively(|| self.store(address, bytes))?,
            Action::Atomic { address, atomic, bytes, .. } => {
                self.contact(at, |this| this.atomic(address, atomic, bytes))?
            }
            Action::CopyAsync { to, from, bytes } => self.start_copies([to, from], bytes)?,
            Action::CommitCopies(group) => self.warp().copies[group as usize].commit(active),
            Action::WaitCopies { group, newest, .. } => self.wait_for_copies(group, Some(newest)),
            Action::CopyBulk(_) => self.start_bulk_copies()?,
            Action::Mbarrier(address, kind) => self.mbarrier(address, kind, at)?,
            Action::ClusterArrive { relaxed } => self.cluster.arrive_at_cluster(active, relaxed)?,
            Action::ClusterWait => {
                self.warp().send(path, active, at, State::AtCluster);
                self.cluster.wait_for_cluster(active)?;
            }
            Action::Print(generic) => self.print(generic)?,
            Action::Barrier { .. } => {
                self.warp().send(path, active, at, State::AtBarrier);
                self.cluster.arrive()?;
            }
            Action::Collective(_) => {
                self.warp().send(path, active, at, State::AtCollective);
                // The lanes may have to wait for other members, so they are settled when the collective completes.
                return self.cluster.complete_collectives();
            }
            Action::ActiveMask => lanes_of(active).for_each(|lane| self.set_outputs(lane, &[D::constant(active)])),
            Action::Fence(_) => fence(Ordering::SeqCst),
            Action::Undefine(Storage::Register(_)) => {
                lanes_of(active).for_each(|lane| self.set_outputs(lane, &[D::undefined(); 4]))
            }
            Action::Undefine(Storage::Local { offset, bytes }) => {
                for lane in lanes_of(active) {
                    let first = (self.known(0, lane)? + offset) as usize / 4;
                    let rows = self.warp().local.iter_mut().skip(first).take(bytes as usize / 4);
                    rows.for_each(|row| row.0[lane] = D::undefined());
                }
            }
            Action::Clock if self.operation.outputs.is_empty() => {
                // PTX limits one sleep to a millisecond.
                self.cluster.slept +=
                    u64::from(self.known(0, active.trailing_zeros() as usize).unwrap_or(0).min(1_000_000));
            }
            Action::Clock => {
                self.cluster.reconsider();
                let now = self.cluster.steps + self.cluster.slept;
                let time = [now, now >> 32].map(|word| D::constant(word as u32));
                lanes_of(active).for_each(|lane| self.set_outputs(lane, &time));
            }
            Action::Branch(target) => self.warp().send(path, active, target, State::Ready),
            Action::Exit => {
                // Collectives and barriers do not wait for threads that have exited, so some may now be complete.
                self.warp().exit(path, active);
                self.cluster.complete_collectives()?;
                self.cluster.arrive()?;
                self.cluster.open_cluster_barrier();
                self.wait_for_copies(Group::Bulk, None);
            }
            Action::Trap(reason) => return FaultKind::Illegal.at(active.trailing_zeros() as usize, self.trap(reason)),
        }
        self.cluster.domain.settle(self.operation, &mut self.cluster.warps[self.cluster.current].rows, active);
        Ok(())
    }
}
