//! `gptx bench ntt` and `gptx bench lde`.

use super::Report;
use crate::cli::{numbers, progress};
use crate::error::Result;
use crate::lab::bench::Times;
use crate::lab::bench::inputs::first;
use crate::lab::bench::transforms::{Rig, on_cpu};
use crate::ops::Mode;
use crate::ops::ntt::{MAX_LOG_N, TransformSpec, Tuning};
use crate::{Caching, Device, Layout, Lde, Ntt, Order};
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The coset of the rows that have one.
const COSET: u64 = 7;

/// What is timed: what the table calls it, the job, and the half of it.
type Case = (&'static str, (TransformSpec, Tuning), Mode);

pub fn ntt_cases(log_words: u32, is_gpu: bool) -> Result<Vec<Vec<Case>>> {
    let ntt = |log_n: u32| Ntt::new(log_n).batch(1 << (log_words - log_n));
    let batches = [20, 16, 24].into_iter().filter(|&log_n| log_n < log_words).map(ntt);
    let mut tables = Vec::new();
    for ntt in batches.chain([Ntt::new(log_words.min(20))]) {
        let kinds = [
            ("forward", ntt),
            ("inverse", ntt.inverse()),
            ("coset", ntt.coset(COSET)),
            ("inverse coset", ntt.coset(COSET).inverse()),
            ("nr", ntt.orders(Order::Natural, Order::BitReversed)),
            ("rn", ntt.orders(Order::BitReversed, Order::Natural)),
        ];
        let on_a_gpu = [
            ("in DRAM", ntt.caching(Caching::Dram), Mode::Full),
            ("in L2", ntt.caching(Caching::L2), Mode::Full),
            (Mode::ComputeOnly.name(), ntt, Mode::ComputeOnly),
            (Mode::DataOnly.name(), ntt, Mode::DataOnly),
        ];
        let cases =
            kinds.map(|(name, ntt)| (name, ntt, Mode::Full)).into_iter().chain(on_a_gpu.into_iter().filter(|_| is_gpu));
        tables.push(cases.map(|(name, ntt, mode)| Ok((name, ntt.job()?, mode))).collect::<Result<_>>()?);
    }
    let sweep = (4..=log_words).map(|log_n| Ok(("sweep", ntt(log_n).job()?, Mode::Full)));
    tables.push(sweep.collect::<Result<_>>()?);
    Ok(tables)
}

/// The results have twice so many words.
pub fn lde_cases(log_words: u32) -> Result<Vec<Vec<Case>>> {
    let case = |(log_rows, blowup): (u32, usize), layout| {
        let log_rows = log_rows.saturating_sub(MAX_LOG_N - log_words);
        let lde = Lde::new(log_rows, (2 << (log_words - log_rows)) / blowup, blowup).layout(layout);
        Ok((if layout == Layout::RowMajor { "row-major" } else { "column-major" }, lde.job()?, Mode::Full))
    };
    let shapes = [(20, 8), (16, 8), (24, 8), (20, 2), (20, 128)];
    [Layout::ColumnMajor, Layout::RowMajor]
        .iter()
        .map(|&layout| shapes.iter().map(|&own| case(own, layout)).collect())
        .collect()
}

/// What a table calls a job.
pub fn work(job: &TransformSpec) -> String {
    let blowup = if job.log_blowup() > 0 { format!(", blowup {}", 1 << job.log_blowup()) } else { String::new() };
    format!("2^{} x {}{blowup}", job.log_n, job.columns)
}

impl Report {
    fn transform(&mut self, device: &Device, (name, (job, _), _): Case, times: Times) {
        let (ms, spread, rate) = (1e3 * times.median, times.spread(), job.words(job.columns)[1] as f64 / times.median);
        self.text += &format!("{:<28}{name:<16}{ms:>12.4}{spread:>8.1}%{:>12}\n", work(&job), numbers::rate(rate));
        let row = json!({
            "device": device.name(),
            "log_n": job.log_n,
            "columns": job.columns,
            "blowup": 1 << job.log_blowup(),
            "kind": name,
            "elements_per_second": rate,
        });
        self.push(row, times);
    }
}

/// The size of the input. A GPU has 2 GiB, or what it has room for.
pub fn log_words(device: &Device, is_quick: bool) -> Result<u32> {
    Ok(match (device.kernels().filter(|own| !own.is_emulated()), is_quick) {
        (Some(gpu), false) => (gpu.free_memory()? / Rig::BYTES_PER_WORD).max(1 << 22).ilog2().min(MAX_LOG_N),
        (Some(_), true) | (None, false) => 22,
        (None, true) => 16,
    })
}

pub fn run(report: &mut Report, device: &Device, is_lde: bool, is_quick: bool) -> Result<()> {
    let log_words = log_words(device, is_quick)?;
    let mut input = Vec::new();
    let input = first(&mut input, 1 << log_words)?;
    let rig = device.kernels().map(|own| Rig::new(own, device.pass_kernel()?, input)).transpose()?;
    report.text += &format!("On {}: the median time, and the range of the times\n", device.name());
    let tables = if is_lde { lde_cases(log_words)? } else { ntt_cases(log_words, device.is_gpu())? };
    let (total, done) = (tables.iter().map(Vec::len).sum::<usize>() as u64, AtomicU64::new(0));
    let all = || {
        for table in tables {
            report.text += &format!("\n{:<28}{:<16}{:>12}{:>9}{:>12}\n", "work", "kind", "ms", "range", "elements/s");
            for case @ (_, (job, tuning), mode) in table {
                let times = rig.as_ref().map_or_else(|| on_cpu(job, input), |rig| rig.time(job, tuning, mode))?;
                report.transform(device, case, times);
                done.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    };
    progress::showing("timing", total, || done.load(Relaxed), all)
}
