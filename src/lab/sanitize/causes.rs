//! Collects what the checkers find, and merges everything that has one cause into one finding.
//!
//! A missing barrier between 32 stores and 32 loads makes up to 1024 pairs of lines race. Each pair spans the place where
//! the barrier belongs, so findings of one kind whose spans of lines overlap are merged. The loads that run too early also
//! see memory that has not been written, so a variable that has a race gets no further finding about
//! undefined values, and no warning.

use super::finding::{Finding, Kind, Site};
use super::launch::Launch;
use crate::emu::{Location, Thread, coordinates};
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};

/// A [`Site`] as a checker gives it: a block's linear index, a thread, and the index `at` of an operation.
#[derive(Clone, Copy)]
pub struct Witness {
    pub block: u64,
    pub thread: usize,
    pub at: usize,
    pub does: &'static str,
}

/// Where the cause of a finding lies.
#[derive(Clone, Copy)]
pub enum Cause {
    /// Somewhere from one witness's line to the other's.
    Lines,
    /// In the use of the variable or the buffer that holds this location.
    Memory(Location),
    /// In the use of the register with this index.
    Register(usize),
    /// In the kernel as a whole.
    Kernel,
}

/// A variable or a buffer: its state space and its first address.
type Object = (u8, u64);

/// A [`Cause`] in a form that is equal for equal causes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    FirstLine(usize),
    Memory(Object),
    Register(usize),
    Kernel,
}

/// The occurrences that have been merged into one finding.
struct Group {
    finding: Finding,
    /// The highest block among the sites that `finding` shows.
    block: u64,
    /// The first and the last line of all the occurrences.
    span: [usize; 2],
}

impl Group {
    fn count(&mut self, count: u64, [first, last]: [usize; 2]) {
        self.finding.count += count;
        self.span = [self.span[0].min(first), self.span[1].max(last)];
    }
}

/// The findings of some blocks of one kernel, from one launch or from several.
#[derive(Default)]
pub struct Found {
    groups: BTreeMap<(Kind, Key), Group>,
    /// The variables and buffers that have a race.
    raced: BTreeSet<Object>,
}

impl Found {
    /// Merges in the findings of other blocks. A finding shows its occurrence in the lowest block.
    pub fn absorb(&mut self, other: Self) {
        self.raced.extend(other.raced);
        for (key, mut group) in other.groups {
            match self.groups.entry(key) {
                Vacant(entry) => _ = entry.insert(group),
                Occupied(mut entry) => {
                    if group.block < entry.get().block {
                        std::mem::swap(&mut group, entry.get_mut());
                    }
                    entry.get_mut().count(group.finding.count, group.span);
                }
            }
        }
    }

    /// One finding for each cause, in the order of their kinds and then of their lines.
    pub fn into_findings(self) -> impl Iterator<Item = Finding> {
        let follows_race = |(kind, key): (Kind, Key)| {
            (kind == Kind::Uninitialised || kind.is_warning())
                && matches!(key, Key::Memory(object) if self.raced.contains(&object))
        };
        let mut groups = Vec::from_iter(self.groups.into_iter().filter(|(key, _)| !follows_race(*key)));
        groups.sort_by_key(|((kind, _), group)| (*kind, group.span));
        // Two registers or variables that were never written are two mistakes, wherever they are used.
        let goes_by_lines = |(kind, key)| kind != Kind::Uninitialised || matches!(key, Key::FirstLine(_));
        groups.dedup_by(|(key, group), (kept_key, kept)| {
            let overlaps = key.0 == kept_key.0 && group.span[0] <= kept.span[1];
            let merges = overlaps && goes_by_lines(*key) && goes_by_lines(*kept_key);
            if merges {
                kept.count(group.finding.count, group.span);
            }
            merges
        });
        groups.into_iter().map(|(_, group)| group.finding)
    }
}

/// The findings of the block that is running.
pub struct Findings<'a> {
    pub launch: &'a Launch<'a>,
    pub found: Found,
}

impl Findings<'_> {
    fn object(&self, at: Location) -> Object {
        (at.space as u8, self.launch.variables.start(at))
    }

    /// Records one occurrence of a finding, with one or two witnesses. `message` is called only for a new finding.
    #[cold]
    pub fn add(&mut self, kind: Kind, cause: Cause, witnesses: &[Witness], message: impl FnOnce() -> String) {
        let (grid, [one, other]) = (self.launch.grid, [witnesses[0], witnesses[witnesses.len() - 1]]);
        let mut span = [one, other].map(|witness| self.launch.line(witness.at));
        span.sort_unstable();
        let key = match cause {
            Cause::Lines => Key::FirstLine(span[0]),
            Cause::Memory(at) => Key::Memory(self.object(at)),
            Cause::Register(index) => Key::Register(self.launch.declaration(index)),
            Cause::Kernel => Key::Kernel,
        };
        let site = |&Witness { block, thread, at, does }: &Witness| Site {
            thread: Thread { block: coordinates(block, grid.geometry.grid), index: thread },
            does,
            place: grid.program.place(at).cloned(),
        };
        let new = || {
            let finding = Finding { kind, message: message(), sites: witnesses.iter().map(site).collect(), count: 0 };
            Group { finding, block: one.block.max(other.block), span }
        };
        self.found.groups.entry((kind, key)).or_insert_with(new).count(1, span);
    }

    /// Records that the variable or the buffer that holds `at` has a race.
    pub fn note_race(&mut self, at: Location) {
        self.found.raced.insert(self.object(at));
    }
}
