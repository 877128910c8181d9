//! The default launches of the Rescue and Merkle kernels, and what they should leave.

use super::{Given, Pass, Role};
use crate::device::Limits;
use crate::ops::Mode;
use crate::ops::hash::rescue::{self, Entry, Hash, RATE, RescueLaunch, cpu};
use crate::ops::merkle::{self, Approach};
use rayon::prelude::*;

/// Few leaves are enough to show blocks that climb, if the blocks are small.
const FUSED_GROUP: u32 = 8;

/// The passes and the arguments of a launch.
pub type Parts = (Vec<Pass>, Vec<Given>);

fn of_jobs(hash: Hash, jobs: &[RescueLaunch], input: &[u64], output_words: usize) -> Parts {
    let pass = |job: &RescueLaunch| Pass {
        entry: job.entry.name().to_owned(),
        geometry: job.geometry(),
        values: vec![job.bytes()],
    };
    let buffers = [(Role::In, input), (Role::Out, &vec![0; output_words]), (Role::Const, &rescue::table(hash))];
    let arguments =
        buffers.map(|(role, words)| Given::buffer(role, words)).into_iter().chain([Given::value(&jobs[0].bytes())]);
    (jobs.iter().map(pass).collect(), arguments.collect())
}

/// One half of a job, or all of it.
pub fn in_mode(job: RescueLaunch, mode: Mode) -> RescueLaunch {
    match mode {
        Mode::Full => job,
        Mode::ComputeOnly => job.compute_only(),
        Mode::DataOnly => job.data_only(),
    }
}

/// The hashes of rows of 8.
pub fn rows(hash: Hash, entry: Entry, mode: Mode, limits: &Limits, input: &[u64]) -> Parts {
    let job = RescueLaunch::rows(hash, limits, (input.len() / RATE) as u32, RATE as u32).by(entry, None);
    of_jobs(hash, &[in_mode(job, mode)], input, input.len() / 2)
}

/// What the hashes of rows of 8 leave of row `index`.
pub fn digest(hash: Hash, mode: Mode, input: &[u64], index: usize) -> rescue::Digest {
    match mode {
        Mode::Full => cpu::hash_elements(hash, &input[RATE * index..][..RATE]),
        Mode::ComputeOnly if index.is_multiple_of(32) => cpu::hash_elements(hash, &input[index..][..RATE]),
        Mode::ComputeOnly => [0; 4],
        Mode::DataOnly => hash.parameters().sponge(&input[RATE * index..][..RATE], |_, _| {}),
    }
}

pub fn digests(hash: Hash, mode: Mode, input: &[u64]) -> Vec<u64> {
    (0..input.len() / RATE).into_par_iter().flat_map_iter(|index| digest(hash, mode, input, index)).collect()
}

pub fn tree(hash: Hash, approach: Approach, limits: &Limits, leaves: &[u64]) -> Parts {
    let group = (approach == Approach::Fused && leaves.len() < 1 << 12).then_some(FUSED_GROUP);
    of_jobs(hash, &merkle::jobs(hash, limits, leaves.len() as u64 / 4, approach, group), leaves, leaves.len())
}

/// Gathers every digest of `input`, last first. Its first half stands for the nodes, and its second for the leaves.
pub fn gather(input: &[u64]) -> Parts {
    let (count, (nodes, leaves)) = (input.len() as u32 / 4, input.split_at(input.len() / 2));
    let positions: Vec<_> = (0..count.into()).rev().collect();
    let arguments = vec![
        Given::buffer(Role::In, leaves),
        Given::buffer(Role::Const, nodes),
        Given::value(&u64::from(count / 2).to_le_bytes()),
        Given::buffer(Role::Const, &positions),
        Given::value(&count.to_le_bytes()),
        Given::buffer(Role::Out, &vec![0; input.len()]),
    ];
    (vec![Pass::only("gather", merkle::gather_geometry(count))], arguments)
}
