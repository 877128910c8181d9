//! The launch of `ptx/kernels/coset-scale.ptx`, after which one plain NTT gives a polynomial's values on any coset.

use crate::device::Geometry;
use crate::field::{mul, pow};

/// Coefficient i of each column, times (`shift` * `root`^c)^i for each coset c.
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

    pub fn geometry(&self) -> Geometry {
        Geometry::linear((1u32 << self.log_n).div_ceil(128), 128, 0)
    }

    /// The kernel's arguments after its two buffers.
    pub fn arguments(&self) -> Vec<Vec<u8>> {
        let narrow = [self.log_n, self.columns, self.cosets].map(|value| value.to_le_bytes().to_vec());
        let wide = [self.shift, self.root].map(|value| mul(value, pow(2, 64)).to_le_bytes().to_vec());
        narrow.into_iter().chain(wide).collect()
    }

    /// What it makes of one column, for one coset.
    pub fn apply(&self, coset: usize, column: &mut [u64]) {
        super::cpu::scale(column, 1, mul(self.shift, pow(self.root, coset as u64)));
    }
}
