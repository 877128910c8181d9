//! Times row hashes and Merkle trees, and checks a sample of their results.
//!
//! A [`Sweep`] times them at growing sizes, until the next size would take too long.

use super::timing::measure;
use super::{Times, inputs, require_right, spread};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::hash::{COMPUTE_ONLY_STEP, DIGEST_BYTES, DIGEST_WORDS, Rows};
use crate::{Approach, Device, Digest, Hash, Hasher, Layout, TreeOptions};

/// The elements in each row of a [`sweep_rows`].
pub const ROW_WORDS: usize = 8;
/// How many digests of a batch, or leaves of a tree, are checked.
const SAMPLE: usize = 16;

fn check(is_right: bool, hash: Hash, device: &Device) -> Result<()> {
    require_right(is_right, format!("{} on {}", hash.name(), device.name()))
}

/// Times the hashes of a batch of whole rows of elements in `input`. The time excludes transfers.
///
/// A sample of the digests is checked against the hash's reference. On the CPU `mode` must be [`Mode::Full`].
pub fn time_rows(device: &Device, hash: Hash, mode: Mode, batch: Rows, input: &[u64]) -> Result<Times> {
    let (hasher, rows) = (Hasher::new(device, hash)?, batch.count);
    device.require_memory(size_of_val(input) as u64 + DIGEST_BYTES * rows as u64)?;
    let (from, mut to) = (device.upload(input)?, device.allocate(DIGEST_WORDS * rows)?);
    // Load the kernel now, so that compiling it does not use up the warm-up.
    Hasher::load_kernels(device, hash)?;
    let times = measure(device.is_emulated(), || {
        device.run_timed(|queue| hasher.enqueue_whole(queue, &batch, ((&from).into(), (&mut to).into()), mode))
    })?;
    let stored_step = if mode == Mode::ComputeOnly { COMPUTE_ONLY_STEP } else { 1 };
    for row in spread(rows, SAMPLE).map(|row| row / stored_step * stored_step) {
        let mut digest = Digest::default();
        to.read(row * digest.len(), &mut digest)?;
        check(digest == hash.function().digest_in_mode(mode, &batch, input, row), hash, device)?;
    }
    Ok(times)
}

/// Times the kernels that build the tree over `leaves`, and returns the root too. After each run, some leaves are
/// opened and verified on the CPU.
pub fn time_tree(device: &Device, hash: Hash, approach: Approach, leaves: &[Digest]) -> Result<(Times, Digest)> {
    let hasher = Hasher::new(device, hash)?;
    let indices = Vec::from_iter(spread(leaves.len(), SAMPLE));
    let mut root = Digest::default();
    let times = measure(device.is_emulated(), || {
        let tree = hasher.tree(leaves, TreeOptions::default().approach(approach))?;
        root = tree.root();
        let opening = tree.open_many(&indices)?;
        let has_leaves = indices.iter().map(|&index| &leaves[index]).eq(&opening.leaves);
        check(has_leaves && opening.verify(hash, &root, leaves.len()), hash, device).map(|()| tree.kernel_seconds())
    })?;
    Ok((times, root))
}

/// A size is skipped if the previous size suggests that one run of it would take longer than this.
pub const PATIENCE_SECONDS: f64 = 10.0;

#[derive(Default)]
pub struct Sweep {
    /// The size, the name of the mode or approach, and its times.
    pub rows: Vec<(usize, &'static str, Times)>,
    /// Whether the largest sizes were skipped.
    pub is_cut_short: bool,
}

impl Sweep {
    /// Checks whether the next size, with `growth` times the work of the previous one, must be skipped.
    fn gives_up(&mut self, growth: f64) -> bool {
        let previous_size = self.rows.chunk_by(|one, next| one.0 == next.0).next_back().unwrap_or_default();
        self.is_cut_short = growth * previous_size.iter().map(|row| row.2.median).sum::<f64>() > PATIENCE_SECONDS;
        self.is_cut_short
    }
}

/// Hashes grids of N x N rows. A size is the side N. At the largest, a GPU also runs compute-only and data-only.
pub fn sweep_rows(device: &Device, hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<Sweep> {
    let sides: &[usize] = match (is_quick, device.is_gpu()) {
        (false, _) => &[128, 256, 512, 1024, 2048, 4096],
        (true, true) => &[128, 256, 512],
        (true, false) => &[32, 64, 128],
    };
    let mut sweep = Sweep::default();
    for &side in sides {
        if sweep.gives_up(4.0) {
            break;
        }
        let input = inputs::first(data, ROW_WORDS * side * side)?;
        let batch = Rows::of_matrix(side * side, ROW_WORDS, Layout::RowMajor);
        for &mode in if device.is_gpu() && sides.ends_with(&[side]) { &Mode::ALL[..] } else { &[Mode::Full] } {
            sweep.rows.push((side, mode.name(), time_rows(device, hash, mode, batch, input)?));
        }
    }
    Ok(sweep)
}

/// The approaches to a tree that differ on `device`. The CPU has only one way to build a tree.
pub fn approaches(device: &Device) -> &'static [Approach] {
    if device.kernels().is_some() { &Approach::ALL } else { &[Approach::Tuned] }
}

/// Builds trees with each of the [`approaches`], which must agree on the root. A size is the number of leaves.
pub fn sweep_trees(device: &Device, hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<Sweep> {
    let mut sweep = Sweep::default();
    for log_leaves in if is_quick { 8..=10 } else { 10..=24 } {
        if sweep.gives_up(2.0) {
            break;
        }
        reserve_host_memory(64 << log_leaves)?;
        let leaves = inputs::first(data, 4 << log_leaves)?.as_chunks().0;
        let mut first_root = None;
        for &approach in approaches(device) {
            let (times, root) = time_tree(device, hash, approach, leaves)?;
            if *first_root.get_or_insert(root) != root {
                return Err(Error::Check(format!("WRONG RESULT: the approaches differ on 2^{log_leaves} leaves")));
            }
            sweep.rows.push((leaves.len(), if device.kernels().is_some() { approach.name() } else { "cpu" }, times));
        }
    }
    Ok(sweep)
}
