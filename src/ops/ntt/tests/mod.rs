//! Checks the results of NTTs and LDEs on the CPU, the emulator and a GPU, against the oracles winter-math and p3-dft.

mod fused;
mod kernel;
mod oracles;
mod plans;

use super::passes::{ENTRY, pass_launch};
use super::*;
use crate::Device;
use crate::device::{Emulator, Limits, Modules, Slice};
use crate::emu::CARDS;
use crate::field::{self, EDGES};
use crate::ops::Mode;
use crate::ops::ntt::reference::direct;
use rayon::prelude::*;
use std::sync::LazyLock;

const ORDERS: [Order; 2] = [Order::Natural, Order::BitReversed];
const FORWARD: Kind = Kind::plain_ntt(false);

/// A device, and the limits of the card to plan for, which need not be the device's.
#[derive(Clone)]
struct Harness {
    device: Device,
    limits: Limits,
}

/// With one multiprocessor, even a small batch gives each block several items, and so uses the work counter.
static EMULATOR: LazyLock<Harness> = LazyLock::new(|| Harness {
    device: Device::running(Box::new(Emulator::new(&CARDS[0], u64::MAX)), Modules::default()),
    limits: Limits { multiprocessors: 1, ..CARDS[0].limits },
});

fn new_spec(log_n: u32, columns: usize, root: Root, coset: u64, kind: Kind) -> TransformSpec {
    TransformSpec::new(log_n, columns, root, coset, kind).unwrap()
}

fn new_schedule(spec: &TransformSpec, limits: &Limits) -> Schedule {
    Schedule::new(spec, limits, Tuning::default()).unwrap()
}

fn general_schedule(spec: &TransformSpec, limits: &Limits) -> Schedule {
    Schedule::new(spec, limits, KernelChoice::General.into()).unwrap()
}

/// Random words and edge values.
fn input(words: u64) -> Vec<u64> {
    crate::ops::hash::tests::words(words as usize)
}

/// The four bits of `case` select the direction, the two orders, and whether there is a coset. The root alternates
/// between the two oracles' conventions.
fn ntt_case(log_n: u32, columns: usize, case: usize) -> (TransformSpec, Root) {
    let orders = [ORDERS[case >> 1 & 1], ORDERS[case >> 2 & 1]];
    let kind = Kind::Ntt { is_inverse: case & 1 == 1, orders, layout: Layout::ColumnMajor };
    let root = Root::NAMED[(case.count_ones() + log_n) as usize % 2];
    (new_spec(log_n, columns, root, [1, 0xDEAD_BEEF_0BAD_F00D][case >> 3], kind), root)
}

/// Each of `cases` at each size. Small transforms come in batches of many tiles, the last of which is partly empty.
fn ntt_cases(sizes: impl Iterator<Item = u32>, cases: &[usize]) -> Vec<(TransformSpec, Root)> {
    let columns = |log_n: u32, case: usize| if log_n > 14 { 1 } else { 1 + case % 3 + (case << 11 >> log_n) };
    sizes.flat_map(|log_n| cases.iter().map(move |&case| ntt_case(log_n, columns(log_n, case), case))).collect()
}

/// An NTT of each column of a row-major matrix of each size and width, with varying direction, orders and coset.
fn row_major_cases(sizes: impl Iterator<Item = u32>, widths: &[usize]) -> Vec<(TransformSpec, Root)> {
    let shapes = sizes.flat_map(|log_n| widths.iter().map(move |&columns| (log_n, columns)));
    let case = |((log_n, columns), turn): ((u32, usize), usize)| {
        let (spec, root) = ntt_case(log_n, columns, turn * 7 % 16);
        let Kind::Ntt { is_inverse, orders, .. } = spec.kind else { unreachable!() };
        (TransformSpec { kind: Kind::Ntt { is_inverse, orders, layout: Layout::RowMajor }, ..spec }, root)
    };
    shapes.zip(0..).map(case).collect()
}

/// An LDE of each size and width in both layouts, with varying blowup, order, root and coset. A result has at most
/// 2^`log_most` rows.
fn lde_cases(sizes: impl Iterator<Item = u32>, widths: &[usize], log_most: u32) -> Vec<(TransformSpec, Root)> {
    let shapes = sizes.flat_map(|log_n| widths.iter().map(move |&columns| (log_n, columns)));
    let cases = shapes.flat_map(|shape| [Layout::RowMajor, Layout::ColumnMajor].map(|layout| (shape, layout)));
    let case = |(((log_n, columns), layout), turn): (((u32, usize), Layout), u32)| {
        let (log_blowup, root) = ((1 + turn % 7).min(log_most - log_n), Root::NAMED[turn as usize % 3 % 2]);
        let (coset, order) = ([7, 1, field::P - 2, 7, 7][turn as usize % 5], ORDERS[turn.count_ones() as usize % 2]);
        (new_spec(log_n, columns, root, coset, Kind::Lde { log_blowup, layout, order }), root)
    };
    cases.zip(0..).map(case).collect()
}

impl Harness {
    fn gpu() -> Self {
        let device = Device::cuda(0).unwrap();
        Self { limits: *device.kernels().unwrap().limits(), device }
    }

    /// This device with the sm_80 build, planned for a card with 99 KB of shared memory and slow DRAM.
    fn compact(&self) -> Self {
        let multiprocessors = self.limits.multiprocessors;
        Self { limits: Limits { multiprocessors, dram_bytes_per_second: 0.0, ..CARDS[2].limits }, ..self.clone() }
    }

    fn run(&self, spec: &TransformSpec, tuning: Tuning, input: &[u64], mode: Mode) -> Vec<u64> {
        let Self { device, limits } = self;
        let engine = Engine::new(*spec, device, Tuning { limits: Some(*limits), ..tuning }).unwrap();
        let (mut data, queue) = (device.upload(input).unwrap(), device.queue().unwrap());
        if spec.log_blowup() == 0 {
            engine.enqueue(&queue, (Slice::EMPTY, (&mut data).into()), mode).unwrap();
            return data.to_vec().unwrap();
        }
        let mut output = device.upload(&vec![u64::MAX; input.len() << spec.log_blowup()]).unwrap();
        engine.enqueue(&queue, ((&data).into(), (&mut output).into()), mode).unwrap();
        output.to_vec().unwrap()
    }

    /// Checks both this device and the CPU back end against the oracles.
    fn check_one(&self, (spec, root): &(TransformSpec, Root), tuning: Tuning) {
        let input = input(spec.words(spec.columns)[0]);
        let expected = oracles::expected(spec, *root, &input);
        assert!(self.run(spec, tuning, &input, Mode::Full) == expected, "{spec:?} {tuning:?}");
        assert!(cpu::CpuTransform::new(*spec).transformed(&input) == expected, "on the CPU: {spec:?}");
    }

    fn check(&self, cases: &[(TransformSpec, Root)], tuning: Tuning) {
        cases.par_iter().with_max_len(1).for_each(|case| self.check_one(case, tuning));
    }

    /// Checks the general kernel: all 16 cases up to 2^`every_case` points. From there to 2^`largest`, each size gets two cases that differ
    /// in every option.
    fn check_ntts(&self, every_case: u32, largest: u32) {
        self.check(&ntt_cases(0..=every_case, &Vec::from_iter(0..16)), KernelChoice::General.into());
        let few = |log_n: u32| ntt_cases(log_n..log_n + 1, &[log_n as usize * 7 % 16, 15 - log_n as usize * 7 % 16]);
        self.check(&Vec::from_iter((every_case + 1..=largest).flat_map(few)), KernelChoice::General.into());
    }

    /// Checks schedules of three and four passes, of equal and unequal widths, at small sizes.
    fn check_narrow_passes(&self) {
        for (widest, sizes) in [(4, 9..=14), (6, 13..=18)] {
            let tuning = Tuning { widest_pass: Some(widest), ..Tuning::default() };
            self.check(&ntt_cases(sizes.clone(), &Vec::from_iter(0..16)), tuning);
            self.check(&row_major_cases(sizes.clone().take(3), &[2, 3, 5]), tuning);
            self.check(&lde_cases(sizes.step_by(3), &[3], 17), tuning);
        }
    }

    /// Checks batches that a small L2 splits into chunks of a few columns, with a short last chunk.
    fn check_chunks(&self) {
        let harness = Self { limits: Limits { l2_bytes: 6 << 20, ..self.limits }, ..self.clone() };
        let ntts = (0..8).map(|case| ntt_case(15, 11, case));
        let cases =
            Vec::from_iter(ntts.chain(lde_cases(14..15, &[6, 11], 15)).chain(row_major_cases(15..16, &[11, 11, 9])));
        let general = |caching| Tuning { caching, ..KernelChoice::General.into() };
        for (spec, _) in &cases {
            let schedule = |caching| Schedule::new(spec, &harness.limits, general(caching)).unwrap();
            let launches = |caching| schedule(caching).launches(spec.columns, Mode::Full).count();
            assert!(launches(Caching::L2) > launches(Caching::Dram), "{spec:?}");
        }
        harness.check(&cases, general(Caching::L2));
    }
}

#[test]
fn every_size_order_coset_and_direction_matches_the_oracles() {
    EMULATOR.check_ntts(18, 22);
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_every_number_of_passes_matches_the_oracles() {
    EMULATOR.check_narrow_passes();
}

#[test]
fn the_columns_of_a_row_major_matrix_match_the_oracles() {
    EMULATOR.check(&row_major_cases(0..=10, &[1, 2, 3, 5, 8, 14, 72]), Tuning::default());
    EMULATOR.check(&row_major_cases(11..=16, &[2, 3, 4]), KernelChoice::General.into());
}

#[test]
fn ldes_match_the_oracles() {
    EMULATOR.check(&lde_cases(0..=10, &[1, 2, 3, 5, 8, 14, 23], 13), Tuning::default());
    EMULATOR.check(&lde_cases(11..=16, &[1, 3, 4], 17), KernelChoice::General.into());
    // The blowup exceeds the length.
    for (log_n, log_blowup) in [(0, 7), (1, 3), (1, 7)] {
        let spec = new_spec(log_n, 72, Root::Winterfell, 7, Kind::plain_lde(log_blowup, Layout::RowMajor));
        EMULATOR.check_one(&(spec, Root::Winterfell), Tuning::default());
    }
}

#[test]
fn chunks_and_the_schedules_of_a_smaller_card_match_the_oracles() {
    EMULATOR.check_chunks();
    let compact = EMULATOR.compact();
    compact.check(&ntt_cases(0..=17, &[0, 11, 12]), Tuning::default());
    compact.check(&lde_cases((2..=14).step_by(4), &[5], 16), Tuning::default());
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_matches_the_oracles() {
    let gpu = Harness::gpu();
    gpu.check_ntts(21, 24);
    gpu.check_narrow_passes();
    gpu.check_chunks();
    gpu.check(&lde_cases(0..=16, &[1, 2, 3, 9, 72], 17), Tuning::default());
    gpu.check(&lde_cases(17..=22, &[3], 23), Tuning::default());
    gpu.check(&row_major_cases(0..=16, &[1, 2, 3, 9, 72]), Tuning::default());
    gpu.check(&row_major_cases(17..=22, &[2, 3, 5]), Tuning::default());
    gpu.compact().check_ntts(17, 22);
}

#[test]
#[ignore = "needs a GPU with 16 GB, 40 GB on the host, and two minutes"]
fn a_gpu_matches_the_oracles_at_the_largest_sizes() {
    let gpu = &Harness::gpu();
    std::thread::scope(|scope| {
        for (log_n, case) in [(25, 12), (25, 9), (26, 7), (27, 10), (28, 0), (28, 11)] {
            scope.spawn(move || gpu.check_one(&ntt_case(log_n, 1, case), Tuning::default()));
        }
    });
}

/// A round trip, or an even number of transforms, would pass with the wrong root or direction.
#[test]
fn an_impulse_gives_the_powers_of_each_root() {
    let custom = field::pow(Root::Plonky3.of_order(10).unwrap(), 77);
    let roots = [0x3B0D_463D_6552_A871, 0x9D8F_2AD7_8BFE_D972, 0x870C_4F2B_1519_AAD6, custom];
    for (root, value) in Root::NAMED.into_iter().chain([Root::Own(custom)]).zip(roots) {
        let spec = new_spec(10, 1, root, 1, FORWARD);
        let impulse = Vec::from_iter((0..1024).map(|j| u64::from(j == 1)));
        let powers = Vec::from_iter(field::powers(value).take(1024));
        assert!(EMULATOR.run(&spec, Tuning::default(), &impulse, Mode::Full) == powers, "{root:?}");
        assert!(cpu::CpuTransform::new(spec).transformed(&impulse) == powers, "{root:?}");
    }
}

/// Each odd power of 64 permutes the registers in its own way.
#[test]
fn any_root_gives_the_definition() {
    for (power, log_n) in (1..32).step_by(2).flat_map(|power| [5, 9].map(|log_n| (power, log_n))) {
        let (root, x) = (field::pow(Root::Tester.of_order(log_n).unwrap(), power), input(1 << log_n));
        let spec = new_spec(log_n, 1, Root::Own(root), 1, FORWARD);
        assert!(EMULATOR.run(&spec, Tuning::default(), &x, Mode::Full) == direct(&x, root), "{spec:?}");
    }
}

#[test]
fn whole_vectors_of_edge_values_come_out_canonical() {
    let pairs = EDGES.iter().flat_map(|&first| EDGES.map(|second| [first, second]));
    for (log_n, case) in [(0, 0), (1, 0), (1, 9), (4, 8), (5, 0), (10, 0), (10, 9)] {
        let (spec, root) = ntt_case(log_n, 512, case);
        let input: Vec<_> = pairs.clone().flat_map(|pair| pair.repeat(1 << log_n.saturating_sub(1))).collect();
        assert!(EMULATOR.run(&spec, Tuning::default(), &input, Mode::Full) == oracles::expected(&spec, root, &input));
    }
}

#[test]
fn the_check_at_a_point_tells_a_right_result_from_a_wrong_one() {
    let ntts = ntt_cases([1, 15].into_iter(), &Vec::from_iter(0..16));
    for (spec, root) in ntts.into_iter().chain(lde_cases([0, 12].into_iter(), &[1], 15)) {
        let input = input(1 << spec.log_n);
        let mut output = oracles::expected(&spec, root, &input);
        assert!(spec.holds_at_a_point(&input, &output), "{spec:?}");
        output[1] ^= 1;
        assert!(!spec.holds_at_a_point(&input, &output), "{spec:?}");
    }
}
