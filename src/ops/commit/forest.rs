//! A tree whose leaves come from the host, in subtrees: for several devices to share, or because it fits none.

use super::plan::{Room, free_memory, require_room};
use super::queue::{Queue, Usage};
use super::shape::{Shape, pieces, share};
use crate::device::{reserve_host_memory, side_by_side};
use crate::error::Result;
use crate::ops::hash::rescue::{self, Digest, RescueLaunch};
use crate::{Buffer, Device, Hash, Hasher, MerkleTree, TreeOptions};
use std::sync::atomic::AtomicU64;

/// Gives the words of a row: a leaf, or what the leaf is the hash of.
pub type Fill<'a> = dyn Fn(usize, &mut [u64]) + Sync + 'a;

#[derive(Clone, Copy)]
pub struct Forest {
    pub hash: Hash,
    /// A power of two from 2 up.
    pub leaves: usize,
    /// The words of a row, if the leaf is their hash.
    pub row_words: Option<usize>,
    pub options: TreeOptions,
}

impl Forest {
    pub fn of(shape: &Shape) -> Self {
        let (row_words, options) = (shape.merged_words(), TreeOptions::default());
        Self { hash: shape.hash, leaves: shape.extended_rows(), row_words, options }
    }

    /// The fewest leaves of a subtree: the tree of their roots is then no larger.
    fn smallest(&self) -> usize {
        1 << self.leaves.ilog2().div_ceil(2)
    }

    /// The most that building one subtree takes.
    fn working_bytes(&self, leaves: usize) -> u64 {
        (leaves * (size_of::<Digest>() + 8 * self.row_words.unwrap_or(4).max(4))) as u64 + rescue::TABLE_BYTES
    }

    /// The bytes of the smallest plan.
    pub fn floor(&self) -> u64 {
        self.working_bytes(self.smallest())
    }

    /// The leaves of a subtree, and whether the subtrees stay on their devices.
    fn plan(&self, rooms: &[Room]) -> (usize, bool) {
        // Where the devices cannot have one each, they get enough for their shares to be nearly even.
        let count = if rooms.len().is_power_of_two() { rooms.len() } else { 8 * rooms.len().next_power_of_two() };
        let largest = (self.leaves / count).max(self.smallest());
        let sizes = (0..).map(|halvings| largest >> halvings).take_while(|&size| size >= self.smallest());
        let stays = |&size: &usize| {
            let kept = (2 * size_of::<Digest>() * size * (self.leaves / size).div_ceil(rooms.len())) as u64;
            let building =
                self.row_words.map_or(0, |_| self.working_bytes(size)).max(self.working_bytes(self.leaves / size));
            rooms.iter().all(|room| kept + room.reserve.max(building) <= room.free)
        };
        let fits = |&size: &usize| rooms.iter().all(|room| self.working_bytes(size) <= room.free);
        match sizes.clone().take(4).find(stays) {
            Some(size) => (size, true),
            None => (sizes.clone().find(fits).unwrap_or(self.smallest()), false),
        }
    }

    /// The tree over rows that are on the device, or that `fill` puts there piece by piece.
    pub(super) fn subtree(
        &self,
        hasher: &Hasher,
        queue: &mut Queue,
        mut rows: Buffer,
        fill: Option<&Fill>,
    ) -> Result<MerkleTree> {
        let width = self.row_words.unwrap_or(4);
        let count = rows.len() / width;
        let mut leaves = self.row_words.map(|_| hasher.device.allocate(4 * count)).transpose()?;
        for piece in pieces(0..count, queue.launch_rows(fill.is_some())) {
            fill.map(|fill| queue.upload_rows(fill, (piece.clone(), width), &mut rows)).transpose()?;
            if let Some(leaves) = &mut leaves {
                let (first_in, first_out) = ((width * piece.start) as u64, 4 * piece.start as u64);
                let job = RescueLaunch {
                    first_in,
                    first_out,
                    ..RescueLaunch::plain(self.hash, piece.len() as u32, width as u32)
                };
                queue.hash(hasher, job, &mut rows, leaves)?;
            }
        }
        queue.finish()?;
        // Rows that have been hashed are freed here, before the nodes are allocated.
        let leaves = leaves.unwrap_or(rows);
        let tree = hasher.tree_of(leaves, self.options)?;
        queue.count(|usage| &mut usage.tree_seconds, count as u64 - 1, tree.kernel_seconds());
        Ok(tree)
    }

    /// Each device builds a run of subtrees, and the first joins them. It adds to each one's usage.
    pub(super) fn grow(
        &self,
        (hashers, usages): (&[Hasher], &mut [Usage]),
        reserves: &[u64],
        fill: &Fill,
        progress: &AtomicU64,
    ) -> Result<MerkleTree> {
        let room = |(hasher, &reserve): (&Hasher, _)| {
            // Its table is among the plan's bytes, and is allocated by now.
            let table = hasher.plan.as_ref().map_or(0, |_| rescue::TABLE_BYTES);
            Ok(Room { free: free_memory(&hasher.device, hashers.len())? + table, reserve })
        };
        let (size, stays) = self.plan(&hashers.iter().zip(reserves).map(room).collect::<Result<Vec<_>>>()?);
        let run = |forest: &Self, hasher: &Hasher, usage: &mut Usage, size: usize, fill: &Fill, stays: bool| {
            let mut queue = Queue::new(&hasher.device, std::mem::take(usage), progress)?;
            let rows = hasher.device.allocate(size * forest.row_words.unwrap_or(4))?;
            let (tree, start) = (forest.subtree(hasher, &mut queue, rows, Some(fill))?, std::time::Instant::now());
            let tree = if stays { tree } else { tree.moved_to_host()? };
            queue.count(|usage| &mut usage.download_seconds, 0, start.elapsed().as_secs_f64());
            *usage = queue.usage;
            Ok(tree)
        };
        let shares = side_by_side(hashers.iter().zip(&mut *usages).enumerate(), |(place, (hasher, usage))| {
            let own = |number| run(self, hasher, usage, size, &|row, words| fill(number * size + row, words), stays);
            share(self.leaves / size, place, hashers.len()).map(own).collect::<Result<Vec<_>>>()
        })?;
        let mut subtrees: Vec<_> = shares.into_iter().flatten().collect();
        if subtrees.len() == 1 {
            return Ok(subtrees.remove(0));
        }
        let roots = Vec::from_iter(subtrees.iter().map(MerkleTree::root));
        let fill = |row: usize, words: &mut [u64]| words.copy_from_slice(&roots[row]);
        let top = run(&Self { row_words: None, ..*self }, &hashers[0], &mut usages[0], roots.len(), &fill, false)?;
        Ok(MerkleTree::joined(subtrees, top))
    }

    /// The tree by itself. At least `reserve` bytes of each device stay free afterwards.
    pub fn build(&self, devices: &[Device], reserve: u64, fill: &Fill) -> Result<MerkleTree> {
        for device in devices {
            require_room(&format!("a tree of {} leaves", self.leaves), self.floor(), device, devices.len())?;
        }
        reserve_host_memory((2 * self.leaves * size_of::<Digest>()) as u64)?;
        let hashers = devices.iter().map(|device| Hasher::new(device, self.hash)).collect::<Result<Vec<_>>>()?;
        let (mut usages, reserves) =
            (vec![Usage::default(); devices.len()], vec![reserve.max(self.floor()); devices.len()]);
        self.grow((&hashers, &mut usages), &reserves, fill, &AtomicU64::new(0))
    }
}
