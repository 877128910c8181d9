//! How the blocks of a launch form clusters, and how the threads and the shared memory of a cluster are numbered.
//!
//! A cluster is a group of blocks that are resident together, and can reach each other's shared memory. As in PTX, a
//! launch without clusters has clusters of one block. A block's position in its cluster is its *rank*.
//!
//! A cluster's warps are numbered block by block, and so are its threads, with 32 numbers for every warp. The shared
//! memories of its blocks lie in one state space, a power of two apart.

use super::fault::Thread;
use super::lanes::LANES;
use super::launch::{Geometry, coordinates, linear, volume};
use super::program::{Address, Location, Reach};
use crate::ptx::ast::Space;
use std::ops::Range;

/// The size of the shared memory that the driver reserves in each block.
const RESERVED_BYTES: u64 = 1024;

/// How a card runs the blocks of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The size of a cluster along each axis, in blocks.
    pub shape: [u32; 3],
    /// Whether the launch or the kernel gives that size.
    pub is_explicit: bool,
    /// The size of the grid along each axis, in clusters.
    pub clusters: [u32; 3],
    /// The number of blocks in a cluster.
    pub ranks: usize,
    /// The number of warps in a block.
    pub block_warps: usize,
    /// The most blocks that can be resident at once. It is a whole number of clusters. A GPU holds fewer if the kernel
    /// needs more than 32 registers for each thread, which only ptxas knows.
    pub resident: u64,
    /// The size of each block's shared memory.
    shared_bytes: u64,
    /// The offset of the shared memory that the driver reserves in each block, if the kernel uses it.
    pub(super) reserved: Option<u64>,
    /// The base-2 logarithm of the distance between the shared memories of two blocks.
    shared_shift: u32,
}

impl Placement {
    pub(super) fn new(geometry: &Geometry, cluster: Option<[u32; 3]>, shared_bytes: u64, resident: u64) -> Self {
        let shape = cluster.unwrap_or([1; 3]);
        Self {
            shape,
            is_explicit: cluster.is_some(),
            clusters: std::array::from_fn(|axis| geometry.grid[axis] / shape[axis]),
            ranks: volume(shape) as usize,
            block_warps: (geometry.threads() as usize).div_ceil(LANES),
            resident,
            shared_bytes,
            reserved: None,
            // A tensor map's swizzle repeats every 1024 bytes.
            shared_shift: shared_bytes.max(512).ilog2() + 1,
        }
    }

    /// Adds the driver's reserved memory to each block. It lies after a gap, so that an overrun does not reach it.
    pub(super) fn with_reserved(self) -> Self {
        let start = self.shared_bytes.next_multiple_of(1024) + 4096;
        Self { reserved: Some(start), shared_shift: (start + RESERVED_BYTES).ilog2() + 1, ..self }
    }

    /// The number of clusters in the grid.
    pub fn count(&self) -> u64 {
        volume(self.clusters)
    }

    /// The number of warps in a cluster.
    pub fn warps(&self) -> usize {
        self.ranks * self.block_warps
    }

    /// The warps of the block with this rank.
    pub fn warps_of(&self, rank: usize) -> Range<usize> {
        rank * self.block_warps..(rank + 1) * self.block_warps
    }

    /// The coordinates in the grid of a block.
    pub fn block(&self, cluster: u64, rank: usize) -> [u32; 3] {
        let (outer, inner) = (coordinates(cluster, self.clusters), coordinates(rank as u64, self.shape));
        std::array::from_fn(|axis| outer[axis] * self.shape[axis] + inner[axis])
    }

    /// The linear index in the grid of a block.
    pub fn block_index(&self, cluster: u64, rank: usize) -> u64 {
        linear(self.block(cluster, rank), std::array::from_fn(|axis| self.clusters[axis] * self.shape[axis]))
    }

    /// The cluster and the rank of the block with this linear index.
    pub fn of_block(&self, index: u64) -> (u64, usize) {
        let block = coordinates(index, std::array::from_fn(|axis| self.clusters[axis] * self.shape[axis]));
        let outer = std::array::from_fn(|axis| block[axis] / self.shape[axis]);
        let inner = std::array::from_fn(|axis| block[axis] % self.shape[axis]);
        (linear(outer, self.clusters), linear(inner, self.shape) as usize)
    }

    /// Identifies, within the launch, the thread with this number in a cluster.
    pub fn thread(&self, cluster: u64, thread: usize) -> Thread {
        let block_threads = self.block_warps * LANES;
        Thread { block: self.block(cluster, thread / block_threads), index: thread % block_threads }
    }

    /// The address of `offset` in the shared memory of the block with this rank.
    #[inline(always)]
    pub fn shared_address(&self, rank: usize, offset: u64) -> u64 {
        (rank as u64) << self.shared_shift | offset
    }

    /// The rank and the offset of a shared address.
    #[inline(always)]
    pub fn split(&self, address: u64) -> (usize, u64) {
        ((address >> self.shared_shift) as usize, address & ((1 << self.shared_shift) - 1))
    }

    /// The end of the last block's shared memory.
    pub fn shared_end(&self) -> u64 {
        self.shared_address(self.ranks - 1, self.reserved.map_or(self.shared_bytes, |start| start + RESERVED_BYTES))
    }

    /// Whether the `bytes` bytes at a shared address lie in the shared memory of one block.
    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        let (rank, offset) = self.split(address);
        let ends_in_reserved = || self.is_reserved(address) && self.is_reserved(address + bytes.max(1) - 1);
        rank < self.ranks && (offset + bytes <= self.shared_bytes || bytes <= RESERVED_BYTES && ends_in_reserved())
    }

    /// Whether a shared address is in the memory that the driver reserves.
    #[inline(always)]
    pub fn is_reserved(&self, address: u64) -> bool {
        self.reserved.is_some_and(|start| (start..start + RESERVED_BYTES).contains(&self.split(address).1))
    }

    /// The location that `address` refers to, with this `base`, in the block with this rank. A shared address that is
    /// too large, or that names a block beyond its [`Reach`], gets bit 32, so that it falls into no other block.
    #[inline(always)]
    pub fn locate(&self, address: Address, base: u64, rank: usize) -> Location {
        let at = address.resolve(base);
        if at.space != Space::Shared || self.ranks == 1 && address.reach == Reach::Unranked {
            return at;
        }
        let named = address.rank(base).unwrap_or(rank);
        let is_valid = self.split(at.address).0 == 0 && (named == rank || address.reach == Reach::Cluster);
        Location { address: if is_valid { self.shared_address(named, at.address) } else { 1 << 32 | at.address }, ..at }
    }
}
