//! The CPU back end: a recursive radix-2 NTT. Each level splits the data into halves, so the small transforms stay in a
//! core's cache and every core has work.

use super::{Kind, Layout, Order, TransformSpec};
use crate::field::{inverse, minus, mul, plus, pow, powers, reduce};
use crate::ops::strided::{StridedCopy, Strides, reversed};
use rayon::prelude::*;

/// The fewest elements that are worth a rayon task.
const GRAIN: usize = 1 << 12;

/// Multiplies element i by `first * ratio^i`.
pub(super) fn scale(x: &mut [u64], first: u64, ratio: u64) {
    x.par_chunks_mut(GRAIN).enumerate().for_each(|(piece, x)| {
        let mut factor = if piece == 0 { first } else { mul(first, pow(ratio, (piece * GRAIN) as u64)) };
        for value in x {
            (*value, factor) = (mul(*value, factor), mul(factor, ratio));
        }
    });
}

/// Applies the bit-reversal permutation, in a cache-friendly order.
///
/// Split an index into high, middle and low bits, with up to 4 high and 4 low. Reversal swaps the high and the low
/// bits. So the square of elements that share a middle swaps with the square of the reversed middle, and both squares
/// consist of whole cache lines.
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

/// The first n / 2 powers of `root`, in bit-reversed order, so that every smaller transform uses a prefix.
fn twiddles(log_n: u32, root: u64) -> Vec<u64> {
    let mut twiddles = Vec::with_capacity(1 << log_n.saturating_sub(1));
    twiddles.push(1);
    for level in 1..log_n {
        let (factor, known) = (pow(root, 1 << (log_n - 1 - level)), twiddles.len());
        twiddles.extend_from_within(..);
        twiddles[known..].par_iter_mut().with_min_len(GRAIN).for_each(|power| *power = mul(*power, factor));
    }
    twiddles
}

/// An NTT or an LDE on the CPU, with its twiddle factors.
pub struct CpuTransform {
    spec: TransformSpec,
    /// The twiddle factors of the NTT of n points. An LDE uses it both to interpolate and to evaluate on each coset.
    twiddles: Vec<u64>,
    /// 1 / n.
    over_n: u64,
    /// The coset shift g, or 1 / g for an inverse NTT.
    shift: u64,
}

impl CpuTransform {
    pub fn table_bytes(spec: &TransformSpec) -> u64 {
        8 << spec.log_n.saturating_sub(1)
    }

    /// An LDE needs room for the coefficients and for the values on one coset. An NTT of a row-major matrix needs room
    /// for its transpose, and any other NTT needs no scratch memory.
    pub fn scratch_bytes(spec: &TransformSpec) -> u64 {
        let copies = if spec.log_blowup() > 0 { 2 } else { spec.is_row_major().into() };
        spec.words(spec.columns)[0].saturating_mul(8 * copies)
    }

    pub fn new(spec: TransformSpec) -> Self {
        let [root, shift] = [spec.root, spec.coset].map(|value| if spec.is_inverse() { inverse(value) } else { value });
        let twiddles = twiddles(spec.log_n, pow(root, 1 << spec.log_blowup()));
        Self { spec, twiddles, over_n: inverse(1 << spec.log_n), shift }
    }

    /// An NTT works in place on `output`, and ignores `input`. `scratch` has [`Self::scratch_bytes`].
    pub fn run(&self, input: &[u64], output: &mut [u64], scratch: &mut [u64]) {
        match self.spec.kind {
            Kind::Ntt { is_inverse, orders, layout: Layout::ColumnMajor } => self.ntt(is_inverse, orders, output),
            Kind::Ntt { is_inverse, orders, .. } => {
                let (rows, columns) = (1 << self.spec.log_n, self.spec.columns as usize);
                let [by_rows, by_columns] = [Strides::row_major(0, columns), Strides::column_major(0, rows)];
                StridedCopy::new(rows, columns, by_rows, by_columns).on_cpu(output, scratch);
                self.ntt(is_inverse, orders, scratch);
                StridedCopy::new(rows, columns, by_columns, by_rows).on_cpu(scratch, output);
            }
            Kind::Lde { log_blowup, layout, order } => self.lde((log_blowup, layout, order), input, output, scratch),
        }
    }

    /// Returns the transform of `input`.
    pub fn transformed(&self, input: &[u64]) -> Vec<u64> {
        let mut output = input.repeat(1 << self.spec.log_blowup());
        let spec = TransformSpec { columns: input.len() as u64 >> self.spec.log_n, ..self.spec };
        self.run(input, &mut output, &mut vec![0; Self::scratch_bytes(&spec) as usize / 8]);
        output
    }

    /// Transforms canonical values in natural order, and leaves the result in bit-reversed order. `block` says which
    /// part of the transform `x` is: the whole is block 0, and the halves of block b are 2b and 2b + 1.
    fn radix2(&self, x: &mut [u64], block: usize) {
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
            rayon::join(|| self.radix2(low, 2 * block), || self.radix2(high, 2 * block + 1));
            return;
        }
        for depth in 0..n.ilog2() {
            for (part, x) in x.chunks_exact_mut(n >> depth).enumerate() {
                let (low, high) = x.split_at_mut(x.len() / 2);
                butterflies(low, high, (block << depth) + part);
            }
        }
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
            self.radix2(x, 0);
            if is_inverse {
                reverse(x);
                scale(x, self.over_n, self.shift);
            }
            if is_inverse == (to == Order::BitReversed) {
                reverse(x);
            }
        });
    }

    fn lde(
        &self,
        (log_blowup, layout, order): (u32, Layout, Order),
        input: &[u64],
        output: &mut [u64],
        scratch: &mut [u64],
    ) {
        let n = 1 << self.spec.log_n;
        let (columns, (coefficients, values)) = (input.len() / n, scratch[..2 * input.len()].split_at_mut(input.len()));
        let (row_stride, column_stride) = if layout == Layout::RowMajor { (columns, 1) } else { (1, n) };
        coefficients.par_chunks_mut(n).enumerate().for_each(|(column, x)| {
            // An inverse transform is the forward one with the input's indices negated.
            let source = |row: usize| input[(n - row) % n * row_stride + column * column_stride];
            x.par_iter_mut().with_min_len(GRAIN).enumerate().for_each(|(row, value)| *value = reduce(source(row)));
            self.radix2(x, 0);
            reverse(x);
        });
        for (coset, offset) in powers(self.spec.root).take(1 << log_blowup).enumerate() {
            values.par_chunks_mut(n).zip(coefficients.par_chunks(n)).for_each(|(x, coefficients)| {
                x.copy_from_slice(coefficients);
                scale(x, self.over_n, mul(self.shift, offset));
                self.radix2(x, 0);
                if order == Order::Natural {
                    reverse(x);
                }
            });
            // In natural order the cosets are interleaved. In bit-reversed order each is one block of rows.
            let (first_row, step) =
                if order == Order::Natural { (coset, 1 << log_blowup) } else { (reversed(coset, log_blowup) * n, 1) };
            let column = if layout == Layout::RowMajor { 1 } else { n << log_blowup };
            let to = Strides { start: first_row * row_stride, row: step * row_stride, column };
            StridedCopy::new(n, columns, Strides::column_major(0, n), to).on_cpu(values, output);
        }
    }
}
