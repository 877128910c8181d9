//! Records stages by reading the emulator's registers at each mark. It also checks `@range` and `@no-wrap` marks, and
//! notes which thread wrote each word of the output.

use super::record::Recording;
use crate::device::Emulator;
use crate::emu::{FaultKind, LANES, MarkChecker, Observer, Options, Problem, View, Words, lanes_of};
use crate::error::Result;
use crate::lab::catalog::{Job, Role, Runner};
use crate::ptx::ast::{MarkKind, Space};

struct Watcher<'r> {
    recording: &'r mut Recording,
    /// The address of the first output buffer.
    output: u64,
    /// Scratch space for one thread's operands of a mark.
    operands: Vec<u64>,
}

impl Observer<Words> for Watcher<'_> {
    fn before(&mut self, view: &View<Words>) -> Result<(), Box<Problem>> {
        let Some(place) = view.program.place(view.at) else { return Ok(()) };
        let (placement, rank) = (&view.cluster.grid().placement, view.cluster.rank(view.warp));
        let first_thread = placement.warps_of(rank).start * LANES;
        let thread_id = |lane| (placement.block_index(view.cluster.index(), rank), view.thread(lane) - first_thread);
        if self.recording.broken_mark.is_none()
            && let Err(problem) = MarkChecker.before(view)
        {
            self.recording.note_broken(place, thread_id(problem.lane), &problem.message);
        }
        view.accesses(|access| {
            if access.touch.writes() && access.at.space == Space::Global {
                let first = access.at.address.wrapping_sub(self.output) / 8;
                (first..first + access.bytes.div_ceil(8))
                    .for_each(|word| self.recording.note_write(word, thread_id(access.lane), place));
            }
        });
        let Some(mark) = view.mark().filter(|mark| !matches!(mark.kind, MarkKind::Range { .. })) else { return Ok(()) };
        for lane in lanes_of(view.active) {
            self.operands.clear();
            self.operands.extend(view.marked(mark, lane).map(|(bits, _)| bits));
            let noted = self.recording.note(mark, thread_id(lane), &self.operands);
            noted.or_else(|message| FaultKind::Mark.at(lane, message))?;
        }
        Ok(())
    }
}

/// Runs the job, fills `recording`, and returns the words of the first output buffer.
pub fn run(emulator: Emulator, job: &Job, recording: &mut Recording) -> Result<Vec<u64>> {
    // Constant folding stays off, because it would change the instructions that carry `@no-wrap` marks.
    let emulator = emulator.with_options(Options { reuse_slots: true, ..Options::LITERAL });
    let runner = Runner::new(job, &emulator)?;
    let output = runner.buffers_with(Role::is_output).next().map_or(0, |buffer| buffer.address());
    for launch in runner.grids() {
        let (grid, global) = launch?;
        recording.geometry = grid.geometry;
        grid.run_observed(&global, &mut Watcher { recording, output, operands: Vec::new() })?;
    }
    runner.first_output()
}
