//! Absorbs a batch of rows on the CPU, with any strides, saving and resuming the sponge state as the kernels do.

use super::{RATE, Rescue, WIDTH, cpu};
use crate::ops::hash::{DIGEST_WORDS, Rows, State};
use rayon::prelude::*;

/// The fewest rows that are worth a rayon task.
const TASK_ROWS: usize = 256;

pub fn absorb(hash: Rescue, rows: &Rows, input: &[u64], saved: &mut [u64], output: &mut [u64]) {
    let parameters = hash.parameters();
    let resumed_lanes = if rows.resumes() { parameters.saved_lanes() } else { 0 };
    let first_state = |row| {
        let mut state: State = [0; WIDTH];
        state[parameters.tag_lane] = parameters.tag(rows.total_words);
        (0..resumed_lanes).for_each(|lane| state[lane] = saved[rows.index_of(row, lane)]);
        state
    };
    let mut states: Vec<_> = (0..rows.count).into_par_iter().with_min_len(TASK_ROWS).map(first_state).collect();
    for first in (0..rows.words).step_by(RATE) {
        states.par_iter_mut().with_min_len(TASK_ROWS).enumerate().for_each(|(row, state)| {
            parameters.absorb(state, |at| (first + at < rows.words).then(|| input[rows.index_of(row, first + at)]));
        });
        cpu::permute_all(hash, &mut states);
    }
    if rows.saves() {
        for lane in 0..parameters.saved_lanes() {
            (0..).zip(&states).for_each(|(row, state)| saved[rows.index_of(row, lane)] = state[lane]);
        }
    } else {
        for (row, state) in states.iter().enumerate() {
            let digest = &state[parameters.rate_start..][..DIGEST_WORDS];
            output[rows.digests.index_of(row)..][..DIGEST_WORDS].copy_from_slice(digest);
        }
    }
}
