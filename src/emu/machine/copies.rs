//! Asynchronous copies into shared memory, and the `mbarrier`s that bulk copies report to.
//!
//! A copy is checked when it starts, and lands as late as PTX allows: when a thread waits for it. So a kernel that
//! forgets the wait reads stale data every time.

use super::memory::{Location, Use};
use super::{Block, Stepped};
use crate::emu::fault::FaultKind;
use crate::emu::program::{Address, Mbarrier, Operation};
use crate::emu::{Domain, GlobalMemory, LANES, lanes_of};
use crate::ptx::ast::{Space, Type};
use crate::ptx::isa::Op;

#[derive(Clone, Copy)]
struct Transfer {
    to: u64,
    from: u64,
    bytes: u64,
    /// How many of the bytes come from the source. The rest are zeros.
    filled: u64,
}

/// A warp's `cp.async` copies that have not landed.
#[derive(Clone, Default)]
pub struct Copies {
    /// Each with its lane and the number of its group.
    pending: Vec<(usize, u64, Transfer)>,
    /// How many groups each lane has committed.
    committed: [u64; LANES],
}

impl Copies {
    pub fn commit(&mut self, active: u32) {
        lanes_of(active).for_each(|lane| self.committed[lane] += 1);
    }
}

/// Tests of `mbarrier`s that have failed one after another, with next to nothing done in between.
#[derive(Clone, Default)]
pub struct Polls {
    count: u32,
    last_step: u64,
}

impl Polls {
    /// Counts a failed test, and returns whether the block has long done nothing else.
    fn futile(&mut self, step: u64) -> bool {
        *self = Self { count: if step - self.last_step < 32 { self.count + 1 } else { 0 }, last_step: step };
        self.count > 1 << 20
    }
}

#[derive(Clone)]
pub struct MbarrierState {
    arrivals_per_phase: u32,
    arrivals_left: u32,
    bytes_left: i64,
    pub phase: u32,
    pending: Vec<Transfer>,
}

impl MbarrierState {
    fn advance_if_complete(&mut self) {
        if self.arrivals_left == 0 && self.bytes_left == 0 {
            (self.phase, self.arrivals_left) = (self.phase.wrapping_add(1), self.arrivals_per_phase);
        }
    }
}

impl<D: Domain> Block<'_, D> {
    /// Checks both ends of a copy, whose addresses are the operation's first four inputs.
    fn transfer(
        &self,
        operation: &Operation,
        [to, from]: [Address; 2],
        lane: usize,
        what: Use,
        filled: u64,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped<Transfer> {
        let to = self.locate(to, &operation.inputs, lane, what, global)?.address;
        let source = Use { bytes: filled, writes: false, ..what };
        let from =
            if filled == 0 { 0 } else { self.locate(from, &operation.inputs[2..], lane, source, global)?.address };
        Ok(Transfer { to, from, bytes: what.bytes, filled })
    }

    fn land(&mut self, Transfer { to, from, bytes, filled }: Transfer, global: &impl GlobalMemory<D::Word>) {
        let (start, end) = ((to / 4) as usize, ((to + filled).div_ceil(4)) as usize);
        self.shared[end..((to + bytes) / 4) as usize].fill(D::constant(0));
        if filled > 0 {
            global.read(from, &mut self.shared[start..end]);
        }
        if filled % 4 != 0 {
            let mask = D::constant((1 << (filled % 4 * 8)) - 1);
            self.shared[end - 1] = self.apply(Op::And, Type::B32, &[self.shared[end - 1], mask]);
        }
    }

    pub(super) fn start_copies(
        &mut self,
        operation: &Operation,
        ends: [Address; 2],
        bytes: u8,
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        for lane in lanes_of(active) {
            let filled = self.warps[self.current].known(operation.inputs[4], lane)?;
            if filled > bytes.into() {
                return FaultKind::Illegal
                    .at(lane, format!("a copy of {bytes} bytes cannot take {filled} from its source"));
            }
            let transfer =
                self.transfer(operation, ends, lane, Use::whole(bytes.into(), true), filled.into(), global)?;
            let copies = &mut self.warps[self.current].copies;
            copies.pending.push((lane, copies.committed[lane], transfer));
        }
        Ok(())
    }

    pub(super) fn land_copies(&mut self, newest: u32, active: u32, global: &impl GlobalMemory<D::Word>) {
        let mut copies = std::mem::take(&mut self.warps[self.current].copies);
        copies.pending.retain(|&(lane, group, transfer)| {
            let due = active >> lane & 1 == 1 && group + u64::from(newest) < copies.committed[lane];
            if due {
                self.land(transfer, global);
            }
            !due
        });
        self.warps[self.current].copies = copies;
    }

    fn locate_mbarrier(
        &self,
        address: Address,
        slots: &[u32],
        lane: usize,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped<u64> {
        match self.locate(address, slots, lane, Use::whole(8, true), global)? {
            Location { space: Space::Shared, address } => Ok(address),
            _ => FaultKind::Illegal.at(lane, "an mbarrier lies in shared memory".into()),
        }
    }

    fn mbarrier_at(&mut self, address: u64, lane: usize) -> Stepped<&mut MbarrierState> {
        match self.mbarriers.get_mut(&address) {
            Some(state) => Ok(state),
            None => FaultKind::Illegal.at(lane, format!("no `mbarrier.init` has run for shared address {address:#x}")),
        }
    }

    pub(super) fn start_bulk(
        &mut self,
        operation: &Operation,
        [to, from, mbarrier]: [Address; 3],
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        for lane in lanes_of(active) {
            let bytes = u64::from(self.warps[self.current].known(operation.inputs[6], lane)?);
            if bytes % 16 != 0 {
                return FaultKind::Misaligned
                    .at(lane, format!("a bulk copy moves a multiple of 16 bytes, not {bytes}"));
            }
            let transfer =
                self.transfer(operation, [to, from], lane, Use { bytes, align: 16, writes: true }, bytes, global)?;
            let address = self.locate_mbarrier(mbarrier, &operation.inputs[4..], lane, global)?;
            self.mbarrier_at(address, lane)?.pending.push(transfer);
        }
        Ok(())
    }

    pub(super) fn mbarrier(
        &mut self,
        operation: &Operation,
        address: Address,
        what: Mbarrier,
        active: u32,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped {
        for lane in lanes_of(active) {
            let address = self.locate_mbarrier(address, &operation.inputs, lane, global)?;
            let operand = self.warps[self.current].known(operation.inputs[2], lane)?;
            let result = match what {
                Mbarrier::Init if !(1..1 << 20).contains(&operand) => {
                    return FaultKind::Illegal
                        .at(lane, format!("an mbarrier counts from 1 to 2^20 - 1 arrivals, not {operand}"));
                }
                Mbarrier::Init => {
                    let fresh = MbarrierState {
                        arrivals_per_phase: operand,
                        arrivals_left: operand,
                        bytes_left: 0,
                        phase: 0,
                        pending: Vec::new(),
                    };
                    self.mbarriers.insert(address, fresh);
                    0
                }
                Mbarrier::Invalidate => {
                    self.mbarriers.remove(&address);
                    0
                }
                Mbarrier::Arrive => {
                    self.polls = Polls::default();
                    let bytes = self.warps[self.current].known(operation.inputs[3], lane)?;
                    let state = self.mbarrier_at(address, lane)?;
                    let (phase, Some(left)) = (state.phase, state.arrivals_left.checked_sub(operand)) else {
                        return FaultKind::Illegal.at(lane, "more arrivals than the mbarrier's phase has left".into());
                    };
                    (state.arrivals_left, state.bytes_left) = (left, state.bytes_left + i64::from(bytes));
                    state.advance_if_complete();
                    phase
                }
                Mbarrier::Test => self.test_mbarrier(address, operand, lane, global)?.into(),
            };
            operation
                .outputs
                .iter()
                .zip([result, 0])
                .for_each(|(&slot, word)| self.warps[self.current].set(slot, lane, D::constant(word)));
        }
        Ok(())
    }

    /// Whether the phase with this parity is over, once the copies that report to the barrier have landed.
    fn test_mbarrier(
        &mut self,
        address: u64,
        phase: u32,
        lane: usize,
        global: &impl GlobalMemory<D::Word>,
    ) -> Stepped<bool> {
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
        due.into_iter().for_each(|transfer| self.land(transfer, global));
        if !over && self.polls.futile(self.steps) {
            return FaultKind::Deadlock.at(lane, "deadlock: it waits for an mbarrier's phase that nobody ends".into());
        } else if !over {
            // It will ask again. Let the others run first.
            self.turn_end = 0;
        }
        Ok(over)
    }
}
