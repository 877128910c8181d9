//! Holds the verdicts to an outside judge: a run of every input, on operands that have only six free bits each.

use super::*;
use crate::device::Emulator;
use crate::emu::CARDS;
use rand::RngExt;
use rand::seq::IndexedRandom;

/// The number of values that each operand may have.
const WINDOW: i128 = 64;

/// Snippets on 32-bit registers, separated by `|`. Each `#` becomes a register, and each `%` a register or a constant.
const SNIPPETS: &str = "add.u32 #, #, %; | sub.u32 #, %, #; | add.cc.u32 #, #, %; addc.u32 #, #, %; | \
    sub.cc.u32 #, #, %; subc.cc.u32 #, #, %; subc.u32 #, 0, 0; | mul.lo.u32 #, #, %; | mul.hi.s32 #, #, %; | \
    mad.lo.cc.u32 #, #, %, #; madc.hi.u32 #, #, %, 0; | and.b32 #, #, %; | or.b32 #, #, %; | xor.b32 #, #, %; | \
    shl.b32 #, #, 29; | shr.s32 #, #, 3; | shr.u32 #, #, 30; | shf.r.wrap.b32 #, #, #, 4; | bfe.s32 #, #, 2, 3; | \
    bfi.b32 #, #, #, 28, 4; | prmt.b32 #, #, #, 0x0374; | min.u32 #, #, %; | max.s32 #, #, %; | \
    setp.lt.u32 p, #, %; selp.b32 #, #, %, p; | setp.ge.s32 p, #, %; @p add.u32 #, #, %; | \
    mov.b64 wide, {#, #}; add.u64 wide, wide, y; mov.b64 {#, #}, wide; | \
    mov.b64 wide, {#, #}; setp.lt.u32 p, #, %; @p mov.b64 wide, y; @!p sub.u64 wide, wide, x; mov.b64 {#, #}, wide; | \
    mov.b64 wide, {#, #}; mul.hi.u64 wide, wide, x; mov.b64 {#, #}, wide; | \
    mov.b64 wide, {#, #}; mul.lo.s64 wide, wide, y; mov.b64 {#, #}, wide;";

/// The contract of `sub_canonical` or of another primitive of two words, for small windows around edges of the field.
fn windowed(primitive: &str, rng: &mut Rng) -> Contract {
    let mut contract = Contract::find(&Modules::default(), primitive).unwrap();
    for input in &mut contract.inputs {
        let edge = i128::from(*[0, 1 << 31, 1 << 32, 1 << 63, P - (1 << 32), P, u64::MAX].choose(rng).unwrap());
        let low = (edge - WINDOW / 2).clamp(0, input.range.end() + 1 - WINDOW);
        input.range = low..=low + WINDOW - 1;
    }
    contract
}

/// Compares the prover's verdict with a run of every input, and counts it.
fn judge(contract: &Contract, text: &str, counts: &mut [usize; 3]) {
    let Some(modules) = replaced(contract.name, text) else { return };
    let [xs, ys] = [0, 1].map(|index| contract.inputs[index].range.clone());
    let cases = xs.flat_map(|x| ys.clone().map(move |y| vec![x, y]));
    let Ok(found) = contract.test(&Emulator::new(&CARDS[0], u64::MAX), &modules, cases) else { return };
    let verdict = bare_verdict(contract, &modules, PRIMITIVE_LIMIT);
    let truth = if found.is_some() { Verdict::Refuted } else { Verdict::Proved };
    assert!([truth, Verdict::Undecided].contains(&verdict), "{verdict:?}, but {found:?}: {text}");
    counts[verdict as usize] += 1;
}

/// A random program decides whether `sub_canonical` gets a wrong result.
fn random_program(rng: &mut Rng) -> String {
    let snippets = Vec::from_iter(SNIPPETS.split('|'));
    let mut program =
        ".reg .b32 a, b, c, d; .reg .b64 wide; .reg .pred p; mov.b64 {a, b}, x; mov.b64 {c, d}, y;".to_owned();
    for _ in 0..rng.random_range(2..7) {
        program += snippets.choose(rng).unwrap();
    }
    program += ["setp.eq.u32 p, #, %;", "setp.lt.u32 p, #, %;", "setp.gt.s32 p, #, #;"].choose(rng).unwrap();
    let operands = ["a", "b", "c", "d", "0", "1", "7", "0xFFFFFF", "0x80000000", "0xFFFFFFF0", "0xFFFFFFFF"];
    let filled = program.chars().map(|letter| match letter {
        '#' => operands[rng.random_range(0..4)].to_owned(),
        '%' => (*operands.choose(rng).unwrap()).to_owned(),
        _ => letter.into(),
    });
    source_of("sub_canonical").replace("ret;", &format!("{} @p xor.b64 r, r, 1; ret;", String::from_iter(filled)))
}

/// Judges this many random programs, and as many mutants of the `primitives`.
fn check(programs: usize, primitives: &[&str]) {
    let (mut rng, mut counts) = (Rng::seed_from_u64(1), [[0; 3]; 2]);
    for _ in 0..programs {
        judge(&windowed("sub_canonical", &mut rng), &random_program(&mut rng), &mut counts[0]);
        let primitive = *primitives.choose(&mut rng).unwrap();
        let mutant = mutate::one_edit(&mutate::without_marks(&source_of(primitive)), &mut rng);
        judge(&windowed(primitive, &mut rng), &mutant, &mut counts[1]);
    }
    println!("proved, undecided and refuted: {:?} random programs, and {:?} mutants", counts[0], counts[1]);
    for [proved, undecided, refuted] in counts {
        assert!(proved > 0 && refuted > 0 && undecided <= programs / 4, "{counts:?}");
    }
}

#[test]
fn verdicts_agree_with_a_run_of_every_input() {
    check(20, &["sub_loose", "add_words"]);
}

#[test]
#[ignore = "takes several minutes"]
fn slow_verdicts_agree_with_a_run_of_every_input() {
    check(400, &["sub_loose", "add_words", "mul_loose", "mont_mul"]);
}
