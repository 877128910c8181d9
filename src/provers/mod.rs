//! Adapters that let existing STARK provers use this crate.

#[cfg(feature = "winterfell")]
pub mod winterfell;
