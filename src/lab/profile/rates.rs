//! How fast a card does the things that kernels are made of. No figure here comes from a kernel that is predicted.

use crate::emu::{CARDS, Card};
use serde::{Deserialize, Serialize};

/// What `gptx rates --json` wrote on an H100, to four figures.
const H100: &str = include_str!("h100.json");

/// A slot is the time in which one of a multiprocessor's four schedulers issues one instruction for a warp.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rates {
    pub device: String,
    /// False if they are another card's, scaled by the data sheets.
    pub measured: bool,
    pub sm: u32,
    pub multiprocessors: u32,
    pub l2_bytes: u64,
    pub slots_per_second: f64,
    /// The slots for which an instruction holds its pipe.
    pub logic: f64,
    pub multiply: f64,
    /// The slots that a wide multiply-add takes from all other instructions.
    pub wide: f64,
    /// The slots from an instruction to one that needs its result.
    pub dependent: f64,
    /// The slots of one pass through shared memory, which the four schedulers have in common.
    pub wavefront: f64,
    /// The slots for each instruction in a loop of so many bytes.
    pub fetch: Vec<(f64, f64)>,
    pub launch_seconds: f64,
    /// The bytes read and written in a second by launches that pass over so many bytes again and again.
    pub bandwidth: Vec<(f64, f64)>,
}

/// The value at `x` of the straight lines between some points, which go on level beyond both ends.
fn along(points: &[(f64, f64)], x: f64) -> f64 {
    let after = points.partition_point(|point| point.0 < x);
    let [(x0, y0), (x1, y1)] = [after.saturating_sub(1), after.min(points.len() - 1)].map(|index| points[index]);
    if x0 == x1 { y0 } else { y0 + (y1 - y0) * (x - x0) / (x1 - x0) }
}

impl Rates {
    /// Rates from their JSON, or what is wrong with it.
    pub fn read(json: &str) -> Result<Self, String> {
        let rates: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let Self { slots_per_second, logic, multiply, wide, dependent, wavefront, launch_seconds, .. } = rates;
        let curves = [&rates.fetch, &rates.bandwidth];
        let points = curves.into_iter().flatten().flat_map(|&(x, y)| [x, y]);
        let scalars = [slots_per_second, logic, multiply, wide, dependent, wavefront, launch_seconds];
        let sizes = [rates.multiprocessors.into(), rates.l2_bytes as f64];
        if !points.chain(scalars).chain(sizes).all(|value| (1e-12..1e18).contains(&value)) {
            return Err("every rate and size is between 1e-12 and 1e18".to_owned());
        }
        if curves.iter().any(|curve| curve.is_empty() || !curve.is_sorted_by(|one, next| one.0 < next.0)) {
            return Err("`fetch` and `bandwidth` each have points, from the smallest size up".to_owned());
        }
        Ok(rates)
    }

    /// The rates of a card that the emulator stands in for.
    pub fn of(profile: &Card) -> Self {
        let (h100, rates) = (&CARDS[0], Self::read(H100).expect("a test reads them"));
        if profile.key == h100.key {
            return rates;
        }
        let (limits, clock) = (profile.limits, profile.clock_hertz / h100.clock_hertz);
        let ([l2, dram], size) = (rates.extremes(), limits.l2_bytes as f64 / rates.l2_bytes as f64);
        let own_l2 = l2 * clock * f64::from(limits.multiprocessors) / f64::from(rates.multiprocessors);
        let own_dram = dram * profile.limits.dram_bytes_per_second / h100.limits.dram_bytes_per_second;
        // Each point keeps its share of hits in L2.
        let scale = |&(bytes, rate): &(f64, f64)| {
            let misses = ((1.0 / rate - 1.0 / l2) / (1.0 / dram - 1.0 / l2)).min(1.0);
            (bytes * size, 1.0 / ((1.0 - misses) / own_l2 + misses / own_dram))
        };
        Self {
            device: profile.name.to_owned(),
            measured: false,
            sm: limits.sm,
            multiprocessors: limits.multiprocessors,
            l2_bytes: limits.l2_bytes,
            slots_per_second: rates.slots_per_second * clock,
            bandwidth: rates.bandwidth.iter().map(scale).collect(),
            ..rates
        }
    }

    /// Where they come from.
    pub fn origin(&self) -> String {
        if self.measured {
            format!("the measured rates of {}", self.device)
        } else {
            format!("an H100's rates, scaled to the data sheet of the {}", self.device)
        }
    }

    pub fn fetch_slots(&self, code_bytes: f64) -> f64 {
        // The smallest loop fits the cache, so what it takes beyond one slot is not the cache's doing.
        along(&self.fetch, code_bytes) / self.fetch[0].1
    }

    pub fn bandwidth_over(&self, footprint_bytes: f64) -> f64 {
        along(&self.bandwidth, footprint_bytes)
    }

    /// The bandwidths of L2 and of DRAM.
    pub fn extremes(&self) -> [f64; 2] {
        [self.bandwidth.iter().map(|point| point.1).fold(0.0, f64::max), self.bandwidth_over(f64::MAX)]
    }
}
