//! A job's launches, and all that they need on a device.

use super::encode::{Encoded, Parameters, encode};
use super::exchange::{SharedMemory, buffer_bytes};
use super::pass::{KernelBuffer, Pass};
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

/// A job for a kind of card, but on no device yet. It costs little until [`Self::tables`] is called.
pub struct Schedule {
    pub(in crate::ops::ntt) route: Route,
    limits: Limits,
    /// For each pass, the parameters that all its launches have in common, and its layout of shared memory.
    templates: Vec<(Parameters, SharedMemory)>,
    table_words: usize,
}

impl Schedule {
    pub fn new(spec: &TransformSpec, limits: &Limits, tuning: Tuning) -> Result<Self> {
        let route = Route::new(spec, limits, tuning);
        let (encoded, table_words) = encode(&route, limits);
        let needed = encoded.iter().map(|pass| pass.memory.bytes).max().unwrap_or(0);
        if needed > limits.shared_bytes {
            return Err(Error::Resource(format!(
                "this transform needs {needed} bytes of shared memory for a block, and the limit is {}",
                limits.shared_bytes
            )));
        }
        let templates = encoded.iter().map(|pass| (pass.parameters(), pass.memory)).collect();
        Ok(Self { templates, route, limits: *limits, table_words })
    }

    fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.route.legs.iter().flat_map(|leg| &leg.passes)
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
        let (last, earlier) = self.route.legs.split_last().expect("a route has a leg");
        let input_share = 0.5f64.powi(last.transform.log_blowup as i32);
        // An extension's inverse has the rows of the input, and so has what its next pass reads.
        let before = earlier.iter().map(|leg| 2.0 * leg.passes.len() as f64).sum::<f64>();
        8.0 * ((before + 1.0) * input_share + 2.0 * last.passes.len() as f64 - 1.0)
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
        let launch = move |first: u64, (pass, &(mut parameters, memory)): (&Pass, &(Parameters, SharedMemory))| {
            let count = chunk.min(columns - first);
            let present = if mode == Mode::ComputeOnly { count.min(kept.saturating_sub(first)) } else { count };
            let groups = count.div_ceil(1 << pass.column_bits);
            let items = groups << pass.outer.len();
            let threads = pass.threads() as u32;
            let resident_blocks = u64::from(self.limits.multiprocessors) * memory.resident_blocks;
            for (parameters, end) in parameters.ends.iter_mut().zip([&pass.source, &pass.destination]) {
                // Every chunk uses the scratch memory from its start.
                parameters.start = if end.buffer == KernelBuffer::Scratch { 0 } else { 8 * first * end.column_stride };
            }
            parameters.items = items as u32;
            parameters.groups = if pass.takes_groups_first() { groups as u32 } else { 0 };
            parameters.whole_groups = (present >> pass.column_bits) as u32;
            parameters.spare_columns = (present % (1 << pass.column_bits)) as u32;
            parameters.blank_bytes = if present >> pass.column_bits < groups { buffer_bytes(threads) } else { 0 };
            // A block's first two items are always assigned statically, so a launch this small needs no work counter.
            parameters.is_static = (items <= 2 * resident_blocks).into();
            let geometry = Geometry::linear(items.min(resident_blocks) as u32, threads, memory.bytes);
            (geometry, if mode == Mode::DataOnly { parameters.data_only() } else { parameters })
        };
        let chunks = (0..columns).step_by(chunk as usize);
        chunks.flat_map(move |first| self.passes().zip(&self.templates).map(move |pass| launch(first, pass)))
    }

    /// The columns that a compute-only run does transform.
    pub fn compute_only_columns(&self) -> u64 {
        1 << self.passes().map(|pass| pass.column_bits).max().unwrap_or(0)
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
    pub fn new(device: &dyn Backend, kernel: Arc<Kernel>, schedule: Schedule) -> Result<Self> {
        let scratch = Some(schedule.scratch_bytes()).filter(|&bytes| bytes > 0).map(|bytes| device.allocate(bytes));
        let tables = upload_new(device, bytemuck::cast_slice(&schedule.tables()))?;
        Ok(Self { scratch: scratch.transpose()?, program: schedule, kernel, tables })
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
        self.program.launches(columns, mode).try_for_each(|pass| stream.launch(&self.launch(buffers, pass)))
    }

    /// Does that work, and returns its seconds. The first launch is ready before the clock starts.
    pub fn run(&self, stream: &dyn Stream, buffers: [&RawBuffer; 2], columns: u64, mode: Mode) -> Result<f64> {
        let Some(first) = self.program.launches(columns, mode).next() else { return Ok(0.0) };
        let first = self.launch(buffers, first);
        let first = stream.prepare(&first, 1)?;
        let rest = || self.program.launches(columns, mode).skip(1);
        stream.time(&|| first().and_then(|()| rest().try_for_each(|pass| stream.launch(&self.launch(buffers, pass)))))
    }
}
