//! Describes a tile to the copy engine, as a few equal boxes of a tensor.
//!
//! Each side of a box is a run of index bits whose strides double. The tensor has four such dimensions, and a fifth
//! with a stride of 16 bytes, which lets a box start anywhere. The index bits that are left over select the box.

use super::super::bits::{IndexBit, spread};
use super::super::pass::{Pass, SECTOR_BITS};
use crate::emu::tensor_map::{CHUNK, Element, MAX_RANK, TensorMap};

/// The kernel's parameters have room for 2^3 boxes.
pub const MOST_BOX_BITS: usize = 3;
/// A side of a box has at most 2^8 elements.
const SIDE_BITS: usize = 8;
/// The index bits within a cache line of 128 bytes.
const LINE_BITS: usize = 4;
/// A position along the last dimension is an s32, so a launch can read this many words (32 GiB) of its source.
pub const MOST_WORDS: u64 = (CHUNK / 8) << 31;

pub struct Boxes {
    /// For each side: its stride in words, and its number of index bits.
    sides: Vec<(u64, usize)>,
    /// Where each box starts, in units of 16 bytes from the start of the tile.
    pub positions: Vec<u32>,
}

impl Boxes {
    /// Returns `None` if the tile does not start with a whole sector, is not aligned, or needs too many boxes.
    pub fn new(pass: &Pass) -> Option<Self> {
        let (first, source) = (&pass.steps[pass.steps.len() - 2], &pass.source);
        let bits: Vec<IndexBit> = [&first.threads[..], &first.registers].concat();
        let mut sides: Vec<(u64, usize)> = Vec::new();
        for stride in bits.iter().map(|&bit| source.stride(bit)) {
            match &mut sides[..] {
                [.., (start, length)] if stride == *start << *length && *length < SIDE_BITS => *length += 1,
                all if all.len() < MAX_RANK - 1 => sides.push((stride, 1)),
                _ => break,
            }
        }
        let selectors = &bits[sides.iter().map(|side| side.1).sum()..];
        let others = bits[1..].iter().chain(&pass.outer).map(|&bit| source.stride(bit));
        let is_aligned = others.chain([pass.group_strides[0]]).all(|stride| stride.is_multiple_of(2));
        let position = |number| (8 * source.offset(spread(selectors, number)) / CHUNK) as u32;
        (matches!(sides[0], (1, SECTOR_BITS..)) && is_aligned && selectors.len() <= MOST_BOX_BITS)
            .then(|| Self { positions: (0..1 << selectors.len()).map(position).collect(), sides })
    }

    /// Whether the tile consists of whole cache lines.
    pub fn has_whole_lines(&self) -> bool {
        self.sides[0].1 >= LINE_BITS
    }

    /// The tensor, at address 0, for a launch that reads within the first `words` words of its source.
    pub fn tensor(&self, words: u64) -> TensorMap {
        let sides = self.sides.iter().map(|&(stride, bits)| (8 * stride, 1 << bits));
        let (strides, box_sizes): (Vec<u64>, Vec<u32>) = sides.chain([(CHUNK, 1); MAX_RANK]).take(MAX_RANK).unzip();
        let mut sizes = Vec::from_iter(box_sizes.iter().map(|&size| u64::from(size)));
        sizes[MAX_RANK - 1] = 8 * words / CHUNK;
        let (strides, element_strides) = (strides[1..].into(), vec![1; MAX_RANK]);
        // Other blocks are about to read the rest of each line.
        let fetches_lines = true;
        TensorMap {
            element: Element::U64,
            address: 0,
            sizes,
            strides,
            box_sizes,
            element_strides,
            swizzle: 0,
            fetches_lines,
        }
    }
}
