//! `gptx selftest`: tests the primitives against their contracts, and the emulator against a GPU.

use super::backend::{self, BackendName};
use super::table::{Cell, Table};
use super::{numbers, output, progress};
use crate::device::{Backend, Modules};
use crate::error::{Error, Result};
use crate::lab::selftest::{self, Contract, Counterexample, instructions};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The name that selects the test of the emulator's instructions, in place of a primitive.
const INSTRUCTIONS: &str = "instructions";

/// Test the primitives on hard random operands against num-bigint, and the emulator's instructions against a GPU
#[derive(clap::Args)]
pub struct Arguments {
    /// Test only this primitive, or only the `instructions`
    primitive: Option<String>,
    /// The seed for the primitives' random operands
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The number of cases for each primitive
    #[arg(long, value_name = "N", default_value_t = 100_000, allow_negative_numbers = true)]
    #[arg(value_parser = numbers::count(1_000_000_000))]
    count: u32,
    /// Test only these operands, as printed in a counterexample
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(value_parser = numbers::integer)]
    #[arg(requires = "primitive", conflicts_with_all = ["seed", "count"])]
    operands: Option<Vec<i128>>,
    /// Write digests of a GPU's instruction results, for testing the emulator where there is no GPU
    #[arg(long, conflicts_with_all = ["primitive", "seed", "count", "json"])]
    record: bool,
}

/// The outcome of one test on one device.
struct Outcome {
    test: &'static str,
    /// What the text report says: the extent of a test that passed, or the details of a failure.
    summary: Result<String, String>,
    /// The fields that only the JSON report has.
    details: Vec<Cell>,
}

impl Outcome {
    fn row(&self, device: &dyn Backend) -> Vec<Cell> {
        let result = match &self.summary {
            Ok(extent) => format!("ok, {extent}"),
            Err(failure) => format!("FAILED: {}", failure.replace('\n', "\n  ")),
        };
        let test = Cell::text("test", self.test).json("test", self.test);
        [&[Cell::hidden("device", device.name()), test, Cell::text("result", result)], &self.details[..]].concat()
    }
}

/// The command line that replays one case.
fn replay(device: &dyn Backend, options: &backend::Options, primitive: &str, operands: &str) -> String {
    let backend = if device.is_emulated() { BackendName::Emu } else { BackendName::Cuda };
    let mut words = vec!["gptx", "selftest", primitive, "--backend", backend.name()];
    words.extend(options.replacements().iter().flat_map(|replacement| ["--replace", replacement]));
    format!("{} --operands {operands}", shlex::try_join(words).expect("an argument holds no NUL"))
}

fn test_instructions(device: &dyn Backend, options: &backend::Options) -> Result<Outcome> {
    let gpu = (!device.is_emulated()).then_some(device);
    let instructions::Verdict { judge, forms, differences } = instructions::judge(&options.emulator(), gpu)?;
    let summary = match differences[..] {
        [] => Ok(format!("the emulator agrees with {judge} on {forms} forms")),
        _ => Err(format!("the emulator differs from {judge}\n{}", differences.join("\n"))),
    };
    let details =
        [Cell::hidden("judge", judge), Cell::hidden("forms", forms), Cell::hidden("differences", differences)];
    Ok(Outcome { test: INSTRUCTIONS, summary, details: details.into() })
}

impl Arguments {
    fn test_primitive(
        &self,
        contract: &Contract,
        device: &dyn Backend,
        modules: &Modules,
        options: &backend::Options,
    ) -> Result<Outcome> {
        let (count, found) = if let Some(case) = &self.operands {
            contract.check_operands(case)?;
            (1, contract.test(device, modules, [case.clone()].into_iter())?)
        } else {
            let drawn = AtomicU64::new(0);
            let cases = contract.cases(self.seed, self.count as usize).inspect(|_| _ = drawn.fetch_add(1, Relaxed));
            let test = || contract.test(device, modules, cases);
            (self.count, progress::showing(contract.name, self.count.into(), || drawn.load(Relaxed), test)?)
        };
        let mut summary = Ok(format!("{count} {}", if count == 1 { "case" } else { "cases" }));
        let mut counterexample = Value::Null;
        if let Some(Counterexample { operands, reason }) = found {
            let operands = operands.iter().map(i128::to_string).collect::<Vec<_>>().join(",");
            let replay = replay(device, options, contract.name, &operands);
            summary = Err(format!("{reason}\noperands  {operands}\nreplay    {replay}"));
            counterexample = json!({"operands": operands, "reason": reason, "replay": replay});
        }
        let details = vec![Cell::hidden("cases", count), Cell::hidden("counterexample", counterexample)];
        Ok(Outcome { test: contract.name, summary, details })
    }

    /// The primitives to test, and whether to test the instructions.
    fn selection(&self, modules: &Modules) -> Result<(Vec<Contract>, bool)> {
        match &self.primitive {
            None => Ok((selftest::contracts(), true)),
            Some(typed) if typed.eq_ignore_ascii_case(INSTRUCTIONS) && self.operands.is_none() => {
                Ok((Vec::new(), true))
            }
            Some(typed) => Ok((vec![Contract::find(modules, typed)?], false)),
        }
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        if backend.backend == BackendName::Cpu {
            return Err(Error::Input("`gptx selftest` runs PTX, so its back ends are emu and cuda".into()));
        }
        if self.record && backend.backend != BackendName::Cuda {
            return Err(Error::Input("--record needs --backend cuda: the digests must come from a real GPU".into()));
        }
        let (output, modules) = (options.open()?, backend.modules()?);
        let (contracts, with_instructions) = self.selection(&modules)?;
        let chosen = backend.choose()?;
        if self.record {
            let record = instructions::record(&*chosen.devices[0])?;
            return output.write(|to| to.write_all(record.as_bytes()));
        }

        let (mut text, mut rows, mut failed) = (String::new(), Vec::new(), Vec::new());
        for device in chosen.devices.iter().map(|device| &**device) {
            let primitives = contracts.iter().map(|contract| self.test_primitive(contract, device, &modules, backend));
            let mut outcomes = primitives.collect::<Result<Vec<_>>>()?;
            if with_instructions {
                outcomes.push(test_instructions(device, backend)?);
            }
            let device_rows = outcomes.iter().map(|outcome| outcome.row(device));
            text += &format!("On {}:\n{}", device.name(), Table::from_iter(device_rows.clone()).text());
            rows.extend(device_rows);
            failed.extend(outcomes.iter().filter(|outcome| outcome.summary.is_err()).map(|outcome| outcome.test));
        }
        let json = json!({"backend": chosen.backend.name(), "seed": self.seed, "rows": Table::from_iter(rows).json()});
        options.report(&output, &text, &json)?;
        match failed[..] {
            [] => Ok(()),
            _ => Err(Error::Check(format!("the self-test failed for {}", failed.join(", ")))),
        }
    }
}
