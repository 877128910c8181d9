//! The reference is checked against num-bigint and winter-math, and then the blueprints and the kernels against the
//! reference. The tests of `lab::diff` compare each stage of the PTX with its blueprint.

use super::blueprint::{self, transposed};
use super::*;
use crate::device::{Backend, Emulator, Limits, Loader, Modules, run_and_read, upload_new};
use crate::emu::{CARDS, Card, Words};
use crate::field::{EDGES, P, mul, pow, powers, tester_root};
use crate::ops::Mode;
use crate::ops::ntt::reference::{Ntt, batch, direct, repeated};
use num_bigint::BigUint;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use winter_math::fields::f64::BaseElement;
use winter_math::{StarkField, fft};

fn random(length: usize) -> Vec<u64> {
    Xoshiro256PlusPlus::seed_from_u64(length as u64).random_iter().take(length).collect()
}

/// Inputs that are likely to expose a bug: a constant vector of each edge value, all pairs of edge values, random
/// words, and square waves of every period and both signs, which drive a limb to its extreme.
fn hard_vectors(points: usize) -> Vec<Vec<u64>> {
    let constant = EDGES.map(|edge| vec![edge; points]);
    let pairs = (0..points).map(|index| EDGES[if index % 2 == 0 { index / 32 } else { index / 2 } % 16]).collect();
    let wave =
        |bit: u32, sign: usize| (0..points).map(|index| if index >> bit & 1 == sign { u64::MAX } else { 0 }).collect();
    let waves = (0..points.ilog2()).flat_map(|bit| [wave(bit, 0), wave(bit, 1)]);
    constant.into_iter().chain([pairs, random(points)]).chain(waves).collect()
}

fn transformed(data: &[u64]) -> Vec<u64> {
    batch(data, POINTS, root())
}

#[test]
fn the_reference_is_the_definition_in_big_integers() {
    for log_n in [1, 2, 5, 10] {
        let (n, w) = (1 << log_n, tester_root(log_n));
        let table: Vec<_> = (0..n).map(|k| BigUint::from(w).modpow(&BigUint::from(k), &P.into())).collect();
        let vectors = hard_vectors(n);
        for x in &vectors[if n == POINTS { 15..18 } else { 0..vectors.len() }] {
            let output =
                |k: usize| x.iter().enumerate().map(|(j, &value)| &table[j * k % n] * value).sum::<BigUint>() % P;
            let expected: Vec<u64> = (0..n).map(|k| output(k).try_into().unwrap()).collect();
            let mut fast = x.clone();
            Ntt::new(n, w).apply(&mut fast);
            assert_eq!(fast, expected);
            assert_eq!(direct(x, w), expected);
        }
    }
}

#[test]
fn the_reference_agrees_with_winter_math() {
    let mut ours = random(POINTS);
    let mut theirs: Vec<_> = ours.iter().map(|&word| BaseElement::new(word)).collect();
    fft::evaluate_poly(&mut theirs, &fft::get_twiddles::<BaseElement>(POINTS));
    Ntt::new(POINTS, BaseElement::get_root_of_unity(10).as_int()).apply(&mut ours);
    assert_eq!(ours, theirs.iter().map(BaseElement::as_int).collect::<Vec<_>>());
}

#[test]
fn the_short_cut_for_repeats_is_the_repeated_transform() {
    let input = random(POINTS);
    let mut data = input.clone();
    for times in 1..=9 {
        data = transformed(&data);
        assert_eq!(repeated(&input, root(), times), data, "{times} passes");
    }
}

#[test]
fn the_blueprints_give_the_reference() {
    for x in hard_vectors(32) {
        assert_eq!(blueprint::ntt32(&x).output.unwrap(), direct(&x, 64));
    }
    for x in hard_vectors(POINTS) {
        let columns: Vec<_> = transposed(&x).chunks(32).flat_map(|column| direct(column, 64)).collect();
        for blueprint in [blueprint::classic(&x), blueprint::tuned(&x, false)] {
            assert_eq!(blueprint.output.unwrap(), transformed(&x));
            let half_way = blueprint.stages.iter().find(|stage| stage.name == "ntt8").unwrap();
            assert_eq!(half_way.values.iter().map(|value| value.residue()).collect::<Vec<_>>(), columns);
        }
    }
}

/// A card so small that a few dozen transforms make every warp loop several times.
fn small_card() -> Emulator {
    let limits = Limits { multiprocessors: 2, ..CARDS[0].limits };
    Emulator::new(&Card { limits, ..CARDS[0] }, u64::MAX)
}

fn loader(device: Box<dyn Backend>) -> Loader {
    Loader::new(device.into(), Modules::default())
}

fn load(loader: &Loader, design: &'static Design) -> LoadedDesign {
    LoadedDesign::new(loader, design, Mode::Full).unwrap()
}

fn run_once(device: &dyn Backend, loaded: &LoadedDesign, data: &[u64]) -> Vec<u64> {
    let buffer = upload_new(device, bytemuck::cast_slice(data)).unwrap();
    run_and_read(device, &loaded.launch(&buffer, (data.len() / POINTS) as u32, None), &buffer).unwrap()
}

/// What every kernel must get right on every device.
fn check_kernels(loader: &Loader) {
    let device = &*loader.device;
    let fits =
        |design: &&Design| design.sm <= device.limits().sm && design.shared_bytes <= device.limits().shared_bytes;
    for design in Design::ALL.iter().filter(fits) {
        let loaded = load(loader, design);
        // The transform of an impulse at index 1 is the powers of the root, which checks the root and the direction.
        let impulse: Vec<_> = (0..POINTS).map(|index| u64::from(index == 1)).collect();
        assert_eq!(run_once(device, &loaded, &impulse), powers(0x870C_4F2B_1519_AAD6).take(POINTS).collect::<Vec<_>>());

        let hard = hard_vectors(POINTS).concat();
        let output = run_once(device, &loaded, &hard);
        assert!(output.iter().all(|&value| value < P), "{}", design.name);
        assert!(output == transformed(&hard), "{}", design.name);

        // Inputs whose outputs are the edge values, since it is the last step that makes those canonical.
        let wanted: Vec<_> = (0..POINTS).map(|index| EDGES[index % 13]).collect();
        let scale = pow(POINTS as u64, P - 2);
        let input: Vec<_> = direct(&wanted, pow(root(), P - 2)).into_iter().map(|value| mul(value, scale)).collect();
        assert_eq!(run_once(device, &loaded, &input), wanted, "{}", design.name);

        // Counts on both sides of each change in how transforms are assigned to warps. All use one loaded kernel, so
        // its work counter must return to zero after each launch.
        let warps = (device.limits().multiprocessors * design.warps) as usize;
        for count in (1..=9).chain([warps, warps + 1, 4 * warps, 4 * warps + 1, 6 * warps + 5, 4 * warps + 2]) {
            let input = random(count * POINTS);
            assert!(run_once(device, &loaded, &input) == transformed(&input), "{} on {count}", design.name);
        }
    }
}

#[test]
fn every_kernel_gives_the_reference_on_the_emulator() {
    check_kernels(&loader(Box::new(small_card())));
}

#[test]
#[ignore = "needs a GPU"]
fn every_kernel_gives_the_reference_on_a_gpu() {
    let loader = loader(crate::device::open_gpu(0, u64::MAX).unwrap());
    check_kernels(&loader);

    // Only on a GPU do the launches of a series overlap. Two series share the card, and every word is compared.
    let (device, design) = (&*loader.device, Design::choose(Family::Tuned, &*loader.device, &[]).unwrap());
    let series = |count: usize| {
        let (loaded, mut data, stream) = (load(&loader, design), random(count * POINTS), device.stream().unwrap());
        let buffer = upload_new(device, bytemuck::cast_slice(&data)).unwrap();
        let expected = Vec::from_iter(data.chunks(POINTS).flat_map(|input| repeated(input, root(), 1001)));
        stream.prepare(&loaded.launch(&buffer, count as u32, None), 1001).unwrap()().unwrap();
        stream.download(&buffer, 0, bytemuck::cast_slice_mut(&mut data)).unwrap();
        assert!(data == expected, "{count}");
    };
    for counts in [[1, 7], [3072, 3072], [529, 6336]] {
        rayon::join(|| series(counts[0]), || series(counts[1]));
    }
}

#[test]
fn each_card_gets_the_fastest_design_that_fits() {
    let chosen = |card: usize, limit| {
        Design::choose(Family::Tuned, &Emulator::new(&CARDS[card], limit), &[]).map(|design| design.name)
    };
    assert_eq!(chosen(0, u64::MAX).unwrap(), "ntt1024-lifted");
    let with_replacement = Design::choose(Family::Tuned, &Emulator::new(&CARDS[0], u64::MAX), &["normalize".into()]);
    assert_eq!(with_replacement.unwrap().name, "ntt1024-tuned");
    for (card, limit) in [(0, 99 << 10), (1, u64::MAX), (2, u64::MAX)] {
        assert_eq!(chosen(card, limit).unwrap(), "ntt1024-tuned-compact");
    }
    assert!(chosen(0, 48 << 10).unwrap_err().to_string().contains("needs 83072 bytes of shared memory"));
}

#[test]
fn plans_are_independent_across_threads() {
    let loader = loader(Box::new(small_card()));
    for dropped in 0..2 {
        let mut kernels = vec![load(&loader, &Design::ALL[0]), load(&loader, &Design::ALL[0])];
        let (gone, input) = (kernels.remove(dropped), random(100 * POINTS));
        let check = |loaded: &LoadedDesign| assert!(run_once(&*loader.device, loaded, &input) == transformed(&input));
        std::thread::scope(|scope| {
            scope.spawn(move || check(&gone));
            check(&kernels[0]);
        });
        check(&kernels[0]);
    }
}

#[test]
fn offsets_have_64_bits() {
    // Past 4 GiB, and past 2^32 elements. Only the pages that are touched exist.
    let counts: [u32; 2] = [(1 << 19) + 3, (1 << 22) + 3];
    for (design, count) in Design::ALL.iter().flat_map(|design| counts.map(|count| (design, count))) {
        let device = Emulator::new(&CARDS[0], u64::MAX);
        let kernel = device.load(&Modules::default().get(design.name).unwrap(), design.family.entry()).unwrap();
        let (stream, input) = (device.stream().unwrap(), random(POINTS));
        let (data, last) = (device.allocate(8192 * u64::from(count)).unwrap(), 8192 * u64::from(count - 1));
        stream.upload(&data, last, bytemuck::cast_slice(&input)).unwrap();

        // Run one block, with the work counter set as if the other blocks had done all but the last transform.
        let work_counter = upload_new(&device, &(count - 1 - 2 * 132 * design.warps).to_le_bytes()).unwrap();
        let table = upload_new(&device, bytemuck::cast_slice(&design.family.table())).unwrap();
        let launch = design.launch(count, 132).bind(&kernel, &[&data, &table, &work_counter, &data]);
        let (grid, global) = device.grid_of(&launch).unwrap();
        grid.cluster(0, Words).run(&global, &mut ()).unwrap();

        let mut output = vec![0; POINTS];
        stream.download(&data, last, bytemuck::cast_slice_mut(&mut output)).unwrap();
        assert!(output == transformed(&input), "{} on {count}", design.name);
    }
}
