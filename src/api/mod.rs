//! The library's public types. `lib.rs` gives them their paths.

mod device;
pub mod diff;
mod hasher;
mod tree;

pub use device::Device;
pub use hasher::Hasher;
pub use tree::{MerkleTree, TreeOptions};
