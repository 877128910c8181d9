//! Merkle trees in Winterfell's layout: node 1 is the root, node i has the children 2i and 2i + 1, and the leaves lie
//! apart, where nodes n to 2n - 1 would. Node 0 is zeros. Level 1 is the leaves' parents.

mod gather;
mod opening;
#[cfg(test)]
mod tests;
mod tree;

pub use gather::Gather;
pub use opening::{BatchOpening, Opening, batch_positions, path_positions};
pub use tree::{MerkleTree, TreeOptions};

use crate::device::{Geometry, LaunchSpec, Limits};
use crate::error::{Error, Result};
use crate::field::{Blueprint, Value};
use crate::ops::hash::rescue::{Digest, Entry, Hash, RescueLaunch, cpu, reference};
use rayon::prelude::*;

/// The most leaves: 128 GiB of them.
pub const MAX_LEAVES: u64 = 1 << 32;

/// A way of building a tree on a device. All give the same tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Approach {
    /// One launch for each level
    Levels,
    /// Each block climbs several levels, with barriers between them
    Fused,
    /// As `levels`, with the matrix and the round constants staged in shared memory
    Scratchpad,
    /// The fastest: as `levels`, with each hash of the narrow levels spread over 16 lanes
    #[default]
    Tuned,
}

impl Approach {
    pub(crate) const ALL: [Self; 4] = [Self::Levels, Self::Fused, Self::Scratchpad, Self::Tuned];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["levels", "fused", "scratchpad", "tuned"][self as usize]
    }
}

pub fn check_group_size(size: u32) -> Result<u32> {
    if !size.is_power_of_two() || size > 1024 {
        return Err(Error::Input(format!("a group size is a power of two from 1 to 1024, not {size}")));
    }
    Ok(size)
}

pub fn check_leaf_count(leaves: usize) -> Result<()> {
    if !leaves.is_power_of_two() || !(2..=MAX_LEAVES).contains(&(leaves as u64)) {
        return Err(Error::Input(format!("the number of leaves is a power of two from 2 to 2^32, not {leaves}")));
    }
    Ok(())
}

/// The launches that build a tree, from a buffer of leaves into one of as many nodes.
pub fn jobs(
    hash: Hash,
    limits: &Limits,
    leaves: u64,
    approach: Approach,
    group_size: Option<u32>,
) -> Vec<RescueLaunch> {
    let (mut jobs, mut level) = (Vec::new(), 1);
    while let rows @ 1.. = leaves >> level {
        let fastest = RescueLaunch::rows(hash, limits, rows as u32, 8);
        let job = match approach {
            Approach::Levels | Approach::Fused => fastest.by(Entry::Thread, group_size),
            Approach::Scratchpad => fastest.by(Entry::Scratchpad, group_size),
            Approach::Tuned => fastest.by(fastest.entry, group_size),
        };
        // A block climbs until it has one node.
        let levels = if approach == Approach::Fused { job.group.min(job.rows).ilog2() + 1 } else { 1 };
        jobs.push(RescueLaunch {
            first_in: if level == 1 { 0 } else { 8 * rows },
            first_out: 4 * rows,
            level,
            levels,
            ..job
        });
        level += levels;
    }
    jobs
}

/// The launch that gathers `count` digests, with a thread for each half of one. Its buffers are the leaves, the nodes, the
/// positions and the result. Positions from `first_leaf` on are leaves.
pub fn gather_launch(first_leaf: u64, count: u32) -> LaunchSpec {
    let launch = LaunchSpec::new("gather", Geometry::linear(count.div_ceil(64), 128, 0));
    launch.buffers([0, 1]).value(first_leaf).buffers([2]).value(count).buffers([3])
}

/// The nodes, where `merge` makes each level of the one below.
fn nodes_by(leaves: &[Digest], merge: impl Fn(&[u64], &mut [Digest])) -> Vec<Digest> {
    let mut nodes = vec![[0; 4]; leaves.len()];
    let (mut above, mut children) = (&mut nodes[..], leaves);
    while children.len() > 1 {
        let (rest, parents) = above.split_at_mut(children.len() / 2);
        merge(children.as_flattened(), parents);
        (above, children) = (rest, parents);
    }
    nodes
}

pub fn nodes_on_cpu(hash: Hash, leaves: &[Digest]) -> Vec<Digest> {
    nodes_by(leaves, |children, parents| cpu::hash_rows(hash, children, 8, parents))
}

/// Each level as a stage, by the reference.
pub fn blueprint(hash: Hash, leaves: &[Digest]) -> Blueprint {
    let nodes = nodes_by(leaves, |children, parents| {
        children.par_chunks(8).zip(parents).for_each(|(pair, parent)| *parent = reference::hash_elements(hash, pair));
    });
    let mut blueprint = Blueprint::default();
    for level in 1..=leaves.len().ilog2() {
        let count = leaves.len() >> level;
        blueprint.stage(&format!("level-{level}"), Value::Canonical, nodes[count..2 * count].as_flattened().to_vec());
    }
    Blueprint { output: Some(nodes.into_flattened()), ..blueprint }
}
