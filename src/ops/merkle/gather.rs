//! Downloads scattered digests or words from a device. One kernel launch packs them together, and one copy fetches
//! them.

use crate::device::{Geometry, LaunchSpec};
use crate::error::Result;
use crate::ops::hash::{DIGEST_BYTES, DIGEST_WORDS, Digest};
use crate::{Buffer, Device};

/// The most digests in one launch.
const MOST_DIGESTS: usize = 1 << 14;
/// The device memory for each digest of a launch: its position, and the digest.
const BYTES_EACH: u64 = 8 + DIGEST_BYTES;

/// The launch that gathers `count` digests, with two threads for each. Positions from `first_leaf` on are leaves.
///
/// Its buffers are the leaves, the nodes, the positions and the result.
pub fn gather_launch(first_leaf: u64, count: u32) -> LaunchSpec {
    let launch = LaunchSpec::new("gather", Geometry::linear(count.div_ceil(64), 128, 0));
    launch.buffers([0, 1]).value(first_leaf).buffers([2]).value(count).buffers([3])
}

/// The working memory for gathering on one device. On the CPU its buffers are empty.
pub struct Gather<'a> {
    device: &'a Device,
    positions: Buffer,
    digests: Buffer,
}

impl<'a> Gather<'a> {
    /// Allocates room for `count` digests, or fewer if memory is short. A longer list then takes several launches.
    pub fn new(device: &'a Device, count: usize) -> Result<Self> {
        let Some(backend) = device.kernels() else {
            return Ok(Self { device, positions: Buffer::on_host(Vec::new()), digests: Buffer::on_host(Vec::new()) });
        };
        let count = count.min(MOST_DIGESTS).min((backend.free_memory()? / BYTES_EACH) as usize).max(1);
        Ok(Self { device, positions: device.allocate(count)?, digests: device.allocate(DIGEST_WORDS * count)? })
    }

    /// The digests at these positions, unchanged. The positions of `leaves` follow those of `nodes`.
    pub fn digests(&mut self, [nodes, leaves]: [&Buffer; 2], positions: &[usize]) -> Result<Vec<Digest>> {
        let first_leaf = nodes.len() / DIGEST_WORDS;
        let Some(loader) = self.device.loader() else {
            let [nodes, leaves] = [nodes, leaves].map(|buffer| buffer.words().as_chunks().0);
            let digest = |&position: &usize| *nodes.get(position).unwrap_or_else(|| &leaves[position - first_leaf]);
            return Ok(positions.iter().map(digest).collect());
        };
        let (kernel, stream) = (loader.kernel("merkle-gather", "gather")?, loader.device.stream()?);
        let mut digests = vec![Digest::default(); positions.len()];
        let capacity = self.positions.len();
        for (positions, digests) in positions.chunks(capacity).zip(digests.chunks_mut(capacity)) {
            self.positions.write(0, &Vec::from_iter(positions.iter().map(|&position| position as u64)))?;
            let buffers = [leaves, nodes, &self.positions, &self.digests].map(Buffer::memory);
            stream.launch(&gather_launch(first_leaf as u64, positions.len() as u32).bind(&kernel, &buffers))?;
            stream.download(self.digests.memory(), 0, bytemuck::cast_slice_mut(digests))?;
        }
        Ok(digests)
    }

    /// The words at these indices. The kernel moves whole digests, so the buffer's length must be a multiple of theirs.
    pub fn words(&mut self, buffer: &Buffer, indices: &[usize]) -> Result<Vec<u64>> {
        let around = self.digests([buffer; 2], &Vec::from_iter(indices.iter().map(|index| index / DIGEST_WORDS)))?;
        Ok(indices.iter().zip(around).map(|(index, words)| words[index % DIGEST_WORDS]).collect())
    }
}
