//! Which Rescue kernel a batch gets, and how it is launched.

use super::constants::CIRCULANT;
use super::{Hash, ROUNDS, WIDTH};
use crate::device::{Argument, Buffer, Device, Geometry, Kernel, Launch, Limits, Stream, upload_new};
use crate::error::Result;
use crate::field::{mul, pow};
use crate::modules::Modules;
use crate::ptx::Source;
use std::sync::{Mutex, OnceLock, PoisonError};

/// The kernels of `csrc/rescue.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Thread,
    Scratchpad,
    Spread,
}

impl Entry {
    pub fn name(self) -> &'static str {
        ["rescue", "rescue_scratchpad", "rescue_spread"][self as usize]
    }
}

/// The `Table` of `csrc/rescue.cuh`.
pub fn table(hash: Hash) -> Vec<u64> {
    let parameters = hash.parameters();
    let mut words: Vec<_> = parameters.steps.iter().flat_map(|step| step.constants).collect();
    words.resize(2 * ROUNDS * WIDTH, 0);
    words.extend(parameters.matrix.as_flattened().iter().map(|&entry| mul(entry, pow(2, 64))));
    words.extend(CIRCULANT.as_chunks::<2>().0.iter().map(|&pair| bytemuck::cast::<_, u64>(pair)));
    words
}

/// One launch. `csrc/rescue.cu` says what each field means.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub entry: Entry,
    pub first_in: u64,
    pub first_out: u64,
    pub stride: u64,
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

impl Job {
    /// The most threads in a block. More would leave each too few registers.
    const MOST_THREADS: u32 = 512;
    /// Small blocks share the work out evenly: one warp for each scheduler.
    const THREADS: u32 = 128;
    /// The lanes of a row that is spread.
    const SPREAD: u32 = 16;

    /// The hashes of so many rows of `length` elements, by the faster kernel for that many on a card.
    pub fn rows(hash: Hash, limits: &Limits, rows: u32, length: u32) -> Self {
        // Spreading pays while a thread for each row would leave half the schedulers idle.
        let spreads = rows <= limits.multiprocessors * Self::THREADS / 2;
        let (entry, group) =
            if spreads { (Entry::Spread, Self::THREADS / Self::SPREAD) } else { (Entry::Thread, Self::THREADS) };
        let (tag, steps) = (hash.parameters().tag(length as usize) as u32, hash.parameters().steps.len() as u32);
        let (first_in, first_out, stride) = (0, 0, length.into());
        Self {
            entry,
            first_in,
            first_out,
            stride,
            rows,
            length,
            tag,
            steps,
            skipped: 0,
            whole: false,
            level: 0,
            levels: 1,
            group,
        }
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

    /// All its arithmetic, on rows that stay in L1: row i starts at word i. One digest in 32 is stored.
    pub fn compute_only(self) -> Self {
        Self { stride: 1, skipped: 31, ..self }
    }

    /// All its loads and stores, with no permutation.
    pub fn data_only(self) -> Self {
        Self { steps: 0, ..self }
    }

    pub fn geometry(&self) -> Geometry {
        let threads =
            if self.entry == Entry::Spread { self.group * Self::SPREAD } else { self.group.min(Self::MOST_THREADS) };
        Geometry::linear(self.rows.div_ceil(self.group), threads, 0)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let Self {
            first_in, first_out, stride, rows, length, tag, steps, skipped, whole, level, levels, group, ..
        } = *self;
        let narrow = [rows, length, tag, steps, skipped, whole.into(), level, levels, group, 0];
        [bytemuck::cast_slice(&[first_in, first_out, stride]), bytemuck::cast_slice::<_, u8>(&narrow)].concat()
    }
}

/// One hash's kernels on a device, each loaded when it is first used, and their table.
pub struct Plan {
    module: Source,
    table: Buffer,
    kernels: [OnceLock<Kernel>; 3],
    loading: Mutex<()>,
}

impl Plan {
    pub fn new(device: &dyn Device, modules: &Modules, hash: Hash) -> Result<Self> {
        let (module, table) =
            (modules.get(&hash.module_name())?, upload_new(device, bytemuck::cast_slice(&table(hash)))?);
        Ok(Self { module, table, kernels: Default::default(), loading: Mutex::default() })
    }

    fn kernel(&self, device: &dyn Device, entry: Entry) -> Result<&Kernel> {
        let (_alone, slot) =
            (self.loading.lock().unwrap_or_else(PoisonError::into_inner), &self.kernels[entry as usize]);
        match slot.get() {
            Some(kernel) => Ok(kernel),
            None => device.load(&self.module, entry.name()).map(|kernel| slot.get_or_init(|| kernel)),
        }
    }

    /// Does `jobs` one after another, and returns the sum of their kernels' times in seconds.
    pub fn run(
        &self,
        device: &dyn Device,
        stream: &dyn Stream,
        jobs: &[Job],
        [input, output]: [&Buffer; 2],
    ) -> Result<f64> {
        let bytes: Vec<_> = jobs.iter().map(Job::bytes).collect();
        let launch = |(job, bytes): (&Job, _)| {
            let buffers = [input, output, &self.table].map(Argument::Buffer);
            let arguments = buffers.into_iter().chain([Argument::Bytes(bytes)]).collect();
            Ok(Launch { kernel: self.kernel(device, job.entry)?, geometry: job.geometry(), arguments })
        };
        let launches = jobs.iter().zip(bytes.iter().map(Vec::as_slice)).map(launch).collect::<Result<Vec<_>>>()?;
        stream.time_each(&launches)
    }
}
