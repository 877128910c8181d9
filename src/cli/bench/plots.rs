//! Draws the three plots of `gptx bench all`.

use crate::cli::numbers;
use crate::cli::plot::{self, BLUE, Bar, Chart, GREEN, GREY, Mark, ORANGE, Series};
use crate::error::Result;
use crate::lab::bench::report::{self, Figure, Report};

// The endings of the plots' file names.
pub const LIMITS: &str = "-limits.svg";
pub const SIZES: &str = "-sizes.svg";
pub const FORMS: &str = "-forms.svg";

/// A bar with the figure's share of its limit, if it is one of the main figures and has a limit.
fn limit_bar(Figure { name, limit, share, .. }: &Figure) -> Option<Bar> {
    let endings = ["forward", "column-major", "rows of 8", "2^22 leaves, tuned", "mul, montgomery"];
    let is_main = endings.iter().any(|end| name.ends_with(end)) || name.starts_with("tester") && !name.contains("--");
    let (limit, percent) = (limit.as_deref()?, 100.0 * (*share)?);
    let colour = match limit {
        report::L2 => GREEN,
        report::DRAM => ORANGE,
        _ => BLUE,
    };
    is_main.then(|| Bar { label: name.clone(), percent, note: format!("{percent:.0}% of {limit}"), colour })
}

/// The NTT's throughput against its size, under the throughput that memory bandwidth allows.
fn sizes(report: &Report) -> Result<String> {
    let figures = report.rows.iter().filter(|figure| figure.section == report::SIZES);
    let sweep = (4..).step_by(2).map(|log_n| 2f64.powi(log_n)).zip(figures);
    let limit = sweep.clone().filter_map(|(points, figure)| Some((points, figure.rate / figure.share? / 1e9)));
    let measured = sweep.map(|(points, figure)| (points, figure.rate / 1e9));
    let series = vec![
        Series::new("memory limit for the number of passes", GREY, Mark::Line, limit),
        Series::new("measured", BLUE, Mark::Line, measured),
    ];
    let chart = Chart { title: "", axes: ["points in one NTT", "G elements/s"], is_log_log: false, series };
    plot::charts(&format!("Forward NTTs on {}", report.device), 900, &[chart])
}

/// The rate of each Goldilocks form, relative to the fastest form for the same operation.
fn forms(report: &Report) -> Result<String> {
    let figures = Vec::from_iter(report.rows.iter().filter(|figure| figure.name.starts_with("goldilocks")));
    let bars = figures.chunks(3).flat_map(|forms| {
        let fastest = forms.iter().map(|figure| figure.rate).fold(0.0, f64::max);
        forms.iter().zip([ORANGE, GREEN, BLUE]).map(move |(Figure { name, rate, .. }, colour)| Bar {
            label: name.clone(),
            percent: 100.0 * rate / fastest,
            note: numbers::rate(*rate) + "/s",
            colour,
        })
    });
    plot::bars(&format!("Each form against the fastest, on {}", report.device), &Vec::from_iter(bars))
}

/// Each plot's file ending and SVG. Only a GPU's report has the plot of limits.
pub fn draw(report: &Report) -> Result<Vec<(&'static str, String)>> {
    let mut plots = vec![(SIZES, sizes(report)?), (FORMS, forms(report)?)];
    let bars = Vec::from_iter(report.rows.iter().filter_map(limit_bar));
    if !bars.is_empty() {
        plots.push((LIMITS, plot::bars(&format!("Share of the limit on {}", report.device), &bars)?));
    }
    Ok(plots)
}
