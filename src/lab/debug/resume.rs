//! Running until something is reached.

use super::{Focus, Outcome, Session};
use crate::emu::program::Action;
use crate::emu::{Fault, LANES, Touch, lanes_of};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Where the thread in focus is to stop, if nothing else stops it first.
pub enum Goal {
    /// After so many instructions.
    Steps(u64),
    /// At a statement of this function or of its callers that is not on this line, or not in this scope.
    OtherLine {
        function: usize,
        statement: usize,
    },
    Outside {
        function: usize,
        scope: Range<usize>,
    },
    /// At one of these operations.
    Operations(BTreeSet<usize>),
    Never,
}

/// What a warp is about to do.
#[derive(Clone, Copy)]
struct Next {
    warp: usize,
    at: usize,
    lanes: u32,
    /// A lane that writes to watched memory, or else any.
    writer: usize,
}

impl Session<'_> {
    /// The first statement of the function that the focus is in. Those that it calls lie before that.
    fn function_start(&self) -> usize {
        self.grid.program.kernel.scopes_at(self.statement()).last().map_or(0, |scope| scope.statements.start)
    }

    pub(super) fn next_line(&self) -> Goal {
        Goal::OtherLine { function: self.function_start(), statement: self.statement() }
    }

    pub(super) fn end_of_function(&self) -> Goal {
        let scope = self.grid.program.kernel.scopes_at(self.statement()).find(|scope| scope.function.is_some());
        Goal::Outside { function: self.function_start(), scope: scope.map_or(0..0, |scope| scope.statements.clone()) }
    }

    /// The stage of this name. With none, the stage after the last that has begun, or else the first again.
    pub(super) fn next_stage(&self, name: &str) -> Outcome<Goal> {
        let stages = &self.places.stages;
        let begun = (0..=self.statement()).filter_map(|statement| self.places.stage_of(statement)).max();
        let next =
            stages.get(begun.map_or(0, |begun| begun + 1)).or(stages.first()).ok_or("this kernel marks no stage")?;
        self.places.stage(if name.is_empty() { next } else { name }).map(Goal::Operations)
    }

    fn is_reached(&self, goal: &Goal, at: usize) -> bool {
        let (program, statement) = (&self.grid.program, self.grid.program.operations[at].statement);
        let origin = |statement: usize| program.kernel.body[statement].place().map(|place| &place.origin);
        match goal {
            Goal::Operations(operations) => operations.contains(&at),
            _ if !self.places.starts_instruction(at) => false,
            Goal::Steps(left) => *left == 0,
            Goal::OtherLine { function, statement: start } => {
                statement >= *function && origin(statement) != origin(*start)
            }
            Goal::Outside { function, scope } => statement >= *function && !scope.contains(&statement),
            Goal::Never => false,
        }
    }

    /// What comes next in the block in focus, unless it has ended.
    fn upcoming(&mut self) -> Result<Option<Next>, Box<Fault>> {
        let block = self.progress.blocks.get_mut(&self.focus.block).expect("the block in focus has begun");
        Ok(block.upcoming()?.map(|view| {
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

    /// Notes that the block in focus has ended, and turns to another. Returns false if none is left.
    fn next_block(&mut self) -> bool {
        let (blocks, ended) = (self.grid.geometry.blocks(), &mut self.progress.ended);
        ended.insert(self.focus.block);
        let next = (self.focus.block..blocks).chain(0..self.focus.block).find(|block| !ended.contains(block));
        next.inspect(|&block| self.turn_to(Focus { block, ..self.focus })).is_some()
    }

    /// Returns why it stopped, as the start of the line that says where.
    fn run_to(&mut self, goal: &mut Goal) -> Result<String, Box<Fault>> {
        let mut moved = false;
        let mut prefer_focus = true;
        loop {
            let focus = self.focus;
            if std::mem::take(&mut prefer_focus) {
                let block = self.progress.blocks.get_mut(&focus.block).expect("the block in focus has begun");
                block.prefer(focus.warp);
                self.stops.changes(block, &self.global);
            }
            if !matches!(goal, Goal::Never) && self.position().is_none() {
                return Ok(String::new());
            } else if self.interrupt.load(Relaxed) {
                return Ok("Interrupted, ".into());
            }
            let Some(Next { warp, at, lanes, writer }) = self.upcoming()? else {
                prefer_focus = self.next_block();
                if prefer_focus { continue } else { return Ok("The kernel has ended.\n".into()) }
            };
            let (key, is_focus) = ((focus.block, warp, at), warp == focus.warp && lanes >> focus.lane & 1 == 1);
            if !self.progress.shown.contains(&key) {
                let hit = self.stops.breaks(&self.progress.blocks[&focus.block], Focus { warp, ..focus }, at, lanes);
                let reached = (is_focus && moved && self.is_reached(goal, at)).then(|| (String::new(), focus.lane));
                if let Some((why, lane)) = hit.or(reached) {
                    self.progress.shown.insert(key);
                    self.focus = Focus { warp, lane, ..focus };
                    return Ok(why);
                }
            }

            let block = self.progress.blocks.get_mut(&focus.block).expect("the block in focus has begun");
            self.progress.shown.remove(&key);
            block.advance(&self.global)?;
            moved |= is_focus;
            if let (Goal::Steps(left), true) = (&mut *goal, is_focus && self.places.starts_instruction(at)) {
                *left = left.saturating_sub(1);
            }
            let check_watches = match self.grid.program.operations[at].action {
                Action::Compute(_) | Action::Mark => false,
                // The warp in focus may have been waiting for this, so it gets a new turn.
                Action::Barrier { .. } | Action::Exit => {
                    prefer_focus = true;
                    false
                }
                Action::Load { .. } | Action::Store { .. } | Action::Atomic { .. } | Action::Mbarrier(..) => true,
                Action::CopyAsync { .. } | Action::CommitCopies | Action::WaitCopies(_) => true,
                Action::CopyBulk { .. } | Action::Fence { .. } | Action::Collective(_) | Action::ActiveMask => true,
                Action::Clock | Action::Nothing | Action::Branch(_) | Action::Trap(_) => true,
            };
            if check_watches && let Some(changes) = self.stops.changes(block, &self.global) {
                self.focus = Focus { warp, lane: writer, ..focus };
                return Ok(format!("{changes}  by {}Now in ", self.describe(at)));
            }
        }
    }

    /// Runs to each goal in turn, until something else stops it.
    pub(super) fn resume(&mut self, times: u64, goal: impl Fn(&Self) -> Outcome<Goal>) -> Outcome {
        if self.progress.fault.is_some() || self.progress.ended.len() as u64 == self.grid.geometry.blocks() {
            return Err("the kernel is not running; `restart` or `run` starts it again".into());
        }
        self.interrupt.store(false, Relaxed);
        let mut why = String::new();
        for _ in 0..times {
            why = match self.run_to(&mut goal(self)?) {
                Ok(why) => why,
                Err(fault) => {
                    (self.focus.warp, self.focus.lane) = (fault.thread.index / LANES, fault.thread.index % LANES);
                    self.progress.fault = Some(fault.operation);
                    format!("Fault: {}\nIn ", fault.message)
                }
            };
            if !why.is_empty() || self.position().is_none() {
                break;
            }
        }
        Ok(if why.ends_with('\n') { why } else { why + &self.location() })
    }
}
