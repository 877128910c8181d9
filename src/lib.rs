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

pub use api::{Buffer, Device, Hasher, Lde, LdePlan, Memory, MerkleTree, Ntt, NttPlan, TreeOptions, diff};
pub use commit::{Commit, Commitment, Partitions, RowOpening, Usage};
pub use error::Error;
pub use merkle::{Approach, BatchOpening, Opening};
pub use rescue::{Digest, Hash, State};
pub use transform::{Caching, Layout, Order, Root};

// The tests of the back end use the example's prover, which names this crate.
#[cfg(all(test, feature = "winterfell"))]
extern crate self as goldilocks_ptx;

// Each module imports only from those listed after it. docs/architecture.md has the map.
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "winterfell")]
pub mod winterfell;

mod commit;

mod api;

mod analysis;

mod kernels;

mod fieldops;

mod merkle;

mod rescue;

mod transform;

mod ntt;

mod device;

mod modules;

mod emu;

mod error;

mod ptx;

pub mod compat;

mod field;
