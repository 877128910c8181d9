//! Finds the figures that differ between two reports by more than the noise.

use super::{Figure, Report};
use serde::Serialize;

/// Two runs of one program on one model of card can differ by this fraction, however steady each run is.
pub const NOISE_FLOOR: f64 = 0.03;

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
    /// The number of figures that are in both reports.
    pub compared: usize,
    /// The number of figures that are in only one report.
    pub unmatched: usize,
    pub moved: Vec<Change>,
}

/// Whether the slowest run of `one` beat the fastest run of `other`, and the medians differ by over [`NOISE_FLOOR`].
fn is_faster(one: &Figure, other: &Figure) -> bool {
    let rate = |figure: &Figure, seconds: f64| figure.rate * figure.times.median / seconds;
    rate(one, one.times.slowest) > rate(other, other.times.fastest) && one.rate > other.rate * (1.0 + NOISE_FLOOR)
}

impl Changes {
    pub fn between(old: &Report, new: &Report) -> Self {
        let (mut compared, mut moved) = (0, Vec::new());
        for now @ Figure { section, name, unit, rate, .. } in &new.rows {
            let before = old.rows.iter().find(|row| row.section == *section && row.name == *name);
            compared += usize::from(before.is_some());
            if let Some(before) = before.filter(|before| is_faster(before, now) || is_faster(now, before)) {
                moved.push(Change { name: name.clone(), unit: unit.clone(), old_rate: before.rate, rate: *rate });
            }
        }
        let unmatched = (old.rows.len() + new.rows.len()).saturating_sub(2 * compared);
        Self { old_device: old.device.clone(), compared, unmatched, moved }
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
