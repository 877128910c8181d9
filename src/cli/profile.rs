//! `gptx profile`, which counts a kernel's work and predicts its time, and `gptx rates`, which measures a card.

use super::backend::{self, read_text};
use super::output::{self, Output};
use super::table::{Cell, Table};
use super::{numbers, roofline, subject};
use crate::device::Backend;
use crate::emu::spelling::spelled;
use crate::error::{Error, Result};
use crate::lab::profile::count::{SECTOR_BYTES, Tally};
use crate::lab::profile::{self, Prediction, Profile, Rates, Resources, Share};
use serde_json::{Value, json};
use std::path::PathBuf;

/// The option that selects the card for a prediction.
#[derive(clap::Args)]
#[group(skip)]
pub struct RatesOption {
    /// Predict with the rates in FILE, from `gptx rates --json` [default: the rates of --emu-profile]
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
    /// Divide the per-element counts by N [default: the number of u64s in the first input]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    elements: Option<u64>,
    /// The launch to count, if there are several, as in a job or a Merkle tree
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

/// A prediction as JSON, with its times multiplied by the number of `launches`.
pub fn prediction_json(prediction: &Prediction, launches: u32) -> Value {
    let [compute, data] =
        [prediction.compute_seconds, prediction.data_seconds].map(|seconds| seconds * f64::from(launches));
    json!({
        "seconds": {"full": compute.max(data), "compute-only": compute, "data-only": data},
        "limit": if prediction.is_compute_bound() { "compute" } else { "data" },
        "bottleneck": prediction.bottleneck(),
    })
}

/// Instructions per element, with one row for each class or primitive.
fn shares_table<'a>(heading: &str, shares: impl IntoIterator<Item = &'a Share>) -> String {
    let count = |heading, count: f64| Cell::number(heading, format!("{count:.2}"));
    let cells = |row: &Share| [Cell::text(heading, &row.name), count("PTX", row.ptx), count("machine", row.machine)];
    Table::from_iter(shares.into_iter().map(cells)).text()
}

/// A table of two text columns.
fn listing(headings: [&str; 2], rows: Vec<(impl ToString, String)>) -> String {
    let row = |(name, text)| [Cell::text(headings[0], name), Cell::text(headings[1], text)];
    Table::from_iter(rows.into_iter().map(row)).text()
}

/// A profile's counts and ptxas's report as JSON.
pub fn counts_json(profile: &Profile, resources: &Result<Resources, String>) -> Value {
    let Profile { elements, all, by_class, by_primitive, total, conflicts, .. } = profile;
    let sides = |[read, written]: [u64; 2]| json!({"read": read, "written": written});
    let line = |(place, passes): &(_, u64)| json!({"place": format!("{place}"), "bank_conflicts": passes});
    let lines = Value::from_iter(conflicts.iter().map(line));
    let footprint_bytes = SECTOR_BYTES * profile.distinct_sectors[2];
    json!({
        "elements": elements,
        "instructions_per_element": {"ptx": all.ptx, "machine": all.machine},
        "by_class": by_class,
        "by_primitive": by_primitive,
        "shared": {"wavefronts": total.wavefronts, "bank_conflicts": total.conflicts, "lines": lines},
        "global": {"sectors": sides(total.sectors), "bytes": sides(total.bytes), "footprint_bytes": footprint_bytes},
        "live_registers": profile.live_registers,
        "ptxas": resources.as_ref().ok(),
    })
}

fn instructions_text(profile: &Profile) -> String {
    format!(
        "Instructions per element, after folding constants. The machine code (SASS) counts are estimates.\n\
         {}\n{}The hottest code is about {:.0} KB.\n",
        shares_table("class", profile.by_class.iter().chain([&profile.all])),
        shares_table("primitive", &profile.by_primitive),
        profile.hot_code_bytes / 1024.0
    )
}

fn resources_text(profile: &Profile, resources: &Result<Resources, String>) -> String {
    let Tally { wavefronts, conflicts, sectors, bytes, .. } = profile.total;
    let mut rows = vec![("shared memory", format!("{wavefronts} wavefronts, of which {conflicts} are bank conflicts"))];
    rows.extend(profile.conflicts.iter().take(5).map(|(place, passes)| ("", format!("{passes} at {place}"))));
    for (name, (sectors, bytes)) in ["global reads", "global writes"].into_iter().zip(sectors.into_iter().zip(bytes)) {
        let moved = (sectors * SECTOR_BYTES) as f64 / profile.elements as f64;
        rows.push((name, format!("{sectors} sectors for {bytes} requested bytes; {moved:.2} bytes moved per element")));
    }
    let live = profile.live_registers;
    match resources {
        Ok(Resources { registers, spill_store_bytes: stored, spill_load_bytes: loaded, resident_warps, occupancy }) => {
            rows.push(("registers", format!("{registers}; spills of {stored} bytes stored and {loaded} loaded")));
            rows.push(("occupancy", format!("{resident_warps} warps on a multiprocessor, {:.0}%", 100.0 * occupancy)));
        }
        Err(reason) => rows.push(("registers", format!("unknown, because {reason}; up to {live} are live in the PTX"))),
    }
    listing(["resource", "use"], rows)
}

fn prediction_text(prediction: &Prediction, elements: u64) -> String {
    let time = |seconds: f64, limit| {
        format!("{:.2} us, {} elements/s, limited by {limit}", 1e6 * seconds, numbers::rate(elements as f64 / seconds))
    };
    let rows = vec![
        ("compute-only", time(prediction.compute_seconds, prediction.compute_limit)),
        ("data-only", time(prediction.data_seconds, prediction.data_limit)),
        ("bottleneck", prediction.bottleneck()),
    ];
    listing(["", "prediction for one launch"], rows)
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules, rates) = (options.open()?, backend.modules()?, self.card.rates(backend)?);
        let picture = self.plot.as_deref().map(Output::to).transpose()?;
        backend.only_emulator("`gptx profile`")?;
        let emulator = backend.emulator_for_tools();
        let limits = *emulator.limits();
        let job = self.subject.load(&modules, &emulator, |items| items.many)?.job;
        let profile = profile::profile(emulator, &modules, &job, self.launch, self.elements.unwrap_or(job.elements()))?;
        let launch = job.launch(self.launch)?;
        let resources = profile::resources(&job.module, launch, &limits, profile.shared_bytes);
        let prediction = profile.predict(&rates, 1.0);
        if let Some(picture) = picture {
            let svg = roofline::draw(&job.name, &profile, &rates, &[])?;
            picture.write(|to| to.write_all(svg.as_bytes()))?;
        }

        let (name, blocks, threads) = (&job.name, launch.geometry.blocks(), launch.geometry.threads());
        let (number, launches, elements) = (self.launch, job.launches.len(), profile.elements);
        let entry = spelled(&launch.entry);
        let which = if job.setup.launch_places.len() > 1 { format!(" ({entry})") } else { String::new() };
        let sections = [
            format!(
                "{name}, launch {number} of {launches}{which}: {blocks} x {threads} threads, {elements} elements\n"
            ),
            instructions_text(&profile),
            resources_text(&profile, &resources),
            prediction_text(&prediction, elements) + &format!("The prediction uses {}.\n", rates.origin()),
        ];
        let mut json = counts_json(&profile, &resources);
        json["kernel"] = json!(name);
        json["entry"] = json!(entry);
        json["rates"] = json!(rates.origin());
        json["prediction"] = prediction_json(&prediction, 1);
        options.report(&output, &sections.join("\n"), &json)
    }
}

/// `gptx rates`: measures a GPU's rates, or shows the built-in rates of the emulated card.
pub fn rates(backend: &backend::Options, options: &output::Options) -> Result<()> {
    let output = options.open()?;
    let rates = match backend.one_gpu("`gptx rates`")? {
        Some(gpu) => crate::lab::bench::card::measure(&*gpu, 1.0)?,
        None => Rates::of(backend.emu_profile),
    };
    let slots = |name: &str, slots: f64| (name.to_owned(), format!("{slots:.2} slots"));
    let mut rows = vec![
        ("issue slots of one scheduler".to_owned(), format!("{}/s", numbers::rate(rates.slots_per_second))),
        slots("logic", rates.logic),
        slots("multiply-add", rates.multiply),
        slots("wide multiply-add", rates.wide),
        slots("dependent instruction", rates.dependent),
        slots("shared-memory wavefront", rates.wavefront),
    ];
    for &(bytes, cost) in &rates.fetch {
        rows.push(slots(&format!("instruction in a {} KB loop", bytes / 1024.0), cost));
    }
    rows.push(("kernel launch".to_owned(), format!("{:.2} us", 1e6 * rates.launch_seconds)));
    for (bytes, rate) in &rates.bandwidth {
        rows.push((format!("passes over {:.0} MiB", bytes / 1048576.0), format!("{:.0} GB/s", rate / 1e9)));
    }
    let text = format!("These are {}.\n{}", rates.origin(), listing(["quantity", "value"], rows));
    options.report(&output, &text, &json!(rates))
}
