//! Where work is done.

use crate::device::Modules;
use crate::device::{self, Emulator, Loader, Meter, Watcher};
use crate::emu::CARDS;
use crate::error::{Error, Result};
use std::sync::Arc;

/// A GPU, the emulator, or the CPU. Clones share it, and it may be used from several threads.
#[derive(Clone)]
pub struct Device {
    /// `None` for the CPU.
    loader: Option<Loader>,
    memory_limit: u64,
}

impl Device {
    pub(crate) fn running(device: Box<dyn device::Backend>, modules: Modules) -> Self {
        Self { loader: Some(Loader::new(device.into(), modules)), ..Self::cpu() }
    }

    pub(crate) fn loader(&self) -> Option<&Loader> {
        self.loader.as_ref()
    }

    /// What runs its kernels. The CPU has none.
    pub(crate) fn kernels(&self) -> Option<&dyn device::Backend> {
        self.loader().map(|loader| &*loader.device)
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.kernels().is_some_and(|own| !own.is_emulated())
    }

    pub(crate) fn watched(&self, watcher: Arc<dyn Watcher>) -> Self {
        Self { loader: self.loader().map(|loader| loader.watched(watcher)), ..*self }
    }

    /// The bytes that a plan may count on.
    pub(crate) fn usable_memory(&self) -> Result<u64> {
        self.kernels()
            .map_or_else(|| Ok(device::available_host_memory().min(self.memory_limit)), |own| own.usable_memory())
    }

    /// The same device, on which all that is allocated through the result and its clones stays within `bytes`.
    ///
    /// A [`Commit`](crate::Commit) plans within the limit, and other work that does not fit is refused. On the CPU it
    /// bounds only a commitment's working memory. The buffers of the two devices do not mix.
    #[must_use]
    pub fn with_memory_limit(&self, bytes: u64) -> Self {
        Self { memory_limit: self.memory_limit.min(bytes), ..self.watched(Arc::new(Meter::new(bytes))) }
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
        Self::running(Box::new(Emulator::new(&CARDS[0], u64::MAX)), Modules::default())
    }

    /// Rust code on all cores.
    pub fn cpu() -> Self {
        Self { loader: None, memory_limit: u64::MAX }
    }

    /// The first GPU if it is usable, and otherwise the CPU.
    pub fn auto() -> Self {
        Self::cuda(0).unwrap_or_else(|_| Self::cpu())
    }

    /// What reports call it.
    pub fn name(&self) -> String {
        let cpu = || format!("{} CPU threads", rayon::current_num_threads());
        self.kernels().map_or_else(cpu, |device| device.name().to_owned())
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name())
    }
}
