//! Hash functions over rows of field elements, on any device.
//!
//! Each family of hashes has a folder, and implements two traits there. Merkle trees, commitments and the benchmarks
//! use only those traits, so they work with every hash.
//!
//! | module | holds |
//! |---|---|
//! | [`interface`] | [`HashFunction`] (a hash's sizes and its CPU code) and [`HashKernels`] (its kernels) |
//! | [`rows`] | [`Rows`], the description of a batch of rows in a buffer |
//! | [`choice`] | the public [`enum@Hash`], which names each implementation |
//! | [`hasher`] | the public [`Hasher`], which sends work to the CPU code or to the kernels |
//! | [`launch`] | the launches of any hash's kernels, for rows and for trees |
//! | [`sponge`], [`products`] | the CPU code that Rescue and Poseidon2 share |
//! | [`rescue`], [`poseidon2`], [`blake3`] | the hashes |

mod blake3;
#[cfg(test)]
mod bytes_tests;
mod choice;
mod hasher;
mod interface;
mod launch;
#[cfg(test)]
pub mod oracles;
mod poseidon2;
mod products;
mod rescue;
mod rows;
mod sponge;
#[cfg(test)]
pub mod tests;

pub use choice::Hash;
pub use hasher::{Hasher, count_rows, hash_rows_on};
pub use interface::{
    Approach, COMPUTE_ONLY_STEP, Cost, DigestKind, HashFunction, HashKernels, Input, Permutation, State,
};
pub use launch::{Entry, HashLaunch};
pub use rows::{DIGEST_BYTES, DIGEST_WORDS, Digest, Operation, PAIR_WORDS, Placement, Rows};
