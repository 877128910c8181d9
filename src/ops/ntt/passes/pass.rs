//! A pass: which wires make its tiles, and in each step which of those number a thread's registers.
//!
//! The kernel asks one thing of them, that two steps in a row have no register wire in common. The rest is for speed:
//! the wires of the smallest strides are in the tile, and number the lanes that load and store.

use super::bits::{IndexBit, Position, Transform, gather, spread, weigh};
use crate::field;
use std::ops::Range;

/// A thread holds 2^5 words, and a warp has 2^5 lanes.
pub const REGISTER_BITS: usize = 5;
pub const TILE_BITS: std::ops::RangeInclusive<usize> = 10..=13;
/// So many wires make a sector, the 32 bytes in which memory is read and written.
pub const SECTOR_BITS: usize = 2;

/// The kernel's buffers, in the order of its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelBuffer {
    Input,
    Output,
    Scratch,
}

/// Where a pass reads or writes. Strides are in words.
#[derive(Clone, Debug)]
pub struct End {
    pub buffer: KernelBuffer,
    /// For each wire but the columns'. In an extension's input, those of the cosets are zero.
    pub strides: Vec<u64>,
    pub column_stride: u64,
}

impl End {
    pub fn stride(&self, bit: IndexBit) -> u64 {
        self.strides.get(bit).copied().unwrap_or_else(|| self.column_stride << (bit - self.strides.len()))
    }

    pub fn offset(&self, position: Position) -> u64 {
        weigh(position, |bit| self.stride(bit))
    }

    /// From the smallest stride up, and then those that have none.
    pub fn in_order(&self, bits: impl IntoIterator<Item = IndexBit>) -> Vec<IndexBit> {
        let mut bits = Vec::from_iter(bits);
        bits.sort_by_key(|&bit| self.stride(bit).wrapping_sub(1));
        bits
    }
}

#[derive(Debug)]
pub struct Step {
    /// `None` if it only moves words.
    pub digit: Option<Range<IndexBit>>,
    /// The digit's wires come last.
    pub registers: Vec<IndexBit>,
    pub threads: Vec<IndexBit>,
    /// The kernel's root is a fixed power of 64, and the transform's is this odd power of that one.
    power: usize,
}

impl Step {
    pub fn log_radix(&self) -> usize {
        self.digit.as_ref().map_or(0, Range::len)
    }

    /// The register in which an element comes out. A transform with the root ω^m has at k what that with ω has at mk.
    pub fn output_register(&self, position: Position) -> usize {
        let (index, passive) = (gather(&self.registers, position), REGISTER_BITS - self.log_radix());
        ((index >> passive) * (self.power << passive) + index % (1 << passive)) % (1 << REGISTER_BITS)
    }

    /// The opposite, for each register.
    pub fn outputs(&self) -> [Position; 1 << REGISTER_BITS] {
        let mut positions = std::array::from_fn(|index| spread(&self.registers, index));
        positions.sort_by_key(|&position| self.output_register(position));
        positions
    }
}

#[derive(Debug)]
pub struct Pass {
    pub source: End,
    pub destination: End,
    pub tile: Vec<IndexBit>,
    /// The wires that number the tiles of a group of columns.
    pub outer: Vec<IndexBit>,
    /// A group has 2^this columns.
    pub column_bits: usize,
    pub steps: Vec<Step>,
    /// Whether the first step only multiplies the words, and leaves them in their registers for the second.
    pub scales: bool,
}

/// How many wires of so many columns a tile may have: the last group is transformed whole, whether it is or not.
fn usable_column_bits(columns: u64) -> usize {
    let is_worth_it = |bits: &usize| {
        let waste = columns.next_multiple_of(1 << bits) - columns;
        waste * if *bits <= SECTOR_BITS { 3 } else { 16 } <= columns
    };
    (0..=*TILE_BITS.end()).rfind(is_worth_it).unwrap_or(0)
}

/// The digits' wires, and again and again the next wire of the end whose run of neighbours is the shorter.
fn tile(transform: &Transform, mut bits: Vec<IndexBit>, ends: [&End; 2], size: usize, columns: u64) -> Vec<IndexBit> {
    let all = (transform.first_column() + usable_column_bits(columns)).max(*TILE_BITS.start());
    let orders = ends.map(|end| end.in_order((0..all).filter(|&bit| end.stride(bit) != 0)));
    while bits.len() < size.min(all) {
        let missing = orders.iter().filter_map(|order| order.iter().enumerate().find(|(_, bit)| !bits.contains(bit)));
        bits.push(*missing.min_by_key(|(run, _)| *run).expect("the destination has every bit").1);
    }
    bits
}

impl Pass {
    /// The pass of this number, with tiles of up to `size` wires.
    pub fn new(transform: &Transform, number: usize, ends: [End; 2], size: usize, columns: u64) -> Self {
        let [source, destination] = ends;
        let digits = &transform.digits[number];
        let tile = tile(transform, digits.iter().cloned().flatten().collect(), [&destination, &source], size, columns);
        let [by_source, by_destination] = [&source, &destination].map(|end| end.in_order(tile.clone()));

        // From the last step back, since only that one writes to memory from where its wires are.
        let mut steps: Vec<Step> = Vec::new();
        for (index, digit) in digits.iter().enumerate().rev() {
            let order = if index == 0 && digits.len() > 1 { &by_source } else { &by_destination };
            let is_taken = |bit: &IndexBit| {
                digits[index.saturating_sub(1)..=index].iter().any(|digit| digit.contains(bit))
                    || steps.first().is_some_and(|next| next.registers.contains(bit))
            };
            let passive = order.iter().copied().filter(|bit| !is_taken(bit)).rev();
            let mut registers: Vec<_> = passive.take(REGISTER_BITS - digit.len()).collect();
            registers.reverse();
            registers.extend(digit.clone());
            steps.insert(0, Step { digit: Some(digit.clone()), registers, threads: Vec::new(), power: 1 });
        }
        let last = &steps[steps.len() - 1].registers;
        if by_destination[..SECTOR_BITS].iter().any(|bit| last.contains(bit)) {
            let others = by_destination.iter().copied().filter(|bit| !last.contains(bit));
            let registers = others.skip(tile.len() - 2 * REGISTER_BITS).collect();
            steps.push(Step { digit: None, registers, threads: Vec::new(), power: 1 });
        }

        for index in 0..steps.len() {
            let mut threads = if index == 0 && steps.len() > 1 { by_source.clone() } else { by_destination.clone() };
            if let Some(next) = steps.get(index + 1).filter(|_| index > 0) {
                threads.sort_by_key(|bit| next.registers.iter().position(|other| other == bit).unwrap_or(usize::MAX));
            }
            let step = &mut steps[index];
            threads.retain(|bit| !step.registers.contains(bit));
            let wanted = field::pow(transform.root, 1 << (transform.first_column() - step.log_radix()));
            let mut powers = field::powers(field::pow(64, 32 >> step.log_radix())).take(32);
            step.power = powers.position(|power| power == wanted).expect("64 is a primitive 32nd root");
            step.threads = threads;
        }

        let scales = number == 0 && !transform.is_inverse && (transform.coset != 1 || transform.log_blowup > 0);
        if scales {
            let (registers, threads) = (steps[0].registers.clone(), steps[0].threads.clone());
            steps.insert(0, Step { digit: None, registers, threads, power: 1 });
        }

        // Tiles that run at the same time are neighbours, above all where a tile's own runs are short.
        let mut outer: Vec<_> = (0..transform.first_column()).filter(|bit| !tile.contains(bit)).collect();
        outer.sort_by_key(|&bit| source.stride(bit).min(destination.stride(bit)));
        let column_bits = tile.iter().filter(|&&bit| bit >= transform.first_column()).count();
        Self { source, destination, tile, outer, column_bits, steps, scales }
    }

    pub fn threads(&self) -> usize {
        1 << (self.tile.len() - REGISTER_BITS)
    }

    /// Whether neighbouring groups, and not neighbouring tiles, are neighbours in memory.
    pub fn takes_groups_first(&self) -> bool {
        let columns = self.destination.column_stride << self.column_bits;
        self.outer.iter().all(|&bit| columns < self.destination.stride(bit))
    }
}
