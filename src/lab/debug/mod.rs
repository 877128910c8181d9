//! The debugger behind `gptx debug`. [`Session::execute`] takes one command and returns the text to show.
//!
//! The debugger runs the emulator's blocks one operation at a time. One thread is in focus: commands step that thread
//! and show its registers. Its warp runs first whenever it can. Other warps run when it has to wait, or when the
//! scheduler gives them a turn. A breakpoint, a watchpoint or a fault moves the focus to the thread that caused it.
//!
//! Throughout this module, `at` is an index into the decoded program's operations, and `statement` is an index into the
//! kernel's body. One PTX instruction can decode to several operations.

mod commands;
mod expression;
mod places;
mod resume;
mod show;
mod stops;

use crate::emu::{Block, Global, Grid, LANES, Words};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A command's result, or a message that says why it failed.
type Outcome<T = String> = Result<T, String>;

/// A thread of the grid, usually the one that commands apply to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Focus {
    block: u64,
    warp: usize,
    lane: usize,
}

impl Focus {
    /// The thread's linear index in its block.
    fn thread(self) -> usize {
        self.warp * LANES + self.lane
    }
}

/// How far the kernel launch has run. A restart resets this.
#[derive(Default)]
struct Progress<'a> {
    /// The blocks that have started. A block that has ended is kept only while it is in focus.
    blocks: BTreeMap<u64, Block<'a, Words>>,
    ended: BTreeSet<u64>,
    /// The block, warp and operation of each stop that has been reported but not yet executed. Resuming does not stop
    /// there again.
    shown: BTreeSet<(u64, usize, usize)>,
    /// The operation at which the thread in focus faulted. Nothing can run after a fault.
    fault: Option<usize>,
}

/// One kernel launch under the debugger, with its breakpoints and its command history.
pub struct Session<'a> {
    grid: &'a Grid,
    /// Global memory as it was before the launch.
    pristine: Global,
    global: Global,
    places: places::Places<'a>,
    progress: Progress<'a>,
    focus: Focus,
    /// The thread that the user last chose. A restart moves the focus back to it.
    chosen: Focus,
    stops: stops::Stops,
    history: Vec<String>,
    /// Setting this flag, as the Ctrl-C handler does, stops a command that is running the kernel.
    pub interrupt: Arc<AtomicBool>,
}

impl<'a> Session<'a> {
    /// A session that is stopped before the launch's first instruction. The program must have been decoded with
    /// `Options::LITERAL`, which keeps every register and mark.
    pub fn new(grid: &'a Grid, global: Global) -> Self {
        let mut session = Self {
            grid,
            progress: Progress::default(),
            pristine: global.clone(),
            global,
            places: places::Places::new(&grid.program),
            focus: Focus::default(),
            chosen: Focus::default(),
            stops: stops::Stops::default(),
            history: Vec::new(),
            interrupt: Arc::default(),
        };
        session.move_focus(Focus::default());
        session
    }

    /// Moves the focus, and starts its block if that block has not started yet.
    fn move_focus(&mut self, focus: Focus) {
        let Progress { blocks, ended, .. } = &mut self.progress;
        blocks.retain(|index, _| *index == focus.block || !ended.contains(index));
        blocks.entry(focus.block).or_insert_with(|| self.grid.block(focus.block, Words));
        self.focus = focus;
    }

    fn block(&self) -> &Block<'a, Words> {
        &self.progress.blocks[&self.focus.block]
    }

    /// The next operation of the thread in focus, or `None` if the thread has exited.
    fn position(&self) -> Option<usize> {
        let path = self.block().paths(self.focus.warp).iter().find(|path| path.lanes >> self.focus.lane & 1 == 1);
        self.progress.fault.or(path.map(|path| self.places.visible(path.at)))
    }

    /// The statement that the thread in focus is at, or the last statement if it has exited. Register names are looked
    /// up in this statement's scopes.
    fn statement(&self) -> usize {
        let last = self.grid.program.kernel.body.len().saturating_sub(1);
        self.position().map_or(last, |at| self.grid.program.operations[at].statement.min(last))
    }

    /// Moves the focus to a thread that the user named, after checking that the thread exists.
    fn choose(&mut self, focus: Focus) -> Outcome {
        let (blocks, threads) = (self.grid.geometry.blocks(), self.grid.geometry.threads() as usize);
        if focus.block >= blocks {
            return Err(format!("the blocks are 0 to {}", blocks - 1));
        } else if focus.lane >= LANES || focus.warp >= threads || focus.thread() >= threads {
            return Err(format!("a block has the threads 0 to {}, in warps of lanes 0 to 31", threads - 1));
        } else if focus.block != self.focus.block && self.progress.ended.contains(&focus.block) {
            return Err(format!("block {} has ended; use `restart` to run it again", focus.block));
        }
        self.chosen = focus;
        self.move_focus(focus);
        Ok(self.location())
    }

    fn restart(&mut self) -> &mut Self {
        self.progress = Progress::default();
        self.global = self.pristine.clone();
        self.move_focus(self.chosen);
        self.stops.forget_values();
        self
    }
}
