//! What has moved between two reports.

use super::{Figure, Results};
use serde::Serialize;

/// Two runs of one program on one model of card differ by up to so much, however steady each is.
pub const FLOOR: f64 = 0.03;

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub unit: String,
    pub old_rate: f64,
    pub rate: f64,
}

#[derive(Serialize)]
pub struct Changes {
    pub old_device: String,
    /// The figures that both have, and those that only one has.
    pub compared: usize,
    pub unmatched: usize,
    pub moved: Vec<Change>,
}

/// Whether the slowest run of one was faster than the fastest of the other, and their medians differ by over the floor.
fn is_faster(one: &Figure, other: &Figure) -> bool {
    let rate = |figure: &Figure, seconds: f64| figure.rate * figure.times.median / seconds;
    rate(one, one.times.slowest) > rate(other, other.times.fastest) && one.rate > other.rate * (1.0 + FLOOR)
}

impl Changes {
    pub(super) fn between(old: &Results, new: &Results) -> Self {
        let twin =
            |own: &Figure| old.rows.iter().find(|other| (&other.section, &other.name) == (&own.section, &own.name));
        let pairs = Vec::from_iter(new.rows.iter().filter_map(|own| Some((twin(own)?, own))));
        let moved = pairs.iter().filter(|(old, new)| is_faster(old, new) || is_faster(new, old));
        let change = |(old, new): &(&Figure, &Figure)| Change {
            name: new.name.clone(),
            unit: new.unit.clone(),
            old_rate: old.rate,
            rate: new.rate,
        };
        Self {
            old_device: old.device.clone(),
            compared: pairs.len(),
            unmatched: (old.rows.len() + new.rows.len()).saturating_sub(2 * pairs.len()),
            moved: moved.map(change).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::bench::Times;

    #[test]
    fn a_figure_has_moved_only_beyond_both_its_spread_and_the_floor() {
        let figure = |runs: [f64; 3]| {
            let ([section, name, unit], times) = (Default::default(), Times::of(&runs));
            Figure { section, name, unit, times, rate: 1.0 / times.median, limit: None, share: None }
        };
        let beats = |runs| is_faster(&figure(runs), &figure([0.99, 1.0, 1.01]));
        assert_eq!([[0.9, 0.9, 0.95], [0.9, 0.9, 1.0], [0.98; 3], [1.2; 3]].map(beats), [true, false, false, false]);
    }
}
