//! What a hash must provide so that [`Hasher`](super::Hasher), Merkle trees, commitments and the tools can use it.

use super::rows::{Digest, Operation, Rows};
use crate::device::{LaunchSpec, Limits};
use crate::field::reduce;
use crate::ops::Mode;
use rayon::prelude::*;

/// The twelve field elements that [`Hasher::permute`](crate::Hasher::permute) works on.
pub type State = [u64; 12];

/// A compute-only launch stores the digest of one row in this many.
pub const COMPUTE_ONLY_STEP: usize = 32;

/// The most rows whose states the CPU holds at a time.
const CPU_BATCH_ROWS: usize = 1 << 16;

/// What the words of a hash's digests are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DigestKind {
    /// Field elements. Any u64 stands for its residue mod p.
    Elements,
    /// Raw bytes. A word may be p or more, and must never be reduced.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the tests' hash has such digests"))]
    Bytes,
}

impl DigestKind {
    /// The form in which a digest is returned to the user and compared.
    pub fn canonical(self, digest: Digest) -> Digest {
        if self == Self::Elements { digest.map(reduce) } else { digest }
    }
}

/// The way in which a GPU builds a Merkle tree. Every approach gives the same tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Approach {
    /// One kernel launch for each level
    Levels,
    /// Each thread block computes several levels, with barriers between them
    Fused,
    /// Like `levels`, with the MDS matrix and the round constants copied to shared memory
    Scratchpad,
    /// The fastest: like `levels`, but 16 threads share each hash of the narrow levels
    #[default]
    Tuned,
}

impl Approach {
    pub(crate) const ALL: [Self; 4] = [Self::Levels, Self::Fused, Self::Scratchpad, Self::Tuned];

    /// The approach's name on the command line, such as `tuned`.
    pub fn name(self) -> &'static str {
        ["levels", "fused", "scratchpad", "tuned"][self as usize]
    }
}

/// A hash's sizes and its CPU code. Every digest that it produces is in canonical form.
pub trait HashFunction: Sync {
    /// The hash's name on the command line.
    fn name(&self) -> &'static str;

    fn digest_kind(&self) -> DigestKind;

    /// The words that the hash absorbs at a time (a sponge's rate). A row is split into batches only at multiples of
    /// it.
    fn block_words(&self) -> usize;

    /// The words of state that are saved between the batches of a row that has `total_words` words in all.
    fn saved_words(&self, total_words: usize) -> usize;

    /// The permutations, or calls of a compression function, that absorb the first `words` words of a row. Progress
    /// bars and [`Usage`](crate::Usage) count work in this unit. A node of a tree counts as one.
    fn permutations(&self, words: usize) -> u64 {
        words.div_ceil(self.block_words()) as u64
    }

    /// The constants that the kernels read. They are uploaded once for each [`Hasher`](crate::Hasher).
    fn table(&self) -> &[u64] {
        &[]
    }

    fn table_bytes(&self) -> u64 {
        size_of_val(self.table()) as u64
    }

    /// Hashes one row on the calling thread. The row may be empty.
    fn hash_row(&self, operation: Operation, row: &[u64]) -> Digest;

    /// Hashes each row of a row-major matrix on all cores. Override this to vectorise across rows.
    fn hash_rows(&self, operation: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]) {
        matrix.par_chunks(row_words).zip(digests).for_each(|(row, digest)| *digest = self.hash_row(operation, row));
    }

    /// Absorbs a batch on all cores. This is the CPU's counterpart of [`HashKernels::rows_launch`].
    ///
    /// `states` is the part of the input buffer that holds the saved states. Word k of row i's state is at
    /// `rows.index_of(i, k)` there.
    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]);

    fn kernels(&self) -> &dyn HashKernels;

    /// The permutation of a [`State`], if the hash is built on one.
    fn permutation(&self) -> Option<&dyn Permutation> {
        None
    }
}

/// A hash's GPU kernels. The buffers of every launch are the input, the output and [`HashFunction::table`].
pub trait HashKernels {
    /// The embedded PTX module that has the kernels.
    fn module_name(&self) -> String;

    /// The kernels that batches of rows and [`Approach::Tuned`] may launch. A commitment loads them before it is timed.
    fn entries(&self) -> Vec<&'static str>;

    /// The launch that absorbs a batch, by the fastest kernel for its size on a card with these limits.
    ///
    /// With [`Mode::ComputeOnly`], row i starts at word i, so the input stays in the L1 cache, and only every
    /// [`COMPUTE_ONLY_STEP`]th digest is stored. [`Mode::DataOnly`] keeps the loads and stores and drops the
    /// arithmetic.
    fn rows_launch(&self, rows: &Rows, limits: &Limits, mode: Mode) -> LaunchSpec;

    /// The launches that build a Merkle tree, from an input of `leaves` digests into an output of as many nodes. Node 1
    /// is the root, and node i has the children 2i and 2i + 1. Node 0 is not written.
    fn tree_launches(&self, leaves: usize, limits: &Limits, approach: Approach, group: Option<u32>) -> Vec<LaunchSpec>;

    /// The digest of a row by the hash's plain definition, which shares no arithmetic with the CPU code or the kernels.
    fn reference(&self, operation: Operation, row: &[u64]) -> Digest;

    /// What a [`Mode::DataOnly`] launch stores in place of the digest of a row of elements.
    fn data_only_digest(&self, row: &[u64]) -> Digest;

    /// How many bytes at the start of the table a range proof must treat as unknown.
    fn unknown_table_bytes(&self) -> u64;

    /// The 32 x 32 -> 64-bit products in one permutation, from which the benchmarks compute a card's limit.
    fn wide_products(&self) -> f64;
}

/// The permutation behind [`Hasher::permute`](crate::Hasher::permute).
pub trait Permutation: Sync {
    /// Permutes each state in place, on all cores.
    fn permute(&self, states: &mut [State]);

    /// The launch that permutes `count` states from the input into the output. Its kernel is in the hash's module.
    fn permute_launch(&self, count: usize, limits: &Limits) -> LaunchSpec;
}

impl dyn HashFunction {
    /// Absorbs a batch of any size by the fastest code, and with little temporary memory.
    pub fn absorb_on_cpu(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        if *rows == Rows::contiguous(rows.operation, rows.count, rows.words) {
            return self.hash_rows(rows.operation, input, rows.words, output.as_chunks_mut().0);
        }
        for first in (0..rows.count).step_by(CPU_BATCH_ROWS) {
            self.absorb(&rows.part(first..rows.count.min(first + CPU_BATCH_ROWS)), input, states, output);
        }
    }

    /// What the output holds for row `row` after a launch in `mode` over a row-major matrix. Zeros if nothing is
    /// stored.
    pub fn digest_in_mode(&self, mode: Mode, matrix: &[u64], row_words: usize, row: usize) -> Digest {
        let row_at = |start: usize| &matrix[start..][..row_words];
        match mode {
            Mode::Full => self.kernels().reference(Operation::HashElements, row_at(row * row_words)),
            Mode::ComputeOnly if !row.is_multiple_of(COMPUTE_ONLY_STEP) => Digest::default(),
            Mode::ComputeOnly => self.kernels().reference(Operation::HashElements, row_at(row)),
            Mode::DataOnly => self.kernels().data_only_digest(row_at(row * row_words)),
        }
    }
}
