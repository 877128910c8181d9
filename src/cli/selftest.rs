//! `gptx selftest`.

use super::backend::{self, Backend};
use super::{numbers, output, progress};
use crate::analysis::selftest::{self, Case, Contract, Counterexample};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::modules::Modules;
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Test the primitives on hard-random operands against num-bigint
#[derive(clap::Args)]
pub struct Arguments {
    /// Test only this primitive
    primitive: Option<String>,
    /// Draw the operands from this seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The number of cases for each primitive
    #[arg(long, value_name = "N", default_value_t = 100_000, allow_negative_numbers = true, value_parser = numbers::count(1_000_000_000))]
    count: u32,
    /// Try just these operands, as a counterexample gives them
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', allow_hyphen_values = true, value_parser = numbers::integer)]
    #[arg(requires = "primitive", conflicts_with_all = ["seed", "count"])]
    operands: Option<Case>,
}

/// The command that tries one case again.
fn replay(backend: Backend, options: &backend::Options, primitive: &str, operands: &str) -> String {
    let mut words = vec!["gptx", "selftest", primitive, "--backend", backend.name()];
    words.extend(options.replacements().iter().flat_map(|replacement| ["--replace", replacement]));
    format!("{} --operands {operands}", shlex::try_join(words).expect("an argument holds no NUL"))
}

impl Arguments {
    fn test(&self, contract: &Contract, device: &dyn Device, modules: &Modules) -> Result<Option<Counterexample>> {
        if let Some(case) = &self.operands {
            contract.admit(case)?;
            return contract.test(device, modules, [case.clone()].into_iter());
        }
        let drawn = AtomicU64::new(0);
        let cases = contract.cases(self.seed, self.count as usize).inspect(|_| _ = drawn.fetch_add(1, Relaxed));
        progress::showing(
            contract.name,
            self.count.into(),
            || drawn.load(Relaxed),
            || contract.test(device, modules, cases),
        )
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        if backend.backend == Backend::Cpu {
            return Err(Error::Input("`gptx selftest` runs PTX, so its back ends are emu and cuda".into()));
        }
        let (output, modules) = (options.open()?, backend.modules()?);
        let mut contracts = selftest::contracts();
        if let Some(typed) = &self.primitive {
            let name = modules.primitive(typed)?;
            contracts.retain(|contract| contract.name == name);
            if contracts.is_empty() {
                return Err(Error::Input(format!(
                    "`{name}` is a helper, which is tested through the primitives that call it"
                )));
            }
        }
        let chosen = backend.choose()?;

        let cases = if self.operands.is_some() { 1 } else { self.count };
        let (mut text, mut rows, mut failed) = (String::new(), Vec::new(), Vec::new());
        for device in &chosen.devices {
            text += &format!("On {}:\n", device.name());
            for contract in &contracts {
                let name = contract.name;
                let mut row =
                    json!({"device": device.name(), "primitive": name, "cases": cases, "counterexample": null});
                if let Some(Counterexample { operands, reason }) = self.test(contract, &**device, &modules)? {
                    let operands = operands.iter().map(i128::to_string).collect::<Vec<_>>().join(",");
                    let replay = replay(chosen.backend, backend, name, &operands);
                    text += &format!(
                        "{name:<14}FAILED: {}\n  operands  {operands}\n  replay    {replay}\n",
                        reason.replace('\n', "\n  ")
                    );
                    row["counterexample"] = json!({"operands": operands, "reason": reason, "replay": replay});
                    failed.push(name);
                } else {
                    text += &format!("{name:<14}ok, {cases} {}\n", if cases == 1 { "case" } else { "cases" });
                }
                rows.push(row);
            }
        }
        options.report(&output, &text, &json!({"backend": chosen.backend.name(), "seed": self.seed, "rows": rows}))?;
        if failed.is_empty() {
            Ok(())
        } else {
            Err(Error::Check(format!("the self-test failed for {}", failed.join(", "))))
        }
    }
}
