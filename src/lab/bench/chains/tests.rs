//! Compares every result of every form and operation with `num-bigint`.

use super::reference::{integer, result};
use super::*;
use crate::Device;
use crate::device::run_and_read;
use num_bigint::BigUint;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

/// Pairs (v, v) of edge values, of values whose Montgomery form is an edge value, and of `random` random values.
fn pairs(field: Field, random: usize) -> Vec<u64> {
    let (modulus, bits, one) = (integer(field.modulus()), 64 * field.words(), BigUint::from(1u8));
    let mut values = match field {
        Field::Goldilocks => Vec::from(crate::field::EDGES.map(BigUint::from)),
        Field::Bn254 => {
            let powers = [0, 32, 128, 253].into_iter().flat_map(|bits| [&one << bits, (&one << bits) - 1u8]);
            let near = [&modulus >> 1, &modulus - (&one << 64), &modulus - 1u8, modulus.clone(), &modulus + 1u8];
            powers.chain(near).chain([(&one << 256) - 1u8]).collect()
        }
    };
    let over_radix = (one << bits).modinv(&modulus).unwrap();
    values.extend(Vec::from_iter(values.iter().map(|value| value * &over_radix % &modulus)));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    values.extend((0..random).map(|_| integer(&rng.random::<[u64; 4]>()[..field.words()])));
    let words = |value: &BigUint| Vec::from_iter(value.iter_u64_digits().chain([0; 4]).take(field.words())).repeat(2);
    values.iter().flat_map(words).collect()
}

fn check(devices: &[Device], random: usize) {
    for (form, op) in Form::ALL.into_iter().flat_map(|form| Op::ALL.map(|op| (form, op))) {
        let (pairs, words) = (pairs(form.field(), random), form.field().words());
        // The kernels unroll a cheap operation 8 times, so 19 steps run the loop twice and then its remainder.
        for steps in [1, if matches!(op, Op::Add | Op::Sub | Op::Mul) { 19 } else { 2 }] {
            let chains = Chains { form, op, dimension: (pairs.len() / 2 / words) as u32, steps };
            let expected: Vec<_> =
                (0..chains.results()).into_par_iter().flat_map_iter(|index| result(&chains, &pairs, index)).collect();
            for device in devices {
                let mut results = vec![0; expected.len()];
                if let Some(loader) = device.loader() {
                    let loaded = LoadedChains::new(loader, chains, &pairs).unwrap();
                    results = run_and_read(&*loader.device, &loaded.launch(), &loaded.results).unwrap();
                } else {
                    cpu::run(&chains, &pairs, &mut results);
                }
                let wrong = results.iter().zip(&expected).position(|(actual, expected)| actual != expected);
                assert_eq!(wrong.map(|word| chains.operands(&pairs, word / words)), None, "{chains:?} on {device:?}");
            }
        }
    }
}

#[test]
fn every_operation_in_every_form_matches_num_bigint() {
    check(&[Device::emulator(), Device::cpu()], 9);
}

#[test]
#[ignore = "needs a GPU"]
fn every_operation_in_every_form_matches_num_bigint_on_a_gpu() {
    check(&[Device::cuda(0).unwrap()], 100);
}

#[test]
fn the_modulus_is_bn254s_and_zero_has_the_inverse_zero() {
    let order = "21888242871839275222246405745257275088548364400416034343698204186575808495617";
    assert_eq!(integer(Field::Bn254.modulus()).to_string(), order);
    let of = |op, pair: [u64; 2]| result(&Chains { form: Form::Plain, op, dimension: 1, steps: 1 }, &pair, 0)[0];
    assert_eq!([of(Op::Div, [5, 0]), of(Op::Inv, [5, 0]), of(Op::Exp, [0, 0]), of(Op::Div, [6, 3])], [0, 5, 1, 2]);
}
