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
//! | [`launch`] | [`HashKernels`]: the launches of the kernels in `csrc/hash/rescue.cu` |
//! | [`blueprint`] | the values that the kernels must show at each stage |

pub mod blueprint;
mod constants;
mod cpu;
mod launch;
mod parameters;
pub mod reference;
mod strided;

pub use launch::{Entry, RescueLaunch};
pub use parameters::Rescue;

use super::{Digest, DigestKind, HashFunction, HashKernels, Operation, Permutation, Rows};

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

    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        strided::absorb(*self, rows, input, states, output);
    }

    fn kernels(&self) -> &dyn HashKernels {
        self
    }

    fn permutation(&self) -> Option<&dyn Permutation> {
        Some(self)
    }
}
