//! The contracts of the primitives that the Rescue kernels are made of.

use super::contracts::Form::{Column, Pair, Sum, Thirds, Word, Words};
use super::contracts::{ANY_WORD, CANONICAL, Contract, Form, Operand};
use num_bigint::BigInt;
use std::ops::RangeInclusive;

const ANY_HALF: RangeInclusive<i128> = 0..=u32::MAX as i128;
/// 1 / 2^64 is 2 to this power, since 2^192 = 1.
const OVER_R: u32 = 128;

fn circulant(x: &[i128]) -> BigInt {
    const ROW: [i128; 12] = [7, 23, 8, 26, 13, 10, 9, 7, 6, 22, 21, 8];
    Column.value(&Vec::from_iter((0..12).map(|i| (0..12).map(|k| ROW[k] * x[(i + k) % 12]).sum())))
}

pub fn all() -> Vec<Contract> {
    let operand = |form: Form, range| Operand { form, range };
    let (any, canonical) = (|| operand(Word, ANY_WORD), || operand(Word, CANONICAL));
    let sum = || vec![operand(Words, ANY_HALF), operand(Pair, ANY_HALF), operand(Pair, 0..=1 << 16)];
    let to_canonical = |name, inputs, expected| Contract {
        name,
        inputs,
        shifts: None,
        output: Word,
        output_ranges: |_, _| vec![CANONICAL],
        expected,
    };
    vec![
        to_canonical("mont_square", vec![canonical()], |_, x| Word.value(x[0]).pow(2) << OVER_R),
        to_canonical("mont_mul", vec![any(), canonical()], |_, x| (Word.value(x[0]) * Word.value(x[1])) << OVER_R),
        to_canonical("add_words", vec![any(); 2], |_, x| Word.value(x[0]) + Word.value(x[1])),
        to_canonical("join", vec![operand(Thirds, 0..=1 << 30), any()], |_, x| Thirds.value(x[0]) + Word.value(x[1])),
        to_canonical("reduce_sum", [sum(), vec![any()]].concat(), |_, x| {
            (Sum.value(&x[..3].concat()) << OVER_R) + Word.value(x[3])
        }),
        Contract {
            name: "thirds",
            inputs: vec![any()],
            shifts: None,
            output: Thirds,
            output_ranges: |_, _| vec![0..=(1 << 22) - 1; 3],
            expected: |_, x| Word.value(x[0]),
        },
        Contract {
            name: "circulant",
            inputs: vec![operand(Column, 0..=(1 << 22) - 1)],
            shifts: None,
            output: Column,
            output_ranges: |_, _| vec![0..=1 << 30; 12],
            expected: |_, x| circulant(x[0]),
        },
        Contract {
            name: "mul_add",
            inputs: [sum(), vec![any(); 2]].concat(),
            shifts: None,
            output: Sum,
            output_ranges: |_, x| [vec![ANY_HALF; 6], vec![0..=x[6] + 1, 0..=x[7] + 2]].concat(),
            expected: |_, x| Sum.value(&x[..3].concat()) + Word.value(x[3]) * Word.value(x[4]),
        },
    ]
}
