//! The picture of `--plot`: the roofline, and the throughput against the size of the batch.

use super::plot::{BLUE, Corner, GREEN, GREY, ORANGE, Points, VERMILION, chart, picture, series};
use crate::error::Result;
use crate::lab::profile::count::SECTOR_BYTES;
use crate::lab::profile::{Profile, Rates};

const MEBIBYTE: f64 = (1 << 20) as f64;

/// `measured` has the seconds of launches that each do so many times the work of the one that was counted.
pub fn draw(name: &str, profile: &Profile, rates: &Rates, measured: &[(f64, f64)]) -> Result<String> {
    let mebibytes = (SECTOR_BYTES * profile.distinct_sectors[2]).max(1) as f64 / MEBIBYTE;
    let throughput =
        |(scale, seconds): (f64, f64)| (scale * mebibytes, scale * profile.elements as f64 / seconds / 1e9);
    let scales = (0..=88).map(|step| 2f64.powf(f64::from(step) / 8.0) / mebibytes);
    let predictions: Vec<_> = scales.map(|scale| (scale, profile.predict(rates, scale))).collect();
    let [compute, data] = [true, false].map(|computes| {
        let seconds = predictions
            .iter()
            .map(|(scale, own)| (*scale, if computes { own.compute_seconds } else { own.data_seconds }));
        seconds.map(throughput).collect::<Points>()
    });
    let heights = || compute.iter().chain(&data).map(|point| point.1);
    let edge = [heights().fold(f64::MAX, f64::min), heights().fold(0.0, f64::max)]
        .map(|y| (rates.l2_bytes as f64 / MEBIBYTE, y));
    let batches = vec![
        series("the size of L2", GREY, true, edge.into()),
        series("compute-only, predicted", BLUE, true, compute),
        series("data-only, predicted", ORANGE, true, data),
        series("full, measured", VERMILION, false, measured.iter().copied().map(throughput).collect()),
    ];

    let (whole, peak) = (profile.predict(rates, 1.0), 4.0 * f64::from(rates.multiprocessors) * rates.slots_per_second);
    let intensity = whole.slots.max(1.0) / whole.bytes.max(1.0);
    let roof = |bandwidth: f64| {
        let (ridge, ends) = (peak / bandwidth, rates.extremes().map(|own| peak / own));
        [intensity.min(ends[0]) / 4.0, ridge, intensity.max(ends[1]) * 4.0]
            .map(|x| (x, peak.min(x * bandwidth) / 1e9))
            .into()
    };
    let achieved = |(scale, seconds): (f64, f64)| (intensity, scale * whole.slots.max(1.0) / seconds / 1e9);
    let largest = predictions.last().map(|(scale, own)| (*scale, own.seconds()));
    let roofline = vec![
        series("data in L2", GREEN, true, roof(rates.extremes()[0])),
        series("data in DRAM", ORANGE, true, roof(rates.extremes()[1])),
        series(
            "predicted: as counted, and 2 GiB",
            BLUE,
            false,
            [(1.0, whole.seconds())].into_iter().chain(largest).map(achieved).collect(),
        ),
        series("measured: every batch", VERMILION, false, measured.iter().copied().map(achieved).collect()),
    ];

    picture(&format!("{name}, from {}", rates.origin()), (1200, 540), |area| {
        let (left, right) = area.split_horizontally(600);
        chart(&left, ["Roofline", "issue slots for each byte", "G issue slots/s"], roofline, Corner::LowerRight)?;
        chart(&right, ["Throughput against batch size", "MiB of data", "G elements/s"], batches, Corner::LowerRight)
    })
}
