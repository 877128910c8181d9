//! A queue's transfers between the host and its device. The device keeps columns whole, so the host transposes.

use super::queue::{Phase, Queue};
use super::shape::pieces;
use crate::Buffer;
use crate::error::Result;
use rayon::prelude::*;
use std::ops::Range;
use std::time::Instant;

/// A transfer goes through a staging buffer on the host, in pieces of about this many words.
const STAGED_WORDS: usize = 1 << 20;
/// A thread transposes this many rows of all the columns at a time, so that the rows stay in its cache.
const BLOCK_ROWS: usize = 1 << 10;

const UPLOAD: Phase = |usage| &mut usage.upload_seconds;
pub const DOWNLOAD: Phase = |usage| &mut usage.download_seconds;

/// Reads a matrix by columns: `source(column, first_row, words)` fills `words` from that column, starting at that row.
pub type ColumnSource<'a> = dyn Fn(usize, usize, &mut [u64]) + Sync + 'a;
/// Reads a matrix by rows: `source(row, words)` fills `words` with that row.
pub type RowSource<'a> = dyn Fn(usize, &mut [u64]) + Sync + 'a;

impl Queue<'_> {
    /// Runs and times a transfer, which is given a staging buffer of `words` words.
    fn staged(&mut self, phase: Phase, words: usize, transfer: impl FnOnce(&mut [u64]) -> Result<()>) -> Result<()> {
        let start = Instant::now();
        if self.staging.len() < words {
            self.staging = vec![0; words];
        }
        transfer(&mut self.staging[..words])?;
        self.count(phase, 0, start.elapsed().as_secs_f64());
        Ok(())
    }

    /// Uploads some columns of a matrix that has `rows` rows, one column after another.
    pub fn upload_columns(
        &mut self,
        source: &ColumnSource,
        columns: Range<usize>,
        rows: usize,
        to: &mut Buffer,
    ) -> Result<()> {
        let height = staged_rows(columns.len(), rows);
        self.staged(UPLOAD, columns.len() * height, |staging| {
            pieces(0..rows, height).try_for_each(|piece| {
                // Each block of rows gets its slice of every staged column, so that one thread can fill them all.
                let mut blocks = Vec::from_iter(pieces(0..height, BLOCK_ROWS).map(|_| Vec::new()));
                for column in staging.chunks_mut(height) {
                    blocks.iter_mut().zip(column.chunks_mut(BLOCK_ROWS)).for_each(|(block, words)| block.push(words));
                }
                blocks.into_par_iter().enumerate().for_each(|(number, block)| {
                    let first_row = piece.start + number * BLOCK_ROWS;
                    columns.clone().zip(block).for_each(|(column, words)| source(column, first_row, words));
                });
                // Whole columns are adjacent on the device too, so they take only one copy.
                let runs = staging.chunks(if height == rows { staging.len() } else { height });
                runs.enumerate().try_for_each(|(column, words)| to.write(column * rows + piece.start, words))
            })
        })
    }

    /// Uploads columns that are contiguous on the host already, one after another.
    pub fn upload_whole(&mut self, columns: &[Vec<u64>], to: &mut Buffer) -> Result<()> {
        self.staged(UPLOAD, 0, |_| (0..).zip(columns).try_for_each(|(at, words)| to.write(at * words.len(), words)))
    }

    /// Uploads some rows of `width` words to their places in a row-major buffer.
    pub fn upload_rows(&mut self, source: &RowSource, rows: Range<usize>, width: usize, to: &mut Buffer) -> Result<()> {
        let height = (STAGED_WORDS / width).clamp(1, rows.len());
        self.staged(UPLOAD, width * height, |staging| {
            pieces(rows, height).try_for_each(|piece| {
                let staging = &mut staging[..width * piece.len()];
                let staged_rows = staging.par_chunks_mut(width).with_min_len(BLOCK_ROWS).enumerate();
                staged_rows.for_each(|(row, words)| source(piece.start + row, words));
                to.write(width * piece.start, staging)
            })
        })
    }

    /// Downloads the columns of `rows` words that start at the offsets `starts`, a range of rows at a time. `take` is
    /// called with each range, and with those rows of one column after another.
    fn download_pieces(
        &mut self,
        from: &Buffer,
        starts: &[usize],
        rows: usize,
        mut take: impl FnMut(Range<usize>, &[u64]),
    ) -> Result<()> {
        let height = staged_rows(starts.len(), rows);
        self.staged(DOWNLOAD, starts.len() * height, |staging| {
            for piece in pieces(0..rows, height) {
                let mut columns = staging.chunks_mut(height).zip(starts);
                columns.try_for_each(|(words, start)| from.read(start + piece.start, words))?;
                take(piece, staging);
            }
            Ok(())
        })
    }

    /// Downloads the first `count` columns of a buffer, each of which has `rows` words.
    pub fn download_columns(&mut self, from: &Buffer, count: usize, rows: usize) -> Result<Vec<Vec<u64>>> {
        let mut columns = Vec::from_iter((0..count).map(|_| vec![0; rows]));
        let starts = Vec::from_iter((0..count).map(|column| column * rows));
        self.download_pieces(from, &starts, rows, |piece, staged| {
            let pairs = staged.par_chunks(piece.len()).zip(&mut columns);
            pairs.for_each(|(words, column)| parallel_copy(words, &mut column[piece.clone()]));
        })?;
        Ok(columns)
    }

    /// Downloads the columns of `rows` words that start at the offsets `starts`, as a row-major matrix.
    pub fn download_transposed(&mut self, from: &Buffer, starts: &[usize], rows: usize) -> Result<Vec<u64>> {
        let width = starts.len();
        let mut matrix = vec![0; width * rows];
        self.download_pieces(from, starts, rows, |piece, staged| {
            let blocks = matrix[piece.start * width..piece.end * width].par_chunks_mut(BLOCK_ROWS * width);
            blocks.enumerate().for_each(|(number, block)| {
                for (column, words) in staged.chunks(piece.len()).enumerate() {
                    let words = &words[number * BLOCK_ROWS..];
                    block.chunks_mut(width).zip(words).for_each(|(row, word)| row[column] = *word);
                }
            });
        })?;
        Ok(matrix)
    }

    /// Downloads consecutive words. The first write to fresh memory is slow, so all cores copy them out of staging.
    pub fn download(&mut self, from: &Buffer, start: usize, to: &mut [u64]) -> Result<()> {
        self.staged(DOWNLOAD, to.len().min(STAGED_WORDS), |staging| {
            (start..).step_by(STAGED_WORDS).zip(to.chunks_mut(STAGED_WORDS)).try_for_each(|(start, to)| {
                let staging = &mut staging[..to.len()];
                from.read(start, staging).map(|()| parallel_copy(staging, to))
            })
        })
    }
}

/// The rows of each column that are staged at a time. This is a power of two, and so divides `rows`.
fn staged_rows(columns: usize, rows: usize) -> usize {
    rows.min(1 << (STAGED_WORDS / columns).ilog2())
}

fn parallel_copy(from: &[u64], to: &mut [u64]) {
    let size = 16 * BLOCK_ROWS;
    to.par_chunks_mut(size).zip(from.par_chunks(size)).for_each(|(to, from)| to.copy_from_slice(from));
}
