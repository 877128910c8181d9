//! Chooses the Rescue kernel for a batch or for a level of a tree, and describes its launch.

use super::parameters::Rescue;
use super::{RATE, WIDTH};
use crate::device::{Geometry, LaunchSpec, Limits, Parameter};
use crate::ops::Mode;
use crate::ops::hash::{Approach, COMPUTE_ONLY_STEP, Operation, PAIR_WORDS, Placement, Rows};

/// The most threads in a block. With more, each thread would have too few registers.
const MOST_THREADS: u32 = 512;
/// The usual threads in a block: one warp for each scheduler. Small blocks balance the load well.
const THREADS: u32 = 128;
/// The threads that share one row in [`Entry::Spread`].
const SPREAD_THREADS: u32 = 16;

/// The kernels of `csrc/hash/rescue.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// One thread for each row.
    Thread,
    /// One thread for each row, with the table in shared memory.
    Scratchpad,
    /// 16 threads for each row, of which 12 hold one lane of the state each.
    Spread,
}

impl Entry {
    pub fn name(self) -> &'static str {
        ["rescue", "rescue_scratchpad", "rescue_spread"][self as usize]
    }
}

/// One launch of a Rescue kernel. [`Self::spec`] packs it into the `Job` structure of `csrc/hash/rescue.cu`.
#[derive(Clone, Copy, Debug)]
pub struct RescueLaunch {
    entry: Entry,
    rows: Rows,
    /// The first value of the state's tag lane.
    tag: u32,
    /// The steps of each permutation. With none, only the loads and stores are left.
    steps: u32,
    /// A digest is stored only if its row's number has none of these bits.
    skip_mask: u32,
    /// Whether each row is a whole state, which is permuted once and stored whole.
    is_permutation: bool,
    /// The level of a tree that the digests are, or 0 outside a tree. Above level 1 the rows are in the output buffer.
    level: u32,
    /// How many levels of the tree each block computes.
    levels: u32,
    block_rows: u32,
}

impl RescueLaunch {
    /// The launch that absorbs a batch, by the faster kernel for its size on a card with these limits.
    pub fn new(hash: Rescue, rows: Rows, limits: &Limits) -> Self {
        let launch = Self {
            entry: Entry::Thread,
            rows,
            tag: hash.parameters().tag(rows.total_words) as u32,
            steps: hash.parameters().steps.len() as u32,
            skip_mask: 0,
            is_permutation: false,
            level: 0,
            levels: 1,
            block_rows: THREADS,
        };
        // Spreading is faster as long as one thread for each row would leave half the schedulers idle.
        let is_small = rows.count as u32 <= limits.multiprocessors * THREADS / 2;
        if is_small { launch.with_entry(Entry::Spread, None) } else { launch }
    }

    /// The launch that permutes `count` whole states.
    pub fn of_states(hash: Rescue, count: usize, limits: &Limits) -> Self {
        let rows = Rows { row_stride: WIDTH, ..Rows::contiguous(Operation::HashElements, count, RATE) };
        Self { tag: 0, is_permutation: true, ..Self::new(hash, rows, limits) }
    }

    /// Chooses the kernel. `group` is the rows in a block, or for [`Entry::Spread`] its threads. The default is 128.
    pub fn with_entry(self, entry: Entry, group: Option<u32>) -> Self {
        let group = group.unwrap_or(THREADS);
        let block_rows = if entry == Entry::Spread { group.clamp(32, MOST_THREADS) / SPREAD_THREADS } else { group };
        Self { entry, block_rows, ..self }
    }

    /// Turns the launch into its compute-only or data-only variant, which run the same machine code.
    pub fn in_mode(self, mode: Mode) -> Self {
        let skip_mask = COMPUTE_ONLY_STEP as u32 - 1;
        match mode {
            Mode::Full => self,
            Mode::ComputeOnly => Self { rows: Rows { row_stride: 1, ..self.rows }, skip_mask, ..self },
            Mode::DataOnly => Self { steps: 0, ..self },
        }
    }

    /// Describes the launch. Its buffers are the input, the output and the hash's table.
    pub fn spec(&self) -> LaunchSpec {
        let Self { entry, rows, tag, steps, skip_mask, is_permutation, level, levels, block_rows } = *self;
        let Placement { first_word: first_out, first_row, log_run, within_run, between_runs } = rows.digests;
        let [first_row, count, words] = [first_row, rows.count, rows.words].map(|size| size as u32);
        let [resumes, saves, whole] = [rows.resumes(), rows.saves(), is_permutation].map(u32::from);
        // The fields of `Job`, in order: seven u64s, then thirteen u32s and one of padding.
        let wide =
            [rows.first_word, first_out, rows.row_stride, rows.word_stride, rows.state_at, within_run, between_runs];
        let narrow = [
            first_row, log_run, resumes, saves, count, words, tag, steps, skip_mask, whole, level, levels, block_rows,
            0,
        ];
        let job = [bytemuck::bytes_of(&wide.map(|size| size as u64)), bytemuck::bytes_of(&narrow)].concat();

        let threads = if entry == Entry::Spread { block_rows * SPREAD_THREADS } else { block_rows.min(MOST_THREADS) };
        let geometry = Geometry::linear(count.div_ceil(block_rows), threads, 0);
        let mut spec = LaunchSpec::new(entry.name(), geometry).buffers(0..3);
        spec.parameters.push(Parameter::Value(job));
        spec
    }
}

/// The launches that build a Merkle tree, from the leaves' parents (level 1) up to the root.
pub fn tree(hash: Rescue, leaves: usize, limits: &Limits, approach: Approach, group: Option<u32>) -> Vec<LaunchSpec> {
    let (mut specs, mut level) = (Vec::new(), 1);
    while let parents @ 1.. = leaves >> level {
        // A level of n nodes starts at node n, and its children start at node 2n or are the leaves.
        let mut rows = Rows::contiguous(Operation::Compress, parents, PAIR_WORDS);
        rows.first_word = if level == 1 { 0 } else { parents * PAIR_WORDS };
        rows.digests = Placement::in_order(parents);
        let fastest = RescueLaunch::new(hash, rows, limits);
        let entry = match approach {
            Approach::Levels | Approach::Fused => Entry::Thread,
            Approach::Scratchpad => Entry::Scratchpad,
            Approach::Tuned => fastest.entry,
        };
        let launch = fastest.with_entry(entry, group);
        // A fused block goes on until it has only one node left.
        let levels = if approach == Approach::Fused { launch.block_rows.min(parents as u32).ilog2() + 1 } else { 1 };
        specs.push(RescueLaunch { level, levels, ..launch }.spec());
        level += levels;
    }
    specs
}
