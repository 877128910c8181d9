//! From a profile and a card's rates to the time of a launch.
//!
//! The arithmetic takes as long as the busiest scheduler's busiest resource, and the data as long as its sectors take
//! to move. The two are taken to overlap wholly. Waiting for memory is not modelled, nor are atomics on one address.

use super::{Profile, Rates};
use crate::lab::profile::count::SECTOR_BYTES;

#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub compute_seconds: f64,
    pub data_seconds: f64,
    /// What holds each of the two back.
    pub compute_limit: &'static str,
    pub data_limit: &'static str,
    /// The slots of a scheduler that the arithmetic takes in all, and the bytes to and from L2.
    pub slots: f64,
    pub bytes: f64,
}

impl Prediction {
    pub fn seconds(&self) -> f64 {
        self.compute_seconds.max(self.data_seconds)
    }

    pub fn is_compute_bound(&self) -> bool {
        self.compute_seconds >= self.data_seconds
    }

    pub fn bottleneck(&self) -> String {
        if self.is_compute_bound() {
            format!("arithmetic ({})", self.compute_limit)
        } else {
            format!("{} bandwidth", self.data_limit)
        }
    }
}

fn largest<const N: usize>(candidates: [(&'static str, f64); N]) -> (&'static str, f64) {
    candidates.into_iter().rev().max_by(|one, other| one.1.total_cmp(&other.1)).expect("there are candidates")
}

impl Profile {
    /// The time of one in a row of launches that each do `scale` times the work of the one that was counted.
    pub fn predict(&self, rates: &Rates, scale: f64) -> Prediction {
        let (cost, total) = (&self.machine, &self.total);
        let (resource, slots) = largest([
            ("issue", cost.instructions() + cost.wide * (rates.wide - 1.0)),
            ("the instruction cache", cost.instructions() * rates.fetch_slots(self.hot_code_bytes)),
            ("the logic pipe", cost.logic * rates.logic),
            ("the multiplier", cost.multiply * rates.multiply + cost.wide * rates.wide),
            ("shared memory", total.wavefronts as f64 * 4.0 * rates.wavefront),
        ]);
        // A piece of work is one warp's. They go to the multiprocessors in groups, and there to four schedulers.
        let (pieces, group) = (self.pieces as f64, self.pieces_in_group as f64);
        let on_busiest = ((pieces * scale / group).ceil() / f64::from(rates.multiprocessors)).ceil() * group;
        let waves = (on_busiest / self.resident_warps as f64).ceil();
        let (compute_limit, busiest) = largest([
            (resource, slots / pieces * (on_busiest / 4.0).ceil()),
            ("latency", cost.chain * rates.dependent / pieces * waves),
        ]);

        let bytes = |sectors: u64| scale * (sectors * SECTOR_BYTES) as f64;
        let [read, written, footprint] = self.distinct_sectors.map(bytes);
        let ([l2, dram], through_l2) = (rates.extremes(), bytes(self.read_by_blocks + total.sectors[1]));
        let bandwidth = rates.bandwidth_over(footprint);
        let source =
            if bandwidth > (l2 + dram) / 2.0 || footprint <= rates.l2_bytes as f64 / 2.0 { "L2" } else { "DRAM" };
        let (data_limit, moving) = largest([(source, (read + written) / bandwidth), ("L2", through_l2 / l2)]);
        Prediction {
            compute_seconds: rates.launch_seconds + busiest / rates.slots_per_second,
            data_seconds: rates.launch_seconds + moving,
            compute_limit,
            data_limit,
            slots: slots * scale,
            bytes: through_l2,
        }
    }
}
