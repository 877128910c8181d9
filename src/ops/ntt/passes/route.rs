//! Splits a transform into passes. This chooses each pass's digits, the memory layouts between the passes, and how many
//! columns go through them together.

use super::bits::{IndexBit, Transform};
use super::pass::{End, KernelBuffer, Pass, REGISTER_BITS, SECTOR_BITS, TILE_BITS};
use super::twiddles::Twiddles;
use crate::device::Limits;
use crate::field::pow;
use crate::ops::ntt::{Caching, Kind, Layout, Order, TransformSpec, inverse};
use std::ops::Range;

/// The usual limit on scratch memory.
const USUAL_SCRATCH_BYTES: u64 = 256 << 20;
/// A chunk of a row-major matrix may grow to this size, so that it covers whole sectors. A chunk always has at least
/// one column, even if that is larger.
const MAX_SCRATCH_BYTES: u64 = 1 << 30;
/// The most index bits in a digit.
const MAX_DIGIT: usize = REGISTER_BITS;
/// The shared memory that a block may need for the largest tile, 2^13 elements.
const LARGEST_BLOCK_BYTES: u64 = 101 << 10;
/// The index bits of a normal tile. Two blocks of this size fill a multiprocessor, and one works while the other waits.
const USUAL_TILE_BITS: usize = 12;
/// A card with less DRAM bandwidth than this per multiprocessor, in bytes per second, is faster with the data in L2.
const SLOW_MEMORY: f64 = 12e9;
/// That holds only if a chunk in L2 has this many usual tiles for each multiprocessor. A smaller launch leaves the card
/// mostly idle.
const FEWEST_TILES: u64 = 2;

/// Options of the planner that affect speed, but never the result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub caching: Caching,
    /// The most index bits that one pass may transform. Tests lower it, so that small transforms get as many passes as
    /// large ones.
    pub widest_pass: Option<usize>,
    /// The card to plan for, in place of the device's own. Tests set it, to run every card's plans on any device.
    pub limits: Option<Limits>,
}

impl From<Caching> for Tuning {
    fn from(caching: Caching) -> Self {
        Self { caching, ..Self::default() }
    }
}

/// One NTT of a route, with its passes and twiddle factors.
pub struct Leg {
    pub transform: Transform,
    pub passes: Vec<Pass>,
    pub twiddles: Twiddles,
}

/// All the passes of an NTT or an LDE.
pub struct Route {
    /// An NTT has one leg. An LDE has two: the inverse NTT, then the forward NTT on all the cosets.
    pub legs: Vec<Leg>,
    /// The number of columns that go through all the passes together, before the next columns start.
    pub chunk: u64,
    pub scratch_words: u64,
}

/// The number of index bits that each pass transforms, using the fewest passes.
///
/// A pass of one digit needs no exchange through shared memory, and runs at the speed of DRAM. So one pass gets a
/// single digit if the others can cover the remaining bits. Otherwise the widths are as even as possible.
fn widths(log_n: usize, widest: usize) -> Vec<usize> {
    let strided = widest.min(USUAL_TILE_BITS - SECTOR_BITS);
    let count = if log_n <= widest { 1 } else { log_n.div_ceil(strided) };
    let even = |bits: usize, count: usize| Vec::from_iter((0..count).map(|pass| (bits + pass) / count));
    if count == 1 || strided <= MAX_DIGIT || log_n > MAX_DIGIT + (count - 1) * strided {
        return even(log_n, count);
    }
    let mut widths = even(log_n - MAX_DIGIT, count - 1);
    widths.insert(count - 2, MAX_DIGIT);
    widths
}

/// Splits passes of the given widths into digits, from the top index bit down.
///
/// A digit of fewer than 5 bits does not fill a thread's 32 registers. The other register bits come from the index bits
/// that make contiguous runs in memory, which shortens the runs that a warp accesses. So the small digit goes next to
/// the scratch memory, where other bits can make the runs. Failing that it goes first, since long runs matter more to
/// stores than to loads. A middle step has no spare bits to take, so it always gets a full digit.
fn digits(widths: &[usize], starts_into_scratch: bool) -> Vec<Vec<Range<IndexBit>>> {
    let mut top = widths.iter().sum::<usize>();
    let of_pass = |(number, &width): (usize, &usize)| {
        let sizes = match width {
            ..=MAX_DIGIT => vec![width],
            6..=7 => vec![3, width - 3],
            8..=10 if number == 0 && starts_into_scratch => vec![MAX_DIGIT, width - MAX_DIGIT],
            8..=10 => vec![width - MAX_DIGIT, MAX_DIGIT],
            _ => vec![(width - MAX_DIGIT) / 2, MAX_DIGIT, (width - MAX_DIGIT).div_ceil(2)],
        };
        let digit = |size| {
            top -= size;
            top..top + size
        };
        sizes.into_iter().map(digit).collect()
    };
    widths.iter().enumerate().map(of_pass).collect()
}

/// The bit of a row's number that holds bit `bit` of its index, among 2^`log_rows` rows in this order.
fn row_bit(order: Order, log_rows: usize, bit: usize) -> usize {
    if order == Order::Natural { bit } else { log_rows - 1 - bit }
}

struct Planner {
    log_n: usize,
    chunk: u64,
}

impl Planner {
    /// The layout of a matrix of 2^`log_rows` rows in `buffer`. For each index bit, `row_bits` has the bit of the row's
    /// number that holds it, if any does.
    fn end(&self, spec: &TransformSpec, buffer: KernelBuffer, log_rows: usize, row_bits: Vec<Option<usize>>) -> End {
        let width = if buffer == KernelBuffer::Scratch { self.chunk } else { spec.columns };
        let is_by_rows = spec.is_row_major() && width > 1;
        let (row_stride, column_stride) = if is_by_rows { (width, 1) } else { (1, 1 << log_rows) };
        let strides = row_bits.iter().map(|bit| bit.map_or(0, |bit| row_stride << bit)).collect();
        End { buffer, strides, column_stride }
    }

    /// Plans the passes from `input` to `output`. Between two passes, an index bit has its stride from `done` if it has
    /// been transformed, and from `waiting` if not.
    fn leg(&self, transform: Transform, [input, output]: [End; 2], done: &End, waiting: &End) -> Leg {
        let (mut source, mut passes) = (input, Vec::new());
        for (number, digits) in transform.digits.iter().enumerate() {
            let (top, bottom) = (digits[0].end, digits[digits.len() - 1].start);
            let stride = |bit| if bit < bottom { waiting.strides[bit] } else { done.strides[bit] };
            let between = End { strides: (0..transform.first_column()).map(stride).collect(), ..*done };
            let destination = if bottom == 0 { output.clone() } else { between };
            // A small batch gets small tiles, so that there are enough of them for all the multiprocessors.
            let small = (self.chunk.ilog2() as usize + transform.first_column()).saturating_sub(8);
            let size = small.max(top - bottom + SECTOR_BITS).clamp(*TILE_BITS.start(), USUAL_TILE_BITS);
            let size = size.max(top - bottom);
            passes.push(Pass::new(&transform, number, [source, destination.clone()], size, self.chunk));
            source = destination;
        }
        Leg { twiddles: Twiddles::new(&transform, &passes), transform, passes }
    }

    fn transform(&self, spec: &TransformSpec, widths: &[usize]) -> Transform {
        let [root, coset] = [spec.root, spec.coset].map(|value| if spec.is_inverse() { inverse(value) } else { value });
        let (log_n, log_blowup) = (self.log_n, spec.log_blowup() as usize);
        let keeps_order = matches!(spec.kind, Kind::Ntt { orders: [from, to], .. } if from == to);
        let digits = digits(widths, keeps_order && widths.len() > 1);
        Transform { log_n, log_blowup, root, coset, is_inverse: spec.is_inverse(), digits }
    }

    /// Plans an NTT. If exactly one of the two orders is bit-reversed, each pass writes where it read. Otherwise the
    /// index bits must change places, which takes scratch memory unless there is only one pass.
    fn ntt(&self, spec: &TransformSpec, orders: [Order; 2], widths: &[usize]) -> Leg {
        let (transform, log_n) = (self.transform(spec, widths), self.log_n);
        let end = |buffer, row_bit: &dyn Fn(IndexBit) -> usize| {
            self.end(spec, buffer, log_n, (0..log_n).map(|bit| Some(row_bit(bit))).collect())
        };
        let in_order = |order, bit| row_bit(order, log_n, bit);
        let input = end(KernelBuffer::Input, &|bit| in_order(orders[0], bit));
        let output = end(KernelBuffer::Input, &|bit| in_order(orders[1], transform.output_bit(bit)));
        if orders[0] != orders[1] {
            return self.leg(transform, [input.clone(), output.clone()], &output, &input);
        }
        // The scratch layout starts with the lowest bits of the input and of the output. The tiles of the first and the
        // last pass contain those bits, so both passes access long runs of the scratch memory.
        let [by_input, by_output] = [&input, &output].map(|end| end.in_order(0..log_n));
        let run = USUAL_TILE_BITS.saturating_sub(widths[0].max(widths[widths.len() - 1])).clamp(SECTOR_BITS, 3);
        let runs = [&by_input, &by_output].map(|bits| &bits[..log_n.min(run)]);
        let mut bits = Vec::new();
        for &bit in runs.concat().iter().chain(&by_input) {
            if !bits.contains(&bit) {
                bits.push(bit);
            }
        }
        let scratch =
            end(KernelBuffer::Scratch, &|bit| bits.iter().position(|&other| other == bit).expect("it has all"));
        self.leg(transform, [input, output], &scratch, &scratch)
    }

    /// Plans an LDE. The inverse NTT writes the coefficients to scratch memory, with each pass's digits left where they
    /// were. The forward NTT takes the pass widths in reverse order. Its first pass reads the scratch memory, and any
    /// later ones work in place in the output.
    fn lde(&self, spec: &TransformSpec, order: Order, widths: &[usize]) -> [Leg; 2] {
        let (log_n, mut widths) = (self.log_n, widths.to_vec());
        let end = |buffer, log_rows, row_bits| self.end(spec, buffer, log_rows, row_bits);
        let kind =
            Kind::Ntt { is_inverse: true, orders: [Order::Natural, Order::BitReversed], layout: Layout::RowMajor };
        let inverse = TransformSpec { root: pow(spec.root, 1 << spec.log_blowup()), coset: 1, kind, ..*spec };
        let inverse = self.transform(&inverse, &widths);
        // For each bit of a coefficient's index, the bit of the row number in scratch memory that holds it.
        let stored = Vec::from_iter(inverse.digits.iter().flat_map(|pass| pass[pass.len() - 1].start..pass[0].end));
        let natural = |buffer| end(buffer, log_n, (0..log_n).map(Some).collect());
        let written =
            end(KernelBuffer::Scratch, log_n, (0..log_n).map(|bit| Some(stored[inverse.output_bit(bit)])).collect());
        let [input, waiting] = [KernelBuffer::Input, KernelBuffer::Scratch].map(natural);
        let first = self.leg(inverse, [input, written.clone()], &written, &waiting);

        widths.reverse();
        let forward = self.transform(spec, &widths);
        let bits = 0..forward.first_column();
        let read = end(KernelBuffer::Scratch, log_n, bits.clone().map(|bit| stored.get(bit).copied()).collect());
        let output_bits = bits.clone().map(|bit| Some(row_bit(order, bits.end, forward.output_bit(bit))));
        let output = end(KernelBuffer::Output, bits.end, output_bits.collect());
        [first, self.leg(forward, [read, output.clone()], &output, &output)]
    }
}

impl Route {
    pub fn new(spec: &TransformSpec, limits: &Limits, tuning: Tuning) -> Self {
        let log_n = spec.log_n as usize;
        let largest_tile = if limits.shared_bytes < LARGEST_BLOCK_BYTES { USUAL_TILE_BITS } else { *TILE_BITS.end() };
        let widths = widths(log_n, tuning.widest_pass.unwrap_or(largest_tile));
        let uses_scratch =
            !matches!(spec.kind, Kind::Ntt { orders: [from, to], .. } if from != to || widths.len() == 1);
        // A chunk and its scratch memory together get a third of L2. With more, an H100 writes the scratch memory back
        // to DRAM.
        let in_l2 = limits.l2_bytes / if uses_scratch { 6 } else { 3 } / 8 / spec.words(1)[1];
        // In a row-major matrix, a chunk narrower than a sector would read and write each sector several times.
        let fewest = if spec.is_row_major() { spec.columns.min(1 << SECTOR_BITS).next_power_of_two() } else { 1 };
        let l2_chunk = in_l2.checked_ilog2().map_or(0, |log| 1 << log);
        let wants_l2 = match tuning.caching {
            Caching::L2 => true,
            Caching::Dram => false,
            Caching::Auto | Caching::Measure => {
                let (multiprocessors, tiles) = (limits.multiprocessors, spec.words(l2_chunk)[1] >> USUAL_TILE_BITS);
                let is_slow = limits.dram_bytes_per_second < SLOW_MEMORY * f64::from(multiprocessors);
                is_slow && tiles >= FEWEST_TILES * u64::from(multiprocessors)
            }
        };
        let max_chunk = match () {
            () if wants_l2 && widths.len() > 1 && l2_chunk >= fewest => l2_chunk,
            () if uses_scratch => {
                let [usual, most] = [USUAL_SCRATCH_BYTES, MAX_SCRATCH_BYTES].map(|bytes| bytes >> (log_n + 3));
                fewest.clamp(usual, most).max(1)
            }
            // The kernel counts its items in 32 bits.
            () => 1 << (36 - log_n),
        };
        let planner = Planner { log_n, chunk: max_chunk.min(spec.columns) };
        let legs = match spec.kind {
            Kind::Ntt { orders, .. } => vec![planner.ntt(spec, orders, &widths)],
            Kind::Lde { order, .. } => planner.lde(spec, order, &widths).into(),
        };
        let (chunk, scratch_words) =
            if uses_scratch { (planner.chunk, planner.chunk << log_n) } else { (max_chunk, 0) };
        Self { legs, chunk, scratch_words }
    }
}
