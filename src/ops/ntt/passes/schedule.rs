//! Turns a route into kernel launches, and loads the tables that they need onto a device.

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

/// The name of the pass kernel's entry point.
pub const ENTRY: &str = "ntt_pass";

/// The build of the pass kernel for a card. The two builds differ only in that on sm_90 a launch can start while the
/// previous one is finishing.
pub fn module_name(limits: &Limits) -> &'static str {
    if limits.sm >= 90 { "ntt-pass-sm90" } else { "ntt-pass-sm80" }
}

/// The launch of one pass. Its buffers are the input, the output, the scratch memory and the tables.
pub fn pass_launch((geometry, parameters): (Geometry, Parameters)) -> LaunchSpec {
    LaunchSpec::new(ENTRY, geometry).buffers(0..4).value(parameters)
}

/// The launches of a transform, planned for a card's limits but not yet on a device. Making one is cheap, since the
/// tables are computed only by [`Self::tables`].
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

    /// Computes the buffer of tables: the work counter, the twiddle factors and the records.
    pub fn tables(&self) -> Vec<u64> {
        let mut words = vec![0; self.table_words];
        encode(&self.route, &self.limits).0.iter().for_each(|pass| pass.fill(&mut words));
        words
    }

    /// The bytes of data that all the passes read and write, per word of the result.
    pub fn bytes_per_output_word(&self) -> f64 {
        let (last, earlier) = self.route.legs.split_last().expect("a route has a leg");
        let input_share = 0.5f64.powi(last.transform.log_blowup as i32);
        // An LDE's inverse NTT, and the reads of the pass after it, cover only as many words as the input has.
        let before = earlier.iter().map(|leg| 2.0 * leg.passes.len() as f64).sum::<f64>();
        8.0 * ((before + 1.0) * input_share + 2.0 * last.passes.len() as f64 - 1.0)
    }

    /// The byte ranges of the twiddle tables, which depend on the root and the coset. They hold canonical words.
    pub fn twiddle_ranges(&self) -> Vec<Range<u64>> {
        encode(&self.route, &self.limits).0.iter().flat_map(Encoded::factors).collect()
    }

    /// The launches that transform `columns` columns: every pass for the first chunk, then for the next chunk.
    ///
    /// In compute-only mode, only the first group of columns is loaded and stored, and its result is correct.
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

    /// How many columns, from the first, a compute-only run really transforms.
    pub fn compute_only_columns(&self) -> u64 {
        1 << self.passes().map(|pass| pass.column_bits).max().unwrap_or(0)
    }
}

/// A schedule with its kernel, tables and scratch memory on a device. Its launches share the work counter and the
/// scratch memory, so they must go on one stream at a time.
pub struct LoadedSchedule {
    pub schedule: Schedule,
    kernel: Arc<Kernel>,
    tables: RawBuffer,
    scratch: Option<RawBuffer>,
}

impl LoadedSchedule {
    pub fn new(device: &dyn Backend, kernel: Arc<Kernel>, schedule: Schedule) -> Result<Self> {
        let scratch = Some(schedule.scratch_bytes()).filter(|&bytes| bytes > 0).map(|bytes| device.allocate(bytes));
        let tables = upload_new(device, bytemuck::cast_slice(&schedule.tables()))?;
        Ok(Self { scratch: scratch.transpose()?, schedule, kernel, tables })
    }

    /// Resets the work counter. A launch that faults may stop before the counter has wrapped back to zero.
    pub fn recover(&self, stream: &dyn Stream) -> Result<()> {
        stream.upload(&self.tables, 0, &[0; 4])
    }

    /// The kernel's four buffers. If there is no scratch memory, the input stands in for it.
    pub fn buffers<'a>(&'a self, [input, output]: [&'a RawBuffer; 2]) -> [&'a RawBuffer; 4] {
        [input, output, self.scratch.as_ref().unwrap_or(input), &self.tables]
    }

    /// Binds one of the schedule's launches to an input and an output buffer.
    pub fn launch<'a>(&'a self, data: [&'a RawBuffer; 2], pass: (Geometry, Parameters)) -> Launch<'a> {
        pass_launch(pass).bind(&self.kernel, &self.buffers(data))
    }

    /// Queues the launches for the first `columns` columns, and does not wait. `buffers` are the input and the output,
    /// but an NTT works in place in the input.
    pub fn queue(&self, stream: &dyn Stream, buffers: [&RawBuffer; 2], columns: u64, mode: Mode) -> Result<()> {
        self.schedule.launches(columns, mode).try_for_each(|pass| stream.launch(&self.launch(buffers, pass)))
    }

    /// Transforms the first `columns` columns, waits, and returns the seconds that the device took. The first launch is
    /// prepared before the clock starts.
    pub fn run(&self, stream: &dyn Stream, buffers: [&RawBuffer; 2], columns: u64, mode: Mode) -> Result<f64> {
        let Some(first) = self.schedule.launches(columns, mode).next() else { return Ok(0.0) };
        let first = self.launch(buffers, first);
        let first = stream.prepare(&first, 1)?;
        let rest = || self.schedule.launches(columns, mode).skip(1);
        stream.time(&|| first().and_then(|()| rest().try_for_each(|pass| stream.launch(&self.launch(buffers, pass)))))
    }
}
