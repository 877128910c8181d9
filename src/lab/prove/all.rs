//! `gptx prove all`: the proofs of every primitive, every built-in kernel, every shape of pass, and whole transforms.

use super::job::{Settings, Statement, canonical_tables, formula_of, with_statement};
use super::outcome::Outcome;
use super::primitive::prove_primitive;
use super::session::{Expected, Session};
use crate::device::{Loader, Modules};
use crate::error::Result;
use crate::field::Sample;
use crate::lab::bounds::{Assumption, BUILDS, Elements, each_shape, emulator};
use crate::lab::catalog::{self, BuiltIn, Runner, ValueProof};
use crate::lab::selftest::contracts;
use crate::ops::ntt::KernelChoice;
use rayon::prelude::*;
use std::sync::Arc;
use std::time::Instant;

/// Proves one tile of each shape of pass in one build of a pass kernel, against the blueprint of that tile.
fn prove_shapes(modules: &Modules, build: (u32, KernelChoice), settings: Settings) -> Result<Vec<Outcome>> {
    let mut session = Session::new(settings.is_edited);
    each_shape(modules, build, |name, example, buffers, launch| {
        let start = Instant::now();
        let [inputs, outputs] = example
            .schedule
            .last_tile(example.pass)
            .map(|(buffer, words)| Vec::from_iter(words.into_iter().map(|word| buffers[buffer].address() + 8 * word)));
        // The cosets of an LDE read the same words.
        let mut point = rustc_hash::FxHashMap::default();
        let word =
            |&address: &u64| point.entry(address).or_insert_with(|| Sample::<1>::random(&mut session.rng)).value[0];
        let blueprint = example.schedule.tile_blueprint(example.pass, &Vec::from_iter(inputs.iter().map(word)));
        let tables = Vec::from_iter(buffers[3..4].iter().map(|table| table.address()..table.address() + table.bytes()));
        let (inputs, formula) = (point.into_iter().collect(), formula_of(blueprint, 1));
        let expected = Expected { inputs, formula, outputs, tables, wants_matrix: false };

        let data = (0..3).map(|buffer| Assumption::whole(buffer, Elements::ANY));
        let factors = canonical_tables(catalog::twiddle_factors(&example.schedule)).into_iter().map(Into::into);
        session.prover.prepare(buffers, &Vec::from_iter(data.chain(factors)), 0..buffers.len());
        Ok(session.check([Ok(launch)], &expected, settings.time_limit)?.outcome.finished(&name, start))
    })
}

/// Proves kernels of one module and their companions, in one session.
fn prove_kernels(modules: &Modules, kernels: Vec<Box<dyn BuiltIn>>, settings: Settings) -> Result<Vec<Outcome>> {
    let (emulator, module_name) = (Arc::new(emulator()), kernels[0].module_name());
    let (loader, module) = (Loader::new(emulator.clone(), modules.clone()), modules.get(&module_name)?);
    let mut session = Session::new(settings.is_edited);
    let mut prove = |statement: &Statement| {
        let runner = Runner::with_kernels(statement.job, &*emulator, |entry| loader.kernel(&module_name, entry))?;
        statement.decide(&mut session, &runner, settings)
    };
    let with_companions = kernels.into_iter().flat_map(|kernel| {
        let companions = kernel.companions();
        [kernel].into_iter().chain(companions)
    });
    with_companions.map(|kernel| with_statement(&emulator, (kernel, module.clone()), &mut prove)).collect()
}

/// The built-in kernels and the whole transforms, in groups that share a module and the first word of their names.
fn kernel_groups() -> Vec<Vec<Box<dyn BuiltIn>>> {
    let (mut groups, mut names) = (Vec::<(_, Vec<_>)>::new(), std::collections::HashSet::new());
    for kernel in catalog::whole_transforms().into_iter().chain(catalog::built_ins()) {
        let (name, module) = (kernel.name(), kernel.module_name());
        let key = (module, name.split('-').next().map(str::to_owned));
        match groups.iter_mut().find(|(other, _)| *other == key) {
            _ if matches!(kernel.value_proof(), ValueProof::Skip(_)) || !names.insert(name) => {}
            Some((_, group)) => group.push(kernel),
            None => groups.push((key, vec![kernel])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Proves everything that [`left_out`] does not list.
pub fn prove_all(modules: &Modules, settings: Settings) -> Result<Vec<Outcome>> {
    type Task<'a> = Box<dyn FnOnce() -> Result<Vec<Outcome>> + Send + 'a>;
    let provable = contracts().into_iter().filter(|contract| contract.obstacle().is_none());
    let primitives = provable.map(|contract| -> Task {
        Box::new(move || Ok(vec![prove_primitive(&contract, modules, settings.time_limit)?]))
    });
    let shapes = BUILDS.map(|build| -> Task { Box::new(move || prove_shapes(modules, build, settings)) });
    let kernels =
        kernel_groups().into_iter().map(|group| -> Task { Box::new(move || prove_kernels(modules, group, settings)) });
    // The tasks are started in order, which has the long ones well before the end.
    let tasks = primitives.chain(shapes).chain(kernels).enumerate().collect::<Vec<_>>().into_iter().par_bridge();
    let mut outcomes = tasks.map(|(index, task)| Ok((index, task()?))).collect::<Result<Vec<_>>>()?;
    outcomes.sort_by_key(|&(index, _)| index);
    Ok(outcomes.into_iter().flat_map(|(_, outcomes)| outcomes).collect())
}

/// The primitives and the built-in kernels that [`prove_all`] leaves out, each with the reason.
pub fn left_out() -> impl Iterator<Item = (String, &'static str)> {
    let primitives =
        contracts().into_iter().filter_map(|contract| Some((contract.name.to_owned(), contract.obstacle()?)));
    primitives.chain(catalog::built_ins().into_iter().filter_map(|kernel| match kernel.value_proof() {
        ValueProof::Skip(reason) => Some((kernel.name(), reason)),
        ValueProof::Blueprint { .. } | ValueProof::Formula => None,
    }))
}
