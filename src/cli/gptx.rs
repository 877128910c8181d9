//! The `gptx` command.

use super::{
    backend, bench, bounds, commit, compare, debug, devices, diff, hash, kernels, output, profile, prove, run,
    selftest, transform,
};
use crate::error::Result;

/// Tools for Goldilocks PTX kernels, on a GPU or on the emulator.
#[derive(clap::Parser)]
#[command(name = "gptx", version)]
#[command(after_help = "Exit status: 0 success; 1 a check failed; 2 bad usage or input; 3 a device or resource fault.")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    output: output::Options,
    #[command(flatten)]
    backend: backend::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    Ntt(transform::NttArguments),
    Lde(transform::LdeArguments),
    Hash(hash::HashArguments),
    Merkle(hash::MerkleArguments),
    Commit(commit::Arguments),
    /// List what can run kernels or work on data, with each one's limits
    Devices,
    Kernels(kernels::Arguments),
    Selftest(selftest::Arguments),
    Run(run::Arguments),
    Diff(diff::Arguments),
    Debug(debug::Arguments),
    Profile(profile::Arguments),
    Compare(compare::Arguments),
    Bounds(bounds::Arguments),
    Prove(prove::Arguments),
    /// Measure the rates of a GPU that predictions are made from, or show the emulated card's
    Rates,
    Bench(bench::Arguments),
}

impl Arguments {
    pub fn run(&self) -> Result<()> {
        match &self.command {
            Command::Kernels(arguments) => arguments.run(&self.backend, &self.output),
            Command::Selftest(arguments) => arguments.run(&self.backend, &self.output),
            Command::Run(arguments) => arguments.run(&self.backend, &self.output),
            Command::Diff(arguments) => arguments.run(&self.backend, &self.output),
            Command::Debug(arguments) => arguments.run(&self.backend, &self.output),
            Command::Profile(arguments) => arguments.run(&self.backend, &self.output),
            Command::Compare(arguments) => arguments.run(&self.backend, &self.output),
            Command::Bounds(arguments) => arguments.run(&self.backend, &self.output),
            Command::Prove(arguments) => arguments.run(&self.backend, &self.output),
            Command::Ntt(arguments) => arguments.run(&self.backend, &self.output),
            Command::Lde(arguments) => arguments.run(&self.backend, &self.output),
            Command::Hash(arguments) => arguments.run(&self.backend, &self.output),
            Command::Merkle(arguments) => arguments.run(&self.backend, &self.output),
            Command::Commit(arguments) => arguments.run(&self.backend, &self.output),
            Command::Bench(arguments) => arguments.run(&self.backend, &self.output),
            Command::Devices => devices::run(&self.backend, &self.output),
            Command::Rates => profile::rates(&self.backend, &self.output),
        }
    }
}
