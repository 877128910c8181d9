//! `gptx diff`.

use super::backend::{self, BackendName};
use super::elements::{self, Format};
use super::run::place_json;
use super::subject::{self, Subject};
use super::{numbers, output};
use crate::device::{Backend, available_host_memory, reserve_host_memory};
use crate::error::{Error, Result};
use crate::field::{Blueprint, Value};
use crate::lab::catalog::{self, BuiltIn, Job, Role, words};
use crate::lab::diff::{self, Difference, Mismatch, Probe, Report, STORE};
use crate::ops::ntt::reference::Ntt;
use crate::ptx::ast::MarkKind;
use serde_json::json;
use std::path::Path;

/// The host memory that a diff takes for each element of its input, with a dozen stages.
pub const BYTES_FOR_AN_ELEMENT: u64 = 2000;

/// Compare every stage of a kernel with its blueprint, and show the first difference
#[derive(clap::Args)]
pub struct Arguments {
    /// Require the same limbs, not just the same field elements
    #[arg(long, conflicts_with = "expect")]
    exact: bool,
    /// Compare a file's first output with the `ntt` of its first input, or it and its stages with a built-in kernel's
    #[arg(long, value_name = "ntt|KERNEL")]
    reference: Option<String>,
    /// For `--reference ntt`: transforms of 2^K points [default: one of the whole input]
    #[arg(long, value_name = "K", value_parser = numbers::count(32), requires = "reference")]
    log_n: Option<u32>,
    /// For `--reference ntt`: winterfell, plonky3, tester, or the root itself [default: winterfell]
    #[arg(long, value_parser = numbers::root, requires = "reference")]
    root: Option<crate::Root>,
    /// Compare a stage with the elements of a file; `store` is the first output; may be repeated
    #[arg(long, value_name = "STAGE=FILE")]
    expect: Vec<String>,
    /// The format of those files [default: as the extension says, or else dec]
    #[arg(long, value_enum, ignore_case = true, requires = "expect")]
    format: Option<Format>,
    #[command(flatten)]
    subject: subject::Options,
}

fn difference_json(Difference { stage, mismatch }: &Difference) -> serde_json::Value {
    let value = |value: &Value| json!({"element": format!("{:016X}", value.residue()), "limbs": value.limbs()});
    let mut json = json!({});
    match mismatch {
        Mismatch::Count { actual, expected } => json["values"] = json!({"ptx": actual, "blueprint": expected}),
        Mismatch::Value { position, actual, expected, site } => {
            if let Some(site) = site {
                json = place_json(&site.place);
                (json["block"], json["thread"], json["element"]) =
                    (json!(site.thread.block), json!(site.thread.index), json!(site.element));
            }
            (json["position"], json["ptx"], json["blueprint"]) = (json!(position), value(actual), value(expected));
        }
    }
    json["stage"] = json!(stage);
    json
}

/// A report as text and as JSON.
pub fn describe(name: &str, Report { agreed, difference, broken_mark }: &Report) -> (String, serde_json::Value) {
    let mut text: String =
        agreed.iter().map(|(stage, values)| format!("{stage:<13} {values} values agree\n")).collect();
    text.extend(difference.iter().map(|difference| format!("{difference}\n")));
    text.extend(broken_mark.iter().map(|mark| format!("a mark does not hold: {mark}\n")));
    let (names, difference): (Vec<_>, _) =
        (agreed.iter().map(|(stage, _)| stage).collect(), difference.as_ref().map(difference_json));
    (text, json!({"kernel": name, "agreed": names, "difference": difference, "broken_mark": broken_mark}))
}

pub fn blueprint_of(kernel: &dyn BuiltIn, input: &[u64]) -> Result<Blueprint> {
    reserve_host_memory(BYTES_FOR_AN_ELEMENT * input.len() as u64)?;
    kernel.blueprint(input).ok_or_else(|| Error::Input(format!("{} has no stages", kernel.name())))
}

/// The words of a launch's first input, which are whole items of so many.
fn input_of(job: &Job, points: Option<usize>) -> Result<Vec<u64>> {
    let index =
        job.first(Role::is_input).ok_or_else(|| Error::Input("--reference needs an `in` or `inout` buffer".into()))?;
    let bytes = job.buffers[index].bytes.len();
    let points = points.unwrap_or((bytes / 8).next_power_of_two().max(2));
    if bytes == 0 || !bytes.is_multiple_of(8 * points) {
        return Err(Error::Input(format!(
            "the input has {bytes} bytes, which are not whole transforms of {points} u64s"
        )));
    }
    Ok(words(&job.buffers[index].bytes))
}

impl Arguments {
    fn ntt(&self, job: &Job) -> Result<Blueprint> {
        let mut data = input_of(job, self.log_n.map(|log_n| 1 << log_n))?;
        let log_n = self.log_n.unwrap_or(data.len().ilog2());
        let ntt = Ntt::new(1 << log_n, self.root.unwrap_or_default().of_order(log_n)?);
        data.chunks_mut(1 << log_n).for_each(|transform| ntt.apply(transform));
        Ok(Blueprint { stages: Vec::new(), output: Some(data) })
    }

    /// Puts the stages of `--expect` in the place of any that a blueprint has of the same names.
    fn add_expected(&self, blueprint: &mut Blueprint, declared: &[MarkKind]) -> Result<()> {
        let labels: Vec<_> = declared.iter().filter_map(MarkKind::label).collect();
        for expectation in &self.expect {
            let (name, file) = expectation
                .split_once('=')
                .filter(|(name, _)| *name == STORE || declared.iter().any(|own| own.names(name).is_some()))
                .ok_or_else(|| {
                    Error::Input(format!(
                        "--expect takes STAGE=FILE, not {expectation:?}; the stages are {labels:?} and \"{STORE}\""
                    ))
                })?;
            let (path, most) = (Path::new(file), (available_host_memory() / 256) as usize);
            let values = elements::read(path, self.format.or(Format::of(path)).unwrap_or(Format::Dec), most)?;
            reserve_host_memory(128 * values.len() as u64)?;
            if name == STORE {
                blueprint.output = Some(values);
            } else {
                blueprint.stages.retain(|stage| stage.name != name);
                blueprint.stage(name, Value::Canonical, values);
            }
        }
        if !self.expect.is_empty() {
            blueprint.stages.sort_by_key(|stage| {
                declared.iter().enumerate().find_map(|(place, own)| Some((place, own.names(&stage.name)?)))
            });
        }
        Ok(())
    }

    fn blueprint(&self, Subject { job, built_in, .. }: &Subject) -> Result<Blueprint> {
        let is_own = built_in.is_none() || !self.expect.is_empty();
        let declared = if is_own { diff::declared(job)? } else { Vec::new() };
        let mut blueprint = match (&self.reference, built_in) {
            (Some(name), _) if name.eq_ignore_ascii_case("ntt") => self.ntt(job)?,
            (Some(_), _) if self.log_n.is_some() || self.root.is_some() => {
                return Err(Error::Input("--log-n and --root go with `--reference ntt`".into()));
            }
            (Some(name), _) => {
                let kernel = catalog::find(name).map_err(|error| Error::Input(format!("{error}, and ntt")))?;
                let mut blueprint = blueprint_of(&*kernel, &input_of(job, Some(kernel.items().words))?)?;
                blueprint.stages.retain(|stage| declared.iter().any(|own| own.names(&stage.name).is_some()));
                blueprint
            }
            (None, Some((kernel, input))) => blueprint_of(&**kernel, input)?,
            (None, None) if self.expect.is_empty() => {
                return Err(Error::Input(
                    "a file of your own needs something to be compared with: --reference or --expect".into(),
                ));
            }
            (None, None) => Blueprint::default(),
        };
        self.add_expected(&mut blueprint, &declared)?;
        let unchecked: Vec<_> = declared
            .iter()
            .filter(|own| blueprint.stages.iter().all(|stage| own.names(&stage.name).is_none()))
            .filter_map(MarkKind::label)
            .collect();
        if !unchecked.is_empty() {
            note!("note: nothing is expected of the stages {unchecked:?}, so they are not compared");
        }
        Ok(blueprint)
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules) = (options.open()?, backend.modules()?);
        // The emulator sees more, so a GPU has to be asked for.
        let gpu = match backend.backend {
            BackendName::Auto => backend.only_emulator("`gptx diff`").map(|()| None)?,
            _ => backend.one_gpu("`gptx diff`")?,
        };
        let emulator = backend.emulator_for_tools();
        let subject =
            self.subject.load(&modules, gpu.as_deref().unwrap_or(&emulator as &dyn Backend), |items| items.few)?;
        let probe = gpu.as_deref().map_or(Probe::Registers(emulator), Probe::Stores);
        let report = diff::compare(probe, &subject.job, &self.blueprint(&subject)?, self.exact)?;
        let (text, json) = describe(&subject.job.name, &report);
        options.report(&output, &text, &json)?;
        report.verdict(&subject.job.name)
    }
}
