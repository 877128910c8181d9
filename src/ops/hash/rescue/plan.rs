//! Which Rescue kernel a batch gets, and how it is launched.

use super::constants::CIRCULANT;
use super::{Hash, ROUNDS, WIDTH};
use crate::device::{Geometry, Launch, LaunchSpec, Limits, Loader, Parameter, RawBuffer, Stream, upload_new};
use crate::error::Result;
use crate::field::{mul, pow};
use crate::ops::Mode;

/// The kernels of `csrc/hash/rescue.cu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    #[default]
    Thread,
    Scratchpad,
    Spread,
}

impl Entry {
    pub fn name(self) -> &'static str {
        ["rescue", "rescue_scratchpad", "rescue_spread"][self as usize]
    }
}

pub const TABLE_BYTES: u64 = (8 * WIDTH * (2 * ROUNDS + WIDTH) + size_of_val(&CIRCULANT)) as u64;

/// The `Table` of `csrc/hash/rescue.cuh`.
pub fn table(hash: Hash) -> Vec<u64> {
    let parameters = hash.parameters();
    let mut words: Vec<_> = parameters.steps.iter().flat_map(|step| step.constants).collect();
    words.resize(2 * ROUNDS * WIDTH, 0);
    words.extend(parameters.matrix.as_flattened().iter().map(|&entry| mul(entry, pow(2, 64))));
    words.extend(CIRCULANT.as_chunks::<2>().0.iter().map(|&pair| bytemuck::cast::<_, u64>(pair)));
    words
}

/// One launch. `csrc/hash/rescue.cu` says what each field means.
#[derive(Clone, Copy, Debug, Default)]
pub struct RescueLaunch {
    pub entry: Entry,
    pub first_in: u64,
    pub first_out: u64,
    pub stride: u64,
    pub step: u64,
    pub parked: u64,
    pub within_run: u64,
    pub between_runs: u64,
    pub first_row: u32,
    pub log_run: u32,
    pub resumes: bool,
    pub parks: bool,
    pub rows: u32,
    pub length: u32,
    pub tag: u32,
    pub steps: u32,
    pub skipped: u32,
    pub whole: bool,
    pub level: u32,
    pub levels: u32,
    /// The rows of one block.
    pub group: u32,
}

impl RescueLaunch {
    /// The most threads in a block. More would leave each too few registers.
    const MOST_THREADS: u32 = 512;
    /// Small blocks share the work out evenly: one warp for each scheduler.
    const THREADS: u32 = 128;
    /// The lanes of a row that is spread.
    const SPREAD: u32 = 16;

    /// The hashes of so many rows of `length` elements, by the faster kernel for that many on a card.
    pub fn rows(hash: Hash, limits: &Limits, rows: u32, length: u32) -> Self {
        Self::plain(hash, rows, length).fastest(limits)
    }

    /// The same by a thread for each row.
    pub fn plain(hash: Hash, rows: u32, length: u32) -> Self {
        Self {
            stride: length.into(),
            step: 1,
            between_runs: 4,
            rows,
            length,
            tag: hash.parameters().tag(length as usize) as u32,
            steps: hash.parameters().steps.len() as u32,
            levels: 1,
            group: Self::THREADS,
            ..Self::default()
        }
    }

    /// The same by the faster kernel for its number of rows on a card.
    pub fn fastest(self, limits: &Limits) -> Self {
        // Spreading pays while a thread for each row would leave half the schedulers idle.
        let spreads = self.rows <= limits.multiprocessors * Self::THREADS / 2;
        self.by(if spreads { Entry::Spread } else { Entry::Thread }, None)
    }

    /// The first word of the digest of row `index`.
    pub fn digest_at(&self, index: usize) -> usize {
        let row = u64::from(self.first_row) + index as u64;
        (self.first_out + row % (1 << self.log_run) * self.within_run + (row >> self.log_run) * self.between_runs)
            as usize
    }

    /// The permutations of so many whole states.
    pub fn states(hash: Hash, limits: &Limits, rows: u32) -> Self {
        Self { stride: WIDTH as u64, tag: 0, whole: true, ..Self::rows(hash, limits, rows, 8) }
    }

    /// The same by `entry`, with `group` rows to a block, or else with blocks of the usual size.
    pub fn by(self, entry: Entry, group: Option<u32>) -> Self {
        let group = match entry {
            Entry::Spread => group.unwrap_or(Self::THREADS).clamp(32, Self::MOST_THREADS) / Self::SPREAD,
            _ => group.unwrap_or(Self::THREADS),
        };
        Self { entry, group, ..self }
    }

    /// Makes it the compute-only or the data-only variant.
    pub fn in_mode(self, mode: Mode) -> Self {
        match mode {
            Mode::Full => self,
            // Row i starts at word i, so the rows stay in L1. One digest in 32 is stored.
            Mode::ComputeOnly => Self { stride: 1, skipped: 31, ..self },
            Mode::DataOnly => Self { steps: 0, ..self },
        }
    }

    /// Its buffers are the input, the output and the [`table`].
    pub fn spec(&self) -> LaunchSpec {
        let threads =
            if self.entry == Entry::Spread { self.group * Self::SPREAD } else { self.group.min(Self::MOST_THREADS) };
        let geometry = Geometry::linear(self.rows.div_ceil(self.group), threads, 0);
        let wide =
            [self.first_in, self.first_out, self.stride, self.step, self.parked, self.within_run, self.between_runs];
        let Self { first_row, log_run, rows, length, tag, steps, skipped, level, levels, group, .. } = *self;
        let [resumes, parks, whole] = [self.resumes, self.parks, self.whole].map(u32::from);
        let narrow =
            [first_row, log_run, resumes, parks, rows, length, tag, steps, skipped, whole, level, levels, group, 0];
        let mut spec = LaunchSpec::new(self.entry.name(), geometry).buffers(0..3);
        spec.parameters
            .push(Parameter::Value([bytemuck::cast_slice(&wide), bytemuck::cast_slice::<_, u8>(&narrow)].concat()));
        spec
    }
}

/// One hash's kernels on a device, and their table.
pub struct LoadedRescue {
    pub loader: Loader,
    module: String,
    table: RawBuffer,
}

impl LoadedRescue {
    pub fn new(loader: &Loader, hash: Hash) -> Result<Self> {
        let table = upload_new(&*loader.device, bytemuck::cast_slice(&table(hash)))?;
        Ok(Self { loader: loader.clone(), module: hash.module_name(), table })
    }

    fn with_launches<T>(
        &self,
        jobs: &[RescueLaunch],
        [input, output]: [&RawBuffer; 2],
        then: impl FnOnce(&[Launch]) -> Result<T>,
    ) -> Result<T> {
        let kernels = jobs.iter().map(|job| self.loader.kernel(&self.module, job.entry.name()));
        let kernels = kernels.collect::<Result<Vec<_>>>()?;
        let launches =
            jobs.iter().zip(&kernels).map(|(job, kernel)| job.spec().bind(kernel, &[input, output, &self.table]));
        then(&Vec::from_iter(launches))
    }

    /// Does `jobs` one after another, and returns the sum of their kernels' times in seconds.
    pub fn run(&self, stream: &dyn Stream, jobs: &[RescueLaunch], buffers: [&RawBuffer; 2]) -> Result<f64> {
        self.with_launches(jobs, buffers, |launches| stream.time_each(launches))
    }

    pub fn queue(&self, stream: &dyn Stream, job: RescueLaunch, buffers: [&RawBuffer; 2]) -> Result<()> {
        self.with_launches(&[job], buffers, |launches| stream.launch(&launches[0]))
    }
}
