//! Digests, and the description of a batch of rows to hash. All sizes and offsets count u64 words.

use crate::Layout;
use crate::ops::strided::{Strides, reversed};

/// The 32 bytes that a hash produces, as four little-endian words.
///
/// For Rescue and Poseidon2 the words are field elements, and every digest that this crate returns has them below p. A
/// word of a BLAKE3 digest may be any u64, and is never reduced.
pub type Digest = [u64; 4];

pub const DIGEST_WORDS: usize = size_of::<Digest>() / size_of::<u64>();
pub const DIGEST_BYTES: u64 = size_of::<Digest>() as u64;
/// The words of the two children of a Merkle node.
pub const PAIR_WORDS: usize = 2 * DIGEST_WORDS;

/// What a row holds, and so how it becomes a digest. Rescue uses one sponge for all three, but other hashes do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The row is field elements, and any u64 stands for its residue. This is Winterfell's `hash_elements`.
    HashElements,
    /// The row is any number of digests. This is Winterfell's `merge_many`.
    MergeDigests,
    /// The row is two digests, and the result is their parent in a Merkle tree. This is Winterfell's `merge`.
    Compress,
}

/// A batch of rows in an input buffer, and the places of their digests in an output buffer.
///
/// Word j of row i is at `first_word + i * row_stride + j * word_stride`, so the matrix may be row-major or
/// column-major. A long row may be absorbed in several batches. Every batch but the last then saves the hash's state
/// in the input buffer, and only the last one writes a digest:
///
/// ```text
/// batch 1: absorbed 0,  words 8, total_words 20    starts a state, and saves it
/// batch 2: absorbed 8,  words 8, total_words 20    resumes the state, and saves it
/// batch 3: absorbed 16, words 4, total_words 20    resumes the state, and writes the digest
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rows {
    pub operation: Operation,
    /// The number of rows. It is below 2^32, as is `total_words`.
    pub count: usize,
    pub first_word: usize,
    pub row_stride: usize,
    pub word_stride: usize,
    /// The words of each row that this batch absorbs.
    pub words: usize,
    /// The words of each row that earlier batches have absorbed. This is a whole number of the hash's blocks.
    pub absorbed: usize,
    /// The words of each row in all its batches.
    pub total_words: usize,
    /// Word k of a row's saved state is stored where the row's word `state_at + k` would be.
    pub state_at: usize,
    pub digests: Placement,
}

impl Rows {
    /// The rows of a row-major matrix, each absorbed whole, with their digests in order.
    pub fn contiguous(operation: Operation, count: usize, words: usize) -> Self {
        Self {
            operation,
            count,
            first_word: 0,
            row_stride: words,
            word_stride: 1,
            words,
            absorbed: 0,
            total_words: words,
            state_at: 0,
            digests: Placement::in_order(0),
        }
    }

    /// The rows of a matrix of elements in either layout, each absorbed whole, with their digests in order.
    pub fn of_matrix(count: usize, columns: usize, layout: Layout) -> Self {
        let Strides { row: row_stride, column: word_stride, .. } = Strides::of(layout, count, columns);
        Self { row_stride, word_stride, ..Self::contiguous(Operation::HashElements, count, columns) }
    }

    /// The same batch with row i starting at word i, so that the input stays in the L1 cache.
    pub fn overlapping(self) -> Self {
        Self { row_stride: 1, word_stride: 1, ..self }
    }

    /// Some of the batch's rows, as a batch over the same buffers.
    pub fn part(&self, rows: std::ops::Range<usize>) -> Self {
        let digests = Placement { first_row: self.digests.first_row + rows.start, ..self.digests };
        Self { count: rows.len(), first_word: self.index_of(rows.start, 0), digests, ..*self }
    }

    /// The index in the input buffer of one word of one row.
    pub fn index_of(&self, row: usize, word: usize) -> usize {
        self.first_word + row * self.row_stride + word * self.word_stride
    }

    /// Whether the batch starts from a saved state.
    pub fn resumes(&self) -> bool {
        self.absorbed > 0
    }

    /// Whether the batch ends by saving the state, and so writes no digests.
    pub fn saves(&self) -> bool {
        self.absorbed + self.words < self.total_words
    }
}

/// Where a batch's digests go in the output buffer.
///
/// The rows come in runs of 2^`log_run`, and the digests of different runs may be interleaved. A commitment uses this
/// to hash its LDE coset by coset, and still get the leaves in the LDE's row order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// Where the digest of the first row of run 0 starts.
    pub first_word: usize,
    /// The number of the batch's first row, counted from the start of run 0.
    pub first_row: usize,
    pub log_run: u32,
    /// The distance between the digests of consecutive rows of one run.
    pub within_run: usize,
    /// The distance between the first digests of consecutive runs.
    pub between_runs: usize,
    /// If not zero, the buffer has 2^`reversed_bits` digests from `first_word` on, and they are in bit-reversed order.
    pub reversed_bits: u32,
}

impl Placement {
    /// One digest after another, starting with digest number `first_digest` of the buffer.
    pub fn in_order(first_digest: usize) -> Self {
        let first_word = first_digest * DIGEST_WORDS;
        Self { first_word, first_row: 0, log_run: 0, within_run: 0, between_runs: DIGEST_WORDS, reversed_bits: 0 }
    }

    /// The index in the output buffer at which the digest of the batch's row `row` starts.
    pub fn index_of(&self, row: usize) -> usize {
        let row = self.first_row + row;
        let offset = row % (1 << self.log_run) * self.within_run + (row >> self.log_run) * self.between_runs;
        let bits = self.reversed_bits;
        self.first_word + if bits == 0 { offset } else { DIGEST_WORDS * reversed(offset / DIGEST_WORDS, bits) }
    }
}
