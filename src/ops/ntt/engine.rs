//! What the plans of NTTs and of extensions have in common: a job on a device, and the memory that it keeps.

use crate::device::Storage;
use crate::device::{self, require_memory, reserve_host_memory};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::{Kind, LoadedSchedule, Schedule, TransformSpec, Tuning, cpu};
use crate::{Buffer, Device};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// An NTT's slices go to the device about so many words at a time.
const STAGED_WORDS: u64 = 1 << 25;

/// The bytes of a device's memory that a plan takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Taken when it is made.
    pub tables: u64,
    /// Likewise.
    pub scratch: u64,
    /// Taken when it is first run on slices, and kept.
    pub staging: u64,
}

impl Memory {
    /// All three.
    pub fn total(&self) -> u64 {
        self.tables + self.scratch + self.staging
    }

    pub(crate) fn of(job: &TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let Some(device) = device.kernels() else {
            return Ok(Self {
                tables: cpu::CpuTransform::table_bytes(job),
                scratch: cpu::CpuTransform::scratch_bytes(job),
                staging: 0,
            });
        };
        let (program, staging) =
            (Schedule::new(job, device.limits(), tuning)?, 8 * staged_words(job).iter().sum::<u64>());
        Ok(Self { tables: program.table_bytes(), scratch: program.scratch_bytes(), staging })
    }
}

/// For the input, and for an extension's output.
fn staged_words(job: &TransformSpec) -> Vec<u64> {
    match job.kind {
        Kind::Ntt { .. } => vec![(STAGED_WORDS >> job.log_n).clamp(1, job.columns) << job.log_n],
        Kind::Lde { .. } => job.words(job.columns).into(),
    }
}

struct OnDevice {
    device: Arc<dyn device::Backend>,
    plan: LoadedSchedule,
    staging: Vec<device::RawBuffer>,
    has_faulted: bool,
}

impl OnDevice {
    /// Hands `work` the plan, a stream and the staging buffers.
    fn run(
        &mut self,
        work: impl FnOnce(&LoadedSchedule, &dyn device::Stream, &[device::RawBuffer]) -> Result<f64>,
    ) -> Result<f64> {
        let stream = self.device.stream()?;
        if std::mem::replace(&mut self.has_faulted, true) {
            self.plan.recover(&*stream)?;
        }
        work(&self.plan, &*stream, &self.staging).inspect(|_| self.has_faulted = false)
    }

    fn run_on_slices(&mut self, job: &TransformSpec, input: &[u64], output: &mut [u64]) -> Result<f64> {
        if self.staging.is_empty() {
            let words = staged_words(job);
            require_memory(&*self.device, 8 * words.iter().sum::<u64>())?;
            self.staging = words.iter().map(|words| self.device.allocate(8 * words)).collect::<Result<_>>()?;
        }
        self.run(|plan, stream, staging| {
            let buffers @ [from, to] = [&staging[0], &staging[staging.len() - 1]];
            let piece = |output: &mut [u64]| {
                stream.upload(from, 0, bytemuck::cast_slice(if input.is_empty() { output } else { input }))?;
                let columns = output.len() as u64 / job.words(1)[1];
                let seconds = plan.run(stream, buffers, columns, Mode::Full)?;
                stream.download(to, 0, bytemuck::cast_slice_mut(output)).map(|()| seconds)
            };
            output.chunks_mut(to.bytes() as usize / 8).map(piece).sum()
        })
    }

    fn own<'a>(&self, buffer: &'a Buffer) -> Result<&'a device::RawBuffer> {
        match &buffer.storage {
            Storage::Device(device, memory) if Arc::ptr_eq(device, &self.device) => Ok(memory),
            _ => Err(foreign_buffer()),
        }
    }
}

fn foreign_buffer() -> Error {
    Error::Input("the buffer comes from another `Device` than the plan".into())
}

enum Executor {
    /// With its scratch memory.
    Cpu(cpu::CpuTransform, Mutex<Vec<u64>>),
    Device(Mutex<OnDevice>),
}

/// The CPU and the emulator work through rayon, whose threads take up other tasks while they wait. Such a task may be
/// another run of the same plan, so there a run never waits for a lock: it takes memory of its own.
pub struct Engine {
    pub job: TransformSpec,
    device: Device,
    tuning: Tuning,
    executor: Executor,
}

impl Engine {
    /// Like [`Self::new`], but first checks that the tables and the scratch memory fit on the device.
    pub fn checked(job: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let Memory { tables, scratch, .. } = Memory::of(&job, device, tuning)?;
        match device.kernels() {
            Some(backend) => require_memory(backend, tables + scratch)?,
            None => reserve_host_memory(tables + scratch)?,
        }
        Self::new(job, device, tuning)
    }

    /// Builds the tables and allocates the scratch memory. [`Memory::of`] gives their sizes beforehand.
    pub fn new(job: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let executor = match device.loader().map(|loader| &loader.device) {
            None => {
                let scratch = cpu::CpuTransform::scratch_bytes(&job);
                Executor::Cpu(cpu::CpuTransform::new(job), vec![0; scratch as usize / 8].into())
            }
            Some(own) => {
                let plan =
                    LoadedSchedule::new(&**own, device.pass_kernel()?, Schedule::new(&job, own.limits(), tuning)?)?;
                Executor::Device(OnDevice { device: own.clone(), plan, staging: Vec::new(), has_faulted: false }.into())
            }
        };
        Ok(Self { job, device: device.clone(), tuning, executor })
    }

    fn on_cpu(&self, plan: &cpu::CpuTransform, scratch: &Mutex<Vec<u64>>, input: &[u64], output: &mut [u64]) -> f64 {
        let (start, spare) = (Instant::now(), || vec![0; cpu::CpuTransform::scratch_bytes(&self.job) as usize / 8]);
        match scratch.try_lock() {
            Ok(mut scratch) => plan.run(input, output, &mut scratch),
            Err(_) => plan.run(input, output, &mut spare()),
        }
        start.elapsed().as_secs_f64()
    }

    fn on_device(&self, state: &Mutex<OnDevice>, work: impl FnOnce(&mut OnDevice) -> Result<f64>) -> Result<f64> {
        if let Ok(mut state) = state.try_lock() {
            work(&mut state)
        } else if !self.device.is_gpu()
            && rayon::current_thread_index().is_some()
            && let Executor::Device(spare) = Self::checked(self.job, &self.device, self.tuning)?.executor
        {
            work(&mut spare.into_inner().unwrap_or_else(PoisonError::into_inner))
        } else {
            work(&mut state.lock().unwrap_or_else(PoisonError::into_inner))
        }
    }

    /// Works on `output`, from `input` if it is an extension. The lengths have been checked.
    pub fn run(&self, input: &[u64], output: &mut [u64]) -> Result<f64> {
        match &self.executor {
            Executor::Cpu(plan, scratch) => Ok(self.on_cpu(plan, scratch, input, output)),
            Executor::Device(state) => self.on_device(state, |on| on.run_on_slices(&self.job, input, output)),
        }
    }

    /// Transforms the first `columns` columns of `data` in place. The engine must be an NTT's.
    ///
    /// On a GPU or the emulator the launches are queued on `stream`, and this does not wait for them. They share the
    /// engine's work counter and scratch memory, so use one stream at a time. The CPU has no stream, and works at once.
    pub fn queue(&self, stream: Option<&dyn device::Stream>, data: &mut Buffer, columns: u64) -> Result<()> {
        match &self.executor {
            Executor::Cpu(..) => self.run(&[], &mut data.words_mut()[..(columns << self.job.log_n) as usize]).map(drop),
            Executor::Device(state) => {
                let state = state.lock().unwrap_or_else(PoisonError::into_inner);
                state.plan.queue(stream.expect("a device has a stream"), [data.memory(); 2], columns, Mode::Full)
            }
        }
    }

    /// The same on buffers.
    pub fn run_on(&self, input: Option<&Buffer>, output: &mut Buffer) -> Result<f64> {
        let columns = output.len() as u64 / self.job.words(1)[1];
        match (&self.executor, input.map(|input| &input.storage), &mut output.storage) {
            (Executor::Cpu(..), None, Storage::Host(data)) => self.run(&[], data),
            (Executor::Cpu(..), Some(Storage::Host(from)), Storage::Host(to)) => self.run(from, to),
            (Executor::Cpu(..), ..) => Err(foreign_buffer()),
            (Executor::Device(state), ..) => self.on_device(state, |on| {
                let buffers = [on.own(input.unwrap_or(output))?, on.own(output)?];
                on.run(|plan, stream, _| plan.run(stream, buffers, columns, Mode::Full))
            }),
        }
    }
}

impl Device {
    /// The kernel of all transforms.
    pub(crate) fn pass_kernel(&self) -> Result<Arc<device::Kernel>> {
        let loader = self.loader().expect("the CPU runs no kernel");
        loader.kernel(super::module_name(loader.device.limits()), super::ENTRY)
    }
}
