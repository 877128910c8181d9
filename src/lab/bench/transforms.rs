//! The NTTs and LDEs that are benchmarked, and a rig that checks and times them on any device.

use super::{Results, Times, require_right, spread, timing};
use crate::device::{Backend, Kernel, RawBuffer, require_memory, reserve_host_memory, upload_new};
use crate::error::Result;
use crate::ops::Mode;
use crate::ops::ntt::cpu::CpuTransform;
use crate::ops::ntt::{LoadedSchedule, MAX_LOG_N, Schedule, TransformSpec, Tuning};
use crate::{Caching, Device, Layout, Lde, Ntt, Order};
use std::sync::Arc;

/// The shift of the coset cases.
const COSET: u64 = 7;
/// The LDEs of a full-size run: the base-2 logarithm of the rows, and the blowup.
pub const LDE_SHAPES: [(u32, usize); 5] = [(20, 8), (16, 8), (24, 8), (20, 2), (20, 128)];
/// The device memory that the rig needs for each word of input: the input, twice as much output, and scratch space.
const BYTES_PER_WORD: u64 = 34;
/// The check downloads a row-major result in pieces of about this many words.
const PIECE_WORDS: usize = 1 << 22;

/// One transform to time.
#[derive(Clone, Copy)]
pub struct Case {
    /// What sets it apart from other cases of the same shape, such as "inverse" or "row-major".
    pub kind: &'static str,
    pub spec: TransformSpec,
    pub tuning: Tuning,
    pub mode: Mode,
}

impl Case {
    fn new(kind: &'static str, (spec, tuning): (TransformSpec, Tuning), mode: Mode) -> Self {
        Self { kind, spec, tuning, mode }
    }

    /// The shape in words, such as `2^20 x 64, blowup 8`.
    pub fn shape(&self) -> String {
        let blowup = 1 << self.spec.log_blowup();
        let suffix = if blowup > 1 { format!(", blowup {blowup}") } else { String::new() };
        format!("2^{} x {}{suffix}", self.spec.log_n, self.spec.columns)
    }

    /// The number of elements in the result.
    pub fn elements(&self) -> u64 {
        self.spec.words(self.spec.columns)[1]
    }

    /// Fails with an error that blames `device`, unless `is_right`.
    fn require(&self, is_right: bool, device: &str) -> Result<()> {
        require_right(is_right, format!("{device} for {} x 2^{} points", self.spec.columns, self.spec.log_n))
    }
}

/// The base-2 logarithm of the number of input words. A full run on a GPU uses 2 GiB, or as much as there is room for.
pub fn log_words(device: &Device, is_quick: bool) -> Result<u32> {
    Ok(match (device.kernels().filter(|_| device.is_gpu()), is_quick) {
        (Some(gpu), false) => (gpu.free_memory()? / BYTES_PER_WORD).max(1 << 22).ilog2().min(MAX_LOG_N),
        (Some(_), true) | (None, false) => 22,
        (None, true) => 16,
    })
}

/// Up to three batches that fill the input, and one single transform, each in every direction and order.
pub fn ntt_cases(log_words: u32, is_gpu: bool) -> Result<Vec<Case>> {
    let sizes = [20, 16, 24].into_iter().filter(|&log_n| log_n < log_words);
    let batches = sizes.map(|log_n| Ntt::new(log_n).batch(1 << (log_words - log_n)));
    let variants = |ntt: Ntt| {
        let everywhere = [
            ("forward", ntt, Mode::Full),
            ("inverse", ntt.inverse(), Mode::Full),
            ("coset", ntt.coset(COSET), Mode::Full),
            ("inverse coset", ntt.coset(COSET).inverse(), Mode::Full),
            ("nr", ntt.orders(Order::Natural, Order::BitReversed), Mode::Full),
            ("rn", ntt.orders(Order::BitReversed, Order::Natural), Mode::Full),
        ];
        let gpu_only = [
            ("in DRAM", ntt.caching(Caching::Dram), Mode::Full),
            ("in L2", ntt.caching(Caching::L2), Mode::Full),
            (Mode::ComputeOnly.name(), ntt, Mode::ComputeOnly),
            (Mode::DataOnly.name(), ntt, Mode::DataOnly),
        ];
        everywhere.into_iter().chain(gpu_only.into_iter().filter(|_| is_gpu))
    };
    let cases = batches.chain([Ntt::new(log_words.min(20))]).flat_map(variants);
    cases.map(|(kind, ntt, mode)| Ok(Case::new(kind, ntt.spec()?, mode))).collect()
}

/// A forward NTT of every size from 2^4 points up, each in a batch that fills the input.
pub fn sweep_cases(log_words: u32) -> Result<Vec<Case>> {
    let batch = |log_n| Ntt::new(log_n).batch(1 << (log_words - log_n));
    (4..=log_words).map(|log_n| Ok(Case::new("sweep", batch(log_n).spec()?, Mode::Full))).collect()
}

/// LDEs of the given shapes in both layouts. The rows shrink with the input, and a result is twice the input's size.
pub fn lde_cases(log_words: u32, shapes: &[(u32, usize)]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (kind, layout) in [("column-major", Layout::ColumnMajor), ("row-major", Layout::RowMajor)] {
        for &(log_rows, blowup) in shapes {
            let log_rows = log_rows.saturating_sub(MAX_LOG_N - log_words);
            let lde = Lde::new(log_rows, (2 << (log_words - log_rows)) / blowup, blowup).layout(layout);
            cases.push(Case::new(kind, lde.spec()?, Mode::Full));
        }
    }
    Ok(cases)
}

/// Whether the first and the last of `columns` columns of the result are the transform of the input's.
fn is_right(spec: &TransformSpec, columns: u64, input: &[u64], results: Results) -> Result<bool> {
    let [input_rows, output_rows] = spec.words(1).map(|words| words as usize);
    let width = spec.columns as usize;
    reserve_host_memory(8 * (input_rows + output_rows) as u64)?;
    let mut output = vec![0; output_rows];
    spread(columns as usize, 2).try_fold(true, |all, column| {
        if !spec.is_row_major() {
            results.read(column * output_rows, &mut output)?;
            return Ok(all && spec.holds_at_a_point(&input[column * input_rows..][..input_rows], &output));
        }
        let piece_rows = (PIECE_WORDS / width).clamp(1, output_rows);
        let mut piece = vec![0; piece_rows * width];
        for (index, part) in output.chunks_mut(piece_rows).enumerate() {
            results.read(index * piece.len(), &mut piece[..part.len() * width])?;
            part.iter_mut().zip(piece[column..].iter().step_by(width)).for_each(|(to, from)| *to = *from);
        }
        let input = Vec::from_iter(input[column..].iter().copied().step_by(width).take(input_rows));
        Ok(all && spec.holds_at_a_point(&input, &output))
    })
}

/// Puts `input` on `device` once, and returns a function that checks and times any case on that input.
pub fn timer<'a>(device: &'a Device, input: &'a [u64]) -> Result<impl Fn(&Case) -> Result<Times>> {
    let rig = device.kernels().map(|backend| Rig::new(backend, device.pass_kernel()?, input)).transpose()?;
    Ok(move |case: &Case| rig.as_ref().map_or_else(|| time_on_cpu(case, input), |rig| rig.time(case)))
}

fn time_on_cpu(case @ Case { spec, .. }: &Case, input: &[u64]) -> Result<Times> {
    let transform = CpuTransform::new(*spec);
    let input = &input[..spec.words(spec.columns)[0] as usize];
    let mut output = vec![0; case.elements() as usize];
    let mut scratch = vec![0; CpuTransform::scratch_bytes(spec) as usize / 8];
    let times = timing::measure(false, || {
        output[..input.len()].copy_from_slice(input);
        Ok(timing::host_seconds(|| transform.run(input, &mut output, &mut scratch)))
    })?;
    case.require(is_right(spec, spec.columns, input, Results::Host(&output))?, "the CPU").map(|()| times)
}

/// A GPU or an emulator with the input in `source`, and room for twice as much output in `result`.
struct Rig<'a> {
    device: &'a dyn Backend,
    kernel: Arc<Kernel>,
    input: &'a [u64],
    source: RawBuffer,
    result: RawBuffer,
}

impl<'a> Rig<'a> {
    fn new(device: &'a dyn Backend, kernel: Arc<Kernel>, input: &'a [u64]) -> Result<Self> {
        require_memory(device, BYTES_PER_WORD * input.len() as u64)?;
        let source = upload_new(device, bytemuck::cast_slice(input))?;
        Ok(Self { device, kernel, input, result: device.allocate(2 * source.bytes())?, source })
    }

    fn is_right(&self, Case { spec, mode, .. }: &Case, schedule: &Schedule, results: Results) -> Result<bool> {
        match mode {
            Mode::Full => is_right(spec, spec.columns, self.input, results),
            Mode::ComputeOnly => is_right(spec, spec.columns.min(schedule.compute_only_columns()), self.input, results),
            Mode::DataOnly => spread(spec.words(spec.columns)[0] as usize, 98).try_fold(true, |all, index| {
                let mut word = [0];
                results.read(index, &mut word)?;
                Ok(all && word == [self.input[schedule.data_only_source(index as u64) as usize]])
            }),
        }
    }

    fn time(&self, case @ Case { spec, .. }: &Case) -> Result<Times> {
        let stream = self.device.stream()?;
        let schedule = Schedule::new(spec, self.device.limits(), case.tuning)?;
        let loaded = LoadedSchedule::new(self.device, self.kernel.clone(), schedule)?;
        // An NTT works in place.
        let input = if spec.log_blowup() == 0 { &self.result } else { &self.source };
        let run = || loaded.queue(&*stream, [input, &self.result], spec.columns, case.mode);
        stream.copy((&self.result, 0), (&self.source, 0), 8 * spec.words(spec.columns)[0])?;
        let checked_seconds = stream.time(&run)?;
        let results = Results::Device(&*stream, &self.result);
        case.require(self.is_right(case, &loaded.schedule, results)?, self.device.name())?;
        if self.device.is_emulated() {
            return Ok(Times::of(&[checked_seconds]));
        }
        // Each timed run is queued behind others, which hides the host's delay in launching it.
        let runs_ahead = if checked_seconds < 1e-3 { 4 } else { 1 };
        timing::measure(false, || (0..runs_ahead).try_for_each(|_| run()).and_then(|()| stream.time(&run)))
    }
}
