//! The host's processor and memory.
//!
//! Linux overcommits memory and kills a process that then uses too much, so a large job checks what is available first.

use crate::error::{Error, Result};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// The memory that this machine, or its container, has available. If the system does not say, there is no limit.
pub fn available_host_memory() -> u64 {
    let memory_only = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let Ok(system) = System::new_with_specifics(memory_only) else { return u64::MAX };
    let in_container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    (system.available_memory() + system.free_swap()).min(in_container)
}

/// Refuses a job that needs more memory than the host has available. Nothing is allocated.
pub fn reserve_host_memory(bytes: u64) -> Result<()> {
    let available = available_host_memory();
    if bytes > available {
        let [bytes, available] = [bytes, available].map(indicatif::BinaryBytes);
        return Err(Error::Resource(format!(
            "too little host memory: the job needs {bytes}, and {available} is available"
        )));
    }
    Ok(())
}

/// The model name of the host's processor.
pub fn processor() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing())).ok();
    system
        .and_then(|system| Some(system.cpus().first()?.brand().trim().to_owned()))
        .unwrap_or("an unknown processor".into())
}
