//! Timed and checked runs of the hashes and the trees.

use crate::device::{require_memory, upload_new};
use crate::error::{Error, Result};
use crate::lab::bench::{Times, spread};
use crate::ops::Mode;
use crate::ops::hash::rescue::cpu;
use crate::ops::hash::rescue::{Digest, Hash, LoadedRescue, RATE, RescueLaunch, reference};
use crate::{Approach, Hasher, TreeOptions};
use std::time::Instant;

/// A measurement goes on for about so long.
const SECONDS: f64 = 0.2;
/// The digests of a batch, or the leaves of a tree, that are checked.
const SAMPLE: usize = 16;

/// The seconds of each run of `once`, which returns its own time. It has been run once, in `first`, and a run that is short
/// is then used to warm up.
fn repeat(first: f64, mut once: impl FnMut() -> Result<f64>) -> Result<Vec<f64>> {
    let start = Instant::now();
    if first > 5.0 * SECONDS {
        return Ok(vec![first]);
    }
    while start.elapsed().as_secs_f64() + first < SECONDS / 4.0 {
        once()?;
    }
    (0..(SECONDS / first).clamp(3.0, 1000.0) as u32).map(|_| once()).collect()
}

fn wrong(hash: Hash, device: &str) -> Error {
    Error::Check(format!("WRONG RESULT from {} on {device}", hash.name()))
}

/// The hashes of the rows of 8 in `input`, which is on the device before the clock starts.
pub fn rows_on_device(plan: &LoadedRescue, hash: Hash, mode: Mode, input: &[u64]) -> Result<Vec<f64>> {
    let device = &*plan.loader.device;
    let (rows, stream) = (input.len() / RATE, device.stream()?);
    require_memory(device, size_of_val(input) as u64 * 3 / 2)?;
    let (from, to) =
        (upload_new(device, bytemuck::cast_slice(input))?, device.allocate((rows * size_of::<Digest>()) as u64)?);
    let job = RescueLaunch::rows(hash, device.limits(), rows as u32, RATE as u32).in_mode(mode);
    let once = || plan.run(&*stream, &[job], [&from, &to]);
    let (first, stored_apart) = (once()?, job.skipped as usize + 1);
    for index in spread(rows, SAMPLE).map(|index| index / stored_apart * stored_apart) {
        let mut digest = Digest::default();
        stream.download(&to, (index * size_of::<Digest>()) as u64, bytemuck::cast_slice_mut(&mut digest))?;
        if digest != cpu::digest_in_mode(hash, mode, input, index) {
            return Err(wrong(hash, device.name()));
        }
    }
    repeat(first, once)
}

/// The same on all the cores.
pub fn rows_on_cpu(hash: Hash, input: &[u64]) -> Result<Vec<f64>> {
    let hasher = Hasher::new(&crate::Device::cpu(), hash)?;
    let once = || {
        let start = Instant::now();
        hasher.hash_rows(input, RATE).map(|digests| (start.elapsed().as_secs_f64(), digests))
    };
    let (first, digests) = once()?;
    let is_right = |index: usize| digests[index] == reference::hash_elements(hash, &input[RATE * index..][..RATE]);
    if spread(digests.len(), SAMPLE).all(is_right) {
        repeat(first, || Ok(once()?.0))
    } else {
        Err(wrong(hash, "the CPU"))
    }
}

/// The time of a tree's kernels, and its root. Some leaves of each tree are opened and verified on the CPU.
pub fn tree(
    device: &crate::Device,
    hasher: &Hasher,
    hash: Hash,
    approach: Approach,
    leaves: &[Digest],
) -> Result<(Times, Digest)> {
    let (indices, mut times) = (Vec::from_iter(spread(leaves.len(), SAMPLE)), Vec::new());
    loop {
        let tree = hasher.tree(leaves, TreeOptions::default().approach(approach))?;
        let opening = tree.open_many(&indices)?;
        if !opening.verify(hash, &tree.root(), leaves.len())
            || !indices.iter().map(|&index| leaves[index]).eq(opening.leaves)
        {
            return Err(wrong(hash, &device.name()));
        }
        times.push(tree.kernel_seconds());
        if times.len() == 9 || times.iter().sum::<f64>() > SECONDS {
            return Ok((Times::of(&times), tree.root()));
        }
    }
}

/// The elements in each row that [`time_rows`] hashes.
pub const ROW_WORDS: usize = 8;

/// Times the hashes of the rows of [`ROW_WORDS`] elements in `input`, and checks a sample of the digests.
pub fn time_rows(device: &crate::Device, hash: Hash, mode: Mode, input: &[u64]) -> Result<Times> {
    let runs = match device.loader() {
        Some(loader) => rows_on_device(&LoadedRescue::new(loader, hash)?, hash, mode, input)?,
        None => rows_on_cpu(hash, input)?,
    };
    Ok(Times::of(&runs))
}

/// Times the kernels that build the tree over `leaves`, and returns its root too.
pub fn time_tree(device: &crate::Device, hash: Hash, approach: Approach, leaves: &[Digest]) -> Result<(Times, Digest)> {
    tree(device, &Hasher::new(device, hash)?, hash, approach, leaves)
}
