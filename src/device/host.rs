//! The host's memory. Linux lends more than it has and then kills the borrower, so a large job asks first.

use crate::error::{Error, Result};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// Refuses a job that needs more memory than this machine, or its container, has available.
pub fn reserve_host_memory(bytes: u64) -> Result<()> {
    let memory_only = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    // A system that will not say gets no check.
    let Ok(system) = System::new_with_specifics(memory_only) else { return Ok(()) };
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    let available = (system.available_memory() + system.free_swap()).min(in_container);
    if bytes > available {
        let [bytes, available] = [bytes, available].map(indicatif::BinaryBytes);
        return Err(Error::Resource(format!(
            "too little host memory: the job needs {bytes}, and {available} is available"
        )));
    }
    Ok(())
}
