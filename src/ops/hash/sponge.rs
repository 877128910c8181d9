//! What the sponges, Rescue and Poseidon2, share on the CPU: hashing rows in groups that fill the vector units, and
//! saving and resuming the state as the kernels do.

use super::{DIGEST_WORDS, Digest, Input, Operation, Rows, State};
use crate::field::Element;
use rayon::prelude::*;
use std::array::from_fn;
use std::ops::Range;

/// The states that are permuted together: one for each 64-bit lane of an AVX-512 vector.
pub const GROUP: usize = 8;
/// The fewest rows of a strided batch that are worth a rayon task.
const TASK_ROWS: usize = 256;

/// A sponge. A *lane* is one element of its state. A state of fewer than twelve lanes is the start of a [`State`].
pub trait Sponge: Sync {
    /// The elements that are absorbed before each permutation.
    fn rate(&self, operation: Operation) -> usize;

    /// The state before a row of `total_words` elements.
    fn first_state(&self, total_words: usize) -> State;

    /// Absorbs a block of `count` elements, which may be fewer than the rate.
    fn absorb_block<F: Element>(&self, state: &mut State<F>, count: usize, element: impl Fn(usize) -> F);

    /// The lanes that must be saved between the blocks of a row of `total_words` elements.
    fn saved_lanes(&self, total_words: usize) -> Range<usize>;

    /// The first of the four lanes of the digest.
    fn digest_lane(&self) -> usize;

    /// Permutes a state of any u64s. The result is canonical.
    fn permute_one(&self, state: &mut State);

    /// Does what [`Self::permute_one`] does to each state.
    fn permute_group(&self, states: &mut [State; GROUP]);

    /// Hashes N rows of equal length in step. After each block, `permute` is called with all the states, and with
    /// whether the block was the last.
    #[inline(always)]
    fn sponges<F: Element, const N: usize>(
        &self,
        operation: Operation,
        rows: [&[F]; N],
        mut permute: impl FnMut(&mut [State<F>; N], bool),
    ) -> [[F; DIGEST_WORDS]; N] {
        let (length, rate) = (rows[0].len(), self.rate(operation));
        let mut states = [self.first_state(length).map(F::of); N];
        for start in (0..length).step_by(rate) {
            for (state, row) in states.iter_mut().zip(rows) {
                self.absorb_block(state, rate.min(length - start), |at| row[start + at]);
            }
            permute(&mut states, start + rate >= length);
        }
        states.map(|state| from_fn(|lane| state[self.digest_lane() + lane]))
    }

    /// [`Self::sponges`] for one row.
    fn sponge(&self, operation: Operation, row: &[u64], mut permute: impl FnMut(&mut State, bool)) -> Digest {
        self.sponges(operation, [row], |[state], is_last| permute(state, is_last))[0]
    }

    /// What a kernel stores for one input: a row's digest, or the whole state. `permute` is as in [`Self::sponge`].
    fn follow<F: Element>(&self, input: Input, words: &[F], mut permute: impl FnMut(&mut State<F>, bool)) -> Vec<F> {
        if input == Input::Row {
            return self.sponges(Operation::HashElements, [words], |[state], is_last| permute(state, is_last))[0]
                .into();
        }
        let mut state = from_fn(|lane| words.get(lane).copied().unwrap_or(F::of(0)));
        permute(&mut state, true);
        state[..words.len()].into()
    }
}

/// The states or rows in one rayon task: a whole group, unless that would leave cores idle.
fn task_size(items: usize) -> usize {
    if items >= GROUP * rayon::current_num_threads() { GROUP } else { 1 }
}

fn permute_some(sponge: &impl Sponge, states: &mut [State]) {
    match states.as_mut_array() {
        Some(group) => sponge.permute_group(group),
        None => states.iter_mut().for_each(|state| sponge.permute_one(state)),
    }
}

/// Permutes each run of `width` words, on all cores.
pub fn permute_all(sponge: &impl Sponge, words: &mut [u64], width: usize) {
    words.par_chunks_mut(width * task_size(words.len() / width)).for_each(|words| {
        let states = &mut [State::default(); GROUP][..words.len() / width];
        states.iter_mut().zip(words.chunks(width)).for_each(|(state, words)| state[..width].copy_from_slice(words));
        permute_some(sponge, states);
        words.chunks_mut(width).zip(states).for_each(|(words, state)| words.copy_from_slice(&state[..width]));
    });
}

pub fn hash_row(sponge: &impl Sponge, operation: Operation, row: &[u64]) -> Digest {
    sponge.sponge(operation, row, |state, _| sponge.permute_one(state))
}

/// Hashes each row of a row-major matrix, on all cores.
pub fn hash_rows(sponge: &impl Sponge, operation: Operation, matrix: &[u64], columns: usize, digests: &mut [Digest]) {
    let size = task_size(digests.len());
    digests.par_chunks_mut(size).enumerate().for_each(|(task, digests)| {
        let row = |index: usize| &matrix[(task * size + index) * columns..][..columns];
        match digests.as_mut_array() {
            Some(group) => *group = sponge.sponges(operation, from_fn(row), |states, _| sponge.permute_group(states)),
            None => (0..).zip(digests).for_each(|(index, digest)| *digest = hash_row(sponge, operation, row(index))),
        }
    });
}

/// Implements [`HashFunction::absorb`](super::HashFunction::absorb).
pub fn absorb(sponge: &impl Sponge, rows: &Rows, input: &[u64], saved: &mut [u64], output: &mut [u64]) {
    let (lanes, rate) = (sponge.saved_lanes(rows.total_words), sponge.rate(rows.operation));
    let first_state = |row| {
        let mut state = sponge.first_state(rows.total_words);
        if rows.resumes() {
            (0..).zip(lanes.clone()).for_each(|(at, lane)| state[lane] = saved[rows.index_of(row, at)]);
        }
        state
    };
    let mut states: Vec<_> = (0..rows.count).into_par_iter().with_min_len(TASK_ROWS).map(first_state).collect();
    let size = task_size(rows.count);
    states.par_chunks_mut(size).enumerate().for_each(|(task, states)| {
        for first in (0..rows.words).step_by(rate) {
            for (row, state) in (task * size..).zip(&mut *states) {
                sponge.absorb_block(state, rate.min(rows.words - first), |at| input[rows.index_of(row, first + at)]);
            }
            permute_some(sponge, states);
        }
    });
    if rows.saves() {
        for (at, lane) in lanes.enumerate() {
            (0..).zip(&states).for_each(|(row, state)| saved[rows.index_of(row, at)] = state[lane]);
        }
    } else {
        for (row, state) in states.iter().enumerate() {
            let digest = &state[sponge.digest_lane()..][..DIGEST_WORDS];
            output[rows.digests.index_of(row)..][..DIGEST_WORDS].copy_from_slice(digest);
        }
    }
}
