//! Encodes a pass for the fused kernel. `csrc/ntt/ntt_fused.cuh` has the same structures, and explains each field.

use super::super::bits::{gather, set, spread};
use super::super::encode::{COUNTERS_START, Encoded, TILE_RECORD_BYTES, pair};
use super::super::exchange::SharedMemory;
use super::super::pass::{KernelBuffer, REGISTER_BITS, USUAL_TILE_BITS};
use super::super::schedule::Share;
use super::super::table::Table;
use super::boxes::{Boxes, MOST_BOX_BITS, MOST_WORDS};
use super::limbs::{LimbExchange, ROW};
use super::pipeline::Pipeline;
use super::steps::{FIRST, HEAD, SCALE, SECOND};
use crate::device::{Geometry, LaunchSpec, Limits, Parameter};
use crate::emu::tensor_map::TensorMap;
use crate::ops::Mode;
use bytemuck::{Pod, Zeroable};

/// The name of the fused kernel's entry point.
pub const ENTRY: &str = "ntt_fused";
/// The threads that do arithmetic. The fetcher's warp follows them.
const WORKERS: u32 = 1 << (USUAL_TILE_BITS - REGISTER_BITS);
/// The sizes in bytes of the parts of the kernel's `Shared` structure.
const TILE_BYTES: u32 = 8 << USUAL_TILE_BITS;
const BUFFER_BYTES: u32 = 16 * 32 * ROW as u32;
const TWIDDLE_BYTES: u32 = 16 * 32 * 33;
const WORKER_BYTES: u32 = 48;
const CONTROL_BYTES: u32 = 48;

/// The shared memory of a block, which is the same for every pass.
pub const MEMORY: SharedMemory = SharedMemory {
    exchange_start: 0,
    records_start: BUFFER_BYTES + TWIDDLE_BYTES,
    record_bytes: WORKER_BYTES,
    bytes: (BUFFER_BYTES + TWIDDLE_BYTES + 2 * WORKERS * WORKER_BYTES + CONTROL_BYTES) as u64,
    resident_blocks: 2,
};

/// Whether a card has a copy engine, and room for two blocks on each multiprocessor.
pub fn fits_card(limits: &Limits) -> bool {
    limits.sm >= 90 && limits.blocks_by_shared(MEMORY.bytes) >= MEMORY.resident_blocks
}

/// The most blocks that a launch has.
pub fn resident_blocks(limits: &Limits) -> u64 {
    u64::from(limits.multiprocessors) * MEMORY.resident_blocks
}

/// The build of the kernel for `mode`. The compute-only variant is the full kernel with other parameters.
pub fn module_name(mode: Mode) -> &'static str {
    if mode == Mode::DataOnly { "ntt-fused-data-only" } else { "ntt-fused" }
}

/// The kernel's `FusedPass` structure.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct FusedPass {
    buffer: u64,
    start: u64,
    group_strides: [u64; 2],
    offsets: [u64; 32],
    log_boxes: u32,
    box_positions: [u32; 1 << MOST_BOX_BITS],
    table_bytes: [u32; 4],
    worker_records: u32,
    tile_records: u32,
    log_tiles: u32,
    groups: u32,
    whole_groups: u32,
    log_radix: u32,
    number: u32,
    is_last_use: [u32; 2],
    discards: u32,
    prefetches: u32,
}

impl FusedPass {
    /// Describes the pass's arithmetic, such as `scale, 8, 32 x`. An `x` is a multiplication of normalized words.
    pub fn shape(&self) -> String {
        let text = |step: usize, text| if self.table_bytes[step] == 0 { "" } else { text };
        format!("{}{}{}, 32{}", text(SCALE, "scale, "), text(HEAD, "4 x, "), 1 << self.log_radix, text(SECOND, " x"))
    }
}

/// The buffer that a pass reads, and the tensor as which it reads it.
pub type Source = (usize, TensorMap);

/// One launch of the fused kernel: a single pass, or two as a pipeline.
pub struct FusedLaunch {
    passes: Vec<(FusedPass, Source)>,
    pipeline: Pipeline,
    items: u64,
    is_blank: bool,
}

impl FusedLaunch {
    /// Each of `passes` is a template from [`Encoded::fused_pass`], with its share of the work.
    pub fn new(passes: &[(&(FusedPass, Source), Share)], pipeline: Option<Pipeline>) -> Self {
        let filled = |&((pass, (buffer, tensor)), share): &(&(FusedPass, Source), Share)| {
            let Share { starts: [address, start], groups_first: groups, whole_groups, .. } = share;
            (FusedPass { start, groups, whole_groups, ..*pass }, (*buffer, TensorMap { address, ..tensor.clone() }))
        };
        let Share { items, lacks_columns: is_blank, .. } = passes[0].1;
        let mut passes = Vec::from_iter(passes.iter().map(filled));
        if let [(first, _), (second, _)] = &mut passes[..] {
            // Only the data between the passes should stay in L2.
            (first.is_last_use[0], second.is_last_use, second.prefetches) = (1, [1, 1], 0);
        } else {
            // The tile has been written back to DRAM already.
            passes[0].0.discards = 0;
        }
        Self { passes, pipeline: pipeline.unwrap_or_default(), items, is_blank }
    }

    /// Part number `round` of a single pass whose tiles are split into 2^`log_rounds` equal runs.
    pub fn round(&self, round: u32, log_rounds: u32) -> Self {
        let (mut pass, source) = self.passes[0].clone();
        pass.log_tiles -= log_rounds;
        pass.tile_records += (round * TILE_RECORD_BYTES) << pass.log_tiles;
        Self { passes: vec![(pass, source)], items: self.items >> log_rounds, ..*self }
    }

    /// The last tile alone of a single pass's first group of columns.
    pub fn last_tile(&self) -> Self {
        let log_tiles = self.passes[0].0.log_tiles;
        Self { items: 1, is_blank: false, ..self.round((1 << log_tiles) - 1, log_tiles) }
    }

    /// Its buffers are the input, the output, the scratch memory and the tables.
    pub fn spec(self, limits: &Limits) -> LaunchSpec {
        let (count, lead) = (self.passes.len(), self.pipeline.lead.min(self.items));
        let blocks = (self.items + lead).min(resident_blocks(limits));
        let geometry = Geometry::linear(blocks as u32, WORKERS + 32, MEMORY.bytes);
        // The blocks of a pipeline wait for each other.
        let mut spec = LaunchSpec::new(ENTRY, Geometry { cooperative: count > 1, ..geometry }).buffers(0..4);
        let (passes, sources): (Vec<_>, _) = self.passes.into_iter().unzip();
        let fields = [
            count as u64,
            self.items,
            lead,
            self.pipeline.log_bundle as u64,
            8 * COUNTERS_START as u64,
            self.is_blank.into(),
        ];
        let work = [
            bytemuck::bytes_of(&[passes[0], passes[count - 1]]),
            bytemuck::bytes_of(&fields.map(|field| field as u32)),
        ]
        .concat();
        spec.parameters
            .extend([Parameter::Structure([0, count - 1].map(Parameter::TensorMap).into()), Parameter::Value(work)]);
        LaunchSpec { tensor_maps: sources, ..spec }
    }
}

impl Encoded<'_> {
    /// The table of the step that the kernel knows by `number`.
    pub fn fused_table(&self, number: usize) -> Option<&Table<'_>> {
        self.tables[self.pass.fused_step(number)?].as_ref()
    }

    fn table_bytes(&self) -> [u32; 4] {
        std::array::from_fn(|number| self.fused_table(number).map_or(0, Table::tile_bytes))
    }

    /// The kernel's `Worker` structure for each worker of a block, in 16-byte parts.
    pub fn worker_records(&self) -> Vec<[u64; 2]> {
        let [.., first, second] = &self.pass.steps[..] else { unreachable!("a fused pass has two steps or more") };
        let (exchange, head) = (LimbExchange::new(first, second), self.pass.fused_step(HEAD));
        let places = [TILE_BYTES, TILE_BYTES + self.table_bytes()[SCALE], BUFFER_BYTES, 0];
        let of_worker = |worker| {
            let [writer, reader] = [first, second].map(|step| spread(&step.threads, worker));
            // The head step leaves its outputs in the order of its registers.
            let word = head.map_or(writer, |head| self.pass.steps[head].as_left(writer));
            let [write, read] = [writer, reader].map(|position| 16 * exchange.place(position) as u32);
            let rows: [u32; 4] = std::array::from_fn(|number| {
                self.fused_table(number).map_or(0, |table| places[number] + table.thread_row(worker))
            });
            let offset = 8 * self.pass.destination.offset(reader);
            let read_words = 8 * gather(&first.threads, word) as u32;
            [[offset, pair(read_words, write)], [pair(read, rows[0]), pair(rows[1], rows[2])], [rows[3].into(), 0]]
        };
        (0..WORKERS as usize).flat_map(of_worker).collect()
    }

    /// The parameters that all launches of the pass have in common, for chunks of up to `columns` columns. Returns
    /// `None` if a tile's factors do not fit in shared memory, or the copy engine cannot reach all of a chunk.
    pub fn fused_pass(&self, columns: u64) -> Option<(FusedPass, Source)> {
        let (pass, boxes, table_bytes) = (self.pass, Boxes::new(self.pass)?, self.table_bytes());
        let source_words = pass.source.offset(set(pass.tile.iter().chain(&pass.outer).copied()))
            + ((columns >> pass.column_bits) - 1) * pass.group_strides[0]
            + 1;
        let fits =
            TILE_BYTES + table_bytes[SCALE] + table_bytes[HEAD] <= BUFFER_BYTES && table_bytes[FIRST] <= TWIDDLE_BYTES;
        let (first, outputs) = (pass.fused_step(FIRST)?, pass.steps.last()?.outputs());
        // An LDE's coefficients are read once for each coset, but an NTT reads its scratch memory only once.
        let is_dead =
            [&pass.source, &pass.destination].map(|end| end.buffer) == [KernelBuffer::Scratch, KernelBuffer::Input];
        let parameters = FusedPass {
            buffer: pass.destination.buffer as u64,
            group_strides: pass.group_strides.map(|stride| 8 * stride),
            offsets: std::array::from_fn(|index| 8 * pass.destination.offset(outputs[index / 8 + index % 8 * 4])),
            log_boxes: boxes.positions.len().ilog2(),
            box_positions: std::array::from_fn(|index| boxes.positions.get(index).copied().unwrap_or(0)),
            table_bytes,
            worker_records: 8 * self.thread_records as u32,
            tile_records: 8 * self.tile_records as u32,
            log_tiles: pass.outer.len() as u32,
            log_radix: pass.steps[first].log_radix() as u32,
            number: (self.first_step + first) as u32,
            discards: (is_dead && pass.source.offset(set(pass.tile.iter().copied())) + 1 == 1 << USUAL_TILE_BITS)
                .into(),
            prefetches: boxes.has_whole_lines().into(),
            ..FusedPass::zeroed()
        };
        (fits && source_words <= MOST_WORDS)
            .then(|| (parameters, (pass.source.buffer as usize, boxes.tensor(source_words))))
    }
}
