//! Launches `ptx/kernels/coset-scale.ptx`. It scales a polynomial's coefficients so that a plain NTT of them gives the
//! polynomial's values on a coset. The CPU's counterpart of the kernel is here too.

use crate::device::{Argument, Geometry, Kernel, LaunchSpec, Loader, Queue, Slice, SliceMut};
use crate::error::Result;
use crate::field::{mul, pow, to_montgomery};
use rayon::prelude::*;
use std::sync::Arc;

/// For each column and each coset c, multiplies coefficient i by (`shift` * `root`^c)^i.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub log_n: u32,
    pub columns: u32,
    pub cosets: u32,
    pub shift: u64,
    pub root: u64,
}

impl Scale {
    pub const MODULE: &str = "coset-scale";
    const ENTRY: &str = "scale";

    pub fn kernel(loader: &Loader) -> Result<Arc<Kernel>> {
        loader.kernel(Self::MODULE, Self::ENTRY)
    }

    /// The kernel launch. Buffer 0 holds the coefficients, and buffer 1 gets the result.
    pub fn launch(&self) -> LaunchSpec {
        let geometry = Geometry::linear((1u32 << self.log_n).div_ceil(128), 128, 0);
        let buffers = LaunchSpec::new(Self::ENTRY, geometry).buffers([0, 1]);
        let shape = buffers.value(self.log_n).value(self.columns).value(self.cosets);
        shape.value(to_montgomery(self.shift)).value(to_montgomery(self.root))
    }

    fn on_cpu(&self, from: &[u64], to: &mut [u64]) {
        let (rows, cosets) = (1 << self.log_n, self.cosets as usize);
        to.par_chunks_mut(rows).enumerate().for_each(|(number, words)| {
            words.copy_from_slice(&from[number / cosets * rows..][..rows]);
            super::cpu::scale(words, 1, mul(self.shift, pow(self.root, (number % cosets) as u64)));
        });
    }

    /// Enqueues the scaling of the columns in `from`. `to` gets the first column for each coset in turn, then the
    /// second column for each coset, and so on.
    pub fn enqueue(&self, queue: &Queue, from: Slice, to: SliceMut) -> Result<()> {
        queue.run(
            [Argument::Read(from), Argument::Write(to)],
            |[from, mut to]| self.on_cpu(from.words(), to.words_mut()),
            |loader| Ok([(Self::kernel(loader)?, self.launch())]),
        )
    }
}
