//! Plans one pass: which index bits lie within a tile and, in each step, which of those select a thread and which
//! select one of its 32 registers.
//!
//! The kernel has one requirement: two consecutive steps must have no register bit in common. Every other choice is for
//! speed. The index bits with the smallest strides go into the tile and select the lanes that load and store, so that
//! global memory accesses coalesce.

use super::bits::{IndexBit, Position, Transform, gather, set, spread, weigh};
use crate::field;
use std::ops::Range;

/// The index bits that select a register. A thread holds 2^5 words, and a warp has 2^5 lanes.
pub const REGISTER_BITS: usize = 5;
/// The possible numbers of index bits within a tile.
pub const TILE_BITS: std::ops::RangeInclusive<usize> = 10..=13;
/// The index bits of a normal tile, and of every tile of the fused kernel. Two blocks of this size fill a
/// multiprocessor, and one works while the other waits.
pub const USUAL_TILE_BITS: usize = 12;
/// The index bits within a sector, the 32-byte unit in which a GPU reads and writes global memory.
pub const SECTOR_BITS: usize = 2;

/// The kernel's buffers, in the order of its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelBuffer {
    Input,
    Output,
    Scratch,
}

/// One end of a pass: the buffer and the layout that it reads, or that it writes. Strides are in words.
#[derive(Clone, Debug)]
pub struct End {
    pub buffer: KernelBuffer,
    /// The offset of the data in the buffer. It is not zero only where scratch memory has two parts.
    pub start: u64,
    /// The stride of each index bit below the column bits. An LDE's coset bits have stride 0 in its input, since every
    /// coset reads the same coefficients. A layout in blocks of columns also lists the column bits within a block.
    pub strides: Vec<u64>,
    /// The stride of the first index bit that is not listed.
    pub column_stride: u64,
}

impl End {
    pub fn stride(&self, bit: IndexBit) -> u64 {
        self.strides.get(bit).copied().unwrap_or_else(|| self.column_stride << (bit - self.strides.len()))
    }

    /// An element's offset in the buffer, in words.
    pub fn offset(&self, position: Position) -> u64 {
        weigh(position, |bit| self.stride(bit))
    }

    /// Sorts index bits by increasing stride, except that those with stride 0 come last.
    pub fn in_order(&self, bits: impl IntoIterator<Item = IndexBit>) -> Vec<IndexBit> {
        let mut bits = Vec::from_iter(bits);
        bits.sort_by_key(|&bit| self.stride(bit).wrapping_sub(1));
        bits
    }
}

/// One step of a pass. Each bit of the tile is either a register bit or a thread bit.
#[derive(Debug)]
pub struct Step {
    /// The index bits that the step transforms, or `None` if it only moves or scales words.
    pub digit: Option<Range<IndexBit>>,
    /// The five index bits that select a register, lowest first. The digit's bits come last.
    pub registers: Vec<IndexBit>,
    /// The index bits that select a thread of the block, lowest first.
    pub threads: Vec<IndexBit>,
    /// The kernel's small NTT always uses the same root, a power of 64. The root that this step needs is the kernel's
    /// root raised to this odd power.
    power: usize,
}

impl Step {
    pub fn new(
        transform: &Transform,
        digit: Option<Range<IndexBit>>,
        registers: Vec<IndexBit>,
        threads: Vec<IndexBit>,
    ) -> Self {
        let log_radix = digit.as_ref().map_or(0, Range::len);
        let wanted = field::pow(transform.root, 1 << (transform.first_column() - log_radix));
        let mut powers = field::powers(field::pow(64, 32 >> log_radix)).take(32);
        let power = powers.position(|power| power == wanted).expect("64 is a primitive 32nd root");
        Self { digit, registers, threads, power }
    }

    pub fn log_radix(&self) -> usize {
        self.digit.as_ref().map_or(0, Range::len)
    }

    /// The register in which the kernel leaves the output at `position`. Output k of an NTT with root ω^m is output mk
    /// of the NTT with root ω, so another root only permutes the registers.
    pub fn output_register(&self, position: Position) -> usize {
        let (index, passive) = (gather(&self.registers, position), REGISTER_BITS - self.log_radix());
        ((index >> passive) * (self.power << passive) + index % (1 << passive)) % (1 << REGISTER_BITS)
    }

    /// The position of the input whose register receives the output at `position`.
    pub fn as_left(&self, position: Position) -> Position {
        position & !set(self.registers.iter().copied()) | spread(&self.registers, self.output_register(position))
    }

    /// The position of the input in each register, relative to the thread.
    pub fn inputs(&self) -> [Position; 1 << REGISTER_BITS] {
        std::array::from_fn(|register| spread(&self.registers, register))
    }

    /// The position of the output in each register, relative to the thread. This inverts [`Self::output_register`].
    pub fn outputs(&self) -> [Position; 1 << REGISTER_BITS] {
        let mut positions = self.inputs();
        positions.sort_by_key(|&position| self.output_register(position));
        positions
    }
}

/// The work of one kernel launch.
#[derive(Debug)]
pub struct Pass {
    pub source: End,
    pub destination: End,
    /// The index bits that vary within a tile.
    pub tile: Vec<IndexBit>,
    /// The index bits that select a tile within a group of columns.
    pub outer: Vec<IndexBit>,
    /// The number of column bits in the tile. A tile spans a *group* of 2^`column_bits` columns.
    pub column_bits: usize,
    /// The strides from one group to the next, at the source and at the destination.
    pub group_strides: [u64; 2],
    pub steps: Vec<Step>,
    /// Whether the first step only multiplies by factors, and leaves each word with its thread.
    pub scales: bool,
    /// Whether the pass is for the fused kernel, and not the general one.
    pub is_fused: bool,
}

/// The most column bits that a tile should have, for a batch of `columns` columns. The last group costs as much as a
/// full one even if it is partly empty, so this limits the waste: to a third within a sector, and a sixteenth beyond.
fn usable_column_bits(columns: u64) -> usize {
    let is_worth_it = |bits: &usize| {
        let waste = columns.next_multiple_of(1 << bits) - columns;
        waste * if *bits <= SECTOR_BITS { 3 } else { 16 } <= columns
    };
    (0..=*TILE_BITS.end()).rfind(is_worth_it).unwrap_or(0)
}

/// Chooses up to `size` index bits for a tile. It starts with the digits' `bits`. Then it repeatedly takes the end
/// whose contiguous run is shorter, and adds the bit that lengthens that run.
pub fn tile(
    transform: &Transform,
    mut bits: Vec<IndexBit>,
    ends: [&End; 2],
    size: usize,
    columns: u64,
) -> Vec<IndexBit> {
    let all = (transform.first_column() + usable_column_bits(columns)).max(*TILE_BITS.start());
    let orders = ends.map(|end| end.in_order((0..all).filter(|&bit| end.stride(bit) != 0)));
    while bits.len() < size.min(all) {
        let missing = orders.iter().filter_map(|order| order.iter().enumerate().find(|(_, bit)| !bits.contains(bit)));
        bits.push(*missing.min_by_key(|(run, _)| *run).expect("the destination has every bit").1);
    }
    bits
}

impl Pass {
    /// Plans pass `number` of `transform`, from `ends[0]` to `ends[1]`, with up to `size` index bits in a tile.
    pub fn new(transform: &Transform, number: usize, ends: [End; 2], size: usize, columns: u64) -> Self {
        let [source, destination] = ends;
        let digits = &transform.digits[number];
        let tile = tile(transform, digits.iter().cloned().flatten().collect(), [&destination, &source], size, columns);
        let [by_source, by_destination] = [&source, &destination].map(|end| end.in_order(tile.clone()));

        // Choose the register bits from the last step backwards. The last step has priority, because it stores to
        // global memory straight from its registers.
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
            steps.insert(0, Step::new(transform, Some(digit.clone()), registers, Vec::new()));
        }
        let last = &steps[steps.len() - 1].registers;
        if by_destination[..SECTOR_BITS].iter().any(|bit| last.contains(bit)) {
            let others = by_destination.iter().copied().filter(|bit| !last.contains(bit));
            let registers = others.skip(tile.len() - 2 * REGISTER_BITS).collect();
            steps.push(Step::new(transform, None, registers, Vec::new()));
        }

        for index in 0..steps.len() {
            let mut threads = if index == 0 && steps.len() > 1 { by_source.clone() } else { by_destination.clone() };
            if let Some(next) = steps.get(index + 1).filter(|_| index > 0) {
                threads.sort_by_key(|bit| next.registers.iter().position(|other| other == bit).unwrap_or(usize::MAX));
            }
            let step = &mut steps[index];
            threads.retain(|bit| !step.registers.contains(bit));
            step.threads = threads;
        }

        let scales = number == 0 && transform.starts_with_factors();
        if scales {
            let (registers, threads) = (steps[0].registers.clone(), steps[0].threads.clone());
            steps.insert(0, Step::new(transform, None, registers, threads));
        }
        Self::of_steps(transform, [source, destination], tile, steps, scales)
    }

    /// The general kernel's pass that has this tile and these steps.
    pub fn of_steps(
        transform: &Transform,
        ends: [End; 2],
        tile: Vec<IndexBit>,
        steps: Vec<Step>,
        scales: bool,
    ) -> Self {
        let [source, destination] = ends;
        // Tiles that run at the same time should be adjacent in memory, above all where the runs within a tile are
        // short.
        let mut outer: Vec<_> = (0..transform.first_column()).filter(|bit| !tile.contains(bit)).collect();
        outer.sort_by_key(|&bit| source.stride(bit).min(destination.stride(bit)));
        let column_bits = tile.iter().filter(|&&bit| bit >= transform.first_column()).count();
        let group_strides = [&source, &destination].map(|end| end.stride(transform.first_column() + column_bits));
        Self { source, destination, tile, outer, column_bits, group_strides, steps, scales, is_fused: false }
    }

    /// Whether the factors that follow step `index` are in the Gaussian form. The next step then applies them, to its
    /// inputs.
    pub fn is_gaussian(&self, index: usize) -> bool {
        self.is_fused && index + 2 == self.steps.len()
    }

    /// The number of threads that share a tile.
    pub fn threads(&self) -> usize {
        1 << (self.tile.len() - REGISTER_BITS)
    }

    /// Whether consecutive work items should be consecutive groups of columns, rather than consecutive tiles. That is
    /// so if the groups lie closer together, as in a row-major matrix.
    pub fn takes_groups_first(&self) -> bool {
        let are_closer = |(end, groups): (&End, u64)| self.outer.iter().all(|&bit| groups < end.stride(bit));
        [&self.source, &self.destination].into_iter().zip(self.group_strides).any(are_closer)
    }
}
