//! The public handle to a GPU, the emulator or the CPU.

use crate::device::{self, Emulator, Loader, Meter, Modules, Watcher};
use crate::emu::CARDS;
use crate::error::{Error, Result};
use std::sync::Arc;

/// Where operations run: a GPU, the emulator, or the CPU. All three give the same results.
///
/// Clones are cheap and refer to the same device, which may be used from several threads.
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

    /// The back end that runs its kernels. The CPU has none.
    pub(crate) fn kernels(&self) -> Option<&dyn device::Backend> {
        self.loader().map(|loader| &*loader.device)
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.kernels().is_some_and(|backend| !backend.is_emulated())
    }

    pub(crate) fn watched(&self, watcher: Arc<dyn Watcher>) -> Self {
        Self { loader: self.loader().map(|loader| loader.watched(watcher)), ..*self }
    }

    /// The bytes that can be allocated on it.
    pub(crate) fn usable_memory(&self) -> Result<u64> {
        let on_host = || Ok(device::available_host_memory().min(self.memory_limit));
        self.kernels().map_or_else(on_host, |backend| backend.usable_memory())
    }

    /// Fails unless `bytes` more fit on it. The emulator keeps its memory on the host, so there they must fit both the
    /// emulated card and the host.
    pub(crate) fn require_memory(&self, bytes: u64) -> Result<()> {
        self.kernels().map_or(Ok(()), |backend| device::require_memory(backend, bytes))?;
        if self.is_gpu() { Ok(()) } else { device::reserve_host_memory(bytes) }
    }

    /// Returns a handle to this device that may allocate at most `bytes`, together with its clones.
    ///
    /// A [`Commit`](crate::Commit) adapts to the limit, and other work that does not fit is refused. On the CPU the
    /// limit applies only to a commitment's working memory. A plan of one handle cannot use a buffer of the other.
    #[must_use]
    pub fn with_memory_limit(&self, bytes: u64) -> Self {
        Self { memory_limit: self.memory_limit.min(bytes), ..self.watched(Arc::new(Meter::new(bytes))) }
    }

    /// Opens the GPU with the number `id`, counted from 0.
    ///
    /// # Errors
    ///
    /// If there is no such GPU, if it or its driver is too old, or if it gives a wrong answer in a short test of its
    /// carry arithmetic, which runs when a process first opens it.
    pub fn cuda(id: u32) -> Result<Self, Error> {
        Ok(Self::running(device::open_gpu(id, u64::MAX)?, Modules::default()))
    }

    /// Makes an emulated H100, which runs the kernels' PTX on all of the host's cores. It is for checking, and is slow.
    pub fn emulator() -> Self {
        Self::running(Box::new(Emulator::new(&CARDS[0], u64::MAX).unordered(true)), Modules::default())
    }

    /// The host's CPU, which runs optimised Rust code on all cores.
    pub fn cpu() -> Self {
        Self { loader: None, memory_limit: u64::MAX }
    }

    /// Opens the first GPU if it is usable, and otherwise returns the CPU.
    pub fn auto() -> Self {
        Self::cuda(0).unwrap_or_else(|_| Self::cpu())
    }

    /// The device's name, such as `NVIDIA H100 80GB HBM3` or `16 CPU threads`.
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
