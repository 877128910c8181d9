//! The main job: many NTT-1024 passes over a batch, timed and checked.
//!
//! A sample of the transforms is compared with the reference after one pass and again after all. The first check is
//! needed because an even number of passes gives the same result with the inverse root.

use super::timing::WARM_UP_SECONDS;
use crate::device::Modules;
use crate::device::{Backend, RawBuffer, Stream, require_memory, side_by_side};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::blueprint::transposed;
use crate::ops::ntt::ntt1024::{Design, EXCERPT_BYTES, Family, LoadedDesign, POINTS, root};
use crate::ops::ntt::reference;
use rayon::prelude::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub const TRANSFORM_BYTES: u64 = 8 * POINTS as u64;
/// The transforms that are checked on each device.
const SAMPLE: usize = 32;

#[derive(Clone, Copy)]
pub struct Workload {
    pub family: Family,
    pub mode: Mode,
    pub repeats: u32,
}

/// What one device did.
pub struct Share {
    pub device: String,
    pub kernel: String,
    pub transforms: usize,
    /// The time of the passes alone, without transfers or checks.
    pub seconds: f64,
    /// How many transforms were compared with the reference.
    pub checked: usize,
}

/// Some transforms spread over a batch, the first and last among them, and their inputs.
struct Sample {
    mode: Mode,
    inputs: Vec<(usize, Vec<u64>)>,
    /// Where the batch starts in the whole job, for messages.
    first: usize,
}

impl Sample {
    fn new(data: &[u64], first: usize, Workload { family, mode, .. }: Workload) -> Self {
        let indices = super::spread(data.len() / POINTS, SAMPLE);
        let resident = (mode == Mode::ComputeOnly).then(|| family.resident_input(data));
        let input = |index| resident.clone().unwrap_or_else(|| data[index * POINTS..][..POINTS].to_vec());
        Self { mode, inputs: indices.map(|index| (index, input(index))).collect(), first }
    }

    fn expected(&self, index: usize, input: &[u64], passes: u32) -> Vec<u64> {
        match self.mode {
            Mode::Full => reference::repeated(input, root(), passes),
            Mode::DataOnly if passes % 2 == 1 => transposed(input),
            Mode::DataOnly => input.to_vec(),
            Mode::ComputeOnly => reference::direct(input, root())[index % 32 * 32..][..32].to_vec(),
        }
    }

    /// Compares what `fetch(transform, into)` gives with the result of so many passes.
    fn check(&self, who: &str, passes: u32, fetch: impl Fn(usize, &mut [u64]) -> Result<()>) -> Result<()> {
        let expected: Vec<_> =
            self.inputs.par_iter().map(|(index, input)| self.expected(*index, input, passes)).collect();
        for ((index, _), expected) in self.inputs.iter().zip(expected) {
            let mut actual = vec![0; expected.len()];
            fetch(*index, &mut actual)?;
            if let Some(at) = (0..actual.len()).find(|&at| actual[at] != expected[at]) {
                let passes = if passes == 1 { "1 pass".to_owned() } else { format!("{passes} passes") };
                return Err(Error::Check(format!(
                    "WRONG RESULT from {who} after {passes}: transform {}, \
                     word {at} is {:016X}, and the reference gives {:016X}",
                    self.first + index,
                    actual[at],
                    expected[at]
                )));
            }
        }
        Ok(())
    }
}

impl Workload {
    /// The device memory for so many transforms, small tables aside.
    pub fn device_bytes(&self, count: u64) -> u64 {
        count * (TRANSFORM_BYTES + if self.mode == Mode::ComputeOnly { EXCERPT_BYTES } else { 0 })
    }

    /// The bytes that a device's kernels store in the whole job, the pass for the first check included.
    pub fn stored_bytes(&self, count: u64) -> u64 {
        count
            * u64::from(self.repeats + 1)
            * if self.mode == Mode::ComputeOnly { EXCERPT_BYTES } else { TRANSFORM_BYTES }
    }

    /// Refuses a job that one of the devices cannot do, before any input is made.
    pub fn admit(&self, devices: &[Box<dyn Backend>], count: usize) -> Result<()> {
        for (device, share) in devices.iter().zip(shares(count, devices.len())) {
            Design::choose(self.family, &**device)?;
            require_memory(&**device, self.device_bytes(share as u64))?;
        }
        Ok(())
    }

    /// Transforms `data` in place, with an even share on each device. Devices left with none are not reported.
    pub fn run(&self, devices: &[Box<dyn Backend>], modules: &Modules, mut data: &mut [u64]) -> Result<Vec<Share>> {
        let (sizes, mut next) = (shares(data.len() / POINTS, devices.len()), 0);
        let part = |(device, size): (_, usize)| {
            let (own, first) = (data.split_off_mut(..size * POINTS).expect("the shares add up"), next);
            next += size;
            (device, own, first)
        };
        let parts = devices.iter().map(Box::as_ref).zip(sizes).filter(|(_, size)| *size > 0).map(part);
        side_by_side(parts, |(device, own, first)| self.run_share(device, modules, own, first))
    }

    fn run_share(&self, device: &dyn Backend, modules: &Modules, data: &mut [u64], first: usize) -> Result<Share> {
        let batch = Batch::new(device, modules, *self, data, first)?;
        let seconds = batch.time(data, 1)?[0];
        if self.mode == Mode::Full {
            batch.stream.download(&batch.data, 0, bytemuck::cast_slice_mut(data))?;
        }
        Ok(Share {
            device: device.name().to_owned(),
            kernel: batch.kernel,
            transforms: data.len() / POINTS,
            seconds,
            checked: batch.sample.inputs.len(),
        })
    }

    /// The same with the plain Rust transform, on all cores. `done` counts the transforms.
    pub fn run_on_cpu(&self, data: &mut [u64], done: &AtomicU64) -> Result<Share> {
        let (sample, ntt) = (Sample::new(data, 0, *self), reference::Ntt::new(POINTS, root()));
        let (device, mut seconds) = (format!("{} CPU threads", rayon::current_num_threads()), 0.0);
        for (passes, total) in [(1, 1), (self.repeats - 1, self.repeats)] {
            let start = Instant::now();
            data.par_chunks_mut(POINTS).for_each(|transform| {
                for _ in 0..passes {
                    ntt.apply(transform);
                    done.fetch_add(1, Relaxed);
                }
            });
            seconds += start.elapsed().as_secs_f64();
            sample.check(&device, total, |index, into| {
                into.copy_from_slice(&data[index * POINTS..][..POINTS]);
                Ok(())
            })?;
        }
        Ok(Share {
            device,
            kernel: "reference".into(),
            transforms: data.len() / POINTS,
            seconds,
            checked: sample.inputs.len(),
        })
    }
}

/// The sizes of `parts` shares of `count`, which differ by one at most.
fn shares(count: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts).map(move |part| count / parts + usize::from(part < count % parts))
}

/// A job's kernel and buffers on one device.
pub struct Batch<'a> {
    device: &'a dyn Backend,
    pub stream: Box<dyn Stream + 'a>,
    pub kernel: String,
    job: Workload,
    plan: LoadedDesign,
    pub data: RawBuffer,
    excerpts: Option<RawBuffer>,
    sample: Sample,
}

impl<'a> Batch<'a> {
    pub fn new(device: &'a dyn Backend, modules: &Modules, job: Workload, input: &[u64], first: usize) -> Result<Self> {
        let (design, count) = (Design::choose(job.family, device)?, (input.len() / POINTS) as u64);
        Ok(Self {
            device,
            stream: device.stream()?,
            kernel: design.module_name(job.mode),
            job,
            plan: LoadedDesign::new(device, modules, design, job.mode)?,
            data: device.allocate(count * TRANSFORM_BYTES)?,
            excerpts: (job.mode == Mode::ComputeOnly).then(|| device.allocate(count * EXCERPT_BYTES)).transpose()?,
            sample: Sample::new(input, first, job),
        })
    }

    fn reset(&self, input: &[u64]) -> Result<()> {
        if let Some(excerpts) = &self.excerpts {
            self.stream.upload(excerpts, 0, &vec![0; excerpts.bytes() as usize])?;
        }
        self.stream.upload(&self.data, 0, bytemuck::cast_slice(input))
    }

    fn check(&self, passes: u32) -> Result<()> {
        let results = self.excerpts.as_ref().unwrap_or(&self.data);
        self.sample.check(&format!("{} on {}", self.kernel, self.device.name()), passes, |index, into| {
            self.stream.download(results, (index * size_of_val(into)) as u64, bytemuck::cast_slice_mut(into))
        })
    }

    /// The seconds of each of `runs` runs of the job, one after another from `input`. The first pass and the end
    /// result are checked.
    pub fn time(&self, input: &[u64], runs: u32) -> Result<Vec<f64>> {
        let launch = self.plan.launch(&self.data, (input.len() / POINTS) as u32, self.excerpts.as_ref());
        let (pass, all) = (self.stream.prepare(&launch, 1)?, self.stream.prepare(&launch, self.job.repeats)?);
        self.reset(input)?;
        let mut spent = self.stream.time(&pass)?;
        self.check(1)?;
        if !self.device.is_emulated() {
            let short = spent * f64::from(self.job.repeats) < 10.0 * WARM_UP_SECONDS;
            while spent < WARM_UP_SECONDS {
                spent += self.stream.time(if short { &all } else { &pass })?.max(1e-5);
            }
        }
        self.reset(input)?;
        let seconds = (0..runs).map(|_| self.stream.time(&all)).collect::<Result<_>>()?;
        self.check(runs * self.job.repeats)?;
        Ok(seconds)
    }
}
