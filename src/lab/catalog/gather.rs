//! The kernel `merkle-gather`, which packs the scattered digests of an opening into one buffer.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::device::{LaunchSpec, Limits};
use crate::error::Result;
use crate::ops::hash::DIGEST_WORDS;
use crate::ops::merkle;

/// Gathers every digest of its input in reverse order. The first half of the input stands for a tree's nodes, and the
/// second half for its leaves.
pub struct Gather;

impl BuiltIn for Gather {
    fn name(&self) -> String {
        "merkle-gather".into()
    }

    fn items(&self) -> Items {
        Items { words: DIGEST_WORDS, few: 32, many: 1 << 16 }
    }

    fn check_item_count(&self, digests: usize) -> Result<()> {
        merkle::check_leaf_count(digests)
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let count = (input.len() / DIGEST_WORDS) as u64;
        let (nodes, leaves) = input.split_at(input.len() / 2);
        let buffers = vec![
            HostBuffer::new(Role::In, leaves),
            HostBuffer::new(Role::Const, nodes),
            HostBuffer::new(Role::Const, &Vec::from_iter((0..count).rev())),
            HostBuffer::output(input.len()),
        ];
        (buffers, vec![merkle::gather_launch(count / 2, count as u32)])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        Some(input.rchunks(DIGEST_WORDS).flatten().copied().collect())
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::NO_ARITHMETIC
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::NO_ARITHMETIC
    }
}
