//! A pass: which wires make its tiles, and in each step which of those number a thread's registers.
//!
//! The kernel asks one thing of them, that two steps in a row have no register wire in common. The rest is for speed:
//! the wires of the smallest strides are in the tile, and number the lanes that load and store.

use super::bits::{Position, Transform, Wire, gather, spread, weigh};
use crate::field;
use std::ops::Range;

/// A thread holds 2^5 words, and a warp has 2^5 lanes.
pub const REGISTER_WIRES: usize = 5;
pub const TILE_WIRES: std::ops::RangeInclusive<usize> = 10..=13;
/// So many wires make a sector, the 32 bytes in which memory is read and written.
pub const SECTOR_WIRES: usize = 2;

/// The kernel's buffers, in the order of its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Input,
    Output,
    Scratch,
}

/// Where a pass reads or writes. Strides are in words.
#[derive(Clone, Debug)]
pub struct End {
    pub place: Place,
    /// For each wire but the columns'. In an extension's input, those of the cosets are zero.
    pub strides: Vec<u64>,
    pub column_stride: u64,
}

impl End {
    pub fn stride(&self, wire: Wire) -> u64 {
        self.strides.get(wire).copied().unwrap_or_else(|| self.column_stride << (wire - self.strides.len()))
    }

    pub fn offset(&self, position: Position) -> u64 {
        weigh(position, |wire| self.stride(wire))
    }

    /// From the smallest stride up, and then those that have none.
    pub fn in_order(&self, wires: impl IntoIterator<Item = Wire>) -> Vec<Wire> {
        let mut wires = Vec::from_iter(wires);
        wires.sort_by_key(|&wire| self.stride(wire).wrapping_sub(1));
        wires
    }
}

#[derive(Debug)]
pub struct Step {
    /// `None` if it only moves words.
    pub digit: Option<Range<Wire>>,
    /// The digit's wires come last.
    pub registers: Vec<Wire>,
    pub threads: Vec<Wire>,
    /// The kernel's root is a fixed power of 64, and the transform's is this odd power of that one.
    power: usize,
}

impl Step {
    pub fn log_radix(&self) -> usize {
        self.digit.as_ref().map_or(0, Range::len)
    }

    /// The register in which an element comes out. A transform with the root ω^m has at k what that with ω has at mk.
    pub fn output_register(&self, position: Position) -> usize {
        let (index, passive) = (gather(&self.registers, position), REGISTER_WIRES - self.log_radix());
        ((index >> passive) * (self.power << passive) + index % (1 << passive)) % (1 << REGISTER_WIRES)
    }

    /// The opposite, for each register.
    pub fn outputs(&self) -> [Position; 1 << REGISTER_WIRES] {
        let mut positions = std::array::from_fn(|index| spread(&self.registers, index));
        positions.sort_by_key(|&position| self.output_register(position));
        positions
    }
}

#[derive(Debug)]
pub struct Pass {
    pub source: End,
    pub destination: End,
    pub tile: Vec<Wire>,
    /// The wires that number the tiles of a group of columns.
    pub outer: Vec<Wire>,
    /// A group has 2^this columns.
    pub column_wires: usize,
    pub steps: Vec<Step>,
    /// Whether the first step only multiplies the words, and leaves them in their registers for the second.
    pub scales: bool,
}

/// How many wires of so many columns a tile may have: the last group is transformed whole, whether it is or not.
fn usable_column_wires(columns: u64) -> usize {
    let is_worth_it = |wires: &usize| {
        let waste = columns.next_multiple_of(1 << wires) - columns;
        waste * if *wires <= SECTOR_WIRES { 3 } else { 16 } <= columns
    };
    (0..=*TILE_WIRES.end()).rfind(is_worth_it).unwrap_or(0)
}

/// The digits' wires, and again and again the next wire of the end whose run of neighbours is the shorter.
fn tile(transform: &Transform, mut wires: Vec<Wire>, ends: [&End; 2], size: usize, columns: u64) -> Vec<Wire> {
    let all = (transform.first_column() + usable_column_wires(columns)).max(*TILE_WIRES.start());
    let orders = ends.map(|end| end.in_order((0..all).filter(|&wire| end.stride(wire) != 0)));
    while wires.len() < size.min(all) {
        let missing = orders.iter().filter_map(|order| order.iter().enumerate().find(|(_, own)| !wires.contains(own)));
        wires.push(*missing.min_by_key(|(run, _)| *run).expect("the destination has every wire").1);
    }
    wires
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
            let is_taken = |wire: &Wire| {
                digits[index.saturating_sub(1)..=index].iter().any(|digit| digit.contains(wire))
                    || steps.first().is_some_and(|next| next.registers.contains(wire))
            };
            let passive = order.iter().copied().filter(|wire| !is_taken(wire)).rev();
            let mut registers: Vec<_> = passive.take(REGISTER_WIRES - digit.len()).collect();
            registers.reverse();
            registers.extend(digit.clone());
            steps.insert(0, Step { digit: Some(digit.clone()), registers, threads: Vec::new(), power: 1 });
        }
        let last = &steps[steps.len() - 1].registers;
        if by_destination[..SECTOR_WIRES].iter().any(|wire| last.contains(wire)) {
            let others = by_destination.iter().copied().filter(|wire| !last.contains(wire));
            let registers = others.skip(tile.len() - 2 * REGISTER_WIRES).collect();
            steps.push(Step { digit: None, registers, threads: Vec::new(), power: 1 });
        }

        for index in 0..steps.len() {
            let mut threads = if index == 0 && steps.len() > 1 { by_source.clone() } else { by_destination.clone() };
            if let Some(next) = steps.get(index + 1).filter(|_| index > 0) {
                threads.sort_by_key(|wire| next.registers.iter().position(|own| own == wire).unwrap_or(usize::MAX));
            }
            let step = &mut steps[index];
            threads.retain(|wire| !step.registers.contains(wire));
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
        let mut outer: Vec<_> = (0..transform.first_column()).filter(|wire| !tile.contains(wire)).collect();
        outer.sort_by_key(|&wire| source.stride(wire).min(destination.stride(wire)));
        let column_wires = tile.iter().filter(|&&wire| wire >= transform.first_column()).count();
        Self { source, destination, tile, outer, column_wires, steps, scales }
    }

    pub fn threads(&self) -> usize {
        1 << (self.tile.len() - REGISTER_WIRES)
    }

    /// Whether neighbouring groups, and not neighbouring tiles, are neighbours in memory.
    pub fn takes_groups_first(&self) -> bool {
        let columns = self.destination.column_stride << self.column_wires;
        self.outer.iter().all(|&wire| columns < self.destination.stride(wire))
    }
}
