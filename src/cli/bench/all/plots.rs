//! The report's pictures.

use super::figures::SIZES;
use super::{Figure, Results};
use crate::cli::plot::{self, BLUE, GREEN, GREY, ORANGE};
use crate::error::Result;

/// Those of the files.
pub const ENDINGS: [&str; 3] = ["-limits.svg", "-sizes.svg", "-forms.svg"];

/// The main figures' shares of their limits.
fn limits(results: &Results) -> Result<Option<String>> {
    let is_main = |own: &&Figure| {
        ["forward", "column-major", "rows of 8", "2^22 leaves, tuned", "mul, montgomery"]
            .iter()
            .any(|end| own.name.ends_with(end))
            || own.name.starts_with("tester") && !own.name.contains("--")
    };
    let bar = |own: &Figure| {
        let (limit, share) = (own.limit.as_ref()?, 100.0 * own.share?);
        let colour = [("L2", GREEN), ("DRAM", ORANGE)].into_iter().find(|own| own.0 == limit).map_or(BLUE, |own| own.1);
        Some(plot::Bar { label: own.name.clone(), value: share, note: format!("{share:.0}% of {limit}"), colour })
    };
    let bars = Vec::from_iter(results.rows.iter().filter(is_main).filter_map(bar));
    (!bars.is_empty()).then(|| plot::bars(&format!("Share of the limit on {}", results.device), &bars)).transpose()
}

fn sizes(results: &Results) -> Result<String> {
    // They are every other power of two, from 2^4 up.
    let sweep = || (2..).map(|half| 4f64.powi(half)).zip(results.rows.iter().filter(|own| own.section == SIZES));
    let limit = sweep().filter_map(|(points, own)| Some((points, own.rate / own.share? / 1e9))).collect();
    let measured = sweep().map(|(points, own)| (points, own.rate / 1e9)).collect();
    let series = vec![
        plot::series("the limit of memory, for its passes", GREY, true, limit),
        plot::series("measured", BLUE, true, measured),
    ];
    plot::picture(&format!("Transforms on {}", results.device), (900, 440), |area| {
        plot::chart(area, ["", "points of one transform", "G elements/s"], series, plot::Corner::LowerLeft)
    })
}

/// Each form's rate, against the fastest form's for the same operation.
fn forms(results: &Results) -> Result<String> {
    let figures = Vec::from_iter(results.rows.iter().filter(|own| own.name.starts_with("goldilocks")));
    let bars = figures.chunks(3).flat_map(|forms| {
        let best = forms.iter().map(|own| own.rate).fold(0.0, f64::max);
        forms.iter().zip([ORANGE, GREEN, BLUE]).map(move |(own, colour)| plot::Bar {
            label: own.name.clone(),
            value: 100.0 * own.rate / best,
            note: crate::cli::numbers::rate(own.rate) + "/s",
            colour,
        })
    });
    plot::bars(&format!("Each form against the fastest, on {}", results.device), &Vec::from_iter(bars))
}

/// In the order of [`ENDINGS`]. Only a GPU has the first.
pub fn draw(results: &Results) -> Result<[Option<String>; 3]> {
    Ok([limits(results)?, Some(sizes(results)?), Some(forms(results)?)])
}
