//! Finds data races, and reads of memory that was never written, in shared and global memory.
//!
//! Two accesses race if they overlap, at least one writes, they are not both *strong*, and no synchronisation orders
//! them. Strong accesses are the atomic, volatile, relaxed, acquire and release ones. Running in the same warp does not
//! order two lanes, and neither does a shuffle or a vote:
//!
//! ```text
//! st.shared.u32 [mine], x;
//! bar.warp.sync -1;              // without this line, the load races with the neighbouring lane's store
//! ld.shared.u32 y, [neighbour];
//! ```
//!
//! An asynchronous copy counts as in progress until a thread has waited for it. The checker does not look at the scope
//! of a strong access, and does not notice a missing `fence.proxy.async`.

use super::finding::{Findings, Kind, Witness};
use super::happens_before::{Order, Published};
use super::lock;
use super::shadow::{Outcome, PAGE_BYTES, Page};
use super::stamp::Stamp;
use crate::emu::program::{Action, Address, Collective::*, Mbarrier};
use crate::emu::{
    Access, Event, FaultKind, Global, GlobalMemory, Grid, Location, Problem, Touch, View, Words, lanes_of,
};
use crate::ptx::ast::Space;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

/// The shadow pages of a global buffer are allocated on first use, in groups of this many.
const GROUP: u64 = 256;

type Group = OnceLock<Box<[Mutex<Page>]>>;

/// How an instruction takes part in synchronisation. The memory that it accesses comes from [`View::accesses`].
enum Effect {
    None,
    /// A strong access, which can pass on what a fence has ordered.
    Strong(Touch),
    /// A fence, and whether its scope is wider than the block.
    Fence(bool),
    /// Starts an asynchronous copy. A bulk copy has the address of the `mbarrier` that tracks it.
    Copy(Option<Address>),
    CommitCopies,
    WaitCopies(u32),
    Mbarrier(Mbarrier),
}

/// The race checker's only match on instructions. It has no wildcard, so a new instruction must be added here.
#[inline(always)]
fn effect(action: Action) -> Effect {
    match action {
        Action::Load { strong: false, .. } | Action::Store { strong: false, .. } => Effect::None,
        Action::Load { strong: true, .. } => Effect::Strong(Touch::StrongRead),
        Action::Store { strong: true, .. } => Effect::Strong(Touch::StrongWrite),
        Action::Atomic { .. } => Effect::Strong(Touch::Atomic),
        Action::Fence { beyond_block } => Effect::Fence(beyond_block),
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
        Action::Branch(_) | Action::Exit | Action::Trap(_) => Effect::None,
    }
}

/// The race checker's state that all blocks of a launch share.
pub struct Launch<'a> {
    grid: &'a Grid,
    global: &'a Global,
    /// The addresses of the buffers that must be written before they are read.
    blank: &'a [u64],
    /// Each buffer's address and shadow pages, sorted by address.
    groups: Vec<(u64, Vec<Group>)>,
    published: Published,
    /// Whether the kernel has a fence. If not, strong accesses order nothing and need no tracking.
    has_fences: bool,
    /// The bytes that the shadow of global memory takes now, and the most that it may take.
    memory_used: AtomicU64,
    memory: u64,
}

impl<'a> Launch<'a> {
    pub fn new(grid: &'a Grid, global: &'a Global, blank: &'a [u64], memory: u64) -> Self {
        let has_fences = grid.program.operations.iter().any(|op| matches!(effect(op.action), Effect::Fence(_)));
        let groups_of = |bytes: u64| (0..bytes.div_ceil(GROUP * PAGE_BYTES)).map(|_| Group::new()).collect();
        let groups = global.buffers().map(|buffer| (buffer.address(), groups_of(buffer.bytes()))).collect();
        Self { grid, global, blank, groups, published: Mutex::default(), has_fences, memory_used: 0.into(), memory }
    }

    /// The shadow page of a global address.
    fn page(&self, address: u64) -> Option<&Mutex<Page>> {
        let buffer = self.groups.partition_point(|(start, _)| *start <= address).checked_sub(1)?;
        let (start, groups) = &self.groups[buffer];
        let number = (address - start) / PAGE_BYTES;
        let group =
            groups.get((number / GROUP) as usize)?.get_or_init(|| (0..GROUP).map(|_| Mutex::default()).collect());
        Some(&group[(number % GROUP) as usize])
    }

    /// Whether it is a mistake to make this access to bytes that were never written. In global memory, strong reads and
    /// atomics may rely on an output buffer starting as zeros.
    #[inline(always)]
    fn needs_a_write(&self, Access { at, touch, bytes, .. }: &Access) -> bool {
        let is_blank = || self.global.buffer(at.address).is_some_and(|buffer| self.blank.contains(&buffer.address()));
        match touch {
            Touch::Write | Touch::StrongWrite | Touch::CopyTo => false,
            _ if at.space == Space::Shared => true,
            Touch::Read | Touch::CopyFrom => is_blank() && self.global.check(at.address, *bytes).is_ok(),
            Touch::StrongRead | Touch::Atomic => false,
        }
    }

    /// Adds a finding for each race in `outcome`, and one more if the access reads `unwritten` memory.
    #[cold]
    fn report(&self, access: &Access, stamp: Stamp, outcome: &mut Outcome, unwritten: bool, findings: &mut Findings) {
        let place = || self.grid.describe(access.at, self.global);
        let witness = |stamp: Stamp| {
            let does = match (effect(self.grid.program.operations[stamp.at()].action), stamp.writes()) {
                (Effect::Copy(_), true) => "starts a copy to it",
                (Effect::Copy(_), false) => "starts a copy from it",
                (Effect::Strong(Touch::Atomic), _) => "changes it atomically",
                (_, true) => "writes it",
                (_, false) => "reads it",
            };
            Witness { block: stamp.block().into(), thread: stamp.thread(), at: stamp.at(), does }
        };
        for earlier in outcome.races.drain(..) {
            let why = if earlier.agent() == earlier.thread() {
                "is used by two threads, with no synchronisation in between"
            } else {
                "may still be part of a copy, for which the second thread has not waited"
            };
            findings.add(Kind::Race, &[witness(earlier), witness(stamp)], || format!("{} {why}", place()));
        }
        if unwritten {
            findings.add(Kind::Uninitialised, &[witness(stamp)], || format!("{} has not been written", place()));
        }
    }
}

/// The race checker of one block.
pub struct Races<'a> {
    launch: &'a Launch<'a>,
    order: Order<'a>,
    shared_bytes: u64,
    shared: Vec<Page>,
    outcome: Outcome,
    /// The strong accesses of the current operation.
    strong: Vec<Access>,
}

/// The number and the lock of the global page that the previous lane used. The next lane usually needs the same page.
type Held<'a> = Option<(u64, MutexGuard<'a, Page>)>;

impl<'a> Races<'a> {
    pub fn new(launch: &'a Launch<'a>, block: u64) -> Self {
        let (grid, shared_bytes) = (launch.grid, launch.grid.shared_bytes());
        let order = Order::new(block, grid.geometry.threads() as usize, &launch.published);
        let shared = vec![Page::default(); shared_bytes.div_ceil(PAGE_BYTES) as usize];
        Self { launch, order, shared_bytes, shared, outcome: Outcome::default(), strong: Vec::new() }
    }

    /// Checks and records an access that lies within one page. It ignores accesses outside shared and global memory,
    /// and those that are about to fault.
    #[inline(always)]
    fn record(&mut self, access: Access, stamp: Stamp, held: &mut Held<'a>, findings: &mut Findings) {
        let (Access { at, bytes, .. }, launch) = (access, self.launch);
        let number = at.address / PAGE_BYTES;
        let page = match at.space {
            Space::Shared if at.address + bytes <= self.shared_bytes => &mut self.shared[number as usize],
            Space::Global => {
                if held.as_ref().is_none_or(|(held_number, _)| *held_number != number) {
                    *held = None;
                    *held = launch.page(at.address).map(|page| (number, lock(page)));
                }
                let Some((_, page)) = held else { return };
                page
            }
            _ => return,
        };
        let outlook = self.order.outlook(stamp.thread());
        let written = page.touch(at.address % PAGE_BYTES, bytes, stamp, &outlook, &mut self.outcome);
        let is_unwritten = !written && launch.needs_a_write(&access);
        if is_unwritten || !self.outcome.races.is_empty() {
            launch.report(&access, stamp, &mut self.outcome, is_unwritten, findings);
        }
    }

    /// Checks and records the source or the destination of an asynchronous copy, which may span several pages.
    fn record_copy(&mut self, view: &View<Words>, mut access: Access, held: &mut Held<'a>, findings: &mut Findings) {
        let thread = view.thread(access.lane);
        let end = access.at.address.saturating_add(access.bytes.min(self.shared_bytes));
        let mut when = self.order.of_copy(thread);
        if let Effect::Copy(Some(mbarrier)) = effect(view.operation().action) {
            let mbarrier = view.location(mbarrier, 4, access.lane).address;
            let Some(phase) = view.block.mbarrier_phase(mbarrier) else { return };
            when = self.order.of_bulk_copy(mbarrier, phase);
        }
        let stamp = Stamp::new(view.block.index(), thread, view.at, access.touch, when);
        while access.at.address < end {
            access.bytes = (end - access.at.address).min(PAGE_BYTES - access.at.address % PAGE_BYTES);
            self.record(access, stamp, held, findings);
            access.at.address += access.bytes;
        }
    }

    /// Checks and records the accesses of the operation that a warp is about to execute.
    pub fn before(&mut self, view: &View<Words>, findings: &mut Findings) -> Result<(), Box<Problem>> {
        let (mut held, block) = (None, view.block.index());
        self.strong.clear();
        self.outcome.grown = 0;
        view.accesses(|access| {
            let is_strong = match access.touch {
                Touch::CopyFrom | Touch::CopyTo => return self.record_copy(view, access, &mut held, findings),
                // A misaligned access is about to fault.
                _ if access.at.address & (access.bytes - 1) != 0 => return,
                Touch::Read | Touch::Write => false,
                Touch::StrongRead | Touch::StrongWrite | Touch::Atomic => true,
            };
            let thread = view.thread(access.lane);
            let stamp = Stamp::new(block, thread, view.at, access.touch, self.order.of_thread(thread));
            self.record(access, stamp, &mut held, findings);
            if is_strong {
                self.strong.push(access);
            }
        });
        let Launch { memory_used, memory, .. } = self.launch;
        let global_growth = if held.take().is_some() { self.outcome.grown as u64 } else { 0 };
        if global_growth > 0 && memory_used.fetch_add(global_growth, Relaxed) > *memory {
            let mib = memory >> 20;
            let message = format!("too little host memory: the sanitizer has filled {mib} MiB; check a smaller launch");
            return FaultKind::Exhausted.at(view.active.trailing_zeros() as usize, message);
        }
        self.synchronise(view);
        Ok(())
    }

    /// The locations of the current operation's strong accesses that pass `wanted`, each with a mask of lanes.
    /// Consecutive lanes that use the same location share one entry.
    fn places(&self, wanted: impl Fn(&&Access) -> bool) -> Vec<(Location, u32)> {
        let runs = self.strong.chunk_by(|one, next| one.at == next.at);
        let lanes = |run: &[Access]| run.iter().filter(&wanted).map(|access| 1 << access.lane).sum();
        runs.map(|run| (run[0].at, lanes(run))).filter(|(_, lanes)| *lanes != 0).collect()
    }

    /// The releasing side of synchronisation, which must be recorded before the operation takes effect.
    fn synchronise(&mut self, view: &View<Words>) {
        let threads = lanes_of(view.active).map(|lane| view.thread(lane));
        match effect(view.operation().action) {
            Effect::CommitCopies => threads.for_each(|thread| self.order.commit_copies(thread)),
            Effect::WaitCopies(newest) => threads.for_each(|thread| self.order.wait_for_copies(thread, newest)),
            Effect::Fence(beyond_block) => threads.for_each(|thread| self.order.fence(thread, beyond_block)),
            Effect::Strong(Touch::StrongWrite | Touch::Atomic) if self.launch.has_fences => {
                self.strong.iter().for_each(|access| self.order.publish(view.thread(access.lane), access.at))
            }
            Effect::Mbarrier(Mbarrier::Init) => view.accesses(|access| self.order.init_mbarrier(access.at.address)),
            Effect::Mbarrier(Mbarrier::Arrive) => {
                let arrivals = view.operation().inputs[2];
                for (at, lanes) in self.places(|access| view.word(arrivals, access.lane) > 0) {
                    let phase = view.block.mbarrier_phase(at.address).unwrap_or_default();
                    self.order.arrive_at_mbarrier(at.address, phase, view.warp, lanes);
                }
            }
            Effect::Mbarrier(Mbarrier::Invalidate | Mbarrier::Test) => {}
            Effect::None | Effect::Strong(_) | Effect::Copy(_) => {}
        }
    }

    /// The acquiring side of synchronisation, and the barrier events that the operation has raised.
    pub fn after(&mut self, view: &View<Words>, events: &[Event]) {
        match effect(view.operation().action) {
            Effect::Strong(Touch::StrongRead | Touch::Atomic) if self.launch.has_fences => {
                self.places(|_| true).into_iter().for_each(|(at, lanes)| self.order.learn(at, view.warp, lanes))
            }
            Effect::Mbarrier(Mbarrier::Test) => {
                let is_complete = view.operation().outputs[0];
                for (at, lanes) in self.places(|access| view.word(is_complete, access.lane) & 1 == 1) {
                    let phase = view.block.mbarrier_phase(at.address).unwrap_or_default();
                    self.order.pass_mbarrier(at.address, phase, view.warp, lanes);
                }
            }
            Effect::Mbarrier(Mbarrier::Init | Mbarrier::Invalidate | Mbarrier::Arrive) => {}
            Effect::None | Effect::Strong(_) | Effect::Fence(_) => {}
            Effect::Copy(_) | Effect::CommitCopies | Effect::WaitCopies(_) => {}
        }
        for event in events {
            match *event {
                Event::Synchronised { lanes } => self.order.synchronise(view.warp, lanes),
                Event::Arrived { barrier, lanes } => self.order.arrive(barrier, view.warp, lanes),
                Event::Opened { barrier, warps, .. } => self.order.open(barrier, warps),
            }
        }
    }
}
