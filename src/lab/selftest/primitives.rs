//! Runs a primitive on test cases, and checks each result against its contract.
//!
//! A primitive with a shift amount is called twice for each case: with the amount as a constant, which the linker
//! resolves, and with the amount in a register. On the emulator, a separate run also checks the primitive's `@range`
//! and `@no-wrap` marks.

use super::contract::{Case, Contract};
use super::hard::Hard;
use super::harness::{Harness, Needs, register_list};
use crate::device::{Backend, Emulator, Modules};
use crate::emu::{CARDS, FaultKind, Options};
use crate::error::{Error, Result};
use rayon::prelude::*;

/// The most cases in one kernel launch. This bounds the memory use, whatever the count.
const CHUNK: usize = 1 << 16;
/// A block that executes more operations than this is in an endless loop.
pub const STEP_LIMIT: u64 = 2_000_000;

/// A case for which a primitive breaks its contract or one of its marks.
#[derive(Debug)]
pub struct Counterexample {
    pub operands: Case,
    /// What is wrong, in a few lines.
    pub reason: String,
}

impl Contract {
    /// The contract of the primitive that the user calls `typed`.
    pub fn find(modules: &Modules, typed: &str) -> Result<Self> {
        let name = modules.primitive(typed)?;
        super::contracts::contracts().into_iter().find(|contract| contract.name == name).ok_or_else(|| {
            Error::Input(format!("`{name}` is a helper, which is tested through the primitives that call it"))
        })
    }

    /// Generates `count` hard cases. The shift amounts take turns. With 1024 cases or more, the amount changes only
    /// every 32 cases, so that a warp does not diverge.
    pub fn cases(&self, seed: u64, count: usize) -> impl Iterator<Item = Case> {
        let mut hard = Hard::new(seed);
        let run = if count >= 32 * 32 { 32 } else { 1 };
        (0..count).map(move |index| {
            let mut case = hard.case(&self.inputs, index);
            case.extend(self.shifts.map(|shifts| (index / run % shifts as usize) as i128));
            case
        })
    }

    /// A harness that calls the primitive. With a shift amount there are two calls, and so two results in each row.
    pub fn harness(&self, device: &dyn Backend, modules: &Modules) -> Result<Harness> {
        let inputs: Vec<_> = self.registers().into_iter().map(|(_, ty)| ty).collect();
        let shape = self.output.shape();
        let call = |result: usize, arguments: String| {
            let results = register_list("out", result * shape.registers..(result + 1) * shape.registers);
            format!("call ({results}), {}, ({arguments});\n", self.name)
        };
        let results = 1 + usize::from(self.shifts.is_some());
        let mut body = String::new();
        if let Some(shifts) = self.shifts {
            let k = inputs.len() - 1;
            body += ".reg .pred chosen;\n";
            for amount in 0..shifts {
                let constant_call = call(0, format!("{}, {amount}", register_list("in", 0..k)));
                body += &format!("setp.eq.u32 chosen, in{k}, {amount}; @chosen {constant_call}");
            }
        }
        body += &call(results - 1, register_list("in", 0..inputs.len()));
        Harness::new(
            device,
            modules,
            Needs { sm: 80, ..Needs::default() },
            [inputs, self.output.types().repeat(results)],
            &body,
        )
    }

    /// Runs the primitive on `device` for each case, and returns the first case that fails.
    pub fn test(
        &self,
        device: &dyn Backend,
        modules: &Modules,
        mut cases: impl Iterator<Item = Case>,
    ) -> Result<Option<Counterexample>> {
        let harness = self.harness(device, modules)?;
        let checker = Emulator::new(&CARDS[0], u64::MAX).with_options(Options::LITERAL).with_step_limit(STEP_LIMIT);
        let checker_harness = device.is_emulated().then(|| self.harness(&checker, modules)).transpose()?;
        loop {
            let cases: Vec<_> = cases.by_ref().take(CHUNK).collect();
            if cases.is_empty() {
                return Ok(None);
            }
            let table: Vec<_> = cases.iter().flatten().map(|&register| register as u64).collect();
            // The run that checks the marks goes first, because only it has a step limit against endless loops.
            let fault = checker_harness.as_ref().map_or(Ok(None), |harness| harness.check_marks(&checker, &table))?;
            let from_fault = fault.as_ref().map(|fault| {
                let inlined = fault.place.as_ref().and_then(|place| place.inlined.as_ref());
                let reason = inlined.map_or(String::new(), |(_, origin)| format!("{origin}: ")) + &fault.message;
                Counterexample { operands: cases[Harness::row(fault.thread)].clone(), reason }
            });
            if fault.is_some_and(|fault| fault.kind != FaultKind::Mark) {
                return Ok(from_fault);
            }
            let results = harness.run(device, &table)?;
            let rows = cases.par_iter().zip(results.par_chunks(results.len() / cases.len()));
            let wrong = rows.find_map_first(|(case, row)| {
                Some(Counterexample { reason: self.fault_in(case, row)?, operands: case.clone() })
            });
            if let Some(found) = wrong.or(from_fault) {
                return Ok(Some(found));
            }
        }
    }
}
