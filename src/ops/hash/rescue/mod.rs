//! The four hashes of the Rescue family, behind the hash interface.
//!
//! Each is a sponge over 12 elements, of which 8 are the rate. The permutation is written three times, and tests hold
//! all three to winter-crypto and miden-crypto.
//!
//! | module | holds |
//! |---|---|
//! | [`parameters`], [`constants`] | how the four hashes differ, and the sponge |
//! | [`mod@reference`] | the permutation by its definition |
//! | [`cpu`] | the vectorised permutation |
//! | [`kernels`] | [`HashKernels`]: the kernels in `csrc/hash/rescue.cu` |
//! | [`blueprint`] | the values that the kernels must show at each stage |

mod blueprint;
mod constants;
mod cpu;
mod kernels;
mod parameters;
pub mod reference;

pub use parameters::Rescue;

use super::sponge::{self, Sponge};
use super::{Digest, DigestKind, Entry, HashFunction, HashKernels, Input, Operation, Permutation, Rows};
use crate::field::{Formula, WideSample};

/// The elements of the state.
const WIDTH: usize = 12;
/// The elements that are absorbed before each permutation.
const RATE: usize = 8;
const ROUNDS: usize = 7;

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

    fn saved_words(&self, total_words: usize) -> usize {
        self.saved_lanes(total_words).len()
    }

    fn table(&self) -> &[u64] {
        &self.parameters().table
    }

    fn hash_row(&self, operation: Operation, row: &[u64]) -> Digest {
        sponge::hash_row(self, operation, row)
    }

    fn hash_rows(&self, operation: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]) {
        sponge::hash_rows(self, operation, matrix, row_words, digests);
    }

    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        sponge::absorb(self, rows, input, states, output);
    }

    fn kernels(&self) -> &dyn HashKernels {
        self
    }

    fn permutation(&self) -> Option<&dyn Permutation> {
        Some(self)
    }
}

impl Permutation for Rescue {
    fn width(&self) -> usize {
        WIDTH
    }

    fn permute(&self, states: &mut [u64]) {
        sponge::permute_all(self, states, WIDTH);
    }

    fn formula(&self, entry: Entry, input: Input, words: &[WideSample]) -> Formula<WideSample> {
        blueprint::formula(*self, entry, input, words)
    }
}
