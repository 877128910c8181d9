//! The kernel that a command examines.

use super::{BuiltIn, Job};
use crate::device::{Backend, Modules, require_memory, reserve_host_memory};
use crate::error::Result;
use crate::ptx::Source;

/// A job, together with what it was made from.
pub struct Subject {
    pub job: Job,
    /// For a built-in kernel, its description and the input words of the job.
    pub built_in: Option<(Box<dyn BuiltIn>, Vec<u64>)>,
    /// For a user's kernel, the text of its file before linking.
    pub source: Option<Source>,
}

impl Subject {
    /// A built-in kernel with `count` items of test input. Fails if they do not fit the memory of `device` or the host.
    pub fn of_built_in(
        kernel: Box<dyn BuiltIn>,
        modules: &Modules,
        device: &dyn Backend,
        count: usize,
        seed: u64,
    ) -> Result<Self> {
        kernel.check_item_count(count)?;
        let bytes = (8 * count * kernel.items().words) as u64;
        require_memory(device, 2 * bytes).and_then(|()| reserve_host_memory(5 * bytes))?;
        let input = kernel.input(count, seed);
        let job = kernel.job(modules.get(&kernel.module_name())?, device.limits(), &input);
        Ok(Self { job, built_in: Some((kernel, input)), source: None })
    }
}
