//! The timing harness: how long work is warmed up, how often it is repeated, and which statistics are kept.
//!
//! A benchmark decides only what one run is, and which clock times it. `src/cli/bench/method.md` describes this
//! policy to the report's readers, so change the two together.

use crate::error::Result;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::time::Instant;

/// Work is repeated for this long before it is timed, so that the clocks are up and the caches are warm.
pub const WARM_UP_SECONDS: f64 = 0.02;
/// The number of timed runs. After the minimum, a measurement stops once its runs add up to [`BUDGET_SECONDS`].
const RUNS: RangeInclusive<usize> = 3..=15;
const BUDGET_SECONDS: f64 = 0.3;
/// Work that takes longer than this gains nothing from a warm-up, and is run only once.
const SINGLE_RUN_SECONDS: f64 = 2.0;

/// Repeats `run` for [`WARM_UP_SECONDS`], and at least once. Returns the seconds that the first run reported.
pub fn warm_up(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    let first = run()?;
    // The clock starts only now, because the first run may have waited for the driver while the GPU was idle.
    let start = Instant::now();
    while first + start.elapsed().as_secs_f64() < WARM_UP_SECONDS {
        run()?;
    }
    Ok(first)
}

/// Warms some work up, and then times 3 to 15 runs of it. `run` does the work once, and returns the seconds it took.
///
/// The emulator's time says nothing about a GPU's, so there the work is run only once.
pub fn measure(is_emulated: bool, mut run: impl FnMut() -> Result<f64>) -> Result<Times> {
    let first = if is_emulated { run()? } else { warm_up(&mut run)? };
    if is_emulated || first > SINGLE_RUN_SECONDS {
        return Ok(Times::of(&[first]));
    }
    let mut runs = Vec::new();
    while runs.len() < *RUNS.start() || runs.len() < *RUNS.end() && runs.iter().sum::<f64>() < BUDGET_SECONDS {
        runs.push(run()?);
    }
    Ok(Times::of(&runs))
}

/// The seconds that `work` takes by the host's clock.
pub fn host_seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The middle value, or the larger of the two middle values.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// The statistics of a measurement's runs, in seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    #[serde(rename = "seconds")]
    pub median: f64,
    #[serde(rename = "fastest_seconds")]
    pub fastest: f64,
    #[serde(rename = "slowest_seconds")]
    pub slowest: f64,
    /// The number of timed runs. A stored report does not have it.
    #[serde(skip)]
    pub runs: usize,
    /// The sum over all timed runs. A stored report does not have it.
    #[serde(skip)]
    pub total: f64,
}

impl Times {
    pub fn of(runs: &[f64]) -> Self {
        let fastest = runs.iter().copied().fold(f64::MAX, f64::min);
        let slowest = runs.iter().copied().fold(0.0, f64::max);
        Self { median: median(runs), fastest, slowest, runs: runs.len(), total: runs.iter().sum() }
    }

    /// The gap between the slowest and the fastest run, in percent of the median.
    pub fn spread(&self) -> f64 {
        100.0 * (self.slowest - self.fastest) / self.median
    }
}

#[test]
fn longer_work_gets_fewer_runs_and_the_emulator_gets_one() {
    let runs = |is_emulated, seconds| measure(is_emulated, || Ok(seconds)).unwrap().runs;
    assert_eq!([0.001, 0.07, 1.5, 2.5].map(|seconds| runs(false, seconds)), [15, 5, 3, 1]);
    assert_eq!(runs(true, 0.001), 1);
}
