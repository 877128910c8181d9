//! Operations.

use super::address::Address;
use crate::ptx::isa::Pure;

pub type Slot = u32;

#[derive(Clone, Debug)]
pub struct Operation {
    pub action: Action,
    pub guard: Option<Guard>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The statement of the kernel's body that it comes from.
    pub statement: usize,
}

impl Operation {
    /// The slots that it reads. A guarded operation also lets its outputs' old values through.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        let kept = if self.guard.is_some() { &self.outputs[..] } else { &[] };
        self.inputs.iter().chain(kept).copied().chain(self.guard.map(|guard| guard.slot))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Guard {
    pub slot: Slot,
    pub negated: bool,
}

/// What an operation does. Each variant says how it uses the operation's inputs and outputs. An address always
/// occupies two inputs, low word first.
///
/// Code that must know about every kind of action matches on this enum without a wildcard arm, so a new variant is a
/// compile error there. Code that only looks for [`Action::Compute`] must be correct for any other action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// A pure instruction, whose outputs depend only on its inputs. No other action may be folded or removed.
    Compute(Pure),
    /// `ld`. Inputs: the address. Outputs: the loaded words. `strong` marks a volatile, relaxed or acquire access,
    /// which must not tear.
    Load { address: Address, bytes: u8, strong: bool },
    /// `st`. Inputs: the address, then the words to store. `strong` marks a volatile, relaxed or release access, which
    /// must not tear.
    Store { address: Address, bytes: u8, strong: bool },
    /// `atom` or `red`. Inputs: the address, then the operands. Outputs: the old value.
    Atomic { address: Address, atomic: Atomic, bytes: u8 },
    /// `cp.async`. Inputs: the destination, the source, and how many bytes to read. The rest are filled with zeros.
    CopyAsync { to: Address, from: Address, bytes: u8 },
    /// `cp.async.commit_group`: closes the thread's current group of copies.
    CommitCopies,
    /// `cp.async.wait_group N`: completes every committed group except the newest N.
    WaitCopies(u32),
    /// `cp.async.bulk`. Inputs: the destination, the source, the `mbarrier`'s address, and the number of bytes.
    CopyBulk { to: Address, from: Address, mbarrier: Address },
    /// An `mbarrier` instruction. Inputs: the `mbarrier`'s address, then the inputs that [`Mbarrier`] lists.
    Mbarrier(Address, Mbarrier),
    /// `bar` or `barrier`. Inputs: the barrier's number, its thread count (0 for the whole block), and the predicate
    /// for `reduce`. `waits` is false for `bar.arrive`. If `aligned`, all threads must execute this same instruction.
    Barrier { waits: bool, reduce: Option<Vote>, aligned: bool },
    /// A warp-level instruction with a member mask, such as `shfl.sync`.
    Collective(Collective),
    /// `activemask`. Output: the mask of the lanes that execute it.
    ActiveMask,
    /// `fence` or `membar`, or the fence that a release implies. `beyond_block` is true for the GPU and system scopes.
    Fence { beyond_block: bool },
    /// A read of `%clock`, `%clock64` or `%globaltimer`. Outputs: the number of steps that the block has executed.
    Clock,
    /// A hint, such as `prefetch`, that changes no state.
    Nothing,
    /// Jumps to the operation with this index. Calls, returns and `brx.idx` are all lowered to branches.
    Branch(usize),
    /// Ends the thread.
    Exit,
    /// Stops the run with this message.
    Trap(&'static str),
    /// A mark such as `@stage` or `@range`, kept for observers. Inputs: the words of the mark's operands.
    Mark,
}

/// Where a thread goes after executing an [`Action`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    /// To the next operation, possibly after waiting for other threads.
    Next,
    /// To the operation with this index.
    Jump(usize),
    /// Nowhere: the thread or the whole run ends.
    Stop,
}

impl Action {
    /// Classifies the action for control-flow analysis.
    pub fn flow(self) -> Flow {
        match self {
            Self::Branch(target) => Flow::Jump(target),
            Self::Exit | Self::Trap(_) => Flow::Stop,
            Self::Compute(_) | Self::ActiveMask | Self::Clock | Self::Nothing | Self::Mark => Flow::Next,
            Self::Load { .. } | Self::Store { .. } | Self::Atomic { .. } => Flow::Next,
            Self::CopyAsync { .. } | Self::CommitCopies | Self::WaitCopies(_) | Self::CopyBulk { .. } => Flow::Next,
            Self::Mbarrier(..) | Self::Barrier { .. } | Self::Collective(_) | Self::Fence { .. } => Flow::Next,
        }
    }

    /// Replaces the action's jump target `t`, if it has one, with `new_targets[t]`.
    pub fn retarget(&mut self, new_targets: &[usize]) {
        if let Flow::Jump(old) = self.flow() {
            let Self::Branch(target) = self else { unreachable!("only a branch jumps") };
            *target = new_targets[old];
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomic {
    /// The new value is this function of the old one and the operand.
    Apply(Pure),
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
}

/// An operation on an `mbarrier`, whose address is the first two inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mbarrier {
    /// Input: the number of arrivals in a phase.
    Init,
    Invalidate,
    /// Inputs: arrivals, bytes to expect. Outputs: the phase.
    Arrive,
    /// Input: a phase or its parity. Output: whether that phase is over.
    Test,
}

/// An operation that the lanes of a member mask do together. The mask is the last input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collective {
    Sync,
    /// Inputs: value, lane, clamp. Outputs: value, whether the lane was in range.
    Shuffle(Shuffle),
    Vote(Vote),
    /// These have two outputs: a word, and a predicate.
    MatchAny,
    MatchAll,
    Reduce(Pure),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}
