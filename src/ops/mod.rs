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
