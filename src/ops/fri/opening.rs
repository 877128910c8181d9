//! Opens committed matrices at some points: gives the values there, and then the DEEP quotients, which are FRI's input.

use super::deep::{Deep, MAX_COLUMNS, Term};
use super::distances::Distances;
use super::evaluate::Evaluate;
use super::powers_of;
use crate::device::{Queue, Slice};
use crate::error::{Error, Result};
use crate::field::{Element, P, Quadratic, pow, to_montgomery};
use crate::{Buffer, Matrix};
use std::collections::BTreeMap;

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
            let unshifted = Quadratic(point).scaled(pow(self.shift, P - 2));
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
            let start = places.last().map_or(0, |(_, place): &(_, std::ops::Range<usize>)| place.end);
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

        // For each height: the quotient so far, and the next power of alpha, if anything has been added.
        let mut quotients = BTreeMap::<u32, (Buffer, Option<Quadratic>)>::new();
        for (Request { lde, points }, values) in self.requests.iter().zip(values) {
            let (log_rows, height) = (self.rows(lde).ilog2(), lde.rows());
            let (quotient, next_power) = match quotients.remove(&log_rows) {
                Some(so_far) => so_far,
                None => (queue.device().allocate(2 << log_rows)?, None),
            };
            let (quotient, next_power) = quotients.entry(log_rows).or_insert((quotient, next_power));
            let (first_power, step) = (next_power.unwrap_or(powers[0]), powers[lde.columns]);
            let scales = Vec::from_iter(powers_of(step, points.len() + 1).iter().map(|power| power.times(first_power)));
            for first in (0..points.len()).step_by(2) {
                let pair = first..points.len().min(first + 2);
                let [one, other] = [pair.start, pair.end - 1].map(|point| Slice::from(&inverses[&points[point].0]));
                for start in (0..lde.columns).step_by(MAX_COLUMNS) {
                    let columns = start..lde.columns.min(start + MAX_COLUMNS);
                    let term = |point: usize| {
                        let claims = columns.clone().map(|column| powers[column].times(values[point][column]));
                        Term { claim: Quadratic::sum(claims).times(scales[point]), scale: scales[point] }
                    };
                    let (terms, adds) = (&Vec::from_iter(pair.clone().map(term)), next_power.is_some());
                    let inputs = [lde.buffer.slice(start * height..)?, weights.slice(2 * start..)?, one, other];
                    Deep { log_rows, columns: columns.len(), height, terms, adds }.enqueue(
                        queue,
                        inputs,
                        quotient.into(),
                    )?;
                    *next_power = scales.last().copied();
                }
            }
        }
        let finished = |(log_rows, (mut quotient, next_power)): (u32, (Buffer, Option<Quadratic>))| {
            next_power.map_or_else(|| queue.zero(&mut quotient), |_| Ok(())).map(|()| (log_rows, quotient))
        };
        quotients.into_iter().map(finished).collect()
    }
}
