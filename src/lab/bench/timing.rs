//! Repeated runs, and what is kept of their times.

use crate::error::Result;
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// A GPU first works for so long, so that its clocks are up and its caches warm.
pub const WARM_UP_SECONDS: f64 = 0.02;
/// A measurement has so many runs, or fewer if they take longer than this.
const RUNS: usize = 15;
const SECONDS: f64 = 0.3;

/// A measurement has at least this many runs, unless they have already taken [`PATIENCE_SECONDS`].
const FEWEST_RUNS: usize = 3;
const PATIENCE_SECONDS: f64 = 2.0;

/// Times some work. `run` does it once, and returns the seconds that it took.
///
/// The work is first repeated for [`WARM_UP_SECONDS`], and those runs are not counted. The emulator's time says nothing about
/// a GPU's, so there the work is run only once.
pub fn measure(is_emulated: bool, mut run: impl FnMut() -> Result<f64>) -> Result<Times> {
    let start = Instant::now();
    let first = run()?;
    if is_emulated || first > PATIENCE_SECONDS {
        return Ok(Times::of(&[first]));
    }
    while start.elapsed().as_secs_f64() < WARM_UP_SECONDS {
        run()?;
    }
    let mut runs = Vec::new();
    let budget = |count: usize| if count < FEWEST_RUNS { PATIENCE_SECONDS } else { SECONDS };
    while runs.len() < RUNS && runs.iter().sum::<f64>() < budget(runs.len()) {
        runs.push(run()?);
    }
    Ok(Times::of(&runs))
}

/// The seconds of one run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    #[serde(rename = "seconds")]
    pub median: f64,
    #[serde(rename = "fastest_seconds")]
    pub fastest: f64,
    #[serde(rename = "slowest_seconds")]
    pub slowest: f64,
    #[serde(skip)]
    pub runs: usize,
    #[serde(skip)]
    pub total: f64,
}

impl Times {
    pub fn of(runs: &[f64]) -> Self {
        let all = || runs.iter().copied();
        Self {
            median: super::median(runs),
            fastest: all().fold(f64::MAX, f64::min),
            slowest: all().fold(0.0, f64::max),
            runs: runs.len(),
            total: all().sum(),
        }
    }

    /// `once` returns its own time.
    pub fn repeat(mut once: impl FnMut() -> Result<f64>) -> Result<Self> {
        let mut runs = vec![once()?];
        while runs.len() < RUNS && runs.iter().sum::<f64>() < SECONDS {
            runs.push(once()?);
        }
        Ok(Self::of(&runs))
    }

    /// The same after a warm-up.
    pub fn when_warm(mut once: impl FnMut() -> Result<f64>) -> Result<Self> {
        let start = Instant::now();
        while start.elapsed().as_secs_f64() < WARM_UP_SECONDS {
            once()?;
        }
        Self::repeat(once)
    }

    /// The range of the times, in percent of their median.
    pub fn spread(&self) -> f64 {
        100.0 * (self.slowest - self.fastest) / self.median
    }
}
