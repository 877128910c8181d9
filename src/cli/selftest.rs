//! `gptx selftest`: tests the primitives against their contracts, and the emulator against a GPU.

use super::backend::{self, BackendName};
use super::table::{Cell, Table};
use super::{numbers, output, progress};
use crate::device::{Backend, Modules};
use crate::error::{Error, Result};
use crate::lab::selftest::{self, Contract, Counterexample, instructions};
use serde_json::{Value, json};
use std::sync::atomic::Ordering::Relaxed;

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
    /// An object with the fields that only the JSON report has.
    details: Value,
}

impl Outcome {
    fn row(&self, device: &dyn Backend) -> [Cell; 2] {
        let result = match &self.summary {
            Ok(extent) => format!("ok, {extent}"),
            Err(failure) => format!("FAILED: {}", failure.replace('\n', "\n  ")),
        };
        let test = Cell::text("test", self.test).json("device", device.name()).json("test", self.test);
        [test, Cell::text("result", result).json_fields(&self.details)]
    }
}

fn test_instructions(device: &dyn Backend, options: &backend::Options) -> Result<Outcome> {
    let verdict = instructions::judge(&options.emulator(), (!device.is_emulated()).then_some(device))?;
    let summary = match &verdict.differences[..] {
        [] => Ok(format!("the emulator agrees with {} on {} forms", verdict.judge, verdict.forms)),
        differences => Err(format!("the emulator differs from {}\n{}", verdict.judge, differences.join("\n"))),
    };
    Ok(Outcome { test: INSTRUCTIONS, summary, details: json!(verdict) })
}

/// The command that tests `primitive` on `operands`, on the back end with this `name` and with the same replacements.
pub fn replay_command(backend: &backend::Options, name: &str, primitive: &str, operands: &str) -> String {
    let replacements = backend.replace.iter().flat_map(|replacement| ["--replace", replacement]);
    let options =
        shlex::try_join(["--backend", name].into_iter().chain(replacements)).expect("an argument holds no NUL");
    format!("gptx selftest {primitive} {options} --operands {operands}")
}

impl Arguments {
    /// Tests one primitive. `replay` makes the command that tests a primitive on some operands again.
    fn test(
        &self,
        contract: &Contract,
        device: &dyn Backend,
        modules: &Modules,
        replay: impl Fn(&str, &str) -> String,
    ) -> Result<Outcome> {
        let (count, found) = if let Some(case) = &self.operands {
            contract.check_operands(case)?;
            (1, contract.test(device, modules, [case.clone()].into_iter())?)
        } else {
            let found = progress::counting(contract.name, self.count.into(), |drawn| {
                let cases = contract.cases(self.seed, self.count as usize);
                contract.test(device, modules, cases.inspect(|_| _ = drawn.fetch_add(1, Relaxed)))
            });
            (self.count, found?)
        };
        let mut summary = Ok(format!("{count} {}", if count == 1 { "case" } else { "cases" }));
        let mut counterexample = Value::Null;
        if let Some(Counterexample { operands, reason }) = found {
            let operands = operands.iter().map(i128::to_string).collect::<Vec<_>>().join(",");
            let replay = replay(contract.name, &operands);
            summary = Err(format!("{reason}\noperands  {operands}\nreplay    {replay}"));
            counterexample = json!({"operands": operands, "reason": reason, "replay": replay});
        }
        Ok(Outcome { test: contract.name, summary, details: json!({"cases": count, "counterexample": counterexample}) })
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        if backend.backend == BackendName::Cpu {
            return Err(Error::Input("`gptx selftest` runs PTX, so its back ends are emu and cuda".into()));
        }
        if self.record && backend.backend != BackendName::Cuda {
            return Err(Error::Input("--record needs --backend cuda: the digests must come from a real GPU".into()));
        }
        let (output, modules) = (options.open()?, backend.modules()?);
        let (contracts, with_instructions) = match &self.primitive {
            None => (selftest::contracts(), true),
            Some(typed) if typed.eq_ignore_ascii_case(INSTRUCTIONS) && self.operands.is_none() => (Vec::new(), true),
            Some(typed) => (vec![Contract::find(&modules, typed)?], false),
        };
        let (chosen, devices) = backend.choose(BackendName::Emu)?;
        if self.record {
            let record = instructions::record(&*devices[0])?;
            return output.write(|to| to.write_all(record.as_bytes()));
        }

        let replay = |primitive: &str, operands: &str| replay_command(backend, chosen.name(), primitive, operands);
        let (mut text, mut rows, mut failed) = (String::new(), Vec::new(), Vec::new());
        for device in devices.iter().map(|device| &**device) {
            let primitives = contracts.iter().map(|contract| self.test(contract, device, &modules, replay));
            let mut outcomes = primitives.collect::<Result<Vec<_>>>()?;
            if with_instructions {
                outcomes.push(test_instructions(device, backend)?);
            }
            let table = Table::from_iter(outcomes.iter().map(|outcome| outcome.row(device)));
            text += &format!("On {}:\n{}", device.name(), table.text());
            rows.extend(table.objects());
            failed.extend(outcomes.iter().filter(|outcome| outcome.summary.is_err()).map(|outcome| outcome.test));
        }
        options.report(&output, &text, &json!({"backend": chosen.name(), "seed": self.seed, "rows": rows}))?;
        match failed[..] {
            [] => Ok(()),
            _ => Err(Error::Check(format!("the self-test failed for {}", failed.join(", ")))),
        }
    }
}
