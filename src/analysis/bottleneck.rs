//! Which limit binds a kernel: its arithmetic, or its data.
//!
//! The full kernel can be no faster than either of its halves, so the slower half is the limit.

use super::tester::{Batch, Job, TRANSFORM_BYTES};
use crate::device::{Device, require_memory};
use crate::error::Result;
use crate::modules::Modules;
use crate::ntt::{Mode, POINTS};
use std::sync::atomic::Ordering::Relaxed;

/// The runs of each measurement. The median is reported.
pub const RUNS: u32 = 9;
/// A measurement repeats no more than it takes to move this many transforms.
const MOST_TRANSFORMS: u64 = 1 << 20;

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
    fn batch(self, count: u64, device: &dyn Device) -> Result<u64> {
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
    pub residence: Residence,
    pub kernel: String,
    pub count: u64,
    pub repeats: u32,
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

    pub fn verdict(&self) -> String {
        let ([full, compute, data], place) = (self.modes, self.residence.name());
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

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

/// The batches that [`measure`] should be given for a job of `count` transforms, if the device has room for them.
pub fn batches(device: &dyn Device, job: Job, count: u64) -> Result<[(Residence, u64); 2]> {
    let (small, large) = (Residence::L2.batch(count, device)?, Residence::Dram.batch(count, device)?);
    require_memory(device, Job { mode: Mode::ComputeOnly, ..job }.device_bytes(large))?;
    Ok([(Residence::L2, small), (Residence::Dram, large)])
}

/// Times each mode of a kernel on a GPU, and a copy. Every mode's result is checked.
pub fn measure(
    device: &dyn Device,
    modules: &Modules,
    job: Job,
    residence: Residence,
    input: &[u64],
) -> Result<Measurement> {
    let count = (input.len() / POINTS) as u64;
    let repeats = u64::from(job.repeats).min(MOST_TRANSFORMS.div_ceil(count)).min(1000) as u32;
    let mut measurement = Measurement { residence, kernel: String::new(), count, repeats, modes: [0.0; 3], copy: 0.0 };
    for mode in Mode::ALL {
        let batch = Batch::new(device, modules, Job { mode, repeats, ..job }, input, 0)?;
        measurement.modes[mode as usize] = median(batch.time(input, RUNS)?);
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
            measurement.copy = median(runs.collect::<Result<_>>()?);
            measurement.kernel = batch.kernel.clone();
        }
    }
    Ok(measurement)
}

/// What one mode executes on the emulator, for each element.
pub struct Counts {
    pub kernel: String,
    pub operations: f64,
    pub loaded_bytes: f64,
    pub stored_bytes: f64,
}

/// Runs and checks each mode on the emulator, which can count but not time. `None` for a GPU.
pub fn count(device: &dyn Device, modules: &Modules, job: Job, input: &[u64]) -> Option<Result<Vec<Counts>>> {
    let counters = device.counters()?;
    let read =
        || [&counters.operations, &counters.loaded, &counters.stored].map(|counter| counter.swap(0, Relaxed) as f64);
    let one_mode = |mode| {
        let batch = Batch::new(device, modules, Job { mode, repeats: 1, ..job }, input, 0)?;
        read();
        batch.time(input, 1)?;
        // That was two passes. An operation is counted once for 32 lanes.
        let [operations, loaded_bytes, stored_bytes] = read().map(|total| total / (2 * input.len()) as f64);
        Ok(Counts { kernel: batch.kernel, operations: 32.0 * operations, loaded_bytes, stored_bytes })
    };
    Some(Mode::ALL.into_iter().map(one_mode).collect())
}
