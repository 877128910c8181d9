//! Times row hashes and Merkle trees at growing sizes, until the next size would take too long.

use super::hashes::{ROW_WORDS, time_rows, time_tree};
use super::{Times, inputs};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::{Approach, Device, Hash};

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
pub fn rows(device: &Device, hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<Sweep> {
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
        for &mode in if device.is_gpu() && sides.ends_with(&[side]) { &Mode::ALL[..] } else { &[Mode::Full] } {
            sweep.rows.push((side, mode.name(), time_rows(device, hash, mode, input)?));
        }
    }
    Ok(sweep)
}

/// The approaches to a tree that differ on `device`. The CPU has only one way to build a tree.
pub fn approaches(device: &Device) -> &'static [Approach] {
    if device.kernels().is_some() { &Approach::ALL } else { &[Approach::Tuned] }
}

/// Builds trees with each of the [`approaches`], which must agree on the root. A size is the number of leaves.
pub fn trees(device: &Device, hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<Sweep> {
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
