//! Compares versions of a kernel: do they give the same results, and which is faster? This is the work behind
//! `gptx compare`.
//!
//! A [`Change`] is a kernel with other PTX and the same launch. It is first checked and profiled on the emulator. If it
//! is correct, a [`Pair`] times it against the original on a GPU, in turns on the same buffers.
//!
//! In a sweep, each variant has its own launch and buffers, and gets a [`Trial`] of its own.

mod change;
mod checks;
mod race;
#[cfg(test)]
mod tests;
mod trial;

pub use change::{Change, Checks, Estimate};
pub use checks::{CONTRACT_CASES, Expected, SAMPLE_BLOCKS};
pub use race::{Pair, ROUNDS, Race};
pub use trial::{Score, Trial};
