//! Renders the report of `gptx bench all` as Markdown.

use super::plots;
use crate::cli::numbers;
use crate::cli::table::{Cell, Table, escaped};
use crate::lab::bench::report::{self, Change, Changes, Figure, NOISE_FLOOR, Peer, Report, Source};
use std::ffi::OsString;

/// A link to a picture, with the file's name percent-encoded.
fn picture(title: &str, file: OsString) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let encode = |&byte: &u8| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") };
    format!("![{title}]({})\n\n", String::from_iter(file.as_encoded_bytes().iter().map(encode)))
}

fn figure_row(Figure { name, unit, times, rate, limit, share, .. }: &Figure) -> [Cell; 5] {
    let share = share.zip(limit.as_ref()).map(|(share, limit)| format!("{:.0}% of {limit}", 100.0 * share));
    let ms = 1e3 * times.median;
    // Four significant digits, but no more than four decimals.
    let decimals = (3.0 - ms.log10().floor()).clamp(0.0, 4.0) as usize;
    [
        Cell::text("work", name),
        Cell::number("median, ms", format!("{ms:.decimals$}")),
        Cell::number("spread", format!("{:.1}%", times.spread())),
        Cell::number("per second", format!("{} {unit}", numbers::rate(*rate))),
        Cell::text("share of the limit", share.unwrap_or_default()),
    ]
}

/// The comparison with other projects. A run at reduced sizes shows only the peers whose size it also measured.
fn peers(report: &Report) -> String {
    let row = |Peer { figure, name, rate, source }| {
        let measured = report.rows.iter().find(|row| row.name == figure)?.rate;
        let (ours, source) = match source {
            Source::SideBySide { our_rate } => (our_rate, "side by side"),
            Source::Quoted => (measured, "quoted"),
            Source::Published => (measured, "published, V100"),
        };
        Some([
            Cell::text("work", figure),
            Cell::number("this project, per second", numbers::rate(ours)),
            Cell::number("peer, per second", numbers::rate(rate)),
            Cell::number("ratio", format!("{:.2}", ours / rate)),
            Cell::text("peer", name),
            Cell::text("source", source),
        ])
    };
    let table = Table::from_iter(report::peers().into_iter().filter_map(row));
    format!("{}\n{}\n", include_str!("peers.md"), table.markdown())
}

/// The section that `--compare` adds.
pub fn changes(Changes { old_device, compared, unmatched, moved }: &Changes) -> String {
    let table = Table::from_iter(moved.iter().map(|Change { name, unit, old_rate, rate }| {
        [
            Cell::text("work", name),
            Cell::number("before", numbers::rate(*old_rate)),
            Cell::number("now, per second", format!("{} {unit}", numbers::rate(*rate))),
            Cell::number("change", format!("{:+.1}%", 100.0 * (rate / old_rate - 1.0))),
        ]
    }));
    let table = if moved.is_empty() { String::new() } else { table.markdown() + "\n" };
    let (old_device, moved, floor) = (escaped(old_device), moved.len(), 100.0 * NOISE_FLOOR);
    format!(
        "## Changes\n\nOf the {compared} figures that the earlier report from {old_device} has too, {moved} moved \
         beyond the noise:\ntheir ranges do not overlap, and their medians differ by over {floor:.0}%. \
         Another {unmatched} figures are in only one report.\n\n{table}"
    )
}

/// The whole page. `file_name` gives the name of the plot's file that has a given ending.
pub fn report(report: &Report, moved: Option<&Changes>, file_name: impl Fn(&str) -> OsString) -> String {
    let mut text = format!(
        "# Performance\n\n`gptx bench all` of goldilocks-ptx {} wrote this page. The [method](#method) is at the end.\n\n\
         Hardware: {}.\n\n",
        report.version,
        escaped(&report.hardware)
    );
    text.extend(moved.map(changes));
    for figures in report.rows.chunk_by(|one, next| one.section == next.section) {
        let section = figures[0].section.as_str();
        text += &format!("## {section}\n\n{}\n", Table::from_iter(figures.iter().map(figure_row)).markdown());
        match section {
            report::LIMITS => text += &picture("How close the main figures are to a limit", file_name(plots::LIMITS)),
            report::SIZES => text += &picture("NTT throughput by size", file_name(plots::SIZES)),
            _ => {}
        }
    }
    text += &picture("The three forms of Goldilocks compared", file_name(plots::FORMS));
    // The peers ran on GPUs, so only a GPU's figures are compared with them.
    if report.rows[0].section == report::LIMITS {
        text += &peers(report);
    }
    text + include_str!("method.md")
}
