//! Holds a kernel's PTX to a blueprint, stage by stage. The stages are read from the emulator's registers, or from
//! stores that take the place of the marks.

pub mod expected;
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

/// Where the kernel runs.
pub enum Probe<'a> {
    Registers(Emulator),
    Stores(&'a dyn Backend),
}

#[derive(Debug)]
pub enum Mismatch {
    /// The stage has another number of values than the blueprint's. Past that number, the count may fall short.
    Count { actual: usize, expected: usize },
    /// The first that differs, and its place in the stage.
    Value { position: usize, actual: Value, expected: Value, site: Option<Site> },
}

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

pub struct Report {
    /// The stages that agree, in order, with the number of values compared in each.
    pub agreed: Vec<(String, usize)>,
    pub difference: Option<Difference>,
    /// The first `@range` or `@no-wrap` mark that did not hold. It may only be a wrong stage's consequence.
    pub broken_mark: Option<String>,
}

impl Report {
    /// Fails if anything was wrong with the kernel of this name.
    pub fn verdict(&self, name: &str) -> Result<()> {
        match (&self.difference, &self.broken_mark) {
            (Some(Difference { stage, .. }), _) => {
                Err(Error::Check(format!("{name} differs from its blueprint in stage `{stage}`")))
            }
            (None, Some(_)) => Err(Error::Check(format!("{name} breaks one of its marks"))),
            (None, None) => Ok(()),
        }
    }
}

fn agrees(actual: Value, expected: Value, exact: bool) -> bool {
    match actual {
        _ if exact => actual == expected,
        Value::Canonical(word) if word >= P => false,
        _ => actual.residue() == expected.residue(),
    }
}

fn first_mismatch(
    actual: &[Value],
    expected: &[Value],
    exact: bool,
    site: impl Fn(usize) -> Option<Site>,
) -> Option<Mismatch> {
    if actual.len() != expected.len() {
        return Some(Mismatch::Count { actual: actual.len(), expected: expected.len() });
    }
    let position = actual.iter().zip(expected).position(|(&actual, &expected)| !agrees(actual, expected, exact))?;
    Some(Mismatch::Value { position, actual: actual[position], expected: expected[position], site: site(position) })
}

/// Runs a kernel once. Its stages must agree with the blueprint's mod p, or limb for limb if `exact`.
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
        let mismatch = if index < blueprint.stages.len() {
            let seen = recording.take_in_order(index);
            let actual: Vec<_> = seen.iter().map(|seen| seen.value).collect();
            first_mismatch(&actual, values, exact, |position| Some(recording.site(&seen[position])))
        } else {
            first_mismatch(&canonical(&output), values, exact, |position| recording.writer(position))
        };
        if let Some(mismatch) = mismatch {
            return Ok(Report { difference: Some(Difference { stage: name.clone(), mismatch }), ..report });
        }
        report.agreed.push((name.clone(), values.len()));
    }
    Ok(report)
}
