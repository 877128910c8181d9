//! Plans the steps of a pass for the fused kernel.
//!
//! The copy engine lays a tile out so that step `FIRST` reads it with no bank conflicts: the step's thread bits come
//! lowest, in the order of their strides at the source, and its register bits above them.

use super::super::bits::{IndexBit, Transform};
use super::super::pass::{End, Pass, REGISTER_BITS, SECTOR_BITS, Step, USUAL_TILE_BITS, tile};
use super::boxes::Boxes;
use std::ops::Range;

/// The kernel's numbers for the steps that a pass can have.
pub const SCALE: usize = 0;
pub const HEAD: usize = 1;
pub const FIRST: usize = 2;
pub const SECOND: usize = 3;

impl Pass {
    /// Plans pass `number` of `transform` for the fused kernel, from `ends[0]` to `ends[1]`. A tile may span a group of
    /// up to `columns` columns. Returns `None` if the kernel cannot do it, above all if either end would be accessed in
    /// pieces smaller than a sector.
    pub fn fused(transform: &Transform, number: usize, ends: [End; 2], columns: u64) -> Option<Self> {
        let digits = &transform.digits[number];
        let tile =
            tile(transform, digits.iter().cloned().flatten().collect(), [&ends[1], &ends[0]], USUAL_TILE_BITS, columns);
        let [by_source, by_destination] = ends.each_ref().map(|end| end.in_order(tile.clone()));
        let step = |digit: &Range<IndexBit>, registers: Vec<IndexBit>, order: &[IndexBit]| {
            let threads = order.iter().copied().filter(|bit| !registers.contains(bit)).collect();
            Step::new(transform, Some(digit.clone()), registers, threads)
        };
        let [.., first, second] = &digits[..] else { unreachable!("a fused pass has two digits or three") };
        // The second digit's top bits fill the registers that the first digit leaves free.
        let first = step(first, (second.start + first.len()..first.end).collect(), &by_source);
        let mut second = step(second, second.clone().collect(), &by_destination);
        if by_destination[..SECTOR_BITS].iter().any(|bit| second.registers.contains(bit)) {
            return None;
        }
        // Within the exchange, only the lowest bit of the first digit is sure to change an element's bank.
        let lowest = second.threads.iter().position(|&bit| bit == second.registers[REGISTER_BITS - 1] + 1)?;
        if lowest > SECTOR_BITS && first.digit.as_ref()?.contains(&second.threads[SECTOR_BITS]) {
            second.threads[SECTOR_BITS..=lowest].rotate_right(1);
        }

        let mut steps = Vec::new();
        // No fused pass multiplies by the factors that follow it, so the next one starts with them.
        let scales = number > 0 || transform.starts_with_factors();
        if scales {
            steps.push(Step::new(transform, None, first.registers.clone(), first.threads.clone()));
        }
        if let [head, _, _] = &digits[..] {
            // Each warp takes a quarter of the tile as it lies in shared memory.
            let (lanes, warps) = first.threads.split_at(REGISTER_BITS);
            let (registers, quarters) = first.registers.split_at(REGISTER_BITS - warps.len());
            if !head.clone().eq(warps.iter().copied()) {
                return None;
            }
            steps.push(step(head, [registers, warps].concat(), &[lanes, quarters].concat()));
        }
        steps.extend([first, second]);
        let pass = Self { is_fused: true, ..Self::of_steps(transform, ends, tile, steps, scales) };
        // A group's offset is a multiple of one stride, so it cannot be part of a block of columns.
        let spans_blocks = |end: &End| end.strides.len() <= transform.first_column() + pass.column_bits;
        (spans_blocks(&pass.source) && spans_blocks(&pass.destination) && Boxes::new(&pass).is_some()).then_some(pass)
    }

    /// The place in `steps` of the step that the fused kernel knows by `number`, if the pass has that step.
    pub fn fused_step(&self, number: usize) -> Option<usize> {
        match number {
            SCALE => self.scales.then_some(0),
            _ => (self.steps.len() + number).checked_sub(SECOND + 1).filter(|&index| index >= self.scales.into()),
        }
    }
}
