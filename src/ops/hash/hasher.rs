//! Batches of hashes.

use crate::Device;
use crate::device::require_memory;
use crate::error::{Error, Result};
use crate::ops::hash::rescue::{Digest, Hash, LoadedRescue, RescueLaunch, State, WIDTH, cpu};
use std::sync::Arc;

/// A batch goes to the device about so many words at a time.
const PIECE_WORDS: usize = 1 << 25;

/// One hash on one device. Any u64 stands for its residue, and every result is below p.
///
/// ```
/// use goldilocks_ptx::{Device, Hash, Hasher, TreeOptions};
///
/// let hasher = Hasher::new(&Device::auto(), Hash::Rpo)?;
/// let leaves = hasher.hash_rows(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], 3)?;
/// let tree = hasher.tree(&leaves, TreeOptions::default())?;
/// assert!(tree.open(2)?.verify(Hash::Rpo, &tree.root(), 4));
/// # Ok::<(), goldilocks_ptx::Error>(())
/// ```
///
/// Every method fails if the device does, or has too little memory.
#[derive(Clone)]
pub struct Hasher {
    pub(crate) hash: Hash,
    pub(crate) device: Device,
    /// `None` for the CPU.
    pub(crate) plan: Option<Arc<LoadedRescue>>,
}

/// Sends rows of `length` words through `job`, and fetches their results, which are `results` words each.
fn batch(
    plan: &LoadedRescue,
    (input, length): (&[u64], usize),
    (output, results): (&mut [u64], usize),
    job: impl Fn(u32) -> RescueLaunch,
) -> Result<()> {
    let (device, rows) = (&*plan.loader.device, (PIECE_WORDS / (length + results)).clamp(1, input.len() / length));
    let [in_bytes, out_bytes] = [length, results].map(|words| 8 * (rows * words) as u64);
    require_memory(device, in_bytes + out_bytes)?;
    let (from, to, stream) = (device.allocate(in_bytes)?, device.allocate(out_bytes)?, device.stream()?);
    for (input, output) in input.chunks(rows * length).zip(output.chunks_mut(rows * results)) {
        stream.upload(&from, 0, bytemuck::cast_slice(input))?;
        plan.run(&*stream, &[job((input.len() / length) as u32)], [&from, &to])?;
        stream.download(&to, 0, bytemuck::cast_slice_mut(output))?;
    }
    Ok(())
}

impl Hasher {
    /// Readies `hash` on `device`. A GPU compiles each kernel when it is first used.
    pub fn new(device: &Device, hash: Hash) -> Result<Self, Error> {
        let plan = device.loader().map(|loader| LoadedRescue::new(loader, hash).map(Arc::new)).transpose()?;
        Ok(Self { hash, device: device.clone(), plan })
    }

    /// Applies the permutation to each state.
    pub fn permute(&self, states: &mut [State]) -> Result<(), Error> {
        let Some(plan) = self.plan.as_ref().filter(|_| !states.is_empty()) else {
            cpu::permute_all(self.hash, states);
            return Ok(());
        };
        let job = |rows| RescueLaunch::states(self.hash, plan.loader.device.limits(), rows);
        let mut pieces = states.as_flattened_mut().chunks_mut(PIECE_WORDS / WIDTH / 2 * WIDTH);
        pieces.try_for_each(|piece| batch(plan, (&Vec::from(&*piece), WIDTH), (piece, WIDTH), job))
    }

    /// The oracle's `hash_elements` of each row of a row-major matrix.
    ///
    /// # Errors
    ///
    /// If the elements are not whole rows, or `columns` is not from 1 to 2^32 - 1.
    pub fn hash_rows(&self, elements: &[u64], columns: usize) -> Result<Vec<Digest>, Error> {
        let Ok(length @ 1..) = u32::try_from(columns) else {
            return Err(Error::Input(format!("a row has from 1 to 2^32 - 1 elements, not {columns}")));
        };
        if !elements.len().is_multiple_of(columns) {
            return Err(Error::Input(format!("{} elements are not whole rows of {columns}", elements.len())));
        }
        let mut digests = vec![[0; 4]; elements.len() / columns];
        let Some(plan) = self.plan.as_ref().filter(|_| !elements.is_empty()) else {
            cpu::hash_rows(self.hash, elements, columns, &mut digests);
            return Ok(digests);
        };
        let limits = plan.loader.device.limits();
        batch(plan, (elements, columns), (digests.as_flattened_mut(), 4), |rows| {
            RescueLaunch::rows(self.hash, limits, rows, length)
        })?;
        Ok(digests)
    }

    /// The oracle's `hash_elements`, of fewer than 2^32 elements. One sponge is sequential, so a GPU does not speed it
    /// up.
    pub fn hash_elements(&self, elements: &[u64]) -> Result<Digest, Error> {
        // With nothing to absorb, there is no permutation.
        Ok(self.hash_rows(elements, elements.len().max(1))?.pop().unwrap_or_default())
    }

    /// The oracle's `merge` of each pair.
    pub fn merge(&self, pairs: &[[Digest; 2]]) -> Result<Vec<Digest>, Error> {
        self.merge_many(pairs.as_flattened(), 2)
    }

    /// The oracle's `merge_many` of each `group` digests in turn.
    ///
    /// # Errors
    ///
    /// If the digests are not whole groups.
    pub fn merge_many(&self, digests: &[Digest], group: usize) -> Result<Vec<Digest>, Error> {
        if group == 0 || !digests.len().is_multiple_of(group) {
            return Err(Error::Input(format!("{} digests are not whole groups of {group}", digests.len())));
        }
        self.hash_rows(digests.as_flattened(), group.saturating_mul(4))
    }
}
