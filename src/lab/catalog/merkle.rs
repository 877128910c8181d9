//! `merkle-HASH-APPROACH`: the launches that build a whole Merkle tree.

use super::{BuiltIn, HostBuffer, Items, RangeProof, Unknown, rescue};
use crate::Hash;
use crate::device::{LaunchSpec, Limits};
use crate::error::Result;
use crate::field::Blueprint;
use crate::ops::merkle::{self, Approach};

/// With blocks this small, even a tree of few leaves has several blocks that each climb several levels.
const SMALL_FUSED_GROUP: u32 = 8;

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
        self.hash.module_name()
    }

    fn items(&self) -> Items {
        Items { words: 4, few: 32, many: 1 << 14 }
    }

    fn check_item_count(&self, leaves: usize) -> Result<()> {
        merkle::check_leaf_count(leaves)
    }

    fn launches(&self, limits: &Limits, leaves: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let is_small = self.approach == Approach::Fused && leaves.len() < 1 << 12;
        let group = is_small.then_some(SMALL_FUSED_GROUP);
        let levels = merkle::jobs(self.hash, limits, leaves.len() as u64 / 4, self.approach, group);
        (rescue::buffers(self.hash, leaves, leaves.len()), levels.iter().map(|level| level.spec()).collect())
    }

    fn output(&self, leaves: &[u64]) -> Option<Vec<u64>> {
        Some(merkle::nodes_on_cpu(self.hash, leaves.as_chunks().0).into_flattened())
    }

    fn blueprint(&self, leaves: &[u64]) -> Option<Blueprint> {
        Some(merkle::blueprint(self.hash, leaves.as_chunks().0))
    }

    fn range_proof(&self) -> RangeProof {
        match self.approach {
            Approach::Scratchpad => RangeProof::WithItems(2),
            Approach::Levels | Approach::Fused | Approach::Tuned => {
                RangeProof::Skip("it launches the kernels that hash rows")
            }
        }
    }

    fn unknown_constants(&self, _: &Limits, _: &[u64]) -> Vec<Unknown> {
        rescue::unknown_table()
    }
}
