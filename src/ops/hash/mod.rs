//! Hash functions over rows of field elements, on any device.
//!
//! Each family of hashes has a folder, and implements two traits there. Merkle trees, commitments and the benchmarks
//! use only those traits, so they work with every hash.
//!
//! | module | holds |
//! |---|---|
//! | [`interface`] | [`HashFunction`] (a hash's sizes and its CPU code) and [`HashKernels`] (its kernel launches) |
//! | [`rows`] | [`Rows`], the description of a batch of rows in a buffer |
//! | [`choice`] | the public [`enum@Hash`], which names each implementation |
//! | [`hasher`] | the public [`Hasher`], which sends work to the CPU code or to the kernels |
//! | [`rescue`] | the four hashes of the Rescue family |

mod choice;
mod hasher;
mod interface;
#[cfg(test)]
mod raw_tests;
pub mod rescue;
mod rows;
#[cfg(test)]
pub mod tests;

pub use choice::Hash;
pub use hasher::{Hasher, hash_rows_on};
pub use interface::{Approach, COMPUTE_ONLY_STEP, DigestKind, HashFunction, HashKernels, Permutation, State};
pub use rows::{DIGEST_BYTES, DIGEST_WORDS, Digest, Operation, PAIR_WORDS, Placement, Rows};
