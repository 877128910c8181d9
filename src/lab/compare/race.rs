//! Two versions of a kernel, on the same launch: do they leave the same, and which is faster?

use crate::device::{Backend, Launch, Stream, Work};
use crate::error::{Error, Result};
use crate::lab::bench::timing::{median, warm_up};
use crate::lab::catalog::{Job, Kernels, Runner};
use crate::ptx::Source;

/// The rounds of a race. In each, either version runs twice: in the order A B B A, or the other way round.
pub const ROUNDS: usize = 25;
/// The ranks of 25 sorted values between which their median lies with 95% confidence.
const INTERVAL: [usize; 2] = [7, 17];
/// Two loads of the very same code differ by up to this much, so a smaller difference is not the code's.
const FLOOR: f64 = 0.003;
/// About how long one run takes.
const RUN_SECONDS: f64 = 2e-3;

/// The seconds of one launch, before and after the change.
pub struct Race {
    pub seconds: [f64; 2],
    /// The changed version's time over the other's: the median of the rounds, and the ends of its interval.
    pub ratio: f64,
    pub interval: [f64; 2],
    pub launches_in_a_run: u32,
}

impl Race {
    /// From each round's seconds for the two versions.
    pub fn of(rounds: [[f64; 2]; ROUNDS], launches_in_a_run: u32) -> Self {
        let mut ratios = rounds.map(|[before, after]| after / before);
        ratios.sort_by(f64::total_cmp);
        let seconds = [0, 1].map(|version| median(&rounds.map(|round| round[version])));
        let ([low, high], ratio) = (INTERVAL.map(|rank| ratios[rank]), median(&ratios));
        Self { seconds, ratio, interval: [low.min(ratio - FLOOR), high.max(ratio + FLOOR)], launches_in_a_run }
    }

    pub fn verdict(&self) -> &'static str {
        match self.interval {
            [_, high] if high < 1.0 => "faster",
            [low, _] if low > 1.0 => "slower",
            _ => "within the noise",
        }
    }
}

/// Makes each launch so many times, one after another.
fn repeated<'a>(stream: &'a dyn Stream, launches: &'a [Launch], times: u32) -> Result<Work<'a>> {
    let all = launches.iter().map(|launch| stream.prepare(launch, times)).collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move || all.iter().try_for_each(|work| work())))
}

/// Two versions on one device, with the same buffers.
pub struct Pair<'a> {
    device: &'a dyn Backend,
    name: &'a str,
    runner: Runner<'a>,
    changed: Kernels,
}

impl<'a> Pair<'a> {
    pub fn new(device: &'a dyn Backend, job: &'a Job, changed: &Source) -> Result<Self> {
        let runner = Runner::new(job, device)?;
        Ok(Self { device, name: &job.name, changed: runner.load(changed)?, runner })
    }

    fn launches(&self) -> [Vec<Launch<'_>>; 2] {
        [self.runner.launches(), self.runner.launches_of(&self.changed)]
    }

    /// Fails unless so many launches of either version leave the same outputs.
    pub fn require_same(&self, times: u32) -> Result<()> {
        let stream = self.device.stream()?;
        let [before, after] = self.launches().map(|launch| {
            self.runner.reset()?;
            stream.time(&repeated(&*stream, &launch, times)?)?;
            self.runner.outputs().collect::<Result<Vec<_>>>()
        });
        for (index, (before, after)) in before?.iter().zip(after?).enumerate() {
            if let Some(byte) = before.iter().zip(after).position(|(before, after)| *before != after) {
                return Err(Error::Check(format!(
                    "WRONG RESULT from the changed {} on {}: output {} differs from the original's in word {}",
                    self.name,
                    self.device.name(),
                    index + 1,
                    byte / 8
                )));
            }
        }
        Ok(())
    }

    /// Checks a run of each version, and then times them in turns.
    pub fn race(&self) -> Result<Race> {
        let (stream, launches) = (self.device.stream()?, self.launches());
        let launch_seconds = self.runner.run().and_then(|_| self.runner.run())?;
        // An odd number, since an even number of transforms hides a wrong direction.
        let times = (RUN_SECONDS / launch_seconds).min(200.0) as u32 | 1;
        self.require_same(times)?;
        let runs = [repeated(&*stream, &launches[0], times)?, repeated(&*stream, &launches[1], times)?];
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
            Race::of(std::array::from_fn(|round| [2.0, 2.0 * (ratio + jitter(round))]), 1).verdict()
        };
        assert_eq!([verdict(0.98, 0.01), verdict(1.02, 0.01)], ["faster", "slower"]);
        assert_eq!([verdict(0.98, 0.1), verdict(1.001, 0.0)], ["within the noise"; 2]);
    }
}
