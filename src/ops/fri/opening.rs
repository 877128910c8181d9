//! Opens committed matrices at some points: gives the values there, and then the DEEP quotients, which are FRI's input.

use super::deep::{Deep, MAX_COLUMNS, Term};
use super::distances::Distances;
use super::evaluate::Evaluate;
use super::powers_of;
use crate::device::{Queue, Slice};
use crate::error::{Error, Result};
use crate::field::{Element, Quadratic, inverse, to_montgomery};
use crate::ops::pieces;
use crate::{Buffer, Matrix};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A committed LDE, and the points at which to open it.
pub struct Request<'a> {
    pub lde: &'a Matrix,
    pub points: Vec<Quadratic>,
}

/// For each request and each of its points, the value of each column.
pub type Values = Vec<Vec<Vec<Quadratic>>>;

/// Some requests, whose LDEs are on the coset of `shift`.
pub struct Opening<'a> {
    pub requests: &'a [Request<'a>],
    pub log_blowup: u32,
    pub shift: u64,
}

/// For each opening point, the [inverse distances](super::distances) to as many rows as any matrix needs.
pub type Inverses = BTreeMap<[u64; 2], Buffer>;

impl Opening<'_> {
    fn rows(&self, lde: &Matrix) -> usize {
        lde.rows() >> self.log_blowup
    }

    /// Each distinct point, with the rows of the tallest trace that is opened there.
    fn points(&self) -> BTreeMap<[u64; 2], usize> {
        let mut points = BTreeMap::new();
        for Request { lde, points: opened } in self.requests {
            for point in opened {
                let rows = points.entry(point.0).or_default();
                *rows = self.rows(lde).max(*rows);
            }
        }
        points
    }

    fn evaluations(&self) -> impl Iterator<Item = (&Matrix, Evaluate)> {
        self.requests.iter().flat_map(|&Request { lde, ref points }| {
            let (rows, columns, height) = (self.rows(lde), lde.columns, lde.rows());
            points.iter().map(move |&point| (lde, Evaluate { rows, columns, height, point }))
        })
    }

    /// The words of device memory that the inverse distances take.
    pub fn inverse_words(&self) -> usize {
        self.points().values().map(|rows| 2 * rows + 2).sum()
    }

    /// Enqueues the inverse distances. `table` is [that of the points](super::points).
    pub fn inverses(&self, queue: &Queue, table: Slice) -> Result<Inverses> {
        let points = self.points();
        let mut uploaded = queue.device().allocate(2 * points.len())?;
        queue.upload(&mut uploaded, &Vec::from_iter(points.keys().flatten().copied()))?;
        let of_point = |(index, (point, rows)): (usize, ([u64; 2], usize))| {
            let unshifted = Quadratic(point).scaled(inverse(self.shift));
            if unshifted.power((rows << self.log_blowup) as u64) == Quadratic::of(1) {
                return Err(Error::Input(format!("the opening point {} lies in the domain of the LDE", point[0])));
            }
            let distances = Distances { points: 1, rows, shift: self.shift };
            Ok((point, distances.enqueue(queue, uploaded.slice(2 * index..2 * index + 2)?, table)?))
        };
        points.into_iter().enumerate().map(of_point).collect()
    }

    /// Evaluates every matrix at its points, and waits for the results.
    pub fn values(&self, queue: &Queue, inverses: &Inverses) -> Result<Values> {
        let mut words = vec![0; self.evaluations().map(|(_, evaluation)| evaluation.sum_words()).sum()];
        let (mut sums, mut places) = (queue.device().allocate(words.len())?, Vec::new());
        for (lde, evaluation) in self.evaluations() {
            let start = places.last().map_or(0, |(_, place): &(_, Range<usize>)| place.end);
            let (_, place) = places.push_mut((evaluation, start..start + evaluation.sum_words()));
            let inverses = (&inverses[&evaluation.point.0]).into();
            evaluation.enqueue(queue, (&lde.buffer).into(), inverses, sums.slice_mut(place.clone())?)?;
        }
        queue.download(&mut words, &sums)?;
        let mut values = places.into_iter().map(|(evaluation, place)| evaluation.values(&words[place], self.shift));
        Ok(self.requests.iter().map(|request| values.by_ref().take(request.points.len()).collect()).collect())
    }

    /// Enqueues the DEEP quotient of each height, on the first coset of its LDE and in natural order. The keys are the logs of the
    /// traces' heights. Within a height, the powers of `alpha` go to the columns by matrix, then by point.
    pub fn quotients(
        &self,
        queue: &Queue,
        inverses: &Inverses,
        (values, alpha): (&Values, Quadratic),
    ) -> Result<BTreeMap<u32, Buffer>> {
        let widest = self.requests.iter().map(|request| request.lde.columns).max().unwrap_or(0);
        let (powers, mut weights) = (powers_of(alpha, widest + 1), queue.device().allocate(2 * widest)?);
        let words = powers[..widest].iter().flat_map(|power| power.0.map(to_montgomery));
        queue.upload(&mut weights, &Vec::from_iter(words))?;

        let of_height = |log_rows: u32| {
            let (mut quotient, mut first_power, mut adds) = (queue.device().allocate(2 << log_rows)?, powers[0], false);
            let requests =
                self.requests.iter().zip(values).filter(|(request, _)| self.rows(request.lde) == 1 << log_rows);
            for (Request { lde, points }, values) in requests {
                let scales = powers_of(powers[lde.columns], points.len() + 1);
                let scales = Vec::from_iter(scales.iter().map(|power| power.times(first_power)));
                for (pair, columns) in launch_parts(points.len(), lde.columns) {
                    let term = |point: usize| {
                        let claims = columns.clone().map(|column| powers[column].times(values[point][column]));
                        Term { claim: Quadratic::sum(claims).times(scales[point]), scale: scales[point] }
                    };
                    let [one, other] = [pair.start, pair.end - 1].map(|point| Slice::from(&inverses[&points[point].0]));
                    let (terms, height) = (&Vec::from_iter(pair.map(term)), lde.rows());
                    let inputs =
                        [lde.buffer.slice(columns.start * height..)?, weights.slice(2 * columns.start..)?, one, other];
                    let share = Deep { log_rows, columns: columns.len(), height, terms, adds };
                    share.enqueue(queue, inputs, (&mut quotient).into())?;
                    adds = true;
                }
                first_power = scales[points.len()];
            }
            if !adds {
                queue.zero(&mut quotient)?;
            }
            Ok((log_rows, quotient))
        };
        let logs = BTreeSet::from_iter(self.requests.iter().map(|request| self.rows(request.lde).ilog2()));
        logs.into_iter().map(of_height).collect()
    }
}

/// The points and the columns of each launch for one matrix's share of a DEEP quotient.
fn launch_parts(points: usize, columns: usize) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    pieces(0..points, 2).flat_map(move |pair| pieces(0..columns, MAX_COLUMNS).map(move |part| (pair.clone(), part)))
}
