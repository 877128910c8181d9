//! Goldilocks-field GPU kernels in PTX and CUDA C, and an emulator that runs the same PTX without a GPU.
//!
//! The README introduces the two commands, `tester` and `gptx`. The library has:
//!
//! - [`Ntt`] and [`Lde`]: transforms of any size and low-degree extensions, on a [`Device`];
//! - [`Hasher`]: Rescue hashes and Merkle trees, likewise;
//! - [`Commit`]: Winterfell's commitment to a trace, on one device or several;
//! - `winterfell`, with the feature of that name: a back end for its prover;
//! - [`diff`]: a kernel of one's own, held to a blueprint;
//! - [`compat`]: PTX's integer instructions as plain Rust functions.

pub use device::{buffer::Buffer, handle::Device};
pub use error::Error;
pub use lab::diff::public as diff;
pub use ops::commit::{Commit, Commitment, Partitions, RowOpening, Usage};
pub use ops::hash::Hasher;
pub use ops::hash::rescue::{Digest, Hash, State};
pub use ops::merkle::{Approach, BatchOpening, MerkleTree, Opening, TreeOptions};
pub use ops::ntt::{Caching, Layout, Lde, LdePlan, Memory, Ntt, NttPlan, Order, Root};
#[cfg(feature = "winterfell")]
pub use provers::winterfell;
pub use ptx::compat;

// The tests of the back end use the example's prover, which names this crate.
#[cfg(all(test, feature = "winterfell"))]
extern crate self as goldilocks_ptx;

#[doc(hidden)]
pub mod cli;
mod device;
mod emu;
mod error;
mod field;
mod lab;
mod ops;
mod provers;
mod ptx;
