//! Timed and checked runs of the transforms.

use super::{Times, spread};
use crate::device::{Backend, Kernel, RawBuffer, require_memory, reserve_host_memory, upload_new};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::{LoadedSchedule, Schedule, TransformSpec, Tuning, cpu};
use std::sync::Arc;
use std::time::Instant;

/// The first and the last column of a result are checked.
const CHECKED_COLUMNS: usize = 2;
/// A row-major one is fetched about so many words at a time.
const PIECE_WORDS: usize = 1 << 22;

fn wrong(job: &TransformSpec, device: &str) -> Error {
    Error::Check(format!("WRONG RESULT from {device} for {} x 2^{} points", job.columns, job.log_n))
}

/// Holds some of so many columns of `input` to the output, whose words from a place on `read` fetches.
fn is_right(
    job: &TransformSpec,
    columns: u64,
    input: &[u64],
    read: impl Fn(usize, &mut [u64]) -> Result<()>,
) -> Result<bool> {
    let ([rows, extended], width) = (job.words(1).map(|words| words as usize), job.columns as usize);
    reserve_host_memory(8 * (rows + extended) as u64)?;
    let mut output = vec![0; extended];
    spread(columns as usize, CHECKED_COLUMNS).try_fold(true, |all, column| {
        if !job.is_row_major() {
            read(column * extended, &mut output)?;
            return Ok(all && job.holds_at_a_point(&input[column * rows..][..rows], &output));
        }
        let piece_rows = (PIECE_WORDS / width).clamp(1, extended);
        let mut piece = vec![0; piece_rows * width];
        for (index, own) in output.chunks_mut(piece_rows).enumerate() {
            read(index * piece.len(), &mut piece[..own.len() * width])?;
            own.iter_mut().zip(piece[column..].iter().step_by(width)).for_each(|(own, word)| *own = *word);
        }
        let input = Vec::from_iter(input[column..].iter().copied().step_by(width).take(rows));
        Ok(all && job.holds_at_a_point(&input, &output))
    })
}

/// On all the cores.
pub fn on_cpu(job: TransformSpec, input: &[u64]) -> Result<Times> {
    let (plan, [words, extended]) = (cpu::CpuTransform::new(job), job.words(job.columns).map(|words| words as usize));
    let (mut output, mut scratch) = (vec![0; extended], vec![0; cpu::CpuTransform::scratch_bytes(&job) as usize / 8]);
    let times = Times::repeat(|| {
        output[..words].copy_from_slice(&input[..words]);
        let start = Instant::now();
        plan.run(&input[..words], &mut output, &mut scratch);
        Ok(start.elapsed().as_secs_f64())
    })?;
    let holds = is_right(&job, job.columns, input, |start, words| {
        words.copy_from_slice(&output[start..][..words.len()]);
        Ok(())
    })?;
    if holds { Ok(times) } else { Err(wrong(&job, "the CPU")) }
}

/// A device with an input on it, and room for twice as much output.
pub struct Rig<'a> {
    device: &'a dyn Backend,
    kernel: Arc<Kernel>,
    input: &'a [u64],
    source: RawBuffer,
    result: RawBuffer,
}

impl<'a> Rig<'a> {
    /// What it takes of the device for each word of the input, scratch memory included.
    pub const BYTES_PER_WORD: u64 = 34;

    pub fn new(device: &'a dyn Backend, kernel: Arc<Kernel>, input: &'a [u64]) -> Result<Self> {
        require_memory(device, Self::BYTES_PER_WORD * input.len() as u64)?;
        let source = upload_new(device, bytemuck::cast_slice(input))?;
        Ok(Self { device, kernel, input, result: device.allocate(2 * source.bytes())?, source })
    }

    fn read(&self, start: usize, words: &mut [u64]) -> Result<()> {
        self.device.stream()?.download(&self.result, 8 * start as u64, bytemuck::cast_slice_mut(words))
    }

    fn is_right(&self, job: &TransformSpec, program: &Schedule, mode: Mode) -> Result<bool> {
        let columns = match mode {
            Mode::Full => job.columns,
            Mode::ComputeOnly => job.columns.min(program.compute_only_columns()),
            Mode::DataOnly => {
                let moved = |word| self.input[program.moved_to(word as u64) as usize];
                let mut sample = spread(job.words(job.columns)[0] as usize, 98);
                let mut own = [0];
                return sample
                    .try_fold(true, |all, word| self.read(word, &mut own).map(|()| all && own == [moved(word)]));
            }
        };
        is_right(job, columns, self.input, |start, words| self.read(start, words))
    }

    /// On a GPU each timed run is queued behind another, so the host's delay in starting it is left out.
    pub fn time(&self, job: TransformSpec, tuning: Tuning, mode: Mode) -> Result<Times> {
        let (device, stream) = (self.device, self.device.stream()?);
        let plan = LoadedSchedule::new(device, self.kernel.clone(), Schedule::new(&job, device.limits(), tuning)?)?;
        let input = if job.log_blowup() == 0 { &self.result } else { &self.source };
        let run = || plan.queue(&*stream, [input, &self.result], job.columns, mode);
        stream.copy((&self.result, 0), (&self.source, 0), 8 * job.words(job.columns)[0])?;
        let first = stream.time(&run)?;
        if !self.is_right(&job, &plan.program, mode)? {
            return Err(wrong(&job, device.name()));
        } else if device.is_emulated() {
            return Ok(Times::of(&[first]));
        }
        Times::when_warm(|| {
            (0..if first < 1e-3 { 4 } else { 1 }).try_for_each(|_| run()).and_then(|()| stream.time(&run))
        })
    }
}
