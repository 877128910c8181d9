//! A PTX emulator. It runs the same text that a GPU would load, and knows nothing about what the kernel computes.
//!
//! ```text
//! parsed module --Program::decode--> Program --Grid::new--> Grid --Grid::run--> one Block per thread block
//!                 (once per kernel)            (per launch)        (on all cores)
//! ```
//!
//! [`Program::decode`] lowers a kernel to simple operations on 32-bit words. A [`Grid`] is one kernel launch. Each of
//! its [`Block`]s steps its warps through the operations, 32 lanes at a time.
//!
//! The tools in `lab` run on this machine through two hooks. An [`Observer`] sees every operation as it executes. A
//! [`Domain`] replaces plain 32-bit words with other values, such as ranges.
//!
//! An unsupported instruction is refused during decoding, and anything that PTX forbids stops the run with a [`Fault`].
//! Both errors give the source line.

mod card;
mod compile;
mod contacts;
mod decode;
pub mod domain;
mod fault;
pub mod flow;
mod fold;
mod global;
mod grid;
mod instance;
mod lanes;
mod launch;
pub mod machine;
mod marks;
mod placement;
mod printed;
pub mod program;
mod slot_set;
mod slots;
pub mod spelling;
pub mod tensor_map;
#[cfg(test)]
pub mod tests;
mod words;

pub use card::{CARDS, Card, Limits};
pub use compile::Options;
pub use domain::Domain;
pub use fault::{Fault, FaultKind, Problem, Thread};
pub use global::{Allocation, Global, GlobalMemory};
pub use grid::{Counters, Grid};
pub use instance::Instance;
pub use lanes::{LANES, lanes_of};
pub use launch::{Geometry, coordinates};
pub use machine::{Access, Block, Event, Observer, State, Touch, View};
pub use marks::MarkChecker;
pub use placement::Placement;
pub use program::{Location, Program};
pub use slot_set::{SlotSet, Unions};
pub use words::Words;
