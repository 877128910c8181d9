//! A layer's factors as the kernel loads them: each only once for all the threads and tiles that share it.

use super::bits::{IndexBit, Position, gather, spread};
use super::pass::{Pass, Step};
use super::twiddles::{Layer, Twiddles};
use crate::field::mul;
use rayon::prelude::*;

/// 2^64, which the kernel's multiplication divides by.
const MONTGOMERY: u64 = 0xFFFF_FFFF;
/// A row is a thread's 32 factors. A block has 32 rows side by side, two factors at a time.
const BLOCK_WORDS: usize = 1024;

pub struct Table<'a> {
    layer: &'a Layer,
    /// The element in each register.
    registers: [Position; 32],
    /// The wires that number its rows.
    bits: Vec<IndexBit>,
    /// In words, among all the tables.
    pub start: usize,
    pub words: usize,
}

impl<'a> Table<'a> {
    /// `take` finds room for so many words.
    pub fn new(layer: &'a Layer, pass: &Pass, step: &Step, reserve: impl FnOnce(usize) -> usize) -> Self {
        let bits = step.threads.iter().chain(&pass.outer).copied();
        let bits: Vec<_> = bits.filter(|bit| layer.bits() >> bit & 1 == 1).collect();
        let words = BLOCK_WORDS << bits.len().saturating_sub(5);
        Self { layer, registers: step.outputs(), bits, start: reserve(words), words }
    }

    /// In bytes from its start. An element's is the sum of its thread's and its tile's.
    pub fn row(&self, position: Position) -> u32 {
        let row = gather(&self.bits, position);
        8 * (row / 32 * BLOCK_WORDS + row % 32 * 2) as u32
    }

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
