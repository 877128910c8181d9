//! Seeded mutants of primitives and kernels. None that changes a result may be proved.

use super::mutate::{needle, one_edit, without_marks};
use super::*;
use crate::device::Emulator;
use crate::emu::CARDS;
use crate::lab::diff::{Probe, compare};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;

/// The cases with which `gptx selftest` tests a primitive.
const SELFTEST_CASES: usize = 100_000;
/// The time for refuting a mutant of a primitive, which is as long as `gptx compare` allows.
const MUTANT_LIMIT: Duration = Duration::from_secs(20);

/// Faults that take a rare input. Each is a primitive, some of its text, and what replaces that.
const RARE_FAULTS: [[&str; 3]; 10] = [
    // One magic value of an operand, of a product, and of the result.
    ["mont_mul", "call (r),", ".reg .pred q; setp.eq.u64 q, y, 0x9E3779B97F4A7C15; @q xor.b32 w0, w0, 4; call (r),"],
    [
        "mul_loose",
        "add.cc.u32 t,",
        ".reg .pred q; .reg .b64 v; mov.b64 v, {w0, w1}; setp.eq.u64 q, v, 0x9E3779B97F4A7C15; \
      @q xor.b32 w3, w3, 1; add.cc.u32 t,",
    ],
    ["normalize", "ret;", ".reg .pred q; setp.eq.u64 q, r, 0x9E3779B97F4A7C15; @q add.u64 r, r, 1; ret;"],
    ["mont_square", "call (r),", ".reg .pred q; setp.eq.u32 q, w0, 0x9E3779B9; @q xor.b32 w2, w2, 1; call (r),"],
    ["twiddle", "ret;", ".reg .pred q; setp.eq.s64 q, im, 0x1E3779B97F4A7C15; @q add.s64 re, re, 1; ret;"],
    // A second correction that is dropped, always or for one value of a word.
    [
        "sub_loose",
        "subc.cc.u32 high, high, 0;\n    subc.u32 fix, 0, 0;",
        "subc.cc.u32 high, high, 0;\n    mov.u32 fix, 0;",
    ],
    [
        "sub_loose",
        "subc.cc.u32 high, high, 0;\n    subc.u32 fix, 0, 0;",
        "subc.cc.u32 high, high, 0;\n    subc.u32 fix, 0, 0; \
      .reg .pred q; setp.eq.u32 q, x0, 0x1234567; @q mov.u32 fix, 0;",
    ],
    // A carry that is lost only at the edge of a range.
    ["reduce_sum", "addc.u32 w4, s6, 0;", "addc.u32 w4, s6, 0; min.u32 w4, w4, 0x10000;"],
    ["join", "addc.u32 w2, w2, 0;", "addc.u32 w2, w2, 0; min.u32 w2, w2, 0x400;"],
    ["normalize", "add.s32 y1, x1, carried;", "add.s32 y1, x1, carried; min.s32 y1, y1, 0x7E00007C;"],
];

/// What became of one mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Fate {
    verdict: Verdict,
    /// Whether `gptx selftest` or `gptx diff` finds a fault in it.
    fails_test: bool,
}

/// Proves a mutant of a primitive, unless it does not link. Checks that a refutation replays, and that the prover alone
/// proves nothing that has a counterexample.
fn try_primitive(primitive: &str, text: &str, limit: Duration) -> Option<Fate> {
    let modules = replaced(primitive, text)?;
    let (contract, emulator) = (Contract::find(&modules, primitive).unwrap(), Emulator::new(&CARDS[0], u64::MAX));
    let outcome = prove_primitive(&contract, &modules, limit).ok()?;
    let fails_test = contract.test(&emulator, &modules, contract.cases(1, SELFTEST_CASES)).unwrap().is_some();
    assert_eq!(outcome.operands.is_some(), outcome.verdict == Verdict::Refuted);
    if let Some(operands) = outcome.operands {
        contract.check_operands(&operands).unwrap();
        assert!(contract.test(&emulator, &modules, [operands].into_iter()).unwrap().is_some(), "{text}");
        assert_ne!(bare_verdict(&contract, &modules, PRIMITIVE_LIMIT), Verdict::Proved, "{text}");
    }
    assert!(outcome.verdict == Verdict::Refuted || !fails_test, "{text}");
    Some(Fate { verdict: outcome.verdict, fails_test })
}

/// Mutant number `seed` of the primitives. One in three is a needle, and of the others half have no marks.
fn primitive_mutant(seed: u64) -> Fate {
    let (mut rng, names) =
        (Rng::seed_from_u64(seed), contracts().into_iter().filter(|contract| contract.obstacle().is_none()));
    let names = Vec::from_iter(names.map(|contract| contract.name).filter(|&name| name != "add_canonical"));
    loop {
        let primitive = *names.choose(&mut rng).unwrap();
        let text = if seed % 3 == 1 { source_of(primitive) } else { without_marks(&source_of(primitive)) };
        let has_words = !["gauss_add", "long_add", "long_sub"].contains(&primitive);
        // Most registers can hold a number of 21 bits.
        let magic = |register: &str, rng: &mut Rng| {
            (!["k", "s"].contains(&register)).then(|| rng.random_range(1 << 20..1 << 21))
        };
        let mutant = if seed.is_multiple_of(3) && has_words {
            needle(&text, &mut rng, magic)
        } else {
            one_edit(&text, &mut rng)
        };
        if let Some(fate) = try_primitive(primitive, &mutant, MUTANT_LIMIT) {
            return fate;
        }
    }
}

/// Mutant number `seed` of the linked PTX of some kernels. One in three is a needle in a limb.
fn kernel_mutant(seed: u64, names: &[&str]) -> Fate {
    let (mut rng, name) = (Rng::seed_from_u64(seed), names[seed as usize % names.len()]);
    let (kernel, emulator) = (catalog::find(name).unwrap(), emulator().with_step_limit(1 << 22));
    let Source { name: file, text, .. } = Modules::default().get(&kernel.module_name()).unwrap();
    let is_needle = seed.is_multiple_of(3);
    loop {
        let mutant = match is_needle {
            true => needle(&text, &mut rng, |_, rng| Some(rng.random_range(1 << 15..1 << 16))),
            false => one_edit(&text, &mut rng),
        };
        let (module, input) = (Source::new(file.clone(), mutant), kernel.input(kernel.items().few, 1));
        let job = kernel.job(module.clone(), crate::device::Backend::limits(&emulator), &input);
        let Ok(report) = compare(Probe::Registers(emulator.clone()), &job, &kernel.blueprint(&input).unwrap(), false)
        else {
            continue;
        };
        let (outcome, fails_test) =
            (prove_kernel(name, module.clone(), true, KERNEL_LIMIT), report.verdict(name).is_err());
        assert!(outcome.verdict != Verdict::Proved || !fails_test, "{name}, seed {seed}");
        if outcome.verdict == Verdict::Refuted && name == "ntt32" {
            assert_ne!(prove_kernel(name, module.clone(), false, KERNEL_LIMIT).verdict, Verdict::Proved, "seed {seed}");
        }
        return Fate { verdict: outcome.verdict, fails_test };
    }
}

/// Prints how many mutants had each fate, and returns the numbers that were proved, undecided and refuted.
fn tally(what: &str, fates: Vec<Fate>) -> [usize; 3] {
    let count = |verdict, fails_test| fates.iter().filter(|&&fate| fate == Fate { verdict, fails_test }).count();
    [Verdict::Proved, Verdict::Undecided, Verdict::Refuted].map(|verdict| {
        let [passing, failing] = [false, true].map(|fails_test| count(verdict, fails_test));
        println!("{what}: {} {}, of which {passing} pass the test", passing + failing, verdict.name());
        passing + failing
    })
}

#[test]
fn faults_that_take_a_rare_input_are_refuted() {
    let fate = |[primitive, old, new]: [&str; 3]| {
        let text = without_marks(&source_of(primitive));
        let text = String::from_iter(text.lines().map(|line| line.trim_end().to_owned() + "\n"));
        assert!(text.contains(old), "{primitive}: {old}");
        try_primitive(primitive, &text.replacen(old, new, 1), TIME_LIMIT).unwrap()
    };
    let fates = Vec::from_iter(RARE_FAULTS.map(fate));
    assert!(fates.iter().all(|fate| fate.verdict == Verdict::Refuted), "{fates:?}");
    assert!(fates.iter().filter(|fate| !fate.fails_test).count() >= 6, "{fates:?}");
}

#[test]
fn a_few_mutants_are_not_proved() {
    let [.., refuted] = tally("primitives", (1..6).map(primitive_mutant).collect());
    assert!(refuted >= 3);
    let [.., refuted] = tally("kernels", (1..3).map(|seed| kernel_mutant(seed, &["ntt32"])).collect());
    assert!(refuted >= 1);
}

#[test]
#[ignore = "takes several minutes"]
fn slow_mutants_of_primitives_are_not_proved() {
    let [_, undecided, refuted] = tally("primitives", (0..400).into_par_iter().map(primitive_mutant).collect());
    assert!(20 * undecided <= refuted);
}

#[test]
#[ignore = "takes several minutes"]
fn slow_mutants_of_kernels_are_not_proved() {
    let names = ["ntt32", "ntt1024-tuned", "ntt32", "ntt1024-classic", "poseidon2-w8"];
    let [proved, _, refuted] =
        tally("kernels", (0..100).into_par_iter().map(|seed| kernel_mutant(seed, &names)).collect());
    assert!(2 * proved <= refuted);
}
