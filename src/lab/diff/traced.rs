//! Stages from any device, by a kernel whose marks have been turned into stores. `@no-wrap` is not checked.

use super::record::Recording;
use crate::device::{Backend, reserve_host_memory};
use crate::error::{Error, Result};
use crate::lab::catalog::{Job, Runner};
use crate::ptx::ast::{Mark, MarkKind};
use crate::ptx::{Record, Trace, parse};

/// Runs the kernel with its `wanted` marks recorded, and room for so many records. Returns the first output's words,
/// and whether there was room.
fn pass(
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

    let mut asked = [0; 8];
    stream.download(&buffer, 0, &mut asked)?;
    let asked = u64::from_le_bytes(asked);
    let mut records = vec![0; Record::WORDS * asked.min(capacity as u64) as usize];
    stream.download(&buffer, 8 * Record::WORDS as u64, bytemuck::cast_slice_mut(&mut records))?;
    for Record { mark, block, thread, operands } in records.chunks(Record::WORDS).map(Record::read) {
        let overwritten =
            || Error::Check(format!("{} has written outside its buffers; try `gptx run --check`", job.name));
        let &(function, mark) = marks.get(mark).ok_or_else(overwritten)?;
        if let Some(message) = mark.broken_range(function, operands[0]) {
            recording.note_broken(&mark.place, (block, thread), &message);
        }
        let noted = recording.note(mark, (block, thread), &operands[..mark.operands.len()]);
        noted.map_err(|message| Error::Check(format!("{}: {message}", mark.place)))?;
    }
    Ok((runner.first_output()?, asked <= capacity as u64))
}

/// Returns the words of the first output buffer.
pub fn run(device: &dyn Backend, job: &Job, recording: &mut Recording) -> Result<Vec<u64>> {
    // The ranges have a run of their own, as one that is broken may be so without number.
    pass(device, job, recording, |_, mark| matches!(mark.kind, MarkKind::Range { .. }), 1)?;
    // Beside the values, there is room for item marks and for as many values again.
    let threads = job.threads().saturating_mul(2).min(1 << 20) as usize;
    let capacity = 3 * recording.expected_values() + threads;
    let wanted = |recording: &Recording, mark: &Mark| {
        recording.stage_of(mark, |_| true).is_some() || mark.kind == MarkKind::Item && recording.expected_values() > 0
    };
    match pass(device, job, recording, wanted, capacity)? {
        (output, true) => Ok(output),
        _ => Err(Error::Check(format!("{} marks far more values than its blueprint has", job.name))),
    }
}
