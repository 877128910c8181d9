//! Builds a Merkle tree as a forest of equal subtrees, whose roots are the leaves of one small top tree. This lets
//! several devices share a tree, and lets one device build a tree that is larger than its memory.

use super::ledger::{Account, Ledger};
use super::room::{Room, free_memory, require_room};
use super::shape::{Shape, share};
use super::transfer::{DOWNLOAD, RowSource};
use crate::device::{Pending, SliceMut, reserve_host_memory, side_by_side};
use crate::error::Result;
use crate::ops::hash::{DIGEST_BYTES, DIGEST_WORDS, Operation, Rows};
use crate::ops::pieces;
use crate::{Buffer, Device, Hash, Hasher, MerkleTree, TreeOptions};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

    /// Enqueues one tree over the rows in `input`. If there is a `source`, it fills `input` first, a piece at a time.
    pub(super) fn subtree(
        &self,
        hasher: &Hasher,
        ledger: &mut Ledger,
        mut input: Buffer,
        source: Option<&RowSource>,
    ) -> Result<Pending<MerkleTree>> {
        let width = self.row_words();
        let count = input.len() / width;
        let mut merged = self.merged_words.map(|_| hasher.device.allocate(DIGEST_WORDS * count)).transpose()?;
        for piece in pieces(0..count, ledger.launch_rows(source.is_some())) {
            let mut rows = input.slice_mut(width * piece.start..width * piece.end)?;
            source.map(|source| ledger.upload_rows(source, piece.start, width, rows.reborrow())).transpose()?;
            if let Some(merged) = &mut merged {
                let batch = Rows::contiguous(Operation::MergeDigests, piece.len(), width);
                let leaves = merged.slice_mut(DIGEST_WORDS * piece.start..DIGEST_WORDS * piece.end)?;
                ledger.hash(hasher, &batch, (rows.as_slice(), SliceMut::empty()), leaves)?;
            }
        }
        // If the rows have been merged, this frees them before the nodes are allocated.
        let leaves = merged.unwrap_or(input);
        hasher.enqueue_tree(&ledger.kernels, leaves, self.options)
    }

    /// Each device builds consecutive subtrees, and then the first device builds the top tree. Every device has an
    /// entry in `hashers`, in `accounts`, to which its work is added, and in `reserves`, the bytes that must stay free
    /// on it.
    pub(super) fn grow(
        &self,
        (hashers, accounts): (&[Hasher], &mut [Account]),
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
        let build = |forest: Self, hasher: &Hasher, account: &mut Account, source: &RowSource, stays: bool| {
            let mut ledger = Ledger::new(hasher.device.queue()?, std::mem::take(account), progress)?;
            let input = hasher.device.allocate(forest.leaves * forest.row_words())?;
            let tree = forest.subtree(hasher, &mut ledger, input, Some(source))?;
            let tree = ledger.account.wait_for_tree(tree, progress)?;
            let tree = if stays { tree } else { ledger.transfer(DOWNLOAD, |_| tree.moved_to_host())? };
            *account = ledger.account;
            Ok(tree)
        };
        let part = Self { leaves: size, ..*self };
        let shares = side_by_side(hashers.iter().zip(&mut *accounts).enumerate(), |(device, (hasher, account))| {
            let subtree =
                |number| build(part, hasher, account, &|row, words| source(number * size + row, words), stays);
            share(self.leaves / size, device, hashers.len()).map(subtree).collect::<Result<Vec<_>>>()
        })?;
        let mut subtrees: Vec<_> = shares.into_iter().flatten().collect();
        if subtrees.len() == 1 {
            return Ok(subtrees.remove(0));
        }
        let roots = |row: usize, words: &mut [u64]| words.copy_from_slice(&subtrees[row].root());
        let top =
            build(Self::new(self.hash, subtrees.len(), self.options), &hashers[0], &mut accounts[0], &roots, false)?;
        Ok(MerkleTree::joined(subtrees, top))
    }

    /// Builds the tree outside a commitment. At least `reserve` bytes of each device are free afterwards.
    pub fn build(&self, devices: &[Device], reserve: u64, source: &RowSource) -> Result<MerkleTree> {
        for device in devices {
            require_room(&format!("a tree of {} leaves", self.leaves), self.floor(), device, devices.len())?;
        }
        reserve_host_memory(2 * DIGEST_BYTES * self.leaves as u64)?;
        let hashers = devices.iter().map(|device| Hasher::new(device, self.hash)).collect::<Result<Vec<_>>>()?;
        let mut accounts = Vec::from_iter(devices.iter().map(|_| Account::default()));
        let reserves = vec![reserve.max(self.floor()); devices.len()];
        self.grow((&hashers, &mut accounts), &reserves, source, &AtomicU64::new(0))
    }
}

impl Account {
    /// Waits for a tree and for all the work before it, and adds them to the usage.
    pub fn wait_for_tree(&mut self, tree: Pending<MerkleTree>, progress: &AtomicU64) -> Result<MerkleTree> {
        let tree = self.settle(true, progress).and_then(|()| tree.wait())?;
        let permutations = tree.leaf_count() as u64 - 1;
        self.usage.tree_seconds += tree.kernel_seconds();
        self.usage.permutations += permutations;
        progress.fetch_add(permutations, Relaxed);
        Ok(tree)
    }
}
