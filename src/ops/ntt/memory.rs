//! How much memory a plan needs.

use super::cpu::CpuTransform;
use super::{Kind, Schedule, TransformSpec, Tuning};
use crate::Device;
use crate::error::Result;

/// An NTT copies a slice to the device in pieces of at most this many words (256 MiB), or one transform if that is
/// more.
const STAGED_WORDS: u64 = 1 << 25;

/// The device memory that an [`NttPlan`](crate::NttPlan) or an [`LdePlan`](crate::LdePlan) needs, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The twiddle factors and the kernel's other tables. They are allocated when the plan is made.
    pub tables: u64,
    /// The scratch memory, which holds intermediate results. It is allocated when the plan is made.
    pub scratch: u64,
    /// The buffers that hold copies of the caller's slices. They are allocated by the first call of `run`, and kept
    /// until the plan is dropped. `run_on` does not need them, and nor does the CPU.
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
        let schedule = Schedule::new(spec, backend.limits(), tuning)?;
        let staging = 8 * staged_words(spec).iter().sum::<u64>();
        Ok(Self { tables: schedule.table_bytes(), scratch: schedule.scratch_bytes(), staging })
    }
}

/// The length of each staging buffer, in words. An NTT has one buffer. An LDE has one for its input and one for its
/// output.
pub fn staged_words(spec: &TransformSpec) -> Vec<u64> {
    match spec.kind {
        Kind::Ntt { .. } => vec![(STAGED_WORDS >> spec.log_n).clamp(1, spec.columns) << spec.log_n],
        Kind::Lde { .. } => spec.words(spec.columns).into(),
    }
}
