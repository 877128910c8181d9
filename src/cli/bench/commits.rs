//! `gptx bench commit`.

use super::Report;
use crate::analysis::inputs::first;
use crate::analysis::spread;
use crate::cli::{commit::table, numbers};
use crate::error::{Error, Result};
use crate::field::{mul, pow};
use crate::transform::value_at;
use crate::{Commit, Commitment, Device, Hash, Partitions};
use indicatif::BinaryBytes;
use serde_json::json;

const BLOWUP: usize = 8;
/// The rows that are opened and verified, and of those the rows and columns that are worked out on the CPU.
const OPENED: usize = 61;
const EVALUATED: usize = 3;

struct Case {
    log_rows: u32,
    columns: usize,
    partitions: usize,
    /// As a share of the extension.
    limit: Option<(u64, u64)>,
}

fn cases(log_rows: u32) -> Vec<Case> {
    let case = |log_rows, columns, partitions, limit| Case { log_rows, columns, partitions, limit };
    // At 2^20 rows the limits are 2 GiB and 512 MiB.
    let limited = [None, Some((4, 9)), Some((1, 9))].map(|limit| case(log_rows, 72, 1, limit));
    let others = [case(log_rows, 72, 4, None), case(log_rows - 2, 72, 1, None), case(log_rows - 4, 255, 1, None)];
    limited.into_iter().chain(others).chain([case(log_rows + 2, 8, 1, None)]).collect()
}

/// Whether some rows lead to the root, and are the values of the trace's polynomials.
fn is_right(commit: &Commit, commitment: &Commitment, trace: &[u64]) -> Result<bool> {
    let shape = commit.shape()?;
    let opening = commitment.open(&Vec::from_iter(spread(shape.extended_rows(), OPENED)))?;
    let mut cells = spread(opening.rows.len(), EVALUATED).zip(spread(shape.width, EVALUATED));
    let is_evaluation = |(place, column): (usize, usize)| {
        let values = Vec::from_iter(trace[column..].iter().step_by(shape.width).copied());
        let point = mul(shape.shift, pow(shape.root, opening.paths.indices[place] as u64));
        opening.rows[place][column] == value_at(&values, pow(shape.root, BLOWUP as u64), point)
    };
    Ok(commit.verify(&commitment.root(), &opening) && cells.all(is_evaluation))
}

/// All the devices work on each commitment together.
pub fn run(report: &mut Report, devices: &[Device], hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<()> {
    let (log_rows, runs) = match (devices[0].is_gpu(), is_quick) {
        (true, false) => (20, 5),
        (true, true) => (16, 5),
        (false, false) => (11, 1),
        (false, true) => (7, 1),
    };
    report.text += &format!(
        "{} on {} x {}, blowup {BLOWUP}: from a row-major trace on the host to the root, the median of {runs}\n\
         {:<14}{:>10}{:>12}{:>10}{:>8}{:>16}{:>12}{:>8}\n",
        hash.name(),
        devices.len(),
        devices[0].name(),
        "trace",
        "partitions",
        "limit",
        "ms",
        "range",
        "permutations/s",
        "peak",
        "of LDE"
    );
    let (mut phases, mut unlimited_root) = (None, None);
    for Case { log_rows, columns, partitions, limit } in cases(log_rows) {
        let commit = Commit::new(log_rows, columns, BLOWUP).hash(hash);
        let commit = commit.partitions(Partitions::Count { count: partitions, hash_rate: 8 });
        let (shape, trace) = (commit.shape()?, first(data, columns << log_rows)?);
        let (extension, floor) =
            ((BLOWUP * size_of_val(trace)) as u64, crate::commit::plan::floor(&shape, &devices[0])?);
        let limit = limit.map(|(parts, of)| (extension / of * parts).max(floor));
        let devices = Vec::from_iter(devices.iter().map(|device| device.with_memory_limit(limit.unwrap_or(u64::MAX))));
        let mut timed = Vec::new();
        for _ in 0..runs {
            let commitment = commit.run(&devices, trace)?;
            if !is_right(&commit, &commitment, trace)? || limit.is_some() && unlimited_root != Some(commitment.root()) {
                return Err(Error::Check(format!("WRONG RESULT from a commitment on {}", devices[0].name())));
            }
            unlimited_root = Some(commitment.root());
            timed.push((commitment.seconds(), commitment.usage().to_vec(), table(&commitment)));
        }
        timed.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (fastest, slowest, (seconds, usages, table)) = (timed[0].0, timed[runs - 1].0, timed.swap_remove(runs / 2));
        let peak = usages.iter().map(|usage| usage.peak_bytes).max().unwrap_or(0);
        phases.get_or_insert(table);
        report.text += &format!(
            "{:<14}{partitions:>10}{:>12}{:>10.1}{:>7.1}%{:>16}{:>12}{:>8.2}\n",
            format!("2^{log_rows} x {columns}"),
            limit.map_or("none".to_owned(), |bytes| BinaryBytes(bytes).to_string()),
            1e3 * seconds,
            100.0 * (slowest - fastest) / seconds,
            numbers::rate(shape.permutations() as f64 / seconds),
            BinaryBytes(peak).to_string(),
            peak as f64 / extension as f64
        );
        report.rows.push(json!({
            "device": devices[0].name(),
            "hash": hash.name(),
            "log_rows": log_rows,
            "columns": columns,
            "blowup": BLOWUP,
            "partitions": partitions,
            "memory_limit": limit,
            "seconds": seconds,
            "fastest_seconds": fastest,
            "slowest_seconds": slowest,
            "permutations": shape.permutations(),
            "lde_bytes": extension,
            "peak_bytes": peak,
            "devices": usages,
        }));
    }
    report.text += &format!("\nThe phases of the first, in ms:\n{}\n", phases.unwrap_or_default());
    Ok(())
}
