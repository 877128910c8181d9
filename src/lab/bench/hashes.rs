//! Times row hashes and Merkle trees, and checks a sample of their results.

use crate::device::{require_memory, upload_new};
use crate::error::{Error, Result};
use crate::lab::bench::timing::measure;
use crate::lab::bench::{Times, spread};
use crate::ops::Mode;
use crate::ops::hash::{COMPUTE_ONLY_STEP, DIGEST_BYTES, Operation, Rows};
use crate::{Approach, Device, Digest, Hash, Hasher, TreeOptions};
use std::time::Instant;

/// The elements in each row that [`time_rows`] hashes.
pub const ROW_WORDS: usize = 8;
/// How many digests of a batch, or leaves of a tree, are checked.
const SAMPLE: usize = 16;

fn check(is_right: bool, hash: Hash, device: &Device) -> Result<()> {
    let wrong = || Error::Check(format!("WRONG RESULT from {} on {}", hash.name(), device.name()));
    is_right.then_some(()).ok_or_else(wrong)
}

/// Times the hashes of the rows of [`ROW_WORDS`] elements in `input`. The time excludes transfers.
///
/// A device's digests are checked against the CPU code, and the CPU's against the reference. The CPU ignores `mode`.
pub fn time_rows(device: &Device, hash: Hash, mode: Mode, input: &[u64]) -> Result<Times> {
    let (hasher, kernels) = (Hasher::new(device, hash)?, hash.function().kernels());
    let rows = input.len() / ROW_WORDS;
    let Some(backend) = device.kernels() else {
        let expected = |row: usize| kernels.reference(Operation::HashElements, &input[ROW_WORDS * row..][..ROW_WORDS]);
        return measure(false, || {
            let start = Instant::now();
            let digests = hasher.hash_rows(input, ROW_WORDS)?;
            let seconds = start.elapsed().as_secs_f64();
            check(spread(rows, SAMPLE).all(|row| digests[row] == expected(row)), hash, device).map(|()| seconds)
        });
    };
    let (stream, output_bytes) = (backend.stream()?, DIGEST_BYTES * rows as u64);
    require_memory(backend, size_of_val(input) as u64 + output_bytes)?;
    let (from, to) = (upload_new(backend, bytemuck::cast_slice(input))?, backend.allocate(output_bytes)?);
    let launch =
        [kernels.rows_launch(&Rows::contiguous(Operation::HashElements, rows, ROW_WORDS), backend.limits(), mode)];
    // Load the kernel now, so that compiling it does not use up the warm-up.
    Hasher::load_kernels(device, hash)?;
    let times = measure(backend.is_emulated(), || hasher.run(&*stream, &launch, [&from, &to]))?;
    let stored_step = if mode == Mode::ComputeOnly { COMPUTE_ONLY_STEP } else { 1 };
    for row in spread(rows, SAMPLE).map(|row| row / stored_step * stored_step) {
        let mut digest = Digest::default();
        stream.download(&to, DIGEST_BYTES * row as u64, bytemuck::cast_slice_mut(&mut digest))?;
        check(digest == hash.function().digest_in_mode(mode, input, ROW_WORDS, row), hash, device)?;
    }
    Ok(times)
}

/// Times the kernels that build the tree over `leaves`, and returns the root too. After each run, some leaves are
/// opened and verified on the CPU.
pub fn time_tree(device: &Device, hash: Hash, approach: Approach, leaves: &[Digest]) -> Result<(Times, Digest)> {
    let hasher = Hasher::new(device, hash)?;
    let indices = Vec::from_iter(spread(leaves.len(), SAMPLE));
    let mut root = Digest::default();
    let times = measure(device.kernels().is_some_and(|backend| backend.is_emulated()), || {
        let tree = hasher.tree(leaves, TreeOptions::default().approach(approach))?;
        root = tree.root();
        let opening = tree.open_many(&indices)?;
        let has_leaves = indices.iter().map(|&index| &leaves[index]).eq(&opening.leaves);
        check(has_leaves && opening.verify(hash, &root, leaves.len()), hash, device).map(|()| tree.kernel_seconds())
    })?;
    Ok((times, root))
}
