//! A grid of chains, with its kernel and buffers on a GPU or the emulator.

use super::Chains;
use crate::device::{Kernel, Launch, Loader, RawBuffer, require_memory, upload_new};
use crate::error::Result;
use std::sync::Arc;

pub struct LoadedChains {
    chains: Chains,
    kernel: Arc<Kernel>,
    pairs: RawBuffer,
    pub results: RawBuffer,
}

impl LoadedChains {
    pub fn new(loader: &Loader, chains: Chains, pairs: &[u64]) -> Result<Self> {
        let device = &*loader.device;
        let bytes = 8 * (chains.results() * chains.form.field().words()) as u64;
        require_memory(device, bytes)?;
        let kernel = loader.kernel(chains.form.module_name(), chains.op.entry())?;
        let pairs = upload_new(device, bytemuck::cast_slice(pairs))?;
        Ok(Self { chains, kernel, pairs, results: device.allocate(bytes)? })
    }

    pub fn launch(&self) -> Launch<'_> {
        self.chains.launch().bind(&self.kernel, &[&self.pairs, &self.results])
    }
}
