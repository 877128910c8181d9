//! Merkle trees that stay where they were built.

use super::Hasher;
use super::hasher::Loaded;
use crate::device::{Argument, Buffer, Launch, require_memory, reserve_host_memory, upload_new};
use crate::error::{Error, Result};
use crate::field::reduce;
use crate::merkle::{self, Approach, BatchOpening, Opening};
use crate::rescue::Digest;
use std::sync::Arc;
use std::time::Instant;

const DIGEST_BYTES: u64 = size_of::<Digest>() as u64;
/// Digests are gathered so many at a time, which takes 640 KB of the device.
const GATHERED: usize = 1 << 14;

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
    Host { leaves: Vec<Digest>, nodes: Vec<Digest> },
    Device { loaded: Arc<Loaded>, leaves: Buffer, nodes: Buffer },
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
        let (group_size, bytes) =
            (options.group_size.map(merkle::check_group_size).transpose()?, size_of_val(leaves) as u64);
        let Some(loaded) = self.loaded.clone() else {
            reserve_host_memory(2 * bytes)?;
            let (start, nodes) = (Instant::now(), merkle::nodes_on_cpu(self.hash, leaves));
            let (seconds, root) = (start.elapsed().as_secs_f64(), nodes[1]);
            return Ok(MerkleTree {
                storage: Storage::Host { leaves: leaves.to_vec(), nodes },
                leaves: leaves.len(),
                root,
                seconds,
            });
        };
        let device = &*loaded.device;
        require_memory(device, 2 * bytes)?;
        reserve_host_memory(if device.is_emulated() { 2 * bytes } else { 0 })?;
        let (below, nodes, stream) =
            (upload_new(device, bytemuck::cast_slice(leaves))?, device.allocate(bytes)?, device.stream()?);
        stream.upload(&nodes, 0, &[0; DIGEST_BYTES as usize])?;
        let jobs = merkle::jobs(self.hash, device.limits(), leaves.len() as u64, options.approach, group_size);
        let (seconds, mut root) = (loaded.plan.run(device, &*stream, &jobs, [&below, &nodes])?, Digest::default());
        stream.download(&nodes, DIGEST_BYTES, bytemuck::cast_slice_mut(&mut root))?;
        drop(stream);
        Ok(MerkleTree {
            storage: Storage::Device { loaded, leaves: below, nodes },
            leaves: leaves.len(),
            root,
            seconds,
        })
    }
}

impl MerkleTree {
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
        reserve_host_memory(self.leaves as u64 * DIGEST_BYTES)?;
        match &self.storage {
            Storage::Host { nodes, .. } => Ok(nodes.clone()),
            Storage::Device { loaded, nodes, .. } => {
                let mut all = vec![Digest::default(); self.leaves];
                loaded.device.stream()?.download(nodes, 0, bytemuck::cast_slice_mut(&mut all)).map(|()| all)
            }
        }
    }

    /// The digests at these positions, where the leaves follow the nodes.
    fn gather(&self, positions: &[usize]) -> Result<Vec<Digest>> {
        let mut digests = vec![Digest::default(); positions.len()];
        match &self.storage {
            Storage::Host { leaves, nodes } => {
                let digest =
                    |&position: &usize| *nodes.get(position).unwrap_or_else(|| &leaves[position - nodes.len()]);
                digests = positions.iter().map(digest).collect();
            }
            Storage::Device { loaded, leaves, nodes } => {
                let (device, stream) = (&*loaded.device, loaded.device.stream()?);
                for (positions, digests) in positions.chunks(GATHERED).zip(digests.chunks_mut(GATHERED)) {
                    let (words, count) =
                        (Vec::from_iter(positions.iter().map(|&own| own as u64)), positions.len() as u32);
                    let (from, to) = (
                        upload_new(device, bytemuck::cast_slice(&words))?,
                        device.allocate(size_of_val(digests) as u64)?,
                    );
                    let [leaves, nodes, from, into] = [leaves, nodes, &from, &to].map(Argument::Buffer);
                    let arguments =
                        vec![leaves, nodes, Argument::U64(self.leaves as u64), from, Argument::U32(count), into];
                    stream.launch(&Launch {
                        kernel: loaded.gather()?,
                        geometry: merkle::gather_geometry(count),
                        arguments,
                    })?;
                    stream.download(&to, 0, bytemuck::cast_slice_mut(digests))?;
                }
            }
        }
        Ok(digests.into_iter().map(|digest| digest.map(reduce)).collect())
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
