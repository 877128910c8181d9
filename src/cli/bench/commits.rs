//! `gptx bench commit`.

use super::Report;
use crate::cli::commit::{counted, several, table};
use crate::cli::numbers;
use crate::error::{Error, Result};
use crate::field::{mul, pow};
use crate::lab::bench::inputs::first;
use crate::lab::bench::{Times, spread};
use crate::ops::ntt::value_at;
use crate::{Commit, Commitment, Device, Hash, Partitions, Usage};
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
    /// As a share of the extension. Where that may be too little, it is on top of the smallest plan.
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

/// One case, timed. The usage is that of its median run.
pub struct Measured {
    case: Case,
    limit: Option<u64>,
    lde_bytes: u64,
    usages: Vec<Usage>,
    pub permutations: u64,
    pub times: Times,
}

impl Measured {
    pub fn name(&self) -> String {
        let Case { log_rows, columns, partitions, .. } = self.case;
        let partitions = if partitions > 1 { format!(", {partitions} partitions") } else { String::new() };
        let limit = self.limit.map_or(String::new(), |bytes| format!(", within {}", BinaryBytes(bytes)));
        format!("2^{log_rows} x {columns}{partitions}{limit}")
    }
}

/// All the devices work on each commitment together.
pub fn measure(devices: &[Device], hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<Vec<Measured>> {
    let (log_rows, runs) = match (devices[0].is_gpu(), is_quick) {
        (true, false) => (20, 5),
        (true, true) => (16, 5),
        (false, false) => (11, 1),
        (false, true) => (6, 1),
    };
    let mut unlimited_root = None;
    let one = |case: Case| {
        let commit = Commit::new(case.log_rows, case.columns, BLOWUP).hash(hash);
        let commit = commit.partitions(Partitions::Count { count: case.partitions, hash_rate: 8 });
        let (shape, trace) = (commit.shape()?, first(data, case.columns << case.log_rows)?);
        let (lde_bytes, floor) =
            ((BLOWUP * size_of_val(trace)) as u64, crate::ops::commit::plan::floor(&shape, &devices[0])?);
        let limit =
            case.limit.map(|(parts, of)| lde_bytes / of * parts + if lde_bytes / of < floor { floor } else { 0 });
        let devices = Vec::from_iter(devices.iter().map(|device| device.with_memory_limit(limit.unwrap_or(u64::MAX))));
        let mut timed = Vec::new();
        for _ in 0..runs {
            let commitment = commit.run(&devices, trace)?;
            if !is_right(&commit, &commitment, trace)? || limit.is_some() && unlimited_root != Some(commitment.root()) {
                return Err(Error::Check(format!("WRONG RESULT from a commitment on {}", devices[0].name())));
            }
            unlimited_root = Some(commitment.root());
            timed.push((commitment.seconds(), commitment.usage().to_vec()));
        }
        timed.sort_by(|one, other| one.0.total_cmp(&other.0));
        let times = Times::of(&Vec::from_iter(timed.iter().map(|own| own.0)));
        Ok(Measured {
            case,
            limit,
            lde_bytes,
            usages: timed.swap_remove(runs / 2).1,
            permutations: shape.permutations(),
            times,
        })
    };
    cases(log_rows).into_iter().map(one).collect()
}

pub fn run(report: &mut Report, devices: &[Device], hash: Hash, is_quick: bool, data: &mut Vec<u64>) -> Result<()> {
    let (all, device) = (measure(devices, hash, is_quick, data)?, devices[0].name());
    report.text += &format!(
        "{} on {}, blowup {BLOWUP}: the median time from a row-major trace on the host to the root\n\
         {:<30}{:>10}{:>8}{:>16}{:>12}{:>8}\n",
        hash.name(),
        several(devices.len(), &devices[0]),
        "trace",
        "ms",
        "range",
        "permutations/s",
        "peak",
        "of LDE"
    );
    for own @ Measured { case, limit, lde_bytes, usages, permutations, times } in &all {
        let peak = usages.iter().map(|usage| usage.peak_bytes).max().unwrap_or(0);
        report.text += &format!(
            "{:<30}{:>10.1}{:>7.1}%{:>16}{:>12}{:>8}\n",
            own.name(),
            1e3 * times.median,
            times.spread(),
            numbers::rate(*permutations as f64 / times.median),
            counted(peak),
            if peak == 0 { "-".to_owned() } else { format!("{:.2}", peak as f64 / *lde_bytes as f64) }
        );
        let row = json!({
            "device": device,
            "hash": hash.name(),
            "log_rows": case.log_rows,
            "columns": case.columns,
            "blowup": BLOWUP,
            "partitions": case.partitions,
            "memory_limit": limit,
            "permutations": permutations,
            "lde_bytes": lde_bytes,
            "peak_bytes": peak,
            "devices": usages,
        });
        report.push(row, *times);
    }
    report.text += &format!("\nThe phases of the first, in ms:\n{}\n", table(&all[0].usages));
    Ok(())
}
