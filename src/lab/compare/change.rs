//! A changed version of a kernel, and everything that the emulator can tell about it.

use super::checks::{Sanitized, check_contracts, sanitize, take_sample};
use super::race::Pair;
use crate::device::{Backend, Emulator, Limits, Modules};
use crate::error::{Error, Result};
use crate::lab::catalog::{self, Job, Runner, Subject};
use crate::lab::diff::{self, Probe};
use crate::lab::profile::{self, Prediction, Profile, Profiler, Rates, Resources};
use crate::lab::prove::Outcome;
use crate::lab::sanitize::Report;
use crate::ptx::Source;

/// The results of the checks that have run so far, in their order.
#[derive(Default)]
pub struct Checks {
    /// The comparison with the blueprint. Only a built-in kernel can have one.
    pub stages: Option<diff::Report>,
    /// The proof of each replaced primitive that has passed its tests.
    pub contracts: Vec<Outcome>,
    /// The sanitizer's report, once it has run.
    pub sanitizer: Option<Report>,
    /// Whether the sanitizer saw only a sample of the blocks.
    pub is_sampled: bool,
}

/// The figures for one version of a kernel that need no GPU.
pub struct Estimate {
    pub profile: Profile,
    /// What ptxas reports, or the reason why it gave no answer.
    pub resources: Result<Resources, String>,
    pub prediction: Prediction,
    /// Whether the counts are scaled up from a sample of the blocks.
    pub is_sampled: bool,
}

/// A kernel whose primitives have been replaced, whose PTX has been edited, or both.
pub struct Change<'a> {
    original: &'a Subject,
    /// The primitives, with the replacements.
    modules: &'a Modules,
    is_edited: bool,
    /// The original job, with the changed PTX as its module.
    pub job: Job,
}

impl<'a> Change<'a> {
    /// Links `edited`, or else the original's own PTX, with the primitives of `modules`.
    pub fn new(original: &'a Subject, modules: &'a Modules, edited: Option<&Source>) -> Result<Self> {
        let module = match edited.or(original.source.as_ref()) {
            Some(source) => modules.link(source)?,
            None => modules.get(&catalog::find(&original.job.name)?.module_name())?,
        };
        Ok(Self { original, modules, is_edited: edited.is_some(), job: Job { module, ..original.job.clone() } })
    }

    /// Checks the stages, the contracts of the replaced primitives, the sanitizer's findings and the outputs, in that
    /// order. The first failure is returned as an error, and `checks` then holds the results up to that point. With
    /// a `gpu`, the outputs are computed there, and the sanitizer sees a sample of the blocks.
    pub fn check(
        &self,
        new_emulator: impl Fn() -> Emulator,
        gpu: Option<&dyn Backend>,
        checks: &mut Checks,
    ) -> Result<()> {
        let emulator = new_emulator();
        let mut job = self.job.clone();
        if let Some((kernel, input)) = &self.original.built_in {
            // The stages and the sanitizer look at every value, so they get a small input.
            let input = &input[..input.len().min(kernel.items().few * kernel.items().words)];
            job = kernel.job(job.module, emulator.limits(), input);
            if let Some(blueprint) = kernel.blueprint(input) {
                let report = diff::compare(Probe::Registers(new_emulator()), &job, &blueprint, false)?;
                checks.stages.insert(report).verdict(&job.name)?;
            }
        }
        check_contracts(&emulator, self.modules, &mut checks.contracts)?;
        let Sanitized { report, outputs } = sanitize(&job, new_emulator(), gpu.is_some())?;
        checks.is_sampled = outputs.is_none();
        if !checks.sanitizer.insert(report).findings.is_empty() {
            return Err(Error::Check(format!("the sanitizer has findings in the changed {}", job.name)));
        }
        Pair::new(gpu.unwrap_or(&emulator), &self.original.job, &self.job.module)?.require_same(1)
    }

    /// Profiles launch `number` of the original and of the changed version, for a card with these rates. With a `gpu`,
    /// the counts are estimated from a sample of the blocks.
    pub fn estimate(
        &self,
        number: usize,
        emulator: &Emulator,
        gpu: Option<&dyn Backend>,
        rates: &Rates,
    ) -> Result<[Estimate; 2]> {
        let estimate = |modules: &Modules, job: &Job| -> Result<Estimate> {
            let (launch, runner) = (job.launch(number)?, Runner::new(job, emulator)?);
            let (mut grid, global) = runner.run_until(number)?;
            let scale = if gpu.is_some() { take_sample(&mut grid) } else { 1.0 };
            let profile =
                Profiler::new(job, modules, emulator.limits(), job.elements())?.run(launch, &grid, &global, scale)?;
            let resources =
                profile::resources(&job.module, launch, gpu.unwrap_or(emulator).limits(), profile.shared_bytes);
            Ok(Estimate { resources, prediction: profile.predict(rates, 1.0), profile, is_sampled: scale > 1.0 })
        };
        Ok([estimate(&Modules::default(), &self.original.job)?, estimate(self.modules, &self.job)?])
    }

    /// The original job of the kernel's compute-only variant, and that variant's PTX with the same change.
    ///
    /// `edited` is the user's edit of the variant. The result is `None` if the kernel has no such variant, or if the
    /// kernel was edited and there is no matching edit of the variant.
    pub fn compute_only(&self, edited: Option<&Source>, limits: &Limits) -> Result<Option<(Job, Source)>> {
        let built_in = self.original.built_in.as_ref();
        let Some((variant, input)) = built_in.and_then(|(kernel, input)| Some((kernel.compute_only()?, input))) else {
            let refusal = Error::Input(format!("{} has no compute-only variant", self.job.name));
            return if edited.is_some() { Err(refusal) } else { Ok(None) };
        };
        let module_name = variant.module_name();
        let changed = match edited {
            Some(source) => self.modules.link(source)?,
            None if !self.is_edited => self.modules.get(&module_name)?,
            // The variant is another entry of the module that was edited.
            None if module_name != variant.name() => self.job.module.clone(),
            None => return Ok(None),
        };
        Ok(Some((variant.job(Modules::default().get(&module_name)?, limits, input), changed)))
    }
}
