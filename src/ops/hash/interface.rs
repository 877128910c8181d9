//! What a hash must provide so that [`Hasher`](super::Hasher), Merkle trees, commitments and the tools can use it.

use super::launch::Entry;
use super::rows::{Digest, Operation, Rows};
use crate::device::Limits;
use crate::field::{Blueprint, Formula, WideSample, reduce};
use crate::ops::Mode;

/// The twelve field elements that [`Hasher::permute`](crate::Hasher::permute) works on.
pub type State<F = u64> = [F; 12];

/// A compute-only launch stores the digest of one row in this many.
pub const COMPUTE_ONLY_STEP: usize = 32;

/// The most rows whose states the CPU holds at a time.
const CPU_BATCH_ROWS: usize = 1 << 16;

/// What the words of a hash's digests are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DigestKind {
    /// Field elements. Any u64 stands for its residue mod p.
    #[default]
    Elements,
    /// Raw bytes. A word may be p or more, and must never be reduced.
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
    /// Like `levels`, with Rescue's MDS matrix and round constants copied to shared memory
    Scratchpad,
    /// The fastest: like `levels`, but Rescue's narrow levels have 16 threads for each hash, and other hashes' are fused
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

    /// Hashes each row of a row-major matrix on all cores.
    fn hash_rows(&self, operation: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]);

    /// Absorbs a batch on all cores. This is the CPU's counterpart of a kernel launch.
    ///
    /// `states` is the part of the input buffer that holds the saved states. Word k of row i's state is at
    /// `rows.index_of(i, k)` there.
    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]);

    fn kernels(&self) -> &dyn HashKernels;

    /// The permutation of field elements that the hash is built on, if there is one.
    fn permutation(&self) -> Option<&dyn Permutation> {
        None
    }
}

/// The instructions of one permutation that limit its speed on a GPU.
#[derive(Clone, Copy, Debug)]
pub enum Cost {
    /// 32 x 32 -> 64-bit products.
    WideProducts(f64),
    /// XORs and rotations, which only half of a scheduler's issue slots can take.
    LogicInstructions(f64),
}

impl Cost {
    /// Roughly the issue slots that the whole permutation takes, with all its other instructions.
    pub fn issue_slots(self) -> f64 {
        match self {
            Self::WideProducts(count) => 10.0 * count,
            Self::LogicInstructions(count) => 2.3 * count,
        }
    }
}

/// A hash's GPU kernels. Each takes the input, the output, [`HashFunction::table`] and a
/// [`HashLaunch`](super::HashLaunch).
pub trait HashKernels {
    /// The embedded PTX module that has the kernels.
    fn module_name(&self) -> String;

    /// The kernels that batches of rows and [`Approach::Tuned`] may launch. The first has one thread for each row. A
    /// commitment loads them before it is timed.
    fn entries(&self) -> &'static [Entry];

    /// The kernel that an approach uses for this many rows. A batch outside a tree counts as [`Approach::Tuned`].
    fn entry(&self, _approach: Approach, _rows: usize, _limits: &Limits) -> Entry {
        self.entries()[0]
    }

    /// The `steps` parameter of a launch that does all the arithmetic. A data-only launch has 0.
    fn steps(&self) -> u32 {
        1
    }

    /// How many wide levels of a tree one launch of [`Approach::Tuned`] computes. The narrow levels are then fused.
    /// `None` gives every level a launch of its own.
    fn wide_levels(&self) -> Option<u32>;

    /// The digest of a row by the hash's plain definition, which shares no arithmetic with the CPU code or the kernels.
    fn reference(&self, operation: Operation, row: &[u64]) -> Digest;

    /// What a [`Mode::DataOnly`] launch stores in place of the digest of a row of elements.
    fn data_only_digest(&self, row: &[u64]) -> Digest;

    /// The values that the kernel `entry` must show at its stages as it hashes a row of elements.
    fn blueprint(&self, entry: Entry, row: &[u64]) -> Blueprint;

    /// How many bytes at the start of the table a range proof treats as unknown.
    fn unknown_table_bytes(&self) -> u64 {
        0
    }

    /// What the benchmarks compute a card's limit from.
    fn cost(&self) -> Cost;
}

/// What a sponge's kernel is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// A row of elements to hash.
    Row,
    /// A whole state to permute.
    State,
}

/// The permutation behind [`Hasher::permute`](crate::Hasher::permute).
pub trait Permutation: Sync {
    /// The elements in a state.
    fn width(&self) -> usize;

    /// Permutes each state in place, on all cores.
    fn permute(&self, states: &mut [u64]);

    /// The stages and the output of the kernel `entry` for one input, by the plain definition. `gptx prove` compares
    /// the kernel with these polynomials.
    fn formula(&self, entry: Entry, input: Input, words: &[WideSample]) -> Formula<WideSample>;
}

impl dyn HashFunction {
    /// Absorbs a batch of any size by the fastest code, and with little temporary memory.
    pub fn absorb_on_cpu(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        if *rows == Rows::contiguous(rows.operation, rows.count, rows.words) {
            let (matrix, digests) = (&input[..rows.count * rows.words], &mut output.as_chunks_mut().0[..rows.count]);
            return self.hash_rows(rows.operation, matrix, rows.words, digests);
        }
        for first in (0..rows.count).step_by(CPU_BATCH_ROWS) {
            self.absorb(&rows.part(first..rows.count.min(first + CPU_BATCH_ROWS)), input, states, output);
        }
    }

    /// What the output holds for row `row` of a batch of whole rows of elements, after a launch in `mode`. It is zeros if
    /// nothing is stored.
    pub fn digest_in_mode(&self, mode: Mode, rows: &Rows, input: &[u64], row: usize) -> Digest {
        let words = |rows: Rows| Vec::from_iter((0..rows.words).map(|word| input[rows.index_of(row, word)]));
        match mode {
            Mode::Full => self.kernels().reference(Operation::HashElements, &words(*rows)),
            Mode::ComputeOnly if !row.is_multiple_of(COMPUTE_ONLY_STEP) => Digest::default(),
            Mode::ComputeOnly => self.kernels().reference(Operation::HashElements, &words(rows.overlapping())),
            Mode::DataOnly => self.kernels().data_only_digest(&words(*rows)),
        }
    }
}
