//! How an access or a fence takes part in PTX's memory model. The machine only needs to know which accesses must not
//! tear. The rest is kept for the checkers.

/// The memory semantics of an instruction, such as `.relaxed`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Semantics {
    /// A plain access.
    Weak,
    /// `ld.global.nc` or `ldu`: a load through a cache that does not see the writes of this launch.
    NonCoherent,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    /// `.acq_rel`, and the `.sc` of a fence.
    AcquireRelease,
}

/// The threads with which an instruction can synchronise.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Scope {
    /// `.cta`.
    Block,
    Cluster,
    /// `.gpu` and `.sys`.
    Device,
}

/// The semantics and the scope of an access or a fence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ordering {
    pub semantics: Semantics,
    pub scope: Scope,
}

impl Ordering {
    pub const WEAK: Self = Self { semantics: Semantics::Weak, scope: Scope::Device };

    /// Whether other threads may make strong accesses to the same location at the same time.
    pub fn is_strong(self) -> bool {
        !matches!(self.semantics, Semantics::Weak | Semantics::NonCoherent)
    }

    pub fn acquires(self) -> bool {
        matches!(self.semantics, Semantics::Acquire | Semantics::AcquireRelease)
    }

    pub fn releases(self) -> bool {
        matches!(self.semantics, Semantics::Release | Semantics::AcquireRelease)
    }
}

/// An instruction that orders accesses, and makes none itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fence {
    /// `fence` or `membar`.
    Memory(Ordering),
    /// `fence.proxy.async`, with the state spaces that it covers. It orders ordinary accesses before bulk copies.
    Proxy { shared: bool, global: bool },
    /// `griddepcontrol.wait`, which waits for the previous launch. In the emulator, that launch has always ended.
    PreviousLaunch,
}
