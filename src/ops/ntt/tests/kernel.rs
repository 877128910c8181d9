//! Tests of the pass kernels themselves: their barriers, their 64-bit offsets, and their compute-only and data-only
//! variants.

use super::*;
use crate::device::{Backend, Geometry, Kernel, LaunchSpec, upload_new};
use crate::emu::{Options, Words};
use crate::lab::catalog::Role;
use crate::lab::sanitize;
use crate::ptx::Source;

/// The sanitizer's findings and warnings for `columns` columns of a transform.
pub fn findings_of(
    device: &Emulator,
    kernel: &Kernel,
    spec: &TransformSpec,
    schedule: &Schedule,
    columns: u64,
) -> Vec<sanitize::Finding> {
    let [input, output] = spec.words(columns).map(input);
    let contents = [input, output, vec![0; 1 + schedule.scratch_bytes() as usize / 8], schedule.tables().unwrap()];
    let buffers = contents.map(|words| upload_new(device, bytemuck::cast_slice(&words)).unwrap());
    let roles = buffers.iter().map(|buffer| buffer.address()).zip([Role::InOut, Role::InOut, Role::InOut, Role::Const]);
    let launch = |pass: LaunchSpec| device.grid_of(&pass.bind_on(device, kernel, &buffers.each_ref())?);
    let report =
        sanitize::check(schedule.launches(columns, Mode::Full).map(launch), &roles.collect(), u64::MAX).unwrap();
    report.findings.into_iter().chain(report.warnings).collect()
}

/// The findings in the general kernel. The batch has a few tiles, and the last is partly empty.
fn findings(device: &Emulator, kernel: &Kernel, spec: &TransformSpec, limits: &Limits) -> Vec<sanitize::Finding> {
    let columns =
        if spec.log_blowup() == 0 && !spec.is_row_major() { 1 + (5 << 13 >> spec.log_n) } else { spec.columns };
    findings_of(device, kernel, spec, &general_schedule(spec, limits), columns)
}

/// A card whose shared memory has room for one tile buffer, and a card with room for two.
fn cards() -> [Limits; 2] {
    [2, 0].map(|card| Limits { multiprocessors: 1, ..CARDS[card].limits })
}

#[test]
fn the_sanitizer_finds_nothing_in_any_shape_of_pass() {
    let device = Emulator::new(&CARDS[0], u64::MAX).with_options(Options::CHECKED);
    let kernel = device.load(&Modules::default().get("ntt-pass-sm90").unwrap(), ENTRY).unwrap();
    let ntts = (0..=15).map(|log_n| ntt_case(log_n, 1 << (20 - log_n), log_n as usize * 5 % 16));
    let cases = Vec::from_iter(
        ntts.chain(lde_cases([3, 12].into_iter(), &[3, 14], 13)).chain(row_major_cases([4, 14].into_iter(), &[3, 6])),
    );
    cases.par_iter().for_each(|(spec, _)| {
        let found = cards().iter().flat_map(|limits| findings(&device, &kernel, spec, limits)).next();
        assert!(found.is_none(), "{spec:?}: {}", found.unwrap());
    });
}

#[test]
fn deleting_any_barrier_gives_a_race() {
    let text = Modules::default().get("ntt-pass-sm80").unwrap().text;
    let waits = ["bar.sync", "cp.async.wait_all"].map(|start| text.match_indices(start).map(|(at, _)| at));
    let mut waits = Vec::from_iter(waits.into_iter().flatten());
    waits.sort_unstable();
    // Together these have every radix, a step that only moves, and a partly empty group of columns. Each block has four
    // warps and several items.
    let ntts = [10, 7, 2, 1].map(|log_n| new_spec(log_n, 1 << 20, Root::Tester, 1, FORWARD));
    let constants = new_spec(0, 5000, Root::Tester, 7, Kind::plain_lde(3, Layout::ColumnMajor));
    let has_race = |at: &usize| {
        let edited = [&text[..*at], text[*at..].split_once(';').unwrap().1].concat();
        let device = Emulator::new(&CARDS[0], u64::MAX).with_options(Options::CHECKED).with_step_limit(1 << 24);
        let kernel = device.load(&Source::new("edited.ptx", edited), ENTRY).unwrap();
        let is_race = |finding: &sanitize::Finding| finding.kind.name() == "race";
        ntts.iter().chain([&constants]).any(|spec| findings(&device, &kernel, spec, &cards()[0]).iter().any(is_race))
    };
    let races: Vec<_> = waits.par_iter().map(has_race).collect();
    // Nothing is read after the last wait, so deleting that one causes no race.
    assert_eq!(races, [[true; 12].as_slice(), &[false]].concat());
}

#[test]
fn offsets_have_64_bits() {
    let device = Emulator::new(&CARDS[0], u64::MAX);
    let kernel = device.load(&Modules::default().get("ntt-pass-sm90").unwrap(), ENTRY).unwrap();
    let row_major = Kind::plain_lde(1, Layout::RowMajor);
    let reversed = Kind::Ntt { is_inverse: false, orders: ORDERS, layout: Layout::ColumnMajor };
    // Past 4 GiB, and past 2^32 elements. Only the pages that are touched exist.
    let cases = [(0, FORWARD), (15, FORWARD), (15, reversed), (7, row_major)];
    for (log_words, (log_n, kind)) in [29, 32].into_iter().flat_map(|log| cases.map(|case| (log, case))) {
        let rows = 1usize << log_n;
        let columns = 1 << 12 | 1 << (log_words - log_n - u32::from(log_n == 7));
        let spec = new_spec(log_n, columns, Root::Winterfell, 1, kind);
        let schedule = general_schedule(&spec, device.limits());
        let [words, extended] = spec.words(spec.columns);
        let buffers = [8 * words, if log_n == 7 { 8 * extended } else { 8 }, schedule.scratch_bytes().max(8)];
        let mut buffers = Vec::from(buffers.map(|bytes| device.allocate(bytes).unwrap()));
        buffers.push(upload_new(&device, bytemuck::cast_slice(&schedule.tables().unwrap())).unwrap());

        let place = |row: usize, rows: usize| match kind {
            Kind::Lde { .. } => 8 * ((row as u64 + 1) * spec.columns - 1),
            _ => 8 * (words - (rows - row) as u64),
        };
        let (stream, column) = (device.stream().unwrap(), input(rows as u64));
        (0..rows).for_each(|row| stream.upload(&buffers[0], place(row, rows), &column[row].to_le_bytes()).unwrap());
        // Run only the last items of the last chunk, with one block for each.
        let passes = schedule.launches(1, Mode::Full).count();
        let launches = Vec::from_iter(schedule.general_launches(spec.columns, Mode::Full));
        for &(geometry, mut parameters) in &launches[launches.len() - passes..] {
            parameters.is_static = 1;
            let geometry = Geometry { grid: [parameters.items, 1, 1], ..geometry };
            let launch = pass_launch((geometry, parameters)).bind(&kernel, &Vec::from_iter(&buffers));
            let (grid, global) = device.grid_of(&launch).unwrap();
            let is_last_group = |item: &u32| match parameters.groups {
                0 => item >> 3 >= (parameters.items - 1) >> 3,
                groups => item % groups == groups - 1,
            };
            for item in (0..parameters.items).filter(is_last_group) {
                grid.cluster(item.into(), Words).run(&global, &mut ()).unwrap();
            }
        }
        let expected = oracles::expected(&spec, Root::Winterfell, &column);
        let read = |row| {
            let mut word = [0; 8];
            stream.download(&buffers[usize::from(log_n == 7)], place(row, expected.len()), &mut word).unwrap();
            u64::from_le_bytes(word)
        };
        assert!((0..expected.len()).map(read).eq(expected.iter().copied()), "{spec:?}");
    }
}

#[test]
fn compute_only_and_data_only_give_their_documented_results() {
    let general =
        [ntt_case(3, 3000, 0), ntt_case(15, 3, 10), ntt_case(13, 3, 5)].map(|case| (case, KernelChoice::General));
    let fused = [ntt_case(12, 3, 9), ntt_case(15, 3, 8)].map(|case| (case, KernelChoice::Fused));
    for ((spec, root), kernel) in general.into_iter().chain(fused) {
        let input = input(spec.words(spec.columns)[0]);
        let schedule = Schedule::new(&spec, &EMULATOR.limits, kernel.into()).unwrap();
        assert_eq!(schedule.route.is_fused(), kernel == KernelChoice::Fused);
        let done = (schedule.compute_only_columns() << spec.log_n) as usize;
        let expected = [&oracles::expected(&spec, root, &input[..done]), &input[done..]].concat();
        assert!(done < input.len() && EMULATOR.run(&spec, kernel.into(), &input, Mode::ComputeOnly) == expected);
        let moved = Vec::from_iter((0..input.len() as u64).map(|word| input[schedule.data_only_source(word) as usize]));
        assert!(EMULATOR.run(&spec, kernel.into(), &input, Mode::DataOnly) == moved, "{spec:?}");
    }
}
