//! The kernels' stages: the state after each block is absorbed, and after each round. Nothing here comes from the
//! emulator. The kernels hold every element canonical, so the stages are the reference's own.

use super::{Entry, Hash, ROUNDS, reference};
use crate::field::{Blueprint, Value};

/// The hash of one row by the kernel `entry`.
pub fn row(hash: Hash, entry: Entry, elements: &[u64]) -> Blueprint {
    let mut stages = vec![Vec::new(); 1 + ROUNDS];
    let digest = hash.parameters().sponge(elements, |state, is_last| {
        stages[0].extend(*state);
        // A thread that has all of RPO's state works out only those lanes of the last round that will be read.
        let read = if is_last { 4..8 } else { 0..4 };
        let is_cut = |round| round == ROUNDS && hash == Hash::Rpo && entry != Entry::Spread;
        reference::permute(hash, state, |round, state| {
            stages[round].extend(if is_cut(round) { &state[read.clone()] } else { state })
        });
    });
    let mut blueprint = Blueprint { stages: Vec::new(), output: Some(digest.into()) };
    for (round, values) in stages.into_iter().enumerate() {
        blueprint.stage(
            &if round == 0 { "absorb".to_owned() } else { format!("round-{round}") },
            Value::Canonical,
            values,
        );
    }
    blueprint
}
