//! The inverse distances 1 / (z - x) from a point z to each point x of a coset, by batch inversion.

use super::points::point_at;
use super::{GRAIN, element_at, launch_of, with_kernel};
use crate::Buffer;
use crate::device::{Argument, LaunchSpec, Queue, Slice};
use crate::error::Result;
use crate::field::{Element, P, Quadratic, to_montgomery};
use rayon::prelude::*;

/// The rows for which a thread does one inversion: `BATCH` in `csrc/fri/fri.cu`.
pub const BATCH: usize = 8;

/// The inverses of all the elements, with one inversion. If one element is zero, all the results are.
pub fn batch_inverse<F: Element>(elements: &[Quadratic<F>]) -> Vec<Quadratic<F>> {
    let norms = Vec::from_iter(elements.iter().map(|element| element.norm()));
    let mut product = F::of(1);
    let before = Vec::from_iter(norms.iter().map(|&norm| {
        let next = product.times(norm);
        std::mem::replace(&mut product, next)
    }));
    let (mut inverse, mut inverses) = (product.power(P - 2), elements.to_vec());
    for at in (0..elements.len()).rev() {
        inverses[at] = elements[at].conjugate().scaled(inverse.times(before[at]));
        inverse = inverse.times(norms[at]);
    }
    inverses
}

/// The distances from each of some points to the first `rows` points of the coset of `shift`, in bit-reversed order. No point may
/// lie among those.
#[derive(Clone, Copy)]
pub struct Distances {
    pub points: usize,
    pub rows: usize,
    pub shift: u64,
}

impl Distances {
    /// Thread t of this many has the rows t, t + threads and so on.
    pub fn threads(&self) -> usize {
        self.rows.div_ceil(BATCH)
    }

    /// The buffers are the points, the [table](super::points) and the result, which has the rows of one point after another.
    pub fn launch(&self) -> LaunchSpec {
        let mut launch = launch_of("distances", self.threads()).buffers(0..3);
        launch.geometry.grid[1] = self.points as u32;
        launch.value(self.rows as u32).value(self.threads() as u32).value(to_montgomery(self.shift))
    }

    fn on_cpu(&self, [points, table, mut result]: [Argument; 3]) {
        let (points, table) = (points.words(), table.words());
        for (point, inverses) in result.words_mut().as_chunks_mut().0.chunks_mut(self.rows).enumerate() {
            inverses.par_chunks_mut(GRAIN).enumerate().for_each(|(batch, inverses)| {
                let distance = |row| element_at(points, point).minus(Quadratic::of(point_at(table, self.shift, row)));
                let distances = Vec::from_iter((batch * GRAIN..).take(inverses.len()).map(distance));
                inverses.iter_mut().zip(batch_inverse(&distances)).for_each(|(to, inverse)| *to = inverse.0);
            });
        }
    }

    pub fn enqueue(&self, queue: &Queue, points: Slice, table: Slice) -> Result<Buffer> {
        let mut result = queue.device().allocate(2 * self.points * self.rows)?;
        let arguments = [Argument::Read(points), Argument::Read(table), Argument::Write((&mut result).into())];
        queue.run(arguments, |arguments| self.on_cpu(arguments), |loader| with_kernel(loader, self.launch()))?;
        Ok(result)
    }
}
