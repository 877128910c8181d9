//! `tester --analyze`: finds out whether arithmetic or memory bandwidth limits an NTT-1024 kernel.
//!
//! The full kernel can be no faster than its compute-only or its data-only variant, so the slower of those two names
//! the bottleneck. The answer depends on where the data is, so one batch is sized to stay in L2 and another to come
//! from DRAM. Both get a prediction from the profiler, and on a GPU both are also timed.

use super::tester::{Batch, TRANSFORM_BYTES, Workload};
use super::{inputs, timing};
use crate::device::{Emulator, Loader, require_memory, upload_new};
use crate::emu::{CARDS, Card};
use crate::error::Result;
use crate::lab::catalog::{BuiltIn, Ntt1024};
use crate::lab::profile::{Prediction, Profile, Rates, profile};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::{Design, POINTS};

/// One timed run makes no more passes over its batch than it needs to reach this many transforms.
const TRANSFORMS_PER_RUN: u64 = 1 << 20;
/// The most transforms that are profiled. The counts per element settle once each warp has done two or so.
const MAX_PROFILED: u64 = 3072;

/// The measured seconds of all the passes over one batch.
pub struct Measurement {
    /// The kernel in each mode, in the order of [`Mode::ALL`].
    pub modes: [f64; 3],
    /// The driver's device-to-device copy, reading and writing as many bytes as the kernel does.
    pub copy: f64,
}

impl Measurement {
    pub fn is_compute_bound(&self) -> bool {
        self.modes[Mode::ComputeOnly as usize] >= self.modes[Mode::DataOnly as usize]
    }
}

/// The results for one batch of `count` transforms.
pub struct Analysis {
    /// Where the batch stays between passes: "L2" or "DRAM".
    pub memory: &'static str,
    pub count: u64,
    /// The passes over the batch in one timed run.
    pub repeats: u32,
    pub profile: Profile,
    /// The prediction for a single pass.
    pub prediction: Prediction,
    /// `None` on the emulator.
    pub measurement: Option<Measurement>,
}

/// Analyses the kernel that `design` describes.
pub struct Analyzer<'a> {
    pub loader: &'a Loader,
    pub design: &'static Design,
    pub workload: Workload,
    pub rates: &'a Rates,
    /// The user's input. Random transforms are appended when a larger batch is needed.
    pub data: Vec<u64>,
}

impl Analyzer<'_> {
    /// Analyses a batch in L2 and a batch in DRAM. The user's batch size is kept for whichever of the two it suits.
    pub fn run(&mut self) -> Result<[Analysis; 2]> {
        let (device, count) = (&*self.loader.device, (self.data.len() / POINTS) as u64);
        let l2_capacity = device.limits().l2_bytes / TRANSFORM_BYTES;
        // Only half of L2 is safe to fill: a card whose L2 has two partitions may keep a line in both.
        let in_l2 = count.min((l2_capacity / 2).max(1));
        let affordable = (device.free_memory()? / 2 / TRANSFORM_BYTES).min(1 << 18);
        let in_dram = if count >= 8 * l2_capacity { count } else { affordable.max(8 * l2_capacity) };
        require_memory(device, Workload { mode: Mode::ComputeOnly, ..self.workload }.device_bytes(in_dram))?;
        if device.is_emulated() {
            // The emulator's times are of no use, but each mode is still checked on a few transforms.
            self.time_modes(count.min(64), 1)?;
        }
        Ok([self.analyze("L2", in_l2)?, self.analyze("DRAM", in_dram)?])
    }

    fn analyze(&mut self, memory: &'static str, count: u64) -> Result<Analysis> {
        let limits = *self.loader.device.limits();
        let input = inputs::first(&mut self.data, count.min(MAX_PROFILED) as usize * POINTS)?;
        let kernel: &dyn BuiltIn = &Ntt1024 { design: self.design, mode: Mode::Full };
        let job = kernel.job(self.loader.modules().get(self.design.name)?, &limits, input);
        // An emulator with the device's limits makes the same launch as the device would.
        let emulator = Emulator::new(&Card { limits, ..CARDS[0] }, u64::MAX);
        let profile = profile(emulator, self.loader.modules(), &job, 1, input.len() as u64)?;
        let prediction = profile.predict(self.rates, scale(&profile, count));

        let repeats = capped_repeats(self.workload.repeats, count);
        let is_gpu = !self.loader.device.is_emulated();
        let measurement = is_gpu.then(|| self.measure(count, repeats)).transpose()?;
        Ok(Analysis { memory, count, repeats, profile, prediction, measurement })
    }

    /// The median seconds of `repeats` checked passes over `count` transforms.
    fn time(&mut self, mode: Mode, count: u64, repeats: u32) -> Result<f64> {
        let input = inputs::first(&mut self.data, count as usize * POINTS)?;
        let batch = Batch::new(self.loader, Workload { mode, repeats, ..self.workload }, input)?;
        Ok(batch.measure(input)?.median)
    }

    fn time_modes(&mut self, count: u64, repeats: u32) -> Result<[f64; 3]> {
        let mut time = |mode| self.time(mode, count, repeats);
        Ok([time(Mode::Full)?, time(Mode::ComputeOnly)?, time(Mode::DataOnly)?])
    }

    /// Times every mode, and then a copy with the same traffic and footprint as a pass in place.
    fn measure(&mut self, count: u64, repeats: u32) -> Result<Measurement> {
        let modes = self.time_modes(count, repeats)?;
        // One half of the batch is copied onto the other half, and back.
        let buffer = upload_new(&*self.loader.device, bytemuck::cast_slice(&self.data[..count as usize * POINTS]))?;
        let stream = self.loader.device.stream()?;
        let half = buffer.bytes() / 2;
        let copy = |turn: u64| stream.copy((&buffer, turn % 2 * half), (&buffer, (1 - turn % 2) * half), half);
        let copies = timing::measure(false, || stream.time(&|| (0..2 * u64::from(repeats)).try_for_each(copy)))?;
        Ok(Measurement { modes, copy: copies.median })
    }

    /// Times one launch of the full kernel at many batch sizes, up to that of `largest`. The emulator times none.
    ///
    /// Each point has the batch's size as a multiple of the profiled launch's, and the seconds.
    pub fn sweep(&mut self, largest: &Analysis) -> Result<Vec<(f64, f64)>> {
        let max_count = if self.loader.device.is_emulated() { 0 } else { largest.count };
        // Powers of two from 1 MiB to 2 GiB, and finer steps around the size of L2.
        let l2_capacity = self.rates.l2_bytes / TRANSFORM_BYTES;
        let around_l2 = [4, 5, 6, 7, 8, 9, 10, 12, 16].map(|eighths| (l2_capacity * eighths / 8).max(1));
        let point = |count| {
            let repeats = capped_repeats(100, count);
            Ok((scale(&largest.profile, count), self.time(Mode::Full, count, repeats)? / f64::from(repeats)))
        };
        (7..=18).map(|power| 1 << power).chain(around_l2).filter(|&count| count <= max_count).map(point).collect()
    }
}

/// The work of `count` transforms, as a multiple of the profiled launch's.
fn scale(profile: &Profile, count: u64) -> f64 {
    (count * POINTS as u64) as f64 / profile.elements as f64
}

/// Lowers `repeats` so that a run over `count` transforms stays short.
fn capped_repeats(repeats: u32, count: u64) -> u32 {
    u64::from(repeats).min(TRANSFORMS_PER_RUN.div_ceil(count)).min(1000) as u32
}
