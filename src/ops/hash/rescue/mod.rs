//! The four hashes of the Rescue family, behind the hash interface.
//!
//! Each is a sponge over 12 elements, of which 8 are the rate. The permutation is written three times, and tests hold
//! all three to winter-crypto and miden-crypto.
//!
//! | module | holds |
//! |---|---|
//! | [`parameters`], [`constants`] | how the four hashes differ, and the sponge |
//! | [`mod@reference`] | the permutation by its definition |
//! | [`cpu`], [`strided`] | the vectorised permutation, and batches of rows on the CPU |
//! | [`launch`] | the launches of the kernels in `csrc/hash/rescue.cu` |
//! | [`blueprint`] | the values that the kernels must show at each stage |

pub mod blueprint;
mod constants;
mod cpu;
mod launch;
mod parameters;
pub mod reference;
mod strided;

pub use super::{Digest, Hash, State};
pub use launch::{Entry, RescueLaunch};
pub use parameters::Rescue;

use super::{Approach, DigestKind, HashFunction, HashKernels, Operation, Permutation, Rows};
use crate::device::{LaunchSpec, Limits};
use crate::ops::Mode;

/// The elements of the state.
const WIDTH: usize = 12;
/// The elements that are absorbed before each permutation.
pub const RATE: usize = 8;
const ROUNDS: usize = 7;

// Digests are field elements, and are merged by hashing those elements. So every `Operation` is the same sponge.
impl HashFunction for Rescue {
    fn name(&self) -> &'static str {
        ["rp64", "rp64-legacy", "rpo", "rpx"][*self as usize]
    }

    fn digest_kind(&self) -> DigestKind {
        DigestKind::Elements
    }

    fn block_words(&self) -> usize {
        RATE
    }

    fn saved_words(&self, _: usize) -> usize {
        self.parameters().saved_lanes()
    }

    fn table(&self) -> &[u64] {
        &self.parameters().table
    }

    fn hash_row(&self, _: Operation, row: &[u64]) -> Digest {
        cpu::hash_elements(*self, row)
    }

    fn hash_rows(&self, _: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]) {
        cpu::hash_rows(*self, matrix, row_words, digests);
    }

    fn absorb(&self, rows: &Rows, input: &mut [u64], output: &mut [u64]) {
        strided::absorb(*self, rows, input, output);
    }

    fn kernels(&self) -> &dyn HashKernels {
        self
    }

    fn permutation(&self) -> Option<&dyn Permutation> {
        Some(self)
    }
}

impl HashKernels for Rescue {
    fn module_name(&self) -> String {
        format!("rescue-{}", self.name())
    }

    fn entries(&self) -> Vec<&'static str> {
        vec![Entry::Thread.name(), Entry::Spread.name()]
    }

    fn rows_launch(&self, rows: &Rows, limits: &Limits, mode: Mode) -> LaunchSpec {
        RescueLaunch::new(*self, *rows, limits).in_mode(mode).spec()
    }

    fn tree_launches(&self, leaves: usize, limits: &Limits, approach: Approach, group: Option<u32>) -> Vec<LaunchSpec> {
        launch::tree(*self, leaves, limits, approach, group)
    }

    fn reference(&self, _: Operation, row: &[u64]) -> Digest {
        self.parameters().sponge(row, |state, _| reference::permute(*self, state, |_, _| {}))
    }

    fn data_only_digest(&self, row: &[u64]) -> Digest {
        self.parameters().sponge(row, |_, _| {})
    }

    /// The round constants and the MDS matrix. The 12 small entries of the circulant matrix follow, and stay known.
    fn unknown_table_bytes(&self) -> u64 {
        self.table_bytes() - size_of_val(&constants::CIRCULANT) as u64
    }

    fn wide_products(&self) -> f64 {
        // The wide products in a field product, in a square, in x^(1/7), and in both S-boxes of a whole state.
        let (product, square) = (4.0, 3.0);
        let root = 63.0 * square + 9.0 * product;
        let round = 12.0 * (2.0 * (square + product) + root);
        match self {
            Self::Rp64 => 7.0 * round,
            Self::Rp64Legacy => 7.0 * round + 14.0 * 144.0 * product,
            Self::Rpo => 7.0 * round - 8.0 * root,
            Self::Rpx => 3.0 * (round + 16.0 * 9.0 * product),
        }
    }
}

impl Permutation for Rescue {
    fn permute(&self, states: &mut [State]) {
        cpu::permute_all(*self, states);
    }

    fn permute_launch(&self, count: usize, limits: &Limits) -> LaunchSpec {
        RescueLaunch::of_states(*self, count, limits).spec()
    }
}
