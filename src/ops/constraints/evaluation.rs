//! A compiled circuit, and one evaluation of it on a device.

use super::circuit::{Circuit, MATRICES};
use super::schedule::Schedule;
use super::text::{THREADS, entry, module};
use crate::Buffer;
use crate::device::{Argument, Geometry, Kernel, LaunchSpec, Loader, Queue, Slice, locked};
use crate::error::Result;
use crate::field::{Quadratic, to_montgomery};
use crate::ops::fri::powers_of;
use crate::ops::strided::Strides;
use lru::LruCache;
use rayon::prelude::*;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

/// The most programs that are kept.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(32).unwrap();
/// The slots of all the rows that are in work have about this many words (256 MiB) at most.
const SLOT_WORDS: usize = 1 << 25;

/// The indices of a launch's buffers, after those of the matrices.
const POINTS: usize = MATRICES;
const CONSTANTS: usize = MATRICES + 1;
const SLOTS: usize = MATRICES + 2;
const QUOTIENT: usize = MATRICES + 3;

/// A circuit with its schedule. It is for one device, and keeps the kernels once it has compiled them there.
pub struct Program {
    pub(super) circuit: Arc<Circuit>,
    pub(super) schedule: Schedule,
    kernels: OnceLock<Vec<Arc<Kernel>>>,
}

/// The programs of recent circuits, for one device.
pub struct Programs(Mutex<LruCache<Arc<Circuit>, Arc<Program>>>);

impl Default for Programs {
    fn default() -> Self {
        Self(LruCache::new(CAPACITY).into())
    }
}

impl Programs {
    pub fn get(&self, circuit: Circuit) -> Arc<Program> {
        let circuit = Arc::new(circuit);
        let program =
            || Program { schedule: Schedule::new(&circuit), circuit: circuit.clone(), kernels: OnceLock::new() };
        locked(&self.0).get_or_insert(circuit.clone(), || program().into()).clone()
    }
}

impl Program {
    /// The PTX of kernel number `kernel`.
    pub(super) fn module(&self, kernel: usize) -> String {
        module(&self.circuit, &self.schedule, kernel)
    }

    /// The kernels, which the first call compiles on all cores.
    fn kernels(&self, loader: &Loader) -> Result<&[Arc<Kernel>]> {
        if let Some(kernels) = self.kernels.get() {
            return Ok(kernels);
        }
        let compile = |kernel| loader.generated_concurrently(&self.module(kernel), &entry(kernel));
        let kernels = (0..self.schedule.kernels.len()).into_par_iter().map(compile).collect::<Result<_>>()?;
        Ok(self.kernels.get_or_init(|| kernels))
    }

    /// The rows that the kernels take at a time, of `rows` in all.
    fn batch(&self, rows: usize) -> usize {
        rows.min(1 << (SLOT_WORDS / self.schedule.slot_count.max(1)).max(1).ilog2())
    }

    /// The words of device memory that an evaluation on `rows` rows takes besides its inputs, if it has this many scalars and
    /// periodic elements.
    pub fn words(&self, rows: usize, elements: usize) -> usize {
        2 * rows + self.batch(rows) * self.schedule.slot_count + 2 * self.circuit.constraints.len() + elements
    }
}

/// The evaluation of a program on the coset of `shift` with 2^(`log_rows` + `log_chunks`) points. Every element must be canonical.
///
/// The result has 2^`log_chunks` chunks. Chunk i has the points i, i + 2^`log_chunks` and so on, as a column-major matrix of the two
/// coefficients.
pub struct Evaluation<'a> {
    pub program: &'a Program,
    /// The matrices' values on the coset, in bit-reversed order.
    pub matrices: [(Slice<'a>, Strides); MATRICES],
    /// [The table of the points](crate::ops::fri::points).
    pub points: Slice<'a>,
    pub scalars: &'a [u64],
    /// A row-major table whose rows repeat in the coset's natural order. Their number is a power of two.
    pub periodic: &'a [u64],
    pub periodic_columns: usize,
    pub challenge: Quadratic,
    pub shift: u64,
    /// The log of the trace's height.
    pub log_rows: u32,
    pub log_chunks: u32,
}

impl Evaluation<'_> {
    pub(super) fn rows(&self) -> usize {
        1 << (self.log_rows + self.log_chunks)
    }

    pub(super) fn period(&self) -> usize {
        self.periodic.len() / self.periodic_columns
    }

    /// The power of the challenge for each constraint.
    pub(super) fn weights(&self) -> impl Iterator<Item = Quadratic> {
        powers_of(self.challenge, self.program.circuit.constraints.len()).into_iter().rev()
    }

    /// Each launch, with the number of its kernel. The buffers are those of [`Self::enqueue`].
    pub(super) fn launches(&self) -> impl Iterator<Item = (usize, LaunchSpec)> {
        let (batch, scalars) = (self.program.batch(self.rows()), 2 * self.program.circuit.constraints.len());
        let launch = move |kernel: usize, first_row: usize| {
            let mut launch =
                LaunchSpec::new(&entry(kernel), Geometry::linear((batch as u32).div_ceil(THREADS), THREADS, 0));
            for (buffer, (_, Strides { start, row, column })) in self.matrices.iter().enumerate() {
                launch = launch.pointer(buffer, 8 * *start as u64).value(*row as u32).value(*column as u32);
            }
            launch = launch.buffers([POINTS]).value(self.shift);
            for word in [0, scalars, scalars + self.scalars.len()] {
                launch = launch.pointer(CONSTANTS, 8 * word as u64);
            }
            launch = launch.value(self.periodic_columns as u32).value(self.period() as u32).buffers([SLOTS, QUOTIENT]);
            let sizes = [self.log_rows, self.log_chunks, first_row as u32, batch as u32];
            (kernel, sizes.into_iter().fold(launch, LaunchSpec::value))
        };
        let kernels = 0..self.program.schedule.kernels.len();
        (0..self.rows()).step_by(batch).flat_map(move |first| kernels.clone().map(move |kernel| launch(kernel, first)))
    }

    /// Enqueues the evaluation, and returns the buffer that gets the result. With a folder, it also waits, and
    /// [dumps](Self::dump) the evaluation there.
    pub fn enqueue(&self, queue: &Queue, folder: Option<&Path>) -> Result<Buffer> {
        let (device, weights) = (queue.device(), self.weights().flat_map(|weight| weight.0.map(to_montgomery)));
        let words = Vec::from_iter(weights.chain([self.scalars, self.periodic].into_iter().flatten().copied()));
        let mut constants = device.allocate(words.len())?;
        queue.upload(&mut constants, &words)?;
        let mut slots = device.allocate(self.program.batch(self.rows()) * self.program.schedule.slot_count)?;
        let mut quotient = device.allocate(2 * self.rows())?;

        let [first, second, third] = self.matrices.map(|(matrix, _)| matrix);
        let inputs = [first, second, third, self.points, (&constants).into()];
        let [first, second, third, points, table] = inputs.map(Argument::Read);
        let [slot_words, result] = [&mut slots, &mut quotient].map(|buffer| Argument::Write(buffer.into()));
        let on_cpu = |[first, second, third, points, _, _, mut result]: [Argument; 7]| {
            self.on_cpu([&first, &second, &third].map(Argument::words), points.words(), result.words_mut());
        };
        queue.run([first, second, third, points, table, slot_words, result], on_cpu, |loader| {
            let kernels = self.program.kernels(loader)?;
            Ok(self.launches().map(move |(kernel, launch)| (kernels[kernel].clone(), launch)))
        })?;
        folder.map_or(Ok(()), |folder| self.dump(queue, folder, inputs, (slots.len(), &quotient))).map(|()| quotient)
    }
}
