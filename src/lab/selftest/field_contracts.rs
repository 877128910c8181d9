//! The contracts of the primitives that only the chains of field operations use.

use super::contracts::Form::{Bn254, Limbs, Word};
use super::contracts::{ANY_WORD, CANONICAL, Contract, Operand};
use num_bigint::BigInt;
use std::sync::LazyLock;

static OVER_RADIX: LazyLock<BigInt> = LazyLock::new(|| over(0, BigInt::from(1) << 256));

/// 2^bits / x in BN254's scalar field, or 0 for 0.
fn over(bits: u32, x: BigInt) -> BigInt {
    x.modinv(&Bn254.modulus()).unwrap_or_default() << bits
}

pub fn all() -> Vec<Contract> {
    let word = |range| Operand { form: Word, range };
    let of_words = |name, inputs: [_; 2], output_ranges, expected| Contract {
        name,
        inputs: inputs.map(word).into(),
        shifts: None,
        output: Word,
        output_ranges,
        expected,
    };
    let of_bn254 = |name, count, expected| Contract {
        name,
        inputs: vec![Operand { form: Bn254, range: ANY_WORD }; count],
        shifts: None,
        output: Bn254,
        output_ranges: |_, _| vec![ANY_WORD; 4],
        expected,
    };
    let difference: fn(u32, &[&[i128]]) -> BigInt = |_, x| Word.value(x[0]) - Word.value(x[1]);
    vec![
        of_words("add_canonical", [CANONICAL; 2], |_, _| vec![CANONICAL], |_, x| Word.value(x[0]) + Word.value(x[1])),
        of_words("sub_canonical", [CANONICAL, 0..=CANONICAL.end() + 1], |_, _| vec![CANONICAL], difference),
        of_words("sub_loose", [ANY_WORD; 2], |_, _| vec![ANY_WORD], difference),
        Contract {
            name: "carry",
            inputs: vec![Operand { form: Limbs, range: i32::MIN.into()..=i32::MAX.into() }],
            shifts: None,
            output: Limbs,
            output_ranges: |_, _| vec![-(1 << 7)..=(1 << 24) + (1 << 7); 4],
            expected: |_, x| Limbs.value(x[0]),
        },
        of_bn254("bn254_add", 2, |_, x| Bn254.value(x[0]) + Bn254.value(x[1])),
        of_bn254("bn254_sub", 2, |_, x| Bn254.value(x[0]) - Bn254.value(x[1])),
        of_bn254("bn254_mul", 2, |_, x| Bn254.value(x[0]) * Bn254.value(x[1]) * &*OVER_RADIX),
        of_bn254("bn254_inv", 1, |_, x| over(512, Bn254.value(x[0]))),
    ]
}
