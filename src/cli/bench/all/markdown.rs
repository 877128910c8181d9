//! The report as Markdown.

use super::changes::{Change, Changes, FLOOR};
use super::figures::{LIMITS, SIZES};
use super::peers::{PEERS, Source};
use super::{Figure, Results};
use crate::cli::numbers::rate;
use std::ffi::OsStr;

/// Text that is not ours, which stays text.
fn escaped(text: &str) -> String {
    let one = |c: char| if "\\`*_[]<>|&~$#!".contains(c) { format!("\\{c}") } else { c.to_string() };
    text.replace(char::is_control, " ").chars().map(one).collect()
}

fn picture(title: &str, file: Option<&OsStr>) -> String {
    let one = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    file.map_or(String::new(), |file| {
        format!("![{title}]({})\n\n", String::from_iter(file.as_encoded_bytes().iter().map(one)))
    })
}

fn section(figures: &[Figure]) -> String {
    let row = |Figure { name, unit, times, rate: own, limit, share, .. }: &Figure| {
        let share = share
            .zip(limit.as_ref())
            .map_or(String::new(), |(share, limit)| format!("{:.0}% of {limit}", 100.0 * share));
        let ms = 1e3 * times.median;
        let decimals = (3.0 - ms.log10().floor()).clamp(0.0, 4.0) as usize;
        format!("| {name} | {ms:.decimals$} | {:.1}% | {} {unit} | {share} |\n", times.spread(), rate(*own))
    };
    let head = "| work | median, ms | spread | a second | share of the limit |\n|---|--:|--:|--:|---|";
    format!("## {}\n\n{head}\n{}\n", figures[0].section, String::from_iter(figures.iter().map(row)))
}

/// Only a GPU's figures are set beside other GPUs'.
fn peers(results: &Results) -> String {
    let row = |(name, peer, theirs, source): &(&str, &str, f64, Source)| {
        let own = results.rows.iter().find(|own| own.name == *name)?;
        let (ours, how) = match source {
            Source::SideBySide(ours) => (*ours, "side by side"),
            Source::Quoted => (own.rate, "quoted"),
            Source::Published => (own.rate, "published, V100"),
        };
        Some(format!(
            "| {name} | {} | {} | {:.2} | {} | {how} |\n",
            rate(ours),
            rate(*theirs),
            ours / theirs,
            escaped(peer)
        ))
    };
    if results.rows[0].section != LIMITS {
        return String::new();
    }
    format!(
        "## Peers\n\nThis run timed no peer. *Side by side* means that both rates are from one run of `benches/peer` on an H100, which \
         checks that\nevery word agrees; a run there starts from an idle card. *Quoted* rates are from a separate run on an H100 80GB \
         HBM3, and\n*published* ones are their authors', on an older card. A peer has its fastest element order, which for large \
         transforms is bit-reversed.\n\n| work | this project | peer | ratio | which | how |\n|---|--:|--:|--:|---|---|\n{}\n",
        String::from_iter(PEERS.iter().filter_map(row))
    )
}

pub fn changes(Changes { old_device, compared, unmatched, moved }: &Changes) -> String {
    let row = |Change { name, unit, old_rate, rate: new }: &Change| {
        format!("| {name} | {} | {} {unit} | {:+.1}% |\n", rate(*old_rate), rate(*new), 100.0 * (new / old_rate - 1.0))
    };
    let mut text = format!(
        "## Changes\n\nOf {compared} figures that an earlier report from {} has too, {} moved beyond the noise: their ranges are \
         apart,\nand their medians differ by over {:.0}%. Another {unmatched} are in only one of the two.\n\n",
        escaped(old_device),
        moved.len(),
        100.0 * FLOOR
    );
    if !moved.is_empty() {
        text += &format!(
            "| work | before | now, a second | change |\n|---|--:|--:|--:|\n{}\n",
            String::from_iter(moved.iter().map(row))
        );
    }
    text
}

/// `plots` are the files of those that were drawn.
pub fn write(results: &Results, plots: &[Option<&OsStr>], moved: Option<&Changes>) -> String {
    let (version, hardware) = (&results.version, escaped(&results.hardware));
    let mut text =
        format!("# Performance\n\nWritten by `gptx bench all`, of goldilocks-ptx {version}, on {hardware}.\n\n");
    text += &moved.map_or(String::new(), changes);
    for figures in results.rows.chunk_by(|one, next| one.section == next.section) {
        text += &section(figures);
        text += &match figures[0].section.as_str() {
            LIMITS => picture("The share of its limit that each piece of work reaches", plots[0]),
            SIZES => picture("Transforms by size", plots[1]),
            _ => String::new(),
        };
    }
    text + &picture("Goldilocks in three forms", plots[2]) + &peers(results) + include_str!("method.md")
}
