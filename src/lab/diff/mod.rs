//! Compares a kernel with its blueprint stage by stage, and finds the first value that differs.
//!
//! A stage is a checkpoint inside a kernel. A `// @stage` mark in the PTX names the registers that hold it, and the
//! blueprint has the values that they should hold. The last stage, `store`, is the kernel's first output buffer.
//!
//! The kernel runs once under a [`Probe`], which fills a recording of the marked values. [`compare`] then goes through
//! the stages in the blueprint's order. [`expected`] builds blueprints, and [`public`] is the library's interface.

pub mod expected;
pub mod order;
pub mod public;
mod record;
#[cfg(test)]
mod tests;
mod traced;
mod watched;

pub use record::Site;

use crate::device::{Backend, Emulator};
use crate::error::{Error, Result};
use crate::field::{Blueprint, P, Stage, Value};
use crate::lab::catalog::{Job, Role};
use expected::STORE;
use record::Recording;
use std::fmt;

/// How the marked values are captured.
pub enum Probe<'a> {
    /// Read them from this emulator's registers while the kernel runs.
    Registers(Emulator),
    /// Rewrite the marks into stores to a log. This works on any device, but cannot check `@no-wrap` marks.
    Stores(&'a dyn Backend),
}

/// How one stage differs from the blueprint.
#[derive(Debug)]
pub enum Mismatch {
    /// The numbers of values differ. Recording stops soon after `expected` values, so a larger `actual` may be too low.
    Count { actual: usize, expected: usize },
    /// The first value that differs, and its position in the stage.
    Value { position: usize, actual: Value, expected: Value, site: Option<Site> },
}

/// The first stage that differs from the blueprint.
#[derive(Debug)]
pub struct Difference {
    pub stage: String,
    pub mismatch: Mismatch,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the first difference is in stage `{}`: ", self.stage)?;
        match &self.mismatch {
            Mismatch::Count { actual, expected } if actual > expected => {
                write!(f, "the kernel has more values than the blueprint's {expected}")
            }
            Mismatch::Count { actual, expected } => {
                write!(f, "the kernel has {actual} values, and the blueprint {expected}")
            }
            Mismatch::Value { position, actual, expected, site } => {
                match site {
                    Some(Site { thread, element: Some(element), place }) => {
                        write!(f, "{thread}, element {element} (value {position} of the stage)\n  at        {place}")?
                    }
                    Some(Site { thread, place, .. }) => write!(f, "{thread}, word {position}\n  at        {place}")?,
                    None => write!(f, "word {position}")?,
                }
                write!(f, "\n  PTX       {actual}\n  blueprint {expected}")
            }
        }
    }
}

/// The result of a comparison.
pub struct Report {
    /// The stages that agree, in order, with the number of values compared in each.
    pub agreed: Vec<(String, usize)>,
    pub difference: Option<Difference>,
    /// The first `@range` or `@no-wrap` mark that did not hold. It may be only a consequence of an earlier wrong stage.
    pub broken_mark: Option<String>,
}

impl Report {
    /// Fails if a stage differs or a mark is broken. `name` is what the message calls the kernel.
    pub fn verdict(&self, name: &str) -> Result<()> {
        let failure = match (&self.difference, &self.broken_mark) {
            (Some(Difference { stage, .. }), _) => format!("{name} differs from its blueprint in stage `{stage}`"),
            (None, Some(_)) => format!("{name} breaks one of its marks"),
            (None, None) => return Ok(()),
        };
        Err(Error::Check(failure))
    }
}

/// Whether two values are the same field element. A word that is marked `canonical` must also be below p.
fn agrees(actual: Value, expected: Value, exact: bool) -> bool {
    match actual {
        _ if exact => actual == expected,
        Value::Canonical(word) if word >= P => false,
        _ => actual.residue() == expected.residue(),
    }
}

/// Runs the job and compares its stages with the blueprint's: modulo p, or limb for limb if `exact` is set.
pub fn compare(probe: Probe, job: &Job, blueprint: &Blueprint, exact: bool) -> Result<Report> {
    if blueprint.output.is_some() && job.first(Role::is_output).is_none() {
        return Err(Error::Input(format!("the stage `{STORE}` is a kernel's first output, and this launch has none")));
    }
    let mut recording = Recording::new(blueprint, job.launches[0].geometry);
    let output = match probe {
        Probe::Registers(emulator) => watched::run(emulator, job, &mut recording)?,
        Probe::Stores(device) => traced::run(device, job, &mut recording)?,
    };

    let mut report = Report { agreed: Vec::new(), difference: None, broken_mark: recording.broken_mark.take() };
    let canonical = |words: &[u64]| words.iter().copied().map(Value::Canonical).collect::<Vec<_>>();
    let stored = blueprint.output.as_deref().map(|words| Stage { name: STORE.to_owned(), values: canonical(words) });
    for (index, Stage { name, values }) in blueprint.stages.iter().chain(&stored).enumerate() {
        let seen = (index < blueprint.stages.len()).then(|| recording.stages.take_in_order(index));
        let marked = seen.as_ref().map(|seen| Vec::from_iter(seen.iter().map(|seen| seen.value.0)));
        let actual = marked.unwrap_or_else(|| canonical(&output));
        let mismatch = if actual.len() != values.len() {
            Some(Mismatch::Count { actual: actual.len(), expected: values.len() })
        } else {
            (0..values.len()).find(|&at| !agrees(actual[at], values[at], exact || blueprint.holds_bytes)).map(
                |position| {
                    let site =
                        seen.map_or_else(|| recording.writer(position), |all| Some(recording.site(&all[position])));
                    Mismatch::Value { position, actual: actual[position], expected: values[position], site }
                },
            )
        };
        if let Some(mismatch) = mismatch {
            return Ok(Report { difference: Some(Difference { stage: name.clone(), mismatch }), ..report });
        }
        report.agreed.push((name.clone(), values.len()));
    }
    Ok(report)
}
