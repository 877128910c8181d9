//! A job on a device.

use super::Chains;
use crate::device::{Kernel, Launch, Loader, RawBuffer, require_memory, upload_new};
use crate::error::Result;
use std::sync::Arc;

pub struct LoadedChains {
    job: Chains,
    kernel: Arc<Kernel>,
    pairs: RawBuffer,
    pub results: RawBuffer,
}

impl LoadedChains {
    pub fn new(loader: &Loader, job: Chains, pairs: &[u64]) -> Result<Self> {
        let (device, bytes) = (&*loader.device, 8 * (job.results() * job.form.field().words()) as u64);
        require_memory(device, bytes)?;
        let kernel = loader.kernel(job.form.module_name(), job.op.entry())?;
        Ok(Self {
            job,
            kernel,
            pairs: upload_new(device, bytemuck::cast_slice(pairs))?,
            results: device.allocate(bytes)?,
        })
    }

    pub fn launch(&self) -> Launch<'_> {
        self.job.launch().bind(&self.kernel, &[&self.pairs, &self.results])
    }
}
