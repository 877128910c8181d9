//! The value of each column's polynomial at a point z, from its values on a coset of n points, by the barycentric formula:
//!
//! ```text
//! f(z) = ((z / shift)^n - 1) / n * the sum of f(x) x / (z - x)
//! ```
//!
//! The device gives a partial sum for each share of the rows, and the host does the rest.

use super::{element_at, factor, with_kernel};
use crate::device::{Argument, Geometry, LaunchSpec, Queue, Slice, SliceMut};
use crate::error::Result;
use crate::field::{Element, Quadratic, inverse, to_montgomery};
use rayon::prelude::*;

/// The columns of one warp: `GROUP` in `csrc/fri/fri.cu`.
pub const GROUP: usize = 4;
/// About this many warps fill a card.
const WARPS: usize = 4096;
/// With fewer rows, a warp would spend most of its time on the last reduction. With more, a thread's sums could overflow.
const WARP_ROWS: [usize; 2] = [1 << 9, 1 << 20];

/// The evaluation of the first `rows` rows of a matrix whose columns are `height` words apart.
#[derive(Clone, Copy)]
pub struct Evaluate {
    pub rows: usize,
    pub columns: usize,
    pub height: usize,
    pub point: Quadratic,
}

impl Evaluate {
    /// The number of shares into which the rows are divided.
    pub fn shares(&self) -> usize {
        let [most, fewest] = WARP_ROWS.map(|rows| self.rows.div_ceil(rows));
        (WARPS / self.columns.div_ceil(GROUP)).clamp(fewest, most)
    }

    /// The words of the partial sums.
    pub fn sum_words(&self) -> usize {
        2 * self.shares() * self.columns
    }

    /// The buffers are the matrix, the [inverse distances](super::distances) and the partial sums.
    pub fn launch(&self) -> LaunchSpec {
        let mut geometry = Geometry::linear(self.columns.div_ceil(GROUP) as u32, 32, 0);
        geometry.grid[1] = self.shares() as u32;
        let launch = LaunchSpec::new("evaluate", geometry).buffers(0..3).value(self.height as u64);
        launch.value(self.rows as u32).value(self.columns as u32).value(factor(self.point.scaled(to_montgomery(1))))
    }

    fn on_cpu(&self, [matrix, inverses, mut sums]: [Argument; 3]) {
        let (matrix, inverses, shares) = (matrix.words(), inverses.words(), self.shares());
        sums.words_mut().as_chunks_mut().0.par_chunks_mut(self.columns).enumerate().for_each(|(share, sums)| {
            let rows = share * self.rows / shares..(share + 1) * self.rows / shares;
            let weight = |row| self.point.times(element_at(inverses, row)).minus(Quadratic::of(1));
            let weights = Vec::from_iter(rows.clone().map(weight));
            for (sum, column) in sums.iter_mut().zip(matrix.chunks(self.height)) {
                let terms = weights.iter().zip(&column[rows.clone()]).map(|(weight, &value)| weight.scaled(value));
                *sum = Quadratic::sum(terms).0;
            }
        });
    }

    pub fn enqueue(&self, queue: &Queue, matrix: Slice, inverses: Slice, sums: SliceMut) -> Result<()> {
        let arguments = [Argument::Read(matrix), Argument::Read(inverses), Argument::Write(sums)];
        queue.run(arguments, |arguments| self.on_cpu(arguments), |loader| with_kernel(loader, self.launch()))
    }

    /// The value of each column at the point, from the partial sums on the coset of `shift`.
    pub fn values(&self, sums: &[u64], shift: u64) -> Vec<Quadratic> {
        let vanishing = self.point.scaled(inverse(shift)).power(self.rows as u64).minus(Quadratic::of(1));
        let scale = vanishing.scaled(inverse(self.rows as u64));
        let sum =
            |column| Quadratic::sum((0..self.shares()).map(|share| element_at(sums, share * self.columns + column)));
        (0..self.columns).map(|column| sum(column).times(scale)).collect()
    }
}
