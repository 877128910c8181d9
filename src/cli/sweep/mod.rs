//! `gptx compare` with any number of variants: it loads, checks and scores each, and then ranks them.

mod expression;
mod report;
mod typed;
mod variants;

pub use typed::Typed;
pub use variants::{Variant, expand};

use super::nvcc::Nvcc;
use super::{backend, kernel_source, output, reference};
use crate::device::Backend;
use crate::error::{Error, Result};
use crate::lab::compare::{Expected, Trial};
use crate::lab::diff::expected::MarkedStages;
use crate::lab::profile::Rates;
use report::{Outcome, Report};
use std::path::Path;

pub struct Sweep<'a> {
    pub backend: &'a backend::Options,
    pub reference: &'a reference::Options,
    pub rates: Rates,
}

impl Sweep<'_> {
    /// Loads, checks and scores one variant. Without a reference, its outputs must be those of `baseline`, or else they
    /// become the baseline.
    fn try_variant(
        &self,
        variant: &Variant,
        gpu: Option<&dyn Backend>,
        baseline: &mut Option<Expected>,
        trial: &mut Trial,
    ) -> Result<()> {
        let options = variant.subject.as_ref().map_err(|error| Error::Input(error.to_string()))?;
        let mut backend = self.backend.clone();
        backend.replace.extend(variant.replace.iter().cloned());
        let (modules, emulator) = (backend.modules()?, backend.emulator_beside(gpu));
        let mut subject = options.load(&modules, gpu.unwrap_or(&emulator), |items| items.many)?;
        let blueprint = self.reference.blueprint(&mut subject.job, &MarkedStages::default())?;
        let no_output = || Error::Input("the reference has no output to compare with".into());
        let reference = blueprint.map(|blueprint| blueprint.output.ok_or_else(no_output)).transpose()?;

        let new_emulator = || backend.emulator_beside(gpu);
        let outputs = trial.check(&subject, &modules, new_emulator, gpu)?;
        match (reference, &baseline) {
            (Some(words), _) => Expected::reference(&words).require(&outputs)?,
            (None, Some(baseline)) => baseline.require(&outputs)?,
            (None, None) => *baseline = Some(Expected::outputs_of(&variant.name, outputs)),
        }
        trial.score(&subject, &modules, &emulator, gpu, &self.rates)
    }

    pub fn run(&self, variants: &[Variant], options: &output::Options) -> Result<()> {
        let output = options.open()?;
        // What would fail every variant alike is refused once.
        self.reference.check()?;
        self.backend.modules()?;
        let mut subjects = variants.iter().filter_map(|variant| variant.subject.as_ref().ok());
        if subjects.any(|subject| kernel_source::is_cuda(Path::new(&subject.kernel))) {
            Nvcc::find()?;
        }
        let mut gpu = self.backend.one_gpu("`gptx compare`")?;
        let gpu_name = gpu.as_ref().map(|gpu| gpu.name().to_owned());

        let (mut outcomes, mut baseline) = (Vec::new(), None);
        for (index, variant) in variants.iter().enumerate() {
            note!("variant {} of {}: {}", index + 1, variants.len(), variant.name);
            let mut trial = Trial::default();
            let error = match (&gpu, &gpu_name) {
                (None, Some(name)) => Some(Error::Resource(format!("{name} is unusable after an earlier fault"))),
                _ => self.try_variant(variant, gpu.as_deref(), &mut baseline, &mut trial).err(),
            };
            // After a fault, a GPU's context refuses all further work, so the next variant gets a new one.
            if matches!(error, Some(Error::Resource(_))) && gpu.take().is_some() {
                gpu = self.backend.gpus().ok().and_then(|mut gpus| gpus.pop());
            }
            outcomes.push(Outcome { variant, trial, error });
        }
        let report = Report::new(outcomes, baseline.as_ref(), gpu_name, self.rates.origin());
        if report.is_all_bad_input() {
            return Err(Error::Input(format!("no variant can be run\n\n{}", report.details().trim())));
        }
        options.report(&output, &report.text(), &report.json())?;
        report.verdict()
    }
}
