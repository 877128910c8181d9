//! `gptx bounds all`: the proofs of the built-in kernels and of the two NTT pass kernels.
//!
//! The only atomics in these kernels are work counters, so the proofs trust one in any buffer. docs/bounds.md says why.

use super::assumptions::{Assumption, Elements};
use super::prover::{OPTIONS, Prover, prove};
use super::report::{Policy, Report};
use crate::device::{Backend, Emulator, Limits, Loader, Modules, RawBuffer, STEP_LIMIT, upload_new};
use crate::emu::{CARDS, Global, Grid};
use crate::error::Result;
use crate::lab::catalog::{self, BuiltIn, RangeProof};
use crate::ops::Mode;
use crate::ops::ntt::{self, Example, KernelChoice};
use rayon::prelude::*;
use std::sync::Arc;

/// An H100 with any amount of memory, which decodes kernels for a proof.
pub fn emulator() -> Emulator {
    Emulator::new(&CARDS[0], u64::MAX).with_step_limit(STEP_LIMIT).with_options(OPTIONS)
}

/// Proves a built-in kernel on an input of `items` items.
fn prove_built_in(modules: &Modules, kernel: &dyn BuiltIn, items: usize, policy: Policy) -> Result<Report> {
    let emulator = emulator();
    let input = kernel.input(items, 1);
    let job = kernel.job(modules.get(&kernel.module_name())?, emulator.limits(), &input);
    let assumptions = Assumption::for_job(&job, kernel.unknown_constants(emulator.limits(), &input), &[]);
    prove(emulator, &job, &assumptions, 0..job.buffers.len(), policy)
}

/// The builds of the pass kernels, each with its compute capability.
pub const BUILDS: [(u32, KernelChoice); 3] =
    [(90, KernelChoice::General), (80, KernelChoice::General), (90, KernelChoice::Fused)];

/// Calls `prove` for each shape of pass in one build of a pass kernel. A shape is a sequence of radix steps and
/// multiplications that some transform uses. `prove` gets the shape's name, its example, the example's four buffers, and
/// the launch of one block.
pub fn each_shape<T>(
    modules: &Modules,
    (sm, kernel): (u32, KernelChoice),
    mut prove: impl FnMut(String, &Example, &[&RawBuffer], (Grid, Global)) -> Result<T>,
) -> Result<Vec<T>> {
    let emulator = Arc::new(emulator());
    let loader = Loader::new(emulator.clone(), modules.clone());
    let each = ntt::shapes(&Limits { sm, ..*emulator.limits() }, kernel).into_iter().map(|(shape, example)| {
        let (schedule, (name, entry)) = (&example.schedule, example.schedule.kernel(Mode::Full));
        // These buffers can be huge, but the emulator allocates only the pages that are written.
        let [input, output] = example.spec.words(example.spec.columns).map(|words| emulator.allocate(8 * words));
        let tables = schedule.tables().expect("the examples' factors have a Gaussian form");
        let tables = upload_new(&*emulator, bytemuck::cast_slice(&tables))?;
        let buffers = [&input?, &output?, &emulator.allocate(schedule.scratch_bytes().max(8))?, &tables];
        let launch =
            emulator.grid_of(&example.launch.bind_on(&*emulator, &*loader.kernel(name, entry)?, &buffers)?)?;
        prove(format!("{name}: {shape}"), &example, &buffers, launch)
    });
    each.collect()
}

fn prove_shapes(modules: &Modules, build: (u32, KernelChoice), policy: Policy) -> Result<Vec<(String, Report)>> {
    let mut prover = Prover::new(policy);
    each_shape(modules, build, |name, example, buffers, launch| {
        let data = (0..3).map(|buffer| Assumption::whole(buffer, Elements::ANY));
        let factors = catalog::twiddle_factors(&example.schedule).into_iter().map(Into::into);
        prover.prepare(buffers, &Vec::from_iter(data.chain(factors)), 0..buffers.len());
        Ok((name, prover.prove([Ok(launch)])?))
    })
}

/// Proves every built-in kernel that [`skipped`] does not list, and every shape of pass in each build of a pass kernel.
/// Returns each proof's name and report.
pub fn prove_all(modules: &Modules, policy: Policy) -> Result<Vec<(String, Report)>> {
    let kernels = catalog::built_ins().into_par_iter().map(|kernel| match kernel.range_proof() {
        RangeProof::WithItems(items) => Ok(vec![(kernel.name(), prove_built_in(modules, &*kernel, items, policy)?)]),
        RangeProof::Skip(_) => Ok(Vec::new()),
    });
    let all = kernels.chain(BUILDS.into_par_iter().map(|build| prove_shapes(modules, build, policy)));
    Ok(all.with_max_len(1).collect::<Result<Vec<_>>>()?.concat())
}

/// The built-in kernels that [`prove_all`] leaves out, each with the reason.
pub fn skipped() -> impl Iterator<Item = (String, &'static str)> {
    catalog::built_ins().into_iter().filter_map(|kernel| match kernel.range_proof() {
        RangeProof::Skip(reason) => Some((kernel.name(), reason)),
        RangeProof::WithItems(_) => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::emu::{Observer, Problem, View, Words, lanes_of};
    use crate::lab::catalog::Runner;
    use crate::ptx::ast::{MarkKind, Type};

    /// Checks every value at a `@stage` mark against its reported range. The second field is the largest limb seen.
    struct RangeCheck<'a>(&'a Report, i128);

    impl Observer<Words> for RangeCheck<'_> {
        fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
            let Some(mark) = view.mark().filter(|mark| matches!(mark.kind, MarkKind::Stage { .. })) else {
                return Ok(());
            };
            for lane in lanes_of(view.active) {
                let operands = Vec::from_iter(view.marked(mark, lane).skip(1));
                let last = operands.last().map(|&(bits, _)| bits);
                let is_this_stage =
                    |name| mark.kind.names(name).is_some_and(|number| number.is_none() || number == last);
                let stage = self.0.stages.iter().find(|stage| is_this_stage(&stage.name)).unwrap();
                for (&(range, signed), &(raw, bits)) in stage.parts.iter().zip(&operands) {
                    let value = Type::for_range(-i128::from(signed.is_some()), bits).value(raw);
                    assert!((range.low..=range.high).contains(&value), "{value} in {stage:?}");
                    self.1 = self.1.max(if stage.form == "limbs" { value } else { 0 });
                }
            }
            Ok(())
        }
    }

    /// The input has random words, edge values, and items in which every word is `u64::MAX`.
    #[test]
    fn concrete_runs_stay_inside_the_reported_ranges_and_come_near_them() {
        for name in ["ntt32", "ntt1024-tuned", "ntt1024-tuned-compact", "ntt1024-classic", "ntt-log10", "rescue-rpx"] {
            let (kernel, modules, emulator) = (catalog::find(name).unwrap(), Modules::default(), emulator());
            let report = prove_built_in(&modules, &*kernel, 1, Policy::Marks).unwrap();
            let job = kernel.job(modules.get(&kernel.module_name()).unwrap(), emulator.limits(), &kernel.input(8, 5));
            let (runner, mut check) = (Runner::new(&job, &emulator).unwrap(), RangeCheck(&report, 0));
            for launch in runner.grids() {
                let (grid, global) = launch.unwrap();
                grid.run_observed(&global, &mut check).unwrap();
            }
            let limbs = report.stages.iter().filter(|stage| stage.form == "limbs").flat_map(|stage| &stage.parts);
            let reported = limbs.map(|(range, _)| range.high).max().unwrap_or(0);
            assert!(report.failures.is_empty() && 2 * check.1 >= reported, "{name}: {} of {reported}", check.1);
        }
    }
}
