//! How much memory a plan needs.

use super::cpu::CpuTransform;
use super::{Schedule, TransformSpec, Tuning};
use crate::Device;
use crate::device::Lanes;
use crate::error::Result;

/// Data in host memory goes through the device in batches of about this many words (16 MiB).
const BATCH_WORDS: usize = 1 << 21;

/// The device memory that an [`NttPlan`](crate::NttPlan) or an [`LdePlan`](crate::LdePlan) needs, in bytes.
///
/// With [`Caching::Measure`](crate::Caching::Measure) it is the most that any candidate needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The twiddle factors and the kernel's other tables. They are allocated when the plan is made.
    pub tables: u64,
    /// The scratch memory, which holds intermediate results. It is allocated when the plan is made.
    pub scratch: u64,
    /// The buffers that hold copies of the caller's slices during a call of `run`. Between calls the device keeps them
    /// for reuse. `run_on` and `enqueue` do not need them, and nor does the CPU.
    pub staging: u64,
}

impl Memory {
    /// The sum of the tables, the scratch memory and the staging buffers, in bytes.
    pub fn total(&self) -> u64 {
        self.tables + self.scratch + self.staging
    }

    /// The memory that an [`Engine`](super::Engine) for `spec` needs on `device`. This allocates none of it.
    pub(crate) fn of(spec: &TransformSpec, device: &Device, tuning: Tuning) -> Result<Self> {
        let Some(backend) = device.kernels() else {
            let tables = CpuTransform::table_bytes(spec);
            return Ok(Self { tables, scratch: CpuTransform::scratch_bytes(spec), staging: 0 });
        };
        let mut most = Self { tables: 0, scratch: 0, staging: lanes(spec).bytes(device) };
        for tuning in super::measure::candidates(spec, device, tuning)? {
            let schedule = Schedule::new(spec, backend.limits(), tuning)?;
            most.tables = most.tables.max(schedule.table_bytes());
            most.scratch = most.scratch.max(schedule.scratch_bytes());
        }
        Ok(most)
    }
}

/// How data in host memory goes through the device: some columns at a time, or a row-major matrix all at once.
pub fn lanes(spec: &TransformSpec) -> Lanes {
    let (items, columns) = if spec.is_row_major() { (1, spec.columns) } else { (spec.columns as usize, 1) };
    let [input, output] = spec.words(columns).map(|words| words as usize);
    Lanes::new(items, [if spec.log_blowup() == 0 { 0 } else { input }, output], BATCH_WORDS)
}
