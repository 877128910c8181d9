//! The values that the Rescue kernels must show at their stages: the state after each block is absorbed, and after each
//! round. The kernels keep every element below p, so these are exactly the states of the reference permutation.

use super::{ROUNDS, Rescue, reference};
use crate::field::{Blueprint, Value};
use crate::ops::hash::sponge::Sponge;
use crate::ops::hash::{Entry, Operation};

/// The blueprint of the kernel `entry` as it hashes one row.
pub fn row(hash: Rescue, entry: Entry, elements: &[u64]) -> Blueprint {
    let mut stages = vec![Vec::new(); 1 + ROUNDS];
    let digest = hash.sponge(Operation::HashElements, elements, |state, is_last| {
        stages[0].extend(*state);
        // In RPO's last round, a thread that holds the whole state computes only the four lanes that will be read: the
        // digest after the last block, and the capacity after any other.
        let read_lanes = if is_last { 4..8 } else { 0..4 };
        let is_partial = |round| round == ROUNDS && hash == Rescue::Rpo && entry.row_threads == 1;
        reference::permute(hash, state, |round, state| {
            stages[round].extend(if is_partial(round) { &state[read_lanes.clone()] } else { state })
        });
    });
    let mut blueprint = Blueprint { output: Some(digest.into()), ..Blueprint::default() };
    for (round, values) in stages.into_iter().enumerate() {
        let name = if round == 0 { "absorb".to_owned() } else { format!("round-{round}") };
        blueprint.stage(&name, Value::Canonical, values);
    }
    blueprint
}
