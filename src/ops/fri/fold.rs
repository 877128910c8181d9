//! One step of FRI, which halves a polynomial's degree and its domain. In bit-reversed order, f(x) and f(-x) are neighbours. They
//! become
//!
//! ```text
//! (f(x) + f(-x)) / 2 + beta (f(x) - f(-x)) / 2x
//! ```
//!
//! Folding by 2^k is k such steps, with beta squared after each.

use super::points::{WORDS, point_at};
use super::{GRAIN, element_at, factor, launch_of, with_kernel};
use crate::Buffer;
use crate::device::{Argument, LaunchSpec, Queue, Slice};
use crate::error::Result;
use crate::field::{Element, P, Quadratic};
use rayon::prelude::*;

const HALF: u64 = P.div_ceil(2);

#[derive(Clone, Copy)]
pub struct Fold {
    /// The number of results.
    pub count: usize,
    pub beta: Quadratic,
    /// Whether the result's buffer has a further polynomial, which is added in times beta^2.
    pub adds: bool,
}

impl Fold {
    /// The buffers are the values, the [tables](super::points) and the result.
    pub fn launch(&self) -> LaunchSpec {
        let launch = launch_of("fold", self.count).buffers([0]).pointer(1, 8 * WORDS as u64).buffers([2]);
        let launch = launch.value(self.count as u32).value(u32::from(self.adds));
        launch.value(factor(self.beta.scaled(HALF))).value(factor(self.beta.power(2)))
    }

    fn on_cpu(&self, [values, tables, mut result]: [Argument; 3]) {
        let (values, inverses, beta_squared) = (values.words(), &tables.words()[WORDS..], self.beta.power(2));
        result.words_mut().as_chunks_mut().0.par_iter_mut().with_min_len(GRAIN).enumerate().for_each(|(at, result)| {
            let [low, high] = [2 * at, 2 * at + 1].map(|index| element_at(values, index));
            let odd = low.minus(high).scaled(point_at(inverses, HALF, 2 * at));
            let folded = low.plus(high).scaled(HALF).plus(odd.times(self.beta));
            *result = if self.adds { folded.plus(Quadratic(*result).times(beta_squared)) } else { folded }.0;
        });
    }
}

/// Enqueues the folding of `values` by 2^`log_arity`, where `log_arity` is at least 1. `addend` has as many elements as the result,
/// and is added in times beta^(2^`log_arity`).
pub fn fold(
    queue: &Queue,
    [values, tables]: [Slice; 2],
    (beta, log_arity): (Quadratic, usize),
    mut addend: Option<Buffer>,
) -> Result<Buffer> {
    let addend_now = addend.take_if(|_| log_arity == 1);
    let step = Fold { count: values.len() / 4, beta, adds: addend_now.is_some() };
    let mut result = addend_now.map_or_else(|| queue.device().allocate(2 * step.count), Ok)?;
    let arguments = [Argument::Read(values), Argument::Read(tables), Argument::Write((&mut result).into())];
    queue.run(arguments, |arguments| step.on_cpu(arguments), |loader| with_kernel(loader, step.launch()))?;
    if log_arity == 1 {
        Ok(result)
    } else {
        fold(queue, [(&result).into(), tables], (beta.power(2), log_arity - 1), addend)
    }
}
