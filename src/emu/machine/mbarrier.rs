//! The `mbarrier` instructions.

use super::cluster::{Event, Phase};
use super::pending::MbarrierState;
use super::waiting::{Poll, Polled};
use super::{executor::Executor, memory::Request};
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::program::{Address, Group, Location, Mbarrier, Scope};
use crate::emu::{domain::Domain, global::GlobalMemory, lanes::lanes_of};
use crate::ptx::ast::Space;

impl<D: Domain, G: GlobalMemory<D::Word>> Executor<'_, '_, D, G> {
    pub fn mbarrier_at(&mut self, address: u64, lane: usize) -> Stepped<&mut MbarrierState> {
        let (_, offset) = self.cluster.grid.placement.split(address);
        match self.cluster.mbarriers.get_mut(&address) {
            Some(state) => Ok(state),
            None => FaultKind::Illegal.at(lane, format!("no `mbarrier.init` has run for shared address {offset:#x}")),
        }
    }

    /// Executes the `mbarrier` instruction `at` for each active lane, from the lowest lane to the highest.
    pub fn mbarrier(&mut self, address: Address, kind: Mbarrier, at: usize) -> Stepped {
        let (warp, mut failed) = (self.cluster.current, 0);
        // Usually a whole warp tests one `mbarrier`, and its first lane can do that for all.
        let is_uniform = matches!(kind, Mbarrier::Test { .. }) && self.is_uniform();
        for lane in lanes_of(if is_uniform { 1 } else { self.active }) {
            let alike = if is_uniform { u32::MAX } else { 1 << lane };
            let Location { space: Space::Shared, address } =
                self.locate(address, 0, lane, Request::aligned(8, true))?
            else {
                return FaultKind::Illegal.at(lane, "an mbarrier must be in shared memory".into());
            };
            let is_remote = self.cluster.grid.placement.split(address).0 != self.cluster.rank(warp);
            if is_remote && !matches!(kind, Mbarrier::Arrive { .. }) {
                return FaultKind::Illegal.at(lane, "a thread can only arrive at another block's mbarrier".into());
            }
            let operand = self.known(2, lane)?;
            let results = match kind {
                Mbarrier::Init if !(1..1 << 20).contains(&operand) => {
                    let message = format!("an mbarrier's arrival count must be from 1 to 2^20 - 1, not {operand}");
                    return FaultKind::Illegal.at(lane, message);
                }
                Mbarrier::Init => {
                    let state =
                        MbarrierState { arrivals_per_phase: operand, arrivals_left: operand, ..Default::default() };
                    self.cluster.mbarriers.insert(address, state);
                    self.cluster.events.push(Event::Initialised { mbarrier: address });
                    [0; 2]
                }
                Mbarrier::Invalidate => {
                    self.cluster.mbarriers.remove(&address);
                    [0; 2]
                }
                Mbarrier::Arrive { relaxed, drops } => self.arrive(address, lane, relaxed, drops)?,
                Mbarrier::ArriveAfterCopies => {
                    let now = self.cluster.steps;
                    let state = self.mbarrier_at(address, lane)?;
                    state.arrivals_left += operand;
                    state.after_copies.push((warp, lane, now));
                    let at = Phase { mbarrier: address, completed: state.phase };
                    self.cluster.raise(alike, |lanes| Event::Tracks { at, lanes });
                    [0; 2]
                }
                Mbarrier::Test { relaxed } => {
                    let completed = self.test(address, operand, lane)?;
                    if let Some(completed) = completed {
                        let (at, relaxed) = (Phase { mbarrier: address, completed }, relaxed.then_some(Scope::Block));
                        self.cluster.raise(alike, |lanes| Event::Acquired { at, warp, lanes, relaxed });
                    }
                    failed |= if completed.is_none() { alike } else { 0 };
                    [completed.is_some().into(), 0]
                }
            };
            self.set_outputs(lane, &results.map(D::constant));
        }
        if is_uniform {
            self.broadcast();
        }
        let poll = |lane| Poll { at, lane, digest: failed.into(), source: Polled::Mbarrier };
        lanes_of(failed).next().map_or(Ok(()), |lane| self.cluster.poll(poll(lane)))
    }

    /// Makes one lane's arrivals, and changes the bytes to expect. Returns the phase and the arrivals that it had left.
    fn arrive(&mut self, address: u64, lane: usize, relaxed: bool, drops: bool) -> Stepped<[u32; 2]> {
        let (arrivals, bytes) = (self.known(2, lane)?, self.known(3, lane)? as i32);
        let state = self.mbarrier_at(address, lane)?;
        let before = [state.phase, state.arrivals_left];
        state.bytes_left += i64::from(bytes);
        state.arrivals_per_phase = state.arrivals_per_phase.saturating_sub(if drops { arrivals } else { 0 });
        state.count(arrivals, lane)?;
        self.cluster.note_progress();
        if arrivals > 0 || !relaxed {
            let at = Phase { mbarrier: address, completed: before[0] };
            self.cluster.raise(1 << lane, |lanes| Event::Released {
                at,
                lanes,
                relaxed: relaxed.then_some(Scope::Block),
            });
        }
        Ok(before)
    }

    /// If the phase with the parity of `phase` is complete, returns the number of completed phases. If it is not yet,
    /// the copies that report to the `mbarrier` complete first, which may complete the phase.
    fn test(&mut self, address: u64, phase: u32, lane: usize) -> Stepped<Option<u32>> {
        let completed = |state: &MbarrierState| ((state.phase ^ phase) & 1 == 1).then_some(state.phase);
        let state = self.mbarrier_at(address, lane)?;
        if completed(state).is_some()
            || state.pending.is_empty() && state.after_copies.is_empty() && state.bytes_left >= 0
        {
            return Ok(completed(state));
        }
        let (due, arrivals) = (std::mem::take(&mut state.pending), std::mem::take(&mut state.after_copies));
        state.bytes_left -= due.iter().map(|transfer| i64::from(transfer.bytes)).sum::<i64>();
        state.count(arrivals.len() as u32, lane)?;
        if state.arrivals_left == 0 && state.bytes_left < 0 {
            return FaultKind::Deadlock.at(lane, "deadlock: more bytes were copied than the mbarrier expects".into());
        }
        let completed = completed(state);
        due.into_iter().for_each(|transfer| self.complete(transfer));
        for (warp, lane, step) in arrivals {
            self.complete_group(warp, Group::Plain, |copy, _| copy.lane == lane && copy.started < step);
        }
        Ok(completed)
    }
}
