//! Records stages on any device, by rewriting the marks into stores to a log in device memory.
//!
//! `@range` marks are checked in the same way. `@no-wrap` marks are not checked.

use super::record::Recording;
use crate::device::{Backend, reserve_host_memory};
use crate::error::{Error, Result};
use crate::lab::catalog::{Job, Runner};
use crate::ptx::ast::{Mark, MarkKind};
use crate::ptx::{Record, Trace, parse};

/// Runs the job with the `wanted` marks writing to a log of `capacity` records, and adds the log to `recording`.
/// Returns the words of the first output buffer, and whether all the records fitted.
fn run_with_log(
    device: &dyn Backend,
    job: &Job,
    recording: &mut Recording,
    wanted: fn(&Recording, &Mark) -> bool,
    capacity: usize,
) -> Result<(Vec<u64>, bool)> {
    let bytes = 8 * (Record::WORDS * (capacity + 1)) as u64;
    reserve_host_memory(bytes)?;
    let (buffer, stream, module) = (device.allocate(bytes)?, device.stream()?, parse(&job.module)?);
    stream.upload(&buffer, 0, &[0; 8])?;
    let (traced, marks) = Trace { address: buffer.address(), capacity: capacity as u64 }
        .instrument(&module, |mark| wanted(recording, mark))?;
    let runner = Runner::with_module(job, device, &traced)?;
    runner.run()?;

    let mut attempted = [0; 8];
    stream.download(&buffer, 0, &mut attempted)?;
    let attempted = u64::from_le_bytes(attempted);
    let mut records = vec![0; Record::WORDS * attempted.min(capacity as u64) as usize];
    stream.download(&buffer, 8 * Record::WORDS as u64, bytemuck::cast_slice_mut(&mut records))?;
    for Record { mark, block, thread, operands } in records.chunks(Record::WORDS).map(Record::read) {
        let overwritten =
            || Error::Check(format!("{} has written outside its buffers; the sanitizer can find where", job.name));
        let &(function, mark) = marks.get(mark).ok_or_else(overwritten)?;
        // The log does not say which launch wrote a record, so it is taken to be the first one of its kernel.
        let launch = job.launches.iter().find(|launch| launch.entry == function.name);
        recording.geometry = launch.unwrap_or(&job.launches[0]).geometry;
        if let Some(message) = mark.broken_range(function, operands[0]) {
            recording.note_broken(&mark.place, (block, thread), &message);
        }
        let noted = recording.note(mark, (block, thread), &operands[..mark.operands.len()]);
        noted.map_err(|message| Error::Check(format!("{}: {message}", mark.place)))?;
    }
    Ok((runner.first_output()?, attempted <= capacity as u64))
}

/// Runs the job, fills `recording`, and returns the words of the first output buffer.
pub fn run(device: &dyn Backend, job: &Job, recording: &mut Recording) -> Result<Vec<u64>> {
    // Ranges are checked in a separate run, because a broken one could fill the log with any number of records.
    run_with_log(device, job, recording, |_, mark| matches!(mark.kind, MarkKind::Range { .. }), 1)?;
    // The log has room for the expected values, for as many values again, and for the `@item` marks.
    let threads = job.threads().saturating_mul(2).min(1 << 20) as usize;
    let capacity = 3 * recording.stages.expected_values() + threads;
    let wanted = |recording: &Recording, mark: &Mark| {
        recording.stages.stage_of(mark, |_| true).is_some()
            || mark.kind == MarkKind::Item && recording.stages.expected_values() > 0
    };
    match run_with_log(device, job, recording, wanted, capacity)? {
        (output, true) => Ok(output),
        _ => Err(Error::Check(format!("{} marks far more values than its blueprint has", job.name))),
    }
}
