//! Where work is done.

use crate::device::{self, Emulator, Kernel};
use crate::emu::PROFILES;
use crate::error::{Error, Result};
use crate::modules::Modules;
use crate::transform;
use std::sync::{Arc, Mutex, PoisonError};

/// A GPU, the emulator, or the CPU. Clones share it, and it may be used from several threads.
#[derive(Clone)]
pub struct Device {
    /// `None` for the CPU.
    pub(super) kernels: Option<(Arc<dyn device::Device>, Modules)>,
    /// Loaded on first use, for all its plans.
    pass_kernel: Arc<Mutex<Option<Arc<Kernel>>>>,
}

impl Device {
    pub(crate) fn running(device: Box<dyn device::Device>, modules: Modules) -> Self {
        Self { kernels: Some((device.into(), modules)), pass_kernel: Arc::default() }
    }

    pub(crate) fn kernels(&self) -> Option<(&dyn device::Device, &Modules)> {
        self.kernels.as_ref().map(|(device, modules)| (&**device, modules))
    }

    /// The kernel of all transforms. The CPU has none.
    pub(crate) fn pass_kernel(&self) -> Result<Arc<Kernel>> {
        let (device, modules) = self.kernels().expect("the CPU runs no kernel");
        let mut loaded = self.pass_kernel.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = &*loaded {
            return Ok(kernel.clone());
        }
        let kernel = device.load(&modules.get(transform::module_name(device.limits()))?, transform::ENTRY)?;
        Ok(loaded.insert(Arc::new(kernel)).clone())
    }

    /// The GPU with this number, from 0.
    ///
    /// # Errors
    ///
    /// If there is no such GPU, or it or its driver is too old.
    pub fn cuda(id: u32) -> Result<Self, Error> {
        Ok(Self::running(device::open_gpu(id, u64::MAX)?, Modules::default()))
    }

    /// An emulated H100, which runs the kernels' PTX on all cores.
    pub fn emulator() -> Self {
        Self::running(Box::new(Emulator::new(&PROFILES[0], u64::MAX)), Modules::default())
    }

    /// Rust code on all cores.
    pub fn cpu() -> Self {
        Self { kernels: None, pass_kernel: Arc::default() }
    }

    /// The first GPU if it is usable, and otherwise the CPU.
    pub fn auto() -> Self {
        Self::cuda(0).unwrap_or_else(|_| Self::cpu())
    }

    /// What reports call it.
    pub fn name(&self) -> String {
        let cpu = || format!("{} CPU threads", rayon::current_num_threads());
        self.kernels.as_ref().map_or_else(cpu, |(device, _)| device.name().to_owned())
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name())
    }
}
