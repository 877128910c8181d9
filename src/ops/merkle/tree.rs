//! [`MerkleTree`], which stays in the memory of the device that built it. Openings download only what they need.

use super::gather::Gather;
use super::nodes::fill_on_cpu;
use super::opening::{BatchOpening, Opening, batch_positions};
use crate::device::{Argument, Pending, Queue, Slice, SliceMut, host_zeros, reserve_host_memory};
use crate::error::{Error, Result};
use crate::ops::hash::{Approach, DIGEST_BYTES, DIGEST_WORDS, Digest, DigestKind};
use crate::{Buffer, Hasher};
use std::collections::BTreeMap;

/// The most leaves in a tree. They take 128 GiB.
const MAX_LEAVES: u64 = 1 << 32;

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

/// How a GPU or the emulator builds a Merkle tree. The options never change the tree, and the CPU ignores them.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TreeOptions {
    approach: Approach,
    group_size: Option<u32>,
}

impl TreeOptions {
    /// Chooses which kernels build the tree. The default is [`Approach::Tuned`].
    pub fn approach(self, approach: Approach) -> Self {
        Self { approach, ..self }
    }

    /// Sets the size of a thread block: a power of two up to 1024. The default is 128.
    ///
    /// The size counts the hashes in a block's first level. Where 16 threads share each hash, it counts threads.
    pub fn group_size(self, size: u32) -> Self {
        Self { group_size: Some(size), ..self }
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every tree is whole")]
enum Storage {
    /// A tree on one device. The leaves are stored as they were given, and `kind` says whether openings reduce them.
    Whole { leaves: Buffer, nodes: Buffer, kind: DigestKind },
    /// Subtrees of equal size, each on any device, and the tree whose leaves are their roots.
    Forest { subtrees: Vec<MerkleTree>, top: Box<MerkleTree> },
}

/// A Merkle tree in Winterfell's layout, built by [`Hasher::tree`] or by a [`Commit`](crate::Commit).
///
/// Until it is dropped, it takes 64 bytes of its device's memory for each leaf: the leaf and one node.
#[derive(Debug)]
pub struct MerkleTree {
    storage: Storage,
    leaves: usize,
    root: Digest,
    seconds: f64,
}

impl Hasher {
    /// Builds the Merkle tree over `leaves` on the hasher's device.
    ///
    /// # Errors
    ///
    /// If the number of leaves is not a power of two from 2 to 2^32, or the group size in `options` is not allowed.
    pub fn tree(&self, leaves: &[Digest], options: TreeOptions) -> Result<MerkleTree, Error> {
        check_leaf_count(leaves.len())?;
        options.group_size.map(check_group_size).transpose()?;
        self.device.require_memory(2 * size_of_val(leaves) as u64)?;
        self.enqueue_tree(&self.device.queue()?, self.device.start_upload(leaves.as_flattened())?, options)?.wait()
    }

    /// Enqueues the building of the Merkle tree over leaves that are on the device, four words for each. The tree keeps
    /// the buffer. This does not wait, and waiting for the result downloads only the root.
    ///
    /// # Errors
    ///
    /// As for [`Self::tree`], and if the queue or the buffer belongs to another [`Device`](crate::Device).
    pub fn enqueue_tree(
        &self,
        queue: &Queue,
        leaves: Buffer,
        options: TreeOptions,
    ) -> Result<Pending<MerkleTree>, Error> {
        let (function, count) = (self.hash.function(), leaves.len() / DIGEST_WORDS);
        if !leaves.len().is_multiple_of(DIGEST_WORDS) {
            return Err(Error::Input(format!("{} words are not whole digests of {DIGEST_WORDS}", leaves.len())));
        }
        check_leaf_count(count)?;
        options.group_size.map(check_group_size).transpose()?;
        queue.require(&self.device, "the hasher")?;
        let mut nodes = self.device.allocate(leaves.len())?;
        queue.zero(nodes.slice_mut(..DIGEST_WORDS)?)?;
        let timing = queue.timed(|queue| self.enqueue_nodes(queue, (&leaves).into(), (&mut nodes).into(), options))?;
        Ok(Pending(Box::new(move || {
            let (seconds, mut root) = (timing.seconds()?, Digest::default());
            nodes.read(DIGEST_WORDS, &mut root)?;
            let storage = Storage::Whole { leaves, nodes, kind: function.digest_kind() };
            Ok(MerkleTree { storage, leaves: count, root, seconds })
        })))
    }

    /// Enqueues the hashing of all the nodes above a power of two of leaves, except for node 0.
    pub(super) fn enqueue_nodes(
        &self,
        queue: &Queue,
        leaves: Slice,
        nodes: SliceMut,
        options: TreeOptions,
    ) -> Result<()> {
        let (kernels, count) = (self.hash.function().kernels(), leaves.len() / DIGEST_WORDS);
        let buffers = [Argument::Read(leaves), Argument::Write(nodes), Argument::Read((&*self.table).into())];
        let on_cpu = |[leaves, mut nodes, _]: [Argument; 3]| {
            fill_on_cpu(self.hash, leaves.words().as_chunks().0, nodes.words_mut().as_chunks_mut().0);
        };
        queue.run(buffers, on_cpu, |loader| {
            let specs = kernels.tree_launches(count, loader.device.limits(), options.approach, options.group_size);
            specs.into_iter().map(|spec| self.with_kernel(loader, spec)).collect::<Result<Vec<_>>>()
        })
    }
}

impl MerkleTree {
    /// Joins subtrees of equal size into one tree. `top` is the tree whose leaves are their roots.
    pub(crate) fn joined(subtrees: Vec<Self>, top: Self) -> Self {
        let seconds = subtrees.iter().chain([&top]).map(|tree| tree.seconds).sum();
        let (leaves, root) = (subtrees.len() * subtrees[0].leaves, top.root);
        Self { storage: Storage::Forest { subtrees, top: top.into() }, leaves, root, seconds }
    }

    /// Moves the tree to host memory, which frees its device memory.
    pub(crate) fn moved_to_host(self) -> Result<Self> {
        let Storage::Whole { leaves, nodes, kind } = self.storage else { return Ok(self) };
        Ok(Self {
            storage: Storage::Whole { leaves: leaves.moved_to_host()?, nodes: nodes.moved_to_host()?, kind },
            ..self
        })
    }

    /// The buffers of the leaves and of the [`nodes`](Self::nodes), for further work on the device.
    ///
    /// A commitment that is short of memory or has several devices may keep its tree on the host, or in several parts.
    /// The buffers are then on the CPU, or this is `None`.
    pub fn buffers(&self) -> Option<[&Buffer; 2]> {
        if let Storage::Whole { leaves, nodes, .. } = &self.storage { Some([leaves, nodes]) } else { None }
    }

    /// The number of leaves in the tree.
    pub fn leaf_count(&self) -> usize {
        self.leaves
    }

    /// The tree's root, which is the digest that commits to all the leaves.
    pub fn root(&self) -> Digest {
        self.root
    }

    /// The time of the kernels that built the tree, without transfers. On the CPU it is the time of the hashing.
    pub fn kernel_seconds(&self) -> f64 {
        self.seconds
    }

    /// Downloads the inner nodes, of which there are as many as leaves. Node 0 is zeros, node 1 is the root, and node i
    /// has the children 2i and 2i + 1.
    pub fn nodes(&self) -> Result<Vec<Digest>, Error> {
        reserve_host_memory(DIGEST_BYTES * self.leaves as u64)?;
        let mut all = host_zeros::<Digest>(self.leaves);
        match &self.storage {
            Storage::Whole { nodes, .. } => nodes.read(0, all.as_flattened_mut())?,
            Storage::Forest { subtrees, top } => {
                all[..subtrees.len()].copy_from_slice(&top.nodes()?);
                for (root, subtree) in (subtrees.len()..).zip(subtrees) {
                    let nodes = subtree.nodes()?;
                    for width in (0..nodes.len().ilog2()).map(|depth| 1 << depth) {
                        all[root * width..][..width].copy_from_slice(&nodes[width..][..width]);
                    }
                }
            }
        }
        Ok(all)
    }

    /// Downloads the digests at these positions, in canonical form.
    fn gather(&self, positions: &[usize]) -> Result<Vec<Digest>> {
        let (subtrees, top) = match &self.storage {
            Storage::Forest { subtrees, top } => (subtrees, top),
            Storage::Whole { leaves, nodes, kind } => {
                let digests =
                    Gather::new(nodes.device().queue()?, positions.len())?.digests([nodes, leaves], positions)?;
                return Ok(digests.into_iter().map(|digest| kind.canonical(digest)).collect());
            }
        };
        // The key is the node number of a subtree's root, or 1 for the top tree. The value is the places in `positions`
        // of the digests that this tree has, and their positions within it.
        let mut shares = BTreeMap::<usize, (Vec<usize>, Vec<usize>)>::new();
        for (place, &position) in positions.iter().enumerate() {
            let (root, local) = match position.ilog2().checked_sub(subtrees.len().ilog2()) {
                Some(depth) => (position >> depth, (1 << depth) + position % (1 << depth)),
                None => (1, position),
            };
            shares.entry(root).or_default().extend([(place, local)]);
        }
        let mut digests = vec![Digest::default(); positions.len()];
        for (root, (places, positions)) in shares {
            let tree = if root == 1 { top } else { &subtrees[root - subtrees.len()] };
            places.into_iter().zip(tree.gather(&positions)?).for_each(|(place, digest)| digests[place] = digest);
        }
        Ok(digests)
    }

    /// Opens the leaf with this index. The path is the one that Winterfell's `MerkleTree::prove` gives.
    ///
    /// # Errors
    ///
    /// If the index is out of range, or the device fails.
    pub fn open(&self, index: usize) -> Result<Opening, Error> {
        let BatchOpening { leaves, nodes, .. } = self.open_many(&[index])?;
        Ok(Opening { index, leaf: leaves[0], path: nodes.concat() })
    }

    /// Opens the leaves with these indices. The proof is the one that Winterfell's `MerkleTree::prove_batch` gives.
    ///
    /// # Errors
    ///
    /// If no index is given, one is given twice or is out of range, or the device fails.
    pub fn open_many(&self, indices: &[usize]) -> Result<BatchOpening, Error> {
        let lists = batch_positions(self.leaves, indices)?;
        let positions: Vec<_> = indices.iter().map(|index| self.leaves + index).chain(lists.concat()).collect();
        let mut digests = self.gather(&positions)?.into_iter();
        let mut take = |count: usize| digests.by_ref().take(count).collect();
        let (leaves, nodes) = (take(indices.len()), lists.iter().map(|list| take(list.len())).collect());
        Ok(BatchOpening { indices: indices.to_vec(), leaves, nodes, depth: self.leaves.ilog2() as u8 })
    }
}
