//! Runs an NTT or an LDE on any device. [`NttPlan`](super::NttPlan) and [`LdePlan`](super::LdePlan) are thin wrappers
//! around an [`Engine`], and commitments use one directly.

use super::cpu::CpuTransform;
use super::memory::lanes;
use super::{ENTRY, Memory, Schedule, TransformSpec, Tuning, module_name, pass_launch};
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
    /// The kernel's tables, whose first word is its work counter.
    tables: Buffer,
    scratch: Buffer,
    /// Whether the last run failed. A launch that faults may stop before the work counter has wrapped back to zero.
    has_faulted: bool,
}

impl Method {
    fn workspace(&self, spec: &TransformSpec, device: &Device) -> Result<Workspace> {
        let (tables, scratch_bytes) = match self {
            Self::Cpu(_) => (Vec::new(), CpuTransform::scratch_bytes(spec)),
            Self::Passes(schedule, _) => (schedule.tables(), schedule.scratch_bytes()),
        };
        let scratch = device.allocate(scratch_bytes as usize / 8)?;
        Ok(Workspace { tables: device.start_upload(&tables)?, scratch, has_faulted: false })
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
                loader.kernel(schedule.module_name(), ENTRY).map(|kernel| Method::Passes(schedule, kernel))?
            }
        };
        Ok(Self { spec, device: device.clone(), workspace: method.workspace(&spec, device)?.into(), method })
    }

    /// Checks that the tables and the scratch memory fit on the device, and then calls [`Self::new`].
    pub fn checked(spec: TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        Memory::of(&spec, device, tuning).and_then(|memory| device.require_memory(memory.tables + memory.scratch))?;
        Self::new(spec, device, tuning)
    }

    /// The pass kernel, which runs every NTT and LDE.
    pub fn kernel(loader: &Loader) -> Result<Arc<Kernel>> {
        loader.kernel(module_name(loader.device.limits()), ENTRY)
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
                Err(_) => run(&mut self.method.workspace(&self.spec, &self.device)?),
            }
        })
    }

    fn enqueue_in(&self, workspace: &mut Workspace, queue: &Queue, data: (Slice, SliceMut), mode: Mode) -> Result<()> {
        let (Workspace { tables, scratch, has_faulted }, (input, output)) = (workspace, data);
        if std::mem::replace(has_faulted, true) && !tables.is_empty() {
            queue.zero(tables.slice_mut(..1)?)?;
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
        let on_card = |_: &Loader| {
            let Method::Passes(schedule, kernel) = &self.method else {
                unreachable!("the queue is on the engine's device")
            };
            Ok(schedule.launches(columns, mode).map(|pass| (kernel.clone(), pass_launch(pass))))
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
