//! What each kind of instruction means to the range prover.

use crate::emu::program::{self as program, Action, Collective::*};
use crate::ptx::isa::Pure;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// The emulator handles it alone. It stops as undecided if it needs the value of an unknown word.
    None,
    /// Arithmetic or logic within one thread.
    Compute(Pure),
    /// `redux`: arithmetic over the lanes of a warp, whose result each lane then receives.
    Reduce(Pure),
    /// `mma`: each output is the lane's element of C plus a sum of products.
    Multiply(program::Multiply),
    /// The outputs come from memory or from another lane, so they become new unknowns of this thread.
    Receive,
    /// The outputs may be anything.
    Arbitrary,
    /// An atomic. Its operands and its result must not depend on the data.
    Atomic,
    Mark,
}

/// The range prover's only match on instructions. It has no wildcard, so a new instruction must be added here.
pub fn effect(action: Action) -> Effect {
    match action {
        Action::Compute(pure) => Effect::Compute(pure),
        Action::Collective(Reduce(pure)) => Effect::Reduce(pure),
        Action::Load { .. } | Action::Collective(Shuffle(_) | Arrange(_)) => Effect::Receive,
        Action::Collective(Multiply(product)) => Effect::Multiply(product),
        Action::Clock => Effect::Arbitrary,
        Action::Atomic { .. } => Effect::Atomic,
        Action::Mark => Effect::Mark,
        // An undefined word may be anything each time that it is read.
        Action::Undefine(_) => Effect::None,
        // These move words into memory unchanged.
        Action::Store { .. } | Action::CopyAsync { .. } | Action::CopyBulk { .. } => Effect::None,
        // These have no outputs that depend on the data.
        Action::CommitCopies(_) | Action::WaitCopies { .. } | Action::Mbarrier(..) | Action::Fence(_) => Effect::None,
        Action::ClusterArrive { .. } | Action::ClusterWait | Action::Print(_) => Effect::None,
        Action::Barrier { .. } | Action::Collective(Sync | Vote(_) | MatchAny | MatchAll | Elect) => Effect::None,
        Action::ActiveMask | Action::Nothing | Action::Branch(_) | Action::Exit | Action::Trap(_) => Effect::None,
    }
}
