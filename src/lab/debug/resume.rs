//! Runs the kernel until the thread in focus reaches a [`Goal`]. A breakpoint, a watchpoint, a fault, Ctrl-C or the end
//! of the kernel stops it sooner.

use super::expression::Reader;
use super::frames::Frame;
use super::places::Found;
use super::stack::Active;
use super::stops::Hit;
use super::{Focus, Outcome, Seat, Session};
use crate::emu::program::Action;
use crate::emu::{Fault, LANES, Touch, lanes_of, linear};
use std::sync::atomic::Ordering::Relaxed;

/// Where the thread in focus should stop.
pub enum Goal {
    /// After this number of PTX instructions.
    Steps(u64),
    /// On another line of the last of these frames, or outside it. The frames are listed from the outermost.
    OtherLine(Vec<Frame>),
    /// Outside the last of these frames.
    Outside(Vec<Frame>),
    /// At one of these operations.
    Operations(Found),
    /// Nowhere: run until something else stops the kernel.
    Never,
}

/// The operation that runs next, and the warp and lanes that run it.
#[derive(Clone, Copy)]
struct Next {
    warp: usize,
    at: usize,
    lanes: u32,
    /// The lane to blame if a watchpoint fires: one that writes to watched memory, or any lane if none does.
    writer: usize,
}

impl Session<'_> {
    pub(super) fn next_line(&self) -> Goal {
        Goal::OtherLine(self.source_stack().into_iter().map(|active| active.frame).collect())
    }

    pub(super) fn end_of_function(&self) -> Goal {
        Goal::Outside(self.selected_stack().into_iter().map(|active| active.frame).collect())
    }

    /// The goal for `stage NAME`. If `name` is empty, this is the stage after the latest one that has a mark at or
    /// before the current statement. After the last stage comes the first again.
    pub(super) fn next_stage(&self, name: &str) -> Outcome<Goal> {
        let stages = &self.places.stages;
        let begun = (0..=self.statement()).filter_map(|statement| self.places.stage_of(statement)).max();
        let next =
            stages.get(begun.map_or(0, |begun| begun + 1)).or(stages.first()).ok_or("this kernel marks no stage")?;
        self.places.stage(if name.is_empty() { next } else { name }).map(Goal::Operations)
    }

    /// Checks whether the thread in focus, at `statement`, has left the frames `start`, or if `by_line`, their line.
    /// If so, returns the number of the frame that it goes on in. The frames inside that one are calls that it has yet
    /// to step over.
    fn has_left(&self, start: &[Frame], by_line: bool, statement: usize) -> Option<usize> {
        let mut stack = self.stack_at(statement);
        let level = start.iter().enumerate().find_map(|(level, start_frame)| match stack.next() {
            Some(Active { frame, .. }) if frame.is_same_call(start_frame) => {
                (frame.at != start_frame.at && (by_line || level + 1 < start.len())).then_some(level)
            }
            _ => Some(level.saturating_sub(1)),
        })?;
        let mut inner = self.stack_at(statement).skip(level);
        Some(if inner.next().is_some_and(|active| active.frame.is_cuda) { inner.count() } else { 0 })
    }

    /// If the thread in focus reaches the goal at the operation `at`, the number of the frame to select there.
    fn reaches(&self, goal: &Goal, at: usize) -> Option<usize> {
        let statement = self.grid.program.operations[at].statement;
        match goal {
            Goal::Operations(operations) => operations.get(&at).copied(),
            Goal::Never => None,
            _ if !self.places.starts_instruction(at) => None,
            Goal::Steps(left) => (*left == 0).then_some(0),
            _ if !self.places.frames.has_line(statement) => None,
            Goal::OtherLine(start) => self.has_left(start, true, statement),
            Goal::Outside(start) => self.has_left(start, false, statement),
        }
    }

    /// The next operation of a cluster, or `None` if it has ended.
    fn upcoming(&mut self, cluster: u64) -> Result<Option<Next>, Box<Fault>> {
        let running = self.progress.clusters.get_mut(&cluster).expect("the running cluster has started");
        Ok(running.upcoming()?.map(|view| {
            let mut writer = lanes_of(view.active).chain(lanes_of(view.lanes)).next().unwrap_or(0);
            for watch in self.stops.watches() {
                view.accesses(|access| {
                    let apart = access.at.address.wrapping_sub(watch.at.address);
                    let overlaps = access.at.space == watch.at.space
                        && (apart < watch.bytes || apart.wrapping_neg() < access.bytes);
                    writer = if overlaps && access.touch != Touch::Read { access.lane } else { writer };
                });
            }
            Next { warp: view.warp, at: view.at, lanes: view.lanes, writer }
        }))
    }

    /// Runs until the goal or another stop. Returns the reason, such as `Breakpoint 1, `, to print before the location.
    /// The reason is empty if the thread reached the goal or exited.
    fn run_to(&mut self, goal: &mut Goal) -> Result<String, Box<Fault>> {
        let mut moved = false;
        let mut prefer_focus = true;
        // Another cluster runs only while the one in focus waits for it.
        let mut cluster = self.focus.cluster;
        self.forget_selection();
        loop {
            let focus = self.focus;
            if std::mem::take(&mut prefer_focus) && cluster == focus.cluster {
                let running = self.progress.clusters.get_mut(&cluster).expect("the running cluster has started");
                running.prefer(focus.warp);
                self.stops.note_values(running, &self.global);
            }
            if !matches!(goal, Goal::Never) && self.position().is_none() {
                return Ok(String::new());
            } else if self.interrupt.swap(false, Relaxed) {
                return Ok("Interrupted, ".into());
            }
            let Some(Next { warp, at, lanes, writer }) = self.upcoming(cluster)? else {
                let Some(next) = self.after_end(cluster) else { return Ok("The kernel has ended.\n".into()) };
                (cluster, prefer_focus) = (next, true);
                continue;
            };
            let key = (cluster, warp, at);
            let is_focus = (cluster, warp) == (focus.cluster, focus.warp) && lanes >> focus.lane & 1 == 1;
            if !self.progress.shown.contains(&key) {
                let (running, global) = (&self.progress.clusters[&cluster], &self.global);
                let hit = self.stops.breaks(
                    Reader { cluster: running, global, focus: Focus { cluster, warp, ..focus } },
                    at,
                    lanes,
                );
                let reached = if is_focus && moved { self.reaches(goal, at) } else { None };
                let reached = reached.map(|frame| Hit { why: String::new(), lane: focus.lane, frame });
                if let Some(Hit { why, lane, frame }) = hit.or(reached) {
                    self.progress.shown.insert(key);
                    (self.focus, self.selected) = (Focus { cluster, warp, lane }, frame);
                    return Ok(why);
                }
            }

            let running = self.progress.clusters.get_mut(&cluster).expect("the running cluster has started");
            self.progress.shown.remove(&key);
            running.advance(&self.global)?;
            self.progress.printed.append(&mut running.printed);
            let has_waited = running.has_waited();
            moved |= is_focus;
            if let (Goal::Steps(left), true) = (&mut *goal, is_focus && self.places.starts_instruction(at)) {
                *left = left.saturating_sub(1);
            }
            let action = self.grid.program.operations[at].action;
            // The warp in focus may have been waiting for this, so it gets a new turn.
            prefer_focus = matches!(action, Action::Barrier { .. } | Action::ClusterArrive { .. } | Action::Exit);
            let check_watches = !matches!(action, Action::Compute(_) | Action::Mark);
            if check_watches && let Some(changes) = self.stops.changes(running, &self.global) {
                self.focus = Focus { cluster, warp, lane: writer };
                return Ok(format!("{changes}  by {}Now in ", self.describe_write(at)));
            } else if matches!(action, Action::Branch(_)) {
                self.follow_calls(cluster, warp, at, lanes);
            } else if has_waited {
                cluster = self.after_wait(cluster)?;
            }
        }
    }

    /// Runs to a goal `times` times, asking `goal` for a new one each time, and returns the reply to show. Any other
    /// stop ends the repetition.
    pub(super) fn resume(&mut self, times: u64, goal: impl Fn(&Self) -> Outcome<Goal>) -> Outcome {
        if self.progress.fault.is_some() || self.progress.ended.len() as u64 == self.grid.placement.count() {
            return Err("the kernel is not running; `restart` or `run` starts it again".into());
        }
        // The user may have changed a register or memory.
        self.progress.waits.disturb();
        self.progress.clusters.values_mut().for_each(|cluster| cluster.reconsider());
        let mut why = String::new();
        for _ in 0..times {
            why = match self.run_to(&mut goal(self)?) {
                Ok(why) => why,
                Err(fault) => {
                    let (block, thread) = (linear(fault.thread.block, self.grid.geometry.grid), fault.thread.index);
                    self.focus = Seat { block, warp: thread / LANES, lane: thread % LANES }.focus(&self.grid.placement);
                    self.progress.fault = Some(fault.operation);
                    format!("Fault: {}\nIn ", fault.message)
                }
            };
            if !why.is_empty() || self.position().is_none() {
                break;
            }
        }
        let printed = String::from_utf8_lossy(&std::mem::take(&mut self.progress.printed)).into_owned();
        let line_end = if printed.is_empty() || printed.ends_with('\n') { "" } else { "\n" };
        Ok(printed + line_end + &if why.ends_with('\n') { why } else { why + &self.stop_report() })
    }
}
