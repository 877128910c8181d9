//! Finds data races in shared and global memory, by the rules of PTX's memory model.
//!
//! Two accesses race if they overlap, at least one writes, and no synchronisation orders them. The exception is two
//! *strong* accesses whose scopes include each other's thread. Strong accesses are the atomic, volatile, relaxed,
//! acquire and release ones. Running in the same warp does not order two lanes, and neither does a shuffle or a vote:
//!
//! ```text
//! st.shared.u32 [mine], x;
//! bar.warp.sync -1;              // without this line, the load races with the neighbouring lane's store
//! ld.shared.u32 y, [neighbour];
//! ```
//!
//! An asynchronous copy counts as in progress until a thread has waited for it. The checker does not notice two strong
//! accesses of different sizes, which PTX counts as a race. [`shadow`], [`flags`] and [`tested`] say what else it
//! misses.
//!
//! | module | job |
//! |---|---|
//! | [`verdict`] | decides what a conflict amounts to |
//! | [`lifetime`] | checks that shared memory outlasts its use by other blocks and by copies |
//! | [`history`], [`shadow`], [`stamp`] | remember the recent accesses to each piece of memory |
//! | [`flags`], [`tested`] | follow releases and acquires |
//! | [`happens_before`], [`clocks`] | track which accesses are ordered |

mod clocks;
mod flags;
pub mod happens_before;
pub mod history;
mod lifetime;
pub mod shadow;
pub mod stamp;
pub mod tested;
mod verdict;

use super::causes::Findings;
use super::lock;
use crate::emu::program::{Action, Collective::*, Fence, Mbarrier, Ordering, Reach, Scope, Semantics};
use crate::emu::{Access, Event, Location, Placement, Problem, Touch, View, Words};
use crate::ptx::ast::Space;
use clocks::{Cover, Knowledge, Seen};
use flags::Flags;
use happens_before::{Order, Outlook};
use history::History;
use shadow::{Outcome, PAGE_BYTES, Page, Probe};
use stamp::{Conflicts, Stamp};
use std::hash::Hasher;
use std::sync::MutexGuard;

/// How an instruction takes part in synchronisation. The memory that it accesses comes from [`View::accesses`].
enum Effect {
    /// It orders nothing, or does so in a way that [`Order::synchronise`] follows.
    None,
    /// A load, a store or an atomic.
    Access(Ordering),
    Fence(Fence),
}

/// The race checker's only full match on instructions. It has no wildcard, so a new instruction must be added here.
#[inline(always)]
fn effect(action: Action) -> Effect {
    match action {
        Action::Load { address, ordering, .. }
        | Action::Store { address, ordering, .. }
        | Action::Atomic { address, ordering, .. } => {
            // Every scope includes all the threads that can reach shared memory without `mapa`.
            let is_in_block = address.space == Some(Space::Shared) && address.reach == Reach::Unranked;
            let scope = if is_in_block { Scope::Device } else { ordering.scope };
            Effect::Access(Ordering { scope, ..ordering })
        }
        Action::Fence(fence) => Effect::Fence(fence),
        Action::CopyAsync { .. } | Action::CopyBulk(_) | Action::CommitCopies(_) | Action::WaitCopies { .. } => {
            Effect::None
        }
        // These order accesses through the `Event`s that they raise.
        Action::Barrier { .. } | Action::Collective(Sync) | Action::Mbarrier(..) => Effect::None,
        Action::ClusterArrive { .. } | Action::ClusterWait => Effect::None,
        // These exchange registers, but do not order memory accesses.
        Action::Collective(Shuffle(_) | Vote(_) | MatchAny | MatchAll | Reduce(_) | Elect) => Effect::None,
        Action::Collective(Arrange(_) | Multiply(_)) | Action::Print(_) => Effect::None,
        Action::Compute(_) | Action::ActiveMask | Action::Clock | Action::Nothing | Action::Mark => Effect::None,
        Action::Undefine(_) | Action::Branch(_) | Action::Exit | Action::Trap(_) => Effect::None,
    }
}

/// The locations of the accesses, each with a mask of lanes. Consecutive lanes that use the same location share one
/// entry.
fn places(accesses: &[Access]) -> impl Iterator<Item = (Location, u32)> {
    let lanes = |run: &[Access]| run.iter().map(|access| 1 << access.lane).sum();
    accesses.chunk_by(|one, next| one.at == next.at).map(move |run| (run[0].at, lanes(run)))
}

/// The [digest](Probe::digest) of one lane's part of a plain store.
#[inline(always)]
fn digest(view: &View<Words>, access: &Access) -> u64 {
    let used = u32::MAX >> (32 - 8 * access.bytes.min(4));
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write_u64(access.at.address << 5 | access.bytes);
    for &slot in &view.operation().inputs[2..] {
        hasher.write_u32(view.word(slot, access.lane) & used);
    }
    hasher.finish() | 1
}

/// The race checker of one cluster.
pub struct Races<'a> {
    history: &'a History<'a>,
    order: Order,
    flags: Flags<'a>,
    placement: Placement,
    shared: Vec<Page>,
    /// An entry for each block, or none if nothing outside a block can use its shared memory.
    visits: Vec<lifetime::Visits>,
    outcome: Outcome,
}

/// The number and the lock of the global page that the previous lane used. The next lane usually needs the same page.
type Held<'a> = Option<(u64, MutexGuard<'a, Page>)>;

/// What the shadow memory needs to know about an access, besides its place.
#[derive(Clone, Copy)]
struct Entry<'a> {
    stamp: Stamp,
    conflicts: Conflicts,
    digest: u64,
    /// For a bulk copy, the accesses that a proxy fence has ordered before it. No others count.
    proxied: Option<&'a Seen>,
}

/// `outlook` as it holds for the operation `at`: without what flags have passed on, unless the operation depends on
/// one.
#[inline(always)]
fn as_tested<'a>(history: &History, mut outlook: Outlook<'a>, at: usize) -> Outlook<'a> {
    outlook.by_flags.take_if(|_| !history.depends_on_flag(at));
    outlook
}

impl<'a> Races<'a> {
    pub fn new(history: &'a History<'a>, cluster: u64) -> Self {
        let placement = history.launch.grid.placement;
        let is_visited = placement.ranks > 1 || history.copies_out_of_shared;
        Self {
            history,
            order: Order::new(cluster, &placement),
            flags: Flags::new(cluster, placement.ranks, history.published.as_ref()),
            placement,
            shared: vec![Page::default(); placement.shared_end().div_ceil(PAGE_BYTES) as usize],
            visits: vec![Default::default(); if is_visited { placement.ranks } else { 0 }],
            outcome: Outcome::default(),
        }
    }

    /// The accesses that happen before those that `thread` makes at the operation `at`.
    fn outlook(&self, thread: usize, at: usize) -> Outlook<'_> {
        as_tested(self.history, self.order.outlook(thread), at)
    }

    /// Checks and records an access that lies within one page. It ignores accesses outside shared and global memory,
    /// and those that are about to fault.
    #[inline(always)]
    fn record(&mut self, access: &Access, entry: Entry, held: &mut Held<'a>, findings: &mut Findings) {
        let (Access { at, bytes, .. }, Entry { stamp, conflicts, digest, proxied }) = (*access, entry);
        let number = at.address / PAGE_BYTES;
        let page = match at.space {
            // Only cooperative groups use the reserved memory, and they rely on the lanes of a warp running together.
            Space::Shared if self.placement.holds(at.address, bytes) && !self.placement.is_reserved(at.address) => {
                if !self.visits.is_empty() {
                    self.visit(access, stamp, findings);
                }
                &mut self.shared[number as usize]
            }
            Space::Global => {
                if held.as_ref().is_none_or(|(held_number, _)| *held_number != number) {
                    *held = None;
                    *held = self.history.page(at.address).map(|page| (number, lock(page)));
                }
                let Some((_, page)) = held else { return };
                if self.history.starts_early && !self.order.is_after_previous_launch(stamp.thread()) {
                    self.check_early(access, stamp, findings);
                }
                page
            }
            _ => return,
        };
        let outlook = proxied.map_or_else(|| self.order.outlook(stamp.thread()), |seen| self.order.outlook_on(seen));
        let probe = Probe { stamp, conflicts, outlook: as_tested(self.history, outlook, stamp.at()), digest };
        page.touch(at.address % PAGE_BYTES, bytes, &probe, &mut self.outcome);
        if !(self.outcome.rivals.is_empty() && self.outcome.repeated.is_empty()) {
            self.report(access, stamp, findings);
        }
    }

    /// Checks and records the sources and the destinations of asynchronous copies, which may span several pages.
    fn record_copies(&mut self, view: &View<Words>, accesses: &[Access], held: &mut Held<'a>, findings: &mut Findings) {
        let bulk = if let Action::CopyBulk(bulk) = view.operation().action { Some(bulk) } else { None };
        let reduces = bulk.is_some_and(|bulk| bulk.reduction.is_some());
        for of_lane in accesses.chunk_by(|one, next| one.lane == next.lane) {
            let lane = of_lane[0].lane;
            let known = bulk.map(|_| self.order.release(view.warp, 1 << lane, Knowledge::default()));
            for mut access in of_lane.iter().copied() {
                let touch = if reduces && access.touch == Touch::CopyTo { Touch::Atomic } else { access.touch };
                let conflicts = Conflicts::of(touch, Ordering::WEAK);
                let Some(when) = self.order.of_copy(view, &access) else { continue };
                let cover = if access.at.space == Space::Shared { Cover::SharedProxy } else { Cover::GlobalProxy };
                let proxied = known.as_ref().map(|known| &known.fenced[cover as usize]);
                let entry =
                    Entry { stamp: Stamp::new(view, lane, conflicts.class, when), conflicts, digest: 0, proxied };
                // A copy that is larger than shared memory is about to fault.
                let end = access.at.address.saturating_add(access.bytes.min(view.cluster.grid().shared_bytes()));
                while access.at.address < end {
                    access.bytes = (end - access.at.address).min(PAGE_BYTES - access.at.address % PAGE_BYTES);
                    self.record(&access, entry, held, findings);
                    access.at.address += access.bytes;
                }
            }
        }
    }

    /// Checks and records the `accesses` of the operation that a warp is about to execute.
    fn record_all(
        &mut self,
        view: &View<Words>,
        accesses: &[Access],
        findings: &mut Findings,
    ) -> Result<(), Box<Problem>> {
        let Some(first) = accesses.first() else { return Ok(()) };
        let (mut held, action) = (None, view.operation().action);
        self.outcome.grown = 0;
        if matches!(first.touch, Touch::CopyFrom | Touch::CopyTo) {
            self.record_copies(view, accesses, &mut held, findings);
        } else {
            let of_mbarrier = Ordering { semantics: Semantics::Relaxed, scope: Scope::Device };
            let ordering = if let Effect::Access(ordering) = effect(action) { ordering } else { of_mbarrier };
            let conflicts = Conflicts::of(first.touch, ordering);
            let is_plain_store = first.touch == Touch::Write && matches!(action, Action::Store { .. });
            // A misaligned access is about to fault.
            for access in accesses.iter().filter(|access| access.at.address & (access.bytes - 1) == 0) {
                let thread = view.thread(access.lane);
                let stamp = Stamp::new(view, access.lane, conflicts.class, self.order.of_thread(thread));
                let digest = if is_plain_store { digest(view, access) } else { 0 };
                self.record(access, Entry { stamp, conflicts, digest, proxied: None }, &mut held, findings);
            }
        }
        self.history.grow(if held.is_some() { self.outcome.grown as u64 } else { 0 }, first.lane)
    }

    /// Checks the operation that a warp is about to execute, and records how it synchronises.
    pub fn before(
        &mut self,
        view: &View<Words>,
        accesses: &[Access],
        findings: &mut Findings,
    ) -> Result<(), Box<Problem>> {
        self.record_all(view, accesses, findings)?;
        match effect(view.operation().action) {
            Effect::Fence(fence) => self.order.fence(view.warp, view.active, fence),
            Effect::Access(ordering) if ordering.is_strong() => {
                for place in places(accesses) {
                    self.flags.access(&mut self.order, view, place, accesses[0].touch, ordering);
                }
            }
            Effect::None | Effect::Access(_) => {}
        }
        Ok(())
    }

    /// Records the synchronisation that the operation has completed.
    pub fn after(&mut self, view: &View<Words>, events: &[Event], findings: &mut Findings) {
        match view.operation().action {
            // On a GPU a test may fail where it succeeds here, so it orders nothing unless the thread looks at its
            // result.
            Action::Mbarrier(_, Mbarrier::Test { .. }) if !self.history.is_result_used(view.at) => return,
            Action::Exit if !self.visits.is_empty() => self.exit(view, findings),
            _ => {}
        }
        self.order.synchronise(view, events);
    }
}
