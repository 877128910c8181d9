//! Checked and timed runs of the chains of field operations.

use super::{Times, spread};
use crate::device::{Loader, reserve_host_memory};
use crate::error::{Error, Result};
use crate::lab::bench::chains::{Chains, LoadedChains, cpu, reference};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use std::time::Instant;

/// The results of a grid that are compared with `num-bigint`'s.
const SAMPLE: usize = 16;

/// Every bit is random, so an exponent has its field's full width.
fn pairs(job: &Chains) -> Vec<u64> {
    Xoshiro256PlusPlus::seed_from_u64(1)
        .random_iter()
        .take(2 * job.dimension as usize * job.form.field().words())
        .collect()
}

/// `read` fetches the words from a place on.
fn check(job: &Chains, pairs: &[u64], device: &str, read: impl Fn(usize, &mut [u64]) -> Result<()>) -> Result<()> {
    let sample = Vec::from_iter(spread(job.results(), SAMPLE)).into_par_iter();
    for (index, expected) in sample.map(|index| (index, reference::result(job, pairs, index))).collect::<Vec<_>>() {
        let mut words = vec![0; expected.len()];
        read(index * words.len(), &mut words)?;
        if words != expected {
            let (kernel, op) = (job.form.module_name(), job.op.name());
            return Err(Error::Check(format!("WRONG RESULT from {kernel}-{op} on {device}, in thread {index}")));
        }
    }
    Ok(())
}

/// The time of one launch on a device, or else of the same work on all the cores.
pub fn time(loader: Option<&Loader>, job: Chains) -> Result<Times> {
    let pairs = pairs(&job);
    let Some(loader @ Loader { device, .. }) = loader else {
        let words = job.results() * job.form.field().words();
        let mut results = reserve_host_memory(8 * words as u64).map(|()| vec![0; words])?;
        cpu::run(&job, &pairs, &mut results);
        check(&job, &pairs, "the CPU", |start, words| {
            words.copy_from_slice(&results[start..][..words.len()]);
            Ok(())
        })?;
        return Times::repeat(|| {
            let start = Instant::now();
            cpu::run(&job, &pairs, &mut results);
            Ok(start.elapsed().as_secs_f64())
        });
    };
    let (plan, stream) = (LoadedChains::new(loader, job, &pairs)?, device.stream()?);
    let launch = plan.launch();
    let work = stream.prepare(&launch, 1)?;
    work()?;
    check(&job, &pairs, device.name(), |start, words| {
        stream.download(&plan.results, 8 * start as u64, bytemuck::cast_slice_mut(words))
    })?;
    super::timing::measure(device.is_emulated(), || stream.time(&work))
}
