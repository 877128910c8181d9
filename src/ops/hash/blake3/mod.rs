//! BLAKE3 behind the hash interface.
//!
//! A row's digest is the hash of its canonical elements as little-endian bytes, and a node is the hash of its two
//! children's 64 bytes. A digest is bytes too, so a word of it may be p or more.
//!
//! | module | holds |
//! |---|---|
//! | [`mod@reference`] | the hash by its definition |
//! | [`cpu`] | the CPU code, which calls the `blake3` crate |

mod cpu;
mod reference;

use super::{Cost, DIGEST_WORDS, Digest, DigestKind, Entry, HashFunction, HashKernels, Operation, Rows};
use crate::field::{Blueprint, Value, reduce};

/// The words in a block, which one call of the compression function takes.
const BLOCK: usize = 8;
/// The words in a chunk. The chunks of a longer row are the leaves of a binary tree.
const CHUNK: usize = 16 * BLOCK;

/// The chaining value that each chunk and each parent starts with. It is the same as SHA-256's.
const INITIAL: [u32; 8] =
    [0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19];
// The flags that tell the compression function what its block is.
const CHUNK_START: u8 = 1;
const CHUNK_END: u8 = 2;
const PARENT: u8 = 4;
const ROOT: u8 = 8;

/// The word that is hashed in place of `word`.
#[inline(always)]
fn message_word(operation: Operation, word: u64) -> u64 {
    if operation == Operation::HashElements { reduce(word) } else { word }
}

pub struct Blake3;

impl HashFunction for Blake3 {
    fn name(&self) -> &'static str {
        "blake3"
    }

    fn digest_kind(&self) -> DigestKind {
        DigestKind::Bytes
    }

    fn block_words(&self) -> usize {
        BLOCK
    }

    /// The chunk's chaining value, and then for each k the chaining value of a subtree of 2^k chunks.
    fn saved_words(&self, total_words: usize) -> usize {
        DIGEST_WORDS * (1 + total_words.div_ceil(CHUNK).next_power_of_two().ilog2() as usize)
    }

    /// One for each block, and one for each parent in the tree of chunks.
    fn permutations(&self, words: usize) -> u64 {
        (words.div_ceil(BLOCK) + words.saturating_sub(1) / CHUNK) as u64
    }

    fn hash_row(&self, operation: Operation, row: &[u64]) -> Digest {
        cpu::hash_row(operation, row)
    }

    fn hash_rows(&self, operation: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]) {
        cpu::hash_rows(operation, matrix, row_words, digests);
    }

    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        cpu::absorb(rows, input, states, output);
    }

    fn kernels(&self) -> &dyn HashKernels {
        self
    }
}

impl HashKernels for Blake3 {
    fn module_name(&self) -> String {
        self.name().to_owned()
    }

    fn entries(&self) -> &'static [Entry] {
        &[Entry { name: "blake3", row_threads: 1 }]
    }

    /// A block reads each level back while it is still in L2, which saves a third of the traffic to DRAM.
    fn wide_levels(&self) -> Option<u32> {
        Some(4)
    }

    fn reference(&self, operation: Operation, row: &[u64]) -> Digest {
        reference::hash(operation, row, &mut |call| call.compress(|_, _| {}))
    }

    /// The stages are the sixteen 32-bit words of the state after each round, in pairs.
    fn blueprint(&self, _: Entry, row: &[u64]) -> Blueprint {
        let mut stages = vec![Vec::new(); reference::ROUNDS];
        let digest = reference::hash(Operation::HashElements, row, &mut |call| {
            call.compress(|round, state| stages[round].extend(bytemuck::cast::<_, [u64; 8]>(state)))
        });
        let mut blueprint = Blueprint { output: Some(digest.into()), holds_bytes: true, ..Blueprint::default() };
        for (round, values) in (1..).zip(stages) {
            blueprint.stage(&format!("round-{round}"), Value::Loose, values);
        }
        blueprint
    }

    fn data_only_digest(&self, row: &[u64]) -> Digest {
        reference::hash(Operation::HashElements, row, &mut |reference::Call { chain, block, .. }| {
            std::array::from_fn(|at| chain[at] ^ block[at] ^ block[DIGEST_WORDS + at])
        })
    }

    /// Each of the 56 mixes has four XORs and four rotations, and the result needs eight more XORs.
    fn cost(&self) -> Cost {
        Cost::LogicInstructions(456.0)
    }
}
