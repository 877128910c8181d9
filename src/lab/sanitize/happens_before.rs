//! The happens-before relation between memory accesses, kept as vector clocks.
//!
//! Every access belongs to an *agent*, and has a *time* on that agent's scale:
//!
//! | agent | its index, with T threads | its time |
//! |---|---|---|
//! | thread t | t | the number of synchronisations in the block so far |
//! | the `cp.async` copies of thread t | T + t | the number of the commit group |
//! | the bulk copies tracked by one `mbarrier` | 2T and up | the number of the phase |
//!
//! A *clock* has a time for each agent, and means that all of the agent's accesses before that time are complete. Every
//! thread has such a clock. For example, thread 3 stores at time 0, and then arrives at a barrier at time 1. When the
//! barrier opens, each waiting thread's clock gets 1 for agent 3. Since 0 < 1, their loads are ordered after the store.
//!
//! Threads can also synchronise through a flag. A fence followed by a strong write publishes the thread's clock as it
//! was at the fence, and any strong read of that location acquires the clock. After a barrier, another thread may make
//! the write. PTX also requires a fence after the read, but a missing one is not noticed.

use super::lock;
use super::stamp::Stamp;
use crate::emu::{LANES, Location, lanes_of};
use crate::ptx::ast::Space;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

/// A time for each agent of one block. Agents past the end of the list have time zero.
type Clock = Vec<u32>;
/// Maps the index of a block to a clock of that block's agents.
type Clocks = Arc<BTreeMap<u32, Arc<Clock>>>;

/// The clocks that strong writes have published to other blocks, by global address.
pub type Published = Mutex<HashMap<u64, Clocks>>;

/// Raises one agent's time in `clock` to at least `time`.
fn raise(clock: &mut Clock, agent: usize, time: u32) {
    clock.resize(clock.len().max(agent + 1), 0);
    clock[agent] = clock[agent].max(time);
}

/// Sets `clock` to the element-wise maximum of both clocks.
fn join(clock: &mut Clock, other: &Clock) {
    clock.resize(clock.len().max(other.len()), 0);
    clock.iter_mut().zip(other).for_each(|(time, other)| *time = (*time).max(*other));
}

fn join_all(clocks: &mut Clocks, others: &Clocks) {
    if clocks.is_empty() {
        *clocks = others.clone();
    } else if !Arc::ptr_eq(clocks, others) {
        for (block, other) in others.iter() {
            let clock = Arc::make_mut(clocks).entry(*block).or_insert_with(|| other.clone());
            if !Arc::ptr_eq(clock, other) {
                join(Arc::make_mut(clock), other);
            }
        }
    }
}

/// All the accesses that are known to be complete, in this block and in others.
#[derive(Clone, Default)]
struct Knowledge {
    this_block: Clock,
    other_blocks: Clocks,
    /// The part that some thread has covered with a fence wider than the block. A strong write publishes this part to
    /// other blocks.
    fenced: Option<Box<Knowledge>>,
}

impl Knowledge {
    fn join(&mut self, other: &Self) {
        self.join_clocks(other);
        if let Some(fenced) = &other.fenced {
            self.fenced.get_or_insert_default().join_clocks(fenced);
        }
    }

    fn join_clocks(&mut self, other: &Self) {
        join(&mut self.this_block, &other.this_block);
        if !other.other_blocks.is_empty() {
            join_all(&mut self.other_blocks, &other.other_blocks);
        }
    }
}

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

/// What one thread knows now, borrowed for checking its accesses.
pub struct Outlook<'a> {
    block: u32,
    thread: usize,
    /// The agent of the thread's `cp.async` copies.
    queue: usize,
    landed: u32,
    clock: &'a [u32],
    known: &'a Knowledge,
}

impl Outlook<'_> {
    /// Whether the access `earlier` happens before whatever this thread does now.
    #[inline(always)]
    pub fn is_after(&self, earlier: Stamp) -> bool {
        let (agent, time) = (earlier.agent(), earlier.time());
        let in_clock = |clock: &[u32]| clock.get(agent).is_some_and(|&known| time < known);
        if earlier.block() != self.block {
            return self.known.other_blocks.get(&earlier.block()).is_some_and(|clock| in_clock(clock));
        }
        in_clock(self.clock) || agent == self.thread || (agent == self.queue && time < self.landed)
    }
}

/// The happens-before state of one block.
pub struct Order<'a> {
    block: u32,
    /// The current time of all thread agents.
    now: u32,
    threads: Vec<Moment>,
    /// The number of `cp.async` groups that each thread has committed.
    committed: Vec<u32>,
    /// Each thread's last fence: what the thread knew, the time, and whether the scope is wider than the block.
    fences: Vec<Option<(Moment, u32, bool)>>,
    /// For each barrier number, what the warps that have arrived so far have released.
    barriers: HashMap<usize, Knowledge>,
    mbarriers: HashMap<u64, Phases>,
    /// What strong writes have published to the threads of this block, by location.
    within_block: HashMap<Location, Knowledge>,
    published: &'a Published,
}

impl<'a> Order<'a> {
    pub fn new(block: u64, threads: usize, published: &'a Published) -> Self {
        let threads = threads.next_multiple_of(LANES);
        Self {
            block: block as u32,
            now: 0,
            threads: vec![Moment::default(); threads],
            committed: vec![0; threads],
            fences: vec![None; threads],
            barriers: HashMap::new(),
            mbarriers: HashMap::new(),
            within_block: HashMap::new(),
            published,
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
        let queue = self.threads.len() + thread;
        Outlook { block: self.block, thread, queue, landed: *landed, clock: &known.this_block, known }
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
    fn add_accesses(&self, into: &mut Knowledge, thread: usize, moment: &Moment, time: u32) {
        raise(&mut into.this_block, thread, time);
        if moment.landed > 0 {
            raise(&mut into.this_block, self.threads.len() + thread, moment.landed);
        }
    }

    /// Returns `into`, joined with everything that these lanes of a warp know and have done.
    fn release(&mut self, warp: usize, lanes: u32, mut into: Knowledge) -> Knowledge {
        let now = self.tick();
        // Neighbouring lanes usually share their knowledge, which then needs to be joined only once.
        let mut last = [std::ptr::null(); 2];
        let mut is_new = |which: usize, moment: &Moment| {
            std::mem::replace(&mut last[which], Rc::as_ptr(&moment.known)) != Rc::as_ptr(&moment.known)
        };
        for thread in lanes_of(lanes).map(|lane| warp * LANES + lane) {
            let moment = &self.threads[thread];
            if is_new(0, moment) {
                into.join(&moment.known);
            }
            self.add_accesses(&mut into, thread, moment, now);
            if let Some((moment, time, true)) = &self.fences[thread] {
                let fenced = into.fenced.get_or_insert_default();
                if is_new(1, moment) {
                    fenced.join_clocks(&moment.known);
                }
                self.add_accesses(fenced, thread, moment, *time);
            }
        }
        into
    }

    /// Adds `news` to what these lanes of a warp know. Neighbours that shared their knowledge still share it.
    fn acquire(&mut self, warp: usize, lanes: u32, news: &Knowledge) {
        let mut last: Option<[Rc<Knowledge>; 2]> = None;
        for lane in lanes_of(lanes) {
            let known = &mut self.threads[warp * LANES + lane].known;
            let [_, after] = last.take_if(|[before, _]| Rc::ptr_eq(before, known)).unwrap_or_else(|| {
                let mut after = Knowledge::clone(known);
                after.join(news);
                [known.clone(), Rc::new(after)]
            });
            last = Some([std::mem::replace(known, after.clone()), after]);
        }
    }

    /// Replaces the knowledge of `threads` with `all`, which must include it.
    fn replace(&mut self, threads: impl Iterator<Item = usize>, all: Knowledge) {
        let all = Rc::new(all);
        threads.for_each(|thread| self.threads[thread].known = all.clone());
    }

    /// `bar.warp.sync`: each of these lanes learns what all of them know and have done.
    pub fn synchronise(&mut self, warp: usize, lanes: u32) {
        let all = self.release(warp, lanes, Knowledge::default());
        self.replace(lanes_of(lanes).map(|lane| warp * LANES + lane), all);
    }

    /// Records that these lanes of a warp have arrived at a block-level barrier.
    pub fn arrive(&mut self, barrier: usize, warp: usize, lanes: u32) {
        let so_far = self.barriers.remove(&barrier).unwrap_or_default();
        let all = self.release(warp, lanes, so_far);
        self.barriers.insert(barrier, all);
    }

    /// Opens a block-level barrier. The threads of the warps in the mask `warps` acquire what all arrivals released.
    pub fn open(&mut self, barrier: usize, warps: u32) {
        let all = self.barriers.remove(&barrier).unwrap_or_default();
        self.replace(lanes_of(warps).flat_map(|warp| warp * LANES..(warp + 1) * LANES), all);
    }

    /// The record of an `mbarrier`, advanced to `phase`.
    fn phases(&mut self, mbarrier: u64, phase: u32) -> &mut Phases {
        let agent = 2 * self.threads.len() + self.mbarriers.len();
        let phases = self.mbarriers.entry(mbarrier).or_insert_with(|| Phases { agent, ..Phases::default() });
        if std::mem::replace(&mut phases.phase, phase) != phase {
            raise(&mut phases.open.this_block, phases.agent, phases.base.wrapping_add(phase));
            phases.closed = Rc::new(phases.open.clone());
        }
        phases
    }

    pub fn init_mbarrier(&mut self, mbarrier: u64) {
        if let Some(phases) = self.mbarriers.get_mut(&mbarrier) {
            *phases = Phases { agent: phases.agent, base: phases.base.wrapping_add(phases.phase), ..Phases::default() };
        }
    }

    pub fn arrive_at_mbarrier(&mut self, mbarrier: u64, phase: u32, warp: usize, lanes: u32) {
        let so_far = std::mem::take(&mut self.phases(mbarrier, phase).open);
        self.phases(mbarrier, phase).open = self.release(warp, lanes, so_far);
    }

    /// Records that these lanes have seen all phases before `phase` complete.
    pub fn pass_mbarrier(&mut self, mbarrier: u64, phase: u32, warp: usize, lanes: u32) {
        let closed = self.phases(mbarrier, phase).closed.clone();
        self.acquire(warp, lanes, &closed);
    }

    pub fn fence(&mut self, thread: usize, beyond_block: bool) {
        self.fences[thread] = Some((self.threads[thread].clone(), self.tick(), beyond_block));
    }

    /// Called before `thread` makes a strong write. Publishes at that location whatever fences have covered.
    pub fn publish(&mut self, thread: usize, at: Location) {
        let mut for_all = self.threads[thread].known.fenced.clone();
        if let Some((moment, time, beyond_block)) = &self.fences[thread] {
            let mut news = Knowledge::clone(&moment.known);
            self.add_accesses(&mut news, thread, moment, *time);
            self.within_block.entry(at).or_default().join(&news);
            if *beyond_block {
                for_all.get_or_insert_default().join_clocks(&news);
            }
        }
        let Some(news) = for_all else { return };
        self.within_block.entry(at).or_default().join(&news);
        if at.space == Space::Global {
            let mut published = lock(self.published);
            let clocks = published.entry(at.address).or_default();
            join_all(clocks, &news.other_blocks);
            join(Arc::make_mut(Arc::make_mut(clocks).entry(self.block).or_default()), &news.this_block);
        }
    }

    /// Called after these lanes have made a strong read. They acquire whatever was published at that location.
    pub fn learn(&mut self, at: Location, warp: usize, lanes: u32) {
        let mut news = self.within_block.get(&at).cloned();
        if let Some(clocks) = lock(self.published).get(&at.address).filter(|_| at.space == Space::Global) {
            join_all(&mut news.get_or_insert_default().other_blocks, clocks);
        }
        news.inspect(|news| self.acquire(warp, lanes, news));
    }
}
