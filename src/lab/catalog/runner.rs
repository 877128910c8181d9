//! Runs a job's launches, either plainly or one at a time under a tool.

use super::{HostBuffer, Job, Role, words};
use crate::device::{Backend, Emulator, Kernel, Launch, RawBuffer};
use crate::emu::{Global, Grid};
use crate::error::Result;
use crate::ptx::Source;
use std::collections::{BTreeMap, BTreeSet};

/// Loaded kernels, by the name of their entry.
pub type Kernels = BTreeMap<String, Kernel>;

/// A job on a device, with its kernels loaded and its buffers filled.
pub struct Runner<'a, B: ?Sized = dyn Backend + 'a> {
    job: &'a Job,
    device: &'a B,
    kernels: Kernels,
    /// In the order of the job's buffers.
    pub buffers: Vec<RawBuffer>,
}

impl<'a, B: Backend + ?Sized> Runner<'a, B> {
    pub fn new(job: &'a Job, device: &'a B) -> Result<Self> {
        Self::with_module(job, device, &job.module)
    }

    /// Takes the kernels from `module`, in place of the job's own.
    pub fn with_module(job: &'a Job, device: &'a B, module: &Source) -> Result<Self> {
        let mut runner = Self { job, device, kernels: Kernels::new(), buffers: Vec::new() };
        runner.kernels = runner.load(module)?;
        let allocate = |buffer: &HostBuffer| device.allocate(buffer.bytes.len() as u64);
        runner.buffers = job.buffers.iter().map(allocate).collect::<Result<_>>()?;
        runner.reset().map(|()| runner)
    }

    /// Loads the job's entries from `module`.
    pub fn load(&self, module: &Source) -> Result<Kernels> {
        let entries: BTreeSet<_> = self.job.launches.iter().map(|launch| &launch.entry).collect();
        entries.into_iter().map(|entry| Ok((entry.clone(), self.device.load(module, entry)?))).collect()
    }

    /// Gives the buffers their first contents again.
    pub fn reset(&self) -> Result<()> {
        let stream = self.device.stream()?;
        self.buffers.iter().zip(&self.job.buffers).try_for_each(|(buffer, host)| stream.upload(buffer, 0, &host.bytes))
    }

    pub fn launches(&self) -> Vec<Launch<'_>> {
        self.launches_of(&self.kernels)
    }

    /// The job's launches over the same buffers, but of other kernels.
    pub fn launches_of<'k>(&'k self, kernels: &'k Kernels) -> Vec<Launch<'k>> {
        let buffers = Vec::from_iter(&self.buffers);
        self.job.launches.iter().map(|launch| launch.bind(&kernels[&launch.entry], &buffers)).collect()
    }

    /// Runs every launch once, and returns the seconds that they took.
    pub fn run(&self) -> Result<f64> {
        self.device.stream()?.time_each(&self.launches())
    }

    /// The address and the role of each buffer.
    pub fn roles(&self) -> impl Iterator<Item = (u64, Role)> {
        self.buffers.iter().zip(&self.job.buffers).map(|(buffer, host)| (buffer.address(), host.role))
    }

    /// The buffers whose role passes `wanted`, in order.
    pub fn buffers_with(&self, wanted: fn(Role) -> bool) -> impl Iterator<Item = &RawBuffer> {
        self.buffers.iter().zip(&self.job.buffers).filter(move |(_, host)| wanted(host.role)).map(|(buffer, _)| buffer)
    }

    /// Downloads each output buffer, in order.
    pub fn outputs(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.buffers_with(Role::is_output).map(|buffer| {
            let mut bytes = vec![0; buffer.bytes() as usize];
            self.device.stream()?.download(buffer, 0, &mut bytes).map(|()| bytes)
        })
    }

    /// Downloads the first output buffer. The result is empty if the job has none.
    pub fn first_output(&self) -> Result<Vec<u64>> {
        Ok(words(&self.outputs().next().transpose()?.unwrap_or_default()))
    }
}

impl Runner<'_, Emulator> {
    /// Yields each launch with the memory that it works on. The caller runs one, under whatever tool it likes, before
    /// it asks for the next.
    pub fn grids(&self) -> impl Iterator<Item = Result<(Grid, Global)>> {
        self.launches().into_iter().map(|launch| self.device.grid_of(&launch))
    }

    /// Runs the launches before launch `number`, counted from 1, and returns that one unstarted.
    pub fn run_until(&self, number: usize) -> Result<(Grid, Global)> {
        self.job.launch(number)?;
        let mut grids = self.grids();
        for earlier in grids.by_ref().take(number - 1) {
            let (grid, global) = earlier?;
            grid.run(&global)?;
        }
        grids.next().expect("the job has this launch")
    }
}
