//! What the library computes.

pub mod commit;
pub mod hash;
pub mod merkle;
mod mode;
pub mod ntt;

pub use mode::Mode;
