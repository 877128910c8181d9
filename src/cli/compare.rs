//! `gptx compare`.

use super::backend::{self, read_text};
use super::profile::{RatesOption, counts_json, prediction_json};
use super::subject::{self, Subject, warn_of_idle_replacements};
use super::{diff, output, run};
use crate::device::Modules;
use crate::device::{Backend, Limits};
use crate::error::{Error, Result};
use crate::lab::catalog::{self, Job, Runner};
use crate::lab::compare::{Pair, ROUNDS, Race};
use crate::lab::diff::Probe;
use crate::lab::profile::{self, Prediction, Profile, Resources};
use crate::lab::selftest;
use crate::ptx::Source;
use serde_json::{Value, json};
use std::path::PathBuf;

/// The hard cases that a replaced primitive is tried on.
const CASES: usize = 20_000;

/// Check a kernel that --replace or --ptx has changed, and time it against the original
#[derive(clap::Args)]
pub struct Arguments {
    /// With --ptx: the same edit of the built-in kernel's compute-only variant
    #[arg(long, value_name = "EDITED.ptx", requires = "ptx")]
    compute_only_ptx: Option<PathBuf>,
    #[command(flatten)]
    card: RatesOption,
    #[command(flatten)]
    subject: subject::Options,
}

/// What is known of one version without a GPU.
struct Counted {
    profile: Profile,
    resources: Result<Resources, String>,
    prediction: Prediction,
}

/// The report so far.
#[derive(Default)]
struct Report {
    text: String,
    json: Value,
}

impl Report {
    fn row(&mut self, name: &str, [before, after]: [f64; 2], digits: usize) {
        let ratio = if before > 0.0 { format!("{:.3}", after / before) } else { "-".to_owned() };
        self.text += &format!("{name:<42}{before:>10.digits$}{after:>10.digits$}{ratio:>8}\n");
    }

    fn counts(&mut self, versions: &[Counted; 2], origin: String) {
        let both = |figure: fn(&Counted) -> f64| versions.each_ref().map(figure);
        self.text += &format!("\n{:<42}{:>10}{:>10}{:>8}\n", "", "original", "changed", "ratio");
        self.row("PTX instructions for each element", both(|own| own.profile.all.ptx), 2);
        self.row("machine instructions, estimated", both(|own| own.profile.all.machine), 2);
        match versions.each_ref().map(|own| own.resources.as_ref()) {
            [Ok(before), Ok(after)] => {
                self.row("registers", [before, after].map(|own| own.registers as f64), 0);
                self.row("bytes spilled", [before, after].map(|own| own.spill_store_bytes as f64), 0);
            }
            _ => self.row("registers alive in the PTX (no ptxas)", both(|own| own.profile.live_registers as f64), 0),
        }
        self.row("bank conflicts", both(|own| own.profile.total.conflicts as f64), 0);
        self.row("predicted full time, us", both(|own| 1e6 * own.prediction.seconds()), 2);
        self.row("predicted compute-only time, us", both(|own| 1e6 * own.prediction.compute_seconds), 2);
        self.text +=
            &format!("The prediction is from {origin}; its bottleneck is {}.\n", versions[1].prediction.bottleneck());
        for (name, own) in ["original", "changed"].into_iter().zip(versions) {
            self.json[name] = counts_json(&own.profile, &own.resources);
            self.json[name]["prediction"] = prediction_json(&own.prediction, 1);
        }
    }

    fn race(&mut self, mode: &str, race: &Race) {
        let (Race { seconds, ratio, interval: [low, high], launches_in_a_run }, verdict) = (race, race.verdict());
        let [before, after] = seconds.map(|seconds| 1e6 * seconds);
        let name = format!("measured {mode} time, us");
        self.text += &format!("{name:<42}{before:>10.2}{after:>10.2}{ratio:>8.3}  {verdict} ({low:.3} to {high:.3})\n");
        self.json["measured"][mode] = json!({
            "seconds": seconds, "ratio": ratio, "interval": [low, high], "verdict": verdict, "launches_in_a_run": launches_in_a_run,
        });
    }
}

impl Arguments {
    /// Everything that the emulator can say against the changed kernel.
    fn check(
        &self,
        report: &mut Report,
        backend: &backend::Options,
        modules: &Modules,
        subject: &Subject,
        changed: &Source,
    ) -> Result<()> {
        let emulator = backend.emulator_for_tools();
        let mut job = Job { module: changed.clone(), ..subject.job.clone() };
        if let Some((kernel, input)) = &subject.built_in {
            let few = &input[..input.len().min(kernel.items().few * kernel.items().words)];
            job = kernel.job(changed.clone(), emulator.limits(), few);
            if let Some(blueprint) = kernel.blueprint(few) {
                let stages =
                    crate::lab::diff::compare(Probe::Registers(backend.emulator_for_tools()), &job, &blueprint, false)?;
                let (text, json) = diff::describe(&job.name, &stages);
                report.json["stages"] = json;
                stages.verdict(&job.name).inspect_err(|_| report.text += &text)?;
                report.text += &format!("checked: {} stages agree with the blueprint\n", stages.agreed.len());
            }
        }
        for contract in
            selftest::contracts().iter().filter(|contract| modules.replaced().iter().any(|name| name == contract.name))
        {
            if let Some(found) = contract.test(&emulator, modules, contract.cases(1, CASES))? {
                return Err(Error::Check(format!(
                    "`{}` fails for the operands {:?}: {}",
                    contract.name, found.operands, found.reason
                )));
            }
            report.text += &format!("checked: {} keeps its contract in {CASES} hard cases\n", contract.name);
        }
        let findings = crate::lab::sanitize::check_job(&Runner::new(&job, &emulator)?)?.findings;
        report.json["findings"] = run::findings_json(&findings);
        if !findings.is_empty() {
            report.text.extend(findings.iter().map(|finding| format!("{finding}\n")));
            return Err(Error::Check(format!("the sanitizer has findings in the changed {}", job.name)));
        }
        Pair::new(&emulator, &subject.job, changed)?.require_same(1)?;
        report.text += "checked: the sanitizer finds nothing, and the outputs are the original's\n";
        Ok(())
    }

    /// The compute-only variant's launch and its changed text, if there are such.
    fn compute_only(&self, modules: &Modules, subject: &Subject, limits: &Limits) -> Result<Option<(Job, Source)>> {
        let Some((kernel, input)) =
            subject.built_in.as_ref().and_then(|(own, input)| Some((own.compute_only()?, input)))
        else {
            return match self.compute_only_ptx {
                Some(_) => Err(Error::Input(format!("{} has no compute-only variant", subject.job.name))),
                None => Ok(None),
            };
        };
        let changed = match (&self.compute_only_ptx, &self.subject.ptx) {
            (Some(path), _) => modules.link(&read_text(path)?)?,
            (None, Some(path)) if kernel.module_name() != kernel.name() => modules.link(&read_text(path)?)?,
            (None, Some(_)) => return Ok(None),
            (None, None) => modules.get(&kernel.module_name())?,
        };
        Ok(Some((kernel.job(Modules::default().get(&kernel.module_name())?, limits, input), changed)))
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules, rates, shipped) =
            (options.open()?, backend.modules()?, self.card.rates(backend)?, Modules::default());
        if modules.replaced().is_empty() && self.subject.ptx.is_none() {
            return Err(Error::Input(
                "there is nothing to compare: give --replace PRIMITIVE=FILE.ptx or --ptx EDITED.ptx".into(),
            ));
        }
        let (gpu, emulator) = (backend.one_gpu("`gptx compare`")?, backend.emulator_for_tools());
        let device: &dyn Backend = gpu.as_deref().unwrap_or(&emulator);
        let subject = self.subject.original(&shipped, device, |items| items.many)?;
        let changed = match (&self.subject.ptx, &subject.source) {
            (Some(path), _) => modules.link(&read_text(path)?)?,
            (None, Some(source)) => modules.link(source)?,
            (None, None) => modules.get(&catalog::find(&subject.job.name)?.module_name())?,
        };
        warn_of_idle_replacements(&modules, &subject.job.name, &changed);
        let compute_only = self.compute_only(&modules, &subject, device.limits())?;

        let mut report = Report {
            json: json!({"kernel": subject.job.name, "correct": false, "measured": null}),
            ..Report::default()
        };
        if let Err(error) = self.check(&mut report, backend, &modules, &subject, &changed) {
            return options.report(&output, &report.text, &report.json).and(Err(error));
        }
        let count = |modules: &Modules, job: &Job| {
            let profile = profile::profile(backend.emulator_for_tools(), modules, job, 1, job.elements())?;
            let resources = profile::resources(&job.module, &job.launches[0], device.limits(), profile.shared_bytes);
            Ok::<_, Error>(Counted { resources, prediction: profile.predict(&rates, 1.0), profile })
        };
        let edited = Job { module: changed.clone(), ..subject.job.clone() };
        report.counts(&[count(&shipped, &subject.job)?, count(&modules, &edited)?], rates.origin());

        if let Some(gpu) = gpu.as_deref() {
            report.text += &format!(
                "\nOn {}, for one launch: the medians of {ROUNDS} rounds in turn, and the ratio's 95% interval.\n",
                gpu.name()
            );
            report.race("full", &Pair::new(gpu, &subject.job, &changed)?.race()?);
            match &compute_only {
                Some((job, changed)) => report.race("compute-only", &Pair::new(gpu, job, changed)?.race()?),
                None => {
                    report.text += "Compute-only was not timed, as there is no such variant of the changed kernel.\n"
                }
            }
        } else {
            report.text += "Nothing was timed: that takes a GPU.\n";
        }
        report.json["correct"] = true.into();
        options.report(&output, &report.text, &report.json)
    }
}
