//! The range prover: the machine, run over words that stand for any data.
//!
//! Indices and addresses are concrete, and each word of data is a term with a range. Every `@range` and `@no-wrap` mark
//! on such a word is an *obligation*, and arithmetic on one needs a mark. It follows one schedule of one launch, so it
//! can miss what a race would bring.
//!
//! | module | holds |
//! |---|---|
//! | [`terms`] | expressions in the data, with their ranges |
//! | [`lower`], [`logic`] | each instruction as terms |
//! | [`slice`](mod@slice), [`simplex`] | the solver, for what ranges alone do not show |
//! | [`memory`] | words, and global memory |
//! | [`run`] | the domain: terms through registers, and from thread to thread |
//! | [`needs`] | what each instruction must satisfy |
//! | [`ledger`] | the obligations, and the report |

mod assumptions;
mod bitwise;
mod domain;
mod effect;
mod interval;
mod kernels;
mod ledger;
mod lower;
mod memory;
mod needs;
mod prover;
mod report;
mod simplex;
mod solver;
mod terms;
#[cfg(test)]
mod tests;

pub use assumptions::{Assumption, Elements};
pub use interval::Interval;
pub use kernels::{prove_all, skipped};
pub use prover::prove;
pub use report::{Failure, Line, Report, Stage};
