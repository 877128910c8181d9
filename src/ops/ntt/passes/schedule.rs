//! A job's launches, and all that they need on a device.

use super::encode::{Encoded, Parameters, encode};
use super::exchange::buffer_bytes;
use super::pass::Place;
use super::route::{Route, Tuning};
use crate::device::{Backend, Geometry, Kernel, Launch, LaunchSpec, Limits, RawBuffer, Stream, upload_new};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::TransformSpec;
use std::ops::Range;
use std::sync::Arc;

pub const ENTRY: &str = "ntt_pass";

/// The two builds differ only in that sm_90 can start a launch while the last one ends.
pub fn module_name(limits: &Limits) -> &'static str {
    if limits.sm >= 90 { "ntt-pass-sm90" } else { "ntt-pass-sm80" }
}

/// The launch of one pass. Its buffers are the input, the output, the scratch memory and the tables.
pub fn pass_launch((geometry, parameters): (Geometry, Parameters)) -> LaunchSpec {
    LaunchSpec::new(ENTRY, geometry).buffers(0..4).value(parameters)
}

/// What the launches of one pass have in common.
struct Template {
    parameters: Parameters,
    /// For each end, the bytes from a column to the next. Scratch memory starts again with each chunk, so it has none.
    column_bytes: [u64; 2],
    column_wires: usize,
    tiles: u64,
    takes_groups_first: bool,
    threads: u32,
    shared_bytes: u64,
    resident_blocks: u64,
}

/// A job for a kind of card, but on no device yet. It costs little until [`Self::tables`] is called.
pub struct Schedule {
    pub(in crate::ops::ntt) route: Route,
    limits: Limits,
    templates: Vec<Template>,
    table_words: usize,
}

impl Schedule {
    pub fn new(job: &TransformSpec, limits: &Limits, tuning: Tuning) -> Result<Self> {
        let route = Route::new(job, limits, tuning);
        let (encoded, table_words) = encode(&route, limits);
        let needed = encoded.iter().map(|pass| pass.memory.bytes).max().unwrap_or(0);
        if needed > limits.shared_bytes {
            return Err(Error::Resource(format!(
                "this transform needs {needed} bytes of shared memory for a block, and the limit is {}",
                limits.shared_bytes
            )));
        }
        let templates = encoded.iter().map(|encoded @ Encoded { pass, memory, .. }| Template {
            parameters: encoded.parameters(),
            column_bytes: [&pass.source, &pass.destination]
                .map(|end| if end.place == Place::Scratch { 0 } else { 8 * end.column_stride }),
            column_wires: pass.column_wires,
            tiles: 1 << pass.outer.len(),
            takes_groups_first: pass.takes_groups_first(),
            threads: pass.threads() as u32,
            shared_bytes: memory.bytes,
            resident_blocks: u64::from(limits.multiprocessors) * memory.resident_blocks,
        });
        Ok(Self { templates: templates.collect(), route, limits: *limits, table_words })
    }

    pub fn table_bytes(&self) -> u64 {
        8 * self.table_words as u64
    }

    pub fn scratch_bytes(&self) -> u64 {
        8 * self.route.scratch_words
    }

    pub fn tables(&self) -> Vec<u64> {
        let mut words = vec![0; self.table_words];
        encode(&self.route, &self.limits).0.iter().for_each(|pass| pass.fill(&mut words));
        words
    }

    /// What its passes read and write, for each word of the result.
    pub fn bytes_for_each_result(&self) -> f64 {
        let (last, legs) = (&self.route.legs[self.route.legs.len() - 1], &self.route.legs);
        let (small, passes) = (0.5f64.powi(last.transform.log_blowup as i32), last.passes.len() as f64);
        // An extension's inverse has the rows of the input, and so has what its next pass reads.
        let before = legs[..legs.len() - 1].iter().map(|leg| 2.0 * leg.passes.len() as f64).sum::<f64>();
        8.0 * ((before + 1.0) * small + 2.0 * passes - 1.0)
    }

    /// The bytes of the tables that depend on the root and the coset. They are canonical words.
    pub fn factors(&self) -> Vec<Range<u64>> {
        encode(&self.route, &self.limits).0.iter().flat_map(Encoded::factors).collect()
    }

    /// The launches for so many columns.
    ///
    /// In compute-only, all but the first group of columns are left out of every load and store. That group is
    /// transformed as it should be.
    pub fn launches(&self, columns: u64, mode: Mode) -> impl Iterator<Item = (Geometry, Parameters)> {
        let chunk = self.route.chunk;
        let kept = self.compute_only_columns();
        let launch = move |first: u64, pass: &Template| {
            let count = chunk.min(columns - first);
            let present = if mode == Mode::ComputeOnly { count.min(kept.saturating_sub(first)) } else { count };
            let groups = count.div_ceil(1 << pass.column_wires);
            let (items, mut own) = (groups * pass.tiles, pass.parameters);
            own.ends.iter_mut().zip(pass.column_bytes).for_each(|(end, bytes)| end.start = first * bytes);
            own.items = items as u32;
            own.groups = if pass.takes_groups_first { groups as u32 } else { 0 };
            own.whole_groups = (present >> pass.column_wires) as u32;
            own.spare_columns = (present % (1 << pass.column_wires)) as u32;
            own.blank_bytes = if u64::from(own.whole_groups) < groups { buffer_bytes(pass.threads) } else { 0 };
            // A block's first two items are its own anyway.
            own.is_dealt = (items <= 2 * pass.resident_blocks).into();
            let geometry = Geometry::linear(items.min(pass.resident_blocks) as u32, pass.threads, pass.shared_bytes);
            (geometry, if mode == Mode::DataOnly { own.data_only() } else { own })
        };
        let chunks = (0..columns).step_by(chunk as usize);
        chunks.flat_map(move |first| self.templates.iter().map(move |pass| launch(first, pass)))
    }

    /// The columns that a compute-only run does transform.
    pub fn compute_only_columns(&self) -> u64 {
        1 << self.templates.iter().map(|pass| pass.column_wires).max().unwrap_or(0)
    }
}

/// A program on a device. Its launches share a counter and scratch memory, so they go on one stream at a time.
pub struct LoadedSchedule {
    pub program: Schedule,
    kernel: Arc<Kernel>,
    tables: RawBuffer,
    scratch: Option<RawBuffer>,
}

impl LoadedSchedule {
    pub fn new(device: &dyn Backend, kernel: Arc<Kernel>, program: Schedule) -> Result<Self> {
        let scratch = Some(program.scratch_bytes()).filter(|&bytes| bytes > 0).map(|bytes| device.allocate(bytes));
        let tables = upload_new(device, bytemuck::cast_slice(&program.tables()))?;
        Ok(Self { scratch: scratch.transpose()?, program, kernel, tables })
    }

    /// Readies it after a fault, which may have stopped a launch halfway through its tickets.
    pub fn recover(&self, stream: &dyn Stream) -> Result<()> {
        stream.upload(&self.tables, 0, &[0; 4])
    }

    /// The buffers of its launches, for this input and output.
    pub fn buffers<'a>(&'a self, [input, output]: [&'a RawBuffer; 2]) -> [&'a RawBuffer; 4] {
        [input, output, self.scratch.as_ref().unwrap_or(input), &self.tables]
    }

    pub fn launch<'a>(&'a self, data: [&'a RawBuffer; 2], pass: (Geometry, Parameters)) -> Launch<'a> {
        pass_launch(pass).bind(&self.kernel, &self.buffers(data))
    }

    /// Queues the work for the first so many columns of an input and an output. An NTT uses only the input.
    pub fn queue(&self, stream: &dyn Stream, buffers: [&RawBuffer; 2], columns: u64, mode: Mode) -> Result<()> {
        self.program.launches(columns, mode).try_for_each(|own| stream.launch(&self.launch(buffers, own)))
    }

    /// Does that work, and returns its seconds. The first launch is ready before the clock starts.
    pub fn run(&self, stream: &dyn Stream, buffers: [&RawBuffer; 2], columns: u64, mode: Mode) -> Result<f64> {
        let Some(first) = self.program.launches(columns, mode).next() else { return Ok(0.0) };
        let first = self.launch(buffers, first);
        let first = stream.prepare(&first, 1)?;
        let rest = || self.program.launches(columns, mode).skip(1);
        stream.time(&|| first().and_then(|()| rest().try_for_each(|own| stream.launch(&self.launch(buffers, own)))))
    }
}
