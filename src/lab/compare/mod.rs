//! Compares a changed kernel with the original: does it give the same results, and is it faster?
//!
//! A [`Change`] is first checked and profiled on the emulator. If it is correct, a [`Pair`] times both versions on a
//! GPU. This is the work behind `gptx compare`.

mod change;
mod race;

pub use change::{CONTRACT_CASES, Change, Checks, Estimate};
pub use race::{Pair, ROUNDS, Race};
