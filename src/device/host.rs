//! The host's processor and memory.
//!
//! Linux overcommits memory and kills a process that then uses too much, so a large job checks what is available first.

use crate::error::{Error, NO_HOST_MEMORY, Result};
use sysinfo::{CGroupLimits, CpuRefreshKind, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate};
use sysinfo::{RefreshKind, System};

/// A job of at most this size is not checked, because asking the system would take longer than the job.
const UNCHECKED_BYTES: u64 = 1 << 20;

/// The memory that this process may still use: the least that the machine, its control groups and its limit of address
/// space allow. If the system does not say, there is no limit.
pub fn available_host_memory() -> u64 {
    let memory_only = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
    let Ok(mut system) = System::new_with_specifics(memory_only) else { return u64::MAX };
    let process = sysinfo::get_current_pid().ok().and_then(|id| {
        let details = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let _ = system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, details);
        system.process(id)
    });
    let (group, mapped) = process.map_or((None, 0), |process| (process.cgroup_limits(), process.virtual_memory()));
    // A container sees its group as the root, and a service or a batch job has a group below the root.
    let in_group = |limits: CGroupLimits| limits.total_memory.saturating_sub(limits.rss);
    let in_groups = group.or_else(|| system.cgroup_limits()).map_or(u64::MAX, in_group);
    (system.available_memory() + system.free_swap()).min(in_groups).min(address_space().saturating_sub(mapped))
}

/// The limit that `ulimit -v` sets on the size of this process's mappings.
fn address_space() -> u64 {
    cfg_select! {
        target_os = "linux" => rustix::process::getrlimit(rustix::process::Resource::As).current.unwrap_or(u64::MAX),
        _ => u64::MAX,
    }
}

/// Refuses a job that needs more memory than the host has available. Nothing is allocated.
pub fn reserve_host_memory(bytes: u64) -> Result<()> {
    let available = if bytes > UNCHECKED_BYTES { available_host_memory() } else { u64::MAX };
    if bytes > available {
        let [bytes, available] = [bytes, available].map(indicatif::BinaryBytes);
        return Err(Error::Resource(format!("{NO_HOST_MEMORY}: the job needs {bytes}, and {available} is available")));
    }
    Ok(())
}

/// A list of `len` zeros. A long one is given huge pages if Linux has them, because the page faults of ordinary ones
/// take several times as long as a download into it.
pub fn host_zeros<T: bytemuck::Pod>(len: usize) -> Vec<T> {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut, reason = "only Linux is advised"))]
    let mut list = vec![T::zeroed(); len];
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code, reason = "advice is given by address")]
    {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut list);
        let skipped = bytes.as_ptr().align_offset(HUGE_PAGE_BYTES).min(bytes.len());
        let pages = bytes[skipped..].as_chunks_mut::<HUGE_PAGE_BYTES>().0.as_flattened_mut();
        if !pages.is_empty() {
            // SAFETY: these pages are the list's, and this advice does not change their contents. It may be refused.
            let _ = unsafe {
                rustix::mm::madvise(pages.as_mut_ptr().cast(), pages.len(), rustix::mm::Advice::LinuxHugepage)
            };
        }
    }
    list
}

/// The model name of the host's processor.
pub fn processor() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing())).ok();
    system
        .and_then(|system| Some(system.cpus().first()?.brand().trim().to_owned()))
        .unwrap_or("an unknown processor".into())
}
