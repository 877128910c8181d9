//! `gptx compare`: checks a changed kernel, and shows its counts and times beside the original's. With
//! several variants, it hands them to `sweep`.

use super::profile::{RatesOption, counts_json, prediction_json};
use super::subject::{self, warn_of_idle_replacements};
use super::sweep::{self, Sweep, Typed};
use super::table::{Cell, Table};
use super::{backend, diff, output, prove, reference, run};
use crate::device::{Backend, Modules};
use crate::error::{Error, Result};
use crate::lab::compare::{CONTRACT_CASES, Change, Checks, Estimate, Pair, ROUNDS, Race, SAMPLE_BLOCKS};
use serde_json::{Value, json};
use std::path::PathBuf;

const SWEEPS: &str = "\
In a sweep, -D takes a list, and every combination is a variant. Other options may use the macros, between braces:
  gptx compare k.cu -D THREADS=64,128 -D PAD=0,1 --block {THREADS} --grid {4096/THREADS} --arg ...";

/// Check a changed kernel and time it against the original, or check and rank any number of variants
#[derive(clap::Args)]
#[command(after_help = SWEEPS)]
pub struct Arguments {
    /// With --ptx: the built-in kernel's compute-only variant with the same edit, so that it is timed too
    #[arg(long, value_name = "EDITED.ptx", requires = "ptx")]
    compute_only_ptx: Option<PathBuf>,
    /// For one change to a job: the launch whose counts are shown [default: 1]
    #[arg(long, value_name = "N")]
    launch: Option<usize>,
    /// A further variant: another KERNEL, options or --replace that differ from the command's, or both; may be repeated
    #[arg(long = "variant", value_name = "'[KERNEL] [OPTIONS]'", allow_hyphen_values = true)]
    variants: Vec<String>,
    #[command(flatten)]
    card: RatesOption,
    #[command(flatten)]
    reference: reference::Options,
    #[command(flatten)]
    typed: Typed,
}

/// A table row with one figure for both versions, each shown with `digits` decimal places.
fn row(name: &str, [original, changed]: [f64; 2], digits: usize, ratio: f64) -> Vec<Cell> {
    vec![
        Cell::text("", name),
        Cell::number("original", format!("{original:.digits$}")),
        Cell::number("changed", format!("{changed:.digits$}")),
        Cell::number("ratio", if ratio.is_finite() { format!("{ratio:.3}") } else { "-".to_owned() }),
    ]
}

/// The report so far, in both forms.
struct Report {
    text: String,
    json: Value,
}

impl Report {
    fn of_checks(
        name: &str,
        Checks { stages, contracts, sanitizer, is_sampled }: &Checks,
        backend: &backend::Options,
    ) -> Self {
        let mut text = String::new();
        let mut json = json!({"kernel": name, "correct": false, "measured": null});
        if let Some(stages) = stages {
            (text, json["stages"]) = diff::describe(name, stages);
            if stages.verdict(name).is_ok() {
                text = format!("checked: {} stages agree with the blueprint\n", stages.agreed.len());
            }
        }
        for proof in contracts {
            text += &format!("checked: {} keeps its contract in {CONTRACT_CASES} hard cases\n", proof.name);
            text += &prove::outcome_text(proof, backend);
        }
        json["proofs"] = contracts.iter().map(|proof| prove::outcome_json(proof, backend)).collect();
        if let Some(report) = sanitizer {
            text += &run::list_findings(report, &mut json);
        }
        if *is_sampled {
            text += &format!(
                "The sanitizer saw a sample of about {SAMPLE_BLOCKS} blocks; --backend emu checks them all.\n"
            );
        }
        json["sampled"] = json!(is_sampled);
        Self { text, json }
    }

    fn add_estimates(&mut self, versions: &[Estimate; 2], rates_origin: String) {
        let both = |figure: fn(&Estimate) -> f64| versions.each_ref().map(figure);
        let mut figures = vec![
            ("PTX instructions per element", both(|version| version.profile.all.ptx), 2),
            ("machine instructions, estimated", both(|version| version.profile.all.machine), 2),
        ];
        if let [Ok(original), Ok(changed)] = versions.each_ref().map(|version| &version.resources) {
            figures.push(("registers", [original, changed].map(|ptxas| ptxas.registers as f64), 0));
            figures.push(("bytes spilled", [original, changed].map(|ptxas| ptxas.spill_store_bytes as f64), 0));
        } else {
            figures.push(("live PTX registers (no ptxas)", both(|version| version.profile.live_registers as f64), 0));
        }
        figures.extend([
            ("bank conflicts", both(|version| version.profile.total.conflicts as f64), 0),
            ("predicted full time, us", both(|version| 1e6 * version.prediction.seconds()), 2),
            ("predicted compute-only time, us", both(|version| 1e6 * version.prediction.compute_seconds), 2),
        ]);
        let rows = figures.into_iter().map(|(name, pair, digits)| row(name, pair, digits, pair[1] / pair[0]));
        self.text += &format!("\n{}", Table::from_iter(rows).text());
        let bottleneck = versions[1].prediction.bottleneck();
        self.text += &format!("The prediction uses {rates_origin}. The changed kernel's bottleneck is {bottleneck}.\n");
        for (name, version) in ["original", "changed"].into_iter().zip(versions) {
            self.json[name] = counts_json(&version.profile, &version.resources);
            self.json[name]["prediction"] = prediction_json(&version.prediction, 1);
        }
    }

    /// Adds the measured times of one mode to the JSON, and returns their table row.
    fn add_race(&mut self, mode: &str, race: Race) -> Vec<Cell> {
        self.json["measured"][mode] = json!(race);
        let Race { seconds, ratio, interval: [low, high], verdict, .. } = race;
        let mut cells = row(&format!("measured {mode} time, us"), seconds.map(|seconds| 1e6 * seconds), 2, ratio);
        cells.push(Cell::text("verdict (95% interval)", format!("{verdict} ({low:.3} to {high:.3})")));
        cells
    }
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let edits = self.typed.settings.iter().filter(|setting| setting.name == "ptx").count();
        let mut variants = sweep::expand(&self.typed, &self.variants, false)?;
        if variants.is_empty() {
            return Err(Error::Input("`gptx compare` needs a KERNEL; see `gptx compare --help`".into()));
        } else if variants.len() == 1 && edits <= 1 && self.variants.is_empty() && !self.reference.is_given() {
            return self.run_pair(&variants.remove(0).subject?, backend, options);
        } else if self.compute_only_ptx.is_some() || self.launch.is_some() {
            return Err(Error::Input("--compute-only-ptx and --launch go with one change, not with a sweep".into()));
        }
        let sweep = Sweep { backend, reference: &self.reference, rates: self.card.rates(backend)? };
        sweep.run(&sweep::expand(&self.typed, &self.variants, true)?, options)
    }

    /// Compares one kernel with the version that `--replace` or `--ptx` makes of it.
    fn run_pair(
        &self,
        subject: &subject::Options,
        backend: &backend::Options,
        options: &output::Options,
    ) -> Result<()> {
        let (output, modules, rates) = (options.open()?, backend.modules()?, self.card.rates(backend)?);
        if modules.replaced().is_empty() && subject.ptx.is_none() {
            let changes = "--replace PRIMITIVE=FILE.ptx or --ptx EDITED.ptx";
            let variants = "several KERNELs, --variant or -D NAME=A,B";
            return Err(Error::Input(format!(
                "there is nothing to compare: give {changes}, or for a sweep {variants}"
            )));
        }
        let gpu = backend.one_gpu("`gptx compare`")?;
        let new_emulator = || backend.emulator_beside(gpu.as_deref());
        let emulator = new_emulator();
        let device: &dyn Backend = gpu.as_deref().unwrap_or(&emulator);
        let original = subject.original(&Modules::default(), device, |items| items.many)?;
        let change = Change::new(&original, &modules, subject.edited(&modules, device.limits())?.as_ref())?;
        let (number, launches) = (self.launch.unwrap_or(1), original.job.launches.len());
        original.job.launch(number)?;
        warn_of_idle_replacements(&modules, &change.job.name, &change.job.module);
        let edited = self.compute_only_ptx.as_ref().map(|path| subject.compiler.read(path, device.limits(), false));
        let compute_only = change.compute_only(edited.transpose()?.as_ref(), device.limits())?;

        let mut checks = Checks::default();
        let outcome = change.check(new_emulator, gpu.as_deref(), &mut checks);
        let mut report = Report::of_checks(&change.job.name, &checks, backend);
        if outcome.is_err() {
            return options.report(&output, &report.text, &report.json).and(outcome);
        }
        let has_warnings = checks.sanitizer.is_some_and(|report| !report.warnings.is_empty());
        let found = if has_warnings { "has only warnings" } else { "finds nothing" };
        report.text += &format!("checked: the sanitizer {found}, and the outputs are the original's\n");
        let estimates = change.estimate(number, &emulator, gpu.as_deref(), &rates)?;
        report.add_estimates(&estimates, rates.origin());
        if launches > 1 {
            report.text += &format!("These figures are for launch {number} of {launches}; --launch N picks another.\n");
        }
        if estimates.iter().any(|estimate| estimate.is_sampled) {
            report.text += "The counts are scaled up from a sample of the blocks.\n";
        }

        if let Some(gpu) = gpu.as_deref() {
            let mut rows = vec![report.add_race("full", Pair::new(gpu, &original.job, &change.job.module)?.race()?)];
            if let Some((job, changed)) = &compute_only {
                rows.push(report.add_race("compute-only", Pair::new(gpu, job, changed)?.race()?));
            }
            let run = if original.job.setup.launch_places.len() > 1 { "All the launches" } else { "One launch" };
            report.text += &format!("\n{run} on {}, as the median of {ROUNDS} alternating rounds:\n", gpu.name());
            report.text += &Table::from_iter(rows).text();
            if compute_only.is_none() {
                report.text += "Compute-only was not timed, because the changed kernel has no such variant.\n";
            }
        } else {
            report.text += "Nothing was timed, because that needs a GPU.\n";
        }
        report.json["correct"] = true.into();
        options.report(&output, &report.text, &report.json)
    }
}
