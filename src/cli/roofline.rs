//! The two charts of `--plot`: the roofline, and the throughput against the size of the batch.
//!
//! A kernel has a different arithmetic intensity at each level of memory. A table that every block reads passes through
//! L2 once per block, but comes from DRAM only once. So each point of the roofline counts the bytes of the level whose
//! roof it is compared with, and has that roof's colour.

use super::plot::{self, BLUE, Chart, GREEN, GREY, Mark, ORANGE, Series, VERMILION};
use crate::error::Result;
use crate::lab::profile::count::SECTOR_BYTES;
use crate::lab::profile::{Prediction, Profile, Rates};

const MEBIBYTE: f64 = (1 << 20) as f64;

/// The amount of work in a launch, as a multiple of the profiled launch's, and the launch's seconds.
type Timing = (f64, f64);

/// The MiB of global memory that the profiled launch touches.
fn footprint(profile: &Profile) -> f64 {
    (SECTOR_BYTES * profile.distinct_sectors[2]).max(1) as f64 / MEBIBYTE
}

fn roofline(profile: &Profile, rates: &Rates, measured: &[Timing]) -> Chart {
    let profiled = profile.predict(rates, 1.0);
    let slots = profiled.slots.max(1.0);
    let dram_bytes = (SECTOR_BYTES * (profile.distinct_sectors[0] + profile.distinct_sectors[1])) as f64;
    let [l2_intensity, dram_intensity] = [profiled.bytes, dram_bytes].map(|bytes| slots / bytes.max(1.0));
    let in_l2 = |(scale, seconds): Timing| (l2_intensity, scale * slots / seconds / 1e9);
    let in_dram = |timing: Timing| (dram_intensity, in_l2(timing).1);

    let peak = 4.0 * f64::from(rates.multiprocessors) * rates.slots_per_second;
    let [l2, dram] = rates.extremes();
    let (left, right) = (l2_intensity.min(peak / l2) / 4.0, dram_intensity.max(peak / dram) * 4.0);
    let roof = |bandwidth: f64| [left, peak / bandwidth, right].map(|x| (x, peak.min(x * bandwidth) / 1e9));

    // A batch of 1 to 4 times the size of L2 comes partly from each level, so it belongs under neither roof.
    let l2_scale = rates.l2_bytes as f64 / MEBIBYTE / footprint(profile);
    let small = measured.iter().copied().filter(|timing| timing.0 <= l2_scale);
    let large = measured.iter().copied().filter(|timing| timing.0 >= 4.0 * l2_scale);
    let as_profiled = (1.0, profiled.seconds());
    let scale = 2048.0 / footprint(profile);
    let two_gibibytes = (scale, profile.predict(rates, scale).seconds());
    let series = vec![
        Series::new("roof with the data in L2", GREEN, Mark::Line, roof(l2)),
        Series::new("roof with the data in DRAM", ORANGE, Mark::Line, roof(dram)),
        Series::new("predicted: the profiled launch, by L2 bytes", GREEN, Mark::Ring, [in_l2(as_profiled)]),
        Series::new("predicted: a batch of 2 GiB, by DRAM bytes", ORANGE, Mark::Square, [in_dram(two_gibibytes)]),
        Series::new("measured: batches that fit in L2", GREEN, Mark::Dot, small.map(in_l2)),
        Series::new("measured: batches of at least 4 times L2", ORANGE, Mark::Dot, large.map(in_dram)),
    ];
    Chart { title: "Roofline", axes: ["issue slots per byte", "G issue slots/s"], is_log_log: true, series }
}

fn throughput(profile: &Profile, rates: &Rates, measured: &[Timing]) -> Chart {
    let point =
        |(scale, seconds): Timing| (scale * footprint(profile), scale * profile.elements as f64 / seconds / 1e9);
    // From 1 MiB to 2 GiB, with eight points to each doubling.
    let scales = (0..=88).map(|step| 2f64.powf(f64::from(step) / 8.0) / footprint(profile));
    let curve = |seconds: fn(Prediction) -> f64| {
        Vec::from_iter(scales.clone().map(|scale| point((scale, seconds(profile.predict(rates, scale))))))
    };
    let compute = curve(|prediction| prediction.compute_seconds);
    let data = curve(|prediction| prediction.data_seconds);
    let heights = compute.iter().chain(&data).map(|point| point.1);
    let (lowest, highest) = (heights.clone().fold(f64::MAX, f64::min), heights.fold(0.0, f64::max));
    let l2_edge = [lowest, highest].map(|y| (rates.l2_bytes as f64 / MEBIBYTE, y));
    let series = vec![
        Series::new("the size of L2", GREY, Mark::Line, l2_edge),
        Series::new("compute-only, predicted", BLUE, Mark::Line, compute),
        Series::new("data-only, predicted", ORANGE, Mark::Line, data),
        Series::new("full, measured", VERMILION, Mark::Dot, measured.iter().copied().map(point)),
    ];
    // A linear axis is easier to read, unless one curve lies so far below the other that it would look like zero.
    let is_log_log = highest > 16.0 * lowest;
    Chart { title: "Throughput against batch size", axes: ["MiB of data", "G elements/s"], is_log_log, series }
}

/// Returns the SVG. `measured` has a point for each timed launch, and may be empty.
pub fn draw(name: &str, profile: &Profile, rates: &Rates, measured: &[Timing]) -> Result<String> {
    let charts = [roofline(profile, rates, measured), throughput(profile, rates, measured)];
    plot::charts(&format!("{name}, from {}", rates.origin()), 1200, &charts)
}

#[test]
fn each_predicted_point_lies_under_its_roof() {
    use crate::device::{Backend, Emulator, Modules};
    let modules = Modules::default();
    let emulator = Emulator::new(&crate::emu::CARDS[0], u64::MAX);
    let kernel = crate::lab::catalog::find("ntt1024-tuned").unwrap();
    let job = kernel.job(modules.get("ntt1024-tuned").unwrap(), emulator.limits(), &[1; 24 << 10]);
    let profile = crate::lab::profile::profile(emulator, &modules, &job, 1, 24 << 10).unwrap();
    let rates = Rates::of(&crate::emu::CARDS[0]);
    for (series, bandwidth) in roofline(&profile, &rates, &[]).series[2..].iter().zip(rates.extremes()) {
        let (intensity, giga_slots) = series.points[0];
        assert!(1e9 * giga_slots <= intensity * bandwidth, "{intensity} {giga_slots}");
    }
}
