//! `fri-distances`: the inverse distances from a point to a coset. An item is one point.

use super::{SHIFT, coset, inverse_distances, table_buffer, words_of};
use crate::device::{LaunchSpec, Limits};
use crate::error::{Error, Result};
use crate::field::{Blueprint, Element, Formula, Quadratic, WideSample, to_montgomery};
use crate::lab::catalog::{BuiltIn, HostBuffer, Items, RangeProof, Role, ValueProof};
use crate::ops::fri::MODULE;
use crate::ops::fri::distances::{self, BATCH, batch_inverse};

const ROWS: usize = 256;
/// The points are the second dimension of the grid.
const MAX_POINTS: usize = 65535;

pub struct Distances;

fn formula<F: Element>(point: &[F]) -> Formula<F> {
    let distances =
        Vec::from_iter(coset(SHIFT, ROWS).into_iter().map(|x| Quadratic([point[0], point[1]]).minus(Quadratic::of(x))));
    let (threads, mut norms, mut inverses) = (ROWS / BATCH, Vec::new(), distances.clone());
    for thread in 0..threads {
        let batch = Vec::from_iter(distances[thread..].iter().step_by(threads).copied());
        norms.extend(batch.iter().map(|distance| distance.norm().times(F::of(to_montgomery(1)))));
        inverses[thread..]
            .iter_mut()
            .step_by(threads)
            .zip(batch_inverse(&batch))
            .for_each(|(to, inverse)| *to = inverse);
    }
    Formula { stages: vec![("norms".into(), norms)], output: words_of(inverses) }
}

impl BuiltIn for Distances {
    fn name(&self) -> String {
        "fri-distances".into()
    }

    fn module_name(&self) -> String {
        MODULE.into()
    }

    fn items(&self) -> Items {
        Items { words: 2, few: 4, many: 1 << 12 }
    }

    fn check_item_count(&self, points: usize) -> Result<()> {
        let refusal = || Error::Input(format!("a launch has at most {MAX_POINTS} points, not {points}"));
        (points <= MAX_POINTS).then_some(()).ok_or_else(refusal)
    }

    fn launches(&self, _: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let buffers = vec![HostBuffer::new(Role::In, input), table_buffer(), HostBuffer::output(ROWS * input.len())];
        (buffers, vec![distances::Distances { points: input.len() / 2, rows: ROWS, shift: SHIFT }.launch()])
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        Some(words_of(input.as_chunks().0.iter().flat_map(|&point| inverse_distances(Quadratic(point), ROWS))))
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        Blueprint::of_items(input, 2, |point| formula(point).blueprint(|word| word))
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::WithItems(1)
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::Formula
    }

    fn formula(&self, point: &[WideSample]) -> Option<Formula<WideSample>> {
        Some(formula(point))
    }
}
