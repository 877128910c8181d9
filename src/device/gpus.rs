//! Finds and opens GPUs. In a build without the CUDA back end, each function returns an error that says so.

use super::Backend;
#[cfg(gpu)]
use super::cuda::{self, Origin};
use crate::error::Result;

/// How many GPUs there are, or why there is no usable one.
pub fn gpu_count() -> Result<u32> {
    cfg_select! {
        gpu => cuda::count(),
        _ => Err(crate::Error::Resource(crate::error::NO_BACK_END.into())),
    }
}

/// The newest CUDA that the driver supports, such as `13.0`.
pub fn driver_version() -> Result<String> {
    cfg_select! {
        gpu => cuda::version("the NVIDIA driver").map(|(major, minor)| format!("{major}.{minor}")),
        _ => gpu_count().map(|_| unreachable!("this build counts no GPU")),
    }
}

/// Opens a GPU, as if it had no more than `shared_limit` bytes of shared memory for a block.
pub fn open_gpu(id: u32, shared_limit: u64) -> Result<Box<dyn Backend>> {
    open_context(id, shared_limit, true)
}

/// Opens the GPUs with these numbers. A number that is repeated gets a separate context, with its own memory and kernels.
pub fn open_gpus(ids: &[u32], shared_limit: u64) -> Result<Vec<Box<dyn Backend>>> {
    ids.iter().enumerate().map(|(place, id)| open_context(*id, shared_limit, !ids[..place].contains(id))).collect()
}

fn open_context(id: u32, shared_limit: u64, is_primary: bool) -> Result<Box<dyn Backend>> {
    cfg_select! {
        gpu => {
            let origin = if is_primary { Origin::Primary } else { Origin::Separate };
            Ok(Box::new(cuda::Gpu::open(id, shared_limit, origin)?))
        }
        _ => {
            let _ = (id, shared_limit, is_primary);
            gpu_count().map(|_| unreachable!("this build counts no GPU"))
        }
    }
}
