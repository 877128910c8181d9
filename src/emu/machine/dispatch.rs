//! What each [`Action`] does. Every action that is not arithmetic is executed from the one `match` in this file.

use super::{executor::Executor, warp::State};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::program::{Action, Storage};
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use std::sync::atomic::{Ordering, fence};

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Executes the operation for the active lanes of the warp's path number `path`. That path already points to the
    /// next operation.
    pub fn execute(&mut self, path: usize) -> Stepped {
        let (active, at) = (self.active, self.warp().paths[path].at - 1);
        match self.operation.action {
            Action::Compute(_) | Action::Mark | Action::Nothing => {}
            Action::Load { address, bytes, ordering } if !ordering.is_strong() => self.load(address, bytes)?,
            Action::Load { address, bytes, .. } => G::exclusively(|| self.load(address, bytes))?,
            Action::Store { address, bytes: bytes @ 4.., ordering } if !ordering.is_strong() => {
                self.store(address, bytes)?
            }
            // A store of 1 or 2 bytes reads and rewrites the whole word, so it needs the lock as a strong store does.
            Action::Store { address, bytes, .. } => G::exclusively(|| self.store(address, bytes))?,
            Action::Atomic { address, atomic, bytes, .. } => G::exclusively(|| self.atomic(address, atomic, bytes))?,
            Action::CopyAsync { to, from, bytes } => self.start_copies([to, from], bytes)?,
            Action::CommitCopies => self.warp().copies.commit(active),
            Action::WaitCopies(newest) => self.wait_for_copies(newest),
            Action::CopyBulk { to, from, mbarrier } => self.start_bulk_copies([to, from], mbarrier)?,
            Action::Mbarrier(address, kind) => self.mbarrier(address, kind)?,
            Action::Barrier { .. } => {
                self.warp().send(path, active, at, State::AtBarrier);
                self.block.arrive()?;
            }
            Action::Collective(_) => {
                self.warp().send(path, active, at, State::AtCollective);
                // The lanes may have to wait for other members, so they are settled when the collective completes.
                return self.block.complete_collectives();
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
            Action::Clock => {
                let time = [self.block.steps, self.block.steps >> 32].map(|word| D::constant(word as u32));
                lanes_of(active).for_each(|lane| self.set_outputs(lane, &time));
            }
            Action::Branch(target) => self.warp().send(path, active, target, State::Ready),
            Action::Exit => {
                // Collectives and barriers do not wait for threads that have exited, so some may now be complete.
                self.warp().exit(path, active);
                self.block.complete_collectives()?;
                self.block.arrive()?;
            }
            Action::Trap(reason) => return FaultKind::Illegal.at(active.trailing_zeros() as usize, reason.into()),
        }
        self.block.domain.settle(self.operation, &mut self.block.warps[self.block.current].rows, active);
        Ok(())
    }
}
