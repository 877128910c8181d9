//! Times, by the host's clock, what a prover pays around the kernels: transfers, and enqueueing.

use super::{Times, require_right, timing};
use crate::device::{Call, Watcher};
use crate::error::{Error, Result};
use crate::{Device, Ntt};
use indicatif::BinaryBytes;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// The columns of the trace that is transferred.
pub const COLUMNS: usize = 72;
/// The NTTs that are enqueued one after another in a run. They are too few to fill the driver's queue of launches.
const ENQUEUED: usize = 20;

/// A figure's name, how much of which unit one run does, and its times.
pub type Timed = (String, (f64, &'static str), Times);

fn seconds_of(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// Refuses every allocation on the device, once it is set.
#[derive(Default)]
struct NoAllocations(AtomicBool);

impl Watcher for NoAllocations {
    fn allow(&self, call: Call) -> Result<()> {
        match call {
            Call::Allocate(_) if self.0.load(Relaxed) => Err(Error::Check("enqueueing an NTT allocated memory".into())),
            _ => Ok(()),
        }
    }

    fn freed(&self, _: u64) {}

    fn room(&self) -> u64 {
        u64::MAX
    }
}

/// Copies the trace to the device and back, from ordinary and from pinned memory.
fn copies(device: &Device, trace: &[u64]) -> Result<Vec<Timed>> {
    let (queue, bytes) = (device.queue()?, size_of_val(trace) as u64);
    let time = |name: &str, copy: &mut dyn FnMut() -> Result<()>| {
        let times = timing::measure(device.is_emulated(), || seconds_of(|| copy().and_then(|()| queue.finish())))?;
        Ok::<_, Error>((name.replace("{}", &BinaryBytes(bytes).to_string()), (bytes as f64, "bytes"), times))
    };
    let (mut buffer, mut back, mut pinned) =
        (device.zeros(trace.len())?, vec![0; trace.len()], device.pinned(trace.len())?);
    let mut figures = vec![
        time("upload of {} from ordinary memory", &mut || queue.upload(&mut buffer, trace))?,
        time("download of {} to ordinary memory", &mut || queue.download(&mut back, &buffer))?,
    ];
    pinned.words()?.copy_from_slice(trace);
    queue.zero(&mut buffer)?;
    figures.push(time("upload of {} from pinned memory", &mut || queue.copy(&mut buffer, &pinned))?);
    pinned.words()?.fill(0);
    figures.push(time("download of {} to pinned memory", &mut || queue.copy(&mut pinned, &buffer))?);
    require_right(back == trace && pinned.words()? == trace, format!("a transfer on {}", device.name()))
        .map(|()| figures)
}

/// Transforms the columns of the trace from a slice in ordinary memory, and back to it.
fn round_trip(device: &Device, trace: &[u64]) -> Result<Timed> {
    let rows = trace.len() / COLUMNS;
    let ntt = Ntt::new(rows.ilog2()).batch(COLUMNS);
    let (plan, (spec, _), mut data) = (ntt.plan(device)?, ntt.spec()?, trace.to_vec());
    plan.run(&mut data)?;
    let is_right =
        |column: usize| spec.holds_at_a_point(&trace[column * rows..][..rows], &data[column * rows..][..rows]);
    require_right((0..COLUMNS).all(is_right), format!("an NTT of a slice on {}", device.name()))?;
    let times = timing::measure(device.is_emulated(), || seconds_of(|| plan.run(&mut data).map(drop)))?;
    Ok((format!("2^{} x {COLUMNS} on a slice, there and back", spec.log_n), (trace.len() as f64, "elements"), times))
}

/// The host's time to enqueue one NTT of `column`. Each run enqueues NTTs and their inverses in turn.
fn enqueueing(device: &Device, column: &[u64]) -> Result<Timed> {
    let (watcher, ntt) = (Arc::new(NoAllocations::default()), Ntt::new(column.len().ilog2()));
    let device = device.watched(watcher.clone());
    let (plans, queue, mut data) =
        ([ntt.plan(&device)?, ntt.inverse().plan(&device)?], device.queue()?, device.upload(column)?);
    watcher.0.store(true, Relaxed);
    let times = timing::measure(device.is_emulated(), || {
        let seconds =
            seconds_of(|| plans.iter().cycle().take(ENQUEUED).try_for_each(|plan| plan.enqueue(&queue, &mut data)))?;
        queue.finish().map(|()| seconds / ENQUEUED as f64)
    })?;
    plans[0].enqueue(&queue, &mut data)?;
    let is_right = ntt.spec()?.0.holds_at_a_point(column, &data.to_vec()?);
    require_right(is_right, format!("enqueued NTTs on {}", device.name()))?;
    Ok((format!("host time to enqueue 2^{} x 1", column.len().ilog2()), (1.0, "NTTs"), times))
}

/// Every figure, for a column-major trace of [`COLUMNS`] columns.
pub fn measure(device: &Device, trace: &[u64]) -> Result<Vec<Timed>> {
    let others = [round_trip(device, trace)?, enqueueing(device, &trace[..trace.len() / COLUMNS])?];
    Ok(copies(device, trace)?.into_iter().chain(others).collect())
}
