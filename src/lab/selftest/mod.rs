//! The two tests behind `gptx selftest`.
//!
//! - Each primitive is tested against its [`Contract`], on operands that are chosen to provoke rare carries.
//! - The emulator's [`instructions`] are tested against a GPU, or against digests recorded on one.
//!
//! Both wrap a few lines of PTX in the same small kernel, the harness, which runs one case in each thread.

mod approximate_forms;
mod cluster_forms;
mod contract;
mod contracts;
mod copy_forms;
mod float_forms;
mod float_operands;
mod forms;
mod hard;
mod harness;
pub mod instructions;
mod limit;
mod matrix_forms;
mod operand;
mod polynomial;
mod primitives;
#[cfg(test)]
mod tests;

pub use contract::{Case, Contract};
pub use contracts::contracts;
pub use hard::Hard;
pub use harness::Harness;
pub use limit::{Promise, Size};
pub use polynomial::Polynomial;
pub use primitives::{Counterexample, STEP_LIMIT};
