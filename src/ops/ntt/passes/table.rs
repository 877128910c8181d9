//! Lays out one layer of twiddle factors as the kernel loads it. Threads and tiles that need the same factors share a
//! row of the table.

use super::bits::{IndexBit, Position, gather, spread};
use super::pass::{Pass, Step};
use super::twiddles::{Layer, Twiddles};
use crate::field::mul;
use rayon::prelude::*;

/// 2^64 mod p. The factors are stored in Montgomery form, because the kernel's multiplication divides by 2^64.
const MONTGOMERY: u64 = 0xFFFF_FFFF;
/// A row holds one thread's 32 factors. Rows are interleaved in blocks of 32, two factors at a time, so that a warp's
/// 16-byte loads coalesce.
const BLOCK_WORDS: usize = 1024;

pub struct Table<'a> {
    layer: &'a Layer,
    /// The position of the element in each register, relative to the thread.
    registers: [Position; 32],
    /// The index bits that select a row.
    bits: Vec<IndexBit>,
    /// The table's offset in the buffer of all tables, in words.
    pub start: usize,
    pub words: usize,
}

impl<'a> Table<'a> {
    /// `reserve(words)` must set aside room for the table, and return its offset.
    pub fn new(layer: &'a Layer, pass: &Pass, step: &Step, reserve: impl FnOnce(usize) -> usize) -> Self {
        let bits = step.threads.iter().chain(&pass.outer).copied();
        let bits: Vec<_> = bits.filter(|bit| layer.bits() >> bit & 1 == 1).collect();
        let words = BLOCK_WORDS << bits.len().saturating_sub(5);
        Self { layer, registers: step.outputs(), bits, start: reserve(words), words }
    }

    /// The byte offset in this table of the row for `position`. The kernel adds the offsets of its thread and its tile.
    pub fn row(&self, position: Position) -> u32 {
        let row = gather(&self.bits, position);
        8 * (row / 32 * BLOCK_WORDS + row % 32 * 2) as u32
    }

    /// Writes the table into `words`, the buffer of all tables.
    pub fn fill(&self, twiddles: &Twiddles, words: &mut [u64]) {
        words[self.start..][..self.words].par_chunks_mut(BLOCK_WORDS).enumerate().for_each(|(block, words)| {
            let rows: [_; 32] = std::array::from_fn(|row| spread(&self.bits, 32 * block + row));
            for (index, word) in words.iter_mut().enumerate() {
                let position = rows[index / 2 % 32] | self.registers[index / 64 * 2 + index % 2];
                *word = mul(twiddles.factor(self.layer, position), MONTGOMERY);
            }
        });
    }
}
