//! Asynchronous copies into shared memory (`cp.async` and `cp.async.bulk`), and `mbarrier` instructions.
//!
//! A copy's addresses are checked when it starts, but the data moves as late as PTX allows: when a thread waits for
//! the copy. A kernel that forgets to wait therefore reads stale data on every run.

use super::pending::{MbarrierState, Polls, Transfer};
use super::{executor::Executor, memory::Request};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::program::{Address, Location, Mbarrier};
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use crate::ptx::ast::{Space, Type};
use crate::ptx::isa::Op;

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    /// Checks one lane's copy, which writes as `write` says and reads `filled` bytes. The two addresses are the
    /// operation's first four inputs.
    fn transfer(&self, [to, from]: [Address; 2], lane: usize, write: Request, filled: u64) -> Stepped<Transfer> {
        let to = self.locate(to, 0, lane, write)?.address;
        let read = Request { bytes: filled, writes: false, ..write };
        let from = if filled == 0 { 0 } else { self.locate(from, 2, lane, read)?.address };
        Ok(Transfer { to, from, bytes: write.bytes, filled })
    }

    /// Moves the data of a pending copy into shared memory.
    fn complete(&mut self, Transfer { to, from, bytes, filled }: Transfer) {
        let (start, end) = ((to / 4) as usize, ((to + filled).div_ceil(4)) as usize);
        self.block.shared[end..((to + bytes) / 4) as usize].fill(D::constant(0));
        if filled > 0 {
            self.global.read(from, &mut self.block.shared[start..end]);
        }
        if filled % 4 != 0 {
            let mask = D::constant((1 << (filled % 4 * 8)) - 1);
            self.block.shared[end - 1] = self.apply(Op::And, Type::B32, &[self.block.shared[end - 1], mask]);
        }
    }

    /// `cp.async`: adds one copy to each active lane's current group.
    pub fn start_copies(&mut self, addresses: [Address; 2], bytes: u8) -> Stepped {
        for lane in lanes_of(self.active) {
            let filled = self.known(4, lane)?;
            if filled > bytes.into() {
                return FaultKind::Illegal.at(lane, format!("a copy of {bytes} bytes cannot read {filled} bytes"));
            }
            let transfer = self.transfer(addresses, lane, Request::aligned(bytes, true), filled.into())?;
            let copies = &mut self.warp().copies;
            copies.pending.push((lane, copies.committed[lane], transfer));
        }
        Ok(())
    }

    /// `cp.async.wait_group`: completes the active lanes' committed copies, except those in the `newest` groups.
    pub fn wait_for_copies(&mut self, newest: u32) {
        let mut copies = std::mem::take(&mut self.warp().copies);
        copies.pending.retain(|&(lane, group, transfer)| {
            let due = self.active >> lane & 1 == 1 && group + u64::from(newest) < copies.committed[lane];
            if due {
                self.complete(transfer);
            }
            !due
        });
        self.warp().copies = copies;
    }

    /// The shared-memory address of an `mbarrier`, whose base is in the inputs `first` and `first + 1`.
    fn locate_mbarrier(&self, address: Address, first: usize, lane: usize) -> Stepped<u64> {
        match self.locate(address, first, lane, Request::aligned(8, true))? {
            Location { space: Space::Shared, address } => Ok(address),
            _ => FaultKind::Illegal.at(lane, "an mbarrier must be in shared memory".into()),
        }
    }

    fn mbarrier_at(&mut self, address: u64, lane: usize) -> Stepped<&mut MbarrierState> {
        match self.block.mbarriers.get_mut(&address) {
            Some(state) => Ok(state),
            None => FaultKind::Illegal.at(lane, format!("no `mbarrier.init` has run for shared address {address:#x}")),
        }
    }

    /// `cp.async.bulk`: adds one copy for each active lane to the pending copies of its `mbarrier`.
    pub fn start_bulk_copies(&mut self, addresses: [Address; 2], mbarrier: Address) -> Stepped {
        for lane in lanes_of(self.active) {
            let bytes = u64::from(self.known(6, lane)?);
            if bytes % 16 != 0 {
                let message = format!("a bulk copy must move a multiple of 16 bytes, not {bytes}");
                return FaultKind::Misaligned.at(lane, message);
            }
            let transfer = self.transfer(addresses, lane, Request { bytes, align: 16, writes: true }, bytes)?;
            let address = self.locate_mbarrier(mbarrier, 4, lane)?;
            self.mbarrier_at(address, lane)?.pending.push(transfer);
        }
        Ok(())
    }

    /// Executes an `mbarrier` instruction for each active lane, from the lowest lane to the highest.
    pub fn mbarrier(&mut self, address: Address, kind: Mbarrier) -> Stepped {
        for lane in lanes_of(self.active) {
            let address = self.locate_mbarrier(address, 0, lane)?;
            let operand = self.known(2, lane)?;
            let result = match kind {
                Mbarrier::Init if !(1..1 << 20).contains(&operand) => {
                    let message = format!("an mbarrier's arrival count must be from 1 to 2^20 - 1, not {operand}");
                    return FaultKind::Illegal.at(lane, message);
                }
                Mbarrier::Init => {
                    let state =
                        MbarrierState { arrivals_per_phase: operand, arrivals_left: operand, ..Default::default() };
                    self.block.mbarriers.insert(address, state);
                    0
                }
                Mbarrier::Invalidate => {
                    self.block.mbarriers.remove(&address);
                    0
                }
                Mbarrier::Arrive { .. } => {
                    self.block.polls = Polls::default();
                    let bytes = self.known(3, lane)?;
                    let state = self.mbarrier_at(address, lane)?;
                    let (phase, Some(left)) = (state.phase, state.arrivals_left.checked_sub(operand)) else {
                        return FaultKind::Illegal.at(lane, "more arrivals than the mbarrier's phase has left".into());
                    };
                    (state.arrivals_left, state.bytes_left) = (left, state.bytes_left + i64::from(bytes));
                    state.advance_if_complete();
                    phase
                }
                Mbarrier::Test { .. } => self.test_mbarrier(address, operand, lane)?.into(),
            };
            self.set_outputs(lane, &[result, 0].map(D::constant));
        }
        Ok(())
    }

    /// Returns whether the phase with the parity of `phase` is complete. If it is not yet, the copies that report to
    /// the `mbarrier` complete first, which may complete the phase.
    fn test_mbarrier(&mut self, address: u64, phase: u32, lane: usize) -> Stepped<bool> {
        let over = |state: &MbarrierState| (state.phase ^ phase) & 1 == 1;
        let state = self.mbarrier_at(address, lane)?;
        if over(state) {
            return Ok(true);
        }
        let due = std::mem::take(&mut state.pending);
        state.bytes_left -= due.iter().map(|transfer| transfer.bytes as i64).sum::<i64>();
        state.advance_if_complete();
        let (over, stuck) = (over(state), state.arrivals_left == 0 && state.bytes_left < 0);
        if stuck {
            return FaultKind::Deadlock.at(lane, "deadlock: more bytes were copied than the mbarrier expects".into());
        }
        due.into_iter().for_each(|transfer| self.complete(transfer));
        if !over && self.block.polls.futile(self.block.steps) {
            return FaultKind::Deadlock.at(lane, "deadlock: no thread will complete this mbarrier's phase".into());
        } else if !over {
            // The thread will poll again, so end its turn and let the other warps make progress.
            self.block.turn_end = 0;
        }
        Ok(over)
    }
}
