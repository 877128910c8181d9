//! Goldilocks-field GPU kernels in PTX and CUDA C, and an emulator that runs the same PTX without a GPU.
//!
//! The product is the two commands, `tester` and `gptx`; the README introduces them. The library has
//! [`compat`], PTX's integer instructions as plain Rust functions, and [`diff`], which holds a kernel to a blueprint.

// Each module imports only from those listed after it. docs/architecture.md has the map.
#[doc(hidden)]
pub mod cli;

pub mod diff;

mod analysis;

mod kernels;

mod ntt;

mod device;

mod modules;

mod emu;

mod error;
pub use error::Error;

mod ptx;

pub mod compat;

mod field;
