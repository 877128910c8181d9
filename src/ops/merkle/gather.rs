//! Downloads scattered digests or words from a device. One kernel launch packs them together, and one copy fetches
//! them.

use crate::Buffer;
use crate::device::{Argument, Geometry, LaunchSpec, Queue, Slice, SliceMut};
use crate::error::{ErrorKind, Result};
use crate::ops::hash::{DIGEST_WORDS, Digest};

/// The most digests in one launch.
const MOST_DIGESTS: usize = 1 << 14;

/// The launch that gathers `count` digests, with two threads for each. Positions from `first_leaf` on are leaves.
///
/// Its buffers are the leaves, the nodes, the positions and the result.
pub fn gather_launch(first_leaf: u64, count: u32) -> LaunchSpec {
    let launch = LaunchSpec::new("gather", Geometry::linear(count.div_ceil(64), 128, 0));
    launch.buffers([0, 1]).value(first_leaf).buffers([2]).value(count).buffers([3])
}

/// Enqueues a copy of the digests at these positions into `packed`. The positions of `leaves` follow those of `nodes`.
pub(super) fn enqueue_gather(
    queue: &Queue,
    [nodes, leaves]: [&Buffer; 2],
    positions: Slice,
    packed: SliceMut,
) -> Result<()> {
    let (first_leaf, count) = (nodes.len() / DIGEST_WORDS, positions.len());
    let on_cpu = |[leaves, nodes, positions, mut digests]: [Argument; 4]| {
        let [nodes, leaves] = [&nodes, &leaves].map(|tree| tree.words().as_chunks::<DIGEST_WORDS>().0);
        for (digest, &position) in digests.words_mut().as_chunks_mut().0.iter_mut().zip(positions.words()) {
            *digest = *nodes.get(position as usize).unwrap_or_else(|| &leaves[position as usize - first_leaf]);
        }
    };
    let [leaves, nodes, positions] = [leaves.into(), nodes.into(), positions].map(Argument::Read);
    queue.run([leaves, nodes, positions, Argument::Write(packed)], on_cpu, |loader| {
        Ok([(loader.kernel("merkle-gather", "gather")?, gather_launch(first_leaf as u64, count as u32))])
    })
}

/// The working memory for gathering on one queue.
pub struct Gather {
    queue: Queue,
    /// Room for some digests, and then for their positions.
    memory: Buffer,
}

impl Gather {
    /// Allocates room for `count` digests, or fewer if memory is short. A longer list then takes several launches.
    pub fn new(queue: Queue, count: usize) -> Result<Self> {
        let count = count.clamp(1, MOST_DIGESTS);
        match queue.device().allocate((DIGEST_WORDS + 1) * count) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && count > 1 => Self::new(queue, count / 2),
            memory => Ok(Self { queue, memory: memory? }),
        }
    }

    /// The digests at these positions, unchanged. `tree` is the nodes and the leaves.
    pub fn digests(&mut self, tree: [&Buffer; 2], positions: &[usize]) -> Result<Vec<Digest>> {
        let capacity = self.memory.len() / (DIGEST_WORDS + 1);
        let mut digests = vec![Digest::default(); positions.len()];
        for (positions, digests) in positions.chunks(capacity).zip(digests.chunks_mut(capacity)) {
            let count = positions.len();
            let (mut packed, mut list) =
                self.memory.slice_mut(..(DIGEST_WORDS + 1) * count)?.split_at(DIGEST_WORDS * count)?;
            self.queue.upload(list.reborrow(), &Vec::from_iter(positions.iter().map(|&position| position as u64)))?;
            enqueue_gather(&self.queue, tree, list.as_slice(), packed.reborrow())?;
            self.queue.download(digests.as_flattened_mut(), packed.as_slice())?;
        }
        Ok(digests)
    }

    /// The words at these indices. The kernel moves whole digests, so the buffer's length must be a multiple of theirs.
    pub fn words(&mut self, buffer: &Buffer, indices: &[usize]) -> Result<Vec<u64>> {
        let around = self.digests([buffer; 2], &Vec::from_iter(indices.iter().map(|index| index / DIGEST_WORDS)))?;
        Ok(indices.iter().zip(around).map(|(index, words)| words[index % DIGEST_WORDS]).collect())
    }
}
