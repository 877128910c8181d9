//! Where work runs: a GPU, the emulator, or the CPU.
//!
//! ```text
//! Device, Buffer       the public types; on the CPU they have no back end, and operations run Rust code
//!   Loader             a back end, with the built-in kernels that have been loaded on it
//!     dyn Backend      allocates RawBuffers, loads Kernels and makes Streams
//!       cuda::Gpu, Emulator, or Watched, which wraps either to count or limit what is asked of it
//! ```

mod backend;
pub mod buffer;
#[cfg(any(gpu, test))]
mod carries;
#[cfg(gpu)]
#[allow(unsafe_code, reason = "this is the driver boundary")]
mod cuda;
mod emulated;
mod gpus;
mod host;
mod launch;
mod loader;
mod modules;
pub mod public;
mod resource;
mod threads;
mod watched;

pub use crate::emu::{Counters, Geometry, Limits};
pub use backend::{Backend, Event, Stream, Work, require_memory, run_and_read, upload_new};
pub use buffer::Storage;
pub use emulated::{Emulator, STEP_LIMIT};
pub use gpus::{driver_version, gpu_count, open_gpu, open_gpus};
pub use host::{available_host_memory, processor, reserve_host_memory};
pub use launch::{Launch, LaunchSpec, Parameter, Targets};
pub use loader::Loader;
pub use modules::Modules;
use resource::Handle;
pub use resource::{Kernel, ModuleVariable, RawBuffer};
pub use threads::side_by_side;
#[cfg(test)]
pub use watched::Call;
pub use watched::{Meter, Watcher};
