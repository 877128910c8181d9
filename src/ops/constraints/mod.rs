//! Evaluates the constraints of an AIR on a coset, and combines them into the values of a quotient polynomial.
//!
//! The constraints are an arithmetic circuit. For a GPU or the emulator it is compiled to PTX that calls the primitives, with one
//! thread for each row. The PTX does not depend on the trace's height, on the challenge or on the public values.
//!
//! | module | job |
//! |---|---|
//! | [`circuit`] | the constraints, as a graph in which equal expressions are one node |
//! | [`schedule`] | cuts a circuit into kernels of bounded length |
//! | [`text`] | writes a kernel's PTX |
//! | [`evaluation`] | one run of the kernels, or of the CPU code in [`cpu`] |
//! | [`dump`] | writes a run as a job file for `gptx` |

mod circuit;
mod cpu;
mod dump;
mod evaluation;
mod schedule;
mod text;

pub use circuit::{Builder, Circuit, Id, Node};
pub use evaluation::{Evaluation, Program, Programs};
