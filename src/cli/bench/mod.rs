//! `gptx bench`.

mod all;
mod commits;
mod fields;
mod hashes;
mod transforms;

use super::{backend, output};
use crate::error::{Error, Result};
use crate::lab::bench::Times;
use crate::{Device, Hash};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Suite {
    /// Transforms in each direction and order, and a sweep over the sizes
    Ntt,
    /// Low-degree extensions in both layouts
    Lde,
    /// An N x N grid of hashes of 8 elements, on the device and on the CPU
    Rescue,
    /// The approaches to a Merkle tree, side by side
    Merkle,
    /// Commitments to traces, with and without a limit on the memory, by all the devices together
    Commit,
    /// An N x N grid of chains of one field operation, in Goldilocks' three forms and in BN254
    Field,
    /// The card's limits and the main figures of all those, as a report with plots
    All,
}

/// Time the kernels, each checked
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    suite: Suite,
    /// Small sizes, in a few seconds
    #[arg(long)]
    quick: bool,
    /// The hashes to time, for rescue, merkle and commit [default: rp64]
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',')]
    hash: Vec<Hash>,
    #[command(flatten)]
    fields: fields::Options,
    #[command(flatten)]
    all: all::Options,
}

#[derive(Default)]
struct Report {
    text: String,
    rows: Vec<Value>,
}

impl Report {
    /// Adds a row, with the keys of its times.
    fn push(&mut self, mut row: Value, times: Times) {
        json!(times).as_object().into_iter().flatten().for_each(|(key, value)| row[key] = value.clone());
        self.rows.push(row);
    }
}

impl Arguments {
    /// Refuses an option that the suite would ignore.
    fn admit(&self) -> Result<()> {
        let has_hashes = matches!(self.suite, Suite::Rescue | Suite::Merkle | Suite::Commit);
        let misplaced = [
            (!self.hash.is_empty() && !has_hashes, "--hash goes with rescue, merkle and commit"),
            (
                self.fields != Default::default() && self.suite != Suite::Field,
                "--field, --op, --dimension and --iterations go with field",
            ),
            (self.all != Default::default() && self.suite != Suite::All, "--report and --compare go with all"),
        ];
        misplaced.into_iter().find(|(is_so, _)| *is_so).map_or(Ok(()), |(_, cause)| Err(Error::Input(cause.into())))
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, mut devices) = (self.admit().and_then(|()| options.open())?, backend.exactly()?);
        match self.suite {
            Suite::All => return self.all.run(&devices, self.quick, options),
            Suite::Rescue if devices[0].kernels().is_some() => devices.push(Device::cpu()),
            _ => {}
        }
        let (mut report, mut data) = (Report::default(), Vec::new());
        let hashes = if self.hash.is_empty() { &[Hash::default()] } else { &self.hash[..] };
        for device in if self.suite == Suite::Commit { &devices[..1] } else { &devices } {
            note!("timing on {}", device.name());
            match self.suite {
                Suite::Ntt | Suite::Lde => transforms::run(&mut report, device, self.suite == Suite::Lde, self.quick),
                Suite::Field => self.fields.run(&mut report, device, self.quick),
                suite => hashes.iter().try_for_each(|&hash| match suite {
                    Suite::Rescue => self.rescue(&mut report, device, hash, &mut data),
                    Suite::Commit => commits::run(&mut report, &devices, hash, self.quick, &mut data),
                    _ => self.merkle(&mut report, device, hash, &mut data),
                }),
            }?;
        }
        options.report(&output, &report.text, &json!({"rows": report.rows}))
    }
}
