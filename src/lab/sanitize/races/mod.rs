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
//! | [`history`], [`shadow`], [`stamp`] | remember the recent accesses to each piece of memory |
//! | [`flags`], [`tested`] | follow releases and acquires |
//! | [`happens_before`], [`clocks`] | track which accesses are ordered |

mod clocks;
mod flags;
pub mod happens_before;
pub mod history;
pub mod shadow;
pub mod stamp;
pub mod tested;
mod verdict;

use super::causes::Findings;
use super::lock;
use crate::emu::program::{Action, Address, Collective::*, Fence, Mbarrier, Ordering, Scope, Semantics};
use crate::emu::{Access, Event, Location, Problem, Touch, View, Words, lanes_of};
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
    None,
    /// A load, a store or an atomic.
    Access(Ordering),
    Fence(Fence),
    /// Starts an asynchronous copy. A bulk copy has the address of the `mbarrier` that tracks it.
    Copy(Option<Address>),
    CommitCopies,
    WaitCopies(u32),
    Mbarrier(Mbarrier),
}

/// The race checker's only full match on instructions. It has no wildcard, so a new instruction must be added here.
#[inline(always)]
fn effect(action: Action) -> Effect {
    match action {
        Action::Load { address, ordering, .. }
        | Action::Store { address, ordering, .. }
        | Action::Atomic { address, ordering, .. } => {
            // Every scope includes all the threads that can reach a block's shared memory.
            let scope = if address.space == Some(Space::Shared) { Scope::Device } else { ordering.scope };
            Effect::Access(Ordering { scope, ..ordering })
        }
        Action::Fence(fence) => Effect::Fence(fence),
        Action::CopyAsync { .. } => Effect::Copy(None),
        Action::CopyBulk { mbarrier, .. } => Effect::Copy(Some(mbarrier)),
        Action::CommitCopies => Effect::CommitCopies,
        Action::WaitCopies(newest) => Effect::WaitCopies(newest),
        Action::Mbarrier(_, operation) => Effect::Mbarrier(operation),
        // These two order accesses through the `Event`s that they raise.
        Action::Barrier { .. } | Action::Collective(Sync) => Effect::None,
        // These exchange registers, but do not order memory accesses.
        Action::Collective(Shuffle(_) | Vote(_) | MatchAny | MatchAll | Reduce(_) | Elect) => Effect::None,
        Action::Compute(_) | Action::ActiveMask | Action::Clock | Action::Nothing | Action::Mark => Effect::None,
        Action::Undefine(_) | Action::Branch(_) | Action::Exit | Action::Trap(_) => Effect::None,
    }
}

/// The locations of the accesses that pass `wanted`, each with a mask of lanes. Consecutive lanes that use the same
/// location share one entry.
fn places(accesses: &[Access], wanted: impl Fn(&&Access) -> bool) -> impl Iterator<Item = (Location, u32)> {
    let lanes = move |run: &[Access]| run.iter().filter(&wanted).map(|access| 1 << access.lane).sum();
    accesses
        .chunk_by(|one, next| one.at == next.at)
        .map(move |run| (run[0].at, lanes(run)))
        .filter(|(_, lanes)| *lanes != 0)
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

/// The race checker of one block.
pub struct Races<'a> {
    history: &'a History<'a>,
    order: Order,
    flags: Flags<'a>,
    shared_bytes: u64,
    shared: Vec<Page>,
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
    pub fn new(history: &'a History<'a>, block: u64) -> Self {
        let grid = history.launch.grid;
        Self {
            history,
            order: Order::new(block, grid.geometry.threads() as usize),
            flags: Flags::new(block, history.published.as_ref()),
            shared_bytes: grid.shared_bytes(),
            shared: vec![Page::default(); grid.shared_bytes().div_ceil(PAGE_BYTES) as usize],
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
            Space::Shared if at.address + bytes <= self.shared_bytes => &mut self.shared[number as usize],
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

    /// Checks and records the source or the destination of an asynchronous copy, which may span several pages.
    fn record_copy(&mut self, view: &View<Words>, mut access: Access, held: &mut Held<'a>, findings: &mut Findings) {
        let (thread, conflicts) = (view.thread(access.lane), Conflicts::of(access.touch, Ordering::WEAK));
        let end = access.at.address.saturating_add(access.bytes.min(self.shared_bytes));
        let (mut when, mut known) = (self.order.of_copy(thread), None);
        if let Effect::Copy(Some(mbarrier)) = effect(view.operation().action) {
            let mbarrier = view.location(mbarrier, 4, access.lane).address;
            let Some(phase) = view.block.mbarrier_phase(mbarrier) else { return };
            when = self.order.of_bulk_copy(mbarrier, phase);
            known = Some(self.order.release(view.warp, 1 << access.lane, Knowledge::default()));
        }
        let cover = if access.at.space == Space::Shared { Cover::SharedProxy } else { Cover::GlobalProxy };
        let stamp = Stamp::new(view.block.index(), thread, view.at, conflicts.class, when);
        let entry =
            Entry { stamp, conflicts, digest: 0, proxied: known.as_ref().map(|known| &known.fenced[cover as usize]) };
        while access.at.address < end {
            access.bytes = (end - access.at.address).min(PAGE_BYTES - access.at.address % PAGE_BYTES);
            self.record(&access, entry, held, findings);
            access.at.address += access.bytes;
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
        let (mut held, block, action) = (None, view.block.index(), view.operation().action);
        self.outcome.grown = 0;
        if matches!(first.touch, Touch::CopyFrom | Touch::CopyTo) {
            accesses.iter().for_each(|&access| self.record_copy(view, access, &mut held, findings));
        } else {
            let of_mbarrier = Ordering { semantics: Semantics::Relaxed, scope: Scope::Device };
            let ordering = if let Effect::Access(ordering) = effect(action) { ordering } else { of_mbarrier };
            let conflicts = Conflicts::of(first.touch, ordering);
            let is_plain_store = first.touch == Touch::Write && matches!(action, Action::Store { .. });
            // A misaligned access is about to fault.
            for access in accesses.iter().filter(|access| access.at.address & (access.bytes - 1) == 0) {
                let thread = view.thread(access.lane);
                let stamp = Stamp::new(block, thread, view.at, conflicts.class, self.order.of_thread(thread));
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
        let threads = lanes_of(view.active).map(|lane| view.thread(lane));
        match effect(view.operation().action) {
            Effect::CommitCopies => threads.for_each(|thread| self.order.commit_copies(thread)),
            Effect::WaitCopies(newest) => threads.for_each(|thread| self.order.wait_for_copies(thread, newest)),
            Effect::Fence(fence) => self.order.fence(view.warp, view.active, fence),
            Effect::Access(ordering) if ordering.is_strong() => {
                for place in places(accesses, |_| true) {
                    self.flags.access(&mut self.order, view, place, accesses[0].touch, ordering);
                }
            }
            Effect::Mbarrier(Mbarrier::Init) => {
                accesses.iter().for_each(|access| self.order.init_mbarrier(access.at.address))
            }
            Effect::Mbarrier(Mbarrier::Arrive { relaxed }) => {
                let arrivals = view.operation().inputs[2];
                for (at, lanes) in places(accesses, |access| view.word(arrivals, access.lane) > 0) {
                    let phase = view.block.mbarrier_phase(at.address).unwrap_or_default();
                    self.order.arrive_at_mbarrier((at.address, phase), view.warp, lanes, relaxed);
                }
            }
            Effect::Mbarrier(Mbarrier::Invalidate | Mbarrier::Test { .. }) => {}
            Effect::None | Effect::Access(_) | Effect::Copy(_) => {}
        }
        Ok(())
    }

    /// Records the synchronisation that the operation has completed. `accesses` are those that [`Self::before`] had.
    pub fn after(&mut self, view: &View<Words>, accesses: &[Access], events: &[Event]) {
        self.flags.unlock();
        // On a GPU a test may fail where it succeeds here, so it orders nothing unless the thread looks at its result.
        if let Effect::Mbarrier(Mbarrier::Test { relaxed }) = effect(view.operation().action)
            && self.history.is_result_used(view.at)
        {
            let is_complete = view.operation().outputs[0];
            for (at, lanes) in places(accesses, |access| view.word(is_complete, access.lane) & 1 == 1) {
                let phase = view.block.mbarrier_phase(at.address).unwrap_or_default();
                self.order.pass_mbarrier((at.address, phase), view.warp, lanes, relaxed);
            }
        }
        events.iter().for_each(|&event| self.order.synchronise(view.warp, event));
    }
}
