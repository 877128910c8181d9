//! Turns a route into kernel launches, and the tables that they need.

use super::encode::{Encoded, Parameters, encode};
use super::exchange::{SharedMemory, buffer_bytes};
use super::pass::{KernelBuffer, Pass};
use super::route::{Route, Tuning};
use crate::device::{Geometry, LaunchSpec, Limits};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::TransformSpec;
use std::ops::Range;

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
        let limits = tuning.limits.as_ref().unwrap_or(limits);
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

    /// The build of the kernel that the launches are for.
    pub fn module_name(&self) -> &'static str {
        module_name(&self.limits)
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
