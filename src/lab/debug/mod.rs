//! The step debugger: commands in, text out. It drives the emulator's own blocks, one operation at a time.
//!
//! One thread is in focus. Its warp runs first whenever it can, and the others run only as they are needed or as
//! their turns come. A stop moves the focus to the thread that caused it.

mod commands;
mod expression;
mod places;
mod resume;
mod show;
mod stops;

pub use commands::Reply;

use crate::emu::{Block, Global, Grid, LANES, Words};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// What a command gives: text, or why it could not be done.
type Outcome<T = String> = Result<T, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Focus {
    block: u64,
    warp: usize,
    lane: usize,
}

impl Focus {
    fn thread(self) -> usize {
        self.warp * LANES + self.lane
    }
}

/// How far the launch has come.
#[derive(Default)]
struct Progress<'a> {
    /// The blocks that have begun. One that has ended is kept only while it is in focus.
    blocks: BTreeMap<u64, Block<'a, Words>>,
    ended: BTreeSet<u64>,
    /// The stops that have been shown and not yet passed: block, warp and operation.
    shown: BTreeSet<(u64, usize, usize)>,
    /// The operation at which the focus has faulted. Nothing runs after that.
    fault: Option<usize>,
}

pub struct Session<'a> {
    grid: &'a Grid,
    /// Global memory as it was before the launch.
    pristine: Global,
    global: Global,
    places: places::Places<'a>,
    progress: Progress<'a>,
    focus: Focus,
    /// The thread that the user last chose, to which a restart returns.
    chosen: Focus,
    stops: stops::Stops,
    history: Vec<String>,
    /// Set it to stop a command that is running the kernel.
    pub interrupt: Arc<AtomicBool>,
}

impl<'a> Session<'a> {
    /// A session before the first instruction of a launch, whose program keeps every register and mark.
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
        session.turn_to(Focus::default());
        session
    }

    /// Moves the focus. Its block begins if it has not yet.
    fn turn_to(&mut self, focus: Focus) {
        let Progress { blocks, ended, .. } = &mut self.progress;
        blocks.retain(|index, _| *index == focus.block || !ended.contains(index));
        blocks.entry(focus.block).or_insert_with(|| self.grid.block(focus.block, Words));
        self.focus = focus;
    }

    fn block(&self) -> &Block<'a, Words> {
        &self.progress.blocks[&self.focus.block]
    }

    /// The operation that the thread in focus is at, unless it has exited.
    fn position(&self) -> Option<usize> {
        let path = self.block().paths(self.focus.warp).iter().find(|path| path.lanes >> self.focus.lane & 1 == 1);
        self.progress.fault.or(path.map(|path| self.places.visible(path.at)))
    }

    /// The statement whose scope gives names their meaning.
    fn statement(&self) -> usize {
        let last = self.grid.program.kernel.body.len().saturating_sub(1);
        self.position().map_or(last, |at| self.grid.program.operations[at].statement.min(last))
    }

    fn choose(&mut self, focus: Focus) -> Outcome {
        let (blocks, threads) = (self.grid.geometry.blocks(), self.grid.geometry.threads() as usize);
        if focus.block >= blocks {
            return Err(format!("the blocks are 0 to {}", blocks - 1));
        } else if focus.lane >= LANES || focus.warp >= threads || focus.thread() >= threads {
            return Err(format!("a block has the threads 0 to {}, in warps of lanes 0 to 31", threads - 1));
        } else if focus.block != self.focus.block && self.progress.ended.contains(&focus.block) {
            return Err(format!("block {} has ended; `restart` brings it back", focus.block));
        }
        self.chosen = focus;
        self.turn_to(focus);
        Ok(self.location())
    }

    fn restart(&mut self) {
        self.progress = Progress::default();
        self.global = self.pristine.clone();
        self.turn_to(self.chosen);
        self.stops.forget_values();
    }
}
