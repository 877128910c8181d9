//! Builds a Merkle tree as a forest of equal subtrees, whose roots are the leaves of one small top tree. This lets
//! several devices share a tree, and lets one device build a tree that is larger than its memory.

use super::queue::{Queue, Usage};
use super::room::{Room, free_memory, require_room};
use super::shape::{Shape, pieces, share};
use super::transfer::{DOWNLOAD, RowSource};
use crate::device::{reserve_host_memory, side_by_side};
use crate::error::Result;
use crate::ops::hash::{DIGEST_BYTES, DIGEST_WORDS, Operation, Placement, Rows};
use crate::{Buffer, Device, Hash, Hasher, MerkleTree, TreeOptions};
use std::sync::atomic::AtomicU64;
use std::time::Instant;

/// The description of a tree. Its input has a row for each leaf: either the leaf, or digests that are merged into it.
#[derive(Clone, Copy)]
pub struct Forest {
    hash: Hash,
    /// A power of two, at least 2.
    leaves: usize,
    /// The words in a row, if its digests are merged into a leaf.
    merged_words: Option<usize>,
    options: TreeOptions,
}

impl Forest {
    /// A tree whose input is its leaves.
    pub fn new(hash: Hash, leaves: usize, options: TreeOptions) -> Self {
        Self { hash, leaves, merged_words: None, options }
    }

    /// The tree of a commitment, whose input is the digests of each row's partitions.
    pub fn of(shape: &Shape) -> Self {
        let plain = Self::new(shape.hash, shape.extended_rows(), TreeOptions::default());
        Self { merged_words: shape.merged_words(), ..plain }
    }

    fn row_words(&self) -> usize {
        self.merged_words.unwrap_or(DIGEST_WORDS)
    }

    /// The fewest leaves that a subtree may have. With this many, the top tree is no larger than a subtree.
    fn smallest_subtree(&self) -> usize {
        1 << self.leaves.ilog2().div_ceil(2)
    }

    /// The most device memory in use while a subtree of `leaves` leaves is built.
    fn working_bytes(&self, leaves: usize) -> u64 {
        8 * (leaves * (DIGEST_WORDS + self.row_words())) as u64 + self.hash.function().table_bytes()
    }

    /// The least device memory, in bytes, with which the tree can be built.
    pub fn floor(&self) -> u64 {
        self.working_bytes(self.smallest_subtree())
    }

    /// Chooses the leaves in a subtree, and whether finished subtrees stay on their devices or move to the host.
    fn choose_subtrees(&self, rooms: &[Room]) -> (usize, bool) {
        // If the devices cannot have exactly one subtree each, there are enough subtrees to share them nearly evenly.
        let count = if rooms.len().is_power_of_two() { rooms.len() } else { 8 * rooms.len().next_power_of_two() };
        let smallest = self.smallest_subtree();
        let largest = (self.leaves / count).max(smallest);
        let mut sizes = (0..).map(|halvings| largest >> halvings).take_while(|&size| size >= smallest);
        let can_stay = |&size: &usize| {
            let subtrees = self.leaves / size;
            let kept = 2 * DIGEST_BYTES * (size * subtrees.div_ceil(rooms.len())) as u64;
            let building = self.merged_words.map_or(0, |_| self.working_bytes(size)).max(self.working_bytes(subtrees));
            rooms.iter().all(|room| kept + room.reserve.max(building) <= room.free)
        };
        let fits = |&size: &usize| rooms.iter().all(|room| self.working_bytes(size) <= room.free);
        match sizes.clone().take(4).find(can_stay) {
            Some(size) => (size, true),
            None => (sizes.find(fits).unwrap_or(smallest), false),
        }
    }

    /// Builds one tree over the rows in `input`. If there is a `source`, it fills `input` first, a piece at a time.
    pub(super) fn subtree(
        &self,
        hasher: &Hasher,
        queue: &mut Queue,
        mut input: Buffer,
        source: Option<&RowSource>,
    ) -> Result<MerkleTree> {
        let width = self.row_words();
        let count = input.len() / width;
        let mut merged = self.merged_words.map(|_| hasher.device.allocate(DIGEST_WORDS * count)).transpose()?;
        for piece in pieces(0..count, queue.launch_rows(source.is_some())) {
            source.map(|source| queue.upload_rows(source, piece.clone(), width, &mut input)).transpose()?;
            if let Some(merged) = &mut merged {
                let rows = Rows::contiguous(Operation::MergeDigests, piece.len(), width);
                let rows = Rows { first_word: width * piece.start, digests: Placement::in_order(piece.start), ..rows };
                queue.hash(hasher, &rows, [&mut input, merged])?;
            }
        }
        queue.finish()?;
        // If the rows have been merged, this frees them before the nodes are allocated.
        let leaves = merged.unwrap_or(input);
        let tree = hasher.tree_of(leaves, self.options)?;
        queue.count(|usage| &mut usage.tree_seconds, count as u64 - 1, tree.kernel_seconds());
        Ok(tree)
    }

    /// Each device builds consecutive subtrees, and then the first device builds the top tree. Every device has an
    /// entry in `hashers`, in `usages`, to which its work is added, and in `reserves`, the bytes that must stay free on
    /// it.
    pub(super) fn grow(
        &self,
        (hashers, usages): (&[Hasher], &mut [Usage]),
        reserves: &[u64],
        source: &RowSource,
        progress: &AtomicU64,
    ) -> Result<MerkleTree> {
        let room = |(hasher, &reserve): (&Hasher, _)| {
            // `working_bytes` counts the hash's table, which the hasher has allocated already.
            let table = hasher.device.kernels().map_or(0, |_| self.hash.function().table_bytes());
            Ok(Room { free: free_memory(&hasher.device, hashers.len())? + table, reserve })
        };
        let (size, stays) = self.choose_subtrees(&hashers.iter().zip(reserves).map(room).collect::<Result<Vec<_>>>()?);
        let build = |forest: Self, hasher: &Hasher, usage: &mut Usage, source: &RowSource, stays: bool| {
            let mut queue = Queue::new(&hasher.device, std::mem::take(usage), progress)?;
            let input = hasher.device.allocate(forest.leaves * forest.row_words())?;
            let tree = forest.subtree(hasher, &mut queue, input, Some(source))?;
            let start = Instant::now();
            let tree = if stays { tree } else { tree.moved_to_host()? };
            queue.count(DOWNLOAD, 0, start.elapsed().as_secs_f64());
            *usage = queue.usage;
            Ok(tree)
        };
        let part = Self { leaves: size, ..*self };
        let shares = side_by_side(hashers.iter().zip(&mut *usages).enumerate(), |(device, (hasher, usage))| {
            let subtree = |number| build(part, hasher, usage, &|row, words| source(number * size + row, words), stays);
            share(self.leaves / size, device, hashers.len()).map(subtree).collect::<Result<Vec<_>>>()
        })?;
        let mut subtrees: Vec<_> = shares.into_iter().flatten().collect();
        if subtrees.len() == 1 {
            return Ok(subtrees.remove(0));
        }
        let roots = |row: usize, words: &mut [u64]| words.copy_from_slice(&subtrees[row].root());
        let top =
            build(Self::new(self.hash, subtrees.len(), self.options), &hashers[0], &mut usages[0], &roots, false)?;
        Ok(MerkleTree::joined(subtrees, top))
    }

    /// Builds the tree outside a commitment. At least `reserve` bytes of each device are free afterwards.
    pub fn build(&self, devices: &[Device], reserve: u64, source: &RowSource) -> Result<MerkleTree> {
        for device in devices {
            require_room(&format!("a tree of {} leaves", self.leaves), self.floor(), device, devices.len())?;
        }
        reserve_host_memory(2 * DIGEST_BYTES * self.leaves as u64)?;
        let hashers = devices.iter().map(|device| Hasher::new(device, self.hash)).collect::<Result<Vec<_>>>()?;
        let mut usages = vec![Usage::default(); devices.len()];
        let reserves = vec![reserve.max(self.floor()); devices.len()];
        self.grow((&hashers, &mut usages), &reserves, source, &AtomicU64::new(0))
    }
}
