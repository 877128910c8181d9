//! Times the [`Chains`] of one field operation, after checking a sample of the results against `num-bigint`.

use super::chains::{Chains, Field, Form, LoadedChains, Op, cpu, reference};
use super::{Results, Times, require_right, spread, timing};
use crate::Device;
use crate::device::{reserve_host_memory, run_and_read};
use crate::error::{Error, Result};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

/// The number of results that are checked in each grid.
const SAMPLE: usize = 16;

/// The default sides of the N x N grid, smallest first.
pub fn dimensions(device: &Device, is_quick: bool) -> &'static [u32] {
    let all: &[u32] = match device.kernels() {
        Some(backend) if backend.is_emulated() => &[8, 16, 32],
        Some(_) => &[512, 1024, 2048],
        None => &[16, 32, 64],
    };
    if is_quick { &all[..1] } else { all }
}

/// The default length of a chain: long enough that converting into and out of the form is about 1% of the time.
pub fn steps(field: Field, op: Op) -> u32 {
    match (field, op) {
        (_, Op::Add | Op::Sub) => 4096,
        (Field::Goldilocks, Op::Mul) => 2048,
        (Field::Bn254, Op::Mul) => 256,
        (Field::Goldilocks, _) => 32,
        (Field::Bn254, Op::Exp) => 1,
        (Field::Bn254, _) => 8,
    }
}

fn check(chains: &Chains, pairs: &[u64], device: &str, results: Results) -> Result<()> {
    let sample = Vec::from_iter(spread(chains.results(), SAMPLE)).into_par_iter();
    for (index, expected) in sample.map(|index| (index, reference::result(chains, pairs, index))).collect::<Vec<_>>() {
        let mut words = vec![0; expected.len()];
        results.read(index * words.len(), &mut words)?;
        let (kernel, op) = (chains.form.module_name(), chains.op.name());
        require_right(words == expected, format!("{kernel}-{op} on {device}, in thread {index}"))?;
    }
    Ok(())
}

/// Times one launch of the grid, or on the CPU the same work on all cores.
pub fn time(device: &Device, chains: Chains) -> Result<Times> {
    let element_words = chains.form.field().words();
    // Every bit is random, so that an exponent has the field's full width.
    let random = Xoshiro256PlusPlus::seed_from_u64(1).random_iter();
    let pairs: Vec<u64> = random.take(2 * chains.dimension as usize * element_words).collect();
    let Some(loader) = device.loader() else {
        reserve_host_memory(8 * (chains.results() * element_words) as u64)?;
        let mut results = vec![0; chains.results() * element_words];
        cpu::run(&chains, &pairs, &mut results);
        check(&chains, &pairs, "the CPU", Results::Host(&results))?;
        return timing::measure(false, || Ok(timing::host_seconds(|| cpu::run(&chains, &pairs, &mut results))));
    };
    let loaded = LoadedChains::new(loader, chains, &pairs)?;
    let stream = loader.device.stream()?;
    let launch = loaded.launch();
    let work = stream.prepare(&launch, 1)?;
    work()?;
    check(&chains, &pairs, loader.device.name(), Results::Device(&*stream, &loaded.results))?;
    timing::measure(loader.device.is_emulated(), || stream.time(&work))
}

/// Runs an N x N grid of chains of `steps` BN254 products on `device`, for the comparison in `benches/peer`.
///
/// `pairs` holds N pairs of elements, with four words to an element. Returns the grid's results, and the seconds of
/// each of `runs` further launches. Fails on the CPU, which runs no kernel.
pub fn time_bn254(device: &Device, pairs: &[u64], steps: u32, runs: usize) -> Result<(Vec<u64>, Vec<f64>)> {
    let loader = device.loader().ok_or(Error::Input("the CPU runs no kernel".into()))?;
    let chains = Chains { form: Form::Bn254, op: Op::Mul, dimension: pairs.len() as u32 / 8, steps };
    let loaded = LoadedChains::new(loader, chains, pairs)?;
    let results = run_and_read(&*loader.device, &loaded.launch(), &loaded.results)?;
    let stream = loader.device.stream()?;
    Ok((results, (0..runs).map(|_| stream.time_each(&[loaded.launch()])).collect::<Result<_>>()?))
}
