//! Runs two versions of a kernel on the same launch, checks that their outputs agree, and finds out which is faster.
//!
//! The versions take turns in rounds of A B B A and B A A B, so that a drifting clock affects both equally. The result
//! is the median of the rounds' time ratios, with a confidence interval.

use crate::device::{Backend, Launch, Stream, Work};
use crate::error::{Error, Result};
use crate::lab::bench::timing::{median, warm_up};
use crate::lab::catalog::{Job, Kernels, Runner};
use crate::ptx::Source;

/// The number of timed rounds. Each version runs twice in a round.
pub const ROUNDS: usize = 25;
/// With 95% confidence, the true median lies between the values at these indices of 25 sorted samples.
const INTERVAL: [usize; 2] = [7, 17];
/// Loading identical code twice can change its time by this fraction, so a smaller difference means nothing.
const FLOOR: f64 = 0.003;
/// A run repeats the launch often enough to take about this long.
const RUN_SECONDS: f64 = 2e-3;

/// The outcome of timing the original and the changed version against each other. The field names are keys of the
/// JSON of `gptx compare`.
#[derive(serde::Serialize)]
pub struct Race {
    /// The median seconds of one launch, before and after the change.
    pub seconds: [f64; 2],
    /// The median, over the rounds, of the changed version's time divided by the original's.
    pub ratio: f64,
    /// The 95% confidence interval of `ratio`, widened to at least [`FLOOR`] on each side.
    pub interval: [f64; 2],
    /// "faster", "slower" or "within the noise".
    pub verdict: &'static str,
    pub launches_in_a_run: u32,
}

impl Race {
    /// Computes the statistics from each round's seconds, before and after the change.
    pub fn of(rounds: [[f64; 2]; ROUNDS], launches_in_a_run: u32) -> Self {
        let mut ratios = rounds.map(|[before, after]| after / before);
        ratios.sort_by(f64::total_cmp);
        let seconds = [0, 1].map(|version| median(&rounds.map(|round| round[version])));
        let ratio = median(&ratios);
        let [low, high] = INTERVAL.map(|rank| ratios[rank]);
        let interval = [low.min(ratio - FLOOR), high.max(ratio + FLOOR)];
        let verdict = match interval {
            [_, high] if high < 1.0 => "faster",
            [low, _] if low > 1.0 => "slower",
            _ => "within the noise",
        };
        Self { seconds, ratio, interval, verdict, launches_in_a_run }
    }
}

/// How often a timed run repeats a launch that takes `launch_seconds`. The count is odd, because an even number of NTTs
/// gives the same result with the inverse root of unity.
pub(super) fn launches_in_a_run(launch_seconds: f64) -> u32 {
    (RUN_SECONDS / launch_seconds).min(200.0) as u32 | 1
}

/// The original and the changed version of a job, loaded on one device and sharing their buffers.
pub struct Pair<'a> {
    device: &'a dyn Backend,
    job: &'a Job,
    runner: Runner<'a>,
    changed: Kernels,
}

impl<'a> Pair<'a> {
    pub fn new(device: &'a dyn Backend, job: &'a Job, changed: &Source) -> Result<Self> {
        let runner = Runner::new(job, device)?;
        Ok(Self { device, job, changed: runner.load(changed)?, runner })
    }

    fn launches(&self) -> [Vec<Launch<'_>>; 2] {
        [self.runner.launches(), self.runner.launches_of(&self.changed)]
    }

    /// Prepares work that makes each launch `times` times. A job file's launches depend on each other, so they are
    /// repeated as a whole. A built-in kernel's are repeated one by one, which is quicker to queue.
    fn repeated<'w>(&self, stream: &'w dyn Stream, launches: &'w [Launch], times: u32) -> Result<Work<'w>> {
        let (each, whole) = if self.job.setup.launch_places.len() > 1 { (1, times) } else { (times, 1) };
        let all = launches.iter().map(|launch| stream.prepare(launch, each)).collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move || (0..whole).flat_map(|_| &all).try_for_each(|work| work())))
    }

    /// Fails unless both versions produce the same outputs when each launch is repeated `times` times.
    pub fn require_same(&self, times: u32) -> Result<()> {
        let stream = self.device.stream()?;
        let [before, after] = [self.runner.kernels(), &self.changed].map(|kernels| {
            self.runner.reset()?;
            stream.time(&self.repeated(&*stream, &self.runner.launches_of(kernels), times)?)?;
            self.runner.outputs_of(kernels).collect::<Result<Vec<_>>>()
        });
        for (index, (before, after)) in before?.iter().zip(after?).enumerate() {
            if let Some(byte) = before.iter().zip(after).position(|(before, after)| *before != after) {
                let source = format!("the changed {} on {}", self.job.name, self.device.name());
                let difference = format!("output {} differs from the original's in word {}", index + 1, byte / 8);
                return Err(Error::Check(format!("WRONG RESULT from {source}: {difference}")));
            }
        }
        Ok(())
    }

    /// Checks that one run of each version gives the same outputs, and then times the two in turns.
    pub fn race(&self) -> Result<Race> {
        let (stream, launches) = (self.device.stream()?, self.launches());
        // The first run may include one-time costs, so the second one sets the length of a run.
        let launch_seconds = self.runner.run().and_then(|_| self.runner.run())?;
        let times = launches_in_a_run(launch_seconds);
        self.require_same(times)?;
        let runs = [self.repeated(&*stream, &launches[0], times)?, self.repeated(&*stream, &launches[1], times)?];
        warm_up(|| runs.iter().map(|run| stream.time(run)).sum())?;
        let mut rounds = [[0.0; 2]; ROUNDS];
        for (round, seconds) in rounds.iter_mut().enumerate() {
            for version in [0, 1, 1, 0].map(|turn| turn ^ (round % 2)) {
                seconds[version] += stream.time(&runs[version])? / f64::from(2 * times);
            }
        }
        Ok(Race::of(rounds, times))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_counts_only_beyond_the_noise() {
        let verdict = |ratio: f64, noise: f64| {
            let jitter = |round: usize| noise * ((round * 7 % ROUNDS) as f64 / 12.0 - 1.0);
            Race::of(std::array::from_fn(|round| [2.0, 2.0 * (ratio + jitter(round))]), 1).verdict
        };
        assert_eq!([verdict(0.98, 0.01), verdict(1.02, 0.01)], ["faster", "slower"]);
        assert_eq!([verdict(0.98, 0.1), verdict(1.001, 0.0)], ["within the noise"; 2]);
    }
}
