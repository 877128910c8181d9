//! Launches `ptx/kernels/coset-scale.ptx`. It scales a polynomial's coefficients so that a plain NTT of them gives the
//! polynomial's values on a coset.

use crate::device::{Geometry, LaunchSpec};
use crate::field::{mul, pow};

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
    pub const ENTRY: &str = "scale";

    /// The kernel launch. Buffer 0 holds the coefficients, starting at word `first_word`, and buffer 1 gets the result.
    pub fn launch(&self, first_word: usize) -> LaunchSpec {
        let geometry = Geometry::linear((1u32 << self.log_n).div_ceil(128), 128, 0);
        let montgomery = |value| mul(value, pow(2, 64));
        let buffers = LaunchSpec::new(Self::ENTRY, geometry).pointer(0, 8 * first_word as u64).buffers([1]);
        let shape = buffers.value(self.log_n).value(self.columns).value(self.cosets);
        shape.value(montgomery(self.shift)).value(montgomery(self.root))
    }

    /// Does the kernel's work on the CPU, in place, for one column and one coset.
    pub fn apply(&self, coset: usize, column: &mut [u64]) {
        super::cpu::scale(column, 1, mul(self.shift, pow(self.root, coset as u64)));
    }
}
