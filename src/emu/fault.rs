//! What stops a run.

use crate::ptx::ast::Place;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    OutOfBounds,
    Misaligned,
    Deadlock,
    StepLimit,
    /// The kernel executed `trap`, or did something else that PTX forbids.
    Illegal,
    /// A branch or an address depends on a value that the domain does not know.
    Undecided,
    /// A `@range` or `@no-wrap` mark does not hold.
    Mark,
    /// A tool has run out of room.
    Exhausted,
}

/// A fault as one lane meets it, before the stepper adds the thread and the line.
#[derive(Debug)]
pub struct Problem {
    pub kind: FaultKind,
    pub lane: usize,
    pub message: String,
}

/// The result of executing part of an operation. The error is boxed to keep the common case small.
pub type Stepped<T = ()> = Result<T, Box<Problem>>;

impl FaultKind {
    #[cold]
    pub fn at<T>(self, lane: usize, message: String) -> Stepped<T> {
        Err(Box::new(Problem { kind: self, lane, message }))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    pub block: [u32; 3],
    /// Its linear index in the block.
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

#[derive(Clone, Debug, thiserror::Error)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub thread: Thread,
    pub operation: usize,
    pub place: Option<Place>,
    /// In a deadlock, a thread that waits somewhere else.
    pub other: Option<(Thread, Place)>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        write!(f, "{}: {}", self.thread, self.message)?;
        self.other.iter().try_for_each(|(thread, place)| write!(f, "; thread {} waits at {place}", thread.index))
    }
}
