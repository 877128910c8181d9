//! The report of `tester --analyze`.

use super::backend::{self, Chosen};
use super::output::Output;
use super::profile::{RatesOption, prediction_json};
use super::{numbers, roofline};
use crate::device::Backend;
use crate::device::Modules;
use crate::error::{Error, Result};
use crate::lab::bench::bottleneck::{self, Measurement, RUNS, Residence};
use crate::lab::bench::inputs;
use crate::lab::bench::tester::{TRANSFORM_BYTES, Workload};
use crate::lab::profile::{Prediction, Profile, Rates};
use crate::ops::Mode;
use crate::ops::ntt::ntt1024::{Design, POINTS};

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

/// One batch, and what is known of it.
struct Row {
    residence: Residence,
    count: u64,
    repeats: u32,
    prediction: Prediction,
    measurement: Option<Measurement>,
}

impl Row {
    fn lines(&self) -> String {
        let (transforms, launches) = (self.count as f64 * f64::from(self.repeats), f64::from(self.repeats));
        let predicted = [self.prediction.seconds(), self.prediction.compute_seconds, self.prediction.data_seconds];
        let measured = self
            .measurement
            .as_ref()
            .map(|Measurement { modes: [full, compute, data], copy, .. }| [*full, *compute, *data, *copy]);
        let names = Mode::ALL.map(Mode::name).into_iter().chain(measured.map(|_| "copy"));
        let line = |(index, what): (usize, &str)| {
            let (predicted, measured) =
                (predicted.get(index).map(|seconds| seconds * launches), measured.map(|all| all[index]));
            let (seconds, batch) =
                (measured.or(predicted).unwrap_or_default(), format!("{} x {}", self.count, self.repeats));
            let gigabytes = 2.0 * transforms * TRANSFORM_BYTES as f64 / seconds / 1e9;
            let traffic = if what == Mode::ComputeOnly.name() { "-".to_owned() } else { format!("{gigabytes:.0}") };
            let beside = predicted.zip(measured).map(|(predicted, measured)| {
                format!("{:>14.3}{:>+7.0}%", 1e3 * predicted, 100.0 * (predicted / measured - 1.0))
            });
            let (place, rate) = (self.residence.name(), numbers::rate(transforms / seconds));
            format!(
                "{place:<6}{batch:<16}{what:<14}{:>10.3}{rate:>12}{traffic:>8}{}\n",
                1e3 * seconds,
                beside.unwrap_or_default()
            )
        };
        names.enumerate().map(line).collect()
    }

    fn verdict(&self) -> String {
        let predicted = format!(
            "With the data in {}, the predicted bottleneck is {}.\n",
            self.residence.name(),
            self.prediction.bottleneck()
        );
        self.measurement.iter().map(|measurement| measurement.verdict(self.residence) + "\n").collect::<String>()
            + &predicted
    }

    fn json(&self) -> Value {
        let mut json = json!({
            "data": self.residence.name(),
            "count": self.count,
            "repeats": self.repeats,
            "seconds": null,
            "limit": null,
        });
        if let Some(own @ Measurement { modes, copy, .. }) = &self.measurement {
            json["seconds"] = json!({"full": modes[0], "compute-only": modes[1], "data-only": modes[2], "copy": copy});
            json["limit"] = json!(if own.limit() == Mode::ComputeOnly { "compute" } else { "data" });
        }
        json["prediction"] = prediction_json(&self.prediction, self.repeats);
        json
    }
}

/// The first `count` transforms of `data`, which grows if it has fewer.
fn first(data: &mut Vec<u64>, count: u64) -> Result<&[u64]> {
    inputs::first(data, count as usize * POINTS)
}

impl Options {
    pub fn is_given(&self) -> bool {
        self.plot.is_some() || self.card.rates.is_some()
    }

    fn draw(
        &self,
        name: &str,
        profile: &Profile,
        rates: &Rates,
        time: impl FnMut(u64) -> Option<Result<f64>>,
    ) -> Result<String> {
        // From 1 MiB to 2 GiB, and more closely about the size of L2.
        let in_l2 = rates.l2_bytes / TRANSFORM_BYTES;
        let counts = (7..=18)
            .map(|power| 1 << power)
            .chain([4, 5, 6, 7, 8, 9, 10, 12, 16].map(|eighths| (in_l2 * eighths / 8).max(1)));
        let scale = |count: u64| (count * POINTS as u64) as f64 / profile.elements as f64;
        let timed = counts
            .clone()
            .map(time)
            .zip(counts)
            .filter_map(|(seconds, count)| Some(seconds?.map(|own| (scale(count), own))));
        roofline::draw(name, profile, rates, &timed.collect::<Result<Vec<_>>>()?)
    }

    /// The report, as text and as JSON.
    pub fn run(
        &self,
        backend: &backend::Options,
        chosen: &Chosen,
        modules: &Modules,
        job: Workload,
        mut data: Vec<u64>,
    ) -> Result<(String, Value)> {
        let [device] = &chosen.devices[..] else { return Err(Error::Input("--analyze looks at one device".into())) };
        let (device, picture): (&dyn Backend, _) = (&**device, self.plot.as_deref().map(Output::to).transpose()?);
        let gpu = Some(device).filter(|device| !device.is_emulated());
        let rates = match gpu.filter(|_| self.card.rates.is_none()) {
            Some(gpu) => crate::lab::bench::card::measure(gpu, 1.0)?,
            None => self.card.rates(backend)?,
        };
        let design = Design::choose(job.family, device)?;
        let batches = bottleneck::batches(device, job, (data.len() / POINTS) as u64)?;
        if gpu.is_none() {
            bottleneck::check_modes(device, modules, job, &data)?;
        }
        let (mut rows, mut profiles) = (Vec::new(), Vec::new());
        for (residence, count) in batches {
            let profile = bottleneck::profile_of(
                device,
                modules,
                design,
                first(&mut data, count.min(bottleneck::MOST_EMULATED))?,
            )?;
            let (repeats, scale) =
                (bottleneck::repeats(job, count), (count * POINTS as u64) as f64 / profile.elements as f64);
            let measurement =
                gpu.map(|gpu| bottleneck::measure(gpu, modules, job, first(&mut data, count)?)).transpose()?;
            rows.push(Row { residence, count, repeats, prediction: profile.predict(&rates, scale), measurement });
            profiles.push(profile);
        }
        if let Some(picture) = picture {
            let time = |count| {
                let gpu = gpu.filter(|_| count <= batches[1].1)?;
                Some(first(&mut data, count).and_then(|input| bottleneck::launch_seconds(gpu, modules, job, input)))
            };
            let svg = self.draw(design.name, &profiles[1], &rates, time)?;
            picture.write(|to| to.write_all(svg.as_bytes()))?;
        }

        let (kernel, origin, counted) = (design.name, rates.origin(), &profiles[1].all);
        let (title, beside) = match gpu {
            Some(gpu) => (
                format!(
                    "{kernel} on {}: the median of {RUNS} runs, each mode checked against the reference",
                    gpu.name()
                ),
                format!("{:>14}{:>8}", "predicted ms", "error"),
            ),
            None => (format!("{kernel}: a PREDICTION from {origin}. Nothing was timed."), String::new()),
        };
        let mut text = format!(
            "{title}\n\n{:<6}{:<16}{:<14}{:>10}{:>12}{:>8}{beside}\n",
            "data", "batch", "what", "ms", "NTT/s", "GB/s"
        );
        text.extend(rows.iter().map(Row::lines).chain(["\n".to_owned()]).chain(rows.iter().map(Row::verdict)));
        text += &format!(
            "An element takes {:.1} PTX instructions, and about {:.1} of the machine's.\n",
            counted.ptx, counted.machine
        );
        let json = json!({
            "clock": gpu.map(|_| "gpu"),
            "device": device.name(),
            "kernel": kernel,
            "rates": origin,
            "instructions_per_element": {"ptx": counted.ptx, "machine": counted.machine},
            "rows": Value::from_iter(rows.iter().map(Row::json)),
        });
        Ok((text, json))
    }
}
