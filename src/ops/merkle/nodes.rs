//! Computes all the nodes of a tree on the CPU: with the hash's fast code, or with its reference for a blueprint.

use crate::field::{Blueprint, Value};
use crate::ops::hash::{Digest, DigestKind, Hash, Operation, PAIR_WORDS};
use rayon::prelude::*;

/// Fills the array of nodes from the bottom up, except for node 0. `compress` fills one level from the words of the
/// level below it.
fn fill_by(leaves: &[Digest], nodes: &mut [Digest], compress: impl Fn(&[u64], &mut [Digest])) {
    let (mut unfilled, mut children) = (nodes, leaves);
    while children.len() > 1 {
        let (above, parents) = unfilled.split_at_mut(children.len() / 2);
        compress(children.as_flattened(), parents);
        (unfilled, children) = (above, parents);
    }
}

pub fn fill_on_cpu(hash: Hash, leaves: &[Digest], nodes: &mut [Digest]) {
    fill_by(leaves, nodes, |children, parents| {
        hash.function().hash_rows(Operation::Compress, children, PAIR_WORDS, parents)
    });
}

pub fn nodes_on_cpu(hash: Hash, leaves: &[Digest]) -> Vec<Digest> {
    let mut nodes = vec![Digest::default(); leaves.len()];
    fill_on_cpu(hash, leaves, &mut nodes);
    nodes
}

/// The blueprint of a tree's kernels. Each level is a stage: `level-1`, `level-2` and so on.
pub fn blueprint(hash: Hash, leaves: &[Digest]) -> Blueprint {
    let parent_of = |pair: &[u64]| hash.function().kernels().reference(Operation::Compress, pair);
    let mut nodes = vec![Digest::default(); leaves.len()];
    fill_by(leaves, &mut nodes, |children, parents| {
        children.par_chunks(PAIR_WORDS).zip(parents).for_each(|(pair, parent)| *parent = parent_of(pair));
    });
    let holds_bytes = hash.function().digest_kind() == DigestKind::Bytes;
    let form = if holds_bytes { Value::Loose } else { Value::Canonical };
    let mut blueprint = Blueprint { holds_bytes, ..Blueprint::default() };
    for level in 1..=leaves.len().ilog2() {
        let count = leaves.len() >> level;
        blueprint.stage(&format!("level-{level}"), form, nodes[count..2 * count].as_flattened().to_vec());
    }
    Blueprint { output: Some(nodes.into_flattened()), ..blueprint }
}
