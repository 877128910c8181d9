//! Merkle trees that stay where they were built.

use super::Gather;
use crate::device::{require_memory, reserve_host_memory};
use crate::error::{Error, Result};
use crate::field::reduce;
use crate::ops::hash::rescue::Digest;
use crate::ops::merkle::{self, Approach, BatchOpening, Opening};
use crate::{Buffer, Device, Hasher};
use std::collections::BTreeMap;
use std::time::Instant;

/// How a tree is built on a device. The CPU has only one way.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TreeOptions {
    approach: Approach,
    group_size: Option<u32>,
}

impl TreeOptions {
    /// Sets the approach.
    pub fn approach(self, approach: Approach) -> Self {
        Self { approach, ..self }
    }

    /// Sets the hashes that a block starts with, or where a hash is spread over lanes its threads: a power of two up to
    /// 1024. The default is 128.
    pub fn group_size(self, size: u32) -> Self {
        Self { group_size: Some(size), ..self }
    }
}

enum Storage {
    Whole {
        device: Device,
        leaves: Buffer,
        nodes: Buffer,
    },
    /// Subtrees of one size, each on any device, and the tree whose leaves are their roots.
    Forest {
        subtrees: Vec<MerkleTree>,
        top: Box<MerkleTree>,
    },
}

/// A tree in Winterfell's layout. It takes the memory of its leaves and of as many nodes, on its device.
pub struct MerkleTree {
    storage: Storage,
    leaves: usize,
    root: Digest,
    seconds: f64,
}

impl Hasher {
    /// Builds the tree over `leaves`.
    ///
    /// # Errors
    ///
    /// If their number is not a power of two from 2 up, or the group size is impossible.
    pub fn tree(&self, leaves: &[Digest], options: TreeOptions) -> Result<MerkleTree, Error> {
        merkle::check_leaf_count(leaves.len())?;
        options.group_size.map(merkle::check_group_size).transpose()?;
        let bytes = 2 * size_of_val(leaves) as u64;
        self.device.kernels().map(|device| require_memory(device, bytes)).transpose()?;
        reserve_host_memory(if self.device.is_gpu() { 0 } else { bytes })?;
        self.tree_of(self.device.upload(leaves.as_flattened())?, options)
    }

    /// The same from a buffer of its device, with all that checked.
    pub(crate) fn tree_of(&self, leaves: Buffer, options: TreeOptions) -> Result<MerkleTree> {
        let (count, start, mut root) = (leaves.len() / 4, Instant::now(), Digest::default());
        let (nodes, seconds) = if let Some(plan) = &self.plan {
            let (device, mut nodes) = (&plan.loader.device, self.device.allocate(leaves.len())?);
            nodes.write(0, &[0; 4])?;
            let jobs = merkle::jobs(self.hash, device.limits(), count as u64, options.approach, options.group_size);
            let seconds = plan.run(&*device.stream()?, &jobs, [leaves.memory(), nodes.memory()])?;
            (nodes, seconds)
        } else {
            let nodes = merkle::nodes_on_cpu(self.hash, leaves.words().as_chunks().0);
            (Buffer::on_host(nodes.into_flattened()), start.elapsed().as_secs_f64())
        };
        nodes.read(4, &mut root)?;
        let storage = Storage::Whole { device: self.device.clone(), leaves, nodes };
        Ok(MerkleTree { storage, leaves: count, root, seconds })
    }
}

impl MerkleTree {
    /// One tree of subtrees of one size, and the tree of their roots.
    pub(crate) fn joined(subtrees: Vec<Self>, top: Self) -> Self {
        let seconds = subtrees.iter().chain([&top]).map(|tree| tree.seconds).sum();
        let (leaves, root) = (subtrees.len() * subtrees[0].leaves, top.root);
        Self { storage: Storage::Forest { subtrees, top: top.into() }, leaves, root, seconds }
    }

    /// The same tree, with its device's memory given back.
    pub(crate) fn moved_to_host(mut self) -> Result<Self> {
        if let Storage::Whole { device, leaves, nodes } = &mut self.storage
            && device.kernels().is_some()
        {
            (*leaves, *nodes) = (Buffer::on_host(leaves.to_vec()?), Buffer::on_host(nodes.to_vec()?));
            *device = Device::cpu();
        }
        Ok(self)
    }

    /// The number of its leaves.
    pub fn leaf_count(&self) -> usize {
        self.leaves
    }

    /// Node 1.
    pub fn root(&self) -> Digest {
        self.root
    }

    /// The sum of the times of the kernels that built it, in seconds. For the CPU, the time of the whole.
    pub fn kernel_seconds(&self) -> f64 {
        self.seconds
    }

    /// All the nodes: zeros, the root, and then node i's children at 2i and 2i + 1.
    pub fn nodes(&self) -> Result<Vec<Digest>, Error> {
        reserve_host_memory((self.leaves * size_of::<Digest>()) as u64)?;
        let mut all = vec![Digest::default(); self.leaves];
        match &self.storage {
            Storage::Whole { nodes, .. } => nodes.read(0, all.as_flattened_mut())?,
            Storage::Forest { subtrees, top } => {
                all[..subtrees.len()].copy_from_slice(&top.nodes()?);
                for (root, subtree) in (subtrees.len()..).zip(subtrees) {
                    let own = subtree.nodes()?;
                    for width in (0..own.len().ilog2()).map(|depth| 1 << depth) {
                        all[root * width..][..width].copy_from_slice(&own[width..][..width]);
                    }
                }
            }
        }
        Ok(all)
    }

    /// The digests at these positions, where the leaves follow the nodes.
    fn gather(&self, positions: &[usize]) -> Result<Vec<Digest>> {
        let (subtrees, top) = match &self.storage {
            Storage::Forest { subtrees, top } => (subtrees, top),
            Storage::Whole { device, leaves, nodes } => {
                let digests = Gather::new(device, positions.len())?.run([nodes, leaves], positions)?;
                return Ok(digests.into_iter().map(|digest| digest.map(reduce)).collect());
            }
        };
        // For each tree, by the number of its root: which of the digests it has, and at which of its own positions.
        let mut shares = BTreeMap::<usize, (Vec<usize>, Vec<usize>)>::new();
        for (place, &position) in positions.iter().enumerate() {
            let (root, own) = match position.ilog2().checked_sub(subtrees.len().ilog2()) {
                Some(depth) => (position >> depth, (1 << depth) + position % (1 << depth)),
                None => (1, position),
            };
            shares.entry(root).or_default().extend([(place, own)]);
        }
        let mut digests = vec![Digest::default(); positions.len()];
        for (root, (places, positions)) in shares {
            let tree = if root == 1 { top } else { &subtrees[root - subtrees.len()] };
            places.into_iter().zip(tree.gather(&positions)?).for_each(|(place, digest)| digests[place] = digest);
        }
        Ok(digests)
    }

    /// The opening of one leaf, as Winterfell's `prove` gives it.
    ///
    /// # Errors
    ///
    /// If there is no such leaf.
    pub fn open(&self, index: usize) -> Result<Opening, Error> {
        let mut path = self.gather(&merkle::path_positions(self.leaves, index)?)?;
        Ok(Opening { index, leaf: path.remove(0), path })
    }

    /// The opening of several leaves, as Winterfell's `prove_batch` gives it.
    ///
    /// # Errors
    ///
    /// If no index is given, one is given twice, or there is no such leaf.
    pub fn open_many(&self, indices: &[usize]) -> Result<BatchOpening, Error> {
        let lists = merkle::batch_positions(self.leaves, indices)?;
        let positions: Vec<_> = indices.iter().map(|index| self.leaves + index).chain(lists.concat()).collect();
        let mut digests = self.gather(&positions)?.into_iter();
        let mut take = |count: usize| digests.by_ref().take(count).collect();
        let (leaves, nodes) = (take(indices.len()), lists.iter().map(|list| take(list.len())).collect());
        Ok(BatchOpening { indices: indices.to_vec(), leaves, nodes, depth: self.leaves.ilog2() as u8 })
    }
}
