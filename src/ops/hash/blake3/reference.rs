//! BLAKE3, written straight from its specification. Unlike the `blake3` crate, it can show the state after each round.

use super::{BLOCK, CHUNK, CHUNK_END, CHUNK_START, INITIAL, PARENT, ROOT, message_word};
use crate::ops::hash::{Digest, Operation};
use std::array::from_fn;

pub const ROUNDS: usize = 7;

/// The state words that each mix of a round works on: the columns of a 4 x 4 matrix, and then its diagonals.
const MIXED: [[usize; 4]; 8] = [
    [0, 4, 8, 12],
    [1, 5, 9, 13],
    [2, 6, 10, 14],
    [3, 7, 11, 15],
    [0, 5, 10, 15],
    [1, 6, 11, 12],
    [2, 7, 8, 13],
    [3, 4, 9, 14],
];
/// How the message words are reordered after each round.
const REORDER: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];

/// The arguments of the compression function.
pub struct Call {
    pub chain: Digest,
    pub block: [u64; BLOCK],
    counter: usize,
    words: usize,
    flags: u8,
}

impl Call {
    /// Returns the next chaining value. `watch` gets each round's number, from 0, and the state after it.
    pub fn compress(self, mut watch: impl FnMut(usize, [u32; 16])) -> Digest {
        let (chain, mut message): ([u32; 8], [u32; 16]) = (bytemuck::cast(self.chain), bytemuck::cast(self.block));
        let rest = [self.counter as u32, 0, 8 * self.words as u32, self.flags.into()];
        let mut v: [u32; 16] = [&chain[..], &INITIAL[..4], &rest].concat().try_into().expect("they are 16 words");
        for round in 0..ROUNDS {
            for ([a, b, c, d], words) in MIXED.into_iter().zip(message.chunks(2)) {
                for (word, [first, second]) in words.iter().zip([[16, 12], [8, 7]]) {
                    v[a] = v[a].wrapping_add(v[b]).wrapping_add(*word);
                    v[d] = (v[d] ^ v[a]).rotate_right(first);
                    v[c] = v[c].wrapping_add(v[d]);
                    v[b] = (v[b] ^ v[c]).rotate_right(second);
                }
            }
            watch(round, v);
            message = REORDER.map(|from| message[from]);
        }
        bytemuck::cast(from_fn::<u32, 8, _>(|at| v[at] ^ v[at + 8]))
    }
}

/// The chaining value of a subtree whose first chunk has the number `counter`. Its last call also gets `last_flags`.
fn subtree(words: &[u64], counter: usize, last_flags: u8, compress: &mut dyn FnMut(Call) -> Digest) -> Digest {
    let mut chain = bytemuck::cast(INITIAL);
    if words.len() > CHUNK {
        let (left, right) = words.split_at(words.len().next_power_of_two() / 2);
        let children = [subtree(left, counter, 0, compress), subtree(right, counter + left.len() / CHUNK, 0, compress)];
        let (block, flags) = (bytemuck::cast(children), PARENT | last_flags);
        return compress(Call { chain, block, counter: 0, words: BLOCK, flags });
    }
    // Even an empty message has one block.
    for start in (0..words.len().max(1)).step_by(BLOCK) {
        let rest = &words[start..];
        let flags =
            if start == 0 { CHUNK_START } else { 0 } | if rest.len() <= BLOCK { CHUNK_END | last_flags } else { 0 };
        let block = from_fn(|at| rest.get(at).copied().unwrap_or(0));
        chain = compress(Call { chain, block, counter, words: rest.len().min(BLOCK), flags });
    }
    chain
}

/// Hashes a row, with `compress` as the compression function.
pub fn hash(operation: Operation, row: &[u64], compress: &mut dyn FnMut(Call) -> Digest) -> Digest {
    subtree(&Vec::from_iter(row.iter().map(|&word| message_word(operation, word))), 0, ROOT, compress)
}
