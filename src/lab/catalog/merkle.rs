//! The kernels `merkle-HASH-APPROACH`, each of which is all the launches that build a Merkle tree. Every hash has them.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Requirements, Role, Unknown, ValueProof, Values};
use crate::Hash;
use crate::device::{LaunchSpec, Limits};
use crate::emu::CARDS;
use crate::error::Result;
use crate::field::Blueprint;
use crate::ops::hash::{DIGEST_WORDS, DigestKind, HashFunction};
use crate::ops::merkle::{self, Approach};

/// The group size for small fused trees. With it, even 32 leaves need several blocks that each compute several levels.
const SMALL_FUSED_GROUP: u32 = 8;

/// The proof of values for a hash whose digests are bytes.
pub const NO_FIELD: ValueProof = ValueProof::Skip("it has no field arithmetic");

/// The buffers of any launch of a hash's kernels: the input, an output of `output_words`, and the hash's table.
pub fn hash_buffers(hash: &dyn HashFunction, input: &[u64], output_words: usize) -> Vec<HostBuffer> {
    vec![HostBuffer::new(Role::In, input), HostBuffer::output(output_words), HostBuffer::new(Role::Const, hash.table())]
}

/// The part of the table in [`hash_buffers`] that a range proof must treat as unknown.
pub fn unknown_table(hash: &dyn HashFunction) -> Vec<Unknown> {
    let bytes = 0..hash.kernels().unknown_table_bytes();
    Vec::from_iter((!bytes.is_empty()).then_some(Unknown { buffer: 2, bytes, values: Values::Any }))
}

/// The proof of a hash's kernel, with this many items. A hash whose digests are bytes has no ranges to prove.
pub fn range_proof(hash: &dyn HashFunction, items: usize) -> RangeProof {
    match hash.digest_kind() {
        DigestKind::Elements => RangeProof::WithItems(items),
        DigestKind::Bytes => RangeProof::Skip("all its arithmetic wraps by design"),
    }
}

pub struct Tree {
    hash: Hash,
    approach: Approach,
}

impl Tree {
    pub fn all() -> impl Iterator<Item = Self> {
        Hash::ALL.into_iter().flat_map(|hash| Approach::ALL.map(|approach| Self { hash, approach }))
    }
}

impl BuiltIn for Tree {
    fn name(&self) -> String {
        format!("merkle-{}-{}", self.hash.name(), self.approach.name())
    }

    fn module_name(&self) -> String {
        self.hash.function().kernels().module_name()
    }

    fn items(&self) -> Items {
        Items { words: DIGEST_WORDS, few: 32, many: 1 << 14 }
    }

    fn check_item_count(&self, leaves: usize) -> Result<()> {
        merkle::check_leaf_count(leaves)
    }

    fn launches(&self, limits: &Limits, leaves: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let is_small = self.approach == Approach::Fused && leaves.len() < 1 << 12;
        let group = is_small.then_some(SMALL_FUSED_GROUP);
        let function = self.hash.function();
        let launches = function.kernels().tree_launches(leaves.len() / DIGEST_WORDS, limits, self.approach, group);
        (hash_buffers(function, leaves, leaves.len()), launches)
    }

    fn output(&self, leaves: &[u64]) -> Option<Vec<u64>> {
        Some(merkle::nodes_on_cpu(self.hash, leaves.as_chunks().0).into_flattened())
    }

    fn blueprint(&self, leaves: &[u64]) -> Option<Blueprint> {
        Some(merkle::blueprint(self.hash, leaves.as_chunks().0))
    }

    fn range_proof(&self) -> RangeProof {
        match self.approach {
            Approach::Scratchpad => range_proof(self.hash.function(), 2),
            Approach::Levels | Approach::Fused | Approach::Tuned => {
                RangeProof::Skip("it launches the kernels that hash rows")
            }
        }
    }

    fn value_proof(&self) -> ValueProof {
        match self.hash.function().digest_kind() {
            DigestKind::Elements => ValueProof::Skip("its permutation is proved by itself"),
            DigestKind::Bytes => NO_FIELD,
        }
    }

    fn unknown_constants(&self, _: &Limits, _: &[u64]) -> Vec<Unknown> {
        unknown_table(self.hash.function())
    }

    /// Uses the library's default group size, and not [`SMALL_FUSED_GROUP`].
    fn requirements(&self) -> Requirements {
        Requirements::of(80, &self.hash.function().kernels().tree_launches(2, &CARDS[0].limits, self.approach, None)[0])
    }
}
