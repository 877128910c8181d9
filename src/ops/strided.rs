//! Launches `ptx/kernels/strided-copy.ptx`, which copies a matrix from one layout to another. The CPU's counterpart of
//! the kernel is here too.

use crate::Layout;
use crate::device::{Argument, Geometry, Kernel, LaunchSpec, Loader, Queue, Slice, SliceMut};
use crate::error::Result;
use rayon::prelude::*;
use std::sync::Arc;

/// A block's threads along a row and down a column. A warp then covers whole sectors in either layout.
const BLOCK: [u32; 3] = [4, 64, 1];
/// The fewest words that are worth a rayon task.
const GRAIN: usize = 1 << 12;

/// `index` with its low `log_n` bits in reverse order.
pub fn reversed(index: usize, log_n: u32) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - log_n).unwrap_or(0)
}

/// Where a matrix lies in a buffer: the element in row i and column j is word `start + i * row + j * column`.
#[derive(Clone, Copy, Debug)]
pub struct Strides {
    pub start: usize,
    pub row: usize,
    pub column: usize,
}

impl Strides {
    /// A whole matrix of this many rows and columns.
    pub fn of(layout: Layout, rows: usize, columns: usize) -> Self {
        if layout == Layout::RowMajor { Self::row_major(0, columns) } else { Self::column_major(0, rows) }
    }

    /// Part of a row-major matrix that has `width` columns.
    pub fn row_major(start: usize, width: usize) -> Self {
        Self { start, row: width, column: 1 }
    }

    /// Part of a column-major matrix that has `height` rows.
    pub fn column_major(start: usize, height: usize) -> Self {
        Self { start, row: 1, column: height }
    }

    /// The part of the matrix from this row on.
    pub fn starting_at(self, row: usize) -> Self {
        Self { start: self.start + row * self.row, ..self }
    }
}

/// A copy of a matrix with fewer than 2^32 rows and columns. In the destination the rows must not be interleaved with
/// each other, or else the columns must not.
#[derive(Clone, Copy, Debug)]
pub struct StridedCopy {
    pub rows: usize,
    pub columns: usize,
    pub from: Strides,
    pub to: Strides,
    /// Whether the rows go into bit-reversed order. Their number must then be a power of two, and they must not be
    /// interleaved in the destination.
    pub reverses: bool,
}

impl StridedCopy {
    pub const MODULE: &str = "strided-copy";
    const ENTRY: &str = "copy";

    pub fn new(rows: usize, columns: usize, from: Strides, to: Strides) -> Self {
        Self { rows, columns, from, to, reverses: false }
    }

    pub fn kernel(loader: &Loader) -> Result<Arc<Kernel>> {
        loader.kernel(Self::MODULE, Self::ENTRY)
    }

    /// The kernel launch. Buffer 0 is the source, and buffer 1 the destination.
    pub fn launch(&self) -> LaunchSpec {
        self.launch_before_picks().value(0u64).value(0u32)
    }

    fn launch_before_picks(&self) -> LaunchSpec {
        let geometry = Geometry { block: BLOCK, ..Geometry::linear((self.rows as u32).div_ceil(BLOCK[1]), 1, 0) };
        let reversed_bits = if self.reverses { self.rows.ilog2() } else { 0 };
        let spec = LaunchSpec::new(Self::ENTRY, geometry).value(self.rows as u32).value(self.columns as u32);
        [self.from, self.to]
            .iter()
            .enumerate()
            .fold(spec, |spec, (buffer, end)| {
                spec.pointer(buffer, 8 * end.start as u64).value(8 * end.row as u64).value(8 * end.column as u64)
            })
            .value(reversed_bits)
    }

    pub fn on_cpu(&self, source: &[u64], destination: &mut [u64]) {
        // Each task takes whole lines of the destination: its rows, or else its columns.
        let Self { from, to, .. } = *self;
        let (along_rows, along_columns) = ((self.rows, from.row, to.row), (self.columns, from.column, to.column));
        let is_by_rows = self.reverses || self.columns > 1 && (self.rows == 1 || to.row >= to.column);
        let [(lines, from_line, to_line), (length, from_step, to_step)] =
            if is_by_rows { [along_rows, along_columns] } else { [along_columns, along_rows] };
        let line_words = to_line.max((length - 1) * to_step + 1);
        let tasks =
            destination[to.start..].par_chunks_mut(line_words).take(lines).with_min_len((GRAIN / length).max(1));
        let copy = |line: usize, first: usize, words: &mut [u64]| {
            let line = if self.reverses { reversed(line, lines.ilog2()) } else { line };
            let cells = source[from.start + line * from_line + first * from_step..].iter().step_by(from_step);
            words.iter_mut().step_by(to_step).zip(cells).take(length - first).for_each(|(to, from)| *to = *from);
        };
        tasks.enumerate().for_each(|(line, words)| {
            if length <= GRAIN {
                return copy(line, 0, words);
            }
            let parts = words.par_chunks_mut(GRAIN * to_step).take(length.div_ceil(GRAIN));
            parts.enumerate().for_each(|(part, words)| copy(line, part * GRAIN, words));
        });
    }

    pub fn enqueue(&self, queue: &Queue, source: Slice, destination: SliceMut) -> Result<()> {
        queue.run(
            [Argument::Read(source), Argument::Write(destination)],
            |[source, mut destination]| self.on_cpu(source.words(), destination.words_mut()),
            |loader| Ok([(Self::kernel(loader)?, self.launch())]),
        )
    }

    /// Like [`Self::enqueue`], but row i of the destination is row `picks[i] >> shift` of the source.
    pub fn enqueue_picked(
        &self,
        queue: &Queue,
        [source, picks]: [Slice; 2],
        shift: u32,
        destination: SliceMut,
    ) -> Result<()> {
        let on_cpu = |[source, mut destination, picks]: [Argument; 3]| {
            for (row, &pick) in picks.words().iter().enumerate() {
                let from = self.from.starting_at((pick >> shift) as usize);
                Self::new(1, self.columns, from, self.to.starting_at(row))
                    .on_cpu(source.words(), destination.words_mut());
            }
        };
        queue.run([Argument::Read(source), Argument::Write(destination), Argument::Read(picks)], on_cpu, |loader| {
            Ok([(Self::kernel(loader)?, self.launch_before_picks().buffers([2]).value(shift))])
        })
    }
}
