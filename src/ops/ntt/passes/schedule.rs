//! Turns a route into kernel launches, and the tables that they need.

use super::encode::{Encoded, Parameters, counter_words, encode};
use super::exchange::{SharedMemory, buffer_bytes};
use super::fused::{self, FusedLaunch, FusedPass, Source};
use super::layouts::Leg;
use super::pass::{End, KernelBuffer, Pass};
use super::route::{Route, Tuning};
use crate::device::{Geometry, LaunchSpec, Limits};
use crate::error::{Error, Result};
use crate::ops::Mode;
use crate::ops::ntt::TransformSpec;
use std::ops::Range;

/// The name of the general kernel's entry point.
pub const ENTRY: &str = "ntt_pass";

/// The build of the general kernel for a card. The two builds differ only in that on sm_90 a launch can start while the
/// previous one is finishing.
fn module_name(limits: &Limits) -> &'static str {
    if limits.sm >= 90 { "ntt-pass-sm90" } else { "ntt-pass-sm80" }
}

/// A launch of the general kernel. Its buffers are the input, the output, the scratch memory and the tables.
pub fn pass_launch((geometry, parameters): (Geometry, Parameters)) -> LaunchSpec {
    LaunchSpec::new(ENTRY, geometry).buffers(0..4).value(parameters)
}

/// The part of one pass that one launch does: a chunk of columns.
#[derive(Clone, Copy)]
pub struct Share {
    /// The chunk's byte offsets at the source and at the destination.
    pub starts: [u64; 2],
    pub items: u64,
    /// The number of column groups if consecutive items are consecutive groups, and otherwise 0.
    pub groups_first: u32,
    /// The first `whole_groups` groups are loaded and stored whole. Of the next, `spare_columns` columns are.
    pub whole_groups: u32,
    pub spare_columns: u32,
    pub lacks_columns: bool,
}

/// The launches of a transform, planned for a card's limits but not yet on a device. Making one is cheap, since the
/// tables are computed only by [`Self::tables`].
pub struct Schedule {
    pub(in crate::ops::ntt) route: Route,
    limits: Limits,
    /// For each pass, the parameters that all its launches have in common. Only one kernel's list has any.
    general: Vec<(Parameters, SharedMemory)>,
    fused: Vec<(FusedPass, Source)>,
    table_words: usize,
}

impl Schedule {
    /// Plans for the fused kernel if possible, and otherwise for the general one.
    pub fn new(spec: &TransformSpec, limits: &Limits, tuning: Tuning) -> Result<Self> {
        let limits = tuning.limits.as_ref().unwrap_or(limits);
        if let Some(schedule) = Self::for_fused_kernel(spec, limits, tuning) {
            return Ok(schedule);
        }
        let route = Route::general(spec, limits, tuning);
        let (encoded, table_words) = encode(&route, limits);
        let needed = encoded.iter().map(|pass| pass.memory.bytes).max().unwrap_or(0);
        if needed > limits.shared_bytes {
            return Err(Error::Resource(format!(
                "this transform needs {needed} bytes of shared memory for a block, and the limit is {}",
                limits.shared_bytes
            )));
        }
        let general = encoded.iter().map(|pass| (pass.parameters(), pass.memory)).collect();
        Ok(Self { general, fused: Vec::new(), route, limits: *limits, table_words })
    }

    fn for_fused_kernel(spec: &TransformSpec, limits: &Limits, tuning: Tuning) -> Option<Self> {
        let route = Route::fused(spec, limits, tuning)?;
        let (encoded, table_words) = encode(&route, limits);
        let columns = if spec.is_row_major() { route.chunk.min(spec.columns) } else { route.chunk };
        let fused = encoded.iter().map(|pass| pass.fused_pass(columns)).collect::<Option<_>>()?;
        Some(Self { general: Vec::new(), fused, route, limits: *limits, table_words })
    }

    /// The module and the entry of the kernel that the launches in `mode` are for.
    pub fn kernel(&self, mode: Mode) -> (&'static str, &'static str) {
        if self.route.is_fused() {
            (fused::module_name(mode), fused::ENTRY)
        } else {
            (module_name(&self.limits), ENTRY)
        }
    }

    pub(super) fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.route.legs.iter().flat_map(|leg| &leg.passes)
    }

    pub fn table_bytes(&self) -> u64 {
        8 * self.table_words as u64
    }

    pub fn scratch_bytes(&self) -> u64 {
        8 * self.route.scratch_words
    }

    /// The words at the start of the tables that are counters. They must be zero before a launch.
    pub fn counter_words(&self) -> usize {
        counter_words(&self.route)
    }

    /// Computes the buffer of tables: the counters, the twiddle factors and the records.
    ///
    /// Returns `None` if the fused kernel needs a factor that has no Gaussian form, as about two in 2^32 have not.
    pub fn tables(&self) -> Option<Vec<u64>> {
        let mut words = vec![0; self.table_words];
        encode(&self.route, &self.limits).0.iter().try_for_each(|pass| pass.fill(&mut words))?;
        Some(words)
    }

    /// Whether any launch is a pipeline of two passes.
    pub fn is_pipelined(&self) -> bool {
        self.route.legs.iter().any(|leg| leg.pipeline.is_some())
    }

    /// The bytes of data that all the passes read and write, per word of the result. What stays in L2 between the two
    /// passes of a pipeline does not count.
    pub fn bytes_per_output_word(&self) -> f64 {
        let (last, earlier) = self.route.legs.split_last().expect("a route has a leg");
        let accesses = |leg: &Leg| 2.0 * (leg.passes.len() - usize::from(leg.pipeline.is_some())) as f64;
        let input_share = 0.5f64.powi(last.transform.log_blowup as i32);
        // An LDE's inverse NTT, and the reads of the pass after it, cover only as many words as the input has.
        8.0 * ((earlier.iter().map(accesses).sum::<f64>() + 1.0) * input_share + accesses(last) - 1.0)
    }

    /// The byte ranges of the twiddle tables, which depend on the root and the coset. With each comes whether it is in
    /// the Gaussian form. The others hold canonical words.
    pub fn twiddle_ranges(&self) -> Vec<(Range<u64>, bool)> {
        encode(&self.route, &self.limits).0.iter().flat_map(Encoded::factors).collect()
    }

    /// For each chunk of `columns` columns, every pass's share of it.
    ///
    /// In compute-only mode, only the first group of columns is loaded and stored, and its result is correct.
    fn shares(&self, columns: u64, mode: Mode) -> impl Iterator<Item = impl Iterator<Item = Share>> {
        let (chunk, kept) = (self.route.chunk, self.compute_only_columns());
        let share = move |first: u64, pass: &Pass| {
            let count = chunk.min(columns - first);
            let present = if mode == Mode::ComputeOnly { count.min(kept.saturating_sub(first)) } else { count };
            let groups = count.div_ceil(1 << pass.column_bits);
            // Every chunk uses the scratch memory from its start.
            let start =
                |end: &End| 8 * if end.buffer == KernelBuffer::Scratch { end.start } else { first * end.column_stride };
            Share {
                starts: [&pass.source, &pass.destination].map(start),
                items: groups << pass.outer.len(),
                groups_first: if pass.takes_groups_first() { groups as u32 } else { 0 },
                whole_groups: (present >> pass.column_bits) as u32,
                spare_columns: (present % (1 << pass.column_bits)) as u32,
                lacks_columns: present >> pass.column_bits < groups,
            }
        };
        (0..columns).step_by(chunk as usize).map(move |first| self.passes().map(move |pass| share(first, pass)))
    }

    /// The launches, if they are the general kernel's.
    pub fn general_launches(&self, columns: u64, mode: Mode) -> impl Iterator<Item = (Geometry, Parameters)> {
        let launch =
            move |((share, pass), &(mut parameters, memory)): ((Share, &Pass), &(Parameters, SharedMemory))| {
                let threads = pass.threads() as u32;
                let resident_blocks = u64::from(self.limits.multiprocessors) * memory.resident_blocks;
                [parameters.ends[0].start, parameters.ends[1].start] = share.starts;
                (parameters.items, parameters.groups) = (share.items as u32, share.groups_first);
                (parameters.whole_groups, parameters.spare_columns) = (share.whole_groups, share.spare_columns);
                parameters.blank_bytes = if share.lacks_columns { buffer_bytes(threads) } else { 0 };
                // A block's first two items are always assigned statically, so a launch this small needs no work counter.
                parameters.is_static = (share.items <= 2 * resident_blocks).into();
                let geometry = Geometry::linear(share.items.min(resident_blocks) as u32, threads, memory.bytes);
                (geometry, if mode == Mode::DataOnly { parameters.data_only() } else { parameters })
            };
        self.shares(columns, mode).flat_map(move |shares| shares.zip(self.passes()).zip(&self.general).map(launch))
    }

    /// The launches, if they are the fused kernel's.
    fn fused_launches(&self, columns: u64, mode: Mode) -> impl Iterator<Item = FusedLaunch> {
        self.shares(columns, mode).flat_map(|shares| {
            let (mut passes, mut launches) = (self.fused.iter().zip(shares), Vec::new());
            for leg in self.route.legs.iter().filter(|_| self.route.is_fused()) {
                let passes = Vec::from_iter(passes.by_ref().take(leg.passes.len()));
                let (start, rest) = passes.split_at(1 + usize::from(leg.pipeline.is_some()));
                let rest = rest.chunks(1).map(|pass| FusedLaunch::new(pass, None));
                let whole = Vec::from_iter([FusedLaunch::new(start, leg.pipeline)].into_iter().chain(rest));
                if leg.is_by_cosets {
                    let bits = leg.transform.log_blowup as u32;
                    launches
                        .extend((0..1 << bits).flat_map(|coset| whole.iter().map(move |pass| pass.round(coset, bits))));
                } else {
                    launches.extend(whole);
                }
            }
            launches
        })
    }

    /// For each pass that has a full tile: its index, its shape, and a launch of one block that does nothing but the
    /// pass's [last tile](Self::last_tile). Unlike the first tile's, its twiddle factors are not all 1.
    pub(super) fn tile_launches(&self, columns: u64) -> Vec<(usize, String, LaunchSpec)> {
        let general =
            self.general_launches(columns, Mode::Full).take(self.general.len()).map(|(geometry, parameters)| {
                let launch = pass_launch((Geometry { grid: [1; 3], ..geometry }, parameters.last_tile()));
                (parameters.whole_groups > 0).then(|| (parameters.shape(), launch))
            });
        let shares = self.shares(columns, Mode::Full).take(1).flatten();
        let fused = self.fused.iter().zip(shares).map(|(pass, share)| {
            Some((pass.0.shape(), FusedLaunch::new(&[(pass, share)], None).last_tile().spec(&self.limits)))
        });
        let numbered = general.chain(fused).enumerate();
        numbered.filter_map(|(index, tile)| tile.map(|(shape, launch)| (index, shape, launch))).collect()
    }

    /// The launches that transform `columns` columns: every pass for the first chunk, then for the next chunk. Their
    /// buffers are the input, the output, the scratch memory and the tables.
    pub fn launches(&self, columns: u64, mode: Mode) -> impl Iterator<Item = LaunchSpec> {
        let fused = self.fused_launches(columns, mode).map(|launch| launch.spec(&self.limits));
        self.general_launches(columns, mode).map(pass_launch).chain(fused)
    }

    /// How many columns, from the first, a compute-only run really transforms.
    pub fn compute_only_columns(&self) -> u64 {
        1 << self.passes().map(|pass| pass.column_bits).max().unwrap_or(0)
    }
}
