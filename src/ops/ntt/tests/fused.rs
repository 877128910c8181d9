//! Tests of the fused kernel and its pipeline.

use super::kernel::findings_of;
use super::*;
use crate::device::Backend;
use crate::emu::Options;
use crate::ptx::Source;

type Case = (TransformSpec, Root);

fn schedule(spec: &TransformSpec, limits: &Limits) -> Schedule {
    Schedule::new(spec, limits, KernelChoice::Fused.into()).unwrap()
}

fn lde_case(log_n: u32, columns: usize, log_blowup: u32, layout: Layout, order: Order) -> Case {
    let root = Root::NAMED[(log_n + log_blowup) as usize % 2];
    (new_spec(log_n, columns, root, 7, Kind::Lde { log_blowup, layout, order }), root)
}

fn row_major_case(log_n: u32, columns: usize, is_inverse: bool, order: Order) -> Case {
    let kind = Kind::Ntt { is_inverse, orders: [Order::Natural, order], layout: Layout::RowMajor };
    let root = Root::NAMED[log_n as usize % 2];
    (new_spec(log_n, columns, root, 3, kind), root)
}

/// Both directions with and without a coset up to 2^15 points, and one of the four at each larger size.
fn column_major_cases(largest: u32) -> Vec<Case> {
    let cases = (12..=largest).flat_map(|log_n| [0, 1, 8, 9].into_iter().zip(0..).map(move |case| (log_n, case)));
    let wanted = cases.filter(|(log_n, (_, turn))| *log_n <= 15 || log_n % 4 == *turn);
    wanted.map(|(log_n, (case, _))| ntt_case(log_n, if log_n < 17 { 3 } else { 1 }, case)).collect()
}

impl Harness {
    /// Checks cases that the fused kernel must be able to do.
    fn check_fused(&self, cases: &[Case]) {
        for (spec, _) in cases {
            assert!(schedule(spec, &self.limits).route.is_fused(), "{spec:?}");
        }
        self.check(cases, KernelChoice::Fused.into());
    }

    fn check_fused_matrices(&self) {
        let mut cases = vec![lde_case(12, 3, 1, Layout::ColumnMajor, Order::Natural)];
        for (log_n, columns) in [(13, 72), (14, 12), (15, 32), (16, 2), (17, 8), (19, 8)] {
            let order = ORDERS[usize::from(columns >= 32)];
            cases.push(row_major_case(log_n, columns, log_n % 3 == 0, order));
        }
        for (log_n, columns, log_blowup) in [(13, 4, 3), (14, 20, 1), (15, 16, 2), (17, 4, 1)] {
            cases.push(lde_case(log_n, columns.min(3), log_blowup, Layout::ColumnMajor, Order::Natural));
            cases.push(lde_case(log_n, columns, log_blowup, Layout::RowMajor, Order::Natural));
        }
        cases.push(lde_case(14, 72, 1, Layout::RowMajor, Order::BitReversed));
        cases.push(lde_case(16, 16, 1, Layout::RowMajor, Order::BitReversed));
        self.check_fused(&cases);
        let by_cosets = lde_case(20, 4, 1, Layout::RowMajor, Order::Natural);
        assert!(schedule(&by_cosets.0, &self.limits).route.legs[1].is_by_cosets);
        self.check_fused(&[by_cosets]);
    }
}

#[test]
fn every_size_of_ntt_matches_the_oracles() {
    EMULATOR.check_fused(&column_major_cases(21));
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_matrices_and_ldes_match_the_oracles() {
    EMULATOR.check_fused_matrices();
}

#[test]
#[ignore = "needs a GPU of compute capability 9.0 or 10.0"]
fn the_fused_kernel_matches_the_oracles_on_a_gpu() {
    let gpu = Harness::gpu();
    gpu.check_fused(&column_major_cases(24));
    gpu.check_fused_matrices();
    // These are long enough for full pipelines and several chunks. The threads' launches share the card.
    let mut cases = Vec::from_iter((12..=22).map(|log_n| ntt_case(log_n, 9 << 22 >> log_n, log_n as usize % 2 * 9)));
    for (log_n, columns) in [(16, 72), (19, 72), (20, 40), (21, 20)] {
        cases.extend(ORDERS.map(|order| lde_case(log_n, columns, 1, Layout::RowMajor, order)));
        cases.extend(ORDERS.map(|order| row_major_case(log_n, columns, false, order)));
    }
    gpu.check(&cases, KernelChoice::Fused.into());
}

/// A block may get a ticket with only an item of the first pass, and next a ticket with only one of the second. It must
/// report the former before it waits for the latter.
#[test]
fn a_pipeline_ends_whatever_the_numbers_of_blocks_and_items() {
    for (multiprocessors, columns) in [(1, 1), (1, 6), (2, 2), (2, 3), (3, 5), (4, 3), (5, 9)] {
        let harness = Harness { limits: Limits { multiprocessors, ..EMULATOR.limits }, ..EMULATOR.clone() };
        let case = ntt_case(14, columns, 0);
        let launches = Vec::from_iter(schedule(&case.0, &harness.limits).launches(columns as u64, Mode::Full));
        assert!(launches.len() == 1 && launches[0].geometry.cooperative);
        harness.check_fused(&[case]);
    }
}

/// The coset shift itself is one of the factors between the last two digits.
#[test]
fn a_coset_with_no_gaussian_form_goes_to_the_general_kernel() {
    let spec = new_spec(12, 3, Root::Winterfell, 0x7FFF_7FFF_8000_0001, FORWARD);
    assert!(schedule(&spec, &EMULATOR.limits).tables().is_none());
    EMULATOR.check_one(&(spec, Root::Winterfell), KernelChoice::Fused.into());
}

#[test]
fn an_h100_plans_the_common_large_transforms_for_the_fused_kernel() {
    let planned = |(spec, _): Case| new_schedule(&spec, &CARDS[0].limits);
    for (log_n, case) in (12..=24).flat_map(|log_n| [0, 1, 8, 9].map(|case| (log_n, case))) {
        let schedule = planned(ntt_case(log_n, 1 << (28 - log_n), case));
        assert!(schedule.route.is_fused() && schedule.is_pipelined() == (log_n > 12), "2^{log_n}, case {case}");
        assert!(schedule.tables().is_some() && schedule.table_bytes() < 6 << 20, "2^{log_n}, case {case}");
    }
    for (log_n, columns, log_blowup) in [(16, 1024, 3), (20, 64, 3), (20, 72, 3), (20, 256, 1), (24, 4, 3)] {
        for order in ORDERS {
            let schedule = planned(lde_case(log_n, columns, log_blowup, Layout::RowMajor, order));
            assert!(schedule.route.is_fused() && schedule.tables().is_some(), "2^{log_n} x {columns}, {order:?}");
        }
    }
}

/// The first finding for each of these transforms. Together they have every step and radix, and pipelines.
fn findings(module: &Source) -> impl Iterator<Item = String> {
    let device = Emulator::new(&CARDS[0], u64::MAX).with_options(Options::CHECKED).with_step_limit(1 << 24);
    let kernel = device.load(module, "ntt_fused").unwrap();
    let cases = [
        ntt_case(12, 5, 8),
        ntt_case(13, 5, 9),
        ntt_case(17, 1, 0),
        lde_case(13, 1, 1, Layout::ColumnMajor, Order::Natural),
    ];
    cases.into_iter().filter_map(move |(spec, _)| {
        // With the LDE's many blocks, some start with the second pass.
        let limits = if spec.log_blowup() == 0 { &EMULATOR.limits } else { &CARDS[0].limits };
        let schedule = schedule(&spec, limits);
        findings_of(&device, &kernel, &spec, &schedule, spec.columns).first().map(ToString::to_string)
    })
}

#[test]
fn the_sanitizer_finds_nothing_until_the_synchronisation_is_weakened() {
    let module = Modules::default().get("ntt-fused").unwrap();
    assert_eq!(findings(&module).next(), None);
    let text = module.text;
    for (from, to) in [
        ("red.release.gpu", "red.relaxed.gpu"),
        ("ld.acquire.gpu", "ld.relaxed.gpu"),
        ("fence.proxy.async.global;", ""),
        ("fence.proxy.async.shared::cta;", ""),
        ("bar.sync 1, 128;", ""),
    ] {
        assert!(text.contains(from), "{from}");
        assert!(findings(&Source::new("edited.ptx", text.replace(from, to))).next().is_some(), "{from}");
    }
}

/// At 2^13 points only the fused kernel needs scratch memory.
#[test]
fn a_plan_that_has_no_room_for_the_fused_kernel_uses_the_general_one() {
    let (ntt, device) = (Ntt::new(13).batch(256), Device::emulator());
    let roomy = ntt.memory(&device).unwrap();
    let tight = device.with_memory_limit(roomy.total() - 1);
    assert_eq!([roomy.scratch, ntt.memory(&tight).unwrap().scratch], [16 << 20, 0]);
    let (x, plan) = (input(1 << 13), ntt.plan(&tight).unwrap());
    let mut data = x.clone();
    plan.run(&mut data).unwrap();
    assert!(data == oracles::expected(&ntt.spec().unwrap().0, Root::Winterfell, &x));
}
