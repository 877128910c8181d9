//! Predicts the time of a kernel launch from its profile and a card's rates.
//!
//! The compute time is the time that the busiest warp scheduler needs on its most loaded resource. The data time is the
//! time to move the launch's sectors through L2 or DRAM. The two are assumed to overlap completely, so the prediction
//! is the larger one. Memory latency and contention between atomics are not modelled.

use super::{Profile, Rates};
use crate::lab::profile::count::SECTOR_BYTES;

/// The predicted time of one kernel launch. Both times include the launch overhead.
#[derive(Clone, Copy, Debug)]
pub struct Prediction {
    pub compute_seconds: f64,
    pub data_seconds: f64,
    /// The resource that limits the compute time, such as "the multiplier".
    pub compute_limit: &'static str,
    /// The memory that limits the data time: "L2" or "DRAM".
    pub data_limit: &'static str,
    /// The issue slots that the computation needs, summed over all schedulers.
    pub slots: f64,
    /// The bytes that move between the multiprocessors and L2.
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

/// The candidate with the largest value. The first one wins a tie.
fn largest<const N: usize>(candidates: [(&'static str, f64); N]) -> (&'static str, f64) {
    candidates.into_iter().rev().max_by(|one, other| one.1.total_cmp(&other.1)).expect("there are candidates")
}

/// The issue slots for which one instruction occupies the FP32 pipe, the FP64 pipe and the special-function unit. They
/// are not measured: they follow from the results per clock that NVIDIA states for each compute capability.
fn float_slots(sm: u32) -> [f64; 3] {
    let results_per_clock = match sm {
        70 | 80 => [64.0, 32.0, 16.0],
        75 => [64.0, 2.0, 16.0],
        90 | 100 => [128.0, 64.0, 16.0],
        _ => [128.0, 2.0, 16.0],
    };
    // The four schedulers of a multiprocessor issue for 128 lanes in one slot.
    results_per_clock.map(|results| 128.0 / results)
}

impl Profile {
    /// Predicts one launch in a back-to-back series, where each launch does `scale` times the work that was profiled.
    pub fn predict(&self, rates: &Rates, scale: f64) -> Prediction {
        let (cost, total) = (&self.machine, &self.total);
        let [single, double, special] = float_slots(rates.sm);
        let (resource, slots) = largest([
            ("issue", cost.instructions() + cost.wide * (rates.wide - 1.0)),
            ("the instruction cache", cost.instructions() * rates.fetch_slots(self.hot_code_bytes)),
            ("the logic pipe", cost.logic * rates.logic),
            ("the multiplier", cost.multiply * rates.multiply + cost.wide * rates.wide),
            ("the FP32 pipe", cost.single * single),
            ("the FP64 pipe", cost.double * double),
            ("the special-function unit", cost.special * special),
            ("shared memory", total.wavefronts as f64 * 4.0 * rates.wavefront),
        ]);
        // Groups of tasks are spread evenly over the multiprocessors, and each one's tasks over its four schedulers.
        let (tasks, group) = (self.tasks as f64, self.tasks_in_group as f64);
        let on_busiest = ((tasks * scale / group).ceil() / f64::from(rates.multiprocessors)).ceil() * group;
        let waves = (on_busiest / self.resident_warps as f64).ceil();
        let (compute_limit, busiest) = largest([
            (resource, slots / tasks * (on_busiest / 4.0).ceil()),
            ("latency", cost.chain * rates.dependent / tasks * waves),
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
