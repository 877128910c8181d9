//! What the sanitizer reports.

use crate::emu::{Fault, FaultKind, Thread};
use crate::ptx::ast::Place;
use std::fmt;

/// The kind of a finding. Reports list findings in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Race,
    /// `ld.global.nc` of memory that the launch writes. It and the next three are reported as races.
    NonCoherent,
    /// A bulk copy that follows an ordinary write with no proxy fence in between.
    ProxyFence,
    /// An access before `griddepcontrol.wait`.
    EarlyAccess,
    /// A use of a block's shared memory when the block may not have started, or may have exited.
    Lifetime,
    DivergentBarrier,
    Uninitialised,
    OutOfBounds,
    Misaligned,
    Deadlock,
    StepLimit,
    Illegal,
    /// A warning: a volatile access that nothing orders with another strong access.
    Volatile,
    /// A warning: two stores of one value that nothing orders.
    SameValue,
    /// A warning: a bulk copy that follows an ordinary read with no proxy fence in between.
    ProxyFenceAfterRead,
    /// A warning: a read of a `__constant__` or `__device__` variable that nothing has filled.
    Unfilled,
}

impl Kind {
    /// The name used in text and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Race | Self::NonCoherent | Self::ProxyFence | Self::EarlyAccess | Self::Lifetime => "race",
            Self::DivergentBarrier => "divergent-barrier",
            Self::Uninitialised => "uninitialised",
            Self::OutOfBounds => "out-of-bounds",
            Self::Misaligned => "misaligned",
            Self::Deadlock => "deadlock",
            Self::StepLimit => "step-limit",
            Self::Illegal => "illegal",
            Self::Volatile => "volatile",
            Self::SameValue => "same-value",
            Self::ProxyFenceAfterRead => "proxy-fence",
            Self::Unfilled => "unfilled",
        }
    }

    /// Whether correct kernels also do this.
    pub fn is_warning(self) -> bool {
        matches!(self, Self::Volatile | Self::SameValue | Self::ProxyFenceAfterRead | Self::Unfilled)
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
        let warning = if self.kind.is_warning() { "warning: " } else { "" };
        write!(f, "{warning}{}: {}", self.kind.name(), self.message)?;
        for Site { thread, does, place } in &self.sites {
            write!(f, "\n  {thread} {does} at {}", place.as_ref().map_or("its end".to_owned(), Place::to_string))?;
        }
        if self.count > 1 { write!(f, "\n  and {} more like it", self.count - 1) } else { Ok(()) }
    }
}
