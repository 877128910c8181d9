//! The debugger behind `gptx debug`. [`Session::execute`] takes one command and returns the text to show.
//!
//! The debugger runs the emulator's clusters of blocks one operation at a time. One thread is in focus: commands step
//! that thread and show its registers. Its warp runs first whenever it can. Other warps run when it has to wait, or
//! when the scheduler gives them a turn. A breakpoint, a watchpoint or a fault moves the focus to the thread that
//! caused it.
//!
//! Throughout this module, `at` is an index into the decoded program's operations, and `statement` is an index into the
//! kernel's body. One PTX instruction can decode to several operations.
//!
//! | files | job |
//! |---|---|
//! | `commands`, `complete` | read a command line, and complete one |
//! | `resume`, `turns`, `stops`, `watch` | run the kernel, and stop it |
//! | `show`, `displays`, `set`, `format` | show and change values |
//! | `syntax`, `names`, `expression` | parse and evaluate expressions |
//! | `places`, `frames`, `stack`, `sources` | relate code to the functions and lines of the source |
//! | `variables`, `declarations`, `dwarf` | find the names and types of the source's variables |

mod commands;
mod complete;
mod declarations;
mod displays;
mod dwarf;
mod expression;
mod format;
mod frames;
mod names;
mod places;
mod resume;
mod set;
mod show;
mod sources;
mod stack;
mod stops;
mod syntax;
mod turns;
mod variables;
mod watch;

use crate::emu::{Cluster, Global, Grid, LANES, Placement, Words};
use expression::Reader;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use variables::Variables;

/// A command's result, or a message that says why it failed.
type Outcome<T = String> = Result<T, String>;

/// A thread of the grid, usually the one that commands apply to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Focus {
    cluster: u64,
    /// The warp's number in the cluster.
    warp: usize,
    lane: usize,
}

/// A thread as users name it.
#[derive(Clone, Copy)]
struct Seat {
    /// The block's linear index in the grid.
    block: u64,
    /// The warp's number in the block.
    warp: usize,
    lane: usize,
}

impl Focus {
    fn seat(self, placement: &Placement) -> Seat {
        let (rank, warp) = (self.warp / placement.block_warps, self.warp % placement.block_warps);
        Seat { block: placement.block_index(self.cluster, rank), warp, lane: self.lane }
    }
}

impl Seat {
    /// The thread's linear index in its block.
    fn thread(self) -> usize {
        self.warp * LANES + self.lane
    }

    fn focus(self, placement: &Placement) -> Focus {
        let (cluster, rank) = placement.of_block(self.block);
        Focus { cluster, warp: placement.warps_of(rank).start + self.warp, lane: self.lane }
    }
}

/// How far the kernel launch has run. A restart resets this.
#[derive(Default)]
struct Progress<'a> {
    /// The clusters that have started. One that has ended is kept only while it is in focus.
    clusters: BTreeMap<u64, Cluster<'a, Words>>,
    ended: BTreeSet<u64>,
    /// The cluster, warp and operation of each stop that has been reported but not yet executed. Resuming does not stop
    /// there again.
    shown: BTreeSet<(u64, usize, usize)>,
    /// For each thread that is inside a call, the operations that made its calls, from the outermost.
    calls: BTreeMap<Focus, Vec<usize>>,
    /// The operation at which the thread in focus faulted. Nothing can run after a fault.
    fault: Option<usize>,
    waits: turns::Waits,
    /// What the kernel has written with `printf` since the last stop.
    printed: Vec<u8>,
}

/// One kernel launch under the debugger, with its breakpoints and its command history.
pub struct Session<'a> {
    grid: &'a Grid,
    /// Global memory as it was before the launch.
    pristine: Global,
    global: Global,
    places: places::Places<'a>,
    sources: sources::Sources,
    variables: OnceCell<Variables>,
    progress: Progress<'a>,
    focus: Focus,
    /// The number of the selected frame of the thread in focus. The innermost is 0.
    selected: usize,
    /// The file of CUDA C that was last listed at this stop.
    listed: Option<Arc<str>>,
    /// The thread that the user last chose. A restart moves the focus back to it.
    chosen: Focus,
    stops: stops::Stops,
    displays: displays::Displays,
    history: Vec<String>,
    /// Setting this flag, as the Ctrl-C handler does, stops a command that is running the kernel, which clears it.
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
            places: places::Places::new(grid),
            sources: sources::Sources::new(&grid.program.source.name),
            variables: OnceCell::new(),
            selected: 0,
            listed: None,
            displays: displays::Displays::default(),
            focus: Focus::default(),
            chosen: Focus::default(),
            stops: stops::Stops::default(),
            history: Vec::new(),
            interrupt: Arc::default(),
        };
        session.move_focus(Focus::default());
        session
    }

    /// Starts a cluster if it has not started yet, and returns it.
    fn start(&mut self, index: u64) -> &mut Cluster<'a, Words> {
        self.progress.clusters.entry(index).or_insert_with(|| self.grid.cluster(index, Words))
    }

    fn move_focus(&mut self, focus: Focus) {
        if focus.cluster != self.focus.cluster && self.progress.ended.contains(&self.focus.cluster) {
            self.progress.clusters.remove(&self.focus.cluster);
        }
        self.start(focus.cluster);
        self.focus = focus;
    }

    fn seat(&self) -> Seat {
        self.focus.seat(&self.grid.placement)
    }

    fn cluster(&self) -> &Cluster<'a, Words> {
        &self.progress.clusters[&self.focus.cluster]
    }

    fn reader(&self) -> Reader<'_> {
        Reader { cluster: self.cluster(), global: &self.global, focus: self.focus }
    }

    fn variables(&self) -> &Variables {
        self.variables.get_or_init(|| Variables::new(self.grid, &self.places.frames, &self.sources))
    }

    /// Selects the innermost frame, and forgets the listed file, when the thread in focus moves or changes.
    fn forget_selection(&mut self) {
        (self.selected, self.listed) = (0, None);
    }

    /// The next operation of the thread in focus, or `None` if the thread has exited.
    fn operation(&self) -> Option<usize> {
        let path = self.cluster().paths(self.focus.warp).iter().find(|path| path.lanes >> self.focus.lane & 1 == 1);
        self.progress.fault.or(path.map(|path| path.at))
    }

    /// The operation at which the thread in focus is shown, or `None` if the thread has exited.
    fn position(&self) -> Option<usize> {
        self.operation().map(|at| self.places.visible(at))
    }

    /// The statement that the thread in focus is at, or the last statement if it has exited.
    fn statement(&self) -> usize {
        let last = self.grid.program.kernel.body.len().saturating_sub(1);
        self.position().map_or(last, |at| self.grid.program.operations[at].statement.min(last))
    }

    /// Moves the focus to a thread that the user named, after checking that the thread exists.
    fn choose(&mut self, seat: Seat) -> Outcome {
        let (blocks, threads) = (self.grid.geometry.blocks(), self.grid.geometry.threads() as usize);
        if seat.block >= blocks {
            return Err(format!("the blocks are 0 to {}", blocks - 1));
        } else if seat.lane >= LANES || seat.warp >= threads || seat.thread() >= threads {
            return Err(format!("a block has the threads 0 to {}, in warps of lanes 0 to 31", threads - 1));
        }
        let focus = seat.focus(&self.grid.placement);
        if focus.cluster != self.focus.cluster && self.progress.ended.contains(&focus.cluster) {
            return Err(format!("block {} has ended; use `restart` to run it again", seat.block));
        }
        self.chosen = focus;
        self.move_focus(focus);
        self.forget_selection();
        Ok(self.stop_report())
    }

    fn restart(&mut self) -> &mut Self {
        self.progress = Progress::default();
        self.global = self.pristine.clone();
        self.move_focus(self.chosen);
        self.forget_selection();
        self
    }
}
