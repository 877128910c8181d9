//! The public handle to a GPU, the emulator or the CPU.

use super::backend::require_fit;
use super::pool::Pool;
use crate::device::{self, Call, Emulator, Loader, Meter, Modules, Watcher};
use crate::emu::CARDS;
use crate::error::{Error, Result};
use std::sync::{Arc, OnceLock};

/// What all the handles to a GPU or an emulator share.
pub(super) struct Shared {
    pub loader: Loader,
    pub pool: Pool,
    /// The most bytes that `pool` may keep. It is set by the first allocation.
    pub pool_limit: OnceLock<u64>,
    pub pinned_pool: Pool,
}

/// Where operations run: a GPU, the emulator, or the CPU. All three give the same results.
///
/// Clones are cheap and refer to the same device, which may be used from several threads. No call and no drop changes
/// the calling thread's current CUDA context.
#[derive(Clone)]
pub struct Device {
    /// `None` for the CPU.
    pub(super) shared: Option<Arc<Shared>>,
    pub(super) watchers: Arc<[Arc<dyn Watcher>]>,
    /// The first of the watchers, which every handle to the device has.
    pub(crate) meter: Arc<Meter>,
    fallback_reason: Option<Arc<Error>>,
}

impl Device {
    pub(crate) fn running(device: Box<dyn device::Backend>, modules: Modules) -> Self {
        let (pool, pool_limit, pinned_pool) = Default::default();
        let shared = Shared { loader: Loader::new(device.into(), modules), pool, pool_limit, pinned_pool };
        Self { shared: Some(shared.into()), ..Self::cpu() }
    }

    /// The cache that loads its kernels. The CPU has none.
    pub(crate) fn loader(&self) -> Option<&Loader> {
        self.shared.as_ref().map(|shared| &shared.loader)
    }

    /// The back end that runs its kernels. The CPU has none.
    pub(crate) fn kernels(&self) -> Option<&dyn device::Backend> {
        self.loader().map(|loader| &*loader.device)
    }

    /// Loads kernels now, if the device runs any, so that the driver does not compile them during later, timed work.
    pub(crate) fn load<T>(&self, kernels: impl FnOnce(&Loader) -> Result<T>) -> Result<()> {
        self.loader().map(kernels).transpose().map(drop)
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.kernels().is_some_and(|backend| !backend.is_emulated())
    }

    pub(crate) fn is_emulated(&self) -> bool {
        self.kernels().is_some_and(|backend| backend.is_emulated())
    }

    /// Whether both are handles to one device, and so can use each other's buffers.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.shared.as_ref().map(Arc::as_ptr) == other.shared.as_ref().map(Arc::as_ptr)
    }

    /// A handle to the same device, whose calls `watcher` sees too.
    pub(crate) fn watched(&self, watcher: Arc<dyn Watcher>) -> Self {
        Self { watchers: self.watchers.iter().cloned().chain([watcher]).collect(), ..self.clone() }
    }

    pub(super) fn allow(&self, call: Call) -> Result<()> {
        self.watchers.iter().rev().try_for_each(|watcher| watcher.allow(call))
    }

    /// The bytes that this handle's memory limits still allow.
    pub(super) fn room(&self) -> u64 {
        self.watchers.iter().map(|watcher| watcher.room()).fold(u64::MAX, u64::min)
    }

    /// The bytes that `measure` finds free, with those that the pool would give up, and within this handle's limits.
    fn memory(&self, measure: fn(&dyn device::Backend) -> Result<u64>) -> Result<u64> {
        let free = match &self.shared {
            Some(shared) => measure(&*shared.loader.device)? + shared.pool.bytes(),
            None => device::available_host_memory(),
        };
        Ok(free.min(self.room()))
    }

    /// The bytes that no buffer takes.
    pub(crate) fn free_memory(&self) -> Result<u64> {
        self.memory(|backend| backend.free_memory())
    }

    /// The bytes that can really be allocated in many pieces.
    pub(crate) fn usable_memory(&self) -> Result<u64> {
        self.memory(|backend| backend.usable_memory())
    }

    /// Fails unless `bytes` more fit on it. The emulator keeps its memory on the host, so there they must fit both the
    /// emulated card and the host.
    pub(crate) fn require_memory(&self, bytes: u64) -> Result<()> {
        self.kernels().map_or(Ok(()), |backend| require_fit(backend.name(), bytes, self.free_memory()?))?;
        if self.is_gpu() { Ok(()) } else { device::reserve_host_memory(bytes) }
    }

    /// Returns a handle to this device that may allocate at most `bytes`, together with its clones.
    ///
    /// A [`Commit`](crate::Commit) adapts to the limit, and other work that does not fit is refused. On the CPU the
    /// limit applies only to a commitment's working memory.
    #[must_use]
    pub fn with_memory_limit(&self, bytes: u64) -> Self {
        self.watched(Arc::new(Meter::new(bytes)))
    }

    /// Gives back the memory that the device keeps for reuse, after waiting for any queued work that uses it.
    ///
    /// The memory of dropped buffers is kept, up to an eighth of the card's, and so are up to 256 MiB of pinned host
    /// memory. The device frees it when it runs short itself, so call this only before other code needs the room.
    pub fn release_memory(&self) {
        for pool in self.shared.iter().flat_map(|shared| [&shared.pool, &shared.pinned_pool]) {
            pool.shrink_to(0);
        }
    }

    /// Opens the GPU with the number `id`, counted from 0, in its primary CUDA context.
    ///
    /// # Errors
    ///
    /// If there is no such GPU, if it or its driver is too old, or if it gives a wrong answer in a short test of its
    /// carry arithmetic, which runs when a process first opens it. [`Error::kind`] tells the causes apart.
    pub fn cuda(id: u32) -> Result<Self, Error> {
        Ok(Self::running(device::open_gpu(id, u64::MAX)?, Modules::default()))
    }

    /// Makes an emulated H100, which runs the kernels' PTX on all of the host's cores. It is for checking, and is slow.
    pub fn emulator() -> Self {
        Self::running(Box::new(Emulator::new(&CARDS[0], u64::MAX).unordered(true)), Modules::default())
    }

    /// The host's CPU, which runs optimised Rust code on all cores.
    pub fn cpu() -> Self {
        let meter = Arc::new(Meter::new(u64::MAX));
        Self { shared: None, watchers: Arc::new([meter.clone() as _]), meter, fallback_reason: None }
    }

    /// Opens the first GPU if it is usable, and otherwise returns the CPU. [`Self::fallback_reason`] then says why.
    pub fn auto() -> Self {
        Self::cuda(0).unwrap_or_else(|reason| Self { fallback_reason: Some(reason.into()), ..Self::cpu() })
    }

    /// Why [`Self::auto`] chose the CPU. This is `None` for any other device.
    ///
    /// ```
    /// let device = goldilocks_ptx::Device::auto();
    /// if let Some(reason) = device.fallback_reason() {
    ///     eprintln!("proving on the CPU ({:?}): {reason}", reason.kind());
    /// }
    /// ```
    pub fn fallback_reason(&self) -> Option<&Error> {
        self.fallback_reason.as_deref()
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
