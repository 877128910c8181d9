//! Hashes of rows of field elements.

mod hasher;
pub mod rescue;

pub use hasher::Hasher;
