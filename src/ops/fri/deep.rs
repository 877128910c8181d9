//! One matrix's share of the DEEP quotient. With c(x) for the sum of the columns times their weights, it is the sum over one or
//! two opening points z of
//!
//! ```text
//! (claim - scale * c(x)) / (z - x)
//! ```

use super::{GRAIN, element_at, factor, launch_of, with_kernel};
use crate::device::{Argument, LaunchSpec, Queue, Slice, SliceMut};
use crate::error::Result;
use crate::field::{Element, Quadratic, from_montgomery, to_montgomery};
use crate::ops::strided::reversed;
use rayon::prelude::*;

/// The most columns in one launch. With more, a thread's sums could overflow.
pub const MAX_COLUMNS: usize = 1 << 15;

/// The constants of one opening point.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub claim: Quadratic,
    pub scale: Quadratic,
}

/// The share of the first 2^`log_rows` rows of a matrix whose columns are `height` words apart.
#[derive(Clone, Copy)]
pub struct Deep<'a> {
    pub log_rows: u32,
    pub columns: usize,
    pub height: usize,
    /// One or two points.
    pub terms: &'a [Term],
    /// Whether the share is added to the result, and does not replace it.
    pub adds: bool,
}

impl Deep<'_> {
    /// The buffers are the matrix, the weights in Montgomery form, the result, and the [inverse distances](super::distances)
    /// of each of two points. The result is in natural order.
    pub fn launch(&self) -> LaunchSpec {
        let launch = launch_of("deep", 1 << self.log_rows).buffers(0..5).value(self.height as u64);
        let sizes = [self.log_rows, self.columns as u32, self.terms.len() as u32, self.adds.into()];
        let terms = [0, 1].map(|point| {
            let Term { claim, scale } = self.terms.get(point).copied().unwrap_or_default();
            let ([a, b], [c, d, e]) = (claim.0.map(to_montgomery), factor(scale.scaled(to_montgomery(1))));
            // `Term` in csrc/fri/fri.cu ends with a word of padding.
            [a, b, c, d, e, 0]
        });
        terms.into_iter().fold(sizes.into_iter().fold(launch, LaunchSpec::value), LaunchSpec::value)
    }

    fn on_cpu(&self, [matrix, weights, mut result, first, second]: [Argument; 5]) {
        let (matrix, weights, inverses) = (matrix.words(), weights.words(), [first.words(), second.words()]);
        let mut combined = vec![Quadratic::default(); 1 << self.log_rows];
        combined.par_chunks_mut(GRAIN).enumerate().for_each(|(batch, sums)| {
            for (column, values) in matrix.chunks(self.height).take(self.columns).enumerate() {
                let weight = Quadratic(element_at(weights, column).0.map(from_montgomery));
                let pairs = sums.iter_mut().zip(&values[batch * GRAIN..]);
                pairs.for_each(|(sum, &value)| *sum = sum.plus(weight.scaled(value)));
            }
        });
        result.words_mut().as_chunks_mut().0.par_iter_mut().with_min_len(GRAIN).enumerate().for_each(|(at, result)| {
            let row = reversed(at, self.log_rows);
            let quotient = |(term, inverses): (&Term, &[u64])| {
                term.claim.minus(term.scale.times(combined[row])).times(element_at(inverses, row))
            };
            let before = self.adds.then_some(Quadratic(*result));
            *result = Quadratic::sum(self.terms.iter().zip(inverses).map(quotient).chain(before)).0;
        });
    }

    pub fn enqueue(&self, queue: &Queue, [matrix, weights, first, second]: [Slice; 4], result: SliceMut) -> Result<()> {
        let [matrix, weights, first, second] = [matrix, weights, first, second].map(Argument::Read);
        let arguments = [matrix, weights, Argument::Write(result), first, second];
        queue.run(arguments, |arguments| self.on_cpu(arguments), |loader| with_kernel(loader, self.launch()))
    }
}
