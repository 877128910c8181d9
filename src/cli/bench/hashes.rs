//! `gptx bench rescue` and `gptx bench merkle`.

use super::{Arguments, Report};
use crate::cli::numbers;
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::lab::bench::hashes as hash_runs;
use crate::lab::bench::inputs::first;
use crate::ops::Mode;
use crate::{Approach, Device, Hash};
use serde_json::json;

/// A size is left out if, by the one before, one run of it would take longer than this.
const PATIENCE_SECONDS: f64 = 10.0;

impl Report {
    /// Whether the next size, which is `growth` times the work, is worth waiting for.
    fn goes_on(&mut self, seconds: f64, growth: f64) -> bool {
        let goes_on = seconds * growth <= PATIENCE_SECONDS;
        if !goes_on {
            self.text += &format!("Any larger size is left out: it would take over {PATIENCE_SECONDS} s.\n");
        }
        goes_on
    }
}

impl Arguments {
    pub(super) fn rescue(&self, report: &mut Report, device: &Device, hash: Hash, data: &mut Vec<u64>) -> Result<()> {
        let is_gpu = device.is_gpu();
        let dimensions: &[usize] = match (self.quick, is_gpu) {
            (false, _) => &[128, 256, 512, 1024, 2048, 4096],
            (true, true) => &[128, 256, 512],
            (true, false) => &[32, 64, 128],
        };
        report.text += &format!(
            "{} on {}\n{:<14}{:<14}{:>10}{:>12}{:>12}{:>10}\n",
            hash.name(),
            device.name(),
            "dimension",
            "mode",
            "iterations",
            "total ms",
            "average ms",
            "op/s"
        );
        for (place, &dimension) in dimensions.iter().enumerate() {
            let (hashes, mut average) = (dimension * dimension, 0.0);
            // A GPU's two halves are timed at the largest size.
            let modes = if is_gpu && place + 1 == dimensions.len() { &Mode::ALL[..] } else { &[Mode::Full] };
            for &mode in modes {
                let times = hash_runs::time_rows(device, hash, mode, first(data, hash_runs::ROW_WORDS * hashes)?)?;
                let (iterations, seconds) = (times.runs, times.total);
                average = seconds / iterations as f64;
                let (grid, rate) = (format!("{dimension} x {dimension}"), hashes as f64 / average);
                let (total, each, shown) = (1e3 * seconds, 1e3 * average, numbers::rate(rate));
                report.text +=
                    &format!("{grid:<14}{:<14}{iterations:>10}{total:>12.3}{each:>12.3}{shown:>10}\n", mode.name());
                report.rows.push(json!({
                    "hash": hash.name(),
                    "device": device.name(),
                    "mode": mode.name(),
                    "dimension": dimension,
                    "iterations": iterations,
                    "seconds": seconds,
                    "average_seconds": average,
                    "ops_per_second": rate,
                }));
            }
            if place + 1 < dimensions.len() && !report.goes_on(average, 4.0) {
                break;
            }
        }
        report.text += "\n";
        Ok(())
    }

    pub(super) fn merkle(&self, report: &mut Report, device: &Device, hash: Hash, data: &mut Vec<u64>) -> Result<()> {
        let on_cpu = device.kernels().is_none();
        let approaches = if on_cpu { &[Approach::Tuned] } else { &Approach::ALL[..] };
        let name = |approach: Approach| if on_cpu { "cpu" } else { approach.name() };
        let heads: String = approaches.iter().map(|&approach| format!("{:>12}", name(approach))).collect();
        report.text += &format!(
            "{} on {}: the sum of the kernels' times, in ms\n{:<8}{heads}\n",
            hash.name(),
            device.name(),
            "leaves"
        );
        let sizes = if self.quick { 8..=10 } else { 10..=24 };
        for log_leaves in sizes.clone() {
            reserve_host_memory(64 << log_leaves)?;
            let leaves = first(data, 4 << log_leaves)?.as_chunks().0;
            let time = |&approach| {
                hash_runs::time_tree(device, hash, approach, leaves).map(|(times, root)| (times.median, root))
            };
            let results = approaches.iter().map(time).collect::<Result<Vec<_>>>()?;
            if results.iter().any(|(_, root)| *root != results[0].1) {
                return Err(Error::Check(format!("WRONG RESULT: the approaches differ on 2^{log_leaves} leaves")));
            }
            report.text += &format!("2^{log_leaves:<6}");
            for (&approach, (seconds, _)) in approaches.iter().zip(&results) {
                report.text += &format!("{:>12.3}", 1e3 * seconds);
                let (hash, device, approach) = (hash.name(), device.name(), name(approach));
                report.rows.push(json!({
                    "hash": hash,
                    "device": device,
                    "approach": approach,
                    "leaves": leaves.len(),
                    "seconds": seconds,
                }));
            }
            report.text += "\n";
            if log_leaves < *sizes.end() && !report.goes_on(results.iter().map(|(seconds, _)| seconds).sum(), 2.0) {
                break;
            }
        }
        report.text += "\n";
        Ok(())
    }
}
