//! `gptx bench`.

mod commits;
mod hash_runs;
mod hashes;
mod transforms;

use super::{backend, output};
use crate::error::Result;
use crate::{Device, Hash};
use serde_json::{Value, json};

#[derive(Clone, Copy, clap::ValueEnum)]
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
}

/// Time the kernels, each checked
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, ignore_case = true)]
    suite: Suite,
    /// Small sizes, in a few seconds
    #[arg(long)]
    quick: bool,
    /// The hashes to time
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', default_value = "rp64")]
    hash: Vec<Hash>,
}

#[derive(Default)]
struct Report {
    text: String,
    rows: Vec<Value>,
}

impl Arguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let (output, mut devices) = (options.open()?, backend.for_data()?);
        if matches!(self.suite, Suite::Rescue) && devices[0].kernels().is_some() {
            devices.push(Device::cpu());
        }
        let (mut report, mut data) = (Report::default(), Vec::new());
        for device in if let Suite::Commit = self.suite { &devices[..1] } else { &devices } {
            if let Suite::Ntt | Suite::Lde = self.suite {
                note!("timing transforms on {}", device.name());
                transforms::run(&mut report, device, matches!(self.suite, Suite::Lde), self.quick)?;
                continue;
            }
            for &hash in &self.hash {
                note!("timing {} on {}", hash.name(), device.name());
                match self.suite {
                    Suite::Rescue => self.rescue(&mut report, device, hash, &mut data),
                    Suite::Commit => commits::run(&mut report, &devices, hash, self.quick, &mut data),
                    _ => self.merkle(&mut report, device, hash, &mut data),
                }?;
            }
        }
        options.report(&output, &report.text, &json!({"rows": report.rows}))
    }
}
