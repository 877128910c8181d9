//! The checks that a version of a kernel must pass before its speed counts.

use crate::device::{Emulator, Modules, available_host_memory};
use crate::emu::{Grid, Options};
use crate::error::{Error, Result};
use crate::lab::catalog::{Job, Role, Runner};
use crate::lab::prove::{Outcome, prove_primitive};
use crate::lab::selftest::Case;
use crate::lab::{sanitize, selftest};
use std::time::Duration;

/// The number of hard cases on which each replaced primitive is tested.
pub const CONTRACT_CASES: usize = 20_000;
/// After this long, the proof of a replaced primitive is undecided.
const PROOF_TIME: Duration = Duration::from_secs(20);
/// Where a GPU computes the outputs, the sanitizer runs about this many blocks of each launch.
pub const SAMPLE_BLOCKS: u64 = 16;

/// Tests each primitive that `modules` has replaced. Each that passes is then proved if it can be, and the outcome is added
/// to `proofs`. It is an error if a test or a proof finds operands that break a contract.
pub fn check_contracts(emulator: &Emulator, modules: &Modules, proofs: &mut Vec<Outcome>) -> Result<()> {
    let is_replaced = |name: &str| modules.replaced().iter().any(|replaced| replaced == name);
    for contract in selftest::contracts().iter().filter(|contract| is_replaced(contract.name)) {
        let failure = |operands: &Case, reason: &str| {
            Err(Error::Check(format!("`{}` fails for the operands {operands:?}: {reason}", contract.name)))
        };
        if let Some(found) = contract.test(emulator, modules, contract.cases(1, CONTRACT_CASES))? {
            return failure(&found.operands, &found.reason);
        }
        if let Outcome { operands: Some(operands), reason, .. } =
            proofs.push_mut(prove_primitive(contract, modules, PROOF_TIME)?)
        {
            return failure(operands, reason);
        }
    }
    Ok(())
}

/// A run of a job under the sanitizer.
pub struct Sanitized {
    pub report: sanitize::Report,
    /// The job's outputs. It is `None` if only a sample of the blocks ran.
    pub outputs: Option<Vec<Vec<u8>>>,
}

/// Makes a launch run only about [`SAMPLE_BLOCKS`] blocks, unless its blocks communicate. Returns the number of its
/// blocks divided by the number that will run.
pub fn take_sample(grid: &mut Grid) -> f64 {
    grid.sample = Some(SAMPLE_BLOCKS);
    grid.placement.count() as f64 / grid.clusters_to_run() as f64
}

/// Runs a sample of each launch's blocks under the sanitizer. The result is `None` if that would leave no block out, or
/// if its findings cannot be trusted.
fn sanitize_sample(job: &Job, runner: &Runner<Emulator>) -> Result<Option<sanitize::Report>> {
    if !runner.grids().flatten().any(|(mut grid, _)| take_sample(&mut grid) > 1.0) {
        return Ok(None);
    }
    // A later launch reads what the blocks outside the sample would have written. That must not count as unwritten, and
    // if it was to be an index, the zero in its place can cause a false finding.
    let has_several = job.launches.len() > 1;
    let as_written = |role: Role| if has_several && role.starts_unwritten() { Role::InOut } else { role };
    let roles = runner.roles().map(|(address, role)| (address, as_written(role))).collect();
    let sampled = runner.grids().map(|launch| {
        let (mut grid, global) = launch?;
        take_sample(&mut grid);
        Ok((grid, global))
    });
    let report = sanitize::check(sampled, &roles, available_host_memory() / 4 * 3)?;
    if has_several && !report.findings.is_empty() { runner.reset().map(|()| None) } else { Ok(Some(report)) }
}

/// Runs a job under the sanitizer: all of it, or with `may_sample` a sample of the blocks of a large launch.
pub fn sanitize(job: &Job, emulator: Emulator, may_sample: bool) -> Result<Sanitized> {
    let emulator = emulator.with_options(Options::CHECKED);
    let runner = Runner::new(job, &emulator)?;
    if may_sample && let Some(report) = sanitize_sample(job, &runner)? {
        return Ok(Sanitized { report, outputs: None });
    }
    let report = sanitize::check_job(&runner)?;
    Ok(Sanitized { report, outputs: Some(runner.outputs().collect::<Result<_>>()?) })
}

/// The outputs that a version of a kernel must have.
pub struct Expected {
    /// What the outputs are from, for messages.
    pub source: String,
    pub outputs: Vec<Vec<u8>>,
    /// A reference gives only the first output.
    allows_more: bool,
}

impl Expected {
    pub fn outputs_of(name: &str, outputs: Vec<Vec<u8>>) -> Self {
        Self { source: name.to_owned(), outputs, allows_more: false }
    }

    pub fn reference(words: &[u64]) -> Self {
        Self { source: "the reference".into(), outputs: vec![bytemuck::cast_slice(words).to_vec()], allows_more: true }
    }

    /// Fails, with the first difference, unless `actual` are these outputs.
    pub fn require(&self, actual: &[Vec<u8>]) -> Result<()> {
        let (source, count) = (&self.source, self.outputs.len());
        if actual.len() < count || actual.len() > count && !self.allows_more {
            return Err(Error::Check(format!("it has {} output buffers, and {source} has {count}", actual.len())));
        }
        for (number, (expected, actual)) in (1..).zip(self.outputs.iter().zip(actual)) {
            let difference = match expected.iter().zip(actual).position(|(expected, actual)| expected != actual) {
                _ if expected.len() != actual.len() => format!("size: {} bytes, not {}", actual.len(), expected.len()),
                Some(byte) => format!("word {}", byte / 8),
                None => continue,
            };
            return Err(Error::Check(format!("output {number} differs from that of {source} in {difference}")));
        }
        Ok(())
    }
}
