//! Collects what the checkers find, and merges everything that has one cause into one finding.
//!
//! A missing barrier between 32 stores and 32 loads makes up to 1024 pairs of instructions race, and as many again in
//! each copy of an unrolled loop. Two rules bring them together:
//!
//! - Each pair spans the place where the barrier belongs, so occurrences whose spans overlap have one cause.
//! - The copies in an unrolled loop have the same [`Tie`].
//!
//! The loads that run too early also see memory that has not been written. So a variable that has a race gets no
//! further finding about undefined values, and no warning.

use super::finding::{Finding, Kind, Site};
use super::launch::Launch;
use crate::emu::Location;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};

/// A [`Site`] as a checker gives it: a cluster's index, a thread's number there, and the index `at` of an operation.
#[derive(Clone, Copy)]
pub struct Witness {
    pub cluster: u64,
    pub thread: usize,
    pub at: usize,
    pub does: &'static str,
}

/// Where the cause of a finding lies.
#[derive(Clone, Copy)]
pub enum Cause {
    /// Somewhere from one witness to the other.
    Lines,
    /// Somewhere from one witness to the other, which both access this location.
    Between(Location),
    /// In the use of the variable or the buffer that holds this location.
    Memory(Location),
    /// In the use of the register with this index.
    Register(usize),
    /// In the kernel as a whole.
    Kernel,
}

/// A variable or a buffer: its state space and its first address.
type Object = (u8, u64);

/// Occurrences of one kind that have the same tie have the same cause, wherever they are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tie {
    /// The earlier of their source lines.
    Line(usize),
    /// The object, and the source lines that race on it.
    Lines(Object, [usize; 2]),
    /// The object, and what the two instructions do. This stands in for the lines if the PTX does not give them.
    Deeds(Object, [&'static str; 2]),
    Memory(Object),
    Register(usize),
    Kernel,
}

/// Some occurrences that are known to have one cause.
struct Group {
    finding: Finding,
    /// The highest cluster among the sites that `finding` shows.
    cluster: u64,
    /// The operations among which the cause lies, if an overlap with them means the same cause.
    span: Option<[usize; 2]>,
}

impl Group {
    fn count(&mut self, count: u64, span: Option<[usize; 2]>) {
        self.finding.count += count;
        self.span = self.span.zip(span).map(|([first, last], [_, other])| [first, last.max(other)]);
    }
}

/// The findings of some clusters of one kernel, from one launch or from several.
#[derive(Default)]
pub struct Found {
    /// The groups by their kind, their first operation and their tie.
    groups: BTreeMap<(Kind, usize, Tie), Group>,
    /// The variables and buffers that have a race.
    raced: BTreeSet<Object>,
}

/// The lowest index that has been joined with `index`. Each entry of `leaders` is an index that is not above its own.
fn leader(leaders: &mut [usize], mut index: usize) -> usize {
    while leaders[index] != index {
        leaders[index] = leaders[leaders[index]];
        index = leaders[index];
    }
    index
}

impl Found {
    /// Merges in the findings of other clusters. A finding shows its occurrence in the lowest one.
    pub fn absorb(&mut self, other: Self) {
        self.raced.extend(other.raced);
        for (key, mut group) in other.groups {
            match self.groups.entry(key) {
                Vacant(entry) => _ = entry.insert(group),
                Occupied(mut entry) => {
                    if group.cluster < entry.get().cluster {
                        std::mem::swap(&mut group, entry.get_mut());
                    }
                    entry.get_mut().count(group.finding.count, group.span);
                }
            }
        }
    }

    /// One finding for each cause, in the order of their kinds and then of the program.
    pub fn into_findings(mut self) -> impl Iterator<Item = Finding> {
        self.groups.retain(|&(kind, _, tie), _| {
            let may_follow_race = kind == Kind::Uninitialised || kind.is_warning();
            !(may_follow_race && matches!(tie, Tie::Memory(object) if self.raced.contains(&object)))
        });
        let (mut leaders, mut ties) = (Vec::from_iter(0..self.groups.len()), BTreeMap::new());
        // Of the groups so far, the one whose span reaches furthest: its kind, the end of its span, and its index.
        let mut furthest = None;
        for (index, (&(kind, _, tie), group)) in self.groups.iter().enumerate() {
            let overlapped =
                group.span.zip(furthest).filter(|&([first, _], (other, end, _))| other == kind && first <= end);
            for other in [Some(*ties.entry((kind, tie)).or_insert(index)), overlapped.map(|(_, (_, _, other))| other)] {
                let [one, other] = [index, other.unwrap_or(index)].map(|index| leader(&mut leaders, index));
                leaders[one.max(other)] = one.min(other);
            }
            furthest = furthest.max(group.span.map(|[_, last]| (kind, last, index)));
        }
        let mut findings = BTreeMap::<usize, Finding>::new();
        for (index, Group { finding, .. }) in self.groups.into_values().enumerate() {
            findings
                .entry(leader(&mut leaders, index))
                .and_modify(|first| first.count += finding.count)
                .or_insert(finding);
        }
        findings.into_values()
    }
}

/// The findings of the cluster that is running.
pub struct Findings<'a> {
    pub launch: &'a Launch<'a>,
    pub found: Found,
}

impl Findings<'_> {
    fn object(&self, at: Location) -> Object {
        (at.space as u8, self.launch.variables.start(at))
    }

    /// The tie of an occurrence whose witnesses are in the order of the program, and whether its span counts.
    fn tie(&self, cause: Cause, ends: [Witness; 2]) -> (Tie, bool) {
        let (launch, lines) = (self.launch, ends.map(|witness| self.launch.line(witness.at)));
        match cause {
            Cause::Lines => (Tie::Line(lines[0]), true),
            // No barrier can come between an instruction and itself, so the address must be wrong.
            Cause::Between(at) if lines[0] == lines[1] => (Tie::Memory(self.object(at)), true),
            Cause::Between(at) if launch.has_source_lines => (Tie::Lines(self.object(at), lines), true),
            Cause::Between(at) => (Tie::Deeds(self.object(at), ends.map(|witness| witness.does)), true),
            Cause::Memory(at) => (Tie::Memory(self.object(at)), false),
            // A compiler keeps an array in many registers, so only registers that a person has named are told apart.
            Cause::Register(index) => {
                let is_generated = launch
                    .grid
                    .program
                    .kernel
                    .registers
                    .get(index)
                    .is_some_and(|register| register.name.starts_with('%'));
                (Tie::Register(launch.declaration(index)), is_generated)
            }
            Cause::Kernel => (Tie::Kernel, false),
        }
    }

    /// Records one occurrence of a finding, with one or two witnesses. `message` is called only for a new finding.
    #[cold]
    pub fn add(&mut self, kind: Kind, cause: Cause, witnesses: &[Witness], message: impl FnOnce() -> String) {
        let (grid, mut ends) = (self.launch.grid, [witnesses[0], witnesses[witnesses.len() - 1]]);
        ends.sort_by_key(|witness| witness.at);
        let (tie, has_span) = self.tie(cause, ends);
        let span = has_span.then(|| ends.map(|witness| witness.at));
        let site = |&Witness { cluster, thread, at, does }: &Witness| Site {
            thread: grid.placement.thread(cluster, thread),
            does,
            place: grid.program.place(at).cloned(),
        };
        let new = || {
            let finding = Finding { kind, message: message(), sites: witnesses.iter().map(site).collect(), count: 0 };
            Group { finding, cluster: ends[0].cluster.max(ends[1].cluster), span }
        };
        self.found.groups.entry((kind, ends[0].at, tie)).or_insert_with(new).count(1, span);
    }

    /// Records that the variable or the buffer that holds `at` has a race.
    pub fn note_race(&mut self, at: Location) {
        self.found.raced.insert(self.object(at));
    }
}
