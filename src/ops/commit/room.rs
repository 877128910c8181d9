//! How much of a device's memory a commitment or a tree may use.

use crate::Device;
use crate::device::available_host_memory;
use crate::error::{Error, NO_DEVICE_MEMORY, Result};
use indicatif::BinaryBytes;

/// The memory of one device, in bytes.
#[derive(Clone, Copy)]
pub struct Room {
    /// What the work may use.
    pub free: u64,
    /// What must still be free when the work is done.
    pub reserve: u64,
}

/// The bytes that may be used on `device`, which is one of `device_count`. CPUs and emulators share the host's memory.
pub fn free_memory(device: &Device, device_count: usize) -> Result<u64> {
    let usable = device.usable_memory()?;
    Ok(if device.is_gpu() { usable } else { usable.min(available_host_memory() / device_count as u64) })
}

/// Returns the device's [`free_memory`], or an error if it is less than `needed`. `work` names the work in the message.
pub fn require_room(work: &str, needed: u64, device: &Device, device_count: usize) -> Result<u64> {
    let free = free_memory(device, device_count)?;
    if needed <= free {
        return Ok(free);
    }
    let [needed, free] = [needed, free].map(|bytes| format!("{} ({bytes} bytes)", BinaryBytes(bytes)));
    let cause = format!("the smallest plan for {work} needs {needed}, and {} may use {free}", device.name());
    Err(Error::Resource(format!("{NO_DEVICE_MEMORY}: {cause}")))
}
