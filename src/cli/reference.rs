//! The `--reference` option of `gptx diff`, `gptx prove` and `gptx compare`, which says what a kernel should compute.

use super::numbers;
use super::transform::Orders;
use crate::error::{Error, Result};
use crate::field::Blueprint;
use crate::lab::catalog::{self, Job};
use crate::lab::diff::expected::{self, MarkedStages, Reference, Transform};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// For a kernel of your own: expect the `ntt` of its input, or the stages and output of a built-in KERNEL
    #[arg(long, value_name = "ntt|KERNEL")]
    reference: Option<String>,
    /// For `--reference ntt`: transforms of 2^K points [default: one of the whole input]
    #[arg(long, value_name = "K", value_parser = numbers::count(32), requires = "reference")]
    log_n: Option<u32>,
    /// For `--reference ntt`: the root of unity, as winterfell, plonky3, tester or a number [default: winterfell]
    #[arg(long, value_parser = numbers::root, requires = "reference", allow_negative_numbers = true)]
    root: Option<crate::Root>,
    /// For `--reference ntt`: the element order of the input and of the output [default: nn]
    #[arg(long, value_enum, ignore_case = true, requires = "reference")]
    order: Option<Orders>,
    /// For `--reference ntt`: the inverse transform, including the factor 1/n
    #[arg(long, requires = "reference")]
    inverse: bool,
    /// For `--reference ntt`: the coset shift, so that output k is the value at G * w^k [default: 1]
    #[arg(long, value_name = "G", value_parser = numbers::shift, requires = "reference", allow_negative_numbers = true)]
    coset: Option<u64>,
    /// The buffer that --reference takes as the input, by its name or its argument's number [default: the first input]
    #[arg(long, value_name = "BUFFER", requires = "reference")]
    from: Option<String>,
    /// The buffer that holds the result, by its name or its argument's number [default: the first output]
    #[arg(long, value_name = "BUFFER")]
    to: Option<String>,
}

impl Options {
    pub fn is_given(&self) -> bool {
        self.reference.is_some() || self.to.is_some()
    }

    /// Refuses a reference that does not exist, and options that it does not take.
    pub fn check(&self) -> Result<()> {
        let Some(name) = self.reference.as_ref().filter(|name| !name.eq_ignore_ascii_case("ntt")) else {
            return Ok(());
        };
        if self.log_n.is_some() || self.root.is_some() {
            return Err(Error::Input("--log-n and --root go with `--reference ntt`".into()));
        } else if self.order.is_some() || self.inverse || self.coset.is_some() {
            return Err(Error::Input("--order, --inverse and --coset go with `--reference ntt`".into()));
        }
        catalog::find(name).map(drop).map_err(|error| Error::Input(format!("{error}, and ntt")))
    }

    /// The reference's blueprint for the input of `job`, with only the `marked` stages. It is `None` without
    /// `--reference`. The buffer of `--to` becomes the job's only output.
    pub fn blueprint(&self, job: &mut Job, marked: &MarkedStages) -> Result<Option<Blueprint>> {
        let resolved = self.resolve(job, marked.clone())?;
        resolved.map(|(input, reference)| reference.blueprint(&job.buffers[input].bytes)).transpose()
    }

    /// Like [`Self::blueprint`], but returns the index of the input buffer and the reference itself.
    pub fn resolve(&self, job: &mut Job, marked: MarkedStages) -> Result<Option<(usize, Reference)>> {
        self.check()?;
        let index = |typed: &Option<String>| typed.as_ref().map(|name| job.buffer_named(name).map_err(Error::Input));
        let (input, output) = (index(&self.from).transpose()?, index(&self.to).transpose()?);
        if let Some(output) = output {
            job.choose_output(output);
        }
        let Some(name) = &self.reference else { return Ok(None) };
        let is_ntt = name.eq_ignore_ascii_case("ntt");
        let input = expected::input_of(job, input, is_ntt)?;
        if !is_ntt {
            return Ok(Some((input, Reference::Kernel(catalog::find(name)?, Some(marked)))));
        }
        let transform = Transform {
            log_n: self.log_n,
            root: self.root.unwrap_or_default(),
            orders: self.order.unwrap_or(Orders::Nn).of_input_and_output(),
            is_inverse: self.inverse,
            coset: self.coset.unwrap_or(1),
        };
        Ok(Some((input, Reference::Ntt(transform))))
    }
}
