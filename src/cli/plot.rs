//! The picture of `--plot`: the roofline, and the throughput against the size of the batch.

use crate::analysis::profile::{Profile, Rates};
use crate::emu::count::SECTOR_BYTES;
use crate::error::{Error, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

type Points = Vec<(f64, f64)>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

const MEBIBYTE: f64 = (1 << 20) as f64;
/// Colours that stay apart for readers who are colour-blind.
const BLUE: RGBColor = RGBColor(0, 114, 178);
const ORANGE: RGBColor = RGBColor(230, 159, 0);
const GREEN: RGBColor = RGBColor(0, 158, 115);
const VERMILION: RGBColor = RGBColor(213, 94, 0);
const GREY: RGBColor = RGBColor(130, 130, 130);

/// A line, or else dots.
struct Series {
    label: String,
    colour: RGBColor,
    is_line: bool,
    points: Points,
}

fn series(label: &str, colour: RGBColor, is_line: bool, points: Points) -> Series {
    Series { label: label.to_owned(), colour, is_line, points }
}

/// A chart whose axes are both logarithmic.
fn chart(area: &DrawingArea<SVGBackend, Shift>, [title, across, up]: [&str; 3], all: Vec<Series>) -> Drawn {
    let span = |axis: fn(&(f64, f64)) -> f64| {
        let values = || all.iter().flat_map(|series| &series.points).map(axis);
        values().fold(f64::MAX, f64::min) / 1.2..values().fold(0.0, f64::max) * 1.2
    };
    let (xs, ys) = (span(|point| point.0).log_scale().base(2.0), span(|point| point.1).log_scale().base(2.0));
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, ("sans-serif", 18)).margin(15).x_label_area_size(45).y_label_area_size(65);
    let mut chart = builder.build_cartesian_2d(xs, ys)?;
    let number = |value: &f64| if *value >= 1.0 { format!("{value:.0}") } else { format!("1/{:.0}", 1.0 / value) };
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(across).y_desc(up).x_label_formatter(&number).y_label_formatter(&number);
    mesh.max_light_lines(0).label_style(("sans-serif", 14)).draw()?;
    for Series { label, colour, is_line, points } in all.into_iter().filter(|series| !series.points.is_empty()) {
        if is_line {
            let line = chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
            line.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2)));
        } else {
            let dots = chart.draw_series(points.into_iter().map(|point| Circle::new(point, 4, colour.filled())))?;
            dots.label(label).legend(move |(x, y)| Circle::new((x + 10, y), 4, colour.filled()));
        }
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 14))
        .background_style(WHITE)
        .border_style(GREY)
        .draw()
}

/// `measured` has the seconds of launches that each do so many times the work of the one that was counted.
pub fn draw(name: &str, profile: &Profile, rates: &Rates, measured: &[(f64, f64)]) -> Result<String> {
    let mebibytes = (SECTOR_BYTES * profile.distinct_sectors[2]).max(1) as f64 / MEBIBYTE;
    let throughput =
        |(scale, seconds): (f64, f64)| (scale * mebibytes, scale * profile.elements as f64 / seconds / 1e9);
    let scales = (0..=88).map(|step| 2f64.powf(f64::from(step) / 8.0) / mebibytes);
    let predictions: Vec<_> = scales.map(|scale| (scale, profile.predict(rates, scale))).collect();
    let [compute, data] = [true, false].map(|computes| {
        let seconds = predictions
            .iter()
            .map(|(scale, own)| (*scale, if computes { own.compute_seconds } else { own.data_seconds }));
        seconds.map(throughput).collect::<Points>()
    });
    let heights = || compute.iter().chain(&data).map(|point| point.1);
    let edge = [heights().fold(f64::MAX, f64::min), heights().fold(0.0, f64::max)]
        .map(|y| (rates.l2_bytes as f64 / MEBIBYTE, y));
    let batches = vec![
        series("the size of L2", GREY, true, edge.into()),
        series("compute-only, predicted", BLUE, true, compute),
        series("data-only, predicted", ORANGE, true, data),
        series("full, measured", VERMILION, false, measured.iter().copied().map(throughput).collect()),
    ];

    let (whole, peak) = (profile.predict(rates, 1.0), 4.0 * f64::from(rates.multiprocessors) * rates.slots_per_second);
    let intensity = whole.slots.max(1.0) / whole.bytes.max(1.0);
    let roof = |bandwidth: f64| {
        let (ridge, ends) = (peak / bandwidth, rates.extremes().map(|own| peak / own));
        [intensity.min(ends[0]) / 4.0, ridge, intensity.max(ends[1]) * 4.0]
            .map(|x| (x, peak.min(x * bandwidth) / 1e9))
            .into()
    };
    let achieved = |(scale, seconds): (f64, f64)| (intensity, scale * whole.slots.max(1.0) / seconds / 1e9);
    let largest = predictions.last().map(|(scale, own)| (*scale, own.seconds()));
    let roofline = vec![
        series("data in L2", GREEN, true, roof(rates.extremes()[0])),
        series("data in DRAM", ORANGE, true, roof(rates.extremes()[1])),
        series(
            "predicted: as counted, and 2 GiB",
            BLUE,
            false,
            [(1.0, whole.seconds())].into_iter().chain(largest).map(achieved).collect(),
        ),
        series("measured: every batch", VERMILION, false, measured.iter().copied().map(achieved).collect()),
    ];

    let mut svg = String::new();
    let paint = || -> Drawn {
        let whole = SVGBackend::with_string(&mut svg, (1200, 540)).into_drawing_area();
        whole.fill(&WHITE)?;
        let title = format!("{name}, from {}", rates.origin()).replace(char::is_control, " ");
        let (left, right) = whole.titled(&title, ("sans-serif", 20))?.split_horizontally(600);
        chart(&left, ["Roofline", "issue slots for each byte", "G issue slots/s"], roofline)?;
        chart(&right, ["Throughput against batch size", "MiB of data", "G elements/s"], batches)?;
        whole.present()
    };
    paint().map_err(|error| Error::Resource(format!("cannot draw the plot: {error}")))?;
    Ok(svg)
}
