//! The CUDA C in `csrc/`, embedded so that it can be included and shown with no checkout.
//!
//! A file goes by its path in the crate, such as `csrc/primitives.cuh`. The `.file` entries of the built-in kernels,
//! and of a user's `.cu` file that includes one of the headers, have the same names.

/// The name and the text of each `.cu` and `.cuh` file.
pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cuda_sources.rs"));

pub fn headers() -> impl Iterator<Item = (&'static str, &'static str)> {
    FILES.iter().copied().filter(|(name, _)| name.ends_with(".cuh"))
}
