//! `gptx bench`: its arguments, and the choice of suite. [`crate::lab::bench`] does the measuring.

mod all;
mod markdown;
mod plots;
mod suites;

use super::{backend, output};
use crate::error::{Error, Result};
use crate::{Device, Hash};
use serde_json::json;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Suite {
    /// NTTs in each direction and element order, and a sweep over all sizes
    Ntt,
    /// Low-degree extensions, column-major and row-major
    Lde,
    /// Hashes of N x N rows of 8 elements, on the device and on the CPU
    #[value(alias = "rescue")]
    Hash,
    /// Merkle trees, with each approach side by side
    Merkle,
    /// Commitments to traces, with and without a memory limit, on all the devices together
    Commit,
    /// N x N chains of one field operation, in the three forms of Goldilocks and in BN254
    Field,
    /// The card's limits and the main figures of every other suite, as a report with plots
    All,
}

/// Time the kernels, and check their results
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    suite: Suite,
    /// Use small sizes, which take a few seconds
    #[arg(long)]
    quick: bool,
    /// The hashes to time, for hash, merkle and commit [default: rp64]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    hash: Vec<Hash>,
    #[command(flatten)]
    fields: suites::FieldOptions,
    #[command(flatten)]
    all: all::Options,
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        // Refuse an option that the chosen suite would ignore.
        if !self.hash.is_empty() && !matches!(self.suite, Suite::Hash | Suite::Merkle | Suite::Commit) {
            return Err(Error::Input("--hash goes with hash, merkle and commit".into()));
        } else if self.fields != Default::default() && self.suite != Suite::Field {
            return Err(Error::Input("--field, --op, --dimension and --iterations go with field".into()));
        } else if self.all != Default::default() && self.suite != Suite::All {
            return Err(Error::Input("--report and --compare go with all".into()));
        }
        let output = options.open()?;
        let mut devices = backend.exactly()?;
        match self.suite {
            Suite::All => return self.all.run(&devices, self.quick, options, &output),
            Suite::Hash if devices[0].kernels().is_some() => devices.push(Device::cpu()),
            _ => {}
        }
        let mut run = suites::SuiteRun { is_quick: self.quick, ..Default::default() };
        let hashes = if self.hash.is_empty() { &[Hash::default()] } else { &self.hash[..] };
        // The devices work on a commitment together. Every other suite runs on each device in turn.
        for device in if self.suite == Suite::Commit { &devices[..1] } else { &devices } {
            note!("timing on {}", device.name());
            match self.suite {
                Suite::All => unreachable!("it has returned above"),
                Suite::Ntt | Suite::Lde => run.transforms(device, self.suite == Suite::Lde),
                Suite::Field => run.fields(device, &self.fields),
                Suite::Hash => hashes.iter().try_for_each(|&hash| run.row_hashes(device, hash)),
                Suite::Merkle => hashes.iter().try_for_each(|&hash| run.trees(device, hash)),
                Suite::Commit => hashes.iter().try_for_each(|&hash| run.commitments(&devices, hash)),
            }?;
        }
        options.report(&output, &run.sections.join("\n"), &json!({"rows": run.rows}))
    }
}
