//! `gptx run`: runs a kernel once, on a GPU or the emulator, and with `--check` under the sanitizer.

use super::subject::{self, Subject};
use super::{backend, output};
use crate::device::Backend;
use crate::error::{Error, Result};
use crate::lab::catalog::Runner;
use crate::lab::sanitize::{self, Finding, MAX_FINDINGS, Site};
use crate::ptx::ast::Place;
use serde_json::{Value, json};

/// Run a built-in kernel, or a PTX file of your own
#[derive(clap::Args)]
pub struct Arguments {
    /// Run on the emulator, and look for races, undefined values, bad addresses, divergent barriers and deadlocks
    #[arg(long)]
    check: bool,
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
pub fn findings_json(findings: &[Finding]) -> Value {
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

/// The sentence that sums up a run. It is an error if a built-in kernel's output differs from the reference.
fn outcome(Subject { job, built_in, .. }: &Subject, outputs: &[Vec<u8>]) -> Result<String> {
    let (name, Some((kernel, input))) = (&job.name, built_in) else { return Ok(format!("{} ran", job.name)) };
    Ok(match sanitize::compare_with_reference(&**kernel, input, outputs)? {
        Some(count) => format!("{name} ran, and its {count} outputs match the reference"),
        None => format!("{name} ran; this variant has no reference output, but `tester --mode` checks it"),
    })
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, files, modules) = (options.open()?, self.subject.outputs()?, backend.modules()?);
        let gpu = if self.check {
            backend.only_emulator("--check").map(|()| None)?
        } else {
            backend.one_gpu("`gptx run`")?
        };
        let emulator = backend.emulator_for_tools();
        let device: &dyn Backend = gpu.as_deref().unwrap_or(&emulator);
        let subject = self.subject.load(&modules, device, |items| items.few)?;

        let (report, outputs): (_, Vec<_>) = if self.check {
            let runner = Runner::new(&subject.job, &emulator)?;
            (sanitize::check_job(&runner)?, runner.outputs().collect::<Result<_>>()?)
        } else {
            let runner = Runner::new(&subject.job, device)?;
            let clock = if device.is_emulated() { "emulator" } else { "GPU" };
            note!("time: {:.3} ms of {clock} time, for one cold launch", 1e3 * runner.run()?);
            (sanitize::Report { findings: Vec::new(), completed: true }, runner.outputs().collect::<Result<_>>()?)
        };
        if report.completed {
            files.iter().zip(&outputs).try_for_each(|(file, bytes)| file.write(|to| to.write_all(bytes)))?;
        }
        let findings = &report.findings;
        let outcome = match findings.len() {
            0 if self.check => outcome(&subject, &outputs)? + "; the sanitizer found nothing",
            0 => outcome(&subject, &outputs)?,
            1 => "the sanitizer has 1 finding".to_owned(),
            count @ ..MAX_FINDINGS => format!("the sanitizer has {count} findings"),
            count => format!("the sanitizer has {count} findings, which is the most that it keeps"),
        };
        let backend = if device.is_emulated() { "emu" } else { "cuda" };
        let mut json =
            json!({"backend": backend, "device": device.name(), "kernel": self.subject.kernel, "outcome": outcome});
        if self.check {
            json["findings"] = findings_json(findings);
        }
        if findings.is_empty() {
            return options.report(&output, &format!("On {}: {outcome}\n", device.name()), &json);
        }
        options.report(&output, &findings.iter().map(|finding| format!("{finding}\n")).collect::<String>(), &json)?;
        Err(Error::Check(outcome))
    }
}
