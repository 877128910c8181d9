//! Goldilocks-field GPU kernels in PTX and CUDA C, and an emulator that runs the same PTX without a GPU.
//!
//! The README introduces the two commands, `tester` and `gptx`. The library has:
//!
//! - [`Ntt`] and [`Lde`]: transforms of any size and low-degree extensions, on a [`Device`];
//! - [`Hasher`]: Rescue hashes and Merkle trees, likewise;
//! - [`diff`]: a kernel of one's own, held to a blueprint;
//! - [`compat`]: PTX's integer instructions as plain Rust functions.

pub use api::{Buffer, Device, Hasher, Lde, LdePlan, Memory, MerkleTree, Ntt, NttPlan, TreeOptions, diff};
pub use error::Error;
pub use merkle::{Approach, BatchOpening, Opening};
pub use rescue::{Digest, Hash, State};
pub use transform::{Caching, Layout, Order, Root};

// Each module imports only from those listed after it. docs/architecture.md has the map.
#[doc(hidden)]
pub mod cli;

mod api;

mod analysis;

mod kernels;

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
