//! Chooses the memory layouts between the passes of a transform, and plans each pass from one layout to the next.

use super::bits::{IndexBit, Transform};
use super::fused::Pipeline;
use super::pass::{End, KernelBuffer, Pass, SECTOR_BITS, TILE_BITS, USUAL_TILE_BITS};
use super::twiddles::Twiddles;
use super::widths::{digits, fused_digits};
use crate::field::{inverse, pow};
use crate::ops::ntt::{Kind, Layout, Order, TransformSpec};

/// One NTT of a route, with its passes and twiddle factors.
pub struct Leg {
    pub transform: Transform,
    pub passes: Vec<Pass>,
    pub twiddles: Twiddles,
    /// Whether the first two passes are one launch.
    pub pipeline: Option<Pipeline>,
    /// Whether each coset of an LDE goes through all the passes before the next one starts. The coset bits are then the
    /// last that select a tile.
    pub is_by_cosets: bool,
}

/// The bit of a row's number that holds bit `bit` of its index, among 2^`log_rows` rows in this order.
fn row_bit(order: Order, log_rows: usize, bit: usize) -> usize {
    if order == Order::Natural { bit } else { log_rows - 1 - bit }
}

/// The choices that the layouts follow from. Its methods return `None` only for the fused kernel, if that cannot do one
/// of the passes.
pub struct Planner<'a> {
    pub spec: &'a TransformSpec,
    /// The number of index bits that each pass transforms.
    pub widths: &'a [usize],
    pub chunk: u64,
    /// `Some` for the fused kernel, which cannot do a group with missing columns. It is the most columns in a group.
    pub fused_columns: Option<u64>,
    /// For a row-major matrix, the columns in a row of the scratch memory. If that is less than a chunk, the scratch
    /// memory holds several such blocks of columns, one after another.
    pub block_columns: u64,
    /// Whether an LDE's forward NTT should keep one coset at a time in scratch memory, and not work in the output.
    pub prefers_cosets: bool,
}

impl Planner<'_> {
    fn log_n(&self) -> usize {
        self.spec.log_n as usize
    }

    /// The layout of a matrix of 2^`log_rows` rows in `buffer`. For each index bit, `row_bits` has the bit of the row's
    /// number that holds it, if any does.
    fn end(&self, buffer: KernelBuffer, log_rows: usize, row_bits: impl Iterator<Item = Option<usize>>) -> End {
        let is_scratch = buffer == KernelBuffer::Scratch;
        let width = match self.spec.is_row_major() {
            true if is_scratch => self.block_columns,
            true => self.spec.columns,
            false => 1,
        };
        let mut strides = Vec::from_iter(row_bits.map(|bit| bit.map_or(0, |bit| width << bit)));
        // A column-major matrix has blocks of one column.
        let has_blocks = width == 1 || is_scratch && width < self.chunk;
        strides.extend((0..width.ilog2()).filter(|_| has_blocks).map(|bit| 1 << bit));
        End { buffer, start: 0, strides, column_stride: if has_blocks { width << log_rows } else { 1 } }
    }

    /// Plans the passes from `input` to `output`. Between two passes, an index bit has its stride from `done` if it has
    /// been transformed, and from `waiting` if not.
    fn leg(&self, transform: Transform, [input, output]: [End; 2], done: &End, waiting: &End) -> Option<Leg> {
        let (mut source, mut passes) = (input, Vec::new());
        for (number, digits) in transform.digits.iter().enumerate() {
            let (top, bottom) = (digits[0].end, digits[digits.len() - 1].start);
            let stride = |bit| if bit < bottom { waiting.strides[bit] } else { done.strides[bit] };
            let between = End { strides: (0..done.strides.len()).map(stride).collect(), ..*done };
            let destination = if bottom == 0 { output.clone() } else { between };
            // A small batch gets small tiles, so that there are enough of them for all the multiprocessors.
            let small = (self.chunk.ilog2() as usize + transform.first_column()).saturating_sub(8);
            let size = small.max(top - bottom + SECTOR_BITS).clamp(*TILE_BITS.start(), USUAL_TILE_BITS);
            let ends = [source, destination.clone()];
            passes.push(match self.fused_columns {
                Some(columns) => Pass::fused(&transform, number, ends, columns)?,
                None => Pass::new(&transform, number, ends, size.max(top - bottom), self.chunk),
            });
            source = destination;
        }
        let twiddles = Twiddles::new(&transform, &passes);
        Some(Leg { transform, passes, twiddles, pipeline: None, is_by_cosets: false })
    }

    fn transform(&self, spec: &TransformSpec, widths: &[usize]) -> Transform {
        let [root, coset] = [spec.root, spec.coset].map(|value| if spec.is_inverse() { inverse(value) } else { value });
        let keeps_order = matches!(spec.kind, Kind::Ntt { orders: [from, to], .. } if from == to);
        let digits = if self.fused_columns.is_some() {
            fused_digits(widths)
        } else {
            digits(widths, keeps_order && widths.len() > 1)
        };
        let (log_n, log_blowup) = (self.log_n(), spec.log_blowup() as usize);
        Transform { log_n, log_blowup, root, coset, is_inverse: spec.is_inverse(), digits }
    }

    /// Plans an NTT. If exactly one of the two orders is bit-reversed, each pass writes where it read. Otherwise the
    /// index bits must change places, which takes scratch memory unless there is only one pass.
    fn ntt(&self, orders: [Order; 2]) -> Option<Leg> {
        let (transform, log_n) = (self.transform(self.spec, self.widths), self.log_n());
        let end =
            |buffer, row_bit: &dyn Fn(IndexBit) -> usize| self.end(buffer, log_n, (0..log_n).map(row_bit).map(Some));
        let in_order = |order, bit| row_bit(order, log_n, bit);
        let input = end(KernelBuffer::Input, &|bit| in_order(orders[0], bit));
        let output = end(KernelBuffer::Input, &|bit| in_order(orders[1], transform.output_bit(bit)));
        if orders[0] != orders[1] {
            return self.leg(transform, [input.clone(), output.clone()], &output, &input);
        }
        // The scratch layout starts with the lowest bits of the input and of the output. The tiles of the first and the
        // last pass contain those bits, so both passes access long runs of the scratch memory.
        let [by_input, by_output] = [&input, &output].map(|end| end.in_order(0..log_n));
        let (first, last) = (self.widths[0], self.widths[self.widths.len() - 1]);
        let (run, rest) = match self.fused_columns {
            None => {
                (USUAL_TILE_BITS.saturating_sub(first.max(last)).clamp(SECTOR_BITS, 3).min(log_n), by_input.clone())
            }
            // Each tile of the last pass is then contiguous. If a row fills a sector, its columns make the runs.
            Some(columns) => {
                (if columns >> SECTOR_BITS == 0 { SECTOR_BITS } else { 0 }, [&by_input[..last], &by_output].concat())
            }
        };
        let mut bits = Vec::new();
        for bit in [&by_input[..run], &by_output[..run], &rest].concat() {
            if !bits.contains(&bit) {
                bits.push(bit);
            }
        }
        let scratch =
            end(KernelBuffer::Scratch, &|bit| bits.iter().position(|&other| other == bit).expect("it has all"));
        self.leg(transform, [input, output], &scratch, &scratch)
    }

    /// Plans an LDE's forward NTT through a second part of the scratch memory, which holds one coset.
    fn by_cosets(&self, transform: Transform, ends: [End; 2]) -> Option<Leg> {
        let (log_n, cosets) = (self.log_n(), transform.cosets());
        let rows = (0..cosets.end).map(|bit| (bit < log_n).then_some(bit));
        let between = End { start: self.chunk << log_n, ..self.end(KernelBuffer::Scratch, log_n, rows) };
        let mut leg = self.leg(transform, ends, &between, &between)?;
        for pass in &mut leg.passes {
            pass.outer.sort_by_key(|bit| cosets.contains(bit).then_some(*bit));
        }
        let is_separable = leg.passes.iter().all(|pass| pass.tile.iter().all(|bit| !cosets.contains(bit)));
        is_separable.then_some(Leg { is_by_cosets: true, ..leg })
    }

    /// Plans an LDE. The inverse NTT writes the coefficients to scratch memory, with each pass's digits left where they
    /// were. The forward NTT takes the pass widths in reverse order. Its first pass reads the scratch memory, and any
    /// later ones usually work in place in the output.
    fn lde(&self, order: Order) -> Option<[Leg; 2]> {
        let (spec, log_n) = (self.spec, self.log_n());
        let kind =
            Kind::Ntt { is_inverse: true, orders: [Order::Natural, Order::BitReversed], layout: Layout::RowMajor };
        let inverse = TransformSpec { root: pow(spec.root, 1 << spec.log_blowup()), coset: 1, kind, ..*spec };
        let inverse = self.transform(&inverse, self.widths);
        // For each bit of a coefficient's index, the bit of the row number in scratch memory that holds it.
        let stored = Vec::from_iter(inverse.digits.iter().flat_map(|pass| pass[pass.len() - 1].start..pass[0].end));
        let natural = |buffer| self.end(buffer, log_n, (0..log_n).map(Some));
        let written =
            self.end(KernelBuffer::Scratch, log_n, (0..log_n).map(|bit| Some(stored[inverse.output_bit(bit)])));
        let [input, waiting] = [KernelBuffer::Input, KernelBuffer::Scratch].map(natural);
        let first = self.leg(inverse, [input, written.clone()], &written, &waiting)?;

        let forward = self.transform(spec, &Vec::from_iter(self.widths.iter().rev().copied()));
        let bits = 0..forward.first_column();
        let read = self.end(KernelBuffer::Scratch, log_n, bits.clone().map(|bit| stored.get(bit).copied()));
        let output_bits = bits.clone().map(|bit| Some(row_bit(order, bits.end, forward.output_bit(bit))));
        let output = self.end(KernelBuffer::Output, bits.end, output_bits);
        let ends = [read, output.clone()];
        if let Some(second) = self.prefers_cosets.then(|| self.by_cosets(forward.clone(), ends.clone())).flatten() {
            return Some([first, second]);
        }
        let mut waiting = output.clone();
        // The copy engine needs a pass's index bits in order. The pass still writes the places that it reads.
        for digits in forward.digits.iter().filter(|_| self.fused_columns.is_some()) {
            waiting.strides[digits[digits.len() - 1].start..digits[0].end].sort_unstable();
        }
        Some([first, self.leg(forward, ends, &output, &waiting)?])
    }

    /// An NTT has one leg. An LDE has two: the inverse NTT, then the forward NTT on all the cosets.
    pub fn legs(&self) -> Option<Vec<Leg>> {
        match self.spec.kind {
            Kind::Ntt { orders, .. } => Some(vec![self.ntt(orders)?]),
            Kind::Lde { order, .. } => self.lde(order).map(Vec::from),
        }
    }
}
