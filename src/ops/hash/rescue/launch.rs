//! Chooses the Rescue kernel for a batch or for a level of a tree, and describes its launch. This is Rescue's
//! implementation of [`HashKernels`] and [`Permutation`].

use super::constants::CIRCULANT;
use super::{RATE, Rescue, WIDTH, cpu, reference};
use crate::device::{Geometry, LaunchSpec, Limits, Parameter};
use crate::ops::Mode;
use crate::ops::hash::{
    Approach, COMPUTE_ONLY_STEP, Digest, HashFunction, HashKernels, Operation, PAIR_WORDS, Permutation, Placement,
    Rows, State,
};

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

impl HashKernels for Rescue {
    fn module_name(&self) -> String {
        format!("rescue-{}", self.name())
    }

    fn entries(&self) -> Vec<&'static str> {
        vec![Entry::Thread.name(), Entry::Spread.name()]
    }

    fn rows_launch(&self, rows: &Rows, limits: &Limits, mode: Mode) -> LaunchSpec {
        RescueLaunch::new(*self, *rows, limits).in_mode(mode).spec()
    }

    /// The launches go from the leaves' parents (level 1) up to the root.
    fn tree_launches(&self, leaves: usize, limits: &Limits, approach: Approach, group: Option<u32>) -> Vec<LaunchSpec> {
        let (mut specs, mut level) = (Vec::new(), 1);
        while let parents @ 1.. = leaves >> level {
            // A level of n nodes starts at node n, and its children start at node 2n or are the leaves.
            let mut rows = Rows::contiguous(Operation::Compress, parents, PAIR_WORDS);
            rows.first_word = if level == 1 { 0 } else { parents * PAIR_WORDS };
            rows.digests = Placement::in_order(parents);
            let fastest = RescueLaunch::new(*self, rows, limits);
            let entry = match approach {
                Approach::Levels | Approach::Fused => Entry::Thread,
                Approach::Scratchpad => Entry::Scratchpad,
                Approach::Tuned => fastest.entry,
            };
            let launch = fastest.with_entry(entry, group);
            // A fused block goes on until it has only one node left.
            let levels =
                if approach == Approach::Fused { launch.block_rows.min(parents as u32).ilog2() + 1 } else { 1 };
            specs.push(RescueLaunch { level, levels, ..launch }.spec());
            level += levels;
        }
        specs
    }

    fn reference(&self, _: Operation, row: &[u64]) -> Digest {
        self.parameters().sponge(row, |state, _| reference::permute(*self, state, |_, _| {}))
    }

    fn data_only_digest(&self, row: &[u64]) -> Digest {
        self.parameters().sponge(row, |_, _| {})
    }

    /// The round constants and the MDS matrix. The 12 small entries of the circulant matrix follow, and stay known.
    fn unknown_table_bytes(&self) -> u64 {
        self.table_bytes() - size_of_val(&CIRCULANT) as u64
    }

    fn wide_products(&self) -> f64 {
        // The wide products in a field product, in a square, in x^(1/7), and in both S-boxes of a whole state.
        let (product, square) = (4.0, 3.0);
        let root = 63.0 * square + 9.0 * product;
        let round = 12.0 * (2.0 * (square + product) + root);
        match self {
            Self::Rp64 => 7.0 * round,
            Self::Rp64Legacy => 7.0 * round + 14.0 * 144.0 * product,
            Self::Rpo => 7.0 * round - 8.0 * root,
            Self::Rpx => 3.0 * (round + 16.0 * 9.0 * product),
        }
    }
}

impl Permutation for Rescue {
    fn permute(&self, states: &mut [State]) {
        cpu::permute_all(*self, states);
    }

    fn permute_launch(&self, count: usize, limits: &Limits) -> LaunchSpec {
        let rows = Rows { row_stride: WIDTH, ..Rows::contiguous(Operation::HashElements, count, RATE) };
        RescueLaunch { tag: 0, is_permutation: true, ..RescueLaunch::new(*self, rows, limits) }.spec()
    }
}
