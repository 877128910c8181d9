//! Each thread's stack of frames, and the commands that show it and select a frame in it.
//!
//! The emulator has no call stack, because calls and returns are decoded to branches. So the debugger watches those
//! branches and keeps the list of each thread's calls itself.

use super::frames::{Entered, Frame};
use super::names::Scope;
use super::{Focus, Outcome, Session};
use crate::emu::program::Action;
use crate::emu::{lanes_of, spelling};
use crate::ptx::ast::Statement;

/// A frame of a running thread.
pub struct Active {
    pub frame: Frame,
    /// The thread's statement, or for a caller, that of its call.
    pub statement: usize,
    /// How many inlined calls deep the frame is within a function of the PTX.
    pub level: usize,
}

/// A function's name, without its template arguments if it is too long to read.
fn abridged(name: String) -> String {
    let mut depth = 0;
    let outside = |letter: &char| {
        depth += i32::from(*letter == '<') - i32::from(*letter == '>');
        depth == i32::from(*letter == '<')
    };
    if name.len() <= 60 { name } else { String::from_iter(name.chars().filter(outside)).replace("<>", "<...>") }
}

impl Session<'_> {
    /// Whether the operation `at` is the jump with which a call enters its callee. The callee returns to `at + 1`.
    fn enters_function(&self, at: usize) -> bool {
        let program = &self.grid.program;
        let operation = &program.operations[at];
        let (Action::Branch(target), None) = (operation.action, operation.guard) else { return false };
        // The call's other jumps stay among its own operations, or go to the one after them.
        let stays = || target > at && program.operations[target - 1].statement == operation.statement;
        matches!(program.statement(at), Some(Statement::Instruction(call)) if call.name() == "call") && !stays()
    }

    /// Updates the lists of calls after `lanes` of a warp have executed the operation `at`.
    pub(super) fn follow_calls(&mut self, cluster: u64, warp: usize, at: usize, lanes: u32) {
        let thread = |lane| Focus { cluster, warp, lane };
        if self.enters_function(at) {
            lanes_of(lanes).for_each(|lane| self.progress.calls.entry(thread(lane)).or_default().push(at));
        } else if self.grid.program.statement(at).is_none() {
            // The code that returns from a function has no statement.
            for path in self.progress.clusters[&cluster].paths(warp) {
                for lane in lanes_of(path.lanes & lanes) {
                    let Some(calls) = self.progress.calls.get_mut(&thread(lane)) else { continue };
                    if calls.pop_if(|call| *call + 1 == path.at).is_some() && calls.is_empty() {
                        self.progress.calls.remove(&thread(lane));
                    }
                }
            }
        }
    }

    /// The frames that the thread in focus has when it is at `statement`, from the outermost.
    pub(super) fn stack_at(&self, statement: usize) -> impl Iterator<Item = Active> {
        let operations = &self.grid.program.operations;
        let mut calls = self.progress.calls.get(&self.focus).map_or(&[][..], Vec::as_slice);
        // A thread that is about to return is already shown in its caller.
        if let (Some(at), [outer @ .., _]) = (self.operation(), calls)
            && self.grid.program.statement(at).is_none()
            && self.grid.program.statement(self.places.visible(at)).is_some()
        {
            calls = outer;
        }
        calls.iter().map(|&call| operations[call].statement).chain([statement]).flat_map(|statement| {
            let frames = self.places.frames.at(statement).into_iter().enumerate();
            frames.map(move |(level, frame)| Active { frame, statement, level })
        })
    }

    /// The frames of the thread in focus, from the outermost to the selected one.
    pub(super) fn selected_stack(&self) -> Vec<Active> {
        let mut stack = Vec::from_iter(self.stack_at(self.statement()));
        stack.truncate(stack.len().saturating_sub(self.selected).max(1));
        stack
    }

    /// The frames of the thread in focus, from the outermost to the one whose source `list` and `next` use. That is the
    /// selected frame, or inside a primitive, the frame that calls it.
    pub(super) fn source_stack(&self) -> Vec<Active> {
        let mut stack = self.selected_stack();
        while stack.pop_if(|active| matches!(active.frame.entered, Entered::ByLinker(_))).is_some() {}
        stack
    }

    /// The names of the frame that is `level` inlined calls deep at a statement.
    pub(super) fn scope_at(&self, statement: usize, level: usize) -> Scope<'_> {
        Scope { grid: self.grid, variables: self.variables(), statement, level }
    }

    /// The names of the selected frame.
    pub(super) fn scope(&self) -> Outcome<Scope<'_>> {
        let stack = Vec::from_iter(self.stack_at(self.statement()));
        let (outer, inner) = stack.split_at(stack.len().saturating_sub(self.selected));
        let Some(selected) = outer.last() else { return Ok(self.scope_at(self.statement(), 0)) };
        let function = &outer[outer.len() - 1 - selected.level].frame;
        if inner.iter().any(|callee| callee.frame.is_same_call(function)) {
            return Err("a recursive call is using this frame's registers; `frame 0` selects the innermost".into());
        }
        Ok(self.scope_at(selected.statement, selected.level))
    }

    /// One line of `where`. In a kernel that is written in PTX, only a real call shows its line.
    fn frame_line(&self, number: usize, Active { frame, statement, .. }: &Active) -> String {
        let shows_line = !self.places.frames.files.is_empty() || *statement != self.statement();
        let at = frame.at.as_ref().filter(|_| shows_line).map(|at| format!(" at {at}")).unwrap_or_default();
        let inlined = if shows_line && frame.entered != Entered::Called { " (inlined)" } else { "" };
        let selected = if number == self.selected && number > 0 { "  <- selected" } else { "" };
        format!("#{number}  in {}{at}{inlined}{selected}\n", abridged(spelling::spelled(&frame.function)))
    }

    /// The `where` command.
    pub(super) fn backtrace(&self) -> String {
        let stack = Vec::from_iter(self.stack_at(self.statement()));
        let lines = stack.iter().rev().enumerate().map(|(number, active)| self.frame_line(number, active));
        self.location() + &lines.collect::<String>()
    }

    /// Selects a frame by its number in `where`. `None` is a number below 0.
    pub(super) fn select(&mut self, number: Option<usize>) -> Outcome {
        self.position().ok_or("the thread has exited, so it has no frames")?;
        let stack = Vec::from_iter(self.stack_at(self.statement()));
        let found = number.and_then(|number| Some((number, stack.iter().rev().nth(number)?)));
        let last = stack.len().saturating_sub(1);
        let (number, active) =
            found.ok_or(format!("the frames are 0 to {last}, and frame {} is selected", self.selected))?;
        self.selected = number;
        Ok(self.frame_line(number, active) + &self.source_line())
    }
}
