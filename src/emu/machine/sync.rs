//! Operations that threads execute together: warp collectives, such as shuffles and votes, and the barriers of a
//! block and of a cluster.
//!
//! Lanes that reach one are put in a waiting [`State`]. The last to arrive completes the operation and releases them
//! all.

use super::block::{BARRIERS, Barrier, Block, CLUSTER_BARRIER, Event, Phase};
use super::warp::{State, Warp};
use crate::emu::domain::Domain;
use crate::emu::fault::{FaultKind, Stepped};
use crate::emu::lanes::{LANES, lanes_of};
use crate::emu::program::{Action, Collective, Operation, Scope, Shuffle, Vote};

/// The lane that `lane` reads from in a shuffle, or `None` if that lane is out of range. `operand` and `clamp` are the
/// operands `b` and `c` of `shfl.sync`. `clamp` holds the bound in bits 0 to 4 and the segment mask in bits 8 to 12.
pub fn shuffle_source(mode: Shuffle, lane: usize, operand: u32, clamp: u32) -> Option<usize> {
    let (lane, operand, segment) = (lane as i32, operand as i32 & 31, clamp as i32 >> 8 & 31);
    let bound = lane & segment | clamp as i32 & 31 & !segment;
    let source = match mode {
        Shuffle::Up => lane - operand,
        Shuffle::Down => lane + operand,
        Shuffle::Butterfly => lane ^ operand,
        Shuffle::Index => lane & segment | operand & !segment,
    };
    (if mode == Shuffle::Up { source >= bound } else { source <= bound }).then_some(source as usize)
}

/// The result of a vote among `voters` threads, of which `ayes` have a true predicate. `ballot` is the mask of those.
fn count_votes(vote: Vote, voters: u32, ayes: u32, ballot: u32) -> u32 {
    match vote {
        Vote::All => (ayes == voters).into(),
        Vote::Any => (ayes > 0).into(),
        Vote::Uniform => (ayes == 0 || ayes == voters).into(),
        Vote::Ballot => ballot,
        Vote::Count => ayes,
    }
}

impl<D: Domain> Warp<D> {
    /// Computes and writes the results of a collective whose `members` have all arrived. `operation` gives the
    /// operation at which each lane waits.
    fn perform<'a>(&mut self, members: u32, operation: impl Fn(usize) -> &'a Operation, domain: &mut D) -> Stepped {
        let first = members.trailing_zeros() as usize;
        let mut results = [[D::constant(0); 2]; LANES];
        let Action::Collective(collective) = operation(first).action else {
            unreachable!("the lanes wait at a collective")
        };
        match collective {
            Collective::Sync => return Ok(()),
            Collective::Arrange(_) | Collective::Multiply(_) => {
                if members != u32::MAX || (1..LANES).any(|lane| !std::ptr::eq(operation(lane), operation(0))) {
                    return FaultKind::Illegal.at(first, "all 32 lanes of a warp must execute this instruction".into());
                }
                match collective {
                    Collective::Arrange(arrange) => self.arrange(operation(0), arrange),
                    Collective::Multiply(multiply) => self.multiply(operation(0), multiply),
                    _ => unreachable!("it is one of these two"),
                }
                domain.settle(operation(0), &mut self.rows, members);
                return Ok(());
            }
            Collective::Shuffle(mode) => {
                // Reading from a lane that is not a member gives an undefined value.
                let mut offered = [D::undefined(); LANES];
                lanes_of(members).for_each(|lane| offered[lane] = self.get(operation(lane).inputs[0], lane));
                for lane in lanes_of(members) {
                    let inputs = &operation(lane).inputs;
                    let source = shuffle_source(mode, lane, self.known(inputs[1], lane)?, self.known(inputs[2], lane)?);
                    results[lane] = [offered[source.unwrap_or(lane)], D::constant(source.is_some().into())];
                }
            }
            Collective::Vote(vote) => {
                let ballot = self.ballot(members, |lane| operation(lane).inputs[0])?;
                results.fill([D::constant(count_votes(vote, members.count_ones(), ballot.count_ones(), ballot)); 2]);
            }
            Collective::MatchAny | Collective::MatchAll => {
                let mut values = [0; LANES];
                for lane in lanes_of(members) {
                    for &slot in operation(lane).inputs.iter().rev().skip(1) {
                        values[lane] = values[lane] << 32 | u64::from(self.known(slot, lane)?);
                    }
                }
                for lane in lanes_of(members) {
                    let alike =
                        lanes_of(members).filter(|&other| values[other] == values[lane]).map(|other| 1 << other).sum();
                    let mask = if collective == Collective::MatchAny || alike == members { alike } else { 0 };
                    results[lane] = [mask, (alike == members).into()].map(D::constant);
                }
            }
            Collective::Reduce(pure) => {
                let values = lanes_of(members).map(|lane| self.get(operation(lane).inputs[0], lane));
                results.fill([values.reduce(|a, b| domain.apply(pure, &[a, b])[0]).expect("there is a member"); 2]);
            }
            Collective::Elect => {
                results = std::array::from_fn(|lane| [first as u32, (lane == first).into()].map(D::constant));
            }
        }
        for lane in lanes_of(members) {
            operation(lane).outputs.iter().zip(results[lane]).for_each(|(&slot, word)| self.set(slot, lane, word));
            domain.settle(operation(lane), &mut self.rows, 1 << lane);
        }
        Ok(())
    }

    /// The mask of those `lanes` whose predicate is true. `predicate` gives the slot to read in each lane.
    fn ballot(&self, lanes: u32, predicate: impl Fn(usize) -> u32) -> Stepped<u32> {
        lanes_of(lanes).try_fold(0, |ballot, lane| Ok(ballot | (self.known(predicate(lane), lane)? & 1) << lane))
    }
}

impl<D: Domain> Block<'_, D> {
    /// Completes each collective of the current warp whose members have all arrived. The members may be at different
    /// instructions, as long as they have the same action and the same member mask.
    pub(super) fn complete_collectives(&mut self) -> Stepped {
        let warp = &mut self.warps[self.current];
        let (waiting, at) = warp.waiting(State::AtCollective);
        let operation = |lane: usize| &self.grid.program.operations[at[lane]];
        let mut masks = [0; LANES];
        for lane in lanes_of(waiting) {
            masks[lane] = warp.known(*operation(lane).inputs.last().expect("a collective has a mask"), lane)?;
            if masks[lane] >> lane & 1 == 0 {
                return FaultKind::Illegal
                    .at(lane, format!("lane {lane} is not in its own member mask {:#010x}", masks[lane]));
            }
        }
        let mut left = waiting;
        while let Some(first) = lanes_of(left).next() {
            let members = masks[first] & warp.live();
            let agrees = |lane: usize| masks[lane] == masks[first] && operation(lane).action == operation(first).action;
            if members & !left == 0 && lanes_of(members).all(agrees) {
                warp.perform(members, operation, &mut self.domain)?;
                if operation(first).action == Action::Collective(Collective::Sync) {
                    self.events.push(Event::Synchronised { lanes: members });
                }
                warp.release(members);
                left &= !members;
            }
            left &= !(1 << first);
        }
        Ok(())
    }

    /// Records the current warp's arrival if all its remaining lanes now wait at a barrier, and then opens every
    /// barrier that is complete.
    pub(super) fn arrive(&mut self) -> Stepped {
        let operations = &self.grid.program.operations;
        let warp = &mut self.warps[self.current];
        let (lanes, at) = warp.waiting(State::AtBarrier);
        if lanes != 0 && lanes == warp.live() {
            let first = lanes.trailing_zeros() as usize;
            let request = |lane: usize| -> Stepped<_> {
                let Operation { inputs, action: Action::Barrier { waits, .. }, .. } = &operations[at[lane]] else {
                    unreachable!("the lanes wait at a barrier")
                };
                Ok((warp.known(inputs[0], lane)? as usize, warp.known(inputs[1], lane)?, *waits))
            };
            let (number, threads, waits) = request(first)?;
            for lane in lanes_of(lanes) {
                if request(lane)? != (number, threads, waits) {
                    return FaultKind::Deadlock
                        .at(lane, "deadlock: the lanes of one warp wait at different barriers".into());
                }
            }
            if number >= BARRIERS || threads % LANES as u32 != 0 {
                let message = format!(
                    "barrier {number} for {threads} threads: \
                     the number must be below {BARRIERS}, and the thread count a multiple of 32"
                );
                return FaultKind::Illegal.at(first, message);
            }
            self.events.push(Event::Arrived { barrier: warp.rank * BARRIERS + number, lanes });
            let barrier = &mut self.barriers[warp.rank][number];
            barrier.warps += 1;
            barrier.expected = threads / LANES as u32;
            barrier.threads += lanes.count_ones();
            barrier.ayes += warp.ballot(lanes, |lane| operations[at[lane]].inputs[2])?.count_ones();
            if waits {
                warp.paths.iter_mut().for_each(|path| path.state = State::Arrived(number));
            } else {
                warp.release(lanes);
            }
        }
        self.open_barriers();
        Ok(())
    }

    /// Opens every barrier of the current warp's block at which all the expected warps have arrived, and releases the
    /// warps that wait there.
    fn open_barriers(&mut self) {
        let rank = self.rank(self.current);
        let in_block = self.grid.placement.warps_of(rank);
        let running = self.warps[in_block.clone()].iter().filter(|warp| !warp.paths.is_empty()).count() as u32;
        for (number, barrier) in self.barriers[rank].iter_mut().enumerate() {
            if barrier.warps == 0 || barrier.warps < if barrier.expected == 0 { running } else { barrier.expected } {
                continue;
            }
            let Barrier { threads, ayes, expected, .. } = std::mem::take(barrier);
            let mut warps = 0;
            for (index, warp) in self.warps[in_block.clone()].iter_mut().enumerate() {
                let (lanes, at) = warp.waiting(State::Arrived(number));
                warps |= u32::from(lanes != 0) << index;
                for lane in lanes_of(lanes) {
                    let operation = &self.grid.program.operations[at[lane]];
                    if let Action::Barrier { reduce: Some(vote), .. } = operation.action {
                        warp.set(operation.outputs[0], lane, D::constant(count_votes(vote, threads, ayes, 0)));
                    }
                }
                warp.release(lanes);
            }
            let (barrier, first_warp) = (rank * BARRIERS + number, in_block.start);
            self.events.push(Event::Opened { barrier, first_warp, warps, for_all: expected == 0 });
        }
    }

    fn cluster_phase(&self) -> Phase {
        Phase { mbarrier: CLUSTER_BARRIER, completed: self.barrier_phase }
    }

    /// `barrier.cluster.arrive`, for these lanes of the current warp.
    pub(super) fn arrive_at_cluster(&mut self, lanes: u32, relaxed: bool) -> Stepped {
        let warp = &mut self.warps[self.current];
        if let Some(lane) = lanes_of(lanes & warp.owe_wait).next() {
            return FaultKind::Illegal
                .at(lane, "a thread arrives at the cluster's barrier twice without a wait".into());
        }
        (warp.arrived, warp.owe_wait) = (warp.arrived | lanes, warp.owe_wait | lanes);
        self.events.push(Event::Released {
            at: self.cluster_phase(),
            lanes,
            relaxed: relaxed.then_some(Scope::Cluster),
        });
        self.open_cluster_barrier();
        Ok(())
    }

    /// `barrier.cluster.wait`, for the lanes of the current warp that have just been put in [`State::AtCluster`].
    pub(super) fn wait_for_cluster(&mut self, lanes: u32) -> Stepped {
        if let Some(lane) = lanes_of(lanes & !self.warps[self.current].owe_wait).next() {
            return FaultKind::Deadlock
                .at(lane, "deadlock: this thread has not arrived at the cluster's barrier".into());
        }
        self.pass_cluster_barrier(self.current);
        Ok(())
    }

    /// Releases the lanes of a warp that wait for a phase of the cluster's barrier that is complete.
    fn pass_cluster_barrier(&mut self, warp: usize) {
        let lanes = self.warps[warp].waiting(State::AtCluster).0 & !self.warps[warp].arrived;
        if lanes != 0 {
            self.warps[warp].owe_wait &= !lanes;
            self.warps[warp].release(lanes);
            self.events.push(Event::Acquired { at: self.cluster_phase(), warp, lanes, relaxed: None });
        }
    }

    /// Completes the phase of the cluster's barrier, if every thread that has not exited has arrived.
    pub(super) fn open_cluster_barrier(&mut self) {
        let is_complete = self.warps.iter().rev().all(|warp| warp.live() & !warp.arrived == 0);
        if is_complete && self.warps.iter().any(|warp| warp.arrived != 0) {
            self.barrier_phase = self.barrier_phase.wrapping_add(1);
            for warp in 0..self.warps.len() {
                self.warps[warp].arrived = 0;
                self.pass_cluster_barrier(warp);
            }
        }
    }
}
