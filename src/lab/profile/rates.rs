//! A card's rates: how fast it issues each kind of instruction, and how fast it moves data.
//!
//! `gptx rates` measures them with microbenchmarks. None of them is fitted to a kernel whose time is predicted.

use crate::emu::{CARDS, Card};
use serde::{Deserialize, Serialize};

/// The output of `gptx rates --json` on an H100, rounded to four significant figures.
const H100: &str = include_str!("h100.json");

/// The rates of one card. Most are in issue slots: a slot is the time in which one of a multiprocessor's four warp
/// schedulers issues one instruction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rates {
    pub device: String,
    /// False if the rates are an H100's, scaled to this card by the data sheets.
    pub measured: bool,
    pub sm: u32,
    pub multiprocessors: u32,
    pub l2_bytes: u64,
    /// The issue rate of one scheduler.
    pub slots_per_second: f64,
    /// The slots for which a logic instruction occupies the logic pipe.
    pub logic: f64,
    /// The slots for which a 32-bit multiply-add occupies the multiplier.
    pub multiply: f64,
    /// The slots for which a wide multiply-add (32 x 32 + 64 bits) blocks all other instructions.
    pub wide: f64,
    /// The latency, in slots, from an instruction to one that needs its result.
    pub dependent: f64,
    /// The slots for one wavefront of shared memory, which the four schedulers share.
    pub wavefront: f64,
    /// The effect of the instruction cache, as points of (code bytes in a loop, slots per instruction).
    pub fetch: Vec<(f64, f64)>,
    /// The overhead of one kernel launch in a graph.
    pub launch_seconds: f64,
    /// Points of (bytes in a buffer, bytes read and written per second), for repeated in-place passes over the buffer.
    pub bandwidth: Vec<(f64, f64)>,
}

/// Interpolates linearly between `points`. Beyond the first or the last point, the value stays constant.
fn interpolate(points: &[(f64, f64)], x: f64) -> f64 {
    let after = points.partition_point(|point| point.0 < x);
    let [(x0, y0), (x1, y1)] = [after.saturating_sub(1), after.min(points.len() - 1)].map(|index| points[index]);
    if x0 == x1 { y0 } else { y0 + (y1 - y0) * (x - x0) / (x1 - x0) }
}

impl Rates {
    /// Parses and validates the output of `gptx rates --json`.
    pub fn read(json: &str) -> Result<Self, String> {
        let rates: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let Self { slots_per_second, logic, multiply, wide, dependent, wavefront, launch_seconds, .. } = rates;
        let curves = [&rates.fetch, &rates.bandwidth];
        let points = curves.into_iter().flatten().flat_map(|&(x, y)| [x, y]);
        let scalars = [slots_per_second, logic, multiply, wide, dependent, wavefront, launch_seconds];
        let sizes = [rates.multiprocessors.into(), rates.l2_bytes as f64];
        if !points.chain(scalars).chain(sizes).all(|value| (1e-12..1e18).contains(&value)) {
            return Err("every rate and size must be between 1e-12 and 1e18".to_owned());
        }
        if curves.iter().any(|curve| curve.is_empty() || !curve.is_sorted_by(|one, next| one.0 < next.0)) {
            return Err("`fetch` and `bandwidth` must each list points, in order of increasing size".to_owned());
        }
        Ok(rates)
    }

    /// The built-in rates of an emulated card: the measured ones for an H100, and scaled ones for the others.
    pub fn of(card: &Card) -> Self {
        let (h100, rates) = (&CARDS[0], Self::read(H100).expect("a test reads them"));
        if card.key == h100.key {
            return rates;
        }
        let (limits, clock) = (card.limits, card.clock_hertz / h100.clock_hertz);
        let ([l2, dram], size) = (rates.extremes(), limits.l2_bytes as f64 / rates.l2_bytes as f64);
        let card_l2 = l2 * clock * f64::from(limits.multiprocessors) / f64::from(rates.multiprocessors);
        let card_dram = dram * card.limits.dram_bytes_per_second / h100.limits.dram_bytes_per_second;
        // Each point keeps its L2 hit rate, and its size is scaled by the ratio of the two L2 sizes.
        let scale = |&(bytes, rate): &(f64, f64)| {
            let misses = ((1.0 / rate - 1.0 / l2) / (1.0 / dram - 1.0 / l2)).min(1.0);
            (bytes * size, 1.0 / ((1.0 - misses) / card_l2 + misses / card_dram))
        };
        Self {
            device: card.name.to_owned(),
            measured: false,
            sm: limits.sm,
            multiprocessors: limits.multiprocessors,
            l2_bytes: limits.l2_bytes,
            slots_per_second: rates.slots_per_second * clock,
            bandwidth: rates.bandwidth.iter().map(scale).collect(),
            ..rates
        }
    }

    /// A phrase for reports that says where the rates come from.
    pub fn origin(&self) -> String {
        if self.measured {
            format!("the measured rates of {}", self.device)
        } else {
            format!("an H100's rates, scaled to the data sheet of the {}", self.device)
        }
    }

    /// The slots per instruction that instruction fetch allows, for a loop of `code_bytes`.
    pub fn fetch_slots(&self, code_bytes: f64) -> f64 {
        // The smallest loop fits the cache, so its time is the baseline.
        interpolate(&self.fetch, code_bytes) / self.fetch[0].1
    }

    /// The bytes per second for a launch that touches `footprint_bytes` of memory.
    pub fn bandwidth_over(&self, footprint_bytes: f64) -> f64 {
        interpolate(&self.bandwidth, footprint_bytes)
    }

    /// The bandwidth of L2 and the bandwidth of DRAM, in bytes per second.
    pub fn extremes(&self) -> [f64; 2] {
        [self.bandwidth.iter().map(|point| point.1).fold(0.0, f64::max), self.bandwidth_over(f64::MAX)]
    }
}
