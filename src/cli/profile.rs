//! `gptx profile` and `gptx rates`.

use super::backend::{self, read_text};
use super::output::{self, Output};
use super::{numbers, roofline, subject};
use crate::device::Backend;
use crate::error::{Error, Result};
use crate::lab::profile::count::SECTOR_BYTES;
use crate::lab::profile::{self, Prediction, Profile, Rates, Resources, Share};
use serde_json::{Value, json};
use std::path::PathBuf;

/// The card that a prediction is for.
#[derive(clap::Args)]
#[group(skip)]
pub struct RatesOption {
    /// Predict for the card on which `gptx rates --json` wrote FILE [default: the card of --emu-profile]
    #[arg(long, value_name = "FILE")]
    pub rates: Option<PathBuf>,
}

impl RatesOption {
    pub fn rates(&self, backend: &backend::Options) -> Result<Rates> {
        let Some(path) = &self.rates else { return Ok(Rates::of(backend.emu_profile)) };
        let file = read_text(path)?;
        Rates::read(&file.text)
            .map_err(|reason| Error::Input(format!("{} is not from `gptx rates --json`: {reason}", file.name)))
    }
}

/// Count a kernel's instructions and traffic on the emulator, and predict what limits it on a GPU
#[derive(clap::Args)]
pub struct Arguments {
    /// Give the counts for each of so many elements [default: the u64s of the first input]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    elements: Option<u64>,
    /// Of a kernel that takes several launches, such as a tree: the one to count
    #[arg(long, value_name = "N", default_value_t = 1)]
    launch: usize,
    /// Draw the roofline, and the throughput against the size of the batch
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    card: RatesOption,
    #[command(flatten)]
    subject: subject::Options,
}

pub fn prediction_json(prediction: &Prediction, launches: u32) -> Value {
    let [compute, data] =
        [prediction.compute_seconds, prediction.data_seconds].map(|seconds| seconds * f64::from(launches));
    json!({
        "seconds": {"full": compute.max(data), "compute-only": compute, "data-only": data},
        "limit": if prediction.is_compute_bound() { "compute" } else { "data" },
        "bottleneck": prediction.bottleneck(),
    })
}

/// The counts as JSON.
pub fn counts_json(profile: &Profile, resources: &Result<Resources, String>) -> Value {
    let Profile { elements, all, by_class, by_primitive, total, conflicts, .. } = profile;
    let sides = |[read, written]: [u64; 2]| json!({"read": read, "written": written});
    let conflicts =
        conflicts.iter().map(|(place, passes)| json!({"place": place.to_string(), "bank_conflicts": passes}));
    json!({
        "elements": elements,
        "instructions_per_element": {"ptx": all.ptx, "machine": all.machine},
        "by_class": by_class,
        "by_primitive": by_primitive,
        "shared": {"wavefronts": total.wavefronts, "bank_conflicts": total.conflicts, "lines": Value::from_iter(conflicts)},
        "global": {"sectors": sides(total.sectors), "bytes": sides(total.bytes), "footprint_bytes": SECTOR_BYTES * profile.distinct_sectors[2]},
        "live_registers": profile.live_registers,
        "ptxas": resources.as_ref().ok(),
    })
}

fn counts_text(profile: &Profile, resources: &Result<Resources, String>) -> String {
    let line = |Share { name, ptx, machine }: &Share| format!("  {name:<27} {ptx:>9.2}{machine:>10.2}\n");
    let table = |title: &str, shares: &[Share]| {
        format!("{title:<30}{:>9}{:>10}\n", "PTX", "machine") + &shares.iter().map(line).collect::<String>()
    };
    let mut text = "Instructions for each element, after folding. The machine's are an estimate.\n".to_owned();
    text +=
        &(table("by class", &profile.by_class) + &line(&profile.all) + &table("by primitive", &profile.by_primitive));
    text += &format!("The busiest code is about {:.0} KB.\n\n", profile.hot_code_bytes / 1024.0);

    let total = &profile.total;
    text +=
        &format!("shared memory   {} wavefronts, of which {} are bank conflicts\n", total.wavefronts, total.conflicts);
    text.extend(
        profile.conflicts.iter().take(5).map(|(place, passes)| format!("                {passes} at {place}\n")),
    );
    for (side, name) in ["global reads", "global writes"].into_iter().enumerate() {
        let (sectors, bytes) = (total.sectors[side], total.bytes[side]);
        let each = (sectors * SECTOR_BYTES) as f64 / profile.elements as f64;
        text += &format!(
            "{name:<16}{sectors} sectors for {bytes} bytes asked for; {each:.2} bytes moved for each element\n"
        );
    }
    text + &match resources {
        Ok(Resources { registers, spill_store_bytes, spill_load_bytes, resident_warps, occupancy }) => format!(
            "registers       {registers}; spills of {spill_store_bytes} bytes stored and {spill_load_bytes} loaded\n\
             occupancy       {resident_warps} warps on a multiprocessor, {:.0}%\n",
            100.0 * occupancy
        ),
        Err(reason) => {
            format!("registers       not known, as {reason}; the PTX has up to {} alive\n", profile.live_registers)
        }
    }
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules, rates) = (options.open()?, backend.modules()?, self.card.rates(backend)?);
        let picture = self.plot.as_deref().map(Output::to).transpose()?;
        backend.only_emulator("`gptx profile`")?;
        let emulator = backend.emulator_for_tools();
        let (limits, job) = (*emulator.limits(), self.subject.load(&modules, &emulator, |items| items.many)?.job);
        let profile = profile::profile(emulator, &modules, &job, self.launch, self.elements.unwrap_or(job.elements()))?;
        let pass = job.launch(self.launch)?;
        let resources = profile::resources(&job.module, pass, &limits, profile.shared_bytes);
        let prediction = profile.predict(&rates, 1.0);
        if let Some(picture) = picture {
            let svg = roofline::draw(&job.name, &profile, &rates, &[])?;
            picture.write(|to| to.write_all(svg.as_bytes()))?;
        }

        let (name, blocks, threads) = (&job.name, pass.geometry.blocks(), pass.geometry.threads());
        let half = |seconds: f64, limit| {
            format!(
                "{:.2} us, {} elements/s, limited by {limit}",
                1e6 * seconds,
                numbers::rate(profile.elements as f64 / seconds)
            )
        };
        let text = format!(
            "{name}, launch {} of {}: {blocks} x {threads} threads, {} elements\n\n{}\n\
             A prediction for one launch, from {}:\ncompute-only    {}\ndata-only       {}\nbottleneck      {}\n",
            self.launch,
            job.launches.len(),
            profile.elements,
            counts_text(&profile, &resources),
            rates.origin(),
            half(prediction.compute_seconds, prediction.compute_limit),
            half(prediction.data_seconds, prediction.data_limit),
            prediction.bottleneck()
        );
        let mut json = counts_json(&profile, &resources);
        (json["kernel"], json["rates"], json["prediction"]) =
            (json!(name), json!(rates.origin()), prediction_json(&prediction, 1));
        options.report(&output, &text, &json)
    }
}

/// `gptx rates`: measures a GPU's, or shows those that stand in for the emulated card's.
pub fn rates(backend: &backend::Options, options: &output::Options) -> Result<()> {
    let output = options.open()?;
    let rates = match backend.one_gpu("`gptx rates`")? {
        Some(gpu) => crate::lab::bench::card::measure(&*gpu, 1.0)?,
        None => Rates::of(backend.emu_profile),
    };
    let Rates { slots_per_second, logic, multiply, wide, dependent, wavefront, launch_seconds, .. } = rates;
    let mut text =
        format!("These are {}.\nslots of one scheduler   {}/s\n", rates.origin(), numbers::rate(slots_per_second));
    let costs = [
        ("logic", logic),
        ("multiply-add", multiply),
        ("wide multiply-add", wide),
        ("dependent instruction", dependent),
    ];
    text.extend(
        costs
            .into_iter()
            .chain([("shared-memory wavefront", wavefront)])
            .map(|(name, slots)| format!("{name:<25}{slots:.2} slots\n")),
    );
    text.extend(
        rates.fetch.iter().map(|(bytes, slots)| {
            format!("{:<25}{slots:.2} slots\n", format!("any, in {} KB of code", bytes / 1024.0))
        }),
    );
    text += &format!("launch                   {:.2} us\n", 1e6 * launch_seconds);
    let bandwidth = |(bytes, rate): &(f64, f64)| {
        format!("{:<25}{:.0} GB/s\n", format!("passes over {:.0} MiB", bytes / 1048576.0), rate / 1e9)
    };
    text.extend(rates.bandwidth.iter().map(bandwidth));
    options.report(&output, &text, &json!(rates))
}
