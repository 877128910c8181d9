//! A PTX machine. It runs the text that a GPU would load, and knows nothing about Goldilocks.
//!
//! [`Program::decode`] turns a kernel into operations on 32-bit words, once. A [`Block`] steps its warps through
//! them, 32 lanes at a time, and a [`Grid`] runs its blocks on all cores. The stepper is generic over what a word is
//! ([`Domain`]) and over who watches ([`Observer`]), so every tool is this one machine.
//!
//! What is not implemented is refused when decoding, and what PTX forbids stops the run. Both name the line.

mod card;
mod compile;
mod decode;
pub mod domain;
mod fault;
pub mod flow;
mod fold;
mod global;
mod grid;
mod lanes;
pub mod machine;
mod marks;
pub mod program;
mod slots;
#[cfg(test)]
pub mod tests;
mod words;

pub use card::{CARDS, Card, Geometry, Limits, coordinates};
pub use compile::Options;
pub use domain::Domain;
pub use fault::{Fault, FaultKind, Problem, Thread};
pub use global::{Allocation, Global, GlobalMemory};
pub use grid::{Counters, Grid};
pub use lanes::{LANES, lanes_of};
pub use machine::{Access, Block, Event, Observer, State, Touch, View};
pub use marks::MarkChecker;
pub use program::{Location, Program};
pub use words::Words;
