//! A PTX machine. It runs the text that a GPU would load, and knows nothing about Goldilocks.
//!
//! [`Program::decode`] turns a kernel into operations on 32-bit words, once. A [`Block`] steps its warps through
//! them, 32 lanes at a time, and a [`Grid`] runs its blocks on all cores. The stepper is generic over what a word is
//! ([`Domain`]) and over who watches ([`Observer`]), so every tool is this one machine.
//!
//! What is not implemented is refused when decoding, and what PTX forbids stops the run. Both name the line.

mod card;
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
mod observer;
pub mod program;
mod slots;
#[cfg(test)]
pub mod tests;

pub use card::{CARDS, Card, Geometry, Limits};
pub use domain::{Domain, Words};
pub use fault::{Fault, FaultKind, Problem, Thread};
pub use global::{Allocation, Global, GlobalMemory};
pub use grid::{Counters, Grid};
pub use machine::{Block, Location, State, coordinates};
pub use marks::MarkChecker;
pub use observer::{Access, Event, Observer, Touch, View};
pub use program::{Options, Program};

/// The threads in a warp.
pub const LANES: usize = 32;

/// The lanes whose bits are set, in order.
#[inline(always)]
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
