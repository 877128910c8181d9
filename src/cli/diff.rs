//! `gptx diff`.

use super::backend::{self, Backend};
use super::output;
use crate::analysis::stages::{self, Difference, Report};
use crate::error::{Error, Result};
use crate::kernels::BuiltIn;
use serde_json::{Value, json};
use std::path::PathBuf;

/// Compare every stage of a kernel's PTX with its blueprint, on the emulator
#[derive(clap::Args)]
pub struct Arguments {
    /// A built-in kernel; `gptx kernels` lists them
    kernel: String,
    /// Run this edited copy of the kernel's PTX in its place
    #[arg(long, value_name = "EDITED.ptx")]
    ptx: Option<PathBuf>,
    /// Require the same limbs, not just the same field elements
    #[arg(long)]
    exact: bool,
    /// Draw the inputs from this seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

fn describe(Difference { stage, item, position, expected, actual, site }: &Difference) -> Value {
    json!({
        "stage": stage,
        "transform": item,
        "position": position,
        "block": site.as_ref().map(|site| site.block),
        "thread": site.as_ref().map(|site| site.thread),
        "place": site.as_ref().map(|site| site.place.to_string()),
        "ptx": actual.map(|value| value.to_string()),
        "blueprint": expected.to_string(),
    })
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        if matches!(backend.backend, Backend::Cuda | Backend::Cpu) {
            return Err(Error::Input("`gptx diff` runs on the emulator only".into()));
        }
        let (kernel, output, modules) = (BuiltIn::named(&self.kernel)?, options.open()?, backend.modules()?);
        let module = match &self.ptx {
            Some(path) => modules.link(&backend::read_ptx(path)?)?,
            None => modules.get(&kernel.name())?,
        };
        note!("back end: emu, because stages are read from its registers");
        let Report { agreed, difference, broken_mark } =
            stages::compare(backend.emulator(), kernel, &module, &kernel.default_input(self.seed), self.exact)?;

        let mut text: String =
            agreed.iter().map(|(stage, values)| format!("{stage:<14}{values} values agree\n")).collect();
        text.extend(difference.iter().map(|difference| format!("{difference}\n")));
        text.extend(broken_mark.iter().map(|mark| format!("a mark does not hold: {mark}\n")));
        let names: Vec<_> = agreed.iter().map(|(stage, _)| stage).collect();
        let json = json!({
            "kernel": kernel.name(),
            "agreed": names,
            "difference": difference.as_ref().map(describe),
            "broken_mark": broken_mark,
        });
        options.report(&output, &text, &json)?;
        match (difference, broken_mark) {
            (Some(Difference { stage, .. }), _) => {
                Err(Error::Check(format!("{} differs from its blueprint in stage `{stage}`", kernel.name())))
            }
            (None, Some(_)) => Err(Error::Check(format!("{} breaks one of its marks", kernel.name()))),
            (None, None) => Ok(()),
        }
    }
}
