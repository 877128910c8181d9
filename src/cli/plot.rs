//! Draws line charts and bar charts as SVG. Legends and notes lie outside the plot area, so they never hide data.

use crate::error::{Error, Result};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

// Colour-blind readers can tell these colours apart.
pub const BLUE: RGBColor = RGBColor(0, 114, 178);
pub const ORANGE: RGBColor = RGBColor(230, 159, 0);
pub const GREEN: RGBColor = RGBColor(0, 158, 115);
pub const VERMILION: RGBColor = RGBColor(213, 94, 0);
pub const GREY: RGBColor = RGBColor(130, 130, 130);

const FONT: (&str, u32) = ("sans-serif", 14);
/// The height in pixels of a chart, without its legend.
const CHART_HEIGHT: u32 = 440;
/// The height in pixels of one line of a legend, and of one bar.
const ROW_HEIGHT: usize = 24;

/// How a series is drawn. A dot, a ring and a square all stay visible when they lie on the same point.
#[derive(Clone, Copy)]
pub enum Mark {
    Line,
    Dot,
    Ring,
    Square,
}

pub struct Series {
    label: String,
    colour: RGBColor,
    mark: Mark,
    pub points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(label: &str, colour: RGBColor, mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { label: label.to_owned(), colour, mark, points: points.into_iter().collect() }
    }

    fn draw(&self, area: &Area, pixels: &[(i32, i32)]) -> Drawn {
        let stroke = self.colour.stroke_width(2);
        let square = |(x, y)| Rectangle::new([(x - 9, y - 9), (x + 9, y + 9)], stroke);
        let mut points = pixels.iter().copied();
        match self.mark {
            Mark::Line => area.draw(&PathElement::new(pixels, stroke)),
            Mark::Dot => points.try_for_each(|at| area.draw(&Circle::new(at, 3, self.colour.filled()))),
            Mark::Ring => points.try_for_each(|at| area.draw(&Circle::new(at, 7, stroke))),
            Mark::Square => points.try_for_each(|at| area.draw(&square(at))),
        }
    }
}

/// A chart with a logarithmic x axis, and its legend underneath.
pub struct Chart {
    pub title: &'static str,
    /// The titles of the x and the y axis.
    pub axes: [&'static str; 2],
    /// Whether the y axis is logarithmic too. Otherwise it is linear, and starts at zero.
    pub is_log_log: bool,
    pub series: Vec<Series>,
}

impl Chart {
    fn visible_series(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(|series| !series.points.is_empty())
    }

    fn draw(&self, area: &Area) -> Drawn {
        // A logarithmic axis is drawn as a linear axis of base-2 exponents, which gives control over its ticks.
        let place = |&(x, y): &(f64, f64)| (x.log2(), if self.is_log_log { y.log2() } else { y });
        let (xs, ys): (Vec<_>, Vec<_>) = self.series.iter().flat_map(|series| &series.points).map(place).unzip();
        let [xs, ys] = [xs, ys].map(|all| {
            all.iter().copied().fold(f64::MAX, f64::min) - 0.25..all.iter().copied().fold(f64::MIN, f64::max) + 0.25
        });
        let ys = if self.is_log_log { ys } else { 0.0..1.05 * (ys.end - 0.25) };
        // With no more ticks than whole exponents, every tick is a power of two.
        let ticks = |axis: &std::ops::Range<f64>| ((axis.end - axis.start) as usize + 1).min(13);
        let power = |exponent: &f64| match exponent.round() as i32 {
            exponent if xs.end > 16.0 || exponent.abs() > 16 => format!("2^{exponent}"),
            exponent @ ..0 => format!("1/{}", 1 << -exponent),
            exponent => format!("{}", 1 << exponent),
        };
        let decimal = |y: &f64| (*y as f32).to_string();

        let mut builder = ChartBuilder::on(area);
        if !self.title.is_empty() {
            builder.caption(self.title, (FONT.0, 18));
        }
        builder.margin(15).margin_bottom(area.dim_in_pixel().1 - CHART_HEIGHT);
        let mut chart =
            builder.x_label_area_size(45).y_label_area_size(65).build_cartesian_2d(xs.clone(), ys.clone())?;
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(self.axes[0]).y_desc(self.axes[1]).x_labels(ticks(&xs)).x_label_formatter(&power);
        if self.is_log_log {
            mesh.y_labels(ticks(&ys)).y_label_formatter(&power);
        } else {
            mesh.y_label_formatter(&decimal);
        }
        mesh.max_light_lines(0).label_style(FONT).draw()?;

        let (left, top) = area.get_base_pixel();
        for (series, y) in self.visible_series().zip((CHART_HEIGHT as i32 + 20..).step_by(ROW_HEIGHT)) {
            let pixels = series.points.iter().map(|point| chart.backend_coord(&place(point)));
            series.draw(area, &Vec::from_iter(pixels.map(|(x, y)| (x - left, y - top))))?;
            let sample: &[_] = if matches!(series.mark, Mark::Line) { &[(80, y), (100, y)] } else { &[(90, y)] };
            series.draw(area, sample)?;
            label(area, &series.label, HPos::Left, (110, y))?;
        }
        Ok(())
    }
}

fn label(area: &Area, text: &str, side: HPos, at: (i32, i32)) -> Drawn {
    area.draw_text(text, &FONT.into_text_style(area).pos(Pos::new(side, VPos::Center)), at)
}

/// An SVG with a white background and a title, whose remaining area `fill` draws.
fn picture(title: &str, size: (u32, u32), fill: impl FnOnce(&Area) -> Drawn) -> Result<String> {
    let mut svg = String::new();
    let paint = || -> Drawn {
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        whole.fill(&WHITE)?;
        fill(&whole.titled(&title.replace(char::is_control, " "), (FONT.0, 20))?)?;
        whole.present()
    };
    paint().map_err(|error| Error::Resource(format!("cannot draw the plot: {error}")))?;
    Ok(svg)
}

/// Charts side by side, in a picture that is `width` pixels wide.
pub fn charts(title: &str, width: u32, charts: &[Chart]) -> Result<String> {
    let legend_rows = charts.iter().map(|chart| chart.visible_series().count()).max().unwrap_or(0);
    picture(title, (width, CHART_HEIGHT + 50 + (ROW_HEIGHT * legend_rows) as u32), |area| {
        charts.iter().zip(area.split_evenly((1, charts.len()))).try_for_each(|(chart, area)| chart.draw(&area))
    })
}

pub struct Bar {
    /// The text to the left of the bar.
    pub label: String,
    pub percent: f64,
    /// The text to the right of the bar.
    pub note: String,
    pub colour: RGBColor,
}

/// Horizontal bars from the top down, over grid lines at 0, 50 and 100 percent.
pub fn bars(title: &str, bars: &[Bar]) -> Result<String> {
    let x_of = |percent: f64| 290 + (4.0 * percent.min(125.0)) as i32;
    let height = (ROW_HEIGHT * bars.len()) as i32 + 10;
    picture(title, (900, height as u32 + 60), |area| {
        for percent in [0.0, 50.0, 100.0] {
            area.draw(&PathElement::new([(x_of(percent), 5), (x_of(percent), height)], GREY.mix(0.4)))?;
            label(area, &format!("{percent}%"), HPos::Center, (x_of(percent), height + 12))?;
        }
        (20..).step_by(ROW_HEIGHT).zip(bars).try_for_each(|(y, bar)| {
            area.draw(&Rectangle::new([(x_of(0.0), y - 9), (x_of(bar.percent), y + 9)], bar.colour.filled()))?;
            label(area, &bar.label, HPos::Right, (x_of(0.0) - 8, y))?;
            label(area, &bar.note, HPos::Left, (x_of(bar.percent.max(100.0)) + 10, y))
        })
    })
}
