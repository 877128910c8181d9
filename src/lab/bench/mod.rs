//! Checked and timed runs. They return figures, and print nothing.

pub mod bottleneck;
pub mod card;
pub mod chains;
pub mod fields;
pub mod hashes;
pub mod inputs;
pub mod tester;
pub mod timing;
pub mod transforms;

pub use timing::Times;

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Up to `most` places spread evenly over `count`, the first and the last among them.
pub fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> {
    let size = count.min(most);
    (0..size).map(move |place| place * (count - 1) / (size - 1).max(1))
}
