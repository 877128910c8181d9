//! `gptx run`: runs a kernel once, on a GPU or the emulator, and with `--check` under the sanitizer.

use super::output::Output;
use super::subject::{self, Subject};
use super::{backend, output};
use crate::device::Backend;
use crate::emu::Options;
use crate::error::{Error, Result};
use crate::lab::catalog::{Job, Runner};
use crate::lab::sanitize::{self, Finding, Kind, MAX_FINDINGS, Report, Site};
use crate::ptx::ast::Place;
use serde_json::{Value, json};
use std::io::Write;
use std::sync::PoisonError;

/// Run a built-in kernel, a PTX or CUDA C file of your own, or a job of several launches
#[derive(clap::Args)]
pub struct Arguments {
    /// Run on the emulator, and look for races, undefined values, bad addresses, divergent barriers and deadlocks
    #[arg(long)]
    check: bool,
    /// With --check, make a warning status 1 too
    #[arg(long, requires = "check")]
    strict: bool,
    #[command(flatten)]
    subject: subject::Options,
}

/// A statement's position as JSON: its line in the kernel's source, in the inlined primitive and in the linked PTX.
pub fn place_json(place: &Place) -> Value {
    let inlined =
        place.inlined.as_ref().map(|(name, at)| json!({"function": **name, "file": *at.file, "line": at.line}));
    json!({
        "file": *place.origin.file,
        "line": place.origin.line,
        "inlined": inlined,
        "linked_line": place.line,
        "place": place.to_string(),
    })
}

/// Sanitizer findings as a JSON list.
fn findings_json(findings: &[Finding]) -> Value {
    let site = |Site { thread, does, place }: &Site| {
        let mut site = place.as_ref().map_or(json!({}), place_json);
        (site["block"], site["thread"], site["does"]) = (json!(thread.block), json!(thread.index), json!(does));
        site
    };
    let finding = |Finding { kind, message, sites, count }: &Finding| {
        let sites = Value::from_iter(sites.iter().map(site));
        json!({"kind": kind.name(), "message": message, "count": count, "sites": sites})
    };
    findings.iter().map(finding).collect()
}

/// Adds the sanitizer's findings and warnings to `json`, and returns them as text.
pub fn list_findings(Report { findings, warnings, .. }: &Report, json: &mut Value) -> String {
    (json["findings"], json["warnings"]) = (findings_json(findings), findings_json(warnings));
    findings.iter().chain(warnings).map(|finding| format!("{finding}\n")).collect()
}

/// A warning for each table that the job reads and that nothing fills.
fn unfilled_warnings(job: &Job) -> impl Iterator<Item = Finding> {
    let warning = |message| Finding { kind: Kind::Unfilled, message, sites: Vec::new(), count: 1 };
    job.setup.unfilled.iter().map(ToString::to_string).map(warning)
}

/// The sentence that sums up a run. It is an error if a built-in kernel's output differs from the reference.
fn outcome(Subject { job, built_in, .. }: &Subject, outputs: &[Vec<u8>]) -> Result<String> {
    let (name, Some((kernel, input))) = (&job.name, built_in) else { return Ok(format!("{} ran", job.name)) };
    Ok(match sanitize::compare_with_reference(&**kernel, input, outputs)? {
        Some(count) => format!("{name} ran, and its {count} outputs match the reference"),
        None => format!("{name} ran; this variant has no reference output, but `tester --mode` checks it"),
    })
}

/// A number of findings or warnings in words, such as "2 findings".
fn counted(found: &[Finding], noun: &str) -> String {
    match found.len() {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        count @ ..MAX_FINDINGS => format!("{count} {noun}s"),
        count => format!("{count} {noun}s, which is the most that it keeps"),
    }
}

/// What the sanitizer has to say, as a clause.
fn summary(Report { findings, warnings, completed }: &Report) -> String {
    if findings.is_empty() && warnings.is_empty() {
        return "the sanitizer found nothing".to_owned();
    }
    let warnings = if warnings.is_empty() { String::new() } else { format!(" and {}", counted(warnings, "warning")) };
    let stop = if *completed { "" } else { "; the kernel did not run to its end, so the rest is unchecked" };
    format!("the sanitizer has {}{warnings}{stop}", counted(findings, "finding"))
}

/// Calls `run`, and shows what its kernels write with `printf`, even after a fault. That goes to standard output, as in
/// a CUDA program, unless that is to be `json`.
fn printing<T>(device: &dyn Backend, json: bool, run: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(counters) = device.counters() else {
        // A GPU's driver prints by itself.
        return if json { output::to_standard_error(run) } else { run() };
    };
    let outcome = run();
    let text = std::mem::take(&mut *counters.printed.lock().unwrap_or_else(PoisonError::into_inner));
    if json {
        _ = std::io::stderr().write_all(&text);
    } else {
        Output::Standard.write(|to| to.write_all(&text))?;
    }
    outcome
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, files, modules) = (options.open()?, self.subject.outputs()?, backend.modules()?);
        let gpu = if self.check {
            backend.only_emulator("--check").map(|()| None)?
        } else {
            backend.one_gpu("`gptx run`")?
        };
        let emulator =
            backend.emulator_for_tools().with_options(if self.check { Options::CHECKED } else { Options::FAST });
        let device: &dyn Backend = gpu.as_deref().unwrap_or(&emulator);
        let subject = self.subject.load_unreported(&modules, device, |items| items.few)?;

        let (report, outputs): (_, Vec<_>) = if self.check {
            let runner = Runner::new(&subject.job, &emulator)?;
            let mut report = printing(device, options.json, || sanitize::check_job(&runner))?;
            report.warnings.splice(..0, unfilled_warnings(&subject.job));
            let outputs = runner.outputs().take_while(|_| report.completed).collect::<Result<_>>()?;
            (report, outputs)
        } else {
            subject::warn_of_unfilled_tables(&subject.job);
            let runner = Runner::new(&subject.job, device)?;
            let clock = if device.is_emulated() { "emulator" } else { "GPU" };
            let launches = match subject.job.setup.launch_places.len() {
                0 | 1 => "one cold launch".to_owned(),
                count => format!("{count} cold launches"),
            };
            let seconds = printing(device, options.json, || runner.run())?;
            note!("time: {:.3} ms of {clock} time, for {launches}", 1e3 * seconds);
            let report = Report { findings: Vec::new(), warnings: Vec::new(), completed: true };
            (report, runner.outputs().collect::<Result<_>>()?)
        };
        files.iter().zip(&outputs).try_for_each(|(file, bytes)| file.write(|to| to.write_all(bytes)))?;
        let Report { findings, warnings, .. } = &report;
        let outcome = match (self.check, findings.is_empty()) {
            (false, _) => outcome(&subject, &outputs)?,
            (true, true) => format!("{}; {}", outcome(&subject, &outputs)?, summary(&report)),
            (true, false) => summary(&report),
        };
        let backend = if device.is_emulated() { "emu" } else { "cuda" };
        let mut json =
            json!({"backend": backend, "device": device.name(), "kernel": self.subject.kernel, "outcome": outcome});
        let listed = if self.check { list_findings(&report, &mut json) } else { String::new() };
        if findings.is_empty() && (warnings.is_empty() || !self.strict) {
            return options.report(&output, &format!("{listed}On {}: {outcome}\n", device.name()), &json);
        }
        options.report(&output, &listed, &json)?;
        Err(Error::Check(outcome))
    }
}
