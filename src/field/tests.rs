use super::*;
use num_bigint::BigInt;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

fn exact(value: BigInt) -> u64 {
    ((value % P + P) % P).try_into().unwrap()
}

fn weighted_sum(parts: &[i64], bits: usize) -> BigInt {
    parts.iter().enumerate().map(|(place, &part)| BigInt::from(part) << (bits * place)).sum()
}

fn value(limbs: Limbs) -> BigInt {
    weighted_sum(&limbs.0.map(i64::from), 24)
}

/// All the pairs of edge values, and some random ones.
fn pairs() -> impl Iterator<Item = (u64, u64)> {
    let edges = EDGES.into_iter().flat_map(|a| EDGES.map(|b| (a, b)));
    edges.chain(Xoshiro256PlusPlus::seed_from_u64(1).random_iter().take(2000))
}

#[test]
fn arithmetic_is_exact_and_canonical() {
    for (a, b) in pairs() {
        let (x, y) = (BigInt::from(a), BigInt::from(b));
        assert_eq!(reduce(a), exact(x.clone()));
        assert_eq!(add(a, b), exact(&x + &y), "{a} + {b}");
        assert_eq!(sub(a, b), exact(&x - &y), "{a} - {b}");
        assert_eq!(mul(a, b), exact(&x * &y), "{a} * {b}");
        assert_eq!(pow(a, b), exact(x.modpow(&y, &P.into())), "{a} ^ {b}");
    }
}

#[test]
fn zero_is_never_written_as_p() {
    assert_eq!([add(P - 1, 1), add(P, 0), sub(P, 0), sub(0, P), mul(P, 7), reduce(P)], [0; 6]);
    assert_eq!(Limbs::split(P).normalize(), 0);
}

#[test]
fn the_roots_are_the_published_ones() {
    assert_eq!([10, 6, 5, 1].map(tester_root), [0x870C_4F2B_1519_AAD6, 8, 64, P - 1]);
}

#[test]
fn limb_operations_keep_the_value() {
    for (a, b) in pairs() {
        let (x, y) = (BigInt::from(a), BigInt::from(b));
        assert_eq!(value(Limbs::split(a)), x);
        let product = Limbs::product(a, b);
        assert_eq!(exact(value(product)), exact(&x * &y));
        assert_eq!(product.normalize(), exact(&x * &y));
        assert_eq!(Limbs::sum([product, Limbs::split(b)]).normalize(), exact(&x * &y + &y));
        let k = (a ^ b) as usize % 32;
        assert_eq!(exact(value(product.shift_root8(k))), exact((&x * &y) << (24 * k)));
        assert_eq!(exact(value(product.shift_root32(k))), exact((&x * &y) << (6 * k)));
        let gauss = Gauss { re: a as i64, im: b as i64 };
        assert_eq!(exact(value(gauss.cut(k))), exact(weighted_sum(&[gauss.re, gauss.im], 48) << (6 * k)));
    }
}

#[test]
fn every_1024th_root_is_a_twiddle() {
    let x = Limbs([-(1 << 29), 1 << 29, 12345, -67890]);
    for w in powers(tester_root(10)).take(1024) {
        let Gauss { re, im } = x.twiddle(Twiddle::new(w).unwrap());
        assert_eq!(exact(weighted_sum(&[re, im], 48)), exact(value(x) * w));
    }
}

#[test]
fn a_residue_with_no_32_bit_gaussian_form_is_not_a_twiddle() {
    // The residues with no 32-bit form lie just outside a corner of the square of 32-bit parts.
    let near_corner = |step: i64| Gauss { re: (1 << 31) + step, im: (1 << 31) - step }.normalize();
    assert!([-100, 100].into_iter().any(|step| Twiddle::new(near_corner(step)).is_none()));
}

#[test]
#[should_panic = "a limb overflowed"]
fn an_overflow_in_a_blueprint_panics() {
    Limbs::sum([Limbs([i32::MAX, 0, 0, 0]), Limbs([1, 0, 0, 0])]);
}
