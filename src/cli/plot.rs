//! Charts, as SVG.

use crate::error::{Error, Result};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Where a legend stands.
pub type Corner = SeriesLabelPosition;
pub type Points = Vec<(f64, f64)>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// Colours that stay apart for readers who are colour-blind.
pub const BLUE: RGBColor = RGBColor(0, 114, 178);
pub const ORANGE: RGBColor = RGBColor(230, 159, 0);
pub const GREEN: RGBColor = RGBColor(0, 158, 115);
pub const VERMILION: RGBColor = RGBColor(213, 94, 0);
pub const GREY: RGBColor = RGBColor(130, 130, 130);

/// A line, or else dots.
pub struct Series {
    label: String,
    colour: RGBColor,
    is_line: bool,
    points: Points,
}

pub fn series(label: &str, colour: RGBColor, is_line: bool, points: Points) -> Series {
    Series { label: label.to_owned(), colour, is_line, points }
}

/// A chart whose axes are both logarithmic.
pub fn chart(
    area: &DrawingArea<SVGBackend, Shift>,
    [title, across, up]: [&str; 3],
    all: Vec<Series>,
    corner: Corner,
) -> Drawn {
    let span = |axis: fn(&(f64, f64)) -> f64| {
        let values = || all.iter().flat_map(|series| &series.points).map(axis);
        values().fold(f64::MAX, f64::min) / 1.2..values().fold(0.0, f64::max) * 1.2
    };
    let (xs, ys) = (span(|point| point.0).log_scale().base(2.0), span(|point| point.1).log_scale().base(2.0));
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, ("sans-serif", 18)).margin(15).x_label_area_size(45).y_label_area_size(65);
    let mut chart = builder.build_cartesian_2d(xs, ys)?;
    let number = |&value: &f64| match value {
        ..1.0 => format!("1/{:.0}", 1.0 / value),
        ..1e5 => format!("{value:.0}"),
        _ => format!("2^{:.0}", value.log2()),
    };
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
    legend.position(corner).label_font(("sans-serif", 14)).background_style(WHITE).border_style(GREY).draw()
}

/// A titled picture of this size, on white.
pub fn picture(
    title: &str,
    size: (u32, u32),
    fill: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn,
) -> Result<String> {
    let mut svg = String::new();
    let paint = || -> Drawn {
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        whole.fill(&WHITE)?;
        fill(&whole.titled(&title.replace(char::is_control, " "), ("sans-serif", 20))?)?;
        whole.present()
    };
    paint().map_err(|error| Error::Resource(format!("cannot draw the plot: {error}")))?;
    Ok(svg)
}

pub struct Bar {
    pub label: String,
    /// In percent.
    pub value: f64,
    /// It stands after the bar.
    pub note: String,
    pub colour: RGBColor,
}

/// Bars from the top down, with lines at 0, 50 and 100 percent.
pub fn bars(title: &str, bars: &[Bar]) -> Result<String> {
    let (at, height) = (|percent: f64| 290 + (4.0 * percent.min(125.0)) as i32, 24 * bars.len() as i32 + 10);
    picture(title, (900, height as u32 + 60), |area| {
        let font = |side| ("sans-serif", 14).into_text_style(area).pos(Pos::new(side, VPos::Center));
        for percent in [0.0, 50.0, 100.0] {
            area.draw(&PathElement::new([(at(percent), 5), (at(percent), height)], GREY.mix(0.4)))?;
            area.draw_text(&format!("{percent}%"), &font(HPos::Center), (at(percent), height + 12))?;
        }
        (20..).step_by(24).zip(bars).try_for_each(|(y, Bar { label, value, note, colour })| {
            area.draw(&Rectangle::new([(at(0.0), y - 9), (at(*value), y + 9)], colour.filled()))?;
            area.draw_text(label, &font(HPos::Right), (at(0.0) - 8, y))?;
            area.draw_text(note, &font(HPos::Left), (at(*value) + 8, y))
        })
    })
}
