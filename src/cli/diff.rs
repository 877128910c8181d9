//! `gptx diff`: compares a kernel's stages with a blueprint.

use super::backend::{self, BackendName};
use super::elements::{Format, Reader};
use super::run::place_json;
use super::subject::{self, Subject};
use super::table::{Cell, Table};
use super::{output, reference};
use crate::error::{Error, Result};
use crate::field::{Blueprint, Value};
use crate::lab::diff::expected::{self, MarkedStages, STORE};
use crate::lab::diff::{self, Difference, Mismatch, Probe, Report};
use crate::ops::hash::DigestKind;
use serde_json::json;
use std::path::Path;

/// The memory to allow for each element of an `--expect` file: twice what comparing it takes.
const BYTES_PER_EXPECTED_ELEMENT: u64 = 256;

/// Compare every stage of a kernel with its blueprint, and show the first difference
#[derive(clap::Args)]
pub struct Arguments {
    /// Require the same limbs, not just the same field elements
    #[arg(long, conflicts_with = "expect")]
    exact: bool,
    #[command(flatten)]
    reference: reference::Options,
    /// Expect the elements of FILE in a stage; the stage `store` is the first output; may be repeated
    #[arg(long, value_name = "STAGE=FILE")]
    expect: Vec<String>,
    /// The format of the --expect files [default: from the file extension, or else dec]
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

/// Renders the report for the kernel `name` as text and as JSON.
pub fn describe(name: &str, Report { agreed, difference, broken_mark }: &Report) -> (String, serde_json::Value) {
    let row = |(stage, values): &(String, usize)| {
        [Cell::text("stage", stage), Cell::text("result", format!("{values} values agree"))]
    };
    let mut text = Table::from_iter(agreed.iter().map(row)).text();
    text.extend(difference.iter().map(|difference| format!("{difference}\n")));
    text.extend(broken_mark.iter().map(|mark| format!("a mark does not hold: {mark}\n")));
    let names = Vec::from_iter(agreed.iter().map(|(stage, _)| stage));
    let difference = difference.as_ref().map(difference_json);
    (text, json!({"kernel": name, "agreed": names, "difference": difference, "broken_mark": broken_mark}))
}

impl Arguments {
    /// Reads the file of one `--expect STAGE=FILE` into `blueprint`.
    fn add_expected(&self, argument: &str, blueprint: &mut Blueprint, marked: &MarkedStages) -> Result<()> {
        let Some((name, file)) = argument.split_once('=').filter(|(name, _)| *name == STORE || marked.contains(name))
        else {
            let stages = format!("the stages are {:?} and \"{STORE}\"", marked.missing_from(&Blueprint::default()));
            return Err(Error::Input(format!("--expect takes STAGE=FILE, not {argument:?}; {stages}")));
        };
        let meaning = if blueprint.holds_bytes { DigestKind::Bytes } else { DigestKind::Elements };
        let reader = Reader::open(Path::new(file), self.format, Format::Dec)?.meaning(meaning);
        let contents = reader.whole(BYTES_PER_EXPECTED_ELEMENT)?;
        marked.insert(blueprint, name, contents.elements)
    }

    /// The blueprint that the arguments ask for.
    fn blueprint(&self, Subject { job, built_in, .. }: &mut Subject) -> Result<Blueprint> {
        // Two built-in kernels use the same stage names for different values, so only their outputs are compared.
        let needs_marks = built_in.is_none() || !self.expect.is_empty();
        let marked = if needs_marks { MarkedStages::of(job)? } else { MarkedStages::default() };
        let mut blueprint = match (self.reference.blueprint(job, &marked)?, built_in) {
            (Some(blueprint), _) => blueprint,
            (None, Some((kernel, input))) => expected::of_built_in(&**kernel, input)?,
            (None, None) if self.expect.is_empty() => {
                return Err(Error::Input("a kernel of your own has no blueprint: give --reference or --expect".into()));
            }
            (None, None) => Blueprint::default(),
        };
        self.expect.iter().try_for_each(|argument| self.add_expected(argument, &mut blueprint, &marked))?;
        let unchecked = marked.missing_from(&blueprint);
        if !unchecked.is_empty() {
            note!("note: the stages {unchecked:?} have no expected values, so they are not compared");
        }
        Ok(blueprint)
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, modules) = (options.open()?, backend.modules()?);
        // The emulator can check more than a GPU can, so it is the default even where there is a GPU.
        let gpu = match backend.backend {
            BackendName::Auto => backend.only_emulator("`gptx diff`").map(|()| None)?,
            _ => backend.one_gpu("`gptx diff`")?,
        };
        let emulator = backend.emulator_for_tools();
        let mut subject = self.subject.load(&modules, gpu.as_deref().unwrap_or(&emulator), |items| items.few)?;
        let probe = gpu.as_deref().map_or(Probe::Registers(emulator), Probe::Stores);
        let blueprint = self.blueprint(&mut subject)?;
        let report = diff::compare(probe, &subject.job, &blueprint, self.exact)?;
        let (text, json) = describe(&subject.job.name, &report);
        options.report(&output, &text, &json)?;
        report.verdict(&subject.job.name)
    }
}
