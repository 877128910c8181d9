//! Brings a commitment's columns to its device, and its by-products to the host. The device keeps columns whole, so a
//! row-major matrix is transposed on the way.

use super::ledger::{Ledger, Phase};
use super::shape::{Shape, pieces};
use crate::device::{PIECE_WORDS, Piece, Queue, Slice, SliceMut, host_zeros};
use crate::error::Result;
use crate::ops::strided::{StridedCopy, Strides};
use crate::{Buffer, Layout};
use std::ops::Range;
use std::time::Instant;

/// A download transposes this many rows of all of a piece's columns at a time, so that the rows stay in its cache.
const BLOCK_ROWS: usize = 1 << 8;
/// The words in a cache line of the host. A piece has at least this many columns, so that it reads each line once.
pub const LINE_WORDS: usize = 8;
/// The rows of a line each that an upload reads before it writes any of them.
const TILE_ROWS: usize = 64;

const UPLOAD: Phase = |usage| &mut usage.upload_seconds;
pub const DOWNLOAD: Phase = |usage| &mut usage.download_seconds;

/// Reads a matrix by columns: `source(column, first_row, words)` fills `words` from that column, starting at that row.
pub type ColumnSource<'a> = dyn Fn(usize, usize, &mut [u64]) + Sync + 'a;
/// Reads a matrix by rows: `source(row, words)` fills `words` with that row.
pub type RowSource<'a> = dyn Fn(usize, &mut [u64]) + Sync + 'a;

/// How a trace lies in memory. The `degree` coefficients of one element are adjacent words in either layout.
#[derive(Clone, Copy)]
pub struct TraceLayout {
    pub layout: Layout,
    pub degree: usize,
}

impl TraceLayout {
    /// Where the columns `column`, `column + degree`, `column + 2 * degree` and so on lie.
    pub fn strides(self, shape: &Shape, column: usize) -> Strides {
        let (degree, rows) = (self.degree, shape.rows());
        match self.layout {
            Layout::RowMajor => Strides { start: column, row: shape.width, column: degree },
            Layout::ColumnMajor => {
                Strides { start: column / degree * degree * rows + column % degree, row: degree, column: degree * rows }
            }
        }
    }
}

/// Where a commitment's columns come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Host(&'a ColumnSource<'a>),
    /// A row-major trace in host memory.
    Rows(&'a [u64]),
    Device(Slice<'a>, TraceLayout),
}

/// The rows of a piece that has `columns` columns. This is a power of two, and so divides `rows`.
fn piece_rows(columns: usize, rows: usize) -> usize {
    rows.min(1 << (PIECE_WORDS / columns).max(1).ilog2())
}

/// Fills `staged` with `height` rows of some columns, one column after another. `matrix` starts at their first element,
/// and is row-major with `width` columns.
///
/// Each row is a cache miss. Reading a whole tile of them before any is written lets the misses overlap.
fn transpose(matrix: &[u64], width: usize, staged: &mut [u64], height: usize) {
    for (first, columns) in (0..).step_by(LINE_WORDS).zip(staged.chunks_mut(LINE_WORDS * height)) {
        let count = columns.len() / height;
        let mut tile = [[0; LINE_WORDS]; TILE_ROWS];
        for rows in pieces(0..height, TILE_ROWS) {
            for (line, row) in tile.iter_mut().zip(rows.clone()) {
                match &matrix[row * width + first..] {
                    rest if count == LINE_WORDS => line.copy_from_slice(&rest[..LINE_WORDS]),
                    rest => line[..count].copy_from_slice(&rest[..count]),
                }
            }
            for (at, column) in (0..LINE_WORDS).zip(columns.chunks_mut(height)) {
                column[rows.clone()].iter_mut().zip(&tile).for_each(|(word, line)| *word = line[at]);
            }
        }
    }
}

impl Source<'_> {
    /// Enqueues the copying of some columns of the trace to the start of `to`, one column after another.
    pub fn fetch(self, queue: &Queue, shape: &Shape, columns: Range<usize>, to: &mut Buffer) -> Result<()> {
        let (rows, width, first_column) = (shape.rows(), shape.width, columns.start);
        match self {
            Self::Host(source) => upload_columns(queue, [rows, columns.len()], to, |[row, column], height, staged| {
                for (column, words) in (first_column + column..).zip(staged.chunks_mut(height)) {
                    source(column, row, words);
                }
            }),
            Self::Rows(trace) => upload_columns(queue, [rows, columns.len()], to, |[row, column], height, staged| {
                transpose(&trace[row * width + first_column + column..], width, staged, height)
            }),
            Self::Device(trace, layout) => (0..layout.degree.min(columns.len())).try_for_each(|first| {
                let (count, from) =
                    ((columns.len() - first).div_ceil(layout.degree), layout.strides(shape, first_column + first));
                let places = Strides::column_major(first * rows, layout.degree * rows);
                StridedCopy::new(rows, count, from, places).enqueue(queue, trace, to.into())
            }),
        }
    }
}

/// Uploads a column-major matrix. `fill` gets a piece's first row and column, its number of rows, and its staging buffer.
fn upload_columns(
    queue: &Queue,
    [rows, columns]: [usize; 2],
    to: &mut Buffer,
    fill: impl Fn([usize; 2], usize, &mut [u64]) + Sync,
) -> Result<()> {
    let height = piece_rows(columns.min(LINE_WORDS), rows);
    let piece = |(block, first_row): (Range<usize>, usize)| {
        let starts = (block.start * rows + first_row..block.end * rows).step_by(rows);
        // Whole columns are adjacent on the device too, so they take only one copy.
        let (count, length) = if height == rows { (1, block.len() * rows) } else { (block.len(), height) };
        Piece {
            runs: starts.take(count).map(|start| start..start + length).collect(),
            payload: [first_row, block.start],
        }
    };
    let blocks = |first_row| pieces(0..columns, PIECE_WORDS / height).map(move |block| (block, first_row));
    let all = (0..rows).step_by(height).flat_map(blocks).map(piece).collect();
    queue.upload_pieces(to.into(), all, |corner, staged| fill(corner, height, staged))
}

impl Ledger<'_> {
    /// Runs a transfer, and adds the host's time for it to the usage.
    pub fn transfer<T>(&mut self, phase: Phase, transfer: impl FnOnce(&Queue) -> Result<T>) -> Result<T> {
        let start = Instant::now();
        transfer(&self.transfers).inspect(|_| *phase(&mut self.account.usage) += start.elapsed().as_secs_f64())
    }

    /// Does [`Source::fetch`] on the right queue, and adds its time to the usage.
    pub fn fetch_columns(
        &mut self,
        source: Source,
        shape: &Shape,
        columns: Range<usize>,
        to: &mut Buffer,
    ) -> Result<()> {
        if let Source::Device(..) = source {
            return self.push(UPLOAD, 0, |queue| source.fetch(queue, shape, columns, to));
        }
        to.wait()?;
        self.transfer(UPLOAD, |queue| source.fetch(queue, shape, columns, to))
    }

    /// Uploads words to the start of `to`.
    pub fn upload(&mut self, words: &[u64], to: &mut Buffer) -> Result<()> {
        to.wait()?;
        self.transfer(UPLOAD, |queue| queue.upload(to.slice_mut(..words.len())?, words))
    }

    /// Uploads the rows of `width` words that fill `to`, starting with the source's row `first_row`.
    pub fn upload_rows(&mut self, source: &RowSource, first_row: usize, width: usize, to: SliceMut) -> Result<()> {
        let piece =
            |rows: Range<usize>| Piece::consecutive(width * rows.start, width * rows.len(), first_row + rows.start);
        let all = pieces(0..to.len() / width, (PIECE_WORDS / width).max(1)).map(piece).collect();
        let fill = |first: usize, staged: &mut [u64]| {
            (first..).zip(staged.chunks_mut(width)).for_each(|(row, words)| source(row, words))
        };
        self.transfer(UPLOAD, |queue| queue.upload_pieces(to, all, fill))
    }

    /// Downloads a slice, after waiting for the kernels that write it.
    pub fn download(&mut self, from: Slice, to: &mut [u64]) -> Result<()> {
        self.transfers.wait_to_read(from)?;
        self.transfer(DOWNLOAD, |queue| queue.download(to, from))
    }

    /// Downloads the columns of `rows` words that fill `from`.
    pub fn download_columns(&mut self, from: Slice, rows: usize) -> Result<Vec<Vec<u64>>> {
        let mut columns = Vec::from_iter((0..from.len() / rows).map(|_| host_zeros(rows)));
        let parts = columns.iter_mut().flat_map(|column| column.chunks_mut(PIECE_WORDS));
        let all = (0..)
            .zip(parts)
            .map(|(number, words)| Piece::consecutive(number * words.len(), words.len(), words))
            .collect();
        self.transfers.wait_to_read(from)?;
        self.transfer(DOWNLOAD, |queue| {
            queue.download_pieces(from, all, |words, staged| words.copy_from_slice(staged))
        })?;
        Ok(columns)
    }

    /// Downloads the columns of `rows` words that start at the offsets `starts`, as a row-major matrix.
    pub fn download_transposed(&mut self, from: Slice, starts: &[usize], rows: usize) -> Result<Vec<u64>> {
        let (width, height) = (starts.len(), piece_rows(starts.len(), rows));
        let mut matrix = host_zeros(width * rows);
        let runs = |first: usize| starts.iter().map(|start| start + first..start + first + height).collect();
        let parts = (0..rows).step_by(height).zip(matrix.chunks_mut(width * height));
        let all = parts.map(|(first, payload)| Piece { runs: runs(first), payload }).collect();
        let transpose = |part: &mut [u64], staged: &[u64]| {
            for (number, block) in part.chunks_mut(BLOCK_ROWS * width).enumerate() {
                for (column, words) in staged.chunks(height).enumerate() {
                    block
                        .chunks_mut(width)
                        .zip(&words[number * BLOCK_ROWS..])
                        .for_each(|(row, word)| row[column] = *word);
                }
            }
        };
        self.transfers.wait_to_read(from)?;
        self.transfer(DOWNLOAD, |queue| queue.download_pieces(from, all, transpose)).map(|()| matrix)
    }
}
