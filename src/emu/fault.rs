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
}

/// A fault as one lane meets it, before the stepper adds the thread and the line.
#[derive(Debug)]
pub struct Problem {
    pub kind: FaultKind,
    pub lane: usize,
    pub message: String,
}

impl FaultKind {
    #[cold]
    pub fn at<T>(self, lane: usize, message: String) -> Result<T, Box<Problem>> {
        Err(Box::new(Problem { kind: self, lane, message }))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub block: [u32; 3],
    /// The thread's linear index in its block.
    pub thread: usize,
    pub place: Option<Place>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        match self.block {
            [x, 0, 0] => write!(f, "block {x}")?,
            [x, y, z] => write!(f, "block ({x}, {y}, {z})")?,
        }
        write!(f, ", thread {}: {}", self.thread, self.message)
    }
}
