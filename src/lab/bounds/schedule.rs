//! Finds the values that depend on the order in which threads run. The proof follows only one order, so it must stop as
//! undecided at such a value.
//!
//! The data decides no branch and no address in a proof, so every input makes the same accesses. They are recorded in
//! the sanitizer's shadow memory, under stricter rules. A volatile or relaxed access counts as plain, because what it
//! reads depends on the schedule even where the race is legal. Fences order nothing, because the flag that they guard
//! is itself read in a race.
//!
//! | two accesses that no barrier orders | outcome |
//! |---|---|
//! | a read and a write, in either order | undecided |
//! | two writes | undecided when the memory is read, unless both wrote the same constant |
//! | two atomics | undecided, unless they commute and their results are unused, or they claim work from a work counter |

use super::domain::Ranges;
use super::ledger::Ledger;
use super::polling::only_waits;
use crate::emu::program::{Action, Atomic, Mbarrier, Operation, Ordering, Preset, Semantics, Slot};
use crate::emu::{Access, Domain, Event, Global, Grid, Location, Thread, Touch, View, lanes_of};
use crate::lab::sanitize::races::happens_before::Order;
use crate::lab::sanitize::races::shadow::{Outcome, PAGE_BYTES, Page, Probe};
use crate::lab::sanitize::races::stamp::{Conflicts, Stamp};
use crate::lab::sanitize::races::tested::is_result_used;
use crate::ptx::ast::Space;
use crate::ptx::isa::Op;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Two writes to one byte that nothing orders.
#[derive(Clone, Copy)]
struct Contest {
    /// The site and the thread of each write.
    writes: [(u32, Thread); 2],
    /// Whether the writes may have stored different values.
    differs: bool,
    /// The byte's [epoch](History::epochs) at the time. A write in a later epoch ends the contest.
    epoch: u64,
}

/// What lasts from one launch of a proof to the next.
#[derive(Default)]
pub struct History {
    /// The addresses at which atomic increments are trusted to do no more than hand out work.
    pub work_counters: Vec<Range<u64>>,
    /// Whether the blocks of a cooperative launch are trusted to wait for each other correctly.
    pub trusts_cooperation: bool,
    /// The contested bytes of global memory, and those of the current cluster's shared memory, by address.
    contests: [FxHashMap<u64, Contest>; 2],
    /// The number of launches, and the number of barriers of a whole block. Each launch orders all accesses to global
    /// memory, and each such barrier all accesses to shared memory.
    epochs: [u64; 2],
}

/// The accesses of one launch.
pub struct Schedule<'a> {
    grid: &'a Grid,
    global: &'a Global,
    history: &'a mut History,
    order: Order,
    /// The shadow pages of global memory, and those of the current cluster's shared memory, by number.
    pages: [FxHashMap<u64, Page>; 2],
    /// For each operation that has written memory: its words, if they have always been the same constants.
    constants: FxHashMap<usize, Option<Vec<u32>>>,
    /// For each atomic operation that has run: whether its result is used.
    is_used: FxHashMap<usize, bool>,
    /// The first commutative atomic on each aligned 8 bytes. Only others of its kind commute with it.
    reductions: FxHashMap<Location, Atomic>,
    /// The slots of `%smid` and `%warpid`.
    placement: Vec<Slot>,
    /// Whether the launch is trusted to give the same values in every order, and so is not checked.
    is_trusted: bool,
}

impl<'a> Schedule<'a> {
    pub fn new(grid: &'a Grid, global: &'a Global, history: &'a mut History) -> Self {
        history.epochs[0] += 1;
        let presets = grid.program.presets.iter();
        let placement = presets.filter(|(preset, _)| matches!(preset, Preset::Multiprocessor | Preset::Warp));
        Self {
            grid,
            global,
            is_trusted: history.trusts_cooperation && grid.geometry.cooperative,
            history,
            order: Order::new(0, &grid.placement),
            pages: Default::default(),
            constants: Default::default(),
            is_used: Default::default(),
            reductions: Default::default(),
            placement: placement.map(|&(_, slot)| slot).collect(),
        }
    }

    pub fn start_cluster(&mut self, index: u64) {
        self.order = Order::new(index, &self.grid.placement);
        self.pages[1].clear();
        self.history.contests[1].clear();
    }

    /// Whether this atomic may run in any order with others like it.
    fn commutes(&mut self, atomic: Atomic, at: usize, location: Location) -> bool {
        let counts = match atomic {
            // A sum of floats is rounded at each step, so it depends on the order.
            Atomic::Apply(pure) if pure.is_float() => return false,
            Atomic::Apply(pure) => pure.op() == Op::Add,
            Atomic::Increment | Atomic::Decrement => true,
            Atomic::Exchange | Atomic::CompareAndSwap => return false,
        };
        let is_counter = self.history.work_counters.iter().any(|counter| counter.contains(&location.address));
        let is_used = *self.is_used.entry(at).or_insert_with(|| is_result_used(&self.grid.program.operations, at));
        let word = Location { address: location.address & !7, ..location };
        (counts && is_counter || !is_used && matches!(atomic, Atomic::Apply(_)))
            && *self.reductions.entry(word).or_insert(atomic) == atomic
    }

    /// Notes which words a lane is about to write.
    fn note_value(&mut self, view: &View<Ranges>, lane: usize) {
        let words = || view.inputs(lane).skip(2).map(Ranges::known);
        let is_store = matches!(view.operation().action, Action::Store { .. });
        let constant = self.constants.entry(view.at).or_insert_with(|| if is_store { words().collect() } else { None });
        constant.take_if(|constant| !constant.iter().copied().map(Some).eq(words()));
    }

    /// Whether two operations have only ever stored one and the same constant.
    fn agree(&self, one: usize, other: usize) -> bool {
        let stored = |at: usize| match self.grid.program.operations[at].action {
            Action::Store { bytes, .. } => Some((bytes, self.constants.get(&at)?.as_ref()?)),
            _ => None,
        };
        stored(one).is_some() && stored(one) == stored(other)
    }

    /// Records an access that lies within one page, and ends the proof if it makes a value depend on the schedule.
    fn record(
        &mut self,
        Access { at, bytes, touch, .. }: Access,
        stamp: Stamp,
        conflicts: Conflicts,
        ledger: &mut Ledger,
    ) {
        let (space, mut outcome) = (usize::from(at.space == Space::Shared), Outcome::default());
        let page = self.pages[space].entry(at.address / PAGE_BYTES).or_default();
        let outlook = self.order.outlook(stamp.thread());
        page.touch(at.address % PAGE_BYTES, bytes, &Probe { stamp, conflicts, outlook, digest: 0 }, &mut outcome);
        if outcome.rivals.is_empty() && self.history.contests[space].is_empty() {
            return;
        }
        let (grid, first_site) = (self.grid, ledger.site() - stamp.at() as u32);
        let witness = |stamp: Stamp| {
            (first_site + stamp.at() as u32, grid.placement.thread(stamp.cluster().into(), stamp.thread()))
        };
        let is_atomic = |stamp: Stamp| matches!(grid.program.operations[stamp.at()].action, Action::Atomic { .. });
        let reads = |stamp: Stamp| !stamp.writes() || is_atomic(stamp);
        let addresses = (0..bytes).map(|byte| at.address + byte);
        let contested =
            addresses.clone().find_map(|byte| self.history.contests[space].get(&byte).filter(|c| c.differs));
        let cause = if let Some(&rival) = outcome.rivals.iter().find(|&&rival| reads(rival) || reads(stamp)) {
            let (does, other) = (if rival.writes() { "written" } else { "read" }, ledger.name(witness(rival)));
            let advice = match is_atomic(rival) && is_atomic(stamp) {
                true => "if it is a work counter, pass it as argument N and add --assume N=counter",
                false if rival.class() & conflicts.always != 0 => {
                    "no barrier orders `ld.global.nc`, so use a plain load"
                }
                false => "order the two with a barrier, or put them in separate launches",
            };
            format!("is also {does} by {other}, and either may come first; {advice}")
        } else if let Some(Contest { writes, .. }) = contested.filter(|_| reads(stamp)) {
            let [one, other] = writes.map(|write| ledger.name(write));
            format!("was written by {one} and by {other}, and either may have come last; let only one thread write it")
        } else {
            if matches!(touch, Touch::Write) {
                let epoch = self.history.epochs[space];
                for byte in addresses {
                    let old = self.history.contests[space].remove(&byte).filter(|old| old.epoch == epoch);
                    let raced = outcome.rivals.iter().map(|&rival| (witness(rival), false));
                    let rivals = raced.chain(old.map(|old| (old.writes[0], old.differs))).map(|(rival, differed)| {
                        let differs = differed || !self.agree((rival.0 - first_site) as usize, stamp.at());
                        Contest { writes: [rival, witness(stamp)], differs, epoch }
                    });
                    let worst = rivals.max_by_key(|contest| contest.differs);
                    self.history.contests[space].extend(worst.map(|contest| (byte, contest)));
                }
            }
            return;
        };
        ledger.thread = witness(stamp).1;
        ledger.undecided(&format!("a value depends on the schedule: {} {cause}", grid.describe(at, self.global)));
    }

    /// Why the result of the current operation in `lane` depends on the schedule, if it does whatever memory holds.
    fn reason(&self, view: &View<Ranges>, lane: usize) -> Option<&'static str> {
        let Operation { action, inputs, .. } = view.operation();
        let whole_block = [0, self.grid.geometry.threads().next_multiple_of(32) as u32];
        match action {
            _ if *action == Action::ActiveMask || inputs.iter().any(|slot| self.placement.contains(slot)) => {
                Some("`activemask`, %smid and %warpid depend on the schedule; use a fixed mask, %ctaid or %tid")
            }
            Action::Mbarrier(_, Mbarrier::Test { .. }) if lanes_of(view.active).any(|lane| !only_waits(view, lane)) => {
                Some("how often a test of an mbarrier fails depends on the schedule; let its loop do nothing else")
            }
            Action::CopyBulk(bulk) if bulk.reduction.is_some() => {
                Some("the prover does not follow a bulk reduction; use ordinary arithmetic and a bulk copy")
            }
            Action::Barrier { reduce: Some(_), .. } if !whole_block.contains(&view.word(inputs[1], lane)) => {
                Some("which warps take part in a `bar.red` of part of the block may depend on the schedule")
            }
            _ => None,
        }
    }

    /// Checks and records the operation that a warp is about to execute.
    pub fn check(&mut self, view: &View<Ranges>, ledger: &mut Ledger) {
        let operation = view.operation();
        if self.is_trusted {
            return;
        } else if let Some(lane) = lanes_of(view.active).next()
            && let Some(reason) = self.reason(view, lane)
        {
            ledger.thread = view.cluster.thread(view.warp, lane);
            ledger.undecided(reason);
        }
        if !matches!(operation.action, Action::Mbarrier(..)) {
            view.accesses(|access| self.access(view, access, ledger));
        }
    }

    fn access(&mut self, view: &View<Ranges>, mut access: Access, ledger: &mut Ledger) {
        let (Access { at, lane, .. }, action) = (access, view.operation().action);
        // An operation whose address is unknown is about to stop the proof for that reason.
        let is_known = view.inputs(lane).take(2).all(|word| word.is_constant());
        if !matches!(at.space, Space::Global | Space::Shared) || !is_known || ledger.has_ended {
            return;
        }
        let when = match access.touch {
            Touch::CopyFrom | Touch::CopyTo => self.order.of_copy(view, &access),
            _ => Some(self.order.of_thread(view.thread(lane))),
        };
        let Some(when) = when else { return };
        access.touch = match (action, access.touch) {
            (Action::Atomic { atomic, .. }, _) if self.commutes(atomic, view.at, at) => Touch::Atomic,
            (_, Touch::Read | Touch::StrongRead | Touch::CopyFrom) => Touch::Read,
            (_, Touch::Write | Touch::StrongWrite | Touch::CopyTo | Touch::Atomic) => Touch::Write,
        };
        if access.touch == Touch::Write {
            self.note_value(view, lane);
        }
        let conflicts = match action {
            Action::Load { ordering, .. } if ordering.semantics == Semantics::NonCoherent => {
                Conflicts::of(access.touch, ordering)
            }
            _ => Conflicts::of(access.touch, Ordering::WEAK),
        };
        let stamp = Stamp::new(view, lane, conflicts.class, when);
        // A copy that is larger than shared memory is about to fault.
        let end = at.address.saturating_add(access.bytes.min(self.grid.shared_bytes().max(32)));
        while access.at.address < end {
            access.bytes = (end - access.at.address).min(PAGE_BYTES - access.at.address % PAGE_BYTES);
            self.record(access, stamp, conflicts, ledger);
            access.at.address += access.bytes;
        }
    }

    /// Records the synchronisation that an operation has completed.
    pub fn synchronise(&mut self, view: &View<Ranges>, events: &[Event]) {
        self.order.synchronise(view, events);
        let orders_all = |event: &&Event| match event {
            Event::Opened { for_all, .. } => *for_all && self.grid.placement.ranks == 1,
            _ => false,
        };
        self.history.epochs[1] += events.iter().filter(orders_all).count() as u64;
    }
}
