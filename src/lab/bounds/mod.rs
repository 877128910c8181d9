//! The range prover behind `gptx bounds`. It proves that a kernel's `@range` and `@no-wrap` marks hold for all inputs.
//!
//! It runs the kernel on the emulator, with symbolic words in place of the data. Thread indices, loop counters and
//! addresses stay concrete. A word that depends on the data is a *term*: an integer expression in the unknown inputs,
//! with a range. For example:
//!
//! ```text
//! instruction                           term                   range
//! ld.global.u32 w, [in];                w, an unknown          0..2^32-1
//! and.b32 x, w, 0xFFFFFF;               w - 2^24 * (w / 2^24)  0..2^24-1
//! add.s32 y, x, x;    // @no-wrap       x + x                  0..2^25-2        fits .s32: proved
//! shl.b32 z, y, 7;    // @no-wrap       y * 128                0..2^32-256      does not fit .s32: overflow
//! ```
//!
//! A mark on a value that depends on the data is an *obligation*. Arithmetic on such a value must have a mark, so that
//! nothing is left unchecked by omission. With [`Policy::Unmarked`] it is an obligation instead. Interval arithmetic
//! proves most obligations, and the rest go to a solver.
//!
//! The proof follows one schedule of the threads, and is undecided if a value depends on that choice. docs/bounds.md
//! says exactly what is proved and what is trusted.
//!
//! | module | job |
//! |---|---|
//! | [`kernels`], [`prover`] | run the proofs: of all built-in kernels, and of one job |
//! | [`assumptions`] | says which buffers are unknown |
//! | [`domain`], [`memory`], [`receipts`], [`canonical`], [`guarded`] | carry terms through registers, memory, shuffles and guards |
//! | [`effect`], [`needs`] | classify each instruction, and say what it must satisfy |
//! | [`carries`], [`products`] | find the carries and the high halves of products that a thread never uses |
//! | [`schedule`], [`polling`] | find the values that depend on the schedule |
//! | [`ledger`], [`report`] | check the obligations, and hold the result |
//! | [`failures`], [`trail`] | record what is not proved, and how its range grew |
//! | [`readings`], [`idioms`] | check unmarked arithmetic as signed and as unsigned |
//! | [`journal`], [`factors`], [`paths`], [`circuit`] | what only a [proof of values](super::prove) needs |
//! | [`solver`], [`slice`](mod@slice), [`simplex`], [`samples`] | prove what interval arithmetic cannot |
//! | [`linear`] | narrows a sum in which terms cancel |
//! | [`lower`], [`multiply`], [`bitwise`] | translate each instruction into terms |
//! | [`terms`], [`interval`] | expressions and their ranges |

mod assumptions;
mod bitwise;
mod canonical;
mod carries;
pub(super) mod circuit;
mod domain;
mod effect;
mod factors;
mod failures;
mod guarded;
mod idioms;
mod interval;
pub(super) mod journal;
mod kernels;
mod ledger;
mod linear;
mod lower;
mod memory;
mod multiply;
mod needs;
mod paths;
mod polling;
mod products;
mod prover;
mod readings;
mod receipts;
mod report;
mod samples;
mod schedule;
mod simplex;
mod slice;
mod solver;
mod terms;
#[cfg(test)]
mod tests;
mod trail;

pub use assumptions::{Assumption, Elements};
pub use interval::Interval;
pub use kernels::{prove_all, skipped};
pub use prover::prove;
pub use report::{Failure, Line, Misfit, Policy, Report, Stage};

// The machinery that a proof of values builds on.
pub(super) use domain::{OUT_OF_TIME, State};
pub(super) use factors::Factors;
pub(super) use kernels::{BUILDS, each_shape, emulator};
pub(super) use memory::{Memory, Word};
pub(super) use paths::Path;
pub(super) use prover::{OPTIONS, Prover};
pub(super) use receipts::Sent;
pub(super) use samples::many_samples;
pub(super) use simplex::Point;
pub(super) use slice::{Reach, Slice, Step};
pub(super) use solver::{Solver, System};
pub(super) use terms::{Kind, Node, Term, Terms};
