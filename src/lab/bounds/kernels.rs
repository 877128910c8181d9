//! Proofs that nothing wraps by accident: of one setup, and of all the kernels that ship.

use crate::device::Modules;
use crate::device::{Argument, Backend, Emulator, Launch};
use crate::emu::CARDS;
use crate::error::Result;
use crate::lab::bench::chains::Form;
use crate::lab::bounds::{Elements, OPTIONS, Prover, Report};
use crate::lab::catalog::{BuiltIn, Setup, Unknown};
use crate::ops::Mode;
use crate::ops::merkle::Approach;
use crate::ops::ntt::{self, ENTRY, LoadedSchedule, Schedule, Tuning};
use rayon::prelude::*;
use std::sync::Arc;

fn prove_launches(
    prover: &mut Prover,
    emulator: &Emulator,
    launches: &[Launch],
    unknowns: &[Unknown],
) -> Result<Report> {
    for Unknown { argument, bytes, elements } in unknowns {
        if let Argument::Buffer(buffer) = launches[0].arguments[*argument] {
            prover.assume(
                buffer.address() + bytes.start..buffer.address() + bytes.end.min(buffer.bytes().next_multiple_of(4)),
                *elements,
            );
        }
    }
    for launch in launches {
        let (grid, global) = emulator.grid_of(launch)?;
        prover.launch(&grid, &global);
    }
    Ok(prover.report())
}

/// All the blocks of all its launches, on this emulator.
pub fn prove(emulator: Emulator, setup: &Setup, unknowns: &[Unknown]) -> Result<Report> {
    let emulator = emulator.with_options(OPTIONS);
    let placed = setup.place(&emulator)?;
    prove_launches(&mut Prover::default(), &emulator, &placed.launches(), unknowns)
}

fn emulator() -> Emulator {
    Emulator::new(&CARDS[0], u64::MAX).with_step_limit(crate::device::STEP_LIMIT).with_options(OPTIONS)
}

fn prove_built_in(modules: &Modules, kernel: BuiltIn, items: usize) -> Result<Report> {
    let (emulator, input) = (emulator(), kernel.input(items, 1));
    let setup = kernel.setup(kernel.module(modules)?, emulator.limits(), &input);
    let tables = kernel.unknown_tables(input.len(), emulator.limits().multiprocessors);
    prove(emulator, &setup, &[setup.unknowns(), tables].concat())
}

/// One block of each shape of pass, in the build for this generation of cards.
fn prove_shapes(modules: &Modules, sm: u32) -> Result<Vec<(String, Report)>> {
    let (emulator, mut prover) = (emulator(), Prover::default());
    let limits = crate::device::Limits { sm, ..*emulator.limits() };
    let name = ntt::module_name(&limits);
    let kernel = Arc::new(emulator.load(&modules.get(name)?, ENTRY)?);
    let each = ntt::shapes(&limits).into_iter().map(|(shape, example)| {
        let program = Schedule::new(&example.job, &limits, Tuning::default())?;
        let unknowns =
            [(0..3).map(|argument| Unknown::whole(argument, Elements::ANY)).collect(), Unknown::factors(&program)];
        // Memory that is never written is never there.
        let [input, output] = example.job.words(example.job.columns).map(|words| emulator.allocate(8 * words));
        let (plan, input, output) = (LoadedSchedule::new(&emulator, kernel.clone(), program)?, input?, output?);
        let launch = plan.launch([&input, &output], &example.launch);
        Ok((format!("{name}: {shape}"), prove_launches(&mut prover, &emulator, &[launch], &unknowns.concat())?))
    });
    each.collect()
}

/// Every kernel that computes in Goldilocks: each build and each entry, with the fewest items that reach all its arithmetic.
pub fn prove_all(modules: &Modules) -> Result<Vec<(String, Report)>> {
    let items = |kernel| match kernel {
        BuiltIn::Ntt32 | BuiltIn::Scale => Some(kernel.few_items()),
        BuiltIn::Ntt1024(_, Mode::Full | Mode::ComputeOnly) | BuiltIn::Rescue(_, _, Mode::Full) => Some(1),
        BuiltIn::Field(form, _) if form != Form::Bn254 => Some(1),
        BuiltIn::Merkle(_, Approach::Scratchpad) => Some(2),
        _ => None,
    };
    let kernels = Vec::from_iter(BuiltIn::all().filter_map(|kernel| Some((kernel, items(kernel)?))));
    let named = kernels
        .into_par_iter()
        .map(|(kernel, items)| Ok(vec![(kernel.name(), prove_built_in(modules, kernel, items)?)]));
    let all = named.chain([90, 80].into_par_iter().map(|sm| prove_shapes(modules, sm)));
    Ok(all.with_max_len(1).collect::<Result<Vec<_>>>()?.concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emu::{Observer, Problem, View, Words, lanes_of};
    use crate::lab::bounds::Interval;
    use crate::ptx::ast::{MarkKind, Type};

    /// Holds each value of a stage to its reported range, and keeps the largest limb.
    struct Judge<'a>(&'a Report, i128);

    impl Observer<Words> for Judge<'_> {
        fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
            let Some(mark) = view.mark().filter(|mark| matches!(mark.kind, MarkKind::Stage { .. })) else {
                return Ok(());
            };
            for lane in lanes_of(view.active) {
                let operands = Vec::from_iter(view.marked(mark, lane).skip(1));
                let is_it = |name| {
                    mark.kind
                        .names(name)
                        .is_some_and(|number| number.is_none_or(|own| own == operands.last().unwrap().0))
                };
                let stage = self.0.stages.iter().find(|stage| is_it(&stage.name)).unwrap();
                for (&(range, signed), &(raw, bits)) in stage.parts.iter().zip(&operands) {
                    let value = Type::for_range(-i128::from(signed.is_some()), bits).value(raw);
                    assert!(Interval::new(value, value).is_within(range), "{value} in {stage:?}");
                    self.1 = self.1.max(if stage.form == "limbs" { value } else { 0 });
                }
            }
            Ok(())
        }
    }

    /// The input has random words, edge words and a run of the largest.
    #[test]
    fn concrete_runs_stay_inside_the_reported_ranges_and_come_near_them() {
        for name in ["ntt32", "ntt1024-tuned", "ntt1024-tuned-compact", "ntt1024-classic", "ntt-log10", "rescue-rpx"] {
            let (kernel, modules, emulator) = (BuiltIn::named(name).unwrap(), Modules::default(), emulator());
            let report = prove_built_in(&modules, kernel, 1).unwrap();
            let setup = kernel.setup(kernel.module(&modules).unwrap(), emulator.limits(), &kernel.input(8, 5));
            let (placed, mut judge) = (setup.place(&emulator).unwrap(), Judge(&report, 0));
            for launch in placed.launches() {
                let (grid, global) = emulator.grid_of(&launch).unwrap();
                grid.run_observed(&global, &mut judge).unwrap();
            }
            let limbs = report.stages.iter().filter(|stage| stage.form == "limbs").flat_map(|stage| &stage.parts);
            let reported = limbs.map(|(range, _)| range.high).max().unwrap_or(0);
            assert!(report.failures.is_empty() && 2 * judge.1 >= reported, "{name}: {} of {reported}", judge.1);
        }
    }
}
