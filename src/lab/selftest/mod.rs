//! The hard-random tester of the primitives.
//!
//! A primitive with a shift amount is called with each amount both as a constant, which the linker resolves, and in a
//! register. Results are compared with `num-bigint`. The emulator also holds the primitive to its own marks.

mod contracts;
mod field_contracts;
mod forms;
mod hard;
mod harness;
mod hash_contracts;
pub mod instructions;
#[cfg(test)]
mod tests;

pub use contracts::{Contract, all as contracts};

use crate::device::Modules;
use crate::device::{Backend, Emulator};
use crate::emu::{CARDS, MarkChecker, Options};
use crate::error::{Error, Result};
use hard::Hard;
use harness::Harness;
use num_bigint::BigInt;
use num_integer::Integer;
use rayon::prelude::*;

/// The cases in one launch, which bounds the memory for any count.
const CHUNK: usize = 1 << 16;
/// No primitive needs this many operations. One that does is in an endless loop.
const STEP_LIMIT: u64 = 2_000_000;

/// A primitive's input registers in order, with the shift amount last if it has one.
pub type Case = Vec<i128>;

#[derive(Debug)]
pub struct Counterexample {
    pub operands: Case,
    /// What is wrong, in a few lines.
    pub reason: String,
}

impl Contract {
    /// The range and PTX type of each register of a case.
    fn registers(&self) -> Vec<(std::ops::RangeInclusive<i128>, &'static str)> {
        let data =
            self.inputs.iter().flat_map(|input| input.ranges().into_iter().map(|range| (range, input.form.shape().1)));
        data.chain(self.shifts.map(|count| (0..=i128::from(count) - 1, "u32"))).collect()
    }

    /// `count` hard cases. Each run of 32, which a warp executes, has one shift amount, and they take turns.
    pub fn cases(&self, seed: u64, count: usize) -> impl Iterator<Item = Case> {
        let mut hard = Hard::new(seed);
        let run = if count >= 32 * 32 { 32 } else { 1 };
        (0..count).map(move |index| {
            let mut case = hard.case(&self.inputs, index);
            case.extend(self.shifts.map(|shifts| (index / run % shifts as usize) as i128));
            case
        })
    }

    /// Refuses operands that the primitive makes no promise about.
    pub fn admit(&self, case: &Case) -> Result<()> {
        let registers = self.registers();
        if case.len() != registers.len() {
            return Err(Error::Input(format!("{} takes {} operands, not {}", self.name, registers.len(), case.len())));
        }
        match case.iter().zip(&registers).enumerate().find(|(_, (value, (range, _)))| !range.contains(value)) {
            Some((index, (value, (range, _)))) => Err(Error::Input(format!(
                "operand {} of {} is from {} to {}, not {value}",
                index + 1,
                self.name,
                range.start(),
                range.end()
            ))),
            None if self.operands(case).iter().zip(&self.inputs).all(|(own, input)| input.form.admits(own)) => Ok(()),
            None => Err(Error::Input(format!("each four operands of {} are a number below the modulus", self.name))),
        }
    }

    /// The registers of each input.
    fn operands<'a>(&self, mut case: &'a [i128]) -> Vec<&'a [i128]> {
        self.inputs.iter().filter_map(|input| case.split_off(..input.form.shape().0)).collect()
    }

    /// The harness. With a shift amount it has two results: for the constant, and for the register.
    fn harness(&self, device: &dyn Backend, modules: &Modules) -> Result<Harness> {
        let inputs: Vec<_> = self.registers().into_iter().map(|(_, ty)| ty).collect();
        let (count, ty, _) = self.output.shape();
        let list = |name: &str, range: std::ops::Range<usize>| {
            range.map(|index| format!("{name}{index}")).collect::<Vec<_>>().join(", ")
        };
        let call = |first: usize, arguments: String| {
            format!("call ({}), {}, ({arguments});\n", list("out", first..first + count), self.name)
        };
        let Some(shifts) = self.shifts else {
            return Harness::new(
                device,
                modules,
                80,
                [&inputs, &vec![ty; count]],
                &call(0, list("in", 0..inputs.len())),
            );
        };
        let k = inputs.len() - 1;
        let constant = |amount| {
            format!(
                "setp.eq.u32 chosen, in{k}, {amount}; @chosen {}",
                call(0, format!("{}, {amount}", list("in", 0..k)))
            )
        };
        let body = format!(
            ".reg .pred chosen;\n{}{}",
            (0..shifts).map(constant).collect::<String>(),
            call(count, list("in", 0..k + 1))
        );
        Harness::new(device, modules, 80, [&inputs, &vec![ty; 2 * count]], &body)
    }

    /// What is wrong with one row of results, if anything.
    fn judge(&self, case: &Case, row: &[u64]) -> Option<String> {
        let (data, k) =
            if self.shifts.is_some() { (&case[..case.len() - 1], case[case.len() - 1] as u32) } else { (&case[..], 0) };
        let ranges = (self.output_ranges)(k, data);
        let modulus = self.output.modulus();
        let reduce = |value: BigInt| if self.output.is_exact() { value } else { value.mod_floor(&modulus) };
        let expected = reduce((self.expected)(k, &self.operands(data)));

        let (count, ty, _) = self.output.shape();
        row.chunks(count).zip(["", " with the shift amount in a register"]).find_map(|(bits, how)| {
            let result: Vec<_> = bits
                .iter()
                .map(|&bits| if ty.starts_with('s') { i128::from(bits as i64) } else { bits.into() })
                .collect();
            let actual = reduce(self.output.value(&result));
            let fault = match result.iter().zip(&ranges).find(|(register, range)| !range.contains(register)) {
                _ if actual != expected => "the value is wrong".to_owned(),
                Some((register, range)) => {
                    format!("the value is right mod p, but {register} is outside {} to {}", range.start(), range.end())
                }
                None if !self.output.admits(&result) => "the value is right, but not below the modulus".to_owned(),
                None => return None,
            };
            Some(format!("{fault}{how}\nresult    {result:?}, which is {actual:016X}\nexpected  {expected:016X}"))
        })
    }

    /// Tries `cases` on a device, and returns the first that fails.
    pub fn test(
        &self,
        device: &dyn Backend,
        modules: &Modules,
        mut cases: impl Iterator<Item = Case>,
    ) -> Result<Option<Counterexample>> {
        let harness = self.harness(device, modules)?;
        let watcher = Emulator::new(&CARDS[0], u64::MAX).with_options(Options::LITERAL).with_step_limit(STEP_LIMIT);
        let watched = device.is_emulated().then(|| self.harness(&watcher, modules)).transpose()?;
        loop {
            let cases: Vec<_> = cases.by_ref().take(CHUNK).collect();
            if cases.is_empty() {
                return Ok(None);
            }
            let table: Vec<_> = cases.iter().flatten().map(|&register| register as u64).collect();
            // The watched run goes first, as it is the one that survives an endless loop.
            let watch = |watched: &Harness| {
                watched.with_launch(&watcher, &table, |launch, _| {
                    watcher.grid_of(launch).map(|(grid, global)| grid.run_observed(&global, &mut MarkChecker).err())
                })
            };
            let fault = watched.as_ref().map(watch).transpose()?.flatten();
            let from_fault = fault.as_ref().map(|fault| {
                let place = fault
                    .place
                    .as_ref()
                    .and_then(|place| place.inlined.as_ref())
                    .map_or(String::new(), |(_, origin)| format!("{origin}: "));
                Counterexample {
                    operands: cases[Harness::row(fault.thread)].clone(),
                    reason: format!("{place}{}", fault.message),
                }
            });
            if fault.is_some_and(|fault| fault.kind != crate::emu::FaultKind::Mark) {
                return Ok(from_fault);
            }
            let results = harness.run(device, &table)?;
            let rows = cases.par_iter().zip(results.par_chunks(results.len() / cases.len()));
            let wrong = rows.find_map_first(|(case, row)| {
                Some(Counterexample { reason: self.judge(case, row)?, operands: case.clone() })
            });
            if let Some(found) = wrong.or(from_fault) {
                return Ok(Some(found));
            }
        }
    }
}
