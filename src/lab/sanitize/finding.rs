//! Sanitizer findings, and the collection that merges them. Findings of the same kind at the same source lines become
//! one finding with a count.

use crate::emu::{Fault, FaultKind, Grid, Program, Thread, coordinates};
use crate::ptx::ast::Place;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

/// The sanitizer keeps at most this many distinct findings for a launch.
pub const MAX_FINDINGS: usize = 100;

/// The kind of a finding. Reports list findings in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Race,
    DivergentBarrier,
    Uninitialised,
    OutOfBounds,
    Misaligned,
    Deadlock,
    StepLimit,
    Illegal,
}

impl Kind {
    /// The name used in text and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Race => "race",
            Self::DivergentBarrier => "divergent-barrier",
            Self::Uninitialised => "uninitialised",
            Self::OutOfBounds => "out-of-bounds",
            Self::Misaligned => "misaligned",
            Self::Deadlock => "deadlock",
            Self::StepLimit => "step-limit",
            Self::Illegal => "illegal",
        }
    }
}

/// One thread's part in a finding. A race has two sites.
#[derive(Debug)]
pub struct Site {
    pub thread: Thread,
    /// What the thread does there, such as "writes it".
    pub does: &'static str,
    /// The statement that the thread executes. It is `None` at the implicit exit that ends a kernel.
    pub place: Option<Place>,
}

/// One problem that the sanitizer has found.
#[derive(Debug)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
    /// The threads and statements of one occurrence.
    pub sites: Vec<Site>,
    /// How often it occurred.
    pub count: u64,
}

impl Finding {
    /// Turns a fault of the kernel into a finding. A fault of the tool, such as running out of memory, is given back.
    pub(super) fn of_fault(fault: Box<Fault>) -> Result<Self, Box<Fault>> {
        let (kind, does) = match fault.kind {
            FaultKind::OutOfBounds => (Kind::OutOfBounds, "does so"),
            FaultKind::Misaligned => (Kind::Misaligned, "does so"),
            FaultKind::Deadlock => (Kind::Deadlock, "waits"),
            FaultKind::StepLimit => (Kind::StepLimit, "is"),
            FaultKind::Illegal => (Kind::Illegal, "is"),
            FaultKind::Undecided | FaultKind::Mark | FaultKind::Exhausted => return Err(fault),
        };
        let Fault { message, thread, place, other, .. } = *fault;
        let other = other.map(|(thread, place)| Site { thread, does, place: Some(place) });
        let sites = [Site { thread, does, place }].into_iter().chain(other).collect();
        Ok(Self { kind, message: message.trim_start_matches("deadlock: ").to_owned(), sites, count: 1 })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind.name(), self.message)?;
        for Site { thread, does, place } in &self.sites {
            write!(f, "\n  {thread} {does} at {}", place.as_ref().map_or("its end".to_owned(), Place::to_string))?;
        }
        if self.count > 1 { write!(f, "\n  and {} more like it", self.count - 1) } else { Ok(()) }
    }
}

/// Maps each operation to the first operation from the same source line, so that unrolled copies count as one line.
pub fn source_lines(program: &Program) -> Vec<usize> {
    let mut firsts = HashMap::new();
    let line = |at| program.place(at).map(|place| (&place.origin, place.inlined.as_ref().map(|(_, origin)| origin)));
    (0..program.operations.len()).map(|at| *firsts.entry(line(at)).or_insert(at)).collect()
}

/// A [`Site`] as a checker gives it: a block's linear index, a thread, and the index `at` of an operation.
#[derive(Clone, Copy)]
pub struct Witness {
    pub block: u64,
    pub thread: usize,
    pub at: usize,
    pub does: &'static str,
}

/// The findings of a block or a launch, keyed by their kind and their two source lines.
pub struct Findings<'a> {
    grid: &'a Grid,
    lines: &'a [usize],
    found: BTreeMap<(Kind, [usize; 2]), Finding>,
}

impl<'a> Findings<'a> {
    pub fn new(grid: &'a Grid, lines: &'a [usize]) -> Self {
        Self { grid, lines, found: BTreeMap::new() }
    }

    /// Records one occurrence of a finding, with one or two witnesses. `message` is called only for a new finding.
    #[cold]
    pub fn add(&mut self, kind: Kind, witnesses: &[Witness], message: impl FnOnce() -> String) {
        let [first, last] = [0, witnesses.len() - 1].map(|index| self.lines[witnesses[index].at]);
        let key = (kind, [first.min(last), first.max(last)]);
        if let Some(finding) = self.found.get_mut(&key) {
            finding.count += 1;
        } else if self.found.len() < MAX_FINDINGS {
            let site = |&Witness { block, thread, at, does }: &Witness| Site {
                thread: Thread { block: coordinates(block, self.grid.geometry.grid), index: thread },
                does,
                place: self.grid.program.place(at).cloned(),
            };
            let sites = witnesses.iter().map(site).collect();
            self.found.insert(key, Finding { kind, message: message(), sites, count: 1 });
        }
    }

    /// Merges in another block's findings. Where both have a finding, the counts are added, and the occurrence in the
    /// lower-numbered block is kept.
    pub fn absorb(&mut self, other: Self) {
        let block =
            |finding: &Finding| finding.sites.iter().map(|site| site.thread.block).map(|[x, y, z]| [z, y, x]).max();
        for (key, mut finding) in other.found {
            if let Some(earlier) = self.found.remove(&key) {
                let count = earlier.count + finding.count;
                finding = Finding { count, ..std::cmp::min_by_key(earlier, finding, block) };
            }
            self.found.insert(key, finding);
        }
        while self.found.len() > MAX_FINDINGS {
            self.found.pop_last();
        }
    }

    pub fn take(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.found).into_values().collect()
    }
}
