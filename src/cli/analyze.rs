//! The report of `tester --analyze`.

use super::backend::Chosen;
use super::numbers;
use crate::analysis::bottleneck::{self, Counts, Measurement, RUNS};
use crate::analysis::inputs;
use crate::analysis::tester::{Job, TRANSFORM_BYTES};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::modules::Modules;
use crate::ntt::{Mode, POINTS};
use serde_json::{Value, json};

/// Counts settle once each warp of a card has had a couple of transforms.
const MOST_EMULATED: usize = 3072;

/// The report, as text and as JSON.
pub fn run(chosen: &Chosen, modules: &Modules, job: Job, mut data: Vec<u64>) -> Result<(String, Value)> {
    let [device] = &chosen.devices[..] else { return Err(Error::Input("--analyze looks at one device".into())) };
    let device = &**device;
    if let Some(counts) = bottleneck::count(device, modules, job, &data[..data.len().min(MOST_EMULATED * POINTS)]) {
        return Ok(counted(device.name(), &counts?));
    }
    let mut measurements = Vec::new();
    for (residence, count) in bottleneck::batches(device, job, (data.len() / POINTS) as u64)? {
        let missing = (count as usize * POINTS).saturating_sub(data.len());
        reserve_host_memory(8 * missing as u64)?;
        data.reserve_exact(missing);
        data.extend(inputs::seeded(0).take(missing));
        measurements.push(bottleneck::measure(device, modules, job, residence, &data[..count as usize * POINTS])?);
    }
    Ok(measured(device.name(), &measurements))
}

fn measured(device: &str, measurements: &[Measurement]) -> (String, Value) {
    let kernel = &measurements[0].kernel;
    let mut text =
        format!("{kernel} on {device}: the median of {RUNS} runs, each mode checked against the reference\n\n");
    text += &format!("{:<6}{:<16}{:<14}{:>10}{:>12}{:>10}\n", "data", "batch", "what", "ms", "NTT/s", "GB/s");
    let mut rows = Vec::new();
    for measurement @ Measurement { residence, count, repeats, modes, copy, .. } in measurements {
        let transforms = *count as f64 * f64::from(*repeats);
        for (what, seconds) in Mode::ALL.map(Mode::name).into_iter().zip(modes).chain([("copy", copy)]) {
            let gigabytes = 2.0 * transforms * TRANSFORM_BYTES as f64 / seconds / 1e9;
            let traffic = if what == Mode::ComputeOnly.name() { "-".to_owned() } else { format!("{gigabytes:.0}") };
            let (batch, rate) = (format!("{count} x {repeats}"), numbers::rate(transforms / seconds));
            text += &format!(
                "{:<6}{batch:<16}{what:<14}{:>10.3}{rate:>12}{traffic:>10}\n",
                residence.name(),
                1e3 * seconds
            );
        }
        rows.push(json!({
            "data": residence.name(),
            "count": count,
            "repeats": repeats,
            "seconds": {"full": modes[0], "compute-only": modes[1], "data-only": modes[2], "copy": copy},
            "limit": if measurement.limit() == Mode::ComputeOnly { "compute" } else { "data" },
        }));
    }
    text += "\n";
    text.extend(measurements.iter().map(|measurement| measurement.verdict() + "\n"));
    (text, json!({"clock": "gpu", "device": device, "kernel": kernel, "rows": rows}))
}

fn counted(device: &str, counts: &[Counts]) -> (String, Value) {
    let mut text = format!("For each element on {device}, each mode checked against the reference:\n\n");
    text += &format!("{:<36}{:>16}{:>14}{:>14}\n", "kernel", "PTX operations", "bytes loaded", "bytes stored");
    let mut rows = Vec::new();
    for Counts { kernel, operations, loaded_bytes, stored_bytes } in counts {
        text += &format!("{kernel:<36}{operations:>16.1}{loaded_bytes:>14.2}{stored_bytes:>14.2}\n");
        rows.push(json!({
            "kernel": kernel,
            "operations": operations,
            "loaded_bytes": loaded_bytes,
            "stored_bytes": stored_bytes,
        }));
    }
    text += "\nNothing was timed: it takes a GPU to say which limit binds.\n";
    (text, json!({"clock": null, "device": device, "rows": rows}))
}
