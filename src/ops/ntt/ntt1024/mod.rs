//! The specialised 1024-point NTT kernels that `tester` runs.
//!
//! The transform is described three times: by the [reference](super::reference), by a [`blueprint`] of each kernel's
//! stages, and by the kernel itself, which a [`LoadedDesign`] launches. Tests check that all three agree.

pub mod blueprint;
mod design;
#[cfg(test)]
mod tests;

pub use design::{Design, EXCERPT_BYTES, Family, LoadedDesign};

/// The number of points in the transform that `tester` runs.
pub const POINTS: usize = 1024;

/// The transform's root of unity, 0x870C4F2B1519AAD6. Its 32nd power is 64.
pub fn root() -> u64 {
    crate::field::tester_root(POINTS.ilog2())
}
