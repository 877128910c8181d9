//! The Rescue permutation on the CPU, written as loops that the compiler vectorises. A loop runs over the twelve
//! elements of one state, or over all the elements of a group of eight states.
#![allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]

use super::WIDTH;
use super::constants::CIRCULANT;
use super::parameters::{Parameters, Rescue, Sbox, Step};
use crate::field::{P, minus, plus, reduce};
use crate::ops::hash::State;
use crate::ops::hash::products::{LOW, product, square};
use crate::ops::hash::sponge::GROUP;
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use std::array::from_fn;

/// The addition chain of x^7, for [`raise`].
const SEVENTH_POWER: [(u32, usize); 2] = [(1, 0), (1, 0)];
/// The addition chain of x^(1/7), for [`raise`]. The exponent is 7 + 16 (2^32 + 3) R(10), where R(k) is the octal
/// number of k ones. The first five links start from the exponents R(1), R(2), R(4), R(8) and R(10).
const SEVENTH_ROOT: [(u32, usize); 9] = [(3, 0), (6, 1), (12, 2), (6, 1), (31, 4), (1, 4), (2, 0), (1, 0), (1, 0)];

/// N states, transposed: `x[lane][state]`. Every element is below p.
type Lanes<const N: usize> = [[u64; N]; WIDTH];

/// Replaces each element by `new(index, element)`. There are two loops because with AVX-512 a single loop over twelve
/// elements ends in a masked store, which stalls the next load.
#[inline(always)]
fn update<const N: usize>(x: &mut Lanes<N>, new: impl Fn(usize, u64) -> u64) {
    let x = x.as_flattened_mut();
    for at in 0..8 * N {
        x[at] = new(at, x[at]);
    }
    for at in 8 * N..WIDTH * N {
        x[at] = new(at, x[at]);
    }
}

/// Raises each element to a power by an addition chain. A link `(n, k)` squares n times, and then multiplies by the
/// value that link k started from.
#[inline(always)]
fn raise<const VECTOR: bool, const N: usize>(x: &mut Lanes<N>, chain: &[(u32, usize)]) {
    let mut starts = [*x; 5];
    for (link, &(squarings, factor)) in chain.iter().enumerate() {
        if let Some(start) = starts.get_mut(link) {
            *start = *x;
        }
        for _ in 0..squarings {
            update(x, |_, value| square::<VECTOR>(value));
        }
        let factors = starts[factor].as_flattened();
        update(x, |at, value| product::<VECTOR>(value, factors[at]));
    }
}

/// Multiplies in the cubic extension field, where z^3 = z + 1, with Karatsuba's six products.
#[inline(always)]
fn cubic_product<const VECTOR: bool>([a0, a1, a2]: [u64; 3], [b0, b1, b2]: [u64; 3]) -> [u64; 3] {
    let times = product::<VECTOR>;
    let (c0, c1, c2) = (times(a0, b0), times(a1, b1), times(a2, b2));
    let (c01, c02) = (times(plus(a0, a1), plus(b0, b1)), times(plus(a0, a2), plus(b0, b2)));
    let (c12, gap) = (times(plus(a1, a2), plus(b1, b2)), minus(c0, c1));
    [plus(minus(c12, c2), gap), minus(minus(plus(c01, c12), c1), plus(c0, c1)), minus(c02, gap)]
}

#[inline(always)]
fn substitute<const VECTOR: bool, const N: usize>(sbox: Sbox, x: &mut Lanes<N>) {
    match sbox {
        Sbox::Forward | Sbox::Inverse => {
            raise::<VECTOR, N>(x, if sbox == Sbox::Forward { &SEVENTH_POWER } else { &SEVENTH_ROOT });
        }
        Sbox::Cubic => {
            for [x0, x1, x2] in x.as_chunks_mut().0 {
                for state in 0..N {
                    let (first, times) = ([x0[state], x1[state], x2[state]], cubic_product::<VECTOR>);
                    let second = times(first, first);
                    [x0[state], x1[state], x2[state]] = times(times(second, second), times(second, first));
                }
            }
        }
        Sbox::None => {}
    }
}

/// A cyclic (`sign` 1) or negacyclic (`sign` -1) correlation. Element i of the result is the sum of `row[k] * x[i + k]`
/// over k, where `x[N + k]` means `sign * x[k]`.
#[inline(always)]
fn correlate<const N: usize>(row: [i64; N], x: [i64; N], sign: i64) -> [i64; N] {
    let mut sums = [0; N];
    for i in 0..N {
        for k in 0..N {
            sums[i] += row[k] * if i + k < N { x[i + k] } else { sign * x[i + k - N] };
        }
    }
    sums
}

/// The elementwise sums and differences of the two halves of `x`.
#[inline(always)]
fn split<const HALF: usize>(x: &[i64]) -> ([i64; HALF], [i64; HALF]) {
    (from_fn(|i| x[i] + x[HALF + i]), from_fn(|i| x[i] - x[HALF + i]))
}

/// The inverse of [`split`], times 2.
#[inline(always)]
fn join<const HALF: usize, const N: usize>(a: [i64; HALF], b: [i64; HALF]) -> [i64; N] {
    from_fn(|i| if i < HALF { a[i] + b[i] } else { a[i - HALF] - b[i - HALF] })
}

/// Multiplies 32-bit words by the circulant MDS matrix, without reduction. The product splits into three small ones,
/// modulo z^6 + 1, z^3 + 1 and z^3 - 1, whose coefficients are powers of two up to sign.
#[inline(always)]
fn circulant(x: [i64; WIDTH]) -> [i64; WIDTH] {
    let ((row, row6), (x, x6)) = (split::<6>(&from_fn::<_, WIDTH, _>(|k| CIRCULANT[k].into())), split::<6>(&x));
    let ((row1, row3), (x1, x3)) = (split::<3>(&row), split::<3>(&x));
    let sums = join::<3, 6>(correlate(from_fn(|k| row1[k] / 4), x1, 1), correlate(from_fn(|k| row3[k] / 4), x3, -1));
    join(sums, correlate(from_fn(|k| row6[k] / 2), x6, -1))
}

/// The linear layer of one step: multiplies by the MDS matrix, and adds the round constants.
#[inline(always)]
fn linear<const VECTOR: bool, const N: usize>(parameters: &Parameters, step: &Step, x: &mut Lanes<N>) {
    if !parameters.is_circulant {
        let mut sums = [[0; N]; WIDTH];
        for (column, x) in x.iter().enumerate() {
            for (sums, row) in sums.iter_mut().zip(&parameters.matrix) {
                for state in 0..N {
                    sums[state] = plus(sums[state], product::<VECTOR>(row[column], x[state]));
                }
            }
        }
        // A Montgomery product by 2^128 = -2^32 undoes the division by 2^64.
        for (x, &sum) in x.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            *x = if VECTOR { product::<true>(sum, P - (1 << 32)) } else { sum };
        }
    } else if step.sbox != Sbox::Cubic {
        for state in 0..N {
            let low = circulant(from_fn(|lane| (x[lane][state] & LOW) as i64));
            let high = circulant(from_fn(|lane| (x[lane][state] >> 32) as i64));
            for (lane, constant) in step.constants.into_iter().enumerate() {
                // `low` and `high` are below 2^40, 2^64 = 2^32 - 1 mod p, and `high << 32` is at most p - 1.
                let (low, high) = (low[lane] as u64 + (constant & LOW), high[lane] as u64 + (constant >> 32));
                x[lane][state] = plus(high << 32, low + (high >> 32) * LOW);
            }
        }
        return;
    }
    for (x, constant) in x.iter_mut().zip(step.constants) {
        for x in x {
            *x = plus(*x, constant);
        }
    }
}

#[inline(always)]
fn permute_by<const VECTOR: bool, const N: usize>(hash: Rescue, states: &mut [State; N]) {
    let parameters = hash.parameters();
    let mut x: Lanes<N> = from_fn(|lane| from_fn(|state| reduce(states[state][lane])));
    for step in &parameters.steps {
        // The two halves of a step are a loop so that each is inlined only once, whichever comes first.
        for is_linear in [parameters.is_miden, !parameters.is_miden] {
            if is_linear {
                linear::<VECTOR, N>(parameters, step, &mut x);
            } else {
                substitute::<VECTOR, N>(step.sbox, &mut x);
            }
        }
    }
    *states = from_fn(|state| from_fn(|lane| x[lane][state]));
}

/// Permutes one state. Its twelve elements fill three AVX2 vectors, and AVX-512 would be no faster.
#[multiversion(targets("x86_64+avx2"))]
pub fn permute(hash: Rescue, state: &mut State) {
    permute_by::<{ target_cfg_f!(target_feature = "avx2") }, 1>(hash, std::array::from_mut(state));
}

// `target_cfg_f` sees only the features that are listed, not those that they imply, so AVX2 is listed in both targets.
#[multiversion(targets("x86_64+avx2+avx512f+avx512vl", "x86_64+avx2"))]
pub fn permute_group(hash: Rescue, states: &mut [State; GROUP]) {
    if target_cfg_f!(target_feature = "avx2") {
        permute_by::<true, GROUP>(hash, states);
    } else {
        states.iter_mut().for_each(|state| permute(hash, state));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::hash::oracles::oracle_permutation;
    use crate::ops::hash::tests::{RESCUE_HASHES, states};

    /// The other tests reach only the forms that this processor's features select.
    #[test]
    fn every_form_is_the_oracles() {
        for (name, hash) in RESCUE_HASHES.into_iter().zip(Rescue::ALL) {
            for start in states(2 * GROUP).as_chunks::<GROUP>().0 {
                let mut forms = [*start; 3];
                permute_by::<true, GROUP>(hash, &mut forms[0]);
                forms[1].as_chunks_mut().0.iter_mut().for_each(|state| permute_by::<true, 1>(hash, state));
                forms[2].as_chunks_mut().0.iter_mut().for_each(|state| permute_by::<false, 1>(hash, state));
                assert_eq!(forms, [start.map(|state| oracle_permutation(name, state)); 3], "{hash:?}");
            }
        }
    }
}
