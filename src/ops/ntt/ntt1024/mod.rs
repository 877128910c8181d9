//! Number-theoretic transforms, described three times: the [reference](super::reference), a [`blueprint`] of each kernel, and the
//! [`LoadedDesign`] that launches its PTX. Tests hold the three equal.

pub mod blueprint;
mod design;
#[cfg(test)]
mod tests;

pub use design::{Design, EXCERPT_BYTES, Family, LoadedDesign};

/// The points of the transform that `tester` runs.
pub const POINTS: usize = 1024;

/// Its root, 0x870C4F2B1519AAD6. Its 32nd power is 64.
pub fn root() -> u64 {
    crate::field::tester_root(POINTS.ilog2())
}
