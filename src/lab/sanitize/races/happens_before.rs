//! The happens-before relation between the memory accesses of one block, kept as vector clocks.
//!
//! Every access belongs to an *agent*, and has a *time* on that agent's scale:
//!
//! | agent | its index, with T threads | its time |
//! |---|---|---|
//! | thread t | t | the number of synchronisations in the block so far |
//! | the `cp.async` copies of thread t | T + t | the number of the commit group |
//! | the previous kernel launch | 2T | 0 |
//! | the bulk copies tracked by one `mbarrier` | 2T + 1 and up | the number of the phase |
//!
//! Every thread has a [clock](super::clocks) of the accesses that it knows to be complete. For example, thread 3 stores
//! at time 0, and then arrives at a barrier at time 1. When the barrier opens, each waiting thread's clock gets 1 for
//! agent 3. Since 0 < 1, their loads are ordered after the store.

use super::clocks::{COVERS, Clocks, Cover, Knowledge, Seen};
use super::stamp::Stamp;
use crate::emu::program::{Fence, Scope};
use crate::emu::{Event, LANES, lanes_of};
use std::collections::HashMap;
use std::rc::Rc;

/// What one thread knows at some moment. Threads that have just synchronised share one [`Knowledge`].
#[derive(Clone, Default)]
struct Moment {
    known: Rc<Knowledge>,
    /// The number of its `cp.async` groups that the thread has waited for.
    landed: u32,
}

/// The record of one `mbarrier`.
#[derive(Default)]
struct Phases {
    agent: usize,
    /// The agent's time at phase 0. It grows when the `mbarrier` is initialised again, so that time never goes back.
    base: u32,
    phase: u32,
    /// What has been released by all arrivals so far, including those of the current phase.
    open: Knowledge,
    /// What has been released by the completed phases. A successful wait acquires this.
    closed: Rc<Knowledge>,
}

/// The accesses that one thread knows to be complete, borrowed for checking a new access.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    block: u32,
    /// The thread's agent, and that of its `cp.async` copies. Program order puts their accesses first.
    agents: [usize; 2],
    landed: u32,
    clock: &'a [u32],
    pub by_flags: Option<&'a Clocks>,
}

impl Outlook<'_> {
    /// Whether the access `earlier` happens before the new one.
    #[inline(always)]
    pub fn is_after(&self, earlier: Stamp) -> bool {
        let (agent, time, [thread, queue]) = (earlier.agent(), earlier.time(), self.agents);
        let in_clock = |clock: &[u32]| clock.get(agent).is_some_and(|&known| time < known);
        earlier.block() == self.block
            && (in_clock(self.clock) || agent == thread || agent == queue && time < self.landed)
            || self.by_flags.is_some_and(|clocks| in_clock(clocks.get(earlier.block())))
    }
}

/// The happens-before state of one block.
pub struct Order {
    block: u32,
    /// The current time of all thread agents.
    now: u32,
    threads: Vec<Moment>,
    /// The number of `cp.async` groups that each thread has committed.
    committed: Vec<u32>,
    /// For each thread and each [`Cover`], the moment and the time of its last such fence. It is empty until there is
    /// one.
    fences: Vec<[Option<(Moment, u32)>; COVERS]>,
    /// For each barrier number, what the warps that have arrived so far have released.
    barriers: HashMap<usize, Knowledge>,
    mbarriers: HashMap<u64, Phases>,
}

impl Order {
    pub fn new(block: u64, threads: usize) -> Self {
        let threads = threads.next_multiple_of(LANES);
        Self {
            block: block as u32,
            now: 0,
            threads: vec![Moment::default(); threads],
            committed: vec![0; threads],
            fences: Vec::new(),
            barriers: HashMap::new(),
            mbarriers: HashMap::new(),
        }
    }

    /// The agent and the time of a load, store or atomic that `thread` makes now.
    #[inline(always)]
    pub fn of_thread(&self, thread: usize) -> (usize, u32) {
        (thread, self.now)
    }

    /// The agent and the time of a `cp.async` copy that `thread` starts now.
    pub fn of_copy(&self, thread: usize) -> (usize, u32) {
        (self.threads.len() + thread, self.committed[thread])
    }

    /// The agent and the time of a bulk copy that `mbarrier` tracks in `phase`.
    pub fn of_bulk_copy(&mut self, mbarrier: u64, phase: u32) -> (usize, u32) {
        let phases = self.phases(mbarrier, phase);
        (phases.agent, phases.base.wrapping_add(phase))
    }

    #[inline(always)]
    pub fn outlook(&self, thread: usize) -> Outlook<'_> {
        let Moment { known, landed } = &self.threads[thread];
        Outlook { agents: [thread, self.threads.len() + thread], landed: *landed, ..self.outlook_on(&known.all) }
    }

    /// The outlook of an access that is ordered after `seen` and nothing else, not even its own thread's accesses.
    #[inline(always)]
    pub fn outlook_on<'a>(&self, seen: &'a Seen) -> Outlook<'a> {
        let by_flags = Some(&seen.by_flags).filter(|clocks| !clocks.is_empty());
        Outlook { block: self.block, agents: [usize::MAX; 2], landed: 0, clock: &seen.by_barriers, by_flags }
    }

    /// Whether a `griddepcontrol.wait` happens before what `thread` does now.
    #[inline(always)]
    pub fn is_after_previous_launch(&self, thread: usize) -> bool {
        self.threads[thread].known.all.by_barriers.get(2 * self.threads.len()) == Some(&1)
    }

    /// Whether any thread of the block has executed a fence that releases.
    pub fn has_fenced(&self) -> bool {
        !self.fences.is_empty()
    }

    pub fn commit_copies(&mut self, thread: usize) {
        self.committed[thread] += 1;
    }

    /// `cp.async.wait_group`: all of the thread's committed groups are complete, except the `newest` ones.
    pub fn wait_for_copies(&mut self, thread: usize, newest: u32) {
        let landed = &mut self.threads[thread].landed;
        *landed = self.committed[thread].saturating_sub(newest).max(*landed);
    }

    fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    /// Adds to `into` the accesses that `thread` made before `time`, and the copies that it had waited for.
    fn add_accesses(&self, into: &mut Seen, thread: usize, moment: &Moment, time: u32) {
        into.raise(thread, time);
        if moment.landed > 0 {
            into.raise(self.threads.len() + thread, moment.landed);
        }
    }

    /// Returns `into`, joined with everything that these lanes of a warp know and have done.
    pub fn release(&mut self, warp: usize, lanes: u32, mut into: Knowledge) -> Knowledge {
        let now = self.tick();
        // Neighbouring lanes usually share their knowledge, which then needs to be joined only once.
        let mut last = [std::ptr::null(); 1 + COVERS];
        let mut is_new = |which: usize, moment: &Moment| {
            std::mem::replace(&mut last[which], Rc::as_ptr(&moment.known)) != Rc::as_ptr(&moment.known)
        };
        for thread in lanes_of(lanes).map(|lane| warp * LANES + lane) {
            let moment = &self.threads[thread];
            if is_new(COVERS, moment) {
                into.join(&moment.known);
            }
            self.add_accesses(&mut into.all, thread, moment, now);
            for (cover, fence) in self.fences.get(thread).into_iter().flatten().enumerate() {
                let Some((moment, time)) = fence else { continue };
                if is_new(cover, moment) {
                    into.fenced[cover].join(&moment.known.all);
                }
                self.add_accesses(&mut into.fenced[cover], thread, moment, *time);
            }
        }
        into
    }

    /// Changes what these lanes of a warp know. Neighbours that shared their knowledge still share it.
    fn learn(&mut self, warp: usize, lanes: u32, change: impl Fn(&mut Knowledge)) {
        let mut last: Option<[Rc<Knowledge>; 2]> = None;
        for lane in lanes_of(lanes) {
            let known = &mut self.threads[warp * LANES + lane].known;
            let [_, after] = last.take_if(|[before, _]| Rc::ptr_eq(before, known)).unwrap_or_else(|| {
                let mut after = Knowledge::clone(known);
                change(&mut after);
                [known.clone(), Rc::new(after)]
            });
            last = Some([std::mem::replace(known, after.clone()), after]);
        }
    }

    /// Adds `news` to what these lanes of a warp know.
    pub fn acquire(&mut self, warp: usize, lanes: u32, news: &Knowledge) {
        self.learn(warp, lanes, |known| known.join(news));
    }

    /// Records that a fence with this cover follows everything that these lanes know and have done.
    fn cover(&mut self, warp: usize, lanes: u32, cover: Cover) {
        let now = self.tick();
        self.fences.resize(self.threads.len(), Default::default());
        for thread in lanes_of(lanes).map(|lane| warp * LANES + lane) {
            self.fences[thread][cover as usize] = Some((self.threads[thread].clone(), now));
        }
    }

    pub fn fence(&mut self, warp: usize, lanes: u32, fence: Fence) {
        match fence {
            Fence::Memory(ordering) => {
                let scopes = ..=ordering.scope as usize;
                if ordering.acquires() {
                    self.learn(warp, lanes, |known| {
                        let observed = known.observed.clone();
                        observed[scopes].iter().flatten().for_each(|news| known.join(news));
                    });
                }
                if ordering.releases() {
                    [Cover::Block, Cover::Device][scopes].iter().for_each(|&cover| self.cover(warp, lanes, cover));
                }
            }
            Fence::Proxy { shared, global } => {
                let covers = [shared.then_some(Cover::SharedProxy), global.then_some(Cover::GlobalProxy)];
                covers.into_iter().flatten().for_each(|cover| self.cover(warp, lanes, cover));
            }
            Fence::PreviousLaunch => {
                let mut news = Knowledge::default();
                news.all.raise(2 * self.threads.len(), 1);
                self.acquire(warp, lanes, &news);
            }
        }
    }

    /// Replaces the knowledge of `threads` with `all`, which must include it.
    fn replace(&mut self, threads: impl Iterator<Item = usize>, all: Knowledge) {
        let all = Rc::new(all);
        threads.for_each(|thread| self.threads[thread].known = all.clone());
    }

    /// Records a step of `bar.warp.sync` or of a block-level barrier, which an operation of `warp` has caused.
    pub fn synchronise(&mut self, warp: usize, event: Event) {
        match event {
            Event::Synchronised { lanes } => {
                let all = self.release(warp, lanes, Knowledge::default());
                self.replace(lanes_of(lanes).map(|lane| warp * LANES + lane), all);
            }
            Event::Arrived { barrier, lanes } => {
                let so_far = self.barriers.remove(&barrier).unwrap_or_default();
                let all = self.release(warp, lanes, so_far);
                self.barriers.insert(barrier, all);
            }
            Event::Opened { barrier, warps, .. } => {
                let all = self.barriers.remove(&barrier).unwrap_or_default();
                self.replace(lanes_of(warps).flat_map(|warp| warp * LANES..(warp + 1) * LANES), all);
            }
        }
    }

    /// The record of an `mbarrier`, advanced to `phase`.
    fn phases(&mut self, mbarrier: u64, phase: u32) -> &mut Phases {
        let agent = 2 * self.threads.len() + 1 + self.mbarriers.len();
        let phases = self.mbarriers.entry(mbarrier).or_insert_with(|| Phases { agent, ..Phases::default() });
        if std::mem::replace(&mut phases.phase, phase) != phase {
            phases.open.all.raise(phases.agent, phases.base.wrapping_add(phase));
            phases.closed = Rc::new(phases.open.clone());
        }
        phases
    }

    pub fn init_mbarrier(&mut self, mbarrier: u64) {
        if let Some(phases) = self.mbarriers.get_mut(&mbarrier) {
            *phases = Phases { agent: phases.agent, base: phases.base.wrapping_add(phases.phase), ..Phases::default() };
        }
    }

    pub fn arrive_at_mbarrier(&mut self, (mbarrier, phase): (u64, u32), warp: usize, lanes: u32, relaxed: bool) {
        let news = self.release(warp, lanes, Knowledge::default());
        self.phases(mbarrier, phase).open.join(&if relaxed { news.only_fenced(Cover::Block) } else { news });
    }

    /// Records that these lanes have seen all phases before `phase` complete.
    pub fn pass_mbarrier(&mut self, (mbarrier, phase): (u64, u32), warp: usize, lanes: u32, relaxed: bool) {
        let closed = self.phases(mbarrier, phase).closed.clone();
        let news = if relaxed { Rc::new(closed.observed_in(Scope::Block)) } else { closed };
        self.acquire(warp, lanes, &news);
    }
}
