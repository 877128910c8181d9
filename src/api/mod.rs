//! The library's public types. `lib.rs` gives them their paths.

mod buffer;
mod device;
pub mod diff;
mod engine;
mod gather;
mod hasher;
mod lde;
mod ntt;
mod tree;

pub use buffer::Buffer;
pub use device::Device;
pub use engine::Memory;
pub(crate) use gather::Gather;
pub use hasher::Hasher;
pub use lde::{Lde, LdePlan};
pub use ntt::{Ntt, NttPlan};
pub use tree::{MerkleTree, TreeOptions};
