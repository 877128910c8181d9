//! The CPU back end: radix 2, by halves, so that the small transforms stay in a core's cache and all cores have work.

use super::{Kind, Layout, Order, TransformSpec, inverse};
use crate::field::{minus, mul, plus, pow, powers, reduce};
use rayon::prelude::*;

/// No fewer elements than these are worth a task.
const GRAIN: usize = 1 << 12;

pub(super) fn reversed(index: usize, log_n: u32) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - log_n).unwrap_or(0)
}

/// Multiplies element i by `first * ratio^i`.
pub(super) fn scale(x: &mut [u64], first: u64, ratio: u64) {
    x.par_chunks_mut(GRAIN).enumerate().for_each(|(piece, x)| {
        let mut factor = if piece == 0 { first } else { mul(first, pow(ratio, (piece * GRAIN) as u64)) };
        for value in x {
            (*value, factor) = (mul(*value, factor), mul(factor, ratio));
        }
    });
}

/// Reverses the bits of every index.
///
/// An index is high, middle and low bits, and high and low change places. So the square of elements with one middle
/// changes places with that of the reversed middle, and such squares are whole lines of the cache.
fn reverse(x: &mut [u64]) {
    let log_n = x.len().ilog2();
    let side = (log_n / 2).min(4);
    for middle in 0..x.len() >> (2 * side) {
        let other = reversed(middle, log_n - 2 * side);
        for corner in (0..1 << (2 * side)).take_while(|_| middle <= other) {
            let index = (corner >> side << (log_n - side)) + (middle << side) + corner % (1 << side);
            if middle < other || index < reversed(index, log_n) {
                x.swap(index, reversed(index, log_n));
            }
        }
    }
}

/// One size and root.
struct Radix2 {
    /// Half the powers of the root, in bit-reversed order, which makes each smaller transform's a prefix.
    twiddles: Vec<u64>,
}

impl Radix2 {
    fn new(log_n: u32, root: u64) -> Self {
        let mut twiddles = Vec::with_capacity(1 << log_n.saturating_sub(1));
        twiddles.push(1);
        for level in 1..log_n {
            let (factor, known) = (pow(root, 1 << (log_n - 1 - level)), twiddles.len());
            twiddles.extend_from_within(..);
            twiddles[known..].par_iter_mut().with_min_len(GRAIN).for_each(|power| *power = mul(*power, factor));
        }
        Self { twiddles }
    }

    /// From canonical values in natural order to bit-reversed order. The whole is block 0, and block b has the halves
    /// 2b and 2b + 1.
    fn apply(&self, x: &mut [u64], block: usize) {
        let butterflies = |low: &mut [u64], high: &mut [u64], block: usize| {
            for (a, b) in low.iter_mut().zip(high) {
                let turned = mul(*b, self.twiddles[block]);
                (*a, *b) = (plus(*a, turned), minus(*a, turned));
            }
        };
        let n = x.len();
        if n > GRAIN {
            let (low, high) = x.split_at_mut(n / 2);
            let pieces = low.par_chunks_mut(GRAIN).zip(high.par_chunks_mut(GRAIN));
            pieces.for_each(|(low, high)| butterflies(low, high, block));
            rayon::join(|| self.apply(low, 2 * block), || self.apply(high, 2 * block + 1));
            return;
        }
        for depth in 0..n.ilog2() {
            for (part, x) in x.chunks_exact_mut(n >> depth).enumerate() {
                let (low, high) = x.split_at_mut(x.len() / 2);
                butterflies(low, high, (block << depth) + part);
            }
        }
    }
}

pub struct CpuTransform {
    spec: TransformSpec,
    /// For an extension, that of its cosets.
    transform: Radix2,
    over_n: u64,
    /// The coset's shift, or for an inverse 1 over it.
    shift: u64,
}

impl CpuTransform {
    pub fn table_bytes(spec: &TransformSpec) -> u64 {
        8 << spec.log_n.saturating_sub(1)
    }

    /// An extension holds the coefficients, and the values on one coset.
    pub fn scratch_bytes(spec: &TransformSpec) -> u64 {
        if spec.log_blowup() == 0 { 0 } else { spec.words(spec.columns)[0].saturating_mul(16) }
    }

    /// Allocates the scratch memory that [`Self::run`] needs.
    pub fn scratch(spec: &TransformSpec) -> Vec<u64> {
        vec![0; Self::scratch_bytes(spec) as usize / 8]
    }

    pub fn new(spec: TransformSpec) -> Self {
        let [root, shift] = [spec.root, spec.coset].map(|value| if spec.is_inverse() { inverse(value) } else { value });
        let transform = Radix2::new(spec.log_n, pow(root, 1 << spec.log_blowup()));
        Self { spec, transform, over_n: inverse(1 << spec.log_n), shift }
    }

    /// An NTT works on `output` alone. An extension needs twice the words of its input as `scratch`.
    pub fn run(&self, input: &[u64], output: &mut [u64], scratch: &mut [u64]) {
        match self.spec.kind {
            Kind::Ntt { is_inverse, orders } => self.ntt(is_inverse, orders, output),
            Kind::Lde { log_blowup, layout } => self.lde(log_blowup, layout, input, output, scratch),
        }
    }

    /// The result for any number of columns.
    pub fn applied(&self, input: &[u64]) -> Vec<u64> {
        let mut output = input.repeat(1 << self.spec.log_blowup());
        self.run(input, &mut output, &mut vec![0; if self.spec.log_blowup() == 0 { 0 } else { 2 * input.len() }]);
        output
    }

    fn ntt(&self, is_inverse: bool, [from, to]: [Order; 2], data: &mut [u64]) {
        let n = 1 << self.spec.log_n;
        data.par_chunks_mut(n).with_min_len((GRAIN / n).max(1)).for_each(|x| {
            if from == Order::BitReversed {
                reverse(x);
            }
            if is_inverse || self.shift == 1 {
                x.par_iter_mut().with_min_len(GRAIN).for_each(|value| *value = reduce(*value));
            } else {
                scale(x, 1, self.shift);
            }
            self.transform.apply(x, 0);
            if is_inverse {
                reverse(x);
                scale(x, self.over_n, self.shift);
            }
            if is_inverse == (to == Order::BitReversed) {
                reverse(x);
            }
        });
    }

    fn lde(&self, log_blowup: u32, layout: Layout, input: &[u64], output: &mut [u64], scratch: &mut [u64]) {
        let (log_n, n) = (self.spec.log_n, 1 << self.spec.log_n);
        let (columns, (coefficients, values)) = (input.len() / n, scratch[..2 * input.len()].split_at_mut(input.len()));
        let (row_stride, column_stride) = if layout == Layout::RowMajor { (columns, 1) } else { (1, n) };
        coefficients.par_chunks_mut(n).enumerate().for_each(|(column, x)| {
            // An inverse transform is the forward one with the input's indices negated.
            let source = |row: usize| input[(n - row) % n * row_stride + column * column_stride];
            x.par_iter_mut().with_min_len(GRAIN).enumerate().for_each(|(row, value)| *value = reduce(source(row)));
            self.transform.apply(x, 0);
            reverse(x);
        });
        for (coset, offset) in powers(self.spec.root).take(1 << log_blowup).enumerate() {
            values.par_chunks_mut(n).zip(coefficients.par_chunks(n)).for_each(|(x, coefficients)| {
                x.copy_from_slice(coefficients);
                scale(x, self.over_n, mul(self.shift, offset));
                self.transform.apply(x, 0);
                reverse(x);
            });
            // A run is one row of each coset: of all the columns, or of one.
            let runs = output.par_chunks_mut(row_stride << log_blowup).with_min_len((GRAIN / row_stride).max(1));
            runs.enumerate().for_each(|(run, rows)| {
                let row = rows[coset * row_stride..][..row_stride].iter_mut().enumerate();
                row.for_each(|(column, value)| *value = values[(column << log_n) + run]);
            });
        }
    }
}
