//! Soundness tests for each part of the prover. The concrete results come from the emulator's arithmetic, which is
//! itself tested against hardware.

use super::assumptions::Elements;
use super::interval::{HUGE, Interval};
use super::linear::{cancel, cancel_carries, cancel_in_word};
use super::lower::Reading;
use super::prover::{OPTIONS, Prover};
use super::readings::ignores_signs;
use super::simplex::Tableau;
use super::solver::Solver;
use super::terms::{Kind, Term, Terms};
use crate::emu::Geometry;
use crate::emu::tests::{launch, source};
use crate::ptx::ast::Type;
use crate::ptx::isa::{Op, Pure};
use num_bigint::BigInt;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use std::collections::HashMap;

/// A random operand: a shift count, a mask, a byte selector, any word, or a number near a power of two.
fn number(rng: &mut Rng) -> i128 {
    let power = 1i128 << rng.random_range(0..=32);
    match rng.random_range(0..6) {
        0 => rng.random_range(0..40),
        1 => rng.random::<u32>().into(),
        2 => rng.random::<u16>().into(),
        3 => (power - 1) << rng.random_range(0..8) & 0xFFFF_FFFF,
        4 => power - rng.random_range(0..3),
        _ => rng.random_range(0..3) - power,
    }
}

fn range(rng: &mut Rng) -> Interval {
    let (low, width) = (number(rng) * rng.random_range(0..4).min(1), number(rng).abs().min(u32::MAX.into()));
    Interval::new(low, low + if rng.random_ratio(1, 3) { 0 } else { width })
}

fn sample(rng: &mut Rng, Interval { low, high }: Interval) -> i128 {
    [low, high, rng.random_range(low..=high), number(rng).clamp(low, high)][rng.random_range(0..4)]
}

/// Evaluates every term for these values of the unknowns, and checks each against its range. A term that depends on an
/// opaque one has no value.
fn evaluate(terms: &Terms, unknowns: &HashMap<Term, i128>) -> Vec<Option<i128>> {
    let mut values: Vec<Option<i128>> = Vec::new();
    for term in (0..terms.len() as u32).map(Term) {
        let node = terms[term];
        let operands = || values[node.operands[0].0 as usize].zip(values[node.operands[1].0 as usize]);
        let value = match node.kind {
            Kind::Leaf => unknowns.get(&term).copied().or(terms.known(term)),
            Kind::Sum => operands().map(|(a, b)| a + b),
            Kind::Difference => operands().map(|(a, b)| a - b),
            Kind::Product => operands().map(|(a, b)| a * b),
            Kind::Quotient => operands().map(|(a, b)| a.div_euclid(b)),
            Kind::And => operands().map(|(a, b)| a & b),
            Kind::Opaque(_) => None,
        };
        let is_true = |value: i128| {
            Interval::new(value, value).is_within(node.range) && value.trailing_zeros() >= terms.zeros(term).min(128)
        };
        assert!(value.is_none_or(is_true), "{:?} is {value:?}, and not in {}", node.kind, node.range);
        values.push(value);
    }
    values
}

/// Checks that a word's concrete bits agree, modulo 2^32, with its term's range and with its term's value.
#[track_caller]
fn check_word(terms: &Terms, values: &[Option<i128>], (word, bits): (Term, u32), what: &dyn Fn() -> String) {
    let range = terms[word].range;
    let is_in_range = (i128::from(bits) - range.low).rem_euclid(1 << 32) <= range.width();
    assert!(is_in_range, "{}: {bits:#x} is not in {range}", what());
    assert!(values[word.0 as usize].is_none_or(|value| value as u32 == bits), "{}: its term is not {bits:#x}", what());
}

fn words(kinds: &[crate::ptx::isa::Kind]) -> usize {
    kinds.iter().map(|kind| kind.words()).sum()
}

#[test]
fn every_instructions_results_lie_in_their_ranges() {
    let (mut rng, mut narrow) = (Rng::seed_from_u64(1), 0);
    for (pure, _) in Pure::all().flat_map(|pure| (0..300).map(move |turn| (pure, turn))) {
        let (mut terms, signature) = (Terms::default(), pure.signature());
        let ranges = Vec::from_iter((0..words(signature.inputs)).map(|_| range(&mut rng)));
        let inputs = Vec::from_iter((1..).zip(&ranges).map(|(name, &range)| terms.unknown(name, range)));
        let lowered = terms.lower(pure, &inputs);
        narrow += usize::from((1..1 << 31).contains(&terms[lowered.words[0]].range.width()));
        for _ in 0..8 {
            let given = Vec::from_iter(ranges.iter().map(|&range| sample(&mut rng, range)));
            let values = evaluate(&terms, &inputs.iter().copied().zip(given.clone()).collect());
            let bits = Vec::from_iter(given.iter().map(|&value| value as u32));
            let what = || format!("{pure} of {bits:#x?} in {ranges:?}");
            let results = lowered.words.into_iter().zip(pure.apply(&bits)).take(words(signature.outputs));
            results.for_each(|result| check_word(&terms, &values, result, &what));
            // The exact result must match the emulator's, which expects the carry flag to be 0 or 1.
            let mut bits = bits.clone();
            if signature.inputs.last() == Some(&crate::ptx::isa::Kind::Flag) {
                *bits.last_mut().unwrap() &= 1;
            }
            let is_paired = matches!(pure.op(), Op::AddU16x2 | Op::AddS16x2);
            assert_eq!(pure.has_exact_result(), lowered.exact.is_some() && !is_paired, "{pure}");
            if let Some(((exact, ty), (value, real_ty))) = lowered.exact.zip(pure.exact(bits.iter().copied())) {
                let is_huge = terms[exact].range.magnitude() >= HUGE / 2;
                let agrees = values[exact.0 as usize].is_none_or(|evaluated| evaluated == value);
                assert!(Interval::of(ty) == Interval::of(real_ty) && (is_huge || agrees), "{}", what());
                assert!(is_huge || Interval::new(value, value).is_within(terms[exact].range), "{}", what());
            }
        }
    }
    assert!(narrow > 20_000, "{narrow}");
}

#[test]
fn the_solver_narrows_no_range_past_a_value_that_a_program_reaches() {
    let names = "add.u32 sub.s32 add.cc.u32 addc.cc.u32 sub.cc.u32 subc.cc.u32 addc.u32 subc.u32 mad.lo.cc.s32 \
                 madc.hi.s32 mul.wide.u32 sub.s64 and.b32 or.b32 not.b32 shr.s32 shl.b32 shf.r.wrap.b32 prmt.b32 \
                 setp.lt.u32 selp.b32 min.s32";
    let forms = Vec::from_iter(names.split(' ').map(|name| Pure::named(name).unwrap()));
    let mut rng = Rng::seed_from_u64(2);
    let (mut solver, mut narrowed) = (Solver::default(), 0);
    for _ in 0..300 {
        let mut terms = Terms::default();
        let ranges = [0; 4].map(|_| range(&mut rng));
        let mut registers = Vec::from_iter((1..).zip(ranges).map(|(name, range)| terms.unknown(name, range)));
        let given = Vec::from_iter((0..40).map(|_| ranges.map(|range| sample(&mut rng, range))));
        let mut runs = Vec::from_iter(given.iter().map(|inputs| Vec::from(inputs.map(|value| value as u32))));
        for _ in 0..7 {
            let pure = forms[rng.random_range(0..forms.len())];
            let [inputs, outputs] = [pure.signature().inputs, pure.signature().outputs].map(words);
            let picks = Vec::from_iter((0..inputs).map(|_| rng.random_range(0..registers.len())));
            let operands = Vec::from_iter(picks.iter().map(|&pick| registers[pick]));
            registers.extend(&terms.lower(pure, &operands).words[..outputs]);
            for run in &mut runs {
                run.extend(&pure.apply(&Vec::from_iter(picks.iter().map(|&pick| run[pick])))[..outputs]);
            }

            let (last, ty) = (registers.len() - outputs, [Type::U32, Type::S32][rng.random_range(0..2)]);
            let value = terms.wrap(registers[last], ty);
            let reached = runs.iter().map(|run| ty.value(run[last].into()));
            let (low, high) = (reached.clone().min().unwrap(), reached.max().unwrap());
            let before = terms[value].range;
            assert!(!solver.proves(&mut terms, value, Interval::new(low + 1, before.high)));
            assert!(!solver.proves(&mut terms, value, Interval::new(before.low, high - 1)));
            solver.proves(&mut terms, value, Interval::new(low, high));
            cancel(&mut terms, value);
            narrowed += usize::from(terms[value].range != before);
        }
        for (given, run) in given.iter().zip(&runs) {
            let values = evaluate(&terms, &registers.iter().copied().zip(*given).collect());
            for (&word, &bits) in registers.iter().zip(run) {
                check_word(&terms, &values, (word, bits), &|| format!("{given:?}"));
            }
        }
    }
    assert!(narrowed > 50, "{narrowed}");
}

#[test]
fn carry_steps_in_any_reading_keep_every_value_that_a_program_reaches() {
    use crate::ptx::ast::Class::{Signed, Unsigned};
    let names =
        "add.s64 sub.s64 sub.s64 and.b64 shr.s64 shr.u64 shl.b64 add.s32 sub.u32 and.b32 shr.s32 shl.b32 mad.lo.s32";
    let forms = Vec::from_iter(names.split(' ').map(|name| Pure::named(name).unwrap()));
    let (mut rng, mut narrowed) = (Rng::seed_from_u64(4), 0);
    for _ in 0..3000 {
        let (mut terms, shift) = (Terms::default(), rng.random_range(1..32));
        let wide = Interval::new(-1 << rng.random_range(0..63), 1 << rng.random_range(0..62));
        let (input, given) = (terms.unknown(1, wide), [0; 12].map(|_| sample(&mut rng, wide)));
        // Each register has two words, and its value in each run.
        let mut registers = vec![(terms.halves(input), given.map(|value| value as u64))];
        for _ in 0..6 {
            let pure = forms[rng.random_range(0..forms.len())];
            let constant = match pure.op() {
                Op::Shl | Op::Shr => Some(shift),
                Op::And => Some([u64::MAX, u32::MAX.into()][rng.random_range(0..2)] >> shift << shift),
                _ => rng.random_ratio(1, 4).then_some(1u64 << shift),
            };
            let mut operands = [0; 3].map(|_| registers[rng.random_range(0..registers.len())]);
            operands[0] = registers[[0, registers.len() - 1][rng.random_range(0..2)]];
            if let Some(value) = constant {
                operands[1] =
                    ([value as u32, (value >> 32) as u32].map(|word| terms.constant(word.into())), [value; 12]);
            }
            let used = pure.signature().inputs.iter().zip(&operands);
            let inputs = Vec::from_iter(used.clone().flat_map(|(kind, (words, _))| words[..kind.words()].to_vec()));
            let [a, b, c, result] = [0; 4].map(|_| [Signed, Unsigned][rng.random_range(0..2)]);
            let reading = Reading { operands: [a, if pure.op() == Op::Shl { Unsigned } else { b }, c], result };
            let lowered = terms.lower_as(pure, &inputs, ignores_signs(pure).then_some(reading));
            let before = terms[lowered.value].range;
            cancel_carries(&mut terms, lowered.value);
            cancel_in_word(&mut terms, lowered.words[0]);
            narrowed += usize::from(terms[lowered.value].range != before);
            let values: [u64; 12] = std::array::from_fn(|run| {
                let bits = used.clone().flat_map(|(kind, (_, values))| {
                    [values[run] as u32, (values[run] >> 32) as u32].into_iter().take(kind.words())
                });
                let [low, high, _] = pure.apply(&Vec::from_iter(bits));
                u64::from(high) << 32 | u64::from(low)
            });
            let words = [lowered.words[0], if pure.ty().bits == 64 { lowered.words[1] } else { terms.constant(0) }];
            for ty in [Type::S32, Type::U32, Type::U64, Type::for_range(-1, 64)] {
                let read = terms.read(&words, ty);
                let Interval { low, high } = terms[read].range;
                assert!(values.iter().all(|&value| (low..=high).contains(&ty.value(value))), "{pure}: {values:x?}");
            }
            registers.push((words, values));
        }
    }
    assert!(narrowed > 100, "{narrowed}");
}

#[test]
fn a_small_system_has_the_bound_that_trying_every_point_gives() {
    let mut rng = Rng::seed_from_u64(3);
    for _ in 0..300 {
        let [objective, rows @ ..] = [[0; 4]; 4].map(|form| form.map(|_| rng.random_range(-9..=9i32)));
        let value =
            |form: [i32; 4], point: i32| (0..4).map(|column| form[column] * (point >> (2 * column) & 3)).sum::<i32>();
        let inside = rng.random_range(0..256);
        let ends = rows.map(|row| [-1, 1].map(|sign| value(row, inside) + sign * rng.random_range(0..9)));
        let holds =
            |&point: &i32| rows.iter().zip(ends).all(|(&row, [low, high])| (low..=high).contains(&value(row, point)));
        let most = (0..256).filter(holds).map(|point| value(objective, point)).max().unwrap();

        let big = |form: [i32; 4]| Vec::from(form.map(BigInt::from));
        let rows = rows.into_iter().zip(ends).map(|(row, ends)| (big(row), ends.map(BigInt::from))).collect();
        let tableau = Tableau::new(vec![[0, 3].map(BigInt::from); 4], rows, big(objective));
        assert_eq!(
            [most - 1, most].map(|target| tableau.clone().bound(&target.into()).ok()),
            [None, Some(most.into())]
        );
    }
}

/// Snippets that compute values or move them through memory and between lanes, separated by `|`. Each `#` becomes one
/// of three registers.
const LINES: &str = "mul.lo.u32 a, c, r; // @wraps\n mul.hi.u32 b, c, r; | add.cc.u32 a, #, #; addc.u32 b, 0, 0; | \
    mul.wide.s32 x, #, #; // @wraps\n mov.b64 {a, b}, x; | sub.cc.u32 a, #, #; subc.u32 b, #, #; | \
    and.b32 #, #, 0xFFFFFF; | shr.s32 #, #, 9; | xor.b32 #, #, #; | sub.s32 #, #, #; | \
    setp.lt.u32 p, #, #; @p mov.u32 #, #; | st.global.v2.u32 [y], {a, b}; ld.global.v2.u32 {a, b}, [y]; | \
    st.global.v2.u32 [y], {#, #}; ld.global.u32 #, [y + 4]; | st.global.u8 [y + 1], #; ld.global.s16 #, [y]; | \
    shfl.sync.bfly.b32 #, #, 1, 31, -1; | redux.sync.min.s32 #, #, -1;";

#[test]
fn a_range_that_a_concrete_run_breaks_is_never_proved() {
    let (lines, mut rng) = (Vec::from_iter(LINES.split('|')), Rng::seed_from_u64(4));
    for _ in 0..400 {
        let mut body =
            "mad.wide.u32 y, tid, 8, base; ld.global.v2.u32 {c, r}, [y + 512]; mov.u32 a, c; mov.u32 b, r;\n"
                .to_owned();
        for _ in 0..rng.random_range(2..7) {
            let line = lines[rng.random_range(0..lines.len())].chars();
            body.extend(line.map(|c| if c == '#' { ['a', 'b', 'c'][rng.random_range(0..3)] } else { c }));
            body += " // @wraps\n";
        }
        body += ["mov.u32 r, a;", "mov.u32 r, b;"][rng.random_range(0..2)];
        let launch = |claim: &str| {
            launch(&source("", &format!("{body}\n{claim}")), Geometry::linear(1, 32, 0), OPTIONS).unwrap()
        };

        let ((grid, global), mut results) = (launch(""), [0; 32]);
        let buffer = global.buffers().next().unwrap();
        buffer.write(0, &[0; 256].map(|_| number(&mut rng) as u32));
        grid.run(&global).map(|()| buffer.read(0, &mut results)).unwrap();
        let (least, most) =
            (results.map(|bits| bits as i32).into_iter().min().unwrap(), results.into_iter().max().unwrap());
        let claims = [(most > 0, format!("0 {most}-1")), (least < -1, format!("{least}+1 2^31-1"))];
        for (_, claim) in claims.into_iter().filter(|&(is_possible, _)| is_possible) {
            let ((grid, global), mut prover) = (launch(&format!("// @range r {claim}")), Prover::default());
            prover.assume(buffer.address()..buffer.address() + buffer.bytes(), Elements::ANY);
            prover.launch(&grid, &global, |_, _, _| {});
            assert_eq!(prover.report().failures.first().map(|failure| failure.kind), Some("range"), "{body}\n{claim}");
        }
    }
}
