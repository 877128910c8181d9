//! Merkle trees and their openings, for any hash. A [`MerkleTree`] is Winterfell's, and a [`MatrixTree`] is Plonky3's.
//!
//! A tree of n leaves has an array of n nodes. Node 1 is the root, node i has the children 2i and 2i + 1, and node 0 is
//! zeros. The leaves are stored in an array of their own. A *position* numbers both: leaf j has the position n + j.
//!
//! ```text
//! level 2 (the root)            1
//! level 1                   2       3
//! leaves 0 to 3           4   5   6   7
//! ```

mod gather;
mod matrices;
mod matrix_opening;
mod matrix_queries;
#[cfg(test)]
mod matrix_tests;
mod nodes;
mod opening;
#[cfg(test)]
mod tests;
mod tree;

pub use super::hash::Approach;
pub use gather::{Gather, gather_launch};
#[cfg(feature = "plonky3")]
pub use matrices::JOINED_WORDS;
pub use matrices::{Matrix, MatrixTree};
pub use matrix_opening::MatrixOpening;
#[cfg(feature = "plonky3")]
pub use matrix_queries::{MatrixQuery, open_trees};
pub use nodes::{blueprint, nodes_on_cpu};
pub use opening::{BatchOpening, Opening, batch_positions};
pub use tree::{MerkleTree, TreeOptions, check_group_size, check_leaf_count};
