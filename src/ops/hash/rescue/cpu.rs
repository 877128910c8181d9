//! The CPU back end: the elements of one state, or of a group of states, side by side in loops that vectorise.
//!
//! `VECTOR` chooses the products. Vector units multiply 32 bits at a time, and take the kernels' Montgomery products,
//! of which no power needs converting. Scalar code takes plain ones.
#![allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]

use super::RATE;
use super::constants::CIRCULANT;
use super::{Digest, Hash, Parameters, Sbox, State, Step, WIDTH};
use crate::field::{P, minus, montgomery, plus, reduce};
use crate::ops::Mode;
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use rayon::prelude::*;
use std::array::from_fn;
use std::hint::{black_box, cold_path, select_unpredictable};

const LOW: u64 = 0xFFFF_FFFF;
/// The states that go side by side: one for each lane of the widest vector.
const GROUP: usize = 8;

const SEVENTH_POWER: [(u32, usize); 2] = [(1, 0), (1, 0)];
/// The exponent is 7 + 16 (2^32 + 3) R(10), where R(k) is k ones in octal. The links start with R(1), R(2), R(4), R(8)
/// and R(10).
const SEVENTH_ROOT: [(u32, usize); 9] = [(3, 0), (6, 1), (12, 2), (6, 1), (31, 4), (1, 4), (2, 0), (1, 0), (1, 0)];

/// Each element of N states. All are below p.
type Lanes<const N: usize> = [[u64; N]; WIDTH];

/// [`crate::field::mul_loose`], with a branch for the borrow that one product in 2^32 has. No branch-free form that was
/// tried is faster than winter-crypto's.
#[inline(always)]
fn loose_product(x: u64, y: u64) -> u64 {
    let whole = u128::from(x) * u128::from(y);
    let (mut difference, borrowed) = (whole as u64).overflowing_sub((whole >> 96) as u64);
    if borrowed {
        cold_path();
        // Otherwise the compiler subtracts ahead of the branch, every time.
        difference = black_box(difference) - LOW;
    }
    let (sum, carried) = difference.overflowing_add(((whole >> 64) as u64 & LOW) * LOW);
    select_unpredictable(carried, sum.wrapping_add(LOW), sum)
}

/// It is below p if y is.
#[inline(always)]
fn product<const VECTOR: bool>(x: u64, y: u64) -> u64 {
    if !VECTOR {
        return reduce(loose_product(x, y));
    }
    let (low, high) = ((x & LOW) * (y & LOW), (x >> 32) * (y >> 32));
    let first = (x & LOW) * (y >> 32) + (low >> 32);
    let second = (x >> 32) * (y & LOW) + (first & LOW);
    montgomery(second << 32 | low & LOW, high + (first >> 32) + (second >> 32))
}

/// It may be p or more.
#[inline(always)]
fn square<const VECTOR: bool>(x: u64) -> u64 {
    if !VECTOR {
        return loose_product(x, x);
    }
    let (low, middle, high) = ((x & LOW) * (x & LOW), (x & LOW) * (x >> 32), (x >> 32) * (x >> 32));
    montgomery(low.wrapping_add(middle << 33), high + ((middle + (low >> 33)) >> 31))
}

/// In two loops, as one over twelve elements ends in a masked store with AVX-512, for which the next load must wait.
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

/// Each link squares so many times, and multiplies by what an earlier one started with.
#[inline(always)]
fn raise<const VECTOR: bool, const N: usize>(x: &mut Lanes<N>, chain: &[(u32, usize)]) {
    let mut starts = [*x; 5];
    for (link, &(squarings, factor)) in chain.iter().enumerate() {
        if let Some(start) = starts.get_mut(link) {
            *start = *x;
        }
        for _ in 0..squarings {
            update(x, |_, own| square::<VECTOR>(own));
        }
        let factors = starts[factor].as_flattened();
        update(x, |at, own| product::<VECTOR>(own, factors[at]));
    }
}

/// In the extension by z^3 = z + 1, by Karatsuba's six products.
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
                    let (own, times) = ([x0[state], x1[state], x2[state]], cubic_product::<VECTOR>);
                    let second = times(own, own);
                    [x0[state], x1[state], x2[state]] = times(times(second, second), times(second, own));
                }
            }
        }
        Sbox::None => {}
    }
}

/// Element i is the sum of `row[k] x[i + k]`, where `x[N + k]` is `sign * x[k]`.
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

/// The sums and the differences of the two halves.
#[inline(always)]
fn split<const HALF: usize>(x: &[i64]) -> ([i64; HALF], [i64; HALF]) {
    (from_fn(|i| x[i] + x[HALF + i]), from_fn(|i| x[i] - x[HALF + i]))
}

#[inline(always)]
fn join<const HALF: usize, const N: usize>(a: [i64; HALF], b: [i64; HALF]) -> [i64; N] {
    from_fn(|i| if i < HALF { a[i] + b[i] } else { a[i - HALF] - b[i - HALF] })
}

/// The circulant matrix on 32-bit words. Modulo z^6 + 1, z^3 + 1 and z^3 - 1, its entries are powers of two.
#[inline(always)]
fn circulant(x: [i64; WIDTH]) -> [i64; WIDTH] {
    let ((row, row6), (x, x6)) = (split::<6>(&from_fn::<_, WIDTH, _>(|k| CIRCULANT[k].into())), split::<6>(&x));
    let ((row1, row3), (x1, x3)) = (split::<3>(&row), split::<3>(&x));
    let sums = join::<3, 6>(correlate(from_fn(|k| row1[k] / 4), x1, 1), correlate(from_fn(|k| row3[k] / 4), x3, -1));
    join(sums, correlate(from_fn(|k| row6[k] / 2), x6, -1))
}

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
                // Both are below 2^40, and 2^64 = 2^32 - 1. `high << 32` is at most p - 1.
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
fn permute_by<const VECTOR: bool, const N: usize>(hash: Hash, states: &mut [State; N]) {
    let parameters = hash.parameters();
    let mut x: Lanes<N> = from_fn(|lane| from_fn(|state| reduce(states[state][lane])));
    for step in &parameters.steps {
        // A loop, so that the linear layer is inlined once.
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

/// Twelve elements fill three vectors of AVX2, and AVX-512 gains nothing on them.
#[multiversion(targets("x86_64+avx2"))]
pub fn permute(hash: Hash, state: &mut State) {
    permute_by::<{ target_cfg_f!(target_feature = "avx2") }, 1>(hash, std::array::from_mut(state));
}

// `target_cfg_f` sees the features that are listed, and not those that they imply.
#[multiversion(targets("x86_64+avx2+avx512f+avx512vl", "x86_64+avx2"))]
fn permute_group(hash: Hash, states: &mut [State; GROUP]) {
    if target_cfg_f!(target_feature = "avx2") {
        permute_by::<true, GROUP>(hash, states);
    } else {
        states.iter_mut().for_each(|state| permute(hash, state));
    }
}

/// The items of one task: a group, unless that would leave cores idle.
fn task_size(items: usize) -> usize {
    if items >= GROUP * rayon::current_num_threads() { GROUP } else { 1 }
}

/// Permutes each state, on all cores.
pub fn permute_all(hash: Hash, states: &mut [State]) {
    states.par_chunks_mut(task_size(states.len())).for_each(|states| match states.as_mut_array() {
        Some(group) => permute_group(hash, group),
        None => states.iter_mut().for_each(|state| permute(hash, state)),
    });
}

pub fn hash_elements(hash: Hash, elements: &[u64]) -> Digest {
    hash.parameters().sponge(elements, |state, _| permute(hash, state))
}

/// Gives each row of `columns` elements its digest, on all cores.
pub fn hash_rows(hash: Hash, elements: &[u64], columns: usize, digests: &mut [Digest]) {
    let size = task_size(digests.len());
    digests.par_chunks_mut(size).enumerate().for_each(|(task, digests)| {
        let row = |index: usize| &elements[(task * size + index) * columns..][..columns];
        match digests.as_mut_array() {
            Some(group) => *group = hash.parameters().sponges(from_fn(row), |states, _| permute_group(hash, states)),
            None => (0..).zip(digests).for_each(|(index, digest)| *digest = hash_elements(hash, row(index))),
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field::{EDGES, mul, pow};
    use crate::ops::hash::rescue::tests::{oracle_permutation, states};

    /// A processor runs only its own forms otherwise.
    #[test]
    fn every_form_is_the_oracles() {
        for hash in Hash::ALL {
            for start in states(2 * GROUP).as_chunks::<GROUP>().0 {
                let mut forms = [*start; 3];
                permute_by::<true, GROUP>(hash, &mut forms[0]);
                forms[1].as_chunks_mut().0.iter_mut().for_each(|state| permute_by::<true, 1>(hash, state));
                forms[2].as_chunks_mut().0.iter_mut().for_each(|state| permute_by::<false, 1>(hash, state));
                assert_eq!(forms, [start.map(|state| oracle_permutation(hash, state)); 3], "{hash:?}");
            }
        }
    }

    /// After one round a state is as good as random, and takes none of the rare carries.
    #[test]
    fn the_arithmetic_holds_at_the_edges() {
        let over_2_64 = |x| mul(x, pow(2, 128));
        for (x, y) in EDGES.into_iter().flat_map(|x| EDGES.map(|y| (x, reduce(y)))) {
            assert_eq!([product::<false>(x, y), product::<true>(x, y)], [mul(x, y), over_2_64(mul(x, y))]);
            assert_eq!([square::<false>(x), square::<true>(x)].map(reduce), [mul(x, x), over_2_64(mul(x, x))]);
            assert_eq!(plus(reduce(x), y), crate::field::add(x, y));
        }
    }
}

/// The digest that a launch in `mode` stores for row `index` of the rows of 8 in `input`.
pub fn digest_in_mode(hash: Hash, mode: Mode, input: &[u64], index: usize) -> Digest {
    match mode {
        Mode::Full => hash_elements(hash, &input[RATE * index..][..RATE]),
        Mode::ComputeOnly if index.is_multiple_of(32) => hash_elements(hash, &input[index..][..RATE]),
        Mode::ComputeOnly => [0; 4],
        Mode::DataOnly => hash.parameters().sponge(&input[RATE * index..][..RATE], |_, _| {}),
    }
}
