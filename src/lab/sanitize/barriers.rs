//! Barriers that not all threads execute alike.
//!
//! `bar` and `barrier.aligned` require that all the threads come to the same instruction. A thread that has left the
//! kernel early need not come, as on a GPU. One that has gone round the barrier to the code behind it is reported.

use super::finding::{Findings, Kind, Witness};
use crate::emu::flow::successors;
use crate::emu::program::{Action, Collective::*, Program};
use crate::emu::{Block, Event, LANES, State, View, Words, lanes_of};
use std::collections::HashMap;
use std::sync::OnceLock;

/// What an instruction means to the barrier checker.
#[derive(PartialEq)]
enum Effect {
    None,
    /// A block-level barrier, and whether all threads must execute this very instruction.
    Barrier(bool),
    /// A store or an atomic, which shows that a thread is still doing work.
    Write,
    Exit,
}

/// The barrier checker's only match on instructions. It has no wildcard, so a new instruction must be added here.
#[inline(always)]
fn effect(action: Action) -> Effect {
    match action {
        Action::Barrier { aligned, .. } => Effect::Barrier(aligned),
        Action::Store { .. } | Action::Atomic { .. } => Effect::Write,
        Action::Exit => Effect::Exit,
        // These may wait for other threads, but never need them at the same instruction.
        Action::Collective(Sync | Shuffle(_) | Vote(_) | MatchAny | MatchAll | Reduce(_) | Elect) => Effect::None,
        Action::Mbarrier(..) | Action::CommitCopies | Action::WaitCopies(_) | Action::Fence { .. } => Effect::None,
        Action::Load { .. } | Action::CopyAsync { .. } | Action::CopyBulk { .. } => Effect::None,
        Action::Compute(_) | Action::ActiveMask | Action::Clock | Action::Nothing | Action::Mark => Effect::None,
        Action::Branch(_) | Action::Trap(_) => Effect::None,
    }
}

/// For each aligned barrier, once it is asked for: which operations can follow it and cannot lead to it.
pub struct Flow<'a> {
    program: &'a Program,
    behind: HashMap<usize, OnceLock<Vec<bool>>>,
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program) -> Self {
        let all = 0..program.operations.len();
        let aligned = all.filter(|&at| effect(program.operations[at].action) == Effect::Barrier(true));
        Self { program, behind: aligned.map(|at| (at, OnceLock::new())).collect() }
    }

    fn is_behind(&self, barrier: usize, at: usize) -> bool {
        self.behind[&barrier].get_or_init(|| {
            let operations = &self.program.operations;
            let forward: Vec<Vec<_>> = (0..operations.len()).map(|at| successors(operations, at).collect()).collect();
            let mut backward = vec![Vec::new(); operations.len()];
            forward.iter().enumerate().for_each(|(at, next)| next.iter().for_each(|&next| backward[next].push(at)));
            let [after, before] = [forward, backward].map(|edges| {
                let (mut reached, mut pending) = (vec![false; edges.len()], vec![barrier]);
                while let Some(at) = pending.pop() {
                    pending.extend(edges[at].iter().filter(|&&next| !std::mem::replace(&mut reached[next], true)));
                }
                reached
            });
            after.into_iter().zip(before).map(|(after, before)| after && !before).collect()
        })[at]
    }
}

/// The last operation of each sort that a thread has come to.
#[derive(Clone, Copy, Default)]
struct Trail {
    barrier: usize,
    /// A write, or a barrier whose guard was false.
    deed: Option<usize>,
    exit: Option<usize>,
}

pub struct Barriers<'a> {
    flow: &'a Flow<'a>,
    trails: Vec<Trail>,
    /// For each barrier's number, one thread of each warp that has come, and its instruction.
    arrivals: HashMap<usize, Vec<(usize, usize)>>,
}

impl<'a> Barriers<'a> {
    pub fn new(flow: &'a Flow<'a>, block: &Block<Words>) -> Self {
        Self { flow, trails: vec![Trail::default(); block.warps() * LANES], arrivals: HashMap::new() }
    }

    pub fn before(&mut self, view: &View<Words>) {
        let trails = &mut self.trails[view.thread(0)..][..LANES];
        match effect(view.operation().action) {
            _ if self.flow.behind.is_empty() => {}
            Effect::Barrier(_) => {
                lanes_of(view.active).for_each(|lane| trails[lane].barrier = view.at);
                lanes_of(view.lanes & !view.active).for_each(|lane| trails[lane].deed = Some(view.at));
            }
            Effect::Write => lanes_of(view.active).for_each(|lane| trails[lane].deed = Some(view.at)),
            Effect::Exit => lanes_of(view.active).for_each(|lane| trails[lane].exit = Some(view.at)),
            Effect::None => {}
        }
    }

    /// Reports the first of some threads, each at a barrier, that is not where the very first is.
    fn same_place(&self, block: u64, mut threads: impl Iterator<Item = (usize, usize)>, findings: &mut Findings) {
        let Some(first) = threads.next() else { return };
        let aligned = |at| self.flow.behind.contains_key(&at);
        if let Some(other) = threads.find(|&(_, at)| at != first.1 && (aligned(at) || aligned(first.1))) {
            let witnesses = [first, other].map(|(thread, at)| Witness { block, thread, at, does: "waits" });
            let message = "threads meet at different instructions, which only `barrier` without `.aligned` allows";
            findings.add(Kind::DivergentBarrier, &witnesses, || message.into());
        }
    }

    /// Reports the first thread that has gone round the barrier at which `waiter` waits.
    fn none_went_round(&self, block: u64, (waiter, barrier): (usize, usize), findings: &mut Findings) {
        let went_round = |(thread, &Trail { deed, exit, .. }): (usize, &Trail)| {
            let exit = exit.filter(|_| self.flow.behind.contains_key(&barrier))?;
            let deed = deed.filter(|&deed| deed == barrier || self.flow.is_behind(barrier, deed));
            Some((thread, deed.or((exit == barrier + 1).then_some(exit))?))
        };
        if let Some((thread, at)) = self.trails.iter().enumerate().find_map(went_round) {
            let waits = Witness { block, thread: waiter, at: barrier, does: "waits" };
            let skips = Witness { block, thread, at, does: "goes on" };
            findings.add(Kind::DivergentBarrier, &[waits, skips], || "some threads go round a barrier".into());
        }
    }

    pub fn after(&mut self, view: &View<Words>, events: &[Event], findings: &mut Findings) {
        let block = view.block.index();
        for event in events.iter().filter(|_| !self.flow.behind.is_empty()) {
            match *event {
                Event::Arrived { barrier, lanes } => {
                    let threads = lanes_of(lanes).map(|lane| view.thread(lane));
                    let mut threads = threads.map(|thread| (thread, self.trails[thread].barrier)).peekable();
                    self.arrivals.entry(barrier).or_default().extend(threads.peek());
                    self.same_place(block, threads, findings);
                }
                Event::Opened { barrier, for_all, .. } => {
                    let arrivals = self.arrivals.remove(&barrier).unwrap_or_default();
                    if let (Some(&first), true) = (arrivals.first(), for_all) {
                        self.same_place(block, arrivals.into_iter(), findings);
                        self.none_went_round(block, first, findings);
                    }
                }
                Event::Synchronised { .. } => {}
            }
        }
    }

    /// After a deadlock: reports the warps whose lanes wait at different barriers.
    pub fn stuck(&self, block: &Block<Words>, findings: &mut Findings) {
        for warp in 0..block.warps() {
            let waiting = block.paths(warp).iter().filter(|path| path.state == State::AtBarrier);
            self.same_place(block.index(), waiting.map(|path| (warp * LANES + path.first_lane(), path.at)), findings);
        }
    }
}
