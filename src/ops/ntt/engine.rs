//! Runs an NTT or an LDE on any device. [`NttPlan`](super::NttPlan) and [`LdePlan`](super::LdePlan) are thin wrappers
//! around an [`Engine`], and commitments use one directly.

use super::cpu::CpuTransform;
use super::memory::lanes;
use super::{KernelChoice, Memory, Schedule, TransformSpec, Tuning};
use crate::device::{Argument, Kernel, Loader, Queue, Slice, SliceMut, locked};
use crate::error::Result;
use crate::ops::Mode;
use crate::{Buffer, Device};
use std::sync::{Arc, Mutex};

enum Method {
    Cpu(CpuTransform),
    Passes(Schedule, Arc<Kernel>),
}

/// The memory that a run writes besides its output. Queues make the runs that share it take turns.
struct Workspace {
    /// The kernel's tables, which start with its counters.
    tables: Buffer,
    scratch: Buffer,
    /// Whether the last run failed. A launch that faults may stop before the counters have wrapped back to zero.
    has_faulted: bool,
}

impl Method {
    /// The kernel's tables, or `None` if the fused kernel cannot have them.
    fn tables(&self) -> Option<Vec<u64>> {
        if let Self::Passes(schedule, _) = self { schedule.tables() } else { Some(Vec::new()) }
    }

    fn workspace(&self, spec: &TransformSpec, device: &Device, tables: &[u64]) -> Result<Workspace> {
        let scratch_bytes = match self {
            Self::Cpu(_) => CpuTransform::scratch_bytes(spec),
            Self::Passes(schedule, _) => schedule.scratch_bytes(),
        };
        let scratch = device.allocate(scratch_bytes as usize / 8)?;
        Ok(Workspace { tables: device.start_upload(tables)?, scratch, has_faulted: false })
    }
}

/// A transform that is ready to run on one device, with its tables and scratch memory.
///
/// The workspace is locked while a run is enqueued. The CPU and the emulator do the run meanwhile, with rayon, whose
/// threads pick up other tasks while they wait. Such a task may be another run of this engine, which would deadlock if
/// it waited for the lock. So there a run that finds the lock taken may allocate a temporary workspace instead.
pub struct Engine {
    pub spec: TransformSpec,
    device: Device,
    method: Method,
    workspace: Mutex<Workspace>,
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} on {:?}", self.spec, self.device)
    }
}

impl Engine {
    /// Builds the tables and allocates the scratch memory. [`Memory::of`] gives their sizes beforehand.
    pub(super) fn with_tuning(spec: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let method = match device.loader() {
            None => Method::Cpu(CpuTransform::new(spec)),
            Some(loader) => {
                let schedule = Schedule::new(&spec, loader.device.limits(), tuning)?;
                let (module, entry) = schedule.kernel(Mode::Full);
                Method::Passes(schedule, loader.kernel(module, entry)?)
            }
        };
        // For a few cosets, the fused kernel lacks a factor.
        let Some(tables) = method.tables() else {
            return Self::with_tuning(spec, device, Tuning { kernel: KernelChoice::General, ..tuning });
        };
        Ok(Self { spec, device: device.clone(), workspace: method.workspace(&spec, device, &tables)?.into(), method })
    }

    /// Checks that the tables and the scratch memory fit on the device, and then calls [`Self::new`].
    pub fn checked(spec: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        Memory::of(&spec, device, tuning).and_then(|memory| device.require_memory(memory.tables + memory.scratch))?;
        Self::new(spec, device, tuning)
    }

    /// Its launches. The CPU has none.
    pub fn schedule(&self) -> Option<&Schedule> {
        if let Method::Passes(schedule, _) = &self.method { Some(schedule) } else { None }
    }

    /// Enqueues the transform of as many columns as `output` has. An NTT works in place there, and its `input` is
    /// empty. The caller has checked the lengths. The CPU ignores `mode`.
    pub fn enqueue(&self, queue: &Queue, data: (Slice, SliceMut), mode: Mode) -> Result<()> {
        queue.require(&self.device, "the plan")?;
        queue.aligned(data, |input, output| {
            let run = |workspace: &mut Workspace| self.enqueue_in(workspace, queue, (input, output), mode);
            match self.workspace.try_lock() {
                Ok(mut workspace) => run(&mut workspace),
                Err(_)
                    if self.device.is_gpu() || self.device.is_emulated() && rayon::current_thread_index().is_none() =>
                {
                    run(&mut locked(&self.workspace))
                }
                Err(_) => {
                    let tables = self.method.tables().expect("they were computed for the first workspace");
                    run(&mut self.method.workspace(&self.spec, &self.device, &tables)?)
                }
            }
        })
    }

    fn enqueue_in(&self, workspace: &mut Workspace, queue: &Queue, data: (Slice, SliceMut), mode: Mode) -> Result<()> {
        let (Workspace { tables, scratch, has_faulted }, (input, output)) = (workspace, data);
        if let (true, Some(schedule)) = (std::mem::replace(has_faulted, true), self.schedule()) {
            queue.zero(tables.slice_mut(..schedule.counter_words())?)?;
        }
        let (columns, is_in_place) = (output.len() as u64 / self.spec.words(1)[1], self.spec.log_blowup() == 0);
        // The kernel does an NTT in its first buffer.
        let [first, second] = [Argument::Read(input), Argument::Write(output)];
        let [first, second] = if is_in_place { [second, first] } else { [first, second] };
        let on_cpu = |[first, second, mut scratch, _]: [Argument; 4]| {
            let Method::Cpu(transform) = &self.method else { unreachable!("the queue is on the engine's device") };
            let [input, mut output] = if is_in_place { [second, first] } else { [first, second] };
            transform.run(input.words(), output.words_mut(), scratch.words_mut());
        };
        let on_card = |loader: &Loader| {
            let Method::Passes(schedule, kernel) = &self.method else {
                unreachable!("the queue is on the engine's device")
            };
            let (module, entry) = schedule.kernel(mode);
            let kernel = if mode == Mode::DataOnly { loader.kernel(module, entry)? } else { kernel.clone() };
            Ok(schedule.launches(columns, mode).map(move |launch| (kernel.clone(), launch)))
        };
        queue.run([first, second, Argument::Write(scratch.into()), Argument::Write(tables.into())], on_cpu, on_card)?;
        *has_faulted = false;
        Ok(())
    }

    /// Runs on data in host memory, and returns the seconds that the transform took. The arguments are as for
    /// [`Self::enqueue`].
    pub fn run(&self, data: (&[u64], &mut [u64])) -> Result<f64> {
        lanes(&self.spec)
            .run(&self.device, data, |queue, input, output| self.enqueue(queue, (input, output), Mode::Full))
    }

    /// Runs on data that is on the device, waits, and returns the seconds that the transform took.
    pub fn run_on(&self, data: (Slice, SliceMut)) -> Result<f64> {
        self.device.run_timed(|queue| self.enqueue(queue, data, Mode::Full))
    }
}
