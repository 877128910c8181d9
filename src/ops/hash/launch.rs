//! Describes the launches of any hash's kernels: for a batch of rows, or for the levels of a Merkle tree.

use super::{Approach, COMPUTE_ONLY_STEP, HashKernels, Operation, PAIR_WORDS, Placement, Rows};
use crate::device::{Geometry, LaunchSpec, Limits, Parameter};
use crate::ops::Mode;

/// The most threads in a block. With more, each thread would have too few registers.
const MOST_THREADS: u32 = 512;
/// The usual threads in a block: one warp for each scheduler. Small blocks balance the load well.
pub const THREADS: u32 = 128;
/// `Holds::State` in `csrc/hash/rows.cuh`. The values before it are those of [`Operation`].
const HOLDS_STATE: u32 = 3;

/// One kernel of a hash's module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: &'static str,
    /// The threads that share one row.
    pub row_threads: u32,
}

/// One launch of a hash's kernel. [`Self::spec`] packs it into the structure of this name in `csrc/hash/rows.cuh`.
#[derive(Clone, Copy, Debug)]
pub struct HashLaunch {
    entry: Entry,
    rows: Rows,
    holds: u32,
    /// The steps of each permutation. With none, only the loads and stores are left.
    steps: u32,
    /// A digest is stored only if its row's number has none of these bits.
    skip_mask: u32,
    /// The level of a tree that the digests are, or 0 outside a tree. Above level 1 the rows are in the output buffer.
    level: u32,
    /// How many levels of the tree each block computes.
    levels: u32,
    block_rows: u32,
    threads: u32,
}

impl HashLaunch {
    /// The launch of `entry` that absorbs a batch. `group` is the rows in a block, or its threads if several share each
    /// row. The default is 128.
    pub fn new(kernels: &dyn HashKernels, entry: Entry, rows: Rows, group: Option<u32>) -> Self {
        let group = group.unwrap_or(THREADS);
        let (block_rows, threads) = match entry.row_threads {
            1 => (group, group.min(MOST_THREADS)),
            sharers => (group.clamp(32, MOST_THREADS) / sharers, group.clamp(32, MOST_THREADS)),
        };
        let (holds, steps) = (rows.operation as u32, kernels.steps());
        Self { entry, rows, holds, steps, skip_mask: 0, level: 0, levels: 1, block_rows, threads }
    }

    /// Turns the launch into its compute-only or data-only variant, which run the same machine code.
    pub fn in_mode(self, mode: Mode) -> Self {
        match mode {
            Mode::Full => self,
            Mode::ComputeOnly => {
                Self { rows: self.rows.overlapping(), skip_mask: COMPUTE_ONLY_STEP as u32 - 1, ..self }
            }
            Mode::DataOnly => Self { steps: 0, ..self },
        }
    }

    /// Makes each row a whole state, which is permuted once and stored whole.
    pub fn of_states(self) -> Self {
        Self { holds: HOLDS_STATE, ..self }
    }

    /// Describes the launch. Its buffers are the input, the output and the hash's table.
    pub fn spec(&self) -> LaunchSpec {
        let Self { entry, rows, holds, steps, skip_mask, level, levels, block_rows, threads } = *self;
        let Placement { first_word: first_out, first_row, log_run, within_run, between_runs, reversed_bits } =
            rows.digests;
        // The structure's fields, in order: seven u64s, then thirteen u32s and one of padding.
        let wide =
            [rows.first_word, first_out, rows.row_stride, rows.word_stride, rows.state_at, within_run, between_runs];
        let sizes = [rows.count, rows.absorbed, rows.words, rows.total_words].map(|size| size as u32);
        let narrow = [&[first_row as u32, log_run, reversed_bits][..], &sizes, &[holds, steps, skip_mask]].concat();
        let narrow = [&narrow[..], &[level, levels, block_rows, 0]].concat();
        let structure = [bytemuck::bytes_of(&wide.map(|size| size as u64)), bytemuck::cast_slice(&narrow)].concat();

        let geometry = Geometry::linear((rows.count as u32).div_ceil(block_rows), threads, 0);
        let mut spec = LaunchSpec::new(entry.name, geometry).buffers(0..3);
        spec.parameters.push(Parameter::Value(structure));
        spec
    }
}

impl dyn HashKernels + '_ {
    fn fastest_launch(&self, rows: Rows, limits: &Limits) -> HashLaunch {
        HashLaunch::new(self, self.entry(Approach::Tuned, rows.count, limits), rows, None)
    }

    /// The launch that absorbs a batch, by the fastest kernel for its size on a card with these limits.
    ///
    /// With [`Mode::ComputeOnly`] the rows are [`Rows::overlapping`], and only every [`COMPUTE_ONLY_STEP`]th digest is
    /// stored. [`Mode::DataOnly`] keeps the loads and stores and drops the arithmetic.
    pub fn rows_launch(&self, rows: &Rows, limits: &Limits, mode: Mode) -> LaunchSpec {
        self.fastest_launch(*rows, limits).in_mode(mode).spec()
    }

    /// The launch that permutes `count` states of `width` elements from the input into the output.
    pub fn permute_launch(&self, count: usize, width: usize, limits: &Limits) -> LaunchSpec {
        self.fastest_launch(Rows::contiguous(Operation::HashElements, count, width), limits).of_states().spec()
    }

    /// The launches that build a Merkle tree, from an input of `leaves` digests into an output of as many nodes. Node 1
    /// is the root, and node i has the children 2i and 2i + 1. Node 0 is not written.
    pub fn tree_launches(
        &self,
        leaves: usize,
        limits: &Limits,
        approach: Approach,
        group: Option<u32>,
    ) -> Vec<LaunchSpec> {
        // A level of at most this many nodes cannot keep the card busy, so its latency is all that counts.
        let log_narrow = (2 * limits.multiprocessors * THREADS).ilog2();
        let (mut specs, mut level) = (Vec::new(), 1);
        while let parents @ 1.. = leaves >> level {
            // A level of n nodes starts at node n, and its children start at node 2n or are the leaves.
            let mut rows = Rows::contiguous(Operation::Compress, parents, PAIR_WORDS);
            rows.first_word = if level == 1 { 0 } else { parents * PAIR_WORDS };
            rows.digests = Placement::in_order(parents);
            let mut launch = HashLaunch::new(self, self.entry(approach, parents, limits), rows, group);
            let until_one_node = launch.block_rows.min(parents as u32).ilog2() + 1;
            launch.levels = match (approach, self.wide_levels()) {
                (Approach::Fused, _) => until_one_node,
                (Approach::Tuned, Some(_)) if parents.ilog2() <= log_narrow => until_one_node,
                (Approach::Tuned, Some(most)) => {
                    // The block starts with more rows than threads, so that no thread is idle in its last level.
                    let levels = most.min(parents.ilog2() - log_narrow);
                    launch.block_rows <<= levels - 1;
                    levels
                }
                _ => 1,
            };
            specs.push(HashLaunch { level, ..launch }.spec());
            level += launch.levels;
        }
        specs
    }
}
