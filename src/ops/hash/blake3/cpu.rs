//! BLAKE3 on the CPU.
//!
//! The `blake3` crate's stable interface vectorises only within one long message, and cannot resume from a saved
//! chaining value. Short rows and saved states therefore use its `platform` module, as Plonky3 does. That module is not
//! stable, so Cargo.toml allows only the minor version that the tests have checked.

use super::{BLOCK, Blake3, CHUNK, CHUNK_END, CHUNK_START, INITIAL, PARENT, ROOT, message_word};
use crate::ops::hash::{DIGEST_WORDS, Digest, HashFunction, Operation, Rows};
use blake3::IncrementCounter;
use blake3::platform::Platform;
use bytemuck::{cast, cast_slice};
use multiversion::multiversion;
use rayon::prelude::*;
use std::array::from_fn;
use std::borrow::Cow;

/// The rows that are hashed together: one for each 32-bit lane of an AVX-512 vector.
const GROUP: usize = 16;
/// A long row is given to the crate in pieces of this many words, which stay in the cache while they are checked.
const PIECE: usize = 1 << 12;
/// The fewest words that are worth a rayon task.
const TASK_WORDS: usize = 1 << 12;

/// Whether the high half of any word is all ones. Only such a word can be p or more.
#[multiversion(targets("x86_64+avx2"))]
fn may_be_loose(words: &[u64]) -> bool {
    words.iter().fold(0, |found, word| found | ((word >> 32) + 1)) >> 32 != 0
}

/// The words that are hashed in place of `words`.
fn message(operation: Operation, words: &[u64]) -> Cow<'_, [u64]> {
    if operation == Operation::HashElements && may_be_loose(words) {
        words.iter().map(|&word| message_word(operation, word)).collect()
    } else {
        words.into()
    }
}

pub fn hash_row(operation: Operation, row: &[u64]) -> Digest {
    if row.len() <= PIECE {
        return cast(*blake3::hash(cast_slice(&message(operation, row))).as_bytes());
    }
    let mut hasher = blake3::Hasher::new();
    row.chunks(PIECE).for_each(|piece| _ = hasher.update(cast_slice(&message(operation, piece))));
    cast(*hasher.finalize().as_bytes())
}

/// Compresses a block whose first `words` words count.
fn compress(platform: Platform, chain: Digest, block: [u64; BLOCK], [counter, words]: [usize; 2], flags: u8) -> Digest {
    let mut chain = cast(chain);
    platform.compress_in_place(&mut chain, &cast(block), 8 * words as u8, counter as u64, flags);
    cast(chain)
}

/// Compresses the first `BYTES` bytes of each row of a group, side by side.
fn compress_group<const BYTES: usize>(platform: Platform, rows: &[u64], last_flags: u8, chains: &mut [Digest]) {
    let (row_words, last) = (rows.len() / chains.len(), chains.len() - 1);
    let start = |row: usize| cast_slice(&rows[row.min(last) * row_words..]).first_chunk().expect("a row has that many");
    let (starts, chains): ([&[u8; BYTES]; GROUP], _) = (from_fn(start), bytemuck::cast_slice_mut(chains));
    platform.hash_many(&starts[..=last], &INITIAL, 0, IncrementCounter::No, 0, CHUNK_START, last_flags, chains);
}

/// Hashes a group of rows that have one chunk each. Only their whole blocks can be compressed side by side.
fn hash_short_rows(rows: &[u64], digests: &mut [Digest]) {
    let (platform, row_words) = (Platform::detect(), rows.len() / digests.len());
    let (blocks, spare) = (row_words / BLOCK, row_words % BLOCK);
    macro_rules! by_blocks {
        ($($count:literal)*) => { [$(compress_group::<{ 64 * $count }>),*] };
    }
    match by_blocks!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16).get(blocks.wrapping_sub(1)) {
        Some(compress) => compress(platform, rows, if spare == 0 { CHUNK_END | ROOT } else { 0 }, digests),
        None => digests.fill(cast(INITIAL)),
    }
    if spare > 0 {
        let flags = CHUNK_END | ROOT | if blocks == 0 { CHUNK_START } else { 0 };
        for (row, digest) in rows.chunks(row_words).zip(digests) {
            let block = from_fn(|at| row.get(BLOCK * blocks + at).copied().unwrap_or(0));
            *digest = compress(platform, *digest, block, [0, spare], flags);
        }
    }
}

/// Hashes each row of a row-major matrix, on all cores.
pub fn hash_rows(operation: Operation, matrix: &[u64], row_words: usize, digests: &mut [Digest]) {
    let group = if row_words <= CHUNK { GROUP } else { 1 };
    let tasks = matrix.par_chunks(group * row_words).zip(digests.par_chunks_mut(group));
    tasks.with_min_len(TASK_WORDS.div_ceil(group * row_words)).for_each(|(rows, digests)| match group {
        GROUP => hash_short_rows(&message(operation, rows), digests),
        _ => digests[0] = hash_row(operation, rows),
    });
}

/// Absorbs one row of a batch. `chain` is the chunk's chaining value, and after the last batch the digest. `subtrees[k]`
/// is the chaining value of 2^k earlier chunks, if bit k of the number of earlier chunks is set.
fn absorb_row(
    platform: Platform,
    rows: &Rows,
    word: impl Fn(usize) -> u64,
    chain: &mut Digest,
    subtrees: &mut [Digest],
) {
    for first in (0..rows.words).step_by(BLOCK) {
        let (done, count) = (rows.absorbed + first, BLOCK.min(rows.words - first));
        let (chunk, is_last) = (done / CHUNK, done + count == rows.total_words);
        let ends_chunk = is_last || (done + count).is_multiple_of(CHUNK);
        let flags = [(done.is_multiple_of(CHUNK), CHUNK_START), (ends_chunk, CHUNK_END), (is_last && chunk == 0, ROOT)];
        let flags = flags.into_iter().map(|(is_set, flag)| u8::from(is_set) * flag).sum();
        let block = from_fn(|at| if at < count { message_word(rows.operation, word(first + at)) } else { 0 });
        *chain = compress(platform, *chain, block, [chunk, count], flags);
        if !ends_chunk {
            continue;
        }
        // Join the chunk with each subtree of its own size. The last chunk is joined with all of them.
        let depths = if is_last { subtrees.len() } else { chunk.trailing_ones() as usize };
        for depth in (0..depths).filter(|depth| chunk >> depth & 1 == 1) {
            let flags = if is_last && chunk >> depth == 1 { PARENT | ROOT } else { PARENT };
            *chain = compress(platform, cast(INITIAL), cast([subtrees[depth], *chain]), [0, BLOCK], flags);
        }
        if !is_last {
            subtrees[depths] = std::mem::replace(chain, cast(INITIAL));
        }
    }
}

/// Implements [`HashFunction::absorb`].
pub fn absorb(rows: &Rows, input: &[u64], saved: &mut [u64], output: &mut [u64]) {
    let (platform, state_words) = (Platform::detect(), Blake3.saved_words(rows.total_words));
    let mut states = vec![0; rows.count * state_words];
    let tasks = states.par_chunks_mut(state_words).enumerate().with_min_len(TASK_WORDS.div_ceil(rows.words));
    tasks.for_each(|(row, state)| {
        if rows.resumes() {
            (0..state_words).for_each(|at| state[at] = saved[rows.index_of(row, at)]);
        } else {
            state[..DIGEST_WORDS].copy_from_slice(&cast::<_, Digest>(INITIAL));
        }
        let (chain, subtrees) = state.as_chunks_mut().0.split_first_mut().expect("a state has a chaining value");
        absorb_row(platform, rows, |at| input[rows.index_of(row, at)], chain, subtrees);
    });
    for (row, state) in states.chunks(state_words).enumerate() {
        if rows.saves() {
            (0..state_words).for_each(|at| saved[rows.index_of(row, at)] = state[at]);
        } else {
            output[rows.digests.index_of(row)..][..DIGEST_WORDS].copy_from_slice(&state[..DIGEST_WORDS]);
        }
    }
}
