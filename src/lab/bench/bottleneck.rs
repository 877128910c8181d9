//! Which limit binds a kernel: its arithmetic, or its data.
//!
//! The full kernel can be no faster than either of its halves, so the slower half is the limit.

use super::median;
use super::tester::{Batch, TRANSFORM_BYTES, Workload};
use crate::device::Modules;
use crate::device::{Backend, Emulator, require_memory};
use crate::emu::CARDS;
use crate::error::Result;
use crate::lab::catalog::{BuiltIn, Ntt1024};
use crate::lab::profile::{Profile, profile};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::{Design, POINTS};

/// The runs of each measurement. The median is reported.
pub const RUNS: u32 = 9;
/// A measurement repeats no more than it takes to move this many transforms.
const MOST_TRANSFORMS: u64 = 1 << 20;

/// Counts settle once each warp of a card has had a couple of transforms.
pub const MOST_EMULATED: u64 = 3072;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    L2,
    Dram,
}

impl Residence {
    pub fn name(self) -> &'static str {
        if self == Self::L2 { "L2" } else { "DRAM" }
    }

    /// The batch to measure: `count` if its data lives here, or else a batch whose data does.
    fn batch(self, count: u64, device: &dyn Backend) -> Result<u64> {
        let in_l2 = device.limits().l2_bytes / TRANSFORM_BYTES;
        Ok(match self {
            // Half the cache is safe: a card with two partitions of L2 may keep a line in both.
            Self::L2 => count.min((in_l2 / 2).max(1)),
            Self::Dram if count >= 8 * in_l2 => count,
            Self::Dram => (device.free_memory()? / 2 / TRANSFORM_BYTES).min(1 << 18).max(8 * in_l2),
        })
    }
}

/// Seconds for all the passes of one batch.
pub struct Measurement {
    /// In the order of [`Mode::ALL`].
    pub modes: [f64; 3],
    /// The driver's copy, reading and writing as many bytes.
    pub copy: f64,
}

impl Measurement {
    /// The half that takes longer.
    pub fn limit(&self) -> Mode {
        let [_, compute, data] = self.modes;
        if compute >= data { Mode::ComputeOnly } else { Mode::DataOnly }
    }

    pub fn verdict(&self, residence: Residence) -> String {
        let ([full, compute, data], place) = (self.modes, residence.name());
        let percent = |part: f64| (100.0 * part / full).round();
        let limit =
            if self.limit() == Mode::ComputeOnly { "arithmetic".to_owned() } else { format!("{place} bandwidth") };
        format!(
            "With the data in {place}, {limit} is the limit that binds: \
             compute-only takes {}% of the full time, data-only {}%, and a copy {}%.",
            percent(compute),
            percent(data),
            percent(self.copy)
        )
    }
}

/// The batches that [`measure`] should be given for a job of `count` transforms, if the device has room for them.
pub fn batches(device: &dyn Backend, job: Workload, count: u64) -> Result<[(Residence, u64); 2]> {
    let (small, large) = (Residence::L2.batch(count, device)?, Residence::Dram.batch(count, device)?);
    require_memory(device, Workload { mode: Mode::ComputeOnly, ..job }.device_bytes(large))?;
    Ok([(Residence::L2, small), (Residence::Dram, large)])
}

/// The passes of one run over `count` transforms.
pub fn repeats(job: Workload, count: u64) -> u32 {
    u64::from(job.repeats).min(MOST_TRANSFORMS.div_ceil(count)).min(1000) as u32
}

/// Times each mode of a kernel on a GPU, and a copy. Every mode's result is checked.
pub fn measure(device: &dyn Backend, modules: &Modules, job: Workload, input: &[u64]) -> Result<Measurement> {
    let repeats = repeats(job, (input.len() / POINTS) as u64);
    let mut measurement = Measurement { modes: [0.0; 3], copy: 0.0 };
    for mode in Mode::ALL {
        let batch = Batch::new(device, modules, Workload { mode, repeats, ..job }, input, 0)?;
        measurement.modes[mode as usize] = median(&batch.time(input, RUNS)?);
        if mode == Mode::Full {
            // One half onto the other and back: the bytes and the footprint of a pass in place.
            let (half, stream) = (batch.data.bytes() / 2, &batch.stream);
            let copy = |turn: u32| {
                stream.copy(
                    (&batch.data, u64::from(turn % 2) * half),
                    (&batch.data, u64::from(1 - turn % 2) * half),
                    half,
                )
            };
            let runs = (0..RUNS).map(|_| stream.time(&|| (0..2 * repeats).try_for_each(copy)));
            measurement.copy = median(&runs.collect::<Result<Vec<_>>>()?);
        }
    }
    Ok(measurement)
}

/// The checked time of one launch of the full kernel, among many in a row.
pub fn launch_seconds(device: &dyn Backend, modules: &Modules, job: Workload, input: &[u64]) -> Result<f64> {
    let repeats = repeats(Workload { repeats: 100, ..job }, (input.len() / POINTS) as u64);
    let seconds = Batch::new(device, modules, Workload { repeats, ..job }, input, 0)?.time(input, RUNS)?;
    Ok(median(&seconds) / f64::from(repeats))
}

/// Checks each mode on the first of `input`, for a device that cannot time them.
pub fn check_modes(device: &dyn Backend, modules: &Modules, job: Workload, input: &[u64]) -> Result<()> {
    let few = &input[..input.len().min(64 * POINTS)];
    Mode::ALL.into_iter().try_for_each(|mode| {
        Batch::new(device, modules, Workload { mode, repeats: 1, ..job }, few, 0)?.time(few, 1).map(drop)
    })
}

/// The counts of the launch that `device` would make, from an emulator with its limits.
pub fn profile_of(device: &dyn Backend, modules: &Modules, design: &'static Design, input: &[u64]) -> Result<Profile> {
    let kernel: &dyn BuiltIn = &Ntt1024 { design, mode: Mode::Full };
    let job = kernel.job(modules.get(design.name)?, device.limits(), input);
    let twin = crate::emu::Card { limits: *device.limits(), ..CARDS[0] };
    profile(Emulator::new(&twin, u64::MAX), modules, &job, 1, input.len() as u64)
}
