//! What happens before what, as vector clocks.
//!
//! An agent is a thread, a thread's queue of `cp.async` copies, or the bulk copies that report to one `mbarrier`. Each
//! has its own time: the block's count of synchronisations, the number of the group, and the number of the phase. A
//! clock says, for each agent, before which time all its accesses are known to be over.
//!
//! A fence and then a strong write publish what the thread knew at the fence, and any strong read of that place
//! learns it. The write may be another thread's, after a barrier. PTX asks for a fence after the read too; its absence
//! is not noticed.

use super::lock;
use super::stamp::Stamp;
use crate::emu::{LANES, Location, lanes_of};
use crate::ptx::ast::Space;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

/// A time for each agent of one block. Those past its end are zero.
type Clock = Vec<u32>;
/// A clock for each of several blocks.
type Clocks = Arc<BTreeMap<u32, Arc<Clock>>>;

/// What has been published to other blocks, by global address.
pub type Published = Mutex<HashMap<u64, Clocks>>;

fn raise(clock: &mut Clock, agent: usize, time: u32) {
    clock.resize(clock.len().max(agent + 1), 0);
    clock[agent] = clock[agent].max(time);
}

fn join(clock: &mut Clock, other: &Clock) {
    clock.resize(clock.len().max(other.len()), 0);
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

fn join_all(clocks: &mut Clocks, others: &Clocks) {
    if clocks.is_empty() {
        *clocks = others.clone();
    } else if !Arc::ptr_eq(clocks, others) {
        for (block, other) in others.iter() {
            let own = Arc::make_mut(clocks).entry(*block).or_insert_with(|| other.clone());
            if !Arc::ptr_eq(own, other) {
                join(Arc::make_mut(own), other);
            }
        }
    }
}

#[derive(Clone, Default)]
struct Knowledge {
    own_block: Clock,
    others: Clocks,
    /// The part of it that some thread has fenced for other blocks.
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
        join(&mut self.own_block, &other.own_block);
        if !other.others.is_empty() {
            join_all(&mut self.others, &other.others);
        }
    }
}

/// A thread at some moment. Threads that have synchronised share what they know.
#[derive(Clone, Default)]
struct Moment {
    known: Rc<Knowledge>,
    /// Its groups of copies that it has waited for.
    landed: u32,
}

#[derive(Default)]
struct Phases {
    agent: usize,
    /// The agent's time at phase 0, which grows when the barrier is initialised again.
    base: u32,
    phase: u32,
    /// What the arrivals of this phase have brought, and what those of all before it did.
    open: Knowledge,
    closed: Rc<Knowledge>,
}

/// What one thread knows now.
pub struct Outlook<'a> {
    block: u32,
    thread: usize,
    queue: usize,
    landed: u32,
    clock: &'a [u32],
    known: &'a Knowledge,
}

impl Outlook<'_> {
    /// Whether an access is over before anything that the thread does now.
    #[inline(always)]
    pub fn is_after(&self, earlier: Stamp) -> bool {
        let (agent, time) = (earlier.agent(), earlier.time());
        let in_clock = |clock: &[u32]| clock.get(agent).is_some_and(|&known| time < known);
        if earlier.block() != self.block {
            return self.known.others.get(&earlier.block()).is_some_and(|clock| in_clock(clock));
        }
        in_clock(self.clock) || agent == self.thread || (agent == self.queue && time < self.landed)
    }
}

pub struct Order<'a> {
    block: u32,
    now: u32,
    threads: Vec<Moment>,
    committed: Vec<u32>,
    /// Each thread's last fence: the moment, the time, and whether it reaches beyond the block.
    fences: Vec<Option<(Moment, u32, bool)>>,
    barriers: HashMap<usize, Knowledge>,
    mbarriers: HashMap<u64, Phases>,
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

    /// The agent and the time of a thread's own access.
    #[inline(always)]
    pub fn of_thread(&self, thread: usize) -> (usize, u32) {
        (thread, self.now)
    }

    pub fn of_copy(&self, thread: usize) -> (usize, u32) {
        (self.threads.len() + thread, self.committed[thread])
    }

    pub fn of_bulk_copy(&mut self, mbarrier: u64, phase: u32) -> (usize, u32) {
        let phases = self.phases(mbarrier, phase);
        (phases.agent, phases.base.wrapping_add(phase))
    }

    #[inline(always)]
    pub fn outlook(&self, thread: usize) -> Outlook<'_> {
        let Moment { known, landed } = &self.threads[thread];
        let queue = self.threads.len() + thread;
        Outlook { block: self.block, thread, queue, landed: *landed, clock: &known.own_block, known }
    }

    pub fn commit_copies(&mut self, thread: usize) {
        self.committed[thread] += 1;
    }

    pub fn wait_for_copies(&mut self, thread: usize, newest: u32) {
        let landed = &mut self.threads[thread].landed;
        *landed = self.committed[thread].saturating_sub(newest).max(*landed);
    }

    fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    /// Adds what a thread itself had done by `time`.
    fn add_own(&self, into: &mut Knowledge, thread: usize, moment: &Moment, time: u32) {
        raise(&mut into.own_block, thread, time);
        if moment.landed > 0 {
            raise(&mut into.own_block, self.threads.len() + thread, moment.landed);
        }
    }

    /// Adds all that some lanes of a warp know and have done.
    fn release(&mut self, warp: usize, lanes: u32, mut into: Knowledge) -> Knowledge {
        let (now, mut last) = (self.tick(), [std::ptr::null(); 2]);
        let mut is_new = |which: usize, moment: &Moment| {
            std::mem::replace(&mut last[which], Rc::as_ptr(&moment.known)) != Rc::as_ptr(&moment.known)
        };
        for thread in lanes_of(lanes).map(|lane| warp * LANES + lane) {
            let moment = &self.threads[thread];
            if is_new(0, moment) {
                into.join(&moment.known);
            }
            self.add_own(&mut into, thread, moment, now);
            if let Some((moment, time, true)) = &self.fences[thread] {
                let fenced = into.fenced.get_or_insert_default();
                if is_new(1, moment) {
                    fenced.join_clocks(&moment.known);
                }
                self.add_own(fenced, thread, moment, *time);
            }
        }
        into
    }

    /// Adds to what some lanes of a warp know.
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

    /// Gives threads `all` in place of what they know, which is part of it.
    fn replace(&mut self, threads: impl Iterator<Item = usize>, all: Knowledge) {
        let all = Rc::new(all);
        threads.for_each(|thread| self.threads[thread].known = all.clone());
    }

    pub fn synchronise(&mut self, warp: usize, lanes: u32) {
        let all = self.release(warp, lanes, Knowledge::default());
        self.replace(lanes_of(lanes).map(|lane| warp * LANES + lane), all);
    }

    pub fn arrive(&mut self, barrier: usize, warp: usize, lanes: u32) {
        let so_far = self.barriers.remove(&barrier).unwrap_or_default();
        let all = self.release(warp, lanes, so_far);
        self.barriers.insert(barrier, all);
    }

    pub fn open(&mut self, barrier: usize, warps: u32) {
        let all = self.barriers.remove(&barrier).unwrap_or_default();
        self.replace(lanes_of(warps).flat_map(|warp| warp * LANES..(warp + 1) * LANES), all);
    }

    /// The record of an `mbarrier`, brought up to `phase`.
    fn phases(&mut self, mbarrier: u64, phase: u32) -> &mut Phases {
        let agent = 2 * self.threads.len() + self.mbarriers.len();
        let phases = self.mbarriers.entry(mbarrier).or_insert_with(|| Phases { agent, ..Phases::default() });
        if std::mem::replace(&mut phases.phase, phase) != phase {
            raise(&mut phases.open.own_block, phases.agent, phases.base.wrapping_add(phase));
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

    /// Some lanes have seen that the phases before `phase` are over.
    pub fn pass_mbarrier(&mut self, mbarrier: u64, phase: u32, warp: usize, lanes: u32) {
        let closed = self.phases(mbarrier, phase).closed.clone();
        self.acquire(warp, lanes, &closed);
    }

    pub fn fence(&mut self, thread: usize, beyond_block: bool) {
        self.fences[thread] = Some((self.threads[thread].clone(), self.tick(), beyond_block));
    }

    /// A thread is about to make a strong write.
    pub fn publish(&mut self, thread: usize, at: Location) {
        let mut for_all = self.threads[thread].known.fenced.clone();
        if let Some((moment, time, beyond_block)) = &self.fences[thread] {
            let mut news = Knowledge::clone(&moment.known);
            self.add_own(&mut news, thread, moment, *time);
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
            join_all(clocks, &news.others);
            join(Arc::make_mut(Arc::make_mut(clocks).entry(self.block).or_default()), &news.own_block);
        }
    }

    /// Some lanes have made a strong read.
    pub fn learn(&mut self, at: Location, warp: usize, lanes: u32) {
        let mut news = self.within_block.get(&at).cloned();
        if let Some(clocks) = lock(self.published).get(&at.address).filter(|_| at.space == Space::Global) {
            join_all(&mut news.get_or_insert_default().others, clocks);
        }
        news.inspect(|news| self.acquire(warp, lanes, news));
    }
}
