//! The options and the report of `tester --analyze`. [`crate::lab::bench::bottleneck`] does the measuring.

use super::output::Output;
use super::profile::{RatesOption, prediction_json};
use super::table::{Cell, Table};
use super::{backend, numbers, roofline};
use crate::device::Loader;
use crate::error::{Error, Result};
use crate::lab::bench::bottleneck::{Analysis, Analyzer, Measurement};
use crate::lab::bench::card;
use crate::lab::bench::tester::{TRANSFORM_BYTES, Workload};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::Design;
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// With --analyze: draw the roofline, and the throughput against the size of the batch
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    card: RatesOption,
}

/// The table's rows for one batch: the measured times beside the predicted ones, or the predicted times alone.
fn rows(Analysis { memory, count, repeats, prediction, measurement, .. }: &Analysis) -> Vec<Vec<Cell>> {
    let transforms = *count as f64 * f64::from(*repeats);
    let cells = |what: &str, seconds: f64| {
        let gigabytes = format!("{:.0}", 2.0 * transforms * TRANSFORM_BYTES as f64 / seconds / 1e9);
        vec![
            Cell::text("data", memory),
            Cell::text("batch", format!("{count} x {repeats}")),
            Cell::text("what", what),
            Cell::number("ms", format!("{:.3}", 1e3 * seconds)),
            Cell::number("NTT/s", numbers::rate(transforms / seconds)),
            Cell::number("GB/s", if what == Mode::ComputeOnly.name() { "-" } else { &gigabytes }),
        ]
    };
    let per_pass = [prediction.seconds(), prediction.compute_seconds, prediction.data_seconds];
    let predicted = Mode::ALL.map(Mode::name).into_iter().zip(per_pass.map(|seconds| seconds * f64::from(*repeats)));
    let Some(Measurement { modes, copy }) = measurement else {
        return predicted.map(|(what, seconds)| cells(what, seconds)).collect();
    };
    let row = |what, seconds: f64, [predicted, error]: [String; 2]| {
        [cells(what, seconds), vec![Cell::number("predicted ms", predicted), Cell::number("error", error)]].concat()
    };
    let modes = predicted.zip(modes).map(|((what, predicted), &seconds)| {
        row(what, seconds, [format!("{:.3}", 1e3 * predicted), format!("{:+.0}%", 100.0 * (predicted / seconds - 1.0))])
    });
    modes.chain([row("copy", *copy, Default::default())]).collect()
}

/// Sentences that name the measured and the predicted bottleneck.
fn verdict(Analysis { memory, prediction, measurement, .. }: &Analysis) -> String {
    let predicted = format!("With the data in {memory}, the predicted bottleneck is {}.\n", prediction.bottleneck());
    let Some(measured @ Measurement { modes: [full, compute, data], copy }) = measurement else { return predicted };
    let limit = if measured.is_compute_bound() { "arithmetic".to_owned() } else { format!("{memory} bandwidth") };
    let [compute, data, copy] = [compute, data, copy].map(|seconds| (100.0 * seconds / full).round());
    format!(
        "With the data in {memory}, the measured bottleneck is {limit}: \
         compute-only takes {compute}% of the full time, data-only {data}%, and a copy {copy}%.\n{predicted}"
    )
}

fn seconds_json(Measurement { modes: [full, compute, data], copy }: &Measurement) -> Value {
    json!({"full": full, "compute-only": compute, "data-only": data, "copy": copy})
}

fn batch_json(Analysis { memory, count, repeats, prediction, measurement, .. }: &Analysis) -> Value {
    json!({
        "data": memory,
        "count": count,
        "repeats": repeats,
        "seconds": measurement.as_ref().map(seconds_json),
        "limit": measurement.as_ref().map(|measured| if measured.is_compute_bound() { "compute" } else { "data" }),
        "prediction": prediction_json(prediction, *repeats),
    })
}

impl Options {
    pub fn is_given(&self) -> bool {
        self.plot.is_some() || self.card.rates.is_some()
    }

    /// Checks and returns the file that `--plot` names.
    pub fn picture(&self) -> Result<Option<Output>> {
        self.plot.as_deref().map(Output::to).transpose()
    }

    /// Analyses the workload on `data`, draws the plot if there is a `picture`, and returns the report as text and
    /// JSON.
    pub fn run(
        &self,
        backend: &backend::Options,
        devices: &[Loader],
        workload: Workload,
        data: Vec<u64>,
        picture: Option<Output>,
    ) -> Result<(String, Value)> {
        let [loader @ Loader { device, .. }] = devices else {
            return Err(Error::Input("--analyze needs exactly one device".into()));
        };
        let is_gpu = !device.is_emulated();
        let measures_rates = is_gpu && self.card.rates.is_none();
        let rates = if measures_rates { card::measure(&**device, 1.0)? } else { self.card.rates(backend)? };
        let design = Design::choose(workload.family, &**device, loader.modules().replaced())?;
        let mut analyzer = Analyzer { loader, design, workload, rates: &rates, data };
        let batches @ [_, in_dram] = &analyzer.run()?;
        if let Some(picture) = picture {
            let svg = roofline::draw(design.name, &in_dram.profile, &rates, &analyzer.sweep(in_dram)?)?;
            picture.write(|to| to.write_all(svg.as_bytes()))?;
        }

        let title = if is_gpu {
            format!("{} on {}: median times, with each mode checked against the reference", design.name, device.name())
        } else {
            format!("{}: a PREDICTION from {}. Nothing was timed.", design.name, rates.origin())
        };
        let table = Table::from_iter(batches.iter().flat_map(rows)).text();
        let verdicts = String::from_iter(batches.iter().map(verdict));
        let (ptx, machine) = (in_dram.profile.all.ptx, in_dram.profile.all.machine);
        let text = format!(
            "{title}\n\n{table}\n{verdicts}\
             Each element takes {ptx:.1} PTX instructions, and about {machine:.1} machine instructions.\n"
        );
        let json = json!({
            "clock": is_gpu.then_some("gpu"),
            "device": device.name(),
            "kernel": design.name,
            "rates": rates.origin(),
            "instructions_per_element": {"ptx": ptx, "machine": machine},
            "rows": Value::from_iter(batches.iter().map(batch_json)),
        });
        Ok((text, json))
    }
}
