use super::*;
use crate::device::Geometry;
use crate::emu::CARDS;
use crate::lab::catalog::{self, Argument, HostBuffer, Role, Signature};
use crate::ptx::Source;

fn emulator() -> Emulator {
    Emulator::new(&CARDS[0], u64::MAX)
}

/// Profiles the PTX in `body`. It can use `lane` (the thread index), `data` (a global buffer), `cells` (shared memory),
/// and `a` to `d`, which hold values that cannot be folded.
fn of_body(body: &str, geometry: Geometry) -> Profile {
    let text = format!(
        ".version 8.4 .target sm_80 .entry k(.param .u64 buffer) {{ .shared .align 128 .b8 cells[16384]; \
         .reg .u32 lane, a, b, c, d, at; .reg .u64 data; .reg .pred p; mov.u32 lane, %tid.x; \
         ld.param.u64 data, [buffer]; ld.param.v2.u32 {{a, b}}, [buffer]; ld.param.v2.u32 {{c, d}}, \
         [buffer];\n{body} }}"
    );
    let signature = Signature::of(&Modules::default(), &Source::new("k.ptx", text), None).unwrap();
    let job = signature.job(geometry, vec![Argument::Buffer(HostBuffer::new(Role::InOut, &[0; 4096]))]);
    profile(emulator(), &Modules::default(), &job, 1, 32).unwrap()
}

fn of_built_in(name: &str) -> Profile {
    let kernel = catalog::find(name).unwrap();
    let job = kernel.job(Modules::default().get(name).unwrap(), &CARDS[0].limits, &kernel.input(3072, 1));
    profile(emulator(), &Modules::default(), &job, 1, job.elements()).unwrap()
}

#[test]
fn wavefronts_conflicts_and_sectors_are_those_of_nsight_compute() {
    let rows: Vec<Vec<_>> = include_str!("nsight.txt").lines().skip(2).map(|line| line.split(' ').collect()).collect();
    assert!(rows.len() > 100);
    for row in rows {
        let [access, space, bytes, divisor, stride, modulus, mask, expected @ ..] = &row[..] else { panic!() };
        let (shape, values) = match *bytes {
            "4" => ("", "a"),
            "8" => (".v2", "{a, b}"),
            _ => (".v4", "{a, b, c, d}"),
        };
        let place = if *space == "shared" { "[at]" } else { "[data]" };
        let operands = if *access == "ld" { format!("{values}, {place}") } else { format!("{place}, {values}") };
        let body = format!(
            "div.u32 at, lane, {divisor}; mul.lo.u32 at, at, {stride}; rem.u32 at, at, {modulus}; \
             mul.lo.u32 at, at, {bytes}; mad.wide.u32 data, at, 1, data; \
             bfe.u32 a, {mask}, lane, 1; setp.eq.u32 p, a, 1; @p {access}.{space}{shape}.u32 {operands};"
        );
        let Tally { wavefronts, conflicts, sectors, .. } = of_body(&body, Geometry::linear(1, 32, 16384)).total;
        let counted = [wavefronts, conflicts, sectors[0] + sectors[1]];
        assert_eq!(counted.map(|count| count.to_string()), expected, "{row:?}");
    }
}

#[test]
fn whole_kernels_count_as_under_nsight_compute_and_are_bound_as_on_an_h100() {
    // The figures are from an H100 or an H200, which have the same chip: Nsight Compute's counts for 3072 transforms, and
    // whether `tester --analyze` on an H100 found the kernel compute-bound with its data in L2 and in DRAM.
    let rates = Rates::of(&CARDS[0]);
    for (name, instructions, compute_bound) in
        [("ntt1024-tuned", 8_051_200.0, [true, false]), ("ntt1024-classic", 10_687_488.0, [true, true])]
    {
        let profile = of_built_in(name);
        assert!((profile.machine.instructions() / instructions - 1.0).abs() < 0.05, "{name}: {:?}", profile.machine);
        let scales = [1.0, 262_144.0 / 3072.0];
        assert_eq!(scales.map(|scale| profile.predict(&rates, scale).is_compute_bound()), compute_bound);
        let by_parts =
            [&profile.by_class, &profile.by_primitive].map(|shares| shares.iter().map(|share| share.ptx).sum::<f64>());
        assert!(by_parts.iter().all(|sum| (sum - profile.all.ptx).abs() < 1e-6));
    }
    for (name, counts) in [
        ("ntt1024-tuned", (1_380_352, 0, [851_968, 786_432])),
        ("ntt1024-tuned-compact", (1_576_960, 0, [851_968, 786_432])),
        ("ntt1024-classic", (393_216, 0, [811_008, 786_432])),
    ] {
        let Tally { wavefronts, conflicts, sectors, .. } = of_built_in(name).total;
        assert_eq!((wavefronts, conflicts, sectors), counts, "{name}");
    }
}

#[test]
fn what_one_machine_instruction_can_do_counts_as_one() {
    let baseline = of_body("st.shared.u32 [cells], a;", Geometry::linear(1, 32, 0)).all.machine;
    for (body, instructions) in [
        ("add.s32 a, a, b; sub.s32 a, a, c;", 1.0),
        ("add.s32 a, a, b; sub.s32 a, a, c; add.s32 a, a, d;", 2.0),
        ("shl.b32 a, a, 3; add.s32 a, a, b;", 1.0),
        ("and.b32 a, a, b; xor.b32 a, a, c;", 1.0),
        ("mul.lo.u32 c, a, b; mul.lo.u32 d, a, b; xor.b32 c, c, lane; and.b32 a, c, d;", 2.0),
        ("mov.u32 c, 5; mul.lo.u32 c, c, 7; xor.b32 a, a, c;", 1.0),
    ] {
        let profile = of_body(&format!("{body} st.shared.u32 [cells], a;"), Geometry::linear(1, 32, 0));
        assert_eq!(profile.all.machine - baseline, instructions, "{body}");
    }
}

#[test]
fn each_resource_can_be_the_limit() {
    let looped = |step: &str| {
        format!(
            "mov.u32 at, 0; AGAIN: {} add.u32 at, at, 1; setp.lt.u32 p, at, 20; @p bra AGAIN; \
             st.shared.v4.u32 [cells], {{a, b, c, d}};",
            step.repeat(20)
        )
    };
    for (step, threads, limit) in [
        ("prmt.b32 a, a, b, 1; prmt.b32 b, b, a, 2; prmt.b32 c, c, d, 3; prmt.b32 d, d, c, 4;", 1024, "the logic pipe"),
        ("mad.lo.u32 a, a, b, 1; mad.lo.u32 c, c, d, 3;", 1024, "the multiplier"),
        ("mad.lo.u32 a, a, b, 1; prmt.b32 c, c, d, 3;", 1024, "issue"),
        ("mad.lo.u32 a, a, b, 1; prmt.b32 a, a, d, 3;", 32, "latency"),
        ("shl.b32 d, lane, 7; ld.shared.u32 a, [d];", 128, "shared memory"),
    ] {
        let profile = of_body(&looped(step), Geometry::linear(1, threads, 0));
        assert_eq!(profile.predict(&Rates::of(&CARDS[0]), 1.0).compute_limit, limit, "{step}");
    }
}

#[test]
fn other_cards_get_their_own_bandwidth_and_bad_rates_are_refused() {
    let [h100, _, small, ..] = CARDS.each_ref().map(Rates::of);
    assert!(h100.measured && !small.measured);
    assert!((4.0e11..5.04e11).contains(&small.extremes()[1]) && small.extremes()[0] > 4.0 * small.extremes()[1]);
    let json = serde_json::to_string(&h100).unwrap();
    for (old, new) in [
        ("\"multiprocessors\":132", "\"multiprocessors\":0"),
        ("\"fetch\":[[", "\"fetch\":[[9e9,1],["),
        ("wide", "narrow"),
    ] {
        assert!(json.contains(old) && Rates::read(&json.replace(old, new)).is_err(), "{new}");
    }
}

#[test]
fn the_loops_that_measure_rates_run_and_check_themselves() {
    let small =
        crate::emu::Card { limits: crate::device::Limits { multiprocessors: 1, ..CARDS[0].limits }, ..CARDS[0] };
    let rates = crate::lab::bench::card::measure(&Emulator::new(&small, u64::MAX), 0.002).unwrap();
    assert_eq!((rates.fetch.len(), rates.bandwidth.len()), (8, 10));
}

#[test]
fn occupancy_is_that_of_nvidias_calculator() {
    let [h100, _, ada, b200, rtx5090] = CARDS.each_ref().map(|card| card.limits);
    assert_eq!(h100.residency(256, 0, 32), (64, 64));
    assert_eq!(h100.residency(256, 0, 33), (48, 64));
    assert_eq!(h100.residency(32, 0, 32), (32, 64));
    assert_eq!(h100.residency(128, 48 << 10, 32), (16, 64));
    assert_eq!(ada.residency(1024, 0, 32), (32, 48));
    assert_eq!(b200.residency(32, 0, 32), (32, 64));
    assert_eq!(rtx5090.residency(32, 0, 32), (24, 48));
}
