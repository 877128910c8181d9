//! Brings a commitment's columns to its device, and its by-products to the host. The device keeps columns whole, so a
//! row-major matrix is transposed on the way.

use super::ledger::{Ledger, Phase};
use super::shape::Shape;
use crate::device::{PIECE_WORDS, Piece, Queue, Slice, SliceMut, host_zeros};
use crate::error::Result;
use crate::ops::pieces;
use crate::ops::strided::{StridedCopy, Strides};
use crate::{Buffer, Layout};
use std::ops::Range;
use std::time::Instant;

/// A thread transposes this many rows of all of a piece's columns at a time, so that the rows stay in its cache.
const BLOCK_ROWS: usize = 1 << 8;
/// The words in a cache line of the host. A piece has at least this many columns, so that it reads each line once.
pub const LINE_WORDS: usize = 8;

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
    Device(Slice<'a>, TraceLayout),
}

/// The rows of a piece that has `columns` columns. This is a power of two, and so divides `rows`.
fn piece_rows(columns: usize, rows: usize) -> usize {
    rows.min(1 << (PIECE_WORDS / columns).max(1).ilog2())
}

impl Ledger<'_> {
    /// Runs a transfer, and adds the host's time for it to the usage.
    pub fn transfer<T>(&mut self, phase: Phase, transfer: impl FnOnce(&Queue) -> Result<T>) -> Result<T> {
        let start = Instant::now();
        transfer(&self.transfers).inspect(|_| *phase(&mut self.account.usage) += start.elapsed().as_secs_f64())
    }

    /// Puts some columns of the trace at the start of `to`, one column after another.
    pub fn fetch_columns(
        &mut self,
        source: Source,
        shape: &Shape,
        columns: Range<usize>,
        to: &mut Buffer,
    ) -> Result<()> {
        let rows = shape.rows();
        let (trace, layout) = match source {
            Source::Host(source) => return self.upload_columns(source, columns, rows, to),
            Source::Device(trace, layout) => (trace, layout),
        };
        self.push(UPLOAD, 0, |queue| {
            (0..layout.degree.min(columns.len())).try_for_each(|first| {
                let count = (columns.len() - first).div_ceil(layout.degree);
                let ends = (
                    layout.strides(shape, columns.start + first),
                    Strides::column_major(first * rows, layout.degree * rows),
                );
                StridedCopy::new(rows, count, ends.0, ends.1).enqueue(queue, trace, to.into())
            })
        })
    }

    fn upload_columns(
        &mut self,
        source: &ColumnSource,
        columns: Range<usize>,
        rows: usize,
        to: &mut Buffer,
    ) -> Result<()> {
        let height = piece_rows(columns.len().min(LINE_WORDS), rows);
        let piece = |(block, first_row): (Range<usize>, usize)| {
            let starts = (block.start * rows + first_row..block.end * rows).step_by(rows);
            // Whole columns are adjacent on the device too, so they take only one copy.
            let (count, length) = if height == rows { (1, block.len() * rows) } else { (block.len(), height) };
            Piece {
                runs: starts.take(count).map(|start| start..start + length).collect(),
                payload: (block.start, first_row),
            }
        };
        let blocks = |first_row| pieces(0..columns.len(), PIECE_WORDS / height).map(move |block| (block, first_row));
        let all = (0..rows).step_by(height).flat_map(blocks).map(piece).collect();
        let fill = |(first_column, first_row): (usize, usize), staged: &mut [u64]| {
            for block in pieces(0..height, BLOCK_ROWS) {
                for (column, words) in (columns.start + first_column..).zip(staged.chunks_mut(height)) {
                    source(column, first_row + block.start, &mut words[block.clone()]);
                }
            }
        };
        to.wait()?;
        self.transfer(UPLOAD, |queue| queue.upload_pieces(to.into(), all, fill))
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
