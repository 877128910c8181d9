//! The happens-before relation between the memory accesses of one cluster, kept as vector clocks.
//!
//! Every access belongs to an *agent*, and has a *time* on that agent's scale:
//!
//! | agent | its index, with T threads | its time |
//! |---|---|---|
//! | thread t | t | the number of synchronisations in the cluster so far |
//! | the `cp.async` copies of thread t | T + t | the number of times that it has committed them, or tied them to an `mbarrier` |
//! | the previous kernel launch | 2T | 0 |
//! | the bulk copies tracked by one `mbarrier` | above 2T | the number of the phase |
//! | the reads, and the writes, of one thread's bulk copies to global memory | above 2T | the number of the group |
//!
//! Every thread has a [clock](super::clocks) of the accesses that it knows to be complete. For example, thread 3 stores
//! at time 0, and then arrives at a barrier at time 1. When the barrier opens, each waiting thread's clock gets 1 for
//! agent 3. Since 0 < 1, their loads are ordered after the store.

mod copies;

use super::clocks::{COVERS, Clocks, Cover, Knowledge, Seen};
use super::stamp::Stamp;
use crate::emu::machine::{CLUSTER_BARRIER, Phase};
use crate::emu::program::{Action, Fence, Scope};
use crate::emu::{Domain, Event, LANES, Placement, View, lanes_of};
use copies::{BulkQueue, Queue};
use std::collections::HashMap;
use std::sync::Arc;

/// What one thread knows at some moment. Threads that have just synchronised share one [`Knowledge`].
#[derive(Clone, Default)]
struct Moment {
    known: Arc<Knowledge>,
    /// The time before which the thread has waited for its `cp.async` copies.
    landed: u32,
}

/// The record of one `mbarrier`, or of the cluster's barrier.
#[derive(Default)]
struct Phases {
    agent: usize,
    /// The agent's time at phase 0. It grows when the `mbarrier` is initialised again, so that time never goes back.
    base: u32,
    phase: u32,
    /// What has been released by all arrivals so far, including those of the current phase.
    open: Knowledge,
    /// What has been released by the completed phases. A successful wait acquires this.
    closed: Arc<Knowledge>,
}

/// The accesses that one thread knows to be complete, borrowed for checking a new access.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    cluster: u32,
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
        earlier.cluster() == self.cluster
            && (in_clock(self.clock) || agent == thread || agent == queue && time < self.landed)
            || self.by_flags.is_some_and(|clocks| in_clock(clocks.get(earlier.cluster())))
    }
}

/// The happens-before state of one cluster.
pub struct Order {
    cluster: u32,
    /// The current time of all thread agents.
    now: u32,
    threads: Vec<Moment>,
    queues: Vec<Queue>,
    bulk_queues: HashMap<usize, BulkQueue>,
    /// For each thread and each [`Cover`], the moment and the time of its last such fence. It is empty until there is
    /// one.
    fences: Vec<[Option<(Moment, u32)>; COVERS]>,
    /// For each barrier number, what the warps that have arrived so far have released.
    barriers: HashMap<usize, Knowledge>,
    mbarriers: HashMap<u64, Phases>,
}

impl Order {
    pub fn new(cluster: u64, placement: &Placement) -> Self {
        let threads = placement.warps() * LANES;
        Self {
            cluster: cluster as u32,
            now: 0,
            threads: vec![Moment::default(); threads],
            queues: vec![Queue::default(); threads],
            bulk_queues: HashMap::new(),
            fences: Vec::new(),
            barriers: HashMap::new(),
            mbarriers: HashMap::new(),
        }
    }

    fn next_agent(&self) -> usize {
        2 * self.threads.len() + 1 + self.mbarriers.len() + 2 * self.bulk_queues.len()
    }

    /// The agent and the time of a load, store or atomic that `thread` makes now.
    #[inline(always)]
    pub fn of_thread(&self, thread: usize) -> (usize, u32) {
        (thread, self.now)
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
        Outlook { cluster: self.cluster, agents: [usize::MAX; 2], landed: 0, clock: &seen.by_barriers, by_flags }
    }

    /// Whether a `griddepcontrol.wait` happens before what `thread` does now.
    #[inline(always)]
    pub fn is_after_previous_launch(&self, thread: usize) -> bool {
        self.threads[thread].known.all.by_barriers.get(2 * self.threads.len()) == Some(&1)
    }

    /// Whether any thread of the cluster has executed a fence that releases.
    pub fn has_fenced(&self) -> bool {
        !self.fences.is_empty()
    }

    /// Whether `thread` knows that the block whose threads are `others` has started.
    pub fn has_met(&self, thread: usize, others: std::ops::Range<usize>) -> bool {
        let Seen { by_barriers, by_flags } = &self.threads[thread].known.all;
        let knows = |agent| {
            [by_barriers, by_flags.get(self.cluster)]
                .iter()
                .any(|clock| clock.get(agent).is_some_and(|&time: &u32| time > 0))
        };
        self.mbarriers.get(&CLUSTER_BARRIER).map(|barrier| barrier.agent).into_iter().chain(others).any(knows)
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
            std::mem::replace(&mut last[which], Arc::as_ptr(&moment.known)) != Arc::as_ptr(&moment.known)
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
        let mut last: Option<[Arc<Knowledge>; 2]> = None;
        for lane in lanes_of(lanes) {
            let known = &mut self.threads[warp * LANES + lane].known;
            let [_, after] = last.take_if(|[before, _]| Arc::ptr_eq(before, known)).unwrap_or_else(|| {
                let mut after = Knowledge::clone(known);
                change(&mut after);
                [known.clone(), Arc::new(after)]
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
                    Cover::OF_SCOPE[scopes].iter().for_each(|&cover| self.cover(warp, lanes, cover));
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
        let all = Arc::new(all);
        threads.for_each(|thread| self.threads[thread].known = all.clone());
    }

    /// Records the synchronisation that the operation in `view` has just caused, apart from fences and flags.
    pub fn synchronise<D: Domain>(&mut self, view: &View<D>, events: &[Event]) {
        let threads = lanes_of(view.active).map(|lane| view.thread(lane));
        match view.operation().action {
            Action::CommitCopies(group) => threads.for_each(|thread| self.commit_copies(thread, group)),
            Action::WaitCopies { group, newest, only_reads } => {
                threads.for_each(|thread| self.wait_for_copies(thread, group, newest, only_reads));
            }
            _ => events.iter().for_each(|&event| self.follow(view.warp, event)),
        }
    }

    /// Records an event that an operation of `warp` has caused.
    fn follow(&mut self, warp: usize, event: Event) {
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
            Event::Opened { barrier, first_warp, warps, .. } => {
                let all = self.barriers.remove(&barrier).unwrap_or_default();
                let warps = lanes_of(warps).map(|warp| first_warp + warp);
                self.replace(warps.flat_map(|warp| warp * LANES..(warp + 1) * LANES), all);
            }
            Event::Initialised { mbarrier } => {
                if let Some(phases) = self.mbarriers.get_mut(&mbarrier) {
                    let base = phases.base.wrapping_add(phases.phase);
                    *phases = Phases { agent: phases.agent, base, ..Phases::default() };
                }
            }
            Event::Released { at, lanes, relaxed } => {
                let news = self.release(warp, lanes, Knowledge::default());
                let fenced = relaxed.map(|scope| news.only_fenced(Cover::OF_SCOPE[scope as usize]));
                self.phases(at).open.join(&fenced.unwrap_or(news));
            }
            Event::Tracks { at, lanes } => lanes_of(lanes).for_each(|lane| self.track_copies(warp * LANES + lane, at)),
            Event::Acquired { at, warp, lanes, relaxed } => {
                let closed = self.phases(at).closed.clone();
                let observed = relaxed.map(|scope: Scope| closed.observed_in(scope));
                self.acquire(warp, lanes, observed.as_ref().unwrap_or(&closed));
            }
        }
    }

    /// The record of an `mbarrier`, advanced to its current phase.
    fn phases(&mut self, Phase { mbarrier, completed }: Phase) -> &mut Phases {
        let agent = self.next_agent();
        let phases = self.mbarriers.entry(mbarrier).or_insert_with(|| Phases { agent, ..Phases::default() });
        if std::mem::replace(&mut phases.phase, completed) != completed {
            phases.open.all.raise(phases.agent, phases.base.wrapping_add(completed));
            phases.closed = Arc::new(phases.open.clone());
        }
        phases
    }
}
