//! `cp.async`, the groups in which threads commit their copies, and the moving of any copy's data.
//!
//! A copy's addresses are checked when it starts, but the data moves as late as PTX allows: when a thread waits for
//! the copy. A kernel that forgets to wait therefore reads stale data on every run.

use super::pending::{Grouped, Transfer};
use super::{executor::Executor, memory::Request};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::program::{Address, Group, Location};
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use crate::ptx::ast::{Space, Type};
use crate::ptx::isa::Op;

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Moves the data of a transfer that has been checked.
    pub fn complete(&mut self, Transfer { to, from, bytes, filled, reduction }: Transfer) {
        if (to.space, from.space, filled, reduction) == (Space::Shared, Space::Global, bytes, None) {
            let words = &mut self.cluster.shared[to.address as usize / 4..][..bytes as usize / 4];
            return if bytes > 0 {
                self.global.read(from.address, words)
            };
        }
        let mut words = vec![D::constant(0); bytes as usize / 4];
        if filled > 0 {
            self.cluster.fetch(from, (0, 0), &mut words[..filled.div_ceil(4) as usize], self.global);
        }
        if filled % 4 != 0 {
            let (last, mask) = (filled as usize / 4, D::constant((1 << (filled % 4 * 8)) - 1));
            words[last] = self.apply(Op::And, Type::B32, &[words[last], mask]);
        }
        match reduction {
            None => self.cluster.write(to, 0, &words, self.global),
            Some((atomic, width)) => G::exclusively(|| {
                let mut olds = words.clone();
                self.cluster.fetch(to, (0, 0), &mut olds, self.global);
                for (new, old) in words.chunks_mut(width.into()).zip(olds.chunks(width.into())) {
                    let combined = self.combine(atomic, &[old, new].concat(), old.len());
                    new.copy_from_slice(&combined[..old.len()]);
                }
                self.cluster.write(to, 0, &words, self.global);
            }),
        }
    }

    /// `cp.async`: adds one copy to each active lane's current group.
    pub fn start_copies(&mut self, [to, from]: [Address; 2], bytes: u8) -> Stepped {
        for lane in lanes_of(self.active) {
            let filled = self.known(4, lane)?;
            if filled > bytes.into() {
                return FaultKind::Illegal.at(lane, format!("a copy of {bytes} bytes cannot read {filled} bytes"));
            }
            let to = self.locate(to, 0, lane, Request::aligned(bytes, true))?;
            let read = Request { bytes: filled.into(), ..Request::aligned(bytes, false) };
            let from = if filled == 0 {
                Location { space: Space::Global, address: 0 }
            } else {
                self.locate(from, 2, lane, read)?
            };
            let (transfer, now) =
                (Transfer { to, from, bytes: bytes.into(), filled, reduction: None }, self.cluster.steps);
            self.warp().copies[Group::Plain as usize].start(lane, now, transfer);
        }
        Ok(())
    }

    /// Completes those pending copies of a warp for which `is_due` holds. It is also given the number of groups that
    /// the copy's thread has committed.
    pub fn complete_group(&mut self, warp: usize, group: Group, is_due: impl Fn(&Grouped, u64) -> bool) {
        let mut pending = std::mem::take(&mut self.cluster.warps[warp].copies[group as usize].pending);
        pending.retain(|copy| {
            let is_due = is_due(copy, self.cluster.warps[warp].copies[group as usize].committed[copy.lane]);
            if is_due {
                self.complete(copy.transfer);
            }
            !is_due
        });
        self.cluster.warps[warp].copies[group as usize].pending = pending;
    }

    /// Completes the active lanes' committed copies, except those in the `newest` groups. With `None`, it completes
    /// their uncommitted copies too.
    pub fn wait_for_copies(&mut self, group: Group, newest: Option<u32>) {
        let active = self.active;
        self.complete_group(self.cluster.current, group, |copy, committed| {
            active >> copy.lane & 1 == 1 && newest.is_none_or(|newest| copy.group + u64::from(newest) < committed)
        });
    }
}
