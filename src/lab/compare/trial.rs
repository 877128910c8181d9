//! One variant of a sweep: its checks, and then its time, which is measured on a GPU or else predicted.

use super::checks::{Sanitized, check_contracts, sanitize};
use super::race::launches_in_a_run;
use crate::device::{Backend, Emulator, Geometry, Modules};
use crate::error::{Error, Result};
use crate::lab::bench::timing::{Times, measure};
use crate::lab::catalog::{Job, Runner, Subject};
use crate::lab::profile::{self, Profiler, Rates, Resources};
use crate::lab::prove::Outcome;
use crate::lab::sanitize::{Report, compare_with_reference};

/// The profile and the prediction of a job, summed over its launches. The field names are keys of the JSON of
/// `gptx compare`.
#[derive(Default, serde::Serialize)]
pub struct Total {
    pub seconds: f64,
    pub compute_seconds: f64,
    pub data_seconds: f64,
    /// The bottleneck of the longest launch.
    pub bottleneck: String,
    pub ptx_per_element: f64,
    pub bank_conflicts: u64,
}

pub enum Score {
    Predicted(Total),
    Measured {
        /// One run of the job on fresh buffers. For a short kernel, much of this is the overhead of a launch.
        alone: Times,
        /// One launch in a series. It is `None` for a job that may not be repeated without fresh buffers.
        back_to_back: Option<Times>,
    },
}

/// What is known about a variant. After a failure, it has what was found up to that point.
#[derive(Default)]
pub struct Trial {
    pub launches: Vec<Geometry>,
    /// The proof of each primitive that it replaces.
    pub proofs: Vec<Outcome>,
    pub sanitizer: Option<Report>,
    /// Whether the sanitizer saw only a sample of the blocks.
    pub is_sampled: bool,
    /// What ptxas reports for the kernel that has the most registers.
    pub resources: Option<Resources>,
    pub score: Option<Score>,
}

fn predict(job: &Job, modules: &Modules, emulator: &Emulator, rates: &Rates) -> Result<Total> {
    let (profiler, runner) =
        (Profiler::new(job, modules, emulator.limits(), job.elements())?, Runner::new(job, emulator)?);
    let (mut total, mut longest) = (Total::default(), 0.0);
    for (launch, prepared) in job.launches.iter().zip(runner.grids()) {
        let (grid, global) = prepared?;
        let profile = profiler.run(launch, &grid, &global, 1.0)?;
        let prediction = profile.predict(rates, 1.0);
        total.seconds += prediction.seconds();
        total.compute_seconds += prediction.compute_seconds;
        total.data_seconds += prediction.data_seconds;
        total.ptx_per_element += profile.all.ptx;
        total.bank_conflicts += profile.total.conflicts;
        if prediction.seconds() > longest {
            (longest, total.bottleneck) = (prediction.seconds(), prediction.bottleneck());
        }
    }
    Ok(total)
}

/// Whether a launch does the same work when it is repeated on the same buffers. A user's kernel with an atomic may not,
/// because its work counter would be used up. A built-in kernel resets its own.
fn is_repeatable(Subject { job, built_in, .. }: &Subject) -> bool {
    let has_atomics =
        || job.module.text.split_whitespace().any(|word| word.starts_with("atom.") || word.starts_with("red."));
    job.launches.len() == 1 && (built_in.is_some() || !has_atomics())
}

fn time(subject: &Subject, device: &dyn Backend) -> Result<Score> {
    let runner = Runner::new(&subject.job, device)?;
    let alone = measure(device.is_emulated(), || runner.reset().and_then(|()| runner.run()))?;
    if !is_repeatable(subject) {
        return Ok(Score::Measured { alone, back_to_back: None });
    }
    let (stream, launches, count) = (device.stream()?, runner.launches(), launches_in_a_run(alone.median));
    let series = stream.prepare(&launches[0], count)?;
    let back_to_back = measure(device.is_emulated(), || Ok(stream.time(&series)? / f64::from(count)))?;
    Ok(Score::Measured { alone, back_to_back: Some(back_to_back) })
}

impl Trial {
    /// Tests the replaced primitives and runs the sanitizer. Returns the outputs, from the GPU if there is one. The
    /// sanitizer goes first, so that a kernel which it rejects never reaches the GPU.
    pub fn check(
        &mut self,
        Subject { job, built_in, .. }: &Subject,
        modules: &Modules,
        new_emulator: impl Fn() -> Emulator,
        gpu: Option<&dyn Backend>,
    ) -> Result<Vec<Vec<u8>>> {
        self.launches = job.launches.iter().map(|launch| launch.geometry).collect();
        check_contracts(&new_emulator(), modules, &mut self.proofs)?;
        let Sanitized { report, outputs } = sanitize(job, new_emulator(), gpu.is_some())?;
        self.is_sampled = outputs.is_none();
        if !self.sanitizer.insert(report).findings.is_empty() {
            return Err(Error::Check("the sanitizer has findings".into()));
        }
        let outputs = match gpu {
            Some(gpu) => {
                let runner = Runner::new(job, gpu)?;
                runner.run().and_then(|_| runner.outputs().collect())?
            }
            None => outputs.expect("without a GPU, every block runs"),
        };
        if let Some((kernel, input)) = built_in {
            compare_with_reference(&**kernel, input, &outputs)?;
        }
        Ok(outputs)
    }

    /// Asks ptxas for the registers, and then times the job on the GPU, or else predicts its time from `rates`.
    pub fn score(
        &mut self,
        subject: &Subject,
        modules: &Modules,
        emulator: &Emulator,
        gpu: Option<&dyn Backend>,
        rates: &Rates,
    ) -> Result<()> {
        let (job, limits) = (&subject.job, gpu.unwrap_or(emulator).limits());
        let mut entries = std::collections::HashSet::new();
        let kernels = job.launches.iter().filter(|launch| entries.insert(&launch.entry));
        let resources =
            kernels.map(|launch| profile::resources(&job.module, launch, limits, launch.geometry.shared_bytes));
        self.resources = resources.flatten().max_by_key(|ptxas| ptxas.registers);
        self.score = Some(match gpu {
            Some(gpu) => time(subject, gpu)?,
            None => Score::Predicted(predict(job, modules, emulator, rates)?),
        });
        Ok(())
    }
}
