//! Lays out one layer of twiddle factors as the kernel loads it. Threads and tiles that need the same factors share a
//! row of the table.

use super::bits::{IndexBit, Position, gather, spread};
use super::pass::Pass;
use super::twiddles::{Layer, Twiddles};
use crate::field::{Twiddle, mul};
use rayon::prelude::*;

/// 2^64 mod p. Words are stored in Montgomery form, because the kernels' multiplication divides by 2^64.
const MONTGOMERY: u64 = 0xFFFF_FFFF;
/// The words in a block of 32 interleaved rows.
const BLOCK_WORDS: usize = 1024;
/// The words after a padded row. They make consecutive rows start in different banks of shared memory.
const PADDING_WORDS: usize = 2;

/// How a table holds its rows, each of which has one thread's 32 factors.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// For the general kernel. Rows are interleaved in blocks of 32, two factors at a time, so that a warp's 16-byte
    /// loads coalesce.
    Interleaved,
    /// For the fused kernel, which copies a tile's rows to shared memory. Each row is padded.
    Words,
    /// Padded rows of factors in the Gaussian form, which take two words each.
    Gaussian,
}

impl Format {
    /// The words in a block of interleaved rows, or in one padded row.
    fn unit_words(self) -> usize {
        match self {
            Self::Interleaved => BLOCK_WORDS,
            Self::Words => 32 + PADDING_WORDS,
            Self::Gaussian => 64 + PADDING_WORDS,
        }
    }
}

pub struct Table<'a> {
    layer: &'a Layer,
    pub format: Format,
    /// The position of the element in each register, relative to the thread.
    registers: [Position; 32],
    /// The index bits that select a thread, in the step that applies the factors.
    threads: &'a [IndexBit],
    /// The index bits that select a row. Those that select a thread come first.
    bits: Vec<IndexBit>,
    /// The table's offset in the buffer of all tables, in words.
    pub start: usize,
    pub words: usize,
}

impl<'a> Table<'a> {
    /// The table of the layer that follows step `index`. `reserve(words)` must set aside room for it, and return its
    /// offset.
    pub fn new(layer: &'a Layer, pass: &'a Pass, index: usize, reserve: impl FnOnce(usize) -> usize) -> Self {
        let step = &pass.steps[index + usize::from(pass.is_gaussian(index))];
        let (format, registers) = match pass.is_gaussian(index) {
            true => (Format::Gaussian, step.inputs()),
            false => (if pass.is_fused { Format::Words } else { Format::Interleaved }, step.outputs()),
        };
        let bits = step.threads.iter().chain(&pass.outer).copied();
        let bits: Vec<_> = bits.filter(|bit| layer.bits() >> bit & 1 == 1).collect();
        let words = format.unit_words() << bits.len().saturating_sub(if pass.is_fused { 0 } else { 5 });
        Self { layer, format, registers, threads: &step.threads, bits, start: reserve(words), words }
    }

    /// The byte offset in this table of the row for `position`. The kernel adds the offsets of its thread and its tile.
    pub fn row(&self, position: Position) -> u32 {
        let (row, unit) = (gather(&self.bits, position), self.format.unit_words());
        8 * if self.format == Format::Interleaved { row / 32 * unit + row % 32 * 2 } else { row * unit } as u32
    }

    /// The byte offset of a thread's row, relative to its tile's.
    pub fn thread_row(&self, thread: usize) -> u32 {
        self.row(spread(self.threads, thread))
    }

    /// The bytes of the padded rows that one tile uses. They are adjacent.
    pub fn tile_bytes(&self) -> u32 {
        self.thread_row((1 << self.threads.len()) - 1) + 8 * self.format.unit_words() as u32
    }

    /// Writes the table into `words`, the buffer of all tables. Returns `None` if a factor has no Gaussian form.
    pub fn fill(&self, twiddles: &Twiddles, words: &mut [u64]) -> Option<()> {
        let units = words[self.start..][..self.words].par_chunks_mut(self.format.unit_words());
        let factor = |row: Position, register: usize| twiddles.factor(self.layer, row | self.registers[register]);
        units.enumerate().try_for_each(|(unit, words)| {
            if self.format == Format::Interleaved {
                let rows: [_; 32] = std::array::from_fn(|row| spread(&self.bits, 32 * unit + row));
                for (index, word) in words.iter_mut().enumerate() {
                    *word = mul(factor(rows[index / 2 % 32], index / 64 * 2 + index % 2), MONTGOMERY);
                }
                return Some(());
            }
            let row = spread(&self.bits, unit);
            for (register, factor) in (0..32).map(|register| (register, factor(row, register))) {
                match self.format {
                    Format::Gaussian => words.as_chunks_mut().0[register] = Twiddle::new(factor)?.0.map(bytemuck::cast),
                    _ => words[register] = mul(factor, MONTGOMERY),
                }
            }
            Some(())
        })
    }
}
