//! A back end for Plonky3 0.8, over Goldilocks and its quadratic extension. Its proofs have the same bytes as the stock prover's.
//!
//! There are three levels. Each moves more of the work to the device, and needs one more change:
//!
//! | level | use | in place of | on the device |
//! |---|---|---|---|
//! | 1 | [`Dft`] | `Radix2DitParallel` | the LDEs |
//! | 2 | [`Pcs`] | `TwoAdicFriPcs` | also the Merkle trees, the openings and all of FRI |
//! | 3 | [`prove`], with [`Pcs`] | `p3_uni_stark::prove` | also the constraints, and so the whole proof |
//!
//! docs/plonky3.md shows each change as a diff, and `examples/plonky3` is a complete prover.

mod air;
mod backend;
mod challenger;
mod convert;
mod dft;
mod extend;
mod footprint;
mod open;
mod pcs;
mod prover;
mod quotient;
#[cfg(test)]
mod tests;
mod trees;

pub use challenger::Challenger;
pub use dft::Dft;
pub use pcs::{Pcs, ProverData};
pub use prover::{prove, prove_with_preprocessed};
pub use trees::MerkleMmcs;
