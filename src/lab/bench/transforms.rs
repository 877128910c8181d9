//! The NTTs and LDEs that are benchmarked, and a rig that checks and times them on any device.

use super::{Times, require_right, spread, timing};
use crate::device::{Queue, Slice, reserve_host_memory};
use crate::error::Result;
use crate::ops::Mode;
use crate::ops::ntt::{Engine, MAX_LOG_N, Schedule, TransformSpec, Tuning};
use crate::{Buffer, Caching, Device, Layout, Lde, Ntt, Order};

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
    Ok(match (device.is_gpu(), is_quick) {
        (true, false) => (device.free_memory()? / BYTES_PER_WORD).max(1 << 22).ilog2().min(MAX_LOG_N),
        (true, true) | (false, false) => 22,
        (false, true) => 16,
    })
}

/// Up to three batches that fill the input, and one single transform, each in every direction, order and layout.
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
            ("row-major", ntt.layout(Layout::RowMajor), Mode::Full),
        ];
        let gpu_only = [
            ("in DRAM", ntt.caching(Caching::Dram), Mode::Full),
            ("in L2", ntt.caching(Caching::L2), Mode::Full),
            ("measured", ntt.caching(Caching::Measure), Mode::Full),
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

/// LDEs of the given shapes in both layouts, and row-major with bit-reversed rows. The rows shrink with the input, and
/// a result is twice the input's size.
pub fn lde_cases(log_words: u32, shapes: &[(u32, usize)]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (kind, layout, order) in [
        ("column-major", Layout::ColumnMajor, Order::Natural),
        ("row-major", Layout::RowMajor, Order::Natural),
        ("row-major nr", Layout::RowMajor, Order::BitReversed),
    ] {
        for &(log_rows, blowup) in shapes {
            let log_rows = log_rows.saturating_sub(MAX_LOG_N - log_words);
            let lde = Lde::new(log_rows, (2 << (log_words - log_rows)) / blowup, blowup).layout(layout).order(order);
            cases.push(Case::new(kind, lde.spec()?, Mode::Full));
        }
    }
    Ok(cases)
}

/// Whether the first and the last of `columns` columns of the result are the transform of the input's.
fn is_right(spec: &TransformSpec, columns: u64, input: &[u64], results: &Buffer) -> Result<bool> {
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

/// A device with the input in `source`, and room for twice as much output in `result`. It checks and times any case.
pub struct Rig<'a> {
    device: &'a Device,
    input: &'a [u64],
    source: Buffer,
    result: Buffer,
}

impl<'a> Rig<'a> {
    pub fn new(device: &'a Device, input: &'a [u64]) -> Result<Self> {
        device.require_memory(BYTES_PER_WORD * input.len() as u64)?;
        Ok(Self { device, input, source: device.upload(input)?, result: device.allocate(2 * input.len())? })
    }

    fn is_right(&self, Case { spec, mode, .. }: &Case, schedule: Option<&Schedule>) -> Result<bool> {
        let Self { input, result, .. } = self;
        match (mode, schedule) {
            (Mode::Full, _) | (_, None) => is_right(spec, spec.columns, input, result),
            (Mode::ComputeOnly, Some(schedule)) => {
                is_right(spec, spec.columns.min(schedule.compute_only_columns()), input, result)
            }
            (Mode::DataOnly, Some(schedule)) => {
                spread(spec.words(spec.columns)[0] as usize, 98).try_fold(true, |all, index| {
                    let mut word = [0];
                    result.read(index, &mut word)?;
                    Ok(all && word == [input[schedule.data_only_source(index as u64) as usize]])
                })
            }
        }
    }

    /// Runs a case `runs_ahead` times and then once more, and returns the seconds of the last run.
    fn run(&mut self, engine: &Engine, mode: Mode, runs_ahead: usize) -> Result<f64> {
        let [input_words, output_words] = engine.spec.words(engine.spec.columns).map(|words| words as usize);
        // An NTT works in place.
        let input = if input_words == output_words { Slice::EMPTY } else { self.source.slice(..input_words)? };
        let mut run = |queue: &Queue| engine.enqueue(queue, (input, self.result.slice_mut(..output_words)?), mode);
        let queue = self.device.queue()?;
        (0..runs_ahead).try_for_each(|_| run(&queue))?;
        queue.timed(run)?.seconds()
    }

    pub fn time(&mut self, case @ Case { spec, .. }: &Case) -> Result<Times> {
        let (engine, words) = (Engine::new(*spec, self.device, case.tuning)?, spec.words(spec.columns)[0] as usize);
        self.device.queue()?.copy(self.result.slice_mut(..words)?, self.source.slice(..words)?)?;
        let checked_seconds = self.run(&engine, case.mode, 0)?;
        case.require(self.is_right(case, engine.schedule())?, &self.device.name())?;
        if self.device.is_emulated() {
            return Ok(Times::of(&[checked_seconds]));
        }
        // On a GPU each timed run is queued behind others, which hides the host's delay in launching it.
        let runs_ahead = usize::from(self.device.is_gpu()) * if checked_seconds < 1e-3 { 4 } else { 1 };
        timing::measure(false, || self.run(&engine, case.mode, runs_ahead))
    }
}
