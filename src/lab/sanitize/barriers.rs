//! Finds divergent barriers: block-level barriers that the threads do not all execute at the same instruction.
//!
//! `bar` and `barrier.aligned` require every thread to execute the same instruction. As on a GPU, a thread that has
//! already exited is excused. A thread that skips the barrier and runs the code after it is reported:
//!
//! ```text
//! @p ret;      bar.sync 0;                       // fine: the threads with p have exited
//! @p bra ON;   bar.sync 0;   ON: st.global ...;  // reported: the threads with p skip the barrier and keep working
//! ```
//!
//! The checker notices a skip only through a write to memory, a false guard on the barrier, or an exit that directly
//! follows the barrier. It misses a thread that skips the barrier, only computes, and then exits.

use super::causes::{Cause, Findings, Witness};
use super::finding::Kind;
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
    /// A write to memory, which shows that a thread is still doing work.
    Write,
    Exit,
}

/// The barrier checker's only match on instructions. It has no wildcard, so a new instruction must be added here.
#[inline(always)]
fn effect(action: Action) -> Effect {
    match action {
        Action::Barrier { aligned, .. } => Effect::Barrier(aligned),
        Action::Store { .. } | Action::Atomic { .. } | Action::Mbarrier(..) => Effect::Write,
        Action::CopyAsync { .. } | Action::CopyBulk { .. } => Effect::Write,
        Action::Exit => Effect::Exit,
        // These may wait for other threads, but never need them at the same instruction.
        Action::Collective(Sync | Shuffle(_) | Vote(_) | MatchAny | MatchAll | Reduce(_) | Elect) => Effect::None,
        Action::ClusterArrive { .. } | Action::ClusterWait => Effect::None,
        // The machine itself checks that a whole warp executes these.
        Action::Collective(Arrange(_) | Multiply(_)) => Effect::None,
        Action::Load { .. } | Action::CommitCopies(_) | Action::WaitCopies { .. } | Action::Fence(_) => Effect::None,
        Action::Compute(_) | Action::ActiveMask | Action::Clock | Action::Nothing | Action::Mark => Effect::None,
        Action::Print(_) | Action::Undefine(_) | Action::Branch(_) | Action::Trap(_) => Effect::None,
    }
}

/// The control flow around the aligned barriers of a program. All blocks of a launch share it.
pub struct Flow<'a> {
    program: &'a Program,
    /// Maps each aligned barrier to a flag for every operation, which is set if the operation can run after the barrier
    /// and cannot lead back to it. The flags are computed on first use.
    behind: HashMap<usize, OnceLock<Vec<bool>>>,
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program) -> Self {
        let all = 0..program.operations.len();
        let aligned = all.filter(|&at| effect(program.operations[at].action) == Effect::Barrier(true));
        Self { program, behind: aligned.map(|at| (at, OnceLock::new())).collect() }
    }

    /// Whether the operation `at` can run after `barrier` and cannot lead back to it.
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

/// The indices of the last barrier, the last piece of work and the exit that one thread has reached.
#[derive(Clone, Copy, Default)]
struct History {
    barrier: usize,
    /// A write, or a barrier that the thread skipped because its guard was false.
    work: Option<usize>,
    exit: Option<usize>,
}

/// The barrier checker of one cluster.
pub struct Barriers<'a> {
    flow: &'a Flow<'a>,
    histories: Vec<History>,
    /// Maps a barrier's number to a (thread, operation) pair for each warp that has arrived.
    arrivals: HashMap<usize, Vec<(usize, usize)>>,
}

impl<'a> Barriers<'a> {
    pub fn new(flow: &'a Flow<'a>, block: &Block<Words>) -> Self {
        Self { flow, histories: vec![History::default(); block.warps() * LANES], arrivals: HashMap::new() }
    }

    pub fn before(&mut self, view: &View<Words>) {
        let histories = &mut self.histories[view.thread(0)..][..LANES];
        match effect(view.operation().action) {
            _ if self.flow.behind.is_empty() => {}
            Effect::Barrier(_) => {
                lanes_of(view.active).for_each(|lane| histories[lane].barrier = view.at);
                lanes_of(view.lanes & !view.active).for_each(|lane| histories[lane].work = Some(view.at));
            }
            Effect::Write => lanes_of(view.active).for_each(|lane| histories[lane].work = Some(view.at)),
            Effect::Exit => lanes_of(view.active).for_each(|lane| histories[lane].exit = Some(view.at)),
            Effect::None => {}
        }
    }

    /// Takes (thread, operation) pairs of threads that wait together. Reports the first one that is at another
    /// instruction than the first pair, if either of the two instructions is an aligned barrier.
    fn check_same_place(
        &self,
        cluster: u64,
        mut threads: impl Iterator<Item = (usize, usize)>,
        findings: &mut Findings,
    ) {
        let Some(first) = threads.next() else { return };
        let aligned = |at| self.flow.behind.contains_key(&at);
        if let Some(other) = threads.find(|&(_, at)| at != first.1 && (aligned(at) || aligned(first.1))) {
            let witnesses = [first, other].map(|(thread, at)| Witness { cluster, thread, at, does: "waits" });
            let message = "threads meet at different instructions, which only `barrier` without `.aligned` allows";
            findings.add(Kind::DivergentBarrier, Cause::Lines, &witnesses, || message.into());
        }
    }

    /// Reports the first thread of its block that has skipped the barrier at which the thread `waiter` waits.
    fn check_none_skipped(&self, view: &View<Words>, (waiter, barrier): (usize, usize), findings: &mut Findings) {
        let (cluster, warps) = (view.block.index(), view.block.grid().placement.warps_of(view.block.rank(view.warp)));
        let mut in_block = self.histories[..warps.end * LANES].iter().enumerate().skip(warps.start * LANES);
        let has_skipped = |(thread, &History { work, exit, .. }): (usize, &History)| {
            let exit = exit.filter(|_| self.flow.behind.contains_key(&barrier))?;
            let work = work.filter(|&work| work == barrier || self.flow.is_behind(barrier, work));
            Some((thread, work.or((exit == barrier + 1).then_some(exit))?))
        };
        if let Some((thread, at)) = in_block.find_map(has_skipped) {
            let waits = Witness { cluster, thread: waiter, at: barrier, does: "waits" };
            let skips = Witness { cluster, thread, at, does: "goes on" };
            findings
                .add(Kind::DivergentBarrier, Cause::Lines, &[waits, skips], || "some threads skip a barrier".into());
        }
    }

    pub fn after(&mut self, view: &View<Words>, events: &[Event], findings: &mut Findings) {
        let cluster = view.block.index();
        for event in events.iter().filter(|_| !self.flow.behind.is_empty()) {
            match *event {
                Event::Arrived { barrier, lanes } => {
                    let threads = lanes_of(lanes).map(|lane| view.thread(lane));
                    let mut threads = threads.map(|thread| (thread, self.histories[thread].barrier)).peekable();
                    self.arrivals.entry(barrier).or_default().extend(threads.peek());
                    self.check_same_place(cluster, threads, findings);
                }
                Event::Opened { barrier, for_all, .. } => {
                    let arrivals = self.arrivals.remove(&barrier).unwrap_or_default();
                    if let (Some(&first), true) = (arrivals.first(), for_all) {
                        self.check_same_place(cluster, arrivals.into_iter(), findings);
                        self.check_none_skipped(view, first, findings);
                    }
                }
                Event::Synchronised { .. } | Event::Initialised { .. } | Event::Tracks { .. } => {}
                Event::Released { .. } | Event::Acquired { .. } => {}
            }
        }
    }

    /// Called after a deadlock. Reports each warp whose lanes wait at different barrier instructions.
    pub fn stuck(&self, block: &Block<Words>, findings: &mut Findings) {
        for warp in 0..block.warps() {
            let waiting = block.paths(warp).iter().filter(|path| path.state == State::AtBarrier);
            let threads = waiting.map(|path| (warp * LANES + path.first_lane(), path.at));
            self.check_same_place(block.index(), threads, findings);
        }
    }
}
