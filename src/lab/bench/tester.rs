//! The work of `tester COUNT REPEATS`: REPEATS passes of NTT-1024 over a batch of COUNT transforms, timed and checked.
//!
//! A sample of the transforms is compared with the reference after one pass, and again after the last. The first check
//! is needed because an even number of passes would give the same result with the inverse root of unity.

use super::timing::{self, WARM_UP_SECONDS};
use super::{Results, Times, spread};
use crate::device::{Backend, Launch, Loader, RawBuffer, Stream, require_memory, side_by_side};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::blueprint::transposed;
use crate::ops::ntt::ntt1024::{Design, EXCERPT_BYTES, Family, LoadedDesign, POINTS, root};
use crate::ops::ntt::reference;
use rayon::prelude::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const TRANSFORM_BYTES: u64 = 8 * POINTS as u64;
/// The number of transforms that are checked on each device.
const SAMPLE: usize = 32;

/// Which kernel to run, and how many passes to make over the batch.
#[derive(Clone, Copy)]
pub struct Workload {
    pub family: Family,
    pub mode: Mode,
    pub repeats: u32,
}

/// What one device did with its share of the batch. It is serialized as an item of `devices` in `tester --json`.
#[derive(serde::Serialize)]
pub struct Share {
    #[serde(rename = "name")]
    pub device: String,
    pub kernel: String,
    pub transforms: usize,
    /// The time of the passes alone, without transfers or checks.
    pub seconds: f64,
}

impl Share {
    /// The number of transforms that were compared with the reference.
    pub fn checked(&self) -> usize {
        self.transforms.min(SAMPLE)
    }
}

/// The transforms of a batch that are checked.
struct Sample {
    mode: Mode,
    /// Each transform's index in the batch, and its input.
    inputs: Vec<(usize, Vec<u64>)>,
    /// The number of transforms that other devices have before this batch, for error messages.
    offset: usize,
}

impl Sample {
    fn new(data: &[u64], Workload { family, mode, .. }: Workload) -> Self {
        let resident = (mode == Mode::ComputeOnly).then(|| family.resident_input(data));
        let input = |index| resident.clone().unwrap_or_else(|| data[index * POINTS..][..POINTS].to_vec());
        let inputs = spread(data.len() / POINTS, SAMPLE).map(|index| (index, input(index))).collect();
        Self { mode, inputs, offset: 0 }
    }

    fn expected(&self, index: usize, input: &[u64], passes: u32) -> Vec<u64> {
        match self.mode {
            Mode::Full => reference::repeated(input, root(), passes),
            Mode::DataOnly if passes % 2 == 1 => transposed(input),
            Mode::DataOnly => input.to_vec(),
            Mode::ComputeOnly => reference::direct(input, root())[index % 32 * 32..][..32].to_vec(),
        }
    }

    /// Compares `results` with what the reference gives after `passes` passes. An error blames `source`.
    fn check(&self, source: &str, passes: u32, results: Results) -> Result<()> {
        let expected: Vec<_> =
            self.inputs.par_iter().map(|(index, input)| self.expected(*index, input, passes)).collect();
        for ((index, _), expected) in self.inputs.iter().zip(expected) {
            let mut actual = vec![0; expected.len()];
            results.read(index * expected.len(), &mut actual)?;
            if let Some(at) = (0..actual.len()).find(|&at| actual[at] != expected[at]) {
                let passes = if passes == 1 { "1 pass".to_owned() } else { format!("{passes} passes") };
                let place = format!("transform {}, word {at}", self.offset + index);
                let values = format!("is {:016X}, and the reference gives {:016X}", actual[at], expected[at]);
                return Err(Error::Check(format!("WRONG RESULT from {source} after {passes}: {place} {values}")));
            }
        }
        Ok(())
    }
}

impl Workload {
    /// The device memory that `count` transforms need, not counting the small table of twiddle factors.
    pub fn device_bytes(&self, count: u64) -> u64 {
        count * (TRANSFORM_BYTES + if self.mode == Mode::ComputeOnly { EXCERPT_BYTES } else { 0 })
    }

    /// The bytes that the kernel stores over all passes, including the extra pass for the first check.
    pub fn stored_bytes(&self, count: u64) -> u64 {
        let per_transform = if self.mode == Mode::ComputeOnly { EXCERPT_BYTES } else { TRANSFORM_BYTES };
        count * u64::from(self.repeats + 1) * per_transform
    }

    /// Fails unless every device has a suitable kernel, and enough memory for its share of `count` transforms.
    pub fn require_fit(&self, devices: &[Loader], count: usize) -> Result<()> {
        for (loader @ Loader { device, .. }, share) in devices.iter().zip(shares(count, devices.len())) {
            Design::choose(self.family, &**device, loader.modules().replaced())?;
            require_memory(&**device, self.device_bytes(share as u64))?;
        }
        Ok(())
    }

    /// Transforms `data` in place, split evenly among the devices. A device that gets no transform is not reported.
    pub fn run(&self, devices: &[Loader], mut data: &mut [u64]) -> Result<Vec<Share>> {
        let count = data.len() / POINTS;
        let next_part = |size: usize| {
            (count - data.len() / POINTS, data.split_off_mut(..size * POINTS).expect("the shares add up"))
        };
        let parts = shares(count, devices.len()).take_while(|&size| size > 0).map(next_part);
        side_by_side(devices.iter().zip(parts), |(loader, (offset, part))| {
            let mut batch = Batch::new(loader, *self, part)?;
            batch.sample.offset = offset;
            let seconds = batch.time_once(part)?;
            if self.mode == Mode::Full {
                batch.stream.download(&batch.data, 0, bytemuck::cast_slice_mut(part))?;
            }
            let transforms = part.len() / POINTS;
            Ok(Share { device: loader.device.name().into(), kernel: batch.kernel, transforms, seconds })
        })
    }

    /// Transforms `data` in place with the reference NTT, on all cores. `done` counts the finished transforms.
    pub fn run_on_cpu(&self, data: &mut [u64], done: &AtomicU64) -> Result<Share> {
        let sample = Sample::new(data, *self);
        let ntt = reference::Ntt::new(POINTS, root());
        let device = format!("{} CPU threads", rayon::current_num_threads());
        let mut seconds = 0.0;
        for (passes, passes_so_far) in [(1, 1), (self.repeats - 1, self.repeats)] {
            let repeat = |transform: &mut [u64]| {
                for _ in 0..passes {
                    ntt.apply(transform);
                    done.fetch_add(1, Relaxed);
                }
            };
            seconds += timing::host_seconds(|| data.par_chunks_mut(POINTS).for_each(repeat));
            sample.check(&device, passes_so_far, Results::Host(data))?;
        }
        Ok(Share { device, kernel: "reference".into(), transforms: data.len() / POINTS, seconds })
    }
}

/// Splits `count` into `parts` sizes that differ by at most one, the larger ones first.
fn shares(count: usize, parts: usize) -> impl Iterator<Item = usize> {
    (0..parts).map(move |part| count / parts + usize::from(part < count % parts))
}

/// A workload's kernel and buffers on one device.
pub struct Batch<'a> {
    device: &'a dyn Backend,
    stream: Box<dyn Stream>,
    kernel: String,
    repeats: u32,
    design: LoadedDesign,
    data: RawBuffer,
    /// The buffer in which a compute-only kernel stores an excerpt of each result.
    excerpts: Option<RawBuffer>,
    sample: Sample,
}

impl<'a> Batch<'a> {
    /// Loads the kernel, allocates room for `input`, and picks the sample to check.
    pub fn new(loader: &'a Loader, work: Workload, input: &[u64]) -> Result<Self> {
        let device = &*loader.device;
        let design = Design::choose(work.family, device, loader.modules().replaced())?;
        let count = (input.len() / POINTS) as u64;
        Ok(Self {
            device,
            stream: device.stream()?,
            kernel: design.module_name(work.mode),
            repeats: work.repeats,
            design: LoadedDesign::new(loader, design, work.mode)?,
            data: device.allocate(count * TRANSFORM_BYTES)?,
            excerpts: (work.mode == Mode::ComputeOnly).then(|| device.allocate(count * EXCERPT_BYTES)).transpose()?,
            sample: Sample::new(input, work),
        })
    }

    fn reset(&self, input: &[u64]) -> Result<()> {
        if let Some(excerpts) = &self.excerpts {
            self.stream.upload(excerpts, 0, &vec![0; excerpts.bytes() as usize])?;
        }
        self.stream.upload(&self.data, 0, bytemuck::cast_slice(input))
    }

    fn check(&self, passes: u32) -> Result<()> {
        let results = Results::Device(&*self.stream, self.excerpts.as_ref().unwrap_or(&self.data));
        self.sample.check(&format!("{} on {}", self.kernel, self.device.name()), passes, results)
    }

    /// Runs and checks one pass over `input`. Returns its launch and its seconds.
    fn first_pass(&self, input: &[u64]) -> Result<(Launch<'_>, f64)> {
        let launch = self.design.launch(&self.data, (input.len() / POINTS) as u32, self.excerpts.as_ref());
        self.reset(input)?;
        let seconds = self.stream.time_each(std::slice::from_ref(&launch))?;
        self.check(1).map(|()| (launch, seconds))
    }

    /// Warms the device up, and then times exactly one run of all the passes. Their result stays in `data`.
    fn time_once(&self, input: &[u64]) -> Result<f64> {
        let (launch, pass_seconds) = self.first_pass(input)?;
        let all_passes = self.stream.prepare(&launch, self.repeats)?;
        if !self.device.is_emulated() {
            // A long run is warmed up with single passes, so that the user does not wait for it twice.
            let is_long = pass_seconds * f64::from(self.repeats) >= 10.0 * WARM_UP_SECONDS;
            let one_pass = self.stream.prepare(&launch, 1)?;
            timing::warm_up(|| self.stream.time(if is_long { &one_pass } else { &all_passes }))?;
        }
        self.reset(input)?;
        let seconds = self.stream.time(&all_passes)?;
        self.check(self.repeats).map(|()| seconds)
    }

    /// Times several runs of all the passes. Each run continues from the previous one's result, and the last is checked.
    pub fn measure(&self, input: &[u64]) -> Result<Times> {
        let (launch, _) = self.first_pass(input)?;
        let all_passes = self.stream.prepare(&launch, self.repeats)?;
        self.reset(input)?;
        let mut passes = 0;
        let times = timing::measure(self.device.is_emulated(), || {
            passes += self.repeats;
            self.stream.time(&all_passes)
        })?;
        self.check(passes).map(|()| times)
    }
}
