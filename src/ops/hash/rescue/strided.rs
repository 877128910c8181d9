//! A kernel's [`RescueLaunch`] on the CPU: sponges over rows with any strides, which may be parked and resumed.

use super::{Hash, RATE, RescueLaunch, State, WIDTH, cpu};
use rayon::prelude::*;

/// No fewer rows than these are worth a task.
const GRAIN: usize = 256;

/// It does one level, with all its steps, and stores every digest.
pub fn run(hash: Hash, job: &RescueLaunch, input: &mut [u64], output: &mut [u64]) {
    let (parameters, length, parked) = (hash.parameters(), job.length as usize, job.parked as usize);
    let at =
        |row: usize, element: usize| job.first_in as usize + row * job.stride as usize + element * job.step as usize;
    let start = |row| {
        let mut state: State = [0; WIDTH];
        state[parameters.tag_lane] = job.tag.into();
        let resumed = if job.resumes { parameters.parked_lanes() } else { 0 };
        (0..resumed).for_each(|lane| state[lane] = input[at(row, parked + lane)]);
        state
    };
    let mut states: Vec<_> = (0..job.rows as usize).into_par_iter().with_min_len(GRAIN).map(start).collect();
    for first in (0..length).step_by(RATE) {
        states.par_iter_mut().with_min_len(GRAIN).enumerate().for_each(|(row, state)| {
            parameters.absorb(state, |lane| (first + lane < length).then(|| input[at(row, first + lane)]));
        });
        cpu::permute_all(hash, &mut states);
    }
    if job.parks {
        for lane in 0..parameters.parked_lanes() {
            states.iter().enumerate().for_each(|(row, state)| input[at(row, parked + lane)] = state[lane]);
        }
    } else {
        for (row, state) in states.iter().enumerate() {
            output[job.digest_at(row)..][..4].copy_from_slice(&state[parameters.rate_start..][..4]);
        }
    }
}
