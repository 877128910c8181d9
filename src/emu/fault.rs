//! The errors that stop a run.
//!
//! The code that executes an operation reports a [`Problem`], which names only a lane. The block then adds the thread
//! and the source line, and returns a [`Fault`].

use crate::ptx::ast::Place;
use std::fmt;

/// Why a run stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access is outside its buffer or state space.
    OutOfBounds,
    /// An address, or the size of a bulk copy, is not aligned as the instruction requires.
    Misaligned,
    /// Threads wait for something that can never happen.
    Deadlock,
    /// A block has executed as many operations as the grid's `step_limit` allows.
    StepLimit,
    /// The kernel executed `trap`, or did something else that PTX forbids.
    Illegal,
    /// A branch or an address depends on a word whose bits the domain does not know.
    Undecided,
    /// A `@range` or `@no-wrap` mark does not hold.
    Mark,
    /// An observer has reached one of its size limits.
    Exhausted,
}

/// A fault in one lane of the current warp, without its thread and source line.
#[derive(Debug)]
pub struct Problem {
    pub kind: FaultKind,
    pub lane: usize,
    pub message: String,
}

/// The result of executing part of an operation. The error is boxed to keep the common case small.
pub type Stepped<T = ()> = Result<T, Box<Problem>>;

impl FaultKind {
    /// Returns an error of this kind in `lane`.
    #[cold]
    pub fn at<T>(self, lane: usize, message: String) -> Stepped<T> {
        Err(Box::new(Problem { kind: self, lane, message }))
    }
}

/// One thread of a kernel launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// The coordinates of the thread's block.
    pub block: [u32; 3],
    /// The thread's linear index in its block.
    pub index: usize,
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.block {
            [x, 0, 0] => write!(f, "block {x}, thread {}", self.index),
            [x, y, z] => write!(f, "block ({x}, {y}, {z}), thread {}", self.index),
        }
    }
}

/// An error that stopped a run, with the thread and the instruction that caused it.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub thread: Thread,
    /// The index of the failing operation in the program.
    pub operation: usize,
    /// The operation's place in the source, if it has one.
    pub place: Option<Place>,
    /// For a deadlock: a thread that waits at a different operation, and where it waits.
    pub other: Option<(Thread, Place)>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        write!(f, "{}: {}", self.thread, self.message)?;
        match &self.other {
            Some((thread, place)) if thread.block != self.thread.block => write!(f, "; {thread} waits at {place}"),
            Some((thread, place)) => write!(f, "; thread {} waits at {place}", thread.index),
            None => Ok(()),
        }
    }
}
