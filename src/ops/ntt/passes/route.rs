//! Chooses a transform's route: which kernel does its passes, and how many columns go through them together.

use super::fused::{self, Pipeline};
use super::layouts::{Leg, Planner};
use super::pass::{SECTOR_BITS, TILE_BITS, USUAL_TILE_BITS};
use super::widths::{WIDEST_STRIDED, fused_widths, widths};
use crate::device::Limits;
use crate::ops::ntt::{Caching, Kind, Layout, Order, TransformSpec};

/// The usual limit on scratch memory.
const USUAL_SCRATCH_BYTES: u64 = 256 << 20;
/// A chunk of a row-major matrix may grow to this size, so that it covers whole sectors. A chunk always has at least
/// one column, even if that is larger.
const MAX_SCRATCH_BYTES: u64 = 1 << 30;
/// The shared memory that a block may need for the largest tile, 2^13 elements.
const LARGEST_BLOCK_BYTES: u64 = 101 << 10;
/// A card with less DRAM bandwidth than this per multiprocessor, in bytes per second, is faster with the data in L2.
const SLOW_MEMORY: f64 = 12e9;
/// That holds only if a chunk in L2 has this many usual tiles for each multiprocessor. A smaller launch leaves the card
/// mostly idle.
const FEWEST_TILES: u64 = 2;
/// A row-major LDE of this many words is slow to work on in place, if its last pass takes single sectors from all over
/// it. The likely cause is that nearly every access then misses the TLB.
const FAR_WORDS: u64 = 1 << 28;

/// Which of the two pass kernels a plan uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KernelChoice {
    #[default]
    Faster,
    General,
    /// The fused kernel wherever it can do the transform, and with its pipeline, however small the batch is.
    Fused,
}

/// Options of the planner that affect speed, but never the result.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub caching: Caching,
    /// The most index bits that one pass may transform. Tests lower it, so that small transforms get as many passes as
    /// large ones.
    pub widest_pass: Option<usize>,
    /// The card to plan for, in place of the device's own. Tests set it, to run every card's plans on any device.
    pub limits: Option<Limits>,
    pub kernel: KernelChoice,
}

impl From<KernelChoice> for Tuning {
    fn from(kernel: KernelChoice) -> Self {
        Self { kernel, ..Self::default() }
    }
}

impl From<Caching> for Tuning {
    fn from(caching: Caching) -> Self {
        Self { caching, ..Self::default() }
    }
}

/// All the passes of an NTT or an LDE.
pub struct Route {
    /// An NTT has one leg. An LDE has two: the inverse NTT, then the forward NTT on all the cosets.
    pub legs: Vec<Leg>,
    /// The number of columns that go through all the passes together, before the next columns start.
    pub chunk: u64,
    pub scratch_words: u64,
}

fn uses_scratch(spec: &TransformSpec, widths: &[usize]) -> bool {
    !matches!(spec.kind, Kind::Ntt { orders: [from, to], .. } if from != to || widths.len() == 1)
}

/// The fewest columns that a chunk should have. In a row-major matrix, a chunk narrower than a sector would read and
/// write each sector several times.
fn fewest_columns(spec: &TransformSpec) -> u64 {
    if spec.is_row_major() { spec.columns.min(1 << SECTOR_BITS).next_power_of_two() } else { 1 }
}

/// The most columns in a chunk that does not stay in L2. Without scratch memory it has up to 2^`log_words` words.
fn dram_chunk(spec: &TransformSpec, widths: &[usize], log_words: u32) -> u64 {
    if !uses_scratch(spec, widths) {
        return 1 << (log_words - spec.log_n);
    }
    let [usual, most] = [USUAL_SCRATCH_BYTES, MAX_SCRATCH_BYTES].map(|bytes| bytes >> (spec.log_n + 3));
    fewest_columns(spec).clamp(usual, most).max(1)
}

impl Route {
    fn planned(planner: &Planner, max_chunk: u64) -> Option<Self> {
        let (&Planner { spec, widths, chunk, .. }, legs) = (planner, planner.legs()?);
        if !uses_scratch(spec, widths) {
            return Some(Self { legs, chunk: max_chunk, scratch_words: 0 });
        }
        let parts = 1 + u64::from(legs.iter().any(|leg| leg.is_by_cosets));
        Some(Self { legs, chunk, scratch_words: parts * (chunk << spec.log_n) })
    }

    /// The route for the general kernel, which can do any transform.
    pub fn general(spec: &TransformSpec, limits: &Limits, tuning: Tuning) -> Self {
        let log_n = spec.log_n as usize;
        let largest_tile = if limits.shared_bytes < LARGEST_BLOCK_BYTES { USUAL_TILE_BITS } else { *TILE_BITS.end() };
        let widths = widths(log_n, tuning.widest_pass.unwrap_or(largest_tile));
        // A chunk and its scratch memory together get a third of L2. With more, an H100 writes the scratch memory back
        // to DRAM.
        let in_l2 = limits.l2_bytes / if uses_scratch(spec, &widths) { 6 } else { 3 } / 8 / spec.words(1)[1];
        let l2_chunk = in_l2.checked_ilog2().map_or(0, |log| 1 << log);
        let wants_l2 = match tuning.caching {
            Caching::L2 => true,
            Caching::Dram => false,
            Caching::Auto | Caching::Measure => {
                let (multiprocessors, tiles) = (limits.multiprocessors, spec.words(l2_chunk)[1] >> USUAL_TILE_BITS);
                let is_slow = limits.dram_bytes_per_second < SLOW_MEMORY * f64::from(multiprocessors);
                is_slow && tiles >= FEWEST_TILES * u64::from(multiprocessors)
            }
        };
        let stays_in_l2 = wants_l2 && widths.len() > 1 && l2_chunk >= fewest_columns(spec);
        // The kernel counts its items in 32 bits.
        let max_chunk = if stays_in_l2 { l2_chunk } else { dram_chunk(spec, &widths, 36) };
        let chunk = max_chunk.min(spec.columns);
        let planner =
            Planner { spec, widths: &widths, chunk, fused_columns: None, block_columns: chunk, prefers_cosets: false };
        Self::planned(&planner, max_chunk).expect("the general kernel can do any pass")
    }

    /// The route for the fused kernel, if the card can run it and the transform suits it.
    pub fn fused(spec: &TransformSpec, limits: &Limits, tuning: Tuning) -> Option<Self> {
        let (is_forced, words) = (tuning.kernel == KernelChoice::Fused, spec.words(spec.columns)[1]);
        // Unless some block has a second tile, there is no fetch to overlap, and the general kernel starts sooner.
        let is_faster = words >> USUAL_TILE_BITS > fused::resident_blocks(limits) && tuning.widest_pass.is_none();
        let is_wanted = is_forced || tuning.kernel == KernelChoice::Faster && is_faster;
        let widths = &fused_widths(spec.log_n as usize).filter(|_| is_wanted && fused::fits_card(limits))?;
        // The copy engine's coordinates have 31 bits.
        let max_chunk = dram_chunk(spec, widths, 31);
        let chunk = max_chunk.min(spec.columns);
        // A column-major run may have any number of columns.
        let columns: u64 = if spec.is_row_major() { 1 << (chunk | spec.columns).trailing_zeros() } else { 1 };
        // With blocks as wide as the narrowest tile, a pass that transforms a block's lowest rows has contiguous tiles.
        let narrowest = columns.min(1 << (USUAL_TILE_BITS - widths.iter().max()?));
        let block_columns = if narrowest >> SECTOR_BITS == 0 { chunk } else { narrowest };
        let is_far = matches!(spec.kind, Kind::Lde { layout: Layout::RowMajor, order: Order::Natural, .. })
            && widths == &[WIDEST_STRIDED; 2];
        // One coset of a chunk must cover whole cache lines of the output.
        let prefers_cosets = is_far && (is_forced || words >= FAR_WORDS && chunk >= 16);
        let planner = Planner { spec, widths, chunk, fused_columns: Some(columns), block_columns, prefers_cosets };
        let mut route = Self::planned(&planner, max_chunk)?;

        for leg in route.legs.iter_mut().filter(|_| tuning.caching != Caching::Dram && !spec.is_row_major()) {
            let columns = (!is_forced).then_some(chunk);
            leg.pipeline = leg.passes.first_chunk_mut().and_then(|passes| Pipeline::new(passes, columns, limits));
        }
        // Without a pipeline, only the general kernel's small chunks keep the data in L2.
        let is_cached = widths.len() == 1 || route.legs.iter().all(|leg| leg.pipeline.is_some());
        (is_cached || tuning.caching != Caching::L2).then_some(route)
    }

    pub fn is_fused(&self) -> bool {
        self.legs[0].passes[0].is_fused
    }
}
