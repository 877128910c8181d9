//! `gptx selftest`.

use super::backend::{self, BackendName};
use super::{numbers, output, progress};
use crate::device::Backend;
use crate::device::Modules;
use crate::error::{Error, Result};
use crate::lab::selftest::{self, Contract, Counterexample, instructions};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// In the place of a primitive's name, this picks the comparison of the emulator with hardware.
const INSTRUCTIONS: &str = "instructions";

/// Test the primitives on hard-random operands against num-bigint, and the emulator's instructions against a GPU
#[derive(clap::Args)]
pub struct Arguments {
    /// Test only this primitive, or only the `instructions`
    primitive: Option<String>,
    /// Draw the primitives' operands from this seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The number of cases for each primitive
    #[arg(long, value_name = "N", default_value_t = 100_000, allow_negative_numbers = true)]
    #[arg(value_parser = numbers::count(1_000_000_000))]
    count: u32,
    /// Try just these operands, as a counterexample gives them
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(value_parser = numbers::integer)]
    #[arg(requires = "primitive", conflicts_with_all = ["seed", "count"])]
    operands: Option<Vec<i128>>,
    /// Write a GPU's digests of the instructions, which the emulator is held to where there is no GPU
    #[arg(long, conflicts_with_all = ["primitive", "seed", "count", "json"])]
    record: bool,
}

#[derive(Default)]
struct Report {
    text: String,
    rows: Vec<Value>,
    failed: Vec<&'static str>,
}

/// The command that tries one case again.
fn replay(device: &dyn Backend, options: &backend::Options, primitive: &str, operands: &str) -> String {
    let backend = if device.is_emulated() { BackendName::Emu } else { BackendName::Cuda };
    let mut words = vec!["gptx", "selftest", primitive, "--backend", backend.name()];
    words.extend(options.replacements().iter().flat_map(|replacement| ["--replace", replacement]));
    format!("{} --operands {operands}", shlex::try_join(words).expect("an argument holds no NUL"))
}

impl Report {
    fn instructions(&mut self, device: &dyn Backend, options: &backend::Options) -> Result<()> {
        let gpu = (!device.is_emulated()).then_some(device);
        let instructions::Verdict { judge, forms, differences } = instructions::judge(&options.emulator(), gpu)?;
        if differences.is_empty() {
            self.text += &format!("{INSTRUCTIONS:<14}ok, the emulator agrees with {judge} on {forms} forms\n");
        } else {
            self.text += &format!(
                "{INSTRUCTIONS:<14}FAILED: the emulator differs from {judge}\n  {}\n",
                differences.join("\n  ")
            );
            self.failed.push(INSTRUCTIONS);
        }
        self.rows.push(json!({
            "device": device.name(),
            "test": INSTRUCTIONS,
            "judge": judge,
            "forms": forms,
            "differences": differences,
        }));
        Ok(())
    }
}

impl Arguments {
    fn primitive(
        &self,
        report: &mut Report,
        contract: &Contract,
        device: &dyn Backend,
        modules: &Modules,
        options: &backend::Options,
    ) -> Result<()> {
        let name = contract.name;
        let (cases, outcome) = if let Some(case) = &self.operands {
            contract.admit(case)?;
            (1, contract.test(device, modules, [case.clone()].into_iter())?)
        } else {
            let drawn = AtomicU64::new(0);
            let cases = contract.cases(self.seed, self.count as usize).inspect(|_| _ = drawn.fetch_add(1, Relaxed));
            (
                self.count,
                progress::showing(
                    name,
                    self.count.into(),
                    || drawn.load(Relaxed),
                    || contract.test(device, modules, cases),
                )?,
            )
        };
        let mut row = json!({"device": device.name(), "test": name, "cases": cases, "counterexample": null});
        if let Some(Counterexample { operands, reason }) = outcome {
            let operands = operands.iter().map(i128::to_string).collect::<Vec<_>>().join(",");
            let replay = replay(device, options, name, &operands);
            report.text += &format!(
                "{name:<14}FAILED: {}\n  operands  {operands}\n  replay    {replay}\n",
                reason.replace('\n', "\n  ")
            );
            row["counterexample"] = json!({"operands": operands, "reason": reason, "replay": replay});
            report.failed.push(name);
        } else {
            report.text += &format!("{name:<14}ok, {cases} {}\n", if cases == 1 { "case" } else { "cases" });
        }
        report.rows.push(row);
        Ok(())
    }

    /// The primitives to test, and whether to test the instructions.
    fn selection(&self, modules: &Modules) -> Result<(Vec<Contract>, bool)> {
        match &self.primitive {
            None => Ok((selftest::contracts(), true)),
            Some(typed) if typed.eq_ignore_ascii_case(INSTRUCTIONS) && self.operands.is_none() => {
                Ok((Vec::new(), true))
            }
            Some(typed) => {
                let name = modules.primitive(typed)?;
                let contract = selftest::contracts().into_iter().find(|contract| contract.name == name);
                let helper = || {
                    Error::Input(format!("`{name}` is a helper, which is tested through the primitives that call it"))
                };
                Ok((vec![contract.ok_or_else(helper)?], false))
            }
        }
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        if backend.backend == BackendName::Cpu {
            return Err(Error::Input("`gptx selftest` runs PTX, so its back ends are emu and cuda".into()));
        }
        if self.record && backend.backend != BackendName::Cuda {
            return Err(Error::Input("--record needs --backend cuda: the emulator cannot vouch for itself".into()));
        }
        let (output, modules) = (options.open()?, backend.modules()?);
        let ((contracts, with_instructions), chosen) = (self.selection(&modules)?, backend.choose()?);
        if self.record {
            let record = instructions::record(&*chosen.devices[0])?;
            return output.write(|to| to.write_all(record.as_bytes()));
        }

        let mut report = Report::default();
        for device in &chosen.devices {
            report.text += &format!("On {}:\n", device.name());
            contracts
                .iter()
                .try_for_each(|contract| self.primitive(&mut report, contract, &**device, &modules, backend))?;
            if with_instructions {
                report.instructions(&**device, backend)?;
            }
        }
        let Report { text, rows, failed } = report;
        options.report(&output, &text, &json!({"backend": chosen.backend.name(), "seed": self.seed, "rows": rows}))?;
        if failed.is_empty() {
            Ok(())
        } else {
            Err(Error::Check(format!("the self-test failed for {}", failed.join(", "))))
        }
    }
}
