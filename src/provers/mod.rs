//! Adapters that let existing STARK provers use this crate.

#[cfg(feature = "plonky3")]
pub mod plonky3;
#[cfg(feature = "winterfell")]
pub mod winterfell;
