//! Stages from the emulator's registers.

use super::record::Recording;
use crate::device::Emulator;
use crate::emu::{FaultKind, MarkChecker, Observer, Options, Problem, Touch, View, Words, lanes_of};
use crate::error::Result;
use crate::lab::catalog::{Job, Role, Runner};
use crate::ptx::ast::{MarkKind, Space};

struct Watcher<'r, 'a> {
    recording: &'r mut Recording<'a>,
    /// The address of the first output buffer.
    output: u64,
    operands: Vec<u64>,
}

impl Observer<Words> for Watcher<'_, '_> {
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        let Some(place) = view.program.place(view.at) else { return Ok(()) };
        let who = |lane| (view.block.index(), view.thread(lane));
        if self.recording.broken_mark.is_none()
            && let Err(problem) = MarkChecker.before(view)
        {
            self.recording.note_broken(place, who(problem.lane), &problem.message);
        }
        view.accesses(|access| {
            let is_write = match access.touch {
                Touch::Write | Touch::StrongWrite | Touch::Atomic | Touch::CopyTo => true,
                Touch::Read | Touch::StrongRead | Touch::CopyFrom => false,
            };
            if is_write && access.at.space == Space::Global {
                let first = access.at.address.wrapping_sub(self.output) / 8;
                (first..first + access.bytes.div_ceil(8))
                    .for_each(|word| self.recording.note_write(word, who(access.lane), place));
            }
        });
        let Some(mark) = view.mark().filter(|mark| !matches!(mark.kind, MarkKind::Range { .. })) else { return Ok(()) };
        for lane in lanes_of(view.active) {
            self.operands.clear();
            self.operands.extend(view.marked(mark, lane).map(|(bits, _)| bits));
            let noted = self.recording.note(mark, who(lane), &self.operands);
            noted.or_else(|message| FaultKind::Mark.at(lane, message))?;
        }
        Ok(())
    }
}

/// Returns the words of the first output buffer.
pub fn run(emulator: Emulator, job: &Job, recording: &mut Recording) -> Result<Vec<u64>> {
    // Folding would change the instructions that `@no-wrap` speaks of.
    let emulator = emulator.with_options(Options { reuse_slots: true, ..Options::LITERAL });
    let runner = Runner::new(job, &emulator)?;
    let output = runner.buffers_with(Role::is_output).next().map_or(0, |buffer| buffer.address());
    for launch in runner.grids() {
        let (grid, global) = launch?;
        grid.run_observed(&global, &mut Watcher { recording, output, operands: Vec::new() })?;
    }
    runner.first_output()
}
