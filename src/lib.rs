//! Fast NTTs, low-degree extensions, hashes and commitments over the Goldilocks field, p = 2^64 - 2^32 + 1, for STARK provers.
//!
//! Every operation runs on a [`Device`]: an NVIDIA GPU, the CPU, or an emulator that executes the GPU's PTX. All three give
//! the same results. Field elements are plain `u64`s. An input may be any `u64`, and every result is below p.
//! BLAKE3's digests are bytes and not elements, so they are never reduced.
//!
//! This example extends a trace, hashes the rows of the result, and opens one row in their Merkle tree:
//!
//! ```
//! use goldilocks_ptx::{Commit, Device, Hash, Hasher, Lde, TreeOptions};
//!
//! let device = Device::auto(); // the first GPU, or else the CPU
//! let (log_rows, columns, blowup) = (4, 3, 8);
//! let trace = Vec::from_iter(0..16 * 3); // row-major
//!
//! let mut lde = vec![0; trace.len() * blowup];
//! Lde::new(log_rows, columns, blowup).plan(&device)?.run(&trace, &mut lde)?;
//!
//! let hasher = Hasher::new(&device, Hash::Rp64)?;
//! let leaves = hasher.hash_rows(&lde, columns)?;
//! let tree = hasher.tree(&leaves, TreeOptions::default())?;
//! assert!(tree.open(5)?.verify(Hash::Rp64, &tree.root(), leaves.len()));
//!
//! // `Commit` does all three steps at once, without ever holding the whole LDE.
//! let commitment = Commit::new(log_rows, columns, blowup).run(&[device], &trace)?;
//! assert_eq!(commitment.root(), tree.root());
//! # Ok::<(), goldilocks_ptx::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | transform a batch of polynomials | [`Ntt`] |
//! | compute a low-degree extension (LDE) | [`Lde`] |
//! | hash rows and build Merkle trees | [`Hasher`] |
//! | commit to a trace as Winterfell or Plonky3 does, on one device or several | [`Commit`] |
//! | put matrices of several heights into one tree, as Plonky3 does | [`MatrixTree`] |
//! | chain these on the device, with your own kernels between them, and wait only once | [`Queue`] |
//! | move a Plonky3 prover to the GPU | the `plonky3` module, with the feature of that name |
//! | move a Winterfell prover to the GPU | the `winterfell` module, with the feature of that name |
//! | compare your own PTX kernel with expected values, stage by stage | [`diff`] |
//! | try PTX's integer instructions as plain Rust functions | [`compat`] |
//!
//! The README introduces the two commands, `tester` and `gptx`.

/// The version of cust whose streams and pointers [`Queue::with_cuda`] gives.
#[cfg(gpu)]
pub use cust;
pub use device::kernel::{Argument, PtxKernel};
pub use device::queue::{Event, Pending, Queue};
pub use device::slice::{Slice, SliceMut};
pub use device::{buffer::Buffer, pinned::PinnedBuffer, public::Device};
pub use error::{Error, ErrorKind};
pub use lab::diff::public as diff;
pub use ops::Layout;
pub use ops::commit::{Commit, Commitment, Convention, Partitions, RowOpening, Usage};
pub use ops::hash::{Digest, Hash, Hasher, State};
pub use ops::merkle::{Approach, BatchOpening, Matrix, MatrixOpening, MatrixTree, MerkleTree, Opening, TreeOptions};
pub use ops::ntt::{Caching, Lde, LdePlan, Memory, Ntt, NttPlan, Order, Root};
#[cfg(feature = "plonky3")]
pub use provers::plonky3;
#[cfg(feature = "winterfell")]
pub use provers::winterfell;
pub use ptx::compat;

// The tests of the back ends use the examples' provers, which name this crate.
#[cfg(all(test, any(feature = "plonky3", feature = "winterfell")))]
extern crate self as goldilocks_ptx;

// docs/architecture.md describes the layers, and a test holds the imports to their order.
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
