//! Picks a sample of a benchmark's results, and reads it from host or device memory for checking.

use crate::device::{RawBuffer, Stream};
use crate::error::{Error, Result};

/// Up to `most` indices, evenly spread over `0..count`, including the first and the last.
pub fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let size = count.min(most);
    (0..size).map(move |index| index * (count - 1) / (size - 1).max(1))
}

/// Fails unless `is_right`, with an error that blames `source` for a wrong result.
pub fn require_right(is_right: bool, source: impl std::fmt::Display) -> Result<()> {
    if is_right { Ok(()) } else { Err(Error::Check(format!("WRONG RESULT from {source}"))) }
}

/// Where a run has left its results.
#[derive(Clone, Copy)]
pub enum Results<'a> {
    Host(&'a [u64]),
    Device(&'a dyn Stream, &'a RawBuffer),
}

impl Results<'_> {
    /// Fills `words` with the results from word `start` on.
    pub fn read(self, start: usize, words: &mut [u64]) -> Result<()> {
        match self {
            Self::Host(results) => words.copy_from_slice(&results[start..][..words.len()]),
            Self::Device(stream, from) => stream.download(from, 8 * start as u64, bytemuck::cast_slice_mut(words))?,
        }
        Ok(())
    }
}
