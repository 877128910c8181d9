//! Tests of the public plans: their memory, their use from several threads, and their errors.

use super::*;
use crate::error::Result;

/// Winterfell's result for the `spec()` of an `Ntt` or an `Lde`.
fn by_winterfell(spec: Result<(TransformSpec, Tuning)>, input: &[u64]) -> Vec<u64> {
    oracles::expected(&spec.unwrap().0, Root::Winterfell, input)
}

#[test]
fn scratch_memory_and_tables_stay_small() {
    for (card, log_n) in CARDS.iter().flat_map(|card| (0..=MAX_LOG_N).map(move |log_n| (card, log_n))) {
        for columns in [1, 3, 1000] {
            let lde = |layout| Kind::plain_lde(7.min(32 - log_n), layout);
            let kinds = [FORWARD, ntt_case(0, 1, 3).0.kind, lde(Layout::RowMajor), lde(Layout::ColumnMajor)];
            for spec in kinds.map(|kind| new_spec(log_n, columns, Root::Winterfell, 7, kind)) {
                let schedule = new_schedule(&spec, &card.limits);
                let log_words = if spec.is_row_major() { (log_n + 2).clamp(25, 27) } else { 25 };
                let most = (8 * spec.words(spec.columns)[0]).min(8 << log_n.max(log_words));
                let parts = 1 + u64::from(schedule.route.legs.iter().any(|leg| leg.is_by_cosets));
                assert!(schedule.scratch_bytes() <= parts * most && (parts == 1 || log_n == 20), "{spec:?}");
                let tables = schedule.table_bytes();
                assert!(tables <= (16 << 20) + spec.words(1)[1], "{spec:?}: {tables}");
            }
        }
    }
}

#[test]
fn a_chunk_of_a_tall_row_major_matrix_covers_whole_sectors_up_to_a_gibibyte() {
    let chunk = |log_n, layout| {
        let spec = new_spec(log_n, 16, Root::Winterfell, 7, Kind::plain_lde(1, layout));
        new_schedule(&spec, &CARDS[0].limits).route.chunk
    };
    assert_eq!([22, 23, 24, 25, 26, 28].map(|log_n| chunk(log_n, Layout::RowMajor)), [8, 4, 4, 4, 2, 1]);
    assert_eq!([22, 23, 24, 25, 26, 28].map(|log_n| chunk(log_n, Layout::ColumnMajor)), [8, 4, 2, 1, 1, 1]);
}

#[test]
fn a_card_with_slow_memory_keeps_a_transform_in_l2() {
    let spec = new_spec(20, 256, Root::Winterfell, 1, FORWARD);
    let scratch = |limits| new_schedule(&spec, limits).scratch_bytes() >> 20;
    assert_eq!(CARDS.each_ref().map(|card| scratch(&card.limits)), [256, 256, 8, 256, 16]);

    // A row-major matrix is not split into chunks narrower than a sector, even if it then does not fit in L2.
    let chunk = |layout| {
        let spec = new_spec(16, 72, Root::Winterfell, 7, Kind::plain_lde(3, layout));
        new_schedule(&spec, &CARDS[2].limits).route.chunk
    };
    assert_eq!([Layout::ColumnMajor, Layout::RowMajor].map(chunk), [2, 72]);
}

/// The figures of the cards that the emulator has no profile for are from NVIDIA's data sheets.
#[test]
fn each_card_gets_launches_that_fill_it() {
    let card = |sm, multiprocessors, l2_mib: u64, dram_gb: f64| Limits {
        sm,
        multiprocessors,
        shared_bytes: 99 << 10,
        l2_bytes: l2_mib << 20,
        dram_bytes_per_second: 1e9 * dram_gb,
    };
    for (name, limits, is_in_l2) in [
        ("A100", CARDS[1].limits, false),
        ("RTX 3070", card(86, 46, 4, 448.0), false),
        ("RTX 3090", card(86, 82, 6, 936.0), false),
        ("RTX 4090", card(89, 128, 72, 1008.0), true),
        ("RTX 5090", CARDS[4].limits, true),
        ("L4", card(89, 58, 48, 300.0), true),
        ("B200", CARDS[3].limits, false),
    ] {
        let lde = |layout| (14, 72, Kind::plain_lde(2, layout));
        for (log_n, columns, kind) in
            [(14, 1024, FORWARD), (16, 64, FORWARD), (20, 32, FORWARD), lde(Layout::ColumnMajor), lde(Layout::RowMajor)]
        {
            let spec = new_spec(log_n, columns, Root::Winterfell, 1, kind);
            let schedule = new_schedule(&spec, &limits);
            assert_eq!(schedule.route.chunk < spec.columns, is_in_l2, "{name}: {spec:?}");
            let passes = schedule.launches(1, Mode::Full).count();
            let last_pass = schedule.launches(spec.columns, Mode::Full).nth(passes - 1).unwrap().geometry;
            assert!(
                last_pass.blocks() >= limits.multiprocessors.into() && last_pass.threads() >= 128,
                "{name}: {spec:?}"
            );
        }
    }
}

fn check_measured(device: &Device, log_n: u32) {
    let (ntt, lde) = (Ntt::new(log_n).batch(5), Lde::new(log_n - 2, 5, 2).layout(Layout::ColumnMajor));
    let (ntt, lde) = (ntt.caching(Caching::Measure), lde.caching(Caching::Measure));
    // Within the limit there is no room to time the candidates.
    let limit = [ntt.memory(device), lde.memory(device)].map(|memory| memory.unwrap().total()).into_iter().max();
    for device in [device.clone(), device.with_memory_limit(limit.unwrap())] {
        let (x, mut extended) = (input(5 << log_n), vec![0; 10 << (log_n - 2)]);
        let mut data = x.clone();
        ntt.plan(&device).unwrap().run(&mut data).unwrap();
        lde.plan(&device).unwrap().run(&x[..x.len() / 4], &mut extended).unwrap();
        assert!(data == by_winterfell(ntt.spec(), &x) && extended == by_winterfell(lde.spec(), &x[..x.len() / 4]));
    }
}

#[test]
fn a_measured_plan_is_right_where_there_is_nothing_to_measure() {
    check_measured(&Device::emulator(), 8);
    check_measured(&Device::cpu(), 8);
}

#[test]
#[ignore = "needs a GPU"]
fn a_measured_plan_is_right_on_a_gpu() {
    check_measured(&Device::cuda(0).unwrap(), 20);
}

#[test]
fn a_plan_allocates_what_memory_reports_and_no_more_on_later_runs() {
    let device = Device::emulator();
    let free = || device.kernels().unwrap().free_memory().unwrap();
    let (before, ntt, lde) = (free(), Ntt::new(14).batch(2), Lde::new(9, 3, 4));
    let wanted = [ntt.memory(&device).unwrap(), lde.memory(&device).unwrap()];
    let plans = (ntt.plan(&device).unwrap(), lde.plan(&device).unwrap());
    assert_eq!(before - free(), wanted.iter().map(|memory| memory.tables + memory.scratch).sum::<u64>());
    // More transforms than it was sized for, and fewer.
    for count in [5, 1, 0] {
        let (mut data, mut extended) = (input(count << 14), vec![0; 12 << 9]);
        let expected = by_winterfell(ntt.spec(), &data);
        plans.0.run(&mut data).and(plans.1.run(&input(3 << 9), &mut extended)).unwrap();
        assert!(data == expected && extended == by_winterfell(lde.spec(), &input(3 << 9)));
        assert_eq!(before - free(), wanted.iter().map(Memory::total).sum::<u64>());
    }
    drop(plans);
    device.release_memory();
    assert_eq!(free(), before);
}

/// Each lane takes several batches of columns, and the last batch is short.
#[test]
fn a_long_slice_goes_through_the_device_in_batches() {
    let (device, lde) = (Device::emulator(), Lde::new(3, 1000, 2).layout(Layout::ColumnMajor));
    let engine = lde.spec().and_then(|(spec, tuning)| Engine::new(spec, &device, tuning)).unwrap();
    let (x, mut extended) = (input(8 * 1000), vec![0; 16 * 1000]);
    let work = |queue: &_, input: Slice, output: crate::SliceMut| engine.enqueue(queue, (input, output), Mode::Full);
    crate::device::Lanes::new(1000, [8, 16], 24 * 90).run(&device, (&x, &mut extended), work).unwrap();
    assert!(extended == by_winterfell(lde.spec(), &x));
}

fn check_threads(device: &Device) {
    let ntts = [Ntt::new(14).batch(3), Ntt::new(9).batch(96).coset(7).inverse()];
    let x = input(3 << 14);
    let expected = ntts.map(|ntt| by_winterfell(ntt.spec(), &x));
    let is_right = |plan: &NttPlan, which: usize| {
        let mut buffer = device.upload(&x).unwrap();
        plan.run_on(&mut buffer).unwrap();
        assert!(buffer.to_vec().unwrap() == expected[which]);
    };
    for dropped_first in [0, 1] {
        let mut plans = Vec::from(ntts.map(|ntt| ntt.plan(device).unwrap()));
        std::thread::scope(|scope| {
            for which in [0, 1, 0, 1] {
                let (plan, is_right) = (&plans[which], &is_right);
                scope.spawn(move || (0..4).for_each(|_| is_right(plan, which)));
            }
        });
        (0..16).into_par_iter().with_max_len(1).for_each(|_| is_right(&plans[0], 0));
        let dropped = plans.remove(dropped_first);
        std::thread::spawn(move || drop(dropped)).join().unwrap();
        is_right(&plans[0], 1 - dropped_first);
    }
}

#[test]
fn plans_are_independent_and_shared_between_threads() {
    check_threads(&Device::emulator());
    check_threads(&Device::cpu());
}

#[test]
#[ignore = "needs a GPU"]
fn plans_are_independent_and_shared_between_threads_on_a_gpu() {
    check_threads(&Device::cuda(0).unwrap());
}

#[test]
fn a_plan_is_right_again_after_a_fault() {
    // Only a block that takes many items from the work counter reaches this step limit.
    let limits = Limits { multiprocessors: 1, ..CARDS[0].limits };
    let emulator = Emulator::new(&crate::emu::Card { limits, ..CARDS[0] }, u64::MAX).with_step_limit(200_000);
    let (ntt, device) = (Ntt::new(10), Device::running(Box::new(emulator), Modules::default()));
    let (plan, x) = (ntt.plan(&device).unwrap(), input(24 << 10));
    let fault = plan.run_on(&mut device.zeros(1000 << 10).unwrap()).unwrap_err();
    assert_eq!(fault.kind(), crate::ErrorKind::DeviceFault, "{fault}");
    let mut data = device.upload(&x).unwrap();
    plan.run_on(&mut data).unwrap();
    assert!(data.to_vec().unwrap() == by_winterfell(ntt.spec(), &x));
}

#[test]
fn what_does_not_fit_is_refused_with_the_numbers() {
    let (cpu, emulator) = (Device::cpu(), Device::emulator());
    let says = |outcome: Result<()>, cause: &str| {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    };
    for (ntt, cause) in [
        (Ntt::new(29), "at most 2^28 points, not 2^29"),
        (Ntt::new(u32::MAX), "not 2^4294967295"),
        (Ntt::new(4).batch(0), "columns of this size, not 0"),
        (Ntt::new(4).batch(usize::MAX), "from 1 to 2^56 columns"),
        (Ntt::new(4).coset(field::P), "must not be zero"),
        (Ntt::new(4).root(Root::Own(64)), "the order 2^4, and 0x40 has the order 2^5"),
        (Ntt::new(4).root(Root::Own(7)), "is no root of unity"),
    ] {
        says(ntt.memory(&emulator).map(drop), cause);
        says(ntt.plan(&cpu).map(drop), cause);
    }
    says(Lde::new(4, 1, 3).plan(&cpu).map(drop), "from 2 to 128, not 3");
    says(Lde::new(26, 1, 128).plan(&cpu).map(drop), "the result has 2^33");
    says(emulator.zeros(1 << 34).map(drop), "needs 128.00 GiB, and the emulated H100 has 80.00 GiB free");

    let (plan, mut data) = (Ntt::new(3).plan(&emulator).unwrap(), [1; 12]);
    says(plan.run(&mut data).map(drop), "12 elements are not whole transforms of 2^3");
    assert_eq!(data, [1; 12]);
    for other in [&cpu, &Device::emulator()] {
        says(plan.run_on(&mut other.zeros(8).unwrap()).map(drop), "another `Device`");
    }
    let plan = Ntt::new(2).batch(2).layout(Layout::RowMajor).plan(&cpu).unwrap();
    says(plan.run(&mut data).map(drop), "12 elements are not 2^2 rows of 2");
    let plan = Lde::new(2, 3, 2).plan(&cpu).unwrap();
    says(plan.run(&data, &mut [0; 12]).map(drop), "12 elements to 24, and was given 12 and 12");
    says(emulator.zeros(8).unwrap().read(usize::MAX, &mut data).map(drop), "do not fit a buffer of 8");
    assert!(emulator.zeros(20_001).unwrap().to_vec().unwrap() == [0; 20_001]);
}
