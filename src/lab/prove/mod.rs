//! The proofs behind `gptx prove`: that a primitive or a kernel computes the right values, for every input.
//!
//! The [range prover](super::bounds) runs the PTX, and leaves each word as a term. A term is a polynomial in the inputs
//! and in *atoms*: the quotients that stand for dropped bits, such as carries. In correct code the atoms cancel modulo
//! p. For example, with f = 2^32:
//!
//! ```text
//! add.cc.u32  low, a, b;       low  = a + b - f c        c = (a + b) / f is an atom
//! addc.u32    high, 0, 0;      high = c                  low + f high = a + b, whatever c is
//! ```
//!
//! An atom that does not cancel is *left over*. It may be zero, or equal to another atom, for a reason that takes ranges
//! to see. [`lemmas`] guesses and proves such relations. What is still left over after that is either a fault, for which
//! a counterexample is sought, or beyond the prover.
//!
//! A primitive's polynomial is expanded in full. A kernel's is far too large for that, so it is evaluated at a random
//! point, at which the atoms are random too. docs/prove.md says what each verdict means, and what is trusted.
//!
//! | module | job |
//! |---|---|
//! | [`all`] | lists and runs the proofs of everything that ships |
//! | [`primitive`] | proves a primitive against its contract |
//! | [`expansion`] | expands a term into a polynomial |
//! | [`search`] | decides what is left of a primitive's claim with a SAT solver, or finds operands that break it |
//! | [`job`], [`refute`] | prove a job against a reference, or find an input that refutes it |
//! | [`session`], [`run`], [`verdict`] | run a kernel's launches, and compare its stages and its output with the reference's |
//! | [`network`], [`template`] | evaluate the terms of a cluster's threads at a point, and differentiate them |
//! | [`matrix`] | reads off the matrix of a small linear kernel |
//! | [`lemmas`], [`relation`] | find relations among atoms |
//! | [`outcome`], [`left_over`] | hold a verdict and its reasons |

mod all;
mod expansion;
mod job;
mod left_over;
mod lemmas;
mod matrix;
mod network;
mod outcome;
mod primitive;
mod refute;
mod relation;
mod run;
mod search;
mod session;
mod template;
#[cfg(test)]
mod tests;
mod verdict;

pub use all::{left_out, prove_all};
pub use job::{Settings, Statement, prove_built_in, prove_job};
pub use left_over::{Atom, LeftOver};
pub use outcome::{Outcome, Site, Verdict};
pub use primitive::prove_primitive;

use std::time::Duration;

/// How long one proof may take, unless the user says otherwise.
pub const TIME_LIMIT: Duration = Duration::from_secs(600);
