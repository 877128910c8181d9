//! What the library computes.

pub mod commit;
#[cfg(feature = "plonky3")]
pub mod constraints;
pub mod fri;
pub mod hash;
mod layout;
pub mod merkle;
mod mode;
pub mod ntt;
pub mod strided;

pub use layout::Layout;
pub use mode::Mode;
use std::ops::Range;

/// Splits a range into consecutive pieces of `size` items. The last piece may be shorter.
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
