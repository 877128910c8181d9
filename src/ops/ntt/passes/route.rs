//! A job as a list of passes over a chunk of its columns: their digits, and the layouts between them.

use super::bits::{Transform, Wire};
use super::pass::{End, Pass, Place, REGISTER_WIRES, SECTOR_WIRES, TILE_WIRES};
use super::twiddles::Twiddles;
use crate::device::Limits;
use crate::field::pow;
use crate::ops::ntt::{Caching, Kind, Order, TransformSpec, inverse};
use std::ops::Range;

/// The most scratch memory, unless one column needs more.
const SCRATCH_BYTES: u64 = 256 << 20;
/// The widest digit.
const DIGIT: usize = REGISTER_WIRES;
/// A block with the largest tile may need so much shared memory.
const LARGEST_BLOCK_BYTES: u64 = 101 << 10;
/// Two blocks with tiles of so many wires fill a multiprocessor, and one works while the other waits.
const USUAL_TILE: usize = 12;
/// A multiprocessor with fewer bytes a second than this to itself is faster with the data in L2.
const SLOW_MEMORY: f64 = 12e9;

/// Choices that change no result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub caching: Caching,
    /// No pass is wider than this. It takes small transforms through the plans of large ones.
    pub widest_pass: Option<usize>,
}

impl From<Caching> for Tuning {
    fn from(caching: Caching) -> Self {
        Self { caching, widest_pass: None }
    }
}

/// One transform, ready to be encoded.
pub struct Leg {
    pub transform: Transform,
    pub passes: Vec<Pass>,
    pub twiddles: Twiddles,
}

pub struct Route {
    pub legs: Vec<Leg>,
    /// The columns that go through all the passes together.
    pub chunk: u64,
    pub scratch_words: u64,
}

/// The wires of each pass, in the fewest passes.
///
/// A pass of one digit has no exchange and runs at the speed of the memory, so there is one where the others can take
/// the rest. Otherwise they are as even as they can be.
fn widths(log_n: usize, widest: usize) -> Vec<usize> {
    let strided = widest.min(USUAL_TILE - SECTOR_WIRES);
    let count = if log_n <= widest { 1 } else { log_n.div_ceil(strided) };
    let even = |wires: usize, count: usize| Vec::from_iter((0..count).map(|pass| (wires + pass) / count));
    if count == 1 || strided <= DIGIT || log_n > DIGIT + (count - 1) * strided {
        return even(log_n, count);
    }
    let mut widths = even(log_n - DIGIT, count - 1);
    widths.insert(count - 2, DIGIT);
    widths
}

/// The digits of passes of these widths, from the top wire down.
///
/// The registers that a digit does not fill are numbered by the wires that make runs in memory, which shortens those
/// runs. So the small digit is on the side of the scratch memory, where other wires can make them, or else first: runs
/// matter more to stores. A middle step has no such wires to take.
fn digits(widths: &[usize], starts_into_scratch: bool) -> Vec<Vec<Range<Wire>>> {
    let mut top = widths.iter().sum::<usize>();
    let of_pass = |(number, &width): (usize, &usize)| {
        let sizes = match width {
            ..=DIGIT => vec![width],
            6..=7 => vec![3, width - 3],
            8..=10 if number == 0 && starts_into_scratch => vec![DIGIT, width - DIGIT],
            8..=10 => vec![width - DIGIT, DIGIT],
            _ => vec![(width - DIGIT) / 2, DIGIT, (width - DIGIT).div_ceil(2)],
        };
        let digit = |size| {
            top -= size;
            top..top + size
        };
        sizes.into_iter().map(digit).collect()
    };
    widths.iter().enumerate().map(of_pass).collect()
}

struct Planner {
    log_n: usize,
    chunk: u64,
}

impl Planner {
    /// The passes from `input` to `output`. Between them a wire has its stride in `done` or else in `waiting`.
    fn leg(&self, transform: Transform, [input, output]: [End; 2], done: &End, waiting: &End) -> Leg {
        let (mut source, mut passes) = (input, Vec::new());
        for (number, digits) in transform.digits.iter().enumerate() {
            let (top, bottom) = (digits[0].end, digits[digits.len() - 1].start);
            let stride = |wire| if wire < bottom { waiting.strides[wire] } else { done.strides[wire] };
            let between = End { strides: (0..transform.first_column()).map(stride).collect(), ..*done };
            let destination = if bottom == 0 { output.clone() } else { between };
            // A small job has small tiles, so that it reaches all the multiprocessors.
            let small = (self.chunk.ilog2() as usize + transform.first_column()).saturating_sub(8);
            let size = small.max(top - bottom + SECTOR_WIRES).clamp(*TILE_WIRES.start(), USUAL_TILE);
            let size = size.max(top - bottom);
            passes.push(Pass::new(&transform, number, [source, destination.clone()], size, self.chunk));
            source = destination;
        }
        Leg { twiddles: Twiddles::new(&transform, &passes), transform, passes }
    }

    fn transform(&self, job: &TransformSpec, widths: &[usize]) -> Transform {
        let [root, coset] = [job.root, job.coset].map(|value| if job.is_inverse() { inverse(value) } else { value });
        let (log_n, log_blowup) = (self.log_n, job.log_blowup() as usize);
        let keeps_order = matches!(job.kind, Kind::Ntt { orders: [from, to], .. } if from == to);
        let digits = digits(widths, keeps_order && widths.len() > 1);
        Transform { log_n, log_blowup, root, coset, is_inverse: job.is_inverse(), digits }
    }

    /// With one order reversed, each pass writes where it read. Otherwise the wires change places in scratch memory.
    fn ntt(&self, job: &TransformSpec, orders: [Order; 2], widths: &[usize]) -> Leg {
        let (transform, log_n) = (self.transform(job, widths), self.log_n);
        let end = |place, bit: &dyn Fn(Wire) -> usize| End {
            place,
            strides: (0..log_n).map(|wire| 1 << bit(wire)).collect(),
            column_stride: 1 << log_n,
        };
        let in_order = |order, bit| if order == Order::Natural { bit } else { log_n - 1 - bit };
        let input = end(Place::Input, &|wire| in_order(orders[0], wire));
        let output = end(Place::Input, &|wire| in_order(orders[1], transform.output_bit(wire)));
        if orders[0] != orders[1] {
            return self.leg(transform, [input.clone(), output.clone()], &output, &input);
        }
        // The first and the last pass both have these wires, so both find long runs there.
        let [by_input, by_output] = [&input, &output].map(|end| end.in_order(0..log_n));
        let run = USUAL_TILE.saturating_sub(widths[0].max(widths[widths.len() - 1])).clamp(SECTOR_WIRES, 3);
        let runs = [&by_input, &by_output].map(|wires| &wires[..log_n.min(run)]);
        let mut wires = Vec::new();
        for &wire in runs.concat().iter().chain(&by_input) {
            if !wires.contains(&wire) {
                wires.push(wire);
            }
        }
        let scratch = end(Place::Scratch, &|wire| wires.iter().position(|&own| own == wire).expect("it has all"));
        self.leg(transform, [input, output], &scratch, &scratch)
    }

    /// The inverse leaves each pass's digits where they were, in scratch memory. The extension goes through them the
    /// other way, and works in place in the output after its first pass.
    fn lde(&self, job: &TransformSpec, widths: &[usize]) -> [Leg; 2] {
        let (log_n, mut widths) = (self.log_n, widths.to_vec());
        let end = |place, log_rows: usize, bits: Vec<Option<usize>>| {
            let width = if place == Place::Scratch { self.chunk } else { job.columns };
            let is_by_rows = job.is_row_major() && width > 1;
            let (row, column_stride) = if is_by_rows { (width, 1) } else { (1, 1 << log_rows) };
            End { place, strides: bits.iter().map(|bit| bit.map_or(0, |bit| row << bit)).collect(), column_stride }
        };
        let kind = Kind::Ntt { is_inverse: true, orders: [Order::Natural, Order::BitReversed] };
        let inverse = TransformSpec { root: pow(job.root, 1 << job.log_blowup()), coset: 1, kind, ..*job };
        let inverse = self.transform(&inverse, &widths);
        // Where each bit of a coefficient's index lies.
        let fields = inverse.digits.iter().flat_map(|digits| digits[digits.len() - 1].start..digits[0].end);
        let bits: Vec<_> = fields.collect();
        let natural = |place| end(place, log_n, (0..log_n).map(Some).collect());
        let made = end(Place::Scratch, log_n, (0..log_n).map(|wire| Some(bits[inverse.output_bit(wire)])).collect());
        let first = self.leg(inverse, [natural(Place::Input), made.clone()], &made, &natural(Place::Scratch));

        widths.reverse();
        let forward = self.transform(job, &widths);
        let wires = 0..forward.first_column();
        let taken = end(Place::Scratch, log_n, wires.clone().map(|wire| bits.get(wire).copied()).collect());
        let output = end(Place::Output, wires.end, wires.map(|wire| Some(forward.output_bit(wire))).collect());
        [first, self.leg(forward, [taken, output.clone()], &output, &output)]
    }
}

impl Route {
    pub fn new(job: &TransformSpec, limits: &Limits, tuning: Tuning) -> Self {
        let log_n = job.log_n as usize;
        let largest_tile = if limits.shared_bytes < LARGEST_BLOCK_BYTES { USUAL_TILE } else { *TILE_WIRES.end() };
        let widths = widths(log_n, tuning.widest_pass.unwrap_or(largest_tile));
        let is_slow = limits.dram_bytes_per_second < SLOW_MEMORY * f64::from(limits.multiprocessors);
        let wants_l2 = tuning.caching == Caching::L2 || tuning.caching == Caching::Auto && is_slow;
        let uses_scratch = !matches!(job.kind, Kind::Ntt { orders: [from, to], .. } if from != to || widths.len() == 1);
        // A chunk and its scratch memory are a third of L2. With more, an H100 writes the scratch memory out.
        let in_l2 = limits.l2_bytes / if uses_scratch { 6 } else { 3 } / 8 / job.words(1)[1];
        // Fewer columns of a row-major matrix than fill a sector would have it read and written several times.
        let fewest = if job.is_row_major() { job.columns.min(1 << SECTOR_WIRES).next_power_of_two() } else { 1 };
        let most = match () {
            () if wants_l2 && widths.len() > 1 && in_l2 >= fewest => 1 << in_l2.ilog2(),
            () if uses_scratch => (SCRATCH_BYTES >> (log_n + 3)).max(1),
            // The kernel counts its items in 32 bits.
            () => 1 << (36 - log_n),
        };
        let planner = Planner { log_n, chunk: most.min(job.columns) };
        let legs = match job.kind {
            Kind::Ntt { orders, .. } => vec![planner.ntt(job, orders, &widths)],
            Kind::Lde { .. } => planner.lde(job, &widths).into(),
        };
        let (chunk, scratch_words) = if uses_scratch { (planner.chunk, planner.chunk << log_n) } else { (most, 0) };
        Self { legs, chunk, scratch_words }
    }
}
