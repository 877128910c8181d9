//! Where work runs: a GPU, the emulator, or the CPU.
//!
//! ```text
//! Device, Buffer, Slice, Queue   what operations use, the same on all three; queues order their work by its slices
//!   Pool, Loader, Watcher        reuse of memory, the cache of modules, and limits and counts
//!     dyn Backend, dyn Stream    raw memory, kernels, streams and events, which the research tools use too
//!       cuda::Gpu, Emulator
//! ```
//!
//! On the CPU a buffer is a `Vec`, a slice is a Rust slice, and a queue does its work at once. An operation gives
//! [`Queue::run`] its kernel launches and the Rust code that does the same, and need not know which of them runs.

mod backend;
pub mod buffer;
#[cfg(any(gpu, test))]
mod carries;
#[cfg(gpu)]
#[allow(unsafe_code, reason = "this is the driver boundary")]
mod cuda;
mod emulated;
#[cfg(feature = "plonky3")]
mod gathering;
mod gpus;
mod history;
mod host;
#[allow(unsafe_code, reason = "a user's kernel can write anywhere")]
pub mod kernel;
mod lanes;
mod launch;
mod loader;
mod modules;
#[allow(unsafe_code, reason = "the driver's host memory is reached through a pointer")]
pub mod pinned;
mod pool;
pub mod public;
pub mod queue;
mod resource;
pub mod slice;
#[cfg(test)]
mod tests;
mod threads;
mod timing;
mod transfer;
mod watcher;

pub use crate::emu::{Counters, Geometry, Limits};
pub use backend::{Backend, Module, RawEvent, Stream, Work, require_memory, run_and_read, upload_new};
pub use emulated::{Emulator, STEP_LIMIT};
pub use gpus::{driver_version, gpu_count, open_gpu, open_gpus};
pub use host::{available_host_memory, host_zeros, processor, reserve_host_memory};
pub use kernel::Argument;
pub use lanes::Lanes;
pub use launch::{Launch, LaunchSpec, Parameter, Region, Targets, encode_tensor_maps};
pub use loader::Loader;
pub use modules::Modules;
pub use queue::{Pending, Queue};
use resource::{Handle, downcast};
pub use resource::{Kernel, ModuleVariable, RawBuffer};
pub use slice::{Slice, SliceMut};
pub use threads::{locked, side_by_side};
pub use timing::Timing;
pub use transfer::{PIECE_WORDS, Piece};
pub use watcher::{Call, Meter, Watcher};
