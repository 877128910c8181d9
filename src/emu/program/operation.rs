//! The emulator's instruction set. An [`Operation`] is an [`Action`] with an optional guard, input slots and output
//! slots.

use super::address::Address;
use super::copy::{Bulk, Group};
use super::matrix::{Arrange, Multiply};
use super::ordering::{Fence, Ordering};
use crate::ptx::isa::Pure;

/// The index of a slot, which holds one 32-bit word for each lane of a warp.
pub type Slot = u32;

/// One step of a program.
#[derive(Clone, Debug)]
pub struct Operation {
    pub action: Action,
    pub guard: Option<Guard>,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// The index, in the kernel's body, of the statement that this operation was decoded from.
    pub statement: usize,
}

impl Operation {
    /// The slots whose values the operation needs: its inputs and its guard. A guarded operation also needs its
    /// outputs, because they keep their old values where the guard is false.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        let kept = if self.guard.is_some() { &self.outputs[..] } else { &[] };
        self.inputs.iter().chain(kept).copied().chain(self.guard.map(|guard| guard.slot))
    }
}

/// The predicate in `@p` or `@!p`. Lanes in which it does not hold skip the operation.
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
    /// `ld`. Inputs: the address. Outputs: the loaded words.
    Load {
        address: Address,
        bytes: u8,
        ordering: Ordering,
    },
    /// `st`. Inputs: the address, then the words to store.
    Store {
        address: Address,
        bytes: u8,
        ordering: Ordering,
    },
    /// `atom` or `red`. Inputs: the address, then the operands. Outputs: the old value.
    Atomic {
        address: Address,
        atomic: Atomic,
        bytes: u8,
        ordering: Ordering,
    },
    /// `cp.async`. Inputs: the destination, the source, and how many bytes to read. The rest are filled with zeros.
    CopyAsync {
        to: Address,
        from: Address,
        bytes: u8,
    },
    /// `commit_group`: closes the thread's current group of copies.
    CommitCopies(Group),
    /// `wait_group N`: completes every committed group except the `newest` N. With `.read`, PTX promises only that
    /// their sources have been read.
    WaitCopies {
        group: Group,
        newest: u32,
        only_reads: bool,
    },
    CopyBulk(Bulk),
    /// An `mbarrier` instruction. Inputs: the `mbarrier`'s address, then the inputs that [`Mbarrier`] lists.
    Mbarrier(Address, Mbarrier),
    /// `bar` or `barrier`. Inputs: the barrier's number, its thread count (0 for the whole block), and the predicate
    /// for `reduce`. `waits` is false for `bar.arrive`. If `aligned`, all threads must execute this same instruction.
    Barrier {
        waits: bool,
        reduce: Option<Vote>,
        aligned: bool,
    },
    /// `barrier.cluster.arrive`. It is a release, unless it is `relaxed`.
    ClusterArrive {
        relaxed: bool,
    },
    /// `barrier.cluster.wait`.
    ClusterWait,
    /// A call of `vprintf`. Inputs: the generic addresses of the format and of the values. Output: the number of
    /// values.
    Print(Address),
    /// A warp-level instruction with a member mask, such as `shfl.sync`.
    Collective(Collective),
    /// `activemask`. Output: the mask of the lanes that execute it.
    ActiveMask,
    Fence(Fence),
    /// Makes a register or a local variable undefined, where a function starts or returns.
    Undefine(Storage),
    /// A read of `%clock`, `%clock64` or `%globaltimer`. Outputs: the steps that the cluster has executed, plus the
    /// nanoseconds that it has slept. With no outputs, it is a `nanosleep` of as long as its input says.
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

/// What an [`Action::Undefine`] makes undefined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// The register with this index in the kernel, where the index after the last is the carry flag. Outputs: its
    /// slots.
    Register(usize),
    /// Whole words of local memory. Input: the address of the current frame, to which `offset` is added.
    Local { offset: u32, bytes: u32 },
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
            Self::Load { .. } | Self::Store { .. } | Self::Atomic { .. } | Self::Undefine(_) => Flow::Next,
            Self::CopyAsync { .. } | Self::CommitCopies(_) | Self::WaitCopies { .. } | Self::CopyBulk(_) => Flow::Next,
            Self::ClusterArrive { .. } | Self::ClusterWait | Self::Print(_) => Flow::Next,
            Self::Mbarrier(..) | Self::Barrier { .. } | Self::Collective(_) | Self::Fence(_) => Flow::Next,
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

/// How an atomic computes the new value in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Atomic {
    /// Applies a pure instruction, such as `add` or `min`, to the old value and the operand.
    Apply(Pure),
    /// Stores the operand.
    Exchange,
    /// Stores the second operand if the old value equals the first.
    CompareAndSwap,
    /// Adds 1, or stores 0 if the old value is at least the operand.
    Increment,
    /// Subtracts 1, or stores the operand if the old value is 0 or greater than the operand.
    Decrement,
}

/// An `mbarrier` instruction. The inputs listed here follow the two inputs that hold the `mbarrier`'s address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mbarrier {
    /// `mbarrier.init`. Input: the number of arrivals that complete a phase.
    Init,
    /// `mbarrier.inval`. Input: an unused zero.
    Invalidate,
    /// `mbarrier.arrive`, `expect_tx` and `complete_tx`. Inputs: the number of arrivals, and the signed change in the
    /// number of bytes to expect. Outputs: the current phase and the arrivals that it had left, as a 64-bit state. It
    /// is a release, unless it is `relaxed`. If it `drops`, later phases expect that many fewer arrivals.
    Arrive { relaxed: bool, drops: bool },
    /// `cp.async.mbarrier.arrive`: arrives once the thread's `cp.async` copies so far are complete. Input: the number
    /// of further arrivals that the phase is to expect, which is 0 with `.noinc`.
    ArriveAfterCopies,
    /// `mbarrier.test_wait` and `try_wait`. Input: a phase or its parity. Output: whether that phase is complete. A
    /// test that succeeds is an acquire, unless it is `relaxed`.
    Test { relaxed: bool },
}

/// An operation that the lanes in a member mask execute together. The mask is always the last input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collective {
    /// `bar.warp.sync`.
    Sync,
    /// `shfl.sync`. Inputs: the value, the source lane or offset, and the clamp. Outputs: the value received, and
    /// whether the source lane was in range.
    Shuffle(Shuffle),
    /// `vote.sync`. Input: a predicate. Output: the result of the vote.
    Vote(Vote),
    /// `match.any.sync`. Inputs: a value of one or two words. Outputs: the mask of members that have the same value,
    /// and whether all members do.
    MatchAny,
    /// `match.all.sync`. Inputs: a value of one or two words. Outputs: the member mask if all members have the same
    /// value and 0 otherwise, and whether they do.
    MatchAll,
    /// `redux.sync`. Input: a value. Outputs: all members' values combined by the pure instruction, and an unused word.
    Reduce(Pure),
    /// `elect.sync`. Outputs: the number of the lowest member lane, and whether this lane is that one.
    Elect,
    /// The exchange among lanes that is part of `ldmatrix`, `stmatrix` and `movmatrix`.
    Arrange(Arrange),
    /// `mma.sync`.
    Multiply(Multiply),
}

/// The mode of `shfl.sync`: `.up`, `.down`, `.bfly` or `.idx`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

/// How `vote.sync` or `bar.red` combines the threads' predicates. `Count` is `bar.red.popc`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}
