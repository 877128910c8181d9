//! `ntt-logK`, `intt-logK` and `lde-logK`: whole transforms of 2^K points, each of which is one or more launches of a pass
//! kernel.

use super::companions::Crowded;
use super::{BuiltIn, HostBuffer, Items, RangeProof, Requirements, Role, Unknown, ValueProof, Values, boxed};
use crate::device::{LaunchSpec, Limits};
use crate::emu::CARDS;
use crate::field::Blueprint;
use crate::ops::Mode;
use crate::ops::ntt::{Caching, KernelChoice, Kind, Layout, Root, Schedule, TransformSpec, Tuning, cpu};

/// Above this size, the blueprint of one transform takes gigabytes.
const MAX_LOG_N: u32 = 21;
const LOG_BLOWUP: u32 = 3;
const COSET: u64 = 7;
/// An item has at least the 2^12 words of a tile, so that no tile is partly empty.
const LOG_TILE: u32 = 12;
/// A multiprocessor holds two blocks, and each gets two tiles before it needs the work counter.
const CROWDED_TILES: usize = 6;
/// `gptx prove all` has the transforms up to this size.
const MAX_PROVED_LOG_N: u32 = 16;
/// The shared memory that an RTX card has for a block.
const COMPACT_BYTES: u64 = 99 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Work {
    Forward,
    /// The inverse of a transform on a coset.
    Inverse,
    Lde,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Build {
    General,
    /// The general kernel for sm_80, planned for 99 KB of shared memory.
    Compact,
    Fused,
}

#[derive(Clone, Copy, Debug)]
pub struct Transform {
    work: Work,
    log_n: u32,
    build: Build,
    mode: Mode,
}

impl Transform {
    fn of_size(log_n: u32) -> impl Iterator<Item = Self> {
        let works = [Work::Forward, Work::Inverse, Work::Lde].into_iter();
        let builds = works.flat_map(|work| [Build::General, Build::Compact, Build::Fused].map(|build| (work, build)));
        builds
            .flat_map(move |(work, build)| Mode::ALL.map(|mode| Self { work, log_n, build, mode }))
            .filter(|transform| transform.mode == Mode::Full || transform.work == Work::Forward)
            .filter(move |transform| transform.build != Build::Fused || log_n >= LOG_TILE)
    }

    /// The examples that `gptx kernels` lists. Together they have every radix from 4 up, and every kind of step.
    pub fn listed() -> impl Iterator<Item = Self> {
        let names = "ntt-log2 intt-log9-compact lde-log7 ntt-log14 ntt-log14-compute-only ntt-log14-data-only \
                     intt-log12-fused ntt-log14-fused ntt-log14-fused-compute-only ntt-log14-fused-data-only";
        names.split(' ').filter_map(Self::named)
    }

    /// The transforms that `gptx prove all` proves: every kind and size on an H100, and the NTTs that a smaller card plans
    /// in another way.
    pub fn proved() -> impl Iterator<Item = Self> {
        let is_chosen = |&Self { work, log_n, build, mode }: &Self| match build {
            _ if mode != Mode::Full => false,
            Build::General => work != Work::Lde || log_n <= LOG_TILE,
            Build::Compact => work == Work::Forward && log_n >= LOG_TILE,
            Build::Fused => true,
        };
        (1..=MAX_PROVED_LOG_N).flat_map(Self::of_size).filter(is_chosen)
    }

    /// The transform with this name, of any size up to 2^21.
    pub fn named(name: &str) -> Option<Self> {
        (0..=MAX_LOG_N).flat_map(Self::of_size).find(|transform| transform.name().eq_ignore_ascii_case(name))
    }

    fn spec(&self, words: usize) -> TransformSpec {
        let kind = match self.work {
            Work::Lde => Kind::plain_lde(LOG_BLOWUP, Layout::ColumnMajor),
            work => Kind::plain_ntt(work == Work::Inverse),
        };
        let coset = if self.work == Work::Forward { 1 } else { COSET };
        TransformSpec::new(self.log_n, words >> self.log_n, Root::Winterfell, coset, kind)
            .expect("the size is in range")
    }

    /// The card that the transform is planned for. Only the number of multiprocessors comes from the real one, so that a
    /// name means the same passes everywhere.
    fn limits(&self, multiprocessors: u32) -> Limits {
        let h100 = Limits { multiprocessors, ..CARDS[0].limits };
        if self.build == Build::Compact { Limits { sm: 80, shared_bytes: COMPACT_BYTES, ..h100 } } else { h100 }
    }

    fn schedule(&self, words: usize, multiprocessors: u32) -> Schedule {
        let general = Tuning { caching: Caching::Dram, ..KernelChoice::General.into() };
        let tuning = if self.build == Build::Fused { KernelChoice::Fused.into() } else { general };
        Schedule::new(&self.spec(words), &self.limits(multiprocessors), tuning).expect("99 KB is enough")
    }
}

/// The twiddle factors in a pass kernel's tables. The rest of those tables are addresses, which a proof needs to know.
pub fn twiddle_factors(schedule: &Schedule) -> Vec<Unknown> {
    let values = |is_gaussian| if is_gaussian { Values::Any } else { Values::Canonical };
    let unknown = |(bytes, is_gaussian)| Unknown { buffer: 3, bytes, values: values(is_gaussian) };
    schedule.twiddle_ranges().into_iter().map(unknown).collect()
}

impl BuiltIn for Transform {
    fn name(&self) -> String {
        let work = ["ntt", "intt", "lde"][self.work as usize];
        let build = ["", "-compact", "-fused"][self.build as usize];
        self.mode.qualify(&format!("{work}-log{}{build}", self.log_n))
    }

    fn module_name(&self) -> String {
        self.schedule(self.items().words, 1).kernel(self.mode).0.into()
    }

    fn items(&self) -> Items {
        let words = 1 << self.log_n.max(LOG_TILE);
        Items { words, few: ((1 << 14) / words).max(1), many: Items::MAIN_JOB_WORDS / words }
    }

    fn launches(&self, limits: &Limits, input: &[u64]) -> (Vec<HostBuffer>, Vec<LaunchSpec>) {
        let schedule = self.schedule(input.len(), limits.multiprocessors);
        let is_in_place = self.work != Work::Lde;
        let buffers = vec![
            HostBuffer::new(if is_in_place { Role::InOut } else { Role::In }, input),
            HostBuffer::output(if is_in_place { 1 } else { input.len() << LOG_BLOWUP }),
            HostBuffer::output((schedule.scratch_bytes() as usize / 8).max(1)),
            HostBuffer::new(Role::Const, &schedule.tables().expect("these factors have a Gaussian form")),
        ];
        (buffers, schedule.launches(self.spec(input.len()).columns, self.mode).collect())
    }

    fn output(&self, input: &[u64]) -> Option<Vec<u64>> {
        let schedule = self.schedule(input.len(), 1);
        let moved_word = |word| input[schedule.data_only_source(word) as usize];
        let transformed = match self.mode {
            Mode::Full => input.len(),
            Mode::ComputeOnly => input.len().min((schedule.compute_only_columns() as usize) << self.log_n),
            Mode::DataOnly => return Some((0..input.len() as u64).map(moved_word).collect()),
        };
        let transform = cpu::CpuTransform::new(self.spec(input.len()));
        Some([&transform.transformed(&input[..transformed]), &input[transformed..]].concat())
    }

    fn blueprint(&self, input: &[u64]) -> Option<Blueprint> {
        (self.mode == Mode::Full).then(|| self.schedule(input.len(), 1).blueprint(input))
    }

    fn range_proof(&self) -> RangeProof {
        RangeProof::Skip("each shape of pass is proved by itself")
    }

    fn value_proof(&self) -> ValueProof {
        ValueProof::linear(1).in_mode(self.mode)
    }

    /// One transform of each build has a block do several tiles in a row. It has a single pass, so no block waits.
    fn companions(&self) -> Vec<Box<dyn BuiltIn>> {
        let is_chosen = (self.work, self.log_n, self.mode) == (Work::Forward, LOG_TILE, Mode::Full);
        boxed(is_chosen.then_some(Crowded { kernel: *self, items: CROWDED_TILES }))
    }

    fn unknown_constants(&self, limits: &Limits, input: &[u64]) -> Vec<Unknown> {
        twiddle_factors(&self.schedule(input.len(), limits.multiprocessors))
    }

    fn compute_only(&self) -> Option<Box<dyn BuiltIn>> {
        let has_one = self.mode == Mode::Full && self.work == Work::Forward;
        has_one.then(|| Box::new(Self { mode: Mode::ComputeOnly, ..*self }) as _)
    }

    fn requirements(&self) -> Requirements {
        let first_pass = self.schedule(self.items().words, 1).launches(1, self.mode).next().expect("there is a pass");
        Requirements::of(self.limits(1).sm, &first_pass)
    }
}
