//! Encodes a pass for the kernel: its parameter structure, and its part of the buffer of tables.
//!
//! The buffer starts with the work counter. Then each pass has its twiddle tables, a record for each thread of a block,
//! and a record for each tile. `csrc/ntt/ntt_pass.cuh` has the same structures and flags, and explains each field.

use super::bits::{IndexBit, Position, spread};
use super::exchange::{Exchange, INPUT_START, SharedMemory, input_place};
use super::fused;
use super::layouts::Leg;
use super::pass::{End, Pass, REGISTER_BITS, Step};
use super::route::Route;
use super::table::{Format, Table};
use crate::device::Limits;
use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;
use std::ops::Range;

const NO_RADIX: u32 = 7;
const MULTIPLIES: u32 = 1 << 3;
const KEEPS: u32 = 1 << 4;
const IS_LAST: u32 = 1 << 5;
const FETCHES: u32 = 1 << 6;
const OVERWRITES: u32 = 1 << 7;
const DRAWS: u32 = 1 << 8;
/// The longest pass has a step that only scales, three digits, and a step that only moves words.
const MAX_STEPS: usize = 5;

/// The words in a cache line. Every table starts on a new line, and the work counter has the first line to itself.
const LINE_WORDS: usize = 16;
/// The offset in words of a pipeline's counters, which follow that line.
pub const COUNTERS_START: usize = LINE_WORDS;

/// The size of the kernels' `Tile` structure.
pub const TILE_RECORD_BYTES: u32 = 32;

/// The kernel's `End` structure.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct EndParameters {
    buffer: u64,
    pub start: u64,
    group_stride: u64,
    offsets: [u64; 32],
    columns: [u32; 32],
}

/// The kernel's `Pass` structure.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Parameters {
    pub ends: [EndParameters; 2],
    places: [u32; 32],
    thread_records: u32,
    tile_records: u32,
    shared_records: u32,
    record_bytes: u32,
    pub items: u32,
    log_tiles: u32,
    pub groups: u32,
    pub whole_groups: u32,
    pub spare_columns: u32,
    pub blank_bytes: u32,
    pub is_static: u32,
    is_wide: u32,
    first_step: u32,
    steps: [u32; MAX_STEPS],
}

impl Parameters {
    /// The parameters of the data-only variant, which keeps the loads, exchanges and stores, but does no arithmetic.
    pub fn data_only(self) -> Self {
        Self { steps: self.steps.map(|flags| flags & !MULTIPLIES | NO_RADIX), ..self }
    }

    /// The parameters with which one block does the last tile of the first group of columns, and nothing else.
    pub fn last_tile(self) -> Self {
        let tile_records = self.tile_records + TILE_RECORD_BYTES * ((1 << self.log_tiles) - 1);
        Self { tile_records, items: 1, is_static: 1, ..self }
    }

    /// Describes the pass's arithmetic, such as `scale, 32 x, 8`. Each step shows its radix, followed by `x` if it then
    /// multiplies by a table. A step with no NTT shows as `scale` or `move`.
    pub fn shape(&self) -> String {
        let step = |flags: &u32| match (flags & NO_RADIX, flags & MULTIPLIES != 0) {
            (NO_RADIX, multiplies) => if multiplies { "scale" } else { "move" }.to_owned(),
            (log_radix, multiplies) => format!("{}{}", 1 << log_radix, if multiplies { " x" } else { "" }),
        };
        let last = self.steps.iter().position(|flags| flags & IS_LAST != 0).expect("a pass ends");
        Vec::from_iter(self.steps[..=last].iter().map(step)).join(", ")
    }
}

/// A pass, with the offsets of its tables and records in the buffer of tables, in words.
pub struct Encoded<'a> {
    pub pass: &'a Pass,
    pub memory: SharedMemory,
    leg: &'a Leg,
    pub first_step: usize,
    pub tables: Vec<Option<Table<'a>>>,
    pub thread_records: usize,
    pub tile_records: usize,
}

/// The words at the start of the tables that hold counters: the work counter, and a u32 for each bundle of a pipeline.
pub fn counter_words(route: &Route) -> usize {
    let bundles = |leg: &Leg| Some(route.chunk << leg.passes[0].outer.len() >> leg.pipeline?.log_bundle);
    let most = route.legs.iter().filter_map(bundles).max().unwrap_or(0) as usize;
    COUNTERS_START + most.div_ceil(2).next_multiple_of(LINE_WORDS)
}

/// Lays out the tables of every pass of `route`. Returns the passes, and the total length of the tables in words.
pub fn encode<'a>(route: &'a Route, limits: &Limits) -> (Vec<Encoded<'a>>, usize) {
    let (mut encoded, mut words, mut first_step) = (Vec::new(), counter_words(route), 1);
    let mut reserve = |count: usize| {
        let start = words;
        words += count.next_multiple_of(LINE_WORDS);
        start
    };
    for leg in &route.legs {
        for (pass, layers) in leg.passes.iter().zip(&leg.twiddles.layers) {
            let table =
                |(index, layer): (_, &'a Option<_>)| Some(Table::new(layer.as_ref()?, pass, index, &mut reserve));
            let memory = if pass.is_fused { fused::MEMORY } else { SharedMemory::new(pass, limits) };
            encoded.push(Encoded {
                pass,
                leg,
                first_step,
                tables: layers.iter().enumerate().map(table).collect(),
                thread_records: reserve(memory.record_bytes as usize / 8 * pass.threads()),
                tile_records: reserve(4 << pass.outer.len()),
                memory,
            });
            first_step += pass.steps.len();
        }
    }
    (encoded, words)
}

/// Packs two consecutive u32 fields of a record into a word.
pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Encoded<'_> {
    fn column(&self, position: Position) -> u32 {
        (position >> self.leg.transform.first_column()) as u32
    }

    /// How a tile is fetched: whether 16 bytes at a time, the index bits that select a thread, and the index bits that
    /// select each of that thread's copies.
    fn fetch_bits(&self) -> (bool, Vec<IndexBit>, Vec<IndexBit>) {
        let (Pass { source, tile, steps, .. }, transform) = (self.pass, &self.leg.transform);
        let mut threads = source.in_order(tile.clone());
        let is_even = |bit: IndexBit| bit == threads[0] || source.stride(bit).is_multiple_of(2);
        let is_wide = threads[0] == steps[0].threads[0]
            && source.stride(threads[0]) == 1
            && transform.log_n > 0
            && (0..=transform.first_column()).all(is_even);
        let elements = threads.split_off(tile.len() - REGISTER_BITS + usize::from(is_wide));
        (is_wide, threads.split_off(is_wide.into()), elements)
    }

    /// The kernel's `Thread` structure for each thread of a block, in 16-byte parts.
    fn thread_records(&self) -> Vec<[u64; 2]> {
        let (pass, steps, (_, fetch_threads, _)) = (self.pass, &self.pass.steps, self.fetch_bits());
        let exchanges = steps.windows(2).map(|two| two[0].digit.as_ref().map(|_| Exchange::new(&two[0], &two[1])));
        let exchanges: Vec<_> = exchanges.collect();
        let input = |position| INPUT_START + 8 * input_place(&steps[0], position) as u32;
        let exchange = |index: usize, position| {
            Some(self.memory.exchange_start + 8 * exchanges.get(index)?.as_ref()?.place(position) as u32)
        };
        let of_thread = |thread| {
            let ends = [(&pass.source, &fetch_threads), (&pass.destination, &steps[steps.len() - 1].threads)];
            let ends = ends.map(|(end, bits)| {
                let position = spread(bits, thread);
                [8 * end.offset(position), pair(self.column(position), input(position))]
            });
            let of_step = move |(index, step): (usize, &Step)| {
                let position = spread(&step.threads, thread);
                let read = exchange(index.wrapping_sub(1), position).unwrap_or(input(position));
                let row = self.tables[index].as_ref().map_or(0, |table| table.thread_row(thread));
                [pair(read, exchange(index, position).unwrap_or(0)), row.into()]
            };
            let records = ends.into_iter().chain(steps.iter().enumerate().map(of_step));
            records.chain([[0; 2]]).take(self.memory.record_bytes as usize / 16)
        };
        (0..pass.threads()).flat_map(of_thread).collect()
    }

    /// The kernel's `Tile` structure for one tile.
    fn tile_record(&self, tile: usize) -> [u64; 4] {
        let position = spread(&self.pass.outer, tile);
        let table = |index| if self.pass.is_fused { self.fused_table(index) } else { self.tables.get(index)?.as_ref() };
        let row = |index| table(index).map_or(0, |table| 8 * table.start as u32 + table.row(position));
        let [source, destination] = [&self.pass.source, &self.pass.destination].map(|end| 8 * end.offset(position));
        [source, destination, pair(row(0), row(1)), pair(row(2), row(3))]
    }

    /// The byte range of each of this pass's twiddle tables, and whether its factors are in the Gaussian form.
    pub fn factors(&self) -> impl Iterator<Item = (Range<u64>, bool)> {
        let bytes = |table: &Table| 8 * table.start as u64..8 * (table.start + table.words) as u64;
        self.tables.iter().flatten().map(move |table| (bytes(table), table.format == Format::Gaussian))
    }

    /// Writes this pass's tables and records into `words`, the buffer of all tables. Returns `None` if a factor has no
    /// Gaussian form.
    pub fn fill(&self, words: &mut [u64]) -> Option<()> {
        self.tables.iter().flatten().try_for_each(|table| table.fill(&self.leg.twiddles, words))?;
        let threads = if self.pass.is_fused { self.worker_records() } else { self.thread_records() }.into_flattened();
        words[self.thread_records..][..threads.len()].copy_from_slice(&threads);
        let (tiles, _) = words[self.tile_records..][..4 << self.pass.outer.len()].as_chunks_mut();
        tiles.par_iter_mut().enumerate().for_each(|(tile, record)| *record = self.tile_record(tile));
        Some(())
    }

    /// The radix and the flags of step `index`, or 0 past the last step.
    fn flags(&self, index: usize) -> u32 {
        let Some(step) = self.pass.steps.get(index) else { return 0 };
        let (first, last) = (usize::from(self.pass.scales), self.pass.steps.len() - 1);
        let fetches = index == if self.memory.has_two_buffers() { first } else { last };
        let flags = [
            (MULTIPLIES, self.tables[index].is_some()),
            (KEEPS, index < first),
            (IS_LAST, index == last),
            (FETCHES, fetches),
            (OVERWRITES, fetches || (first..last).contains(&index)),
            (DRAWS, index == first),
        ];
        let radix = step.digit.as_ref().map_or(NO_RADIX, |digit| digit.len() as u32);
        flags.into_iter().filter(|(_, is_set)| *is_set).fold(radix, |flags, (flag, _)| flags | flag)
    }

    /// The kernel's parameters. The fields that depend on a launch's columns are left at zero.
    pub fn parameters(&self) -> Parameters {
        let (pass, (is_wide, _, fetch_elements)) = (self.pass, self.fetch_bits());
        let fetched = std::array::from_fn(|element| spread(&fetch_elements, element));
        let outputs = pass.steps[pass.steps.len() - 1].outputs();
        let end = |end: &End, group_stride: u64, elements: [Position; 32]| EndParameters {
            buffer: end.buffer as u64,
            start: 0,
            group_stride: 8 * group_stride,
            offsets: elements.map(|position| 8 * end.offset(position)),
            columns: elements.map(|position| self.column(position)),
        };
        Parameters {
            ends: [
                end(&pass.source, pass.group_strides[0], fetched),
                end(&pass.destination, pass.group_strides[1], outputs),
            ],
            places: fetched.map(|position| 8 * input_place(&pass.steps[0], position) as u32),
            thread_records: 8 * self.thread_records as u32,
            tile_records: 8 * self.tile_records as u32,
            shared_records: self.memory.records_start,
            record_bytes: self.memory.record_bytes,
            log_tiles: pass.outer.len() as u32,
            is_wide: is_wide.into(),
            first_step: self.first_step as u32,
            steps: std::array::from_fn(|index| self.flags(index)),
            ..Parameters::zeroed()
        }
    }
}
