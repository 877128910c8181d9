//! Tests of the proofs of values. Those of soundness call the prover without the concrete runs that usually come first,
//! because such a run would hide a false proof.

mod circuits;
mod exhaustive;
mod mutants;
mod mutate;

use super::primitive::find_failure;
use super::*;
use crate::device::Modules;
use crate::field::{Element, P, Sample, WideSample, pow};
use crate::lab::bounds::emulator;
use crate::lab::catalog;
use crate::lab::selftest::{Contract, contracts};
use crate::ptx::Source;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use std::time::Instant;

/// The limits for code that is expected to be wrong, on which a search can go on for long. Each is several times what the
/// proof of correct code takes, so a false proof would come in time.
const PRIMITIVE_LIMIT: Duration = Duration::from_secs(2);
const KERNEL_LIMIT: Duration = Duration::from_secs(12);

/// The primitives with one of them replaced, or `None` if the text does not parse.
fn replaced(primitive: &str, text: &str) -> Option<Modules> {
    let mut modules = Modules::default();
    modules.replace(primitive, Source::new("mine.ptx", text)).ok().map(|()| modules)
}

fn source_of(primitive: &str) -> String {
    let read =
        |folder| std::fs::read_to_string(format!("{}/ptx/{folder}/{primitive}.ptx", env!("CARGO_MANIFEST_DIR"))).ok();
    ["limbs", "words", "long", "hashes"].into_iter().find_map(read).unwrap()
}

/// The verdict of the prover alone on a primitive.
fn bare_verdict(contract: &Contract, modules: &Modules, limit: Duration) -> Verdict {
    find_failure(contract, modules, Instant::now() + limit).unwrap().map_or(Verdict::Proved, |failure| failure.verdict)
}

/// Proves a built-in kernel from this linked PTX. Unless it `is_edited`, no concrete run comes first.
fn prove_kernel(name: &str, module: Source, is_edited: bool, time_limit: Duration) -> Outcome {
    let settings = Settings { time_limit, is_edited };
    prove_built_in(&emulator(), catalog::find(name).unwrap(), module, settings).unwrap()
}

#[test]
fn every_goldilocks_primitive_is_proved() {
    let modules = Modules::default();
    let (provable, others): (Vec<_>, Vec<_>) =
        contracts().into_iter().partition(|contract| contract.obstacle().is_none());
    for contract in provable {
        assert_eq!(bare_verdict(&contract, &modules, TIME_LIMIT), Verdict::Proved, "{}", contract.name);
    }
    let names = Vec::from_iter(others.iter().map(|contract| contract.name));
    assert_eq!(names, ["bn254_add", "bn254_sub", "bn254_mul", "bn254_inv", "blake3_mix"]);
}

#[test]
fn rewrites_in_other_styles_are_proved() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels/rewrites")).unwrap();
    let paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    assert_eq!(paths.len(), 5);
    for path in paths {
        let primitive = path.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
        let modules = replaced(primitive, &std::fs::read_to_string(&path).unwrap()).unwrap();
        let outcome = prove_primitive(&Contract::find(&modules, primitive).unwrap(), &modules, TIME_LIMIT).unwrap();
        assert_eq!(outcome.verdict, Verdict::Proved, "{path:?}: {outcome:?}");
    }
}

/// `needle` adds a form of zero to a negative register. The value stays right, and so does every register's widest range.
fn check_range_needle(primitive: &str, needle: &str) {
    let ending = format!(".reg .pred rare; setp.eq.s32 rare, x3, 12345; {needle} ret;");
    let text = mutate::without_marks(&source_of(primitive)).replace("ret;", &ending);
    let modules = replaced(primitive, &text).unwrap();
    let outcome = prove_primitive(&Contract::find(&modules, primitive).unwrap(), &modules, TIME_LIMIT).unwrap();
    assert!(outcome.reason.starts_with("the value is right mod p, but"), "{outcome:?}");
}

#[test]
fn a_range_that_depends_on_the_operands_is_part_of_the_proof() {
    let needle = "setp.lt.and.s32 rare, r0, 0, rare; @rare add.s32 r0, r0, 0x1000000; @rare sub.s32 r1, r1, 1;";
    check_range_needle("sub", needle);
}

#[test]
#[ignore = "takes half a minute"]
fn slow_a_range_that_depends_on_products_is_part_of_the_proof() {
    let needle = "setp.lt.and.s64 rare, re, 0, rare; @rare add.s64 re, re, 0x1000000000000; @rare sub.s64 im, im, 1;";
    check_range_needle("twiddle", needle);
}

#[test]
fn an_exact_contract_is_not_met_modulo_p() {
    let needle = ".reg .pred rare; setp.eq.u64 rare, x, 0x0123456789ABCDEF; \
                  @rare add.cc.u32 w0, w0, 1; @rare addc.cc.u32 w1, w1, 0xFFFFFFFF; @rare addc.cc.u32 w2, w2, 0; \
                  @rare addc.u32 w3, w3, 0; ret;";
    let modules = replaced("mul_words", &source_of("mul_words").replace("ret;", needle)).unwrap();
    let outcome = prove_primitive(&Contract::find(&modules, "mul_words").unwrap(), &modules, TIME_LIMIT).unwrap();
    assert_eq!(outcome.operands.unwrap()[0], 0x0123_4567_89AB_CDEF);
}

/// A polynomial ring modulo a reducible polynomial would not be a field, and the stated chances would not hold.
#[test]
fn wide_samples_are_elements_of_a_field_of_degree_16() {
    assert_eq!(pow(7, (P - 1) / 2), P - 1);
    let sample = WideSample::random(&mut Rng::seed_from_u64(1));
    let conjugates =
        Vec::from_iter(std::iter::successors(Some(sample), |x| Some(x.power(P))).take(17).map(|x| x.value));
    assert_eq!(conjugates.iter().rposition(|&x| x == sample.value), Some(16));
    assert!(!conjugates[1..16].contains(&sample.value));
    assert_eq!((sample.power(7).degree, Sample::<1>::log_chance(2.0).ceil()), (7.0, -62.0));
}

/// The edit changes the result only if one word of the input or of a stage has one value.
#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_a_needle_in_a_hash_is_not_proved_and_its_line_is_named() {
    let needle = ".reg .pred rare; setp.eq.u64 rare, x, 0x0123456789ABCDEF; @rare mov.u64 r, 0; ret;";
    let modules = replaced("mont_square", &source_of("mont_square").replace("ret;", needle)).unwrap();
    let outcome = prove_kernel("poseidon2-w8", modules.get("poseidon2-w8").unwrap(), true, TIME_LIMIT);
    assert_eq!((outcome.verdict, outcome.stage.as_deref()), (Verdict::Undecided, Some("sbox-1")));
    let lines = Vec::from_iter(outcome.left_over.unwrap().atoms.into_iter().map(|atom| atom.line.unwrap().text));
    assert!(lines.iter().any(|line| line.contains("setp.eq.u64")), "{lines:?}");
}
