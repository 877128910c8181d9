//! Runs an NTT or an LDE on any back end. [`NttPlan`](super::NttPlan) and [`LdePlan`](super::LdePlan) are thin wrappers
//! around an [`Engine`], and commitments use one directly.

use super::cpu::CpuTransform;
use super::memory::staged_words;
use super::{LoadedSchedule, Memory, Schedule, TransformSpec, Tuning};
use crate::device::{Backend, Kernel, RawBuffer, Storage, Stream, require_memory, reserve_host_memory};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::{Buffer, Device};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

/// What an engine keeps on a GPU or the emulator. Only one run can use it at a time.
struct DeviceState {
    backend: Arc<dyn Backend>,
    schedule: LoadedSchedule,
    /// Empty until the first run on slices.
    staging: Vec<RawBuffer>,
    /// Whether the last run failed, which may have left the work counter above zero.
    has_faulted: bool,
}

impl DeviceState {
    /// Calls `work` with a stream, after resetting the work counter if the last run failed.
    fn run(&mut self, work: impl FnOnce(&Self, &dyn Stream) -> Result<f64>) -> Result<f64> {
        let stream = self.backend.stream()?;
        if std::mem::replace(&mut self.has_faulted, true) {
            self.schedule.recover(&*stream)?;
        }
        work(self, &*stream).inspect(|_| self.has_faulted = false)
    }

    /// Uploads, transforms and downloads the data, in pieces as long as the staging buffer. An LDE is always one piece.
    fn run_on_slices(&mut self, spec: &TransformSpec, input: &[u64], output: &mut [u64]) -> Result<f64> {
        if self.staging.is_empty() {
            let words = staged_words(spec);
            require_memory(&*self.backend, 8 * words.iter().sum::<u64>())?;
            self.staging = words.iter().map(|words| self.backend.allocate(8 * words)).collect::<Result<_>>()?;
        }
        self.run(|Self { schedule, staging, .. }, stream| {
            let buffers @ [from, to] = [&staging[0], &staging[staging.len() - 1]];
            let run_piece = |output: &mut [u64]| {
                stream.upload(from, 0, bytemuck::cast_slice(if input.is_empty() { output } else { input }))?;
                let columns = output.len() as u64 / spec.words(1)[1];
                let seconds = schedule.run(stream, buffers, columns, Mode::Full)?;
                stream.download(to, 0, bytemuck::cast_slice_mut(output)).map(|()| seconds)
            };
            output.chunks_mut(to.bytes() as usize / 8).map(run_piece).sum()
        })
    }
}

enum Executor {
    /// The CPU code and its scratch memory.
    Cpu(CpuTransform, Mutex<Vec<u64>>),
    Device(Mutex<DeviceState>),
}

/// A transform that is ready to run on one device, with its tables and scratch memory.
///
/// Runs from several threads need the same scratch memory. On a GPU they take turns, under a lock. The CPU code and
/// the emulator use rayon, whose threads pick up other tasks while they wait. Such a task may be another run of this
/// engine, which would deadlock if it waited for the lock. So on those back ends a run that finds the lock taken may
/// allocate temporary memory instead.
pub struct Engine {
    pub spec: TransformSpec,
    device: Device,
    tuning: Tuning,
    executor: Executor,
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} on {:?}", self.spec, self.device)
    }
}

impl Engine {
    /// Builds the tables and allocates the scratch memory. [`Memory::of`] gives their sizes beforehand.
    pub fn new(spec: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let executor = if let Some(backend) = device.loader().map(|loader| loader.device.clone()) {
            let schedule = Schedule::new(&spec, backend.limits(), tuning)?;
            let schedule = LoadedSchedule::new(&*backend, device.pass_kernel()?, schedule)?;
            Executor::Device(DeviceState { backend, schedule, staging: Vec::new(), has_faulted: false }.into())
        } else {
            Executor::Cpu(CpuTransform::new(spec), CpuTransform::scratch(&spec).into())
        };
        Ok(Self { spec, device: device.clone(), tuning, executor })
    }

    /// Checks that the tables and the scratch memory fit on the device, and then calls [`Self::new`].
    pub fn checked(spec: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let bytes = Memory::of(&spec, device, tuning).map(|memory| memory.tables + memory.scratch)?;
        device.kernels().map_or_else(|| reserve_host_memory(bytes), |backend| require_memory(backend, bytes))?;
        Self::new(spec, device, tuning)
    }

    /// Calls `work` on `state` under its lock, or on a temporary state if waiting for the lock could deadlock.
    fn lock(&self, state: &Mutex<DeviceState>, work: impl FnOnce(&mut DeviceState) -> Result<f64>) -> Result<f64> {
        if let Ok(mut state) = state.try_lock() {
            work(&mut state)
        } else if !self.device.is_gpu()
            && rayon::current_thread_index().is_some()
            && let Executor::Device(spare) = Self::checked(self.spec, &self.device, self.tuning)?.executor
        {
            work(&mut spare.into_inner().unwrap_or_else(PoisonError::into_inner))
        } else {
            work(&mut state.lock().unwrap_or_else(PoisonError::into_inner))
        }
    }

    /// Runs on slices, and returns the seconds that the transform took. An NTT works in place on `output`, and its
    /// `input` is empty. The caller has checked the lengths.
    pub fn run(&self, input: &[u64], output: &mut [u64]) -> Result<f64> {
        match &self.executor {
            Executor::Cpu(transform, scratch) => {
                let start = Instant::now();
                match scratch.try_lock() {
                    Ok(mut scratch) => transform.run(input, output, &mut scratch),
                    Err(_) => transform.run(input, output, &mut CpuTransform::scratch(&self.spec)),
                }
                Ok(start.elapsed().as_secs_f64())
            }
            Executor::Device(state) => self.lock(state, |state| state.run_on_slices(&self.spec, input, output)),
        }
    }

    /// Runs on buffers of the engine's device, waits, and returns the seconds that the transform took. An NTT works in
    /// place on `output`, and has no `input`. The caller has checked the lengths.
    pub fn run_on(&self, input: Option<&Buffer>, output: &mut Buffer) -> Result<f64> {
        let is_on_this_device = |buffer: &Buffer| match (&buffer.storage, self.device.loader()) {
            (Storage::Device(backend, _), Some(loader)) => Arc::ptr_eq(backend, &loader.device),
            (storage, loader) => matches!((storage, loader), (Storage::Host(_), None)),
        };
        if !(input.is_none_or(is_on_this_device) && is_on_this_device(output)) {
            return Err(Error::Input("the buffer comes from another `Device` than the plan".into()));
        }
        let Executor::Device(state) = &self.executor else {
            return self.run(input.map_or(&[], Buffer::words), output.words_mut());
        };
        let buffers = [input.unwrap_or(output).memory(), output.memory()];
        let columns = output.len() as u64 / self.spec.words(1)[1];
        self.lock(state, |state| state.run(|state, stream| state.schedule.run(stream, buffers, columns, Mode::Full)))
    }

    /// Transforms the first `columns` columns of `data` in place. The engine's transform must be an NTT.
    ///
    /// On a GPU or the emulator the launches are queued on `stream`, and this does not wait for them. They share the
    /// engine's work counter and scratch memory, so use one stream at a time. The CPU has no stream, and works at once.
    pub fn queue(&self, stream: Option<&dyn Stream>, data: &mut Buffer, columns: u64) -> Result<()> {
        let Executor::Device(state) = &self.executor else {
            return self.run(&[], &mut data.words_mut()[..(columns << self.spec.log_n) as usize]).map(drop);
        };
        let state = state.lock().unwrap_or_else(PoisonError::into_inner);
        state.schedule.queue(stream.expect("a device has a stream"), [data.memory(); 2], columns, Mode::Full)
    }
}

impl Device {
    /// The pass kernel, which runs every NTT and LDE. It is loaded on first use. The device must not be the CPU.
    pub(crate) fn pass_kernel(&self) -> Result<Arc<Kernel>> {
        let loader = self.loader().expect("the CPU runs no kernel");
        loader.kernel(super::module_name(loader.device.limits()), super::ENTRY)
    }
}
