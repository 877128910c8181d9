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
mod matrix_forms;
mod operand;
mod primitives;
#[cfg(test)]
mod tests;

pub use contract::Contract;
pub use contracts::contracts;
pub use primitives::Counterexample;
