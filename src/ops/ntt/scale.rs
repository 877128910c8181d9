//! Launches `ptx/kernels/coset-scale.ptx`. It scales a polynomial's coefficients so that a plain NTT of them gives the
//! polynomial's values on a coset. The CPU's counterpart of the kernel is here too.

use crate::Buffer;
use crate::device::{Geometry, LaunchSpec, Loader, Stream};
use crate::error::Result;
use crate::field::{mul, pow};
use rayon::prelude::*;

/// For each column and each coset c, multiplies coefficient i by (`shift` * `root`^c)^i.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    pub log_n: u32,
    /// Where the first column starts in the buffer of coefficients.
    pub first_word: usize,
    pub columns: u32,
    pub cosets: u32,
    pub shift: u64,
    pub root: u64,
}

impl Scale {
    pub const MODULE: &str = "coset-scale";
    pub const ENTRY: &str = "scale";

    /// The kernel launch. Buffer 0 holds the coefficients, and buffer 1 gets the result.
    pub fn launch(&self) -> LaunchSpec {
        let geometry = Geometry::linear((1u32 << self.log_n).div_ceil(128), 128, 0);
        let montgomery = |value| mul(value, pow(2, 64));
        let buffers = LaunchSpec::new(Self::ENTRY, geometry).pointer(0, 8 * self.first_word as u64).buffers([1]);
        let shape = buffers.value(self.log_n).value(self.columns).value(self.cosets);
        shape.value(montgomery(self.shift)).value(montgomery(self.root))
    }

    /// Scales the columns in `from`. `to` gets the first column for each coset in turn,
    /// then the second column for each coset, and so on.
    ///
    /// On a GPU or the emulator the launch is queued on the stream. The CPU has no `target`, and does the work at once.
    pub fn queue(&self, target: Option<(&Loader, &dyn Stream)>, from: &Buffer, to: &mut Buffer) -> Result<()> {
        if let Some((loader, stream)) = target {
            let kernel = loader.kernel(Self::MODULE, Self::ENTRY)?;
            return stream.launch(&self.launch().bind(&kernel, &[from.memory(), to.memory()]));
        }
        let (rows, cosets) = (1 << self.log_n, self.cosets as usize);
        let results = to.words_mut().par_chunks_mut(rows).take(self.columns as usize * cosets);
        results.enumerate().for_each(|(number, words)| {
            words.copy_from_slice(&from.words()[self.first_word + number / cosets * rows..][..rows]);
            super::cpu::scale(words, 1, mul(self.shift, pow(self.root, (number % cosets) as u64)));
        });
        Ok(())
    }
}
