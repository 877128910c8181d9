//! Runs a job's launches, either plainly or one at a time under a tool.

use super::variables::{Variables, download};
use super::{HostBuffer, Job, Role, Setup, words};
use crate::device::{Backend, Emulator, Kernel, Launch, RawBuffer, Targets, encode_tensor_maps};
use crate::emu::tensor_map;
use crate::emu::{Global, Grid};
use crate::error::{Error, Result};
use crate::ptx::Source;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// A job's kernels, loaded from one module. They share its variables.
pub struct Kernels {
    by_entry: Entries,
    variables: Arc<Variables>,
}

/// Kernels by the names of their entries.
type Entries = BTreeMap<String, Arc<Kernel>>;

/// Gets each of the job's entries from `load`.
fn entries(job: &Job, mut load: impl FnMut(&str) -> Result<Arc<Kernel>>) -> Result<Entries> {
    let names = BTreeSet::from_iter(job.launches.iter().map(|launch| &launch.entry));
    names.into_iter().map(|entry| Ok((entry.clone(), load(entry)?))).collect()
}

impl Kernels {
    /// Fills the job's symbols in the module that the kernels `by_entry` have just been loaded from.
    fn new(job: &Job, device: &(impl Backend + ?Sized), by_entry: Entries, targets: Targets) -> Result<Self> {
        let all = by_entry.values().next().map(|kernel| device.variables(kernel)).transpose()?.unwrap_or_default();
        let variables = Arc::new(Variables::fill(&*device.stream()?, all, &job.setup.symbols, targets)?);
        Ok(Self { by_entry, variables })
    }
}

/// A job on a device, with its kernels loaded and its buffers and symbols filled.
pub struct Runner<'a, B: ?Sized = dyn Backend> {
    job: &'a Job,
    device: &'a B,
    kernels: Kernels,
    /// The variables of the other modules that have been loaded for this job.
    other_variables: Mutex<Vec<Weak<Variables>>>,
    /// In the order of the job's buffers.
    pub buffers: Vec<RawBuffer>,
    tensor_maps: Vec<[u8; tensor_map::BYTES]>,
}

impl<'a, B: Backend + ?Sized> Runner<'a, B> {
    pub fn new(job: &'a Job, device: &'a B) -> Result<Self> {
        Self::with_module(job, device, &job.module)
    }

    /// Takes the kernels from `module`, in place of the job's own.
    pub fn with_module(job: &'a Job, device: &'a B, module: &Source) -> Result<Self> {
        let mut module = device.module(module)?;
        Self::with_kernels(job, device, |entry| module.kernel(entry).map(Arc::new))
    }

    /// Takes the kernel of each entry from `load`. They must all be from one module.
    pub fn with_kernels(job: &'a Job, device: &'a B, load: impl FnMut(&str) -> Result<Arc<Kernel>>) -> Result<Self> {
        let by_entry = entries(job, load)?;
        let allocate = |buffer: &HostBuffer| device.allocate(buffer.bytes.len() as u64);
        let buffers = job.buffers.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let tensor_maps = encode_tensor_maps(device, &job.setup.tensor_maps, |buffer| buffers[buffer].address())?;
        let targets = Targets { buffers: &Vec::from_iter(&buffers), tensor_maps: &tensor_maps };
        let kernels = Kernels::new(job, device, by_entry, targets)?;
        let runner = Self { job, device, kernels, other_variables: Mutex::default(), buffers, tensor_maps };
        runner.check_launches()?;
        runner.fill_buffers().map(|()| runner)
    }

    /// Refuses a job file before anything runs, if the device would refuse one of its launches.
    fn check_launches(&self) -> Result<()> {
        let (stream, launches) = (self.device.stream()?, self.launches());
        let mut placed = launches.iter().enumerate().take(self.job.setup.launch_places.len());
        placed.try_for_each(|(index, launch)| self.in_launch(index, stream.prepare(launch, 1).map(drop)))
    }

    /// Adds to an error the line of the job file that has the launch with this index.
    fn in_launch<T>(&self, index: usize, outcome: Result<T>) -> Result<T> {
        match (outcome, self.job.setup.launch_places.get(index)) {
            (Err(Error::Resource(message)), Some(place)) => Err(Error::Resource(format!("{place}: {message}"))),
            (outcome, _) => outcome,
        }
    }

    fn with_targets<'r, T>(&'r self, work: impl FnOnce(Targets<'r, '_>) -> T) -> T {
        work(Targets { buffers: &Vec::from_iter(&self.buffers), tensor_maps: &self.tensor_maps })
    }

    fn fill_buffers(&self) -> Result<()> {
        let stream = self.device.stream()?;
        for (buffer, host) in self.buffers.iter().zip(&self.job.buffers) {
            stream.upload(buffer, 0, &host.bytes)?;
        }
        self.with_targets(|targets| {
            let mut tables = self.job.setup.tables.iter();
            tables.try_for_each(|(buffer, table)| stream.upload(&self.buffers[*buffer], 0, &table.bytes(targets)))
        })
    }

    /// Loads the job's entries from another module, and fills its symbols.
    pub fn load(&self, module: &Source) -> Result<Kernels> {
        let mut module = self.device.module(module)?;
        let by_entry = entries(self.job, |entry| module.kernel(entry).map(Arc::new))?;
        let kernels = self.with_targets(|targets| Kernels::new(self.job, self.device, by_entry, targets))?;
        self.other_variables.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(&kernels.variables));
        Ok(kernels)
    }

    /// Gives the buffers, and the variables of every module that this runner has loaded, their first contents again.
    pub fn reset(&self) -> Result<()> {
        let (stream, others) = (self.device.stream()?, self.other_variables.lock());
        self.kernels.variables.restore(&*stream)?;
        for variables in others.unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade) {
            variables.restore(&*stream)?;
        }
        self.fill_buffers()
    }

    pub fn device(&self) -> &B {
        self.device
    }

    /// The kernels that the runner was made with.
    pub fn kernels(&self) -> &Kernels {
        &self.kernels
    }

    pub fn launches(&self) -> Vec<Launch<'_>> {
        self.launches_of(&self.kernels)
    }

    /// The job's launches over the same buffers, but of other kernels.
    pub fn launches_of<'k>(&'k self, kernels: &'k Kernels) -> Vec<Launch<'k>> {
        self.with_targets(|targets| {
            self.job.launches.iter().map(|launch| launch.bind_to(&kernels.by_entry[&launch.entry], targets)).collect()
        })
    }

    /// Runs every launch once, and returns the seconds that they took.
    pub fn run(&self) -> Result<f64> {
        let (stream, launches) = (self.device.stream()?, self.launches());
        // Each launch of a job file is waited for, so that a fault is reported for the right one.
        let together = if self.job.setup.launch_places.is_empty() { usize::MAX } else { 1 };
        launches.chunks(together).enumerate().map(|(index, some)| self.in_launch(index, stream.time_each(some))).sum()
    }

    /// The address and the role of each buffer.
    pub fn roles(&self) -> impl Iterator<Item = (u64, Role)> {
        self.buffers.iter().zip(&self.job.buffers).map(|(buffer, host)| (buffer.address(), host.role))
    }

    /// The buffers whose role passes `wanted`, in order.
    pub fn buffers_with(&self, wanted: fn(Role) -> bool) -> impl Iterator<Item = &RawBuffer> {
        self.buffers.iter().zip(&self.job.buffers).filter(move |(_, host)| wanted(host.role)).map(|(buffer, _)| buffer)
    }

    /// Downloads each output buffer, in order, and then each variable that the job saves.
    pub fn outputs(&self) -> impl Iterator<Item = Result<Vec<u8>>> {
        self.outputs_of(&self.kernels)
    }

    /// Downloads each output buffer, in order, and then each variable of `kernels` that the job saves.
    pub fn outputs_of<'k>(&'k self, kernels: &'k Kernels) -> impl Iterator<Item = Result<Vec<u8>>> {
        let variables = self.job.setup.saved_variables.iter().map(|name| kernels.variables.named(name));
        let memories = self.buffers_with(Role::is_output).map(Ok).chain(variables);
        memories.map(|memory| download(&*self.device.stream()?, memory?))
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
        // A buffer that is a whole argument on the command line goes by the name of its parameter.
        let names = self.buffers.iter().map(RawBuffer::address).zip(self.job.setup.buffer_names.iter().cloned());
        let names = names.filter(|(_, name)| name.parse::<usize>().is_err());
        let names: BTreeMap<_, _> = names.map(|(address, name)| (address, Setup::label(&name))).collect();
        self.launches().into_iter().map(move |launch| {
            let (mut grid, global) = self.device.grid_of(&launch)?;
            grid.buffer_names = names.clone();
            Ok((grid, global))
        })
    }

    /// Runs the launches before launch `number`, counted from 1, and returns that one unstarted.
    pub fn run_until(&self, number: usize) -> Result<(Grid, Global)> {
        self.job.launch(number)?;
        let mut grids = self.grids();
        for (index, earlier) in grids.by_ref().take(number - 1).enumerate() {
            let (grid, global) = earlier?;
            self.in_launch(index, grid.run(&global).map_err(Error::from))?;
        }
        grids.next().expect("the job has this launch")
    }
}
