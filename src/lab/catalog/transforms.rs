//! The pass kernel's default launches: whole plans, one for each size and kind.

use super::hashes::Parts;
use super::{Given, Pass, Role};
use crate::device::Limits;
use crate::emu::CARDS;
use crate::field::Blueprint;
use crate::ops::Mode;
use crate::ops::ntt::{self, Caching, ENTRY, Kind, Layout, Order, Root, Schedule, TransformSpec, Tuning, cpu};

/// Any larger, and one item's blueprint takes gigabytes.
const MAX_LOG_N: u32 = 21;
const LOG_BLOWUP: u32 = 3;
const COSET: u64 = 7;
/// An item is at least a tile, so that no group lacks a column.
const LOG_TILE: u32 = 12;
/// What an RTX card has for a block.
const COMPACT_BYTES: u64 = 99 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Work {
    Forward,
    /// On a coset.
    Inverse,
    Extension,
}

const WORKS: [(Work, &str); 3] = [(Work::Forward, "ntt"), (Work::Inverse, "intt"), (Work::Extension, "lde")];

#[derive(Clone, Copy, Debug)]
pub struct Transform {
    work: Work,
    log_n: u32,
    /// Whether it is the sm_80 build, in 99 KB.
    is_compact: bool,
    mode: Mode,
}

impl Transform {
    fn of_size(log_n: u32) -> impl Iterator<Item = Self> + Clone {
        let builds = WORKS.into_iter().flat_map(|(work, _)| [false, true].map(|is_compact| (work, is_compact)));
        let all =
            builds.flat_map(move |(work, is_compact)| Mode::ALL.map(|mode| Self { work, log_n, is_compact, mode }));
        all.filter(|own| own.mode == Mode::Full || own.work == Work::Forward)
    }

    /// Those that are listed. Between them they have every radix from 4 up, and every kind of step.
    pub fn listed() -> impl Iterator<Item = Self> {
        let names = "ntt-log2 intt-log9-compact lde-log7 ntt-log14 ntt-log14-compute-only ntt-log14-data-only";
        names.split(' ').filter_map(Self::named)
    }

    /// Any size will do.
    pub fn named(name: &str) -> Option<Self> {
        (0..=MAX_LOG_N).flat_map(Self::of_size).find(|own| own.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> String {
        let mode = if self.mode == Mode::Full { String::new() } else { format!("-{}", self.mode.name()) };
        let (work, build) = (WORKS[self.work as usize].1, if self.is_compact { "-compact" } else { "" });
        format!("{work}-log{}{build}{mode}", self.log_n)
    }

    pub fn compute_only(self) -> Option<Self> {
        (self.mode == Mode::Full && self.work == Work::Forward).then_some(Self { mode: Mode::ComputeOnly, ..self })
    }

    pub fn points(self) -> usize {
        1 << self.log_n.max(LOG_TILE)
    }

    fn job(self, words: usize) -> TransformSpec {
        let kind = match self.work {
            Work::Extension => Kind::Lde { log_blowup: LOG_BLOWUP, layout: Layout::ColumnMajor },
            work => Kind::Ntt { is_inverse: work == Work::Inverse, orders: [Order::Natural; 2] },
        };
        let coset = if self.work == Work::Forward { 1 } else { COSET };
        TransformSpec::new(self.log_n, words >> self.log_n, Root::Winterfell, coset, kind)
            .expect("these are within the limits")
    }

    fn limits(self, multiprocessors: u32) -> Limits {
        let h100 = Limits { multiprocessors, ..CARDS[0].limits };
        if self.is_compact { Limits { sm: 80, shared_bytes: COMPACT_BYTES, ..h100 } } else { h100 }
    }

    pub fn program(self, words: usize, multiprocessors: u32) -> Schedule {
        let tuning = Tuning { caching: Caching::Dram, ..Tuning::default() };
        Schedule::new(&self.job(words), &self.limits(multiprocessors), tuning).expect("every plan fits 99 KB")
    }

    pub fn module_name(self) -> &'static str {
        ntt::module_name(&self.limits(1))
    }

    /// Those of its first pass, for one item.
    pub fn needs(self) -> (u32, u32, u64) {
        let (geometry, _) = self.program(self.points(), 1).launches(1, self.mode).next().expect("it has a pass");
        (self.limits(1).sm, geometry.block[0], geometry.shared_bytes)
    }

    pub fn blueprint(self, input: &[u64]) -> Option<Blueprint> {
        (self.mode == Mode::Full).then(|| self.program(input.len(), 1).blueprint(input))
    }

    pub fn output(self, input: &[u64]) -> Vec<u64> {
        let (job, program) = (self.job(input.len()), self.program(input.len(), 1));
        let done = match self.mode {
            Mode::Full => input.len(),
            Mode::ComputeOnly => input.len().min((program.compute_only_columns() as usize) << self.log_n),
            Mode::DataOnly => {
                return (0..input.len() as u64).map(|word| input[program.moved_to(word) as usize]).collect();
            }
        };
        [&cpu::CpuTransform::new(job).applied(&input[..done]), &input[done..]].concat()
    }

    pub fn parts(self, limits: &Limits, input: &[u64]) -> Parts {
        let (job, program) = (self.job(input.len()), self.program(input.len(), limits.multiprocessors));
        let pass = |(geometry, parameters)| Pass {
            entry: ENTRY.to_owned(),
            geometry,
            values: vec![bytemuck::bytes_of(&parameters).to_vec()],
        };
        let passes: Vec<_> = program.launches(job.columns, self.mode).map(pass).collect();
        let is_in_place = self.work != Work::Extension;
        let arguments = vec![
            Given::buffer(if is_in_place { Role::InOut } else { Role::In }, input),
            Given::buffer(Role::Out, &vec![0; if is_in_place { 1 } else { input.len() << LOG_BLOWUP }]),
            Given::buffer(Role::Out, &vec![0; (program.scratch_bytes() as usize / 8).max(1)]),
            Given::buffer(Role::Const, &program.tables()),
            Given::value(&passes[0].values[0]),
        ];
        (passes, arguments)
    }
}
