//! The values that the Rescue kernels must show at their stages: the state after each block is absorbed, and after each
//! round. The kernels keep every element below p, so these are exactly the states of the reference permutation.

use super::{ROUNDS, Rescue, reference};
use crate::field::{Element, Formula};
use crate::ops::hash::sponge::Sponge;
use crate::ops::hash::{Entry, Input};

/// The stages and the output of the kernel `entry`, for one row or one whole state.
pub fn formula<F: Element>(hash: Rescue, entry: Entry, input: Input, elements: &[F]) -> Formula<F> {
    let mut stages = vec![Vec::new(); 1 + ROUNDS];
    let output = hash.follow(input, elements, |state, is_last| {
        stages[0].extend(*state);
        // In RPO's last round, a thread that holds the whole state computes only the four lanes that will be read: the
        // digest after the last block, and the capacity after any other.
        let read_lanes = if is_last { 4..8 } else { 0..4 };
        let is_partial =
            |round| round == ROUNDS && hash == Rescue::Rpo && entry.row_threads == 1 && input == Input::Row;
        reference::permute(hash, state, |round, state| {
            stages[round].extend(if is_partial(round) { &state[read_lanes.clone()] } else { state })
        });
    });
    let name = |round| if round == 0 { "absorb".to_owned() } else { format!("round-{round}") };
    Formula { stages: (0..).map(name).zip(stages).collect(), output }
}
