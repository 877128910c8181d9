//! The contract of every primitive, in unbounded integers.
//!
//! The contracts are stated here and not read from the PTX, so a user's replacement is tested against what the kernels
//! rely on. To add a primitive, add one entry to the list of its family.

use super::contract::{Contract, Inputs};
use super::limit::{Promise, largest};
use super::operand::Form::{
    Bn254, Column, Gauss, Half, Lifted, Limbs, Long, Pair, ShortGauss, Sum, Thirds, WidePair, Word, Words,
};
use super::operand::{ANY_S32, ANY_U32, ANY_WORD, CANONICAL, Range};
use super::polynomial::Polynomial;
use num_bigint::BigInt;

/// A Montgomery product divides by 2^64. That is a left shift by 128 bits, since 2^192 = 1 mod p.
const MONTGOMERY_SHIFT: u32 = 128;

/// Every contract, in the order in which `gptx selftest` runs them.
pub fn contracts() -> Vec<Contract> {
    [of_transforms(), of_rescue(), of_field_chains(), of_poseidon2(), of_blake3()].into_iter().flatten().collect()
}

fn within(bound: i128) -> Range {
    -bound..=bound
}

/// A promise for each register that does not depend on the operands.
fn fixed<const N: usize>(ranges: [Range; N]) -> Vec<Promise> {
    ranges.map(Promise::from).into()
}

fn sum(x: &Inputs) -> Polynomial {
    x.value(0) + x.value(1)
}

fn difference(x: &Inputs) -> Polynomial {
    x.value(0) - x.value(1)
}

fn product(x: &Inputs) -> Polynomial {
    x.value(0) * x.value(1)
}

fn successor(x: &Inputs) -> Polynomial {
    x.value(0) + Polynomial::constant(1)
}

/// The register range of a sum or a difference of two operands that have `REGISTERS` registers each.
fn range_of_sum<const REGISTERS: usize>(_: u32) -> Vec<Promise> {
    vec![(largest(0..REGISTERS) + largest(REGISTERS..2 * REGISTERS)).either_way()]
}

/// The primitives of the NTT kernels.
fn of_transforms() -> Vec<Contract> {
    let word = || Word.of(ANY_WORD);
    let limbs = |bound| Limbs.of(within(bound));
    let gauss = |bound| Gauss.of(within(bound));
    let shifted_range = |k| match k % 4 {
        0 => vec![largest(0..4).either_way()],
        steps => vec![((largest(0..4) >> (24 - 6 * steps)) + (1 << 24) + 1).either_way()],
    };
    let twiddle_inputs = [limbs(1 << 29), ShortGauss.of(ANY_S32), ShortGauss.of(ANY_S32), gauss(1 << 61)];
    let twiddle = |x: &Inputs| {
        let half = |first: usize| Gauss.polynomial(&[first, first + 2].map(|limb| x.registers[limb].clone()));
        half(0) * x.value(1) + half(1) * x.value(2) + x.value(3)
    };
    let twiddle_range =
        |_| vec![(0..4).fold(largest(8..10), |limit, limb| limit + (largest(limb..limb + 1) << 31)).either_way()];
    vec![
        Contract::new("add", vec![limbs((1 << 30) - 1); 2], sum).returning(Limbs, range_of_sum::<4>),
        Contract::new("sub", vec![limbs((1 << 30) - 1); 2], difference).returning(Limbs, range_of_sum::<4>),
        Contract::new("shift_root8", [limbs((1 << 31) - 1)], |x| x.value(0) << (24 * x.k))
            .with_shifts(8)
            .returning(Limbs, |_| vec![largest(0..4).either_way()]),
        Contract::new("shift_root32", [limbs((1 << 31) - 1)], |x| x.value(0) << (6 * x.k))
            .with_shifts(32)
            .returning(Limbs, shifted_range),
        Contract::new("split", [word()], |x| x.value(0))
            .returning(Limbs, |_| fixed([24, 24, 16, 0].map(|bits| 0..=(1 << bits) - 1))),
        Contract::new("mul_words", [word(), word()], product).returning(Words, |_| fixed([ANY_U32])),
        Contract::new("mul", [word(), word()], product).returning(Limbs, |_| fixed([within((1 << 24) - 1)])),
        Contract::new("mul_loose", [word(), word()], product).returning(Word, |_| fixed([ANY_WORD])),
        Contract::new("normalize", [limbs((1 << 31) - (1 << 25))], |x| x.value(0)),
        Contract::new("normalize_lifted", [Lifted.of(within((1 << 31) - (1 << 8)))], successor),
        Contract::new("twiddle", twiddle_inputs, twiddle).returning(Gauss, twiddle_range),
        Contract::new("gauss_add", vec![gauss((1 << 62) - 1); 2], |x| x.value(0) + (x.value(1) << (48 * x.k)))
            .with_shifts(4)
            .returning(Gauss, range_of_sum::<2>),
        Contract::new("cut", [Gauss.of(i64::MIN.into()..=i64::MAX.into())], |x| x.value(0) << (6 * x.k))
            .with_shifts(32)
            .returning(Limbs, |_| fixed([within((1 << 27) + (1 << 24))])),
    ]
}

/// The product of the circulant MDS matrix with a column of twelve registers.
fn circulant(x: &Inputs) -> Polynomial {
    const ROW: [i128; 12] = [7, 23, 8, 26, 13, 10, 9, 7, 6, 22, 21, 8];
    let term = |i: usize, k: usize| Polynomial::constant(ROW[k]) * x.registers[(i + k) % 12].clone();
    let row = |i: usize| (0..12).fold(Polynomial::default(), |sum, k| sum + term(i, k));
    Column.polynomial(&Vec::from_iter((0..12).map(row)))
}

/// The primitives of the Rescue kernels.
fn of_rescue() -> Vec<Contract> {
    let word = || Word.of(ANY_WORD);
    // These three operands together are the eight registers of a `Sum`.
    let accumulator = || vec![Words.of(ANY_U32), Pair.of(ANY_U32), Pair.of(0..=1 << 16)];
    let reduce_sum = |x: &Inputs| (Sum.polynomial(&x.registers[..8]) << MONTGOMERY_SHIFT) + x.value(3);
    let mul_add = |x: &Inputs| Sum.polynomial(&x.registers[..8]) + x.value(3) * x.value(4);
    let carries = |_| [fixed([ANY_U32; 6]), vec![(largest(6..7) + 1).upward(), (largest(7..8) + 2).upward()]].concat();
    vec![
        Contract::new("mont_square", [Word.of(CANONICAL)], |x| (x.value(0) * x.value(0)) << MONTGOMERY_SHIFT),
        Contract::new("mont_mul", [word(), Word.of(CANONICAL)], |x| product(x) << MONTGOMERY_SHIFT),
        Contract::new("add_words", [word(), word()], sum),
        Contract::new("join", [Thirds.of(0..=1 << 30), word()], sum),
        Contract::new("reduce_sum", [accumulator(), vec![word()]].concat(), reduce_sum),
        Contract::new("thirds", [word()], |x| x.value(0)).returning(Thirds, |_| fixed([0..=(1 << 22) - 1])),
        Contract::new("circulant", [Column.of(0..=(1 << 22) - 1)], circulant)
            .returning(Column, |_| fixed([0..=1 << 30])),
        Contract::new("mul_add", [accumulator(), vec![word(); 2]].concat(), mul_add).returning(Sum, carries),
    ]
}

/// The primitives of the long form, which Poseidon2 uses. A range is that of the high part.
fn of_poseidon2() -> Vec<Contract> {
    let long = |bound| Long.of(within(bound));
    let sum_range = |_| vec![ANY_U32.into(), (largest(1..2) + largest(3..4) + 1).either_way()];
    let addends = [Word.of(CANONICAL), Word.of(CANONICAL), WidePair.of(ANY_U32)];
    let long_product = |x: &Inputs| ((product(x) + x.value(2)) << MONTGOMERY_SHIFT) + Polynomial::constant(1i128 << 65);
    vec![
        Contract::new("long_add", vec![long((1 << 62) - 1); 2], sum).returning(Long, sum_range),
        Contract::new("long_sub", vec![long((1 << 62) - 1); 2], difference).returning(Long, sum_range),
        Contract::new("long_shl", [long((1 << 59) - 1)], |x| x.value(0) << x.k)
            .with_shifts(5)
            .returning(Long, |k| vec![ANY_U32.into(), ((largest(1..2) + 1) << k).either_way()]),
        Contract::new("long_shr", [long(1 << 62)], |x| x.value(0) << (192 - x.k))
            .with_shifts(5)
            .returning(Long, |k| vec![ANY_U32.into(), ((largest(1..2) >> k) + (1 << 32)).either_way()]),
        Contract::new("long_reduce", [Long.of(0..=i64::MAX.into())], successor),
        Contract::new("long_product", addends, long_product)
            .returning(Long, |_| fixed([ANY_U32, 1 << 32..=(3 << 32) - 1])),
    ]
}

/// BLAKE3's function G, from the four state words and two message words.
fn blake3_mix(registers: &[i128]) -> BigInt {
    let [mut a, mut b, mut c, mut d, first, second] = std::array::from_fn(|at| registers[at] as u32);
    for (word, far, near) in [(first, 16, 12), (second, 8, 7)] {
        a = a.wrapping_add(b).wrapping_add(word);
        d = (d ^ a).rotate_right(far);
        c = c.wrapping_add(d);
        b = (b ^ c).rotate_right(near);
    }
    Words.value(&[a, b, c, d].map(i128::from))
}

fn of_blake3() -> Vec<Contract> {
    let operands = [Words.of(ANY_U32), Pair.of(ANY_U32), Half.of(1..=1)];
    vec![
        Contract::new("reduce_word", [Word.of(ANY_WORD)], |x| x.value(0)),
        Contract::computed("blake3_mix", operands, blake3_mix).returning(Words, |_| fixed([ANY_U32])),
    ]
}

/// 1 / x in BN254's scalar field, or 0 for 0.
fn bn254_inverse(x: BigInt) -> BigInt {
    x.modinv(&Bn254.modulus()).unwrap_or_default()
}

/// The primitives that only the benchmark of field operations uses.
fn of_field_chains() -> Vec<Contract> {
    let bn254 = |contract: Contract| contract.returning(Bn254, |_| fixed([ANY_WORD]));
    let binary = |name, expected| bn254(Contract::new(name, vec![Bn254.of(ANY_WORD); 2], expected));
    vec![
        Contract::new("add_canonical", vec![Word.of(CANONICAL); 2], sum),
        Contract::new("sub_canonical", [Word.of(CANONICAL), Word.of(0..=CANONICAL.end() + 1)], difference),
        Contract::new("sub_loose", vec![Word.of(ANY_WORD); 2], difference).returning(Word, |_| fixed([ANY_WORD])),
        Contract::new("carry", [Limbs.of(ANY_S32)], |x| x.value(0))
            .returning(Limbs, |_| fixed([-(1 << 7)..=(1 << 24) + (1 << 7)])),
        binary("bn254_add", sum),
        binary("bn254_sub", difference),
        binary("bn254_mul", |x| product(x) * Polynomial::constant(bn254_inverse(BigInt::from(1) << 256))),
        bn254(Contract::computed("bn254_inv", [Bn254.of(ANY_WORD)], |x| bn254_inverse(Bn254.value(x)) << 512)),
    ]
}
