//! The CPU back end: the kernels' arithmetic on all twelve elements side by side, in a form that vectorises.

use super::constants::CIRCULANT;
use super::{Digest, Hash, Parameters, Sbox, State, Step, WIDTH};
use crate::field::{P, add, reduce};
use multiversion::multiversion;
use std::array::from_fn;
use std::hint::select_unpredictable;

const LOW: u64 = 0xFFFF_FFFF;

/// (low + 2^64 high) / 2^64, which is below p if `high` is. As in the kernels, no power needs converting.
#[inline(always)]
fn montgomery(low: u64, high: u64) -> u64 {
    let m = low.wrapping_add(low << 32);
    let multiple = m.wrapping_sub(m >> 32).wrapping_sub((m < low).into());
    high.wrapping_sub(multiple).wrapping_add(select_unpredictable(high < multiple, P, 0))
}

/// The product over 2^64. Vector units multiply 32 bits at a time, and that is what `HALVES` does.
#[inline(always)]
fn product<const HALVES: bool>(x: u64, y: u64) -> u64 {
    if !HALVES {
        let whole = u128::from(x) * u128::from(y);
        return montgomery(whole as u64, (whole >> 64) as u64);
    }
    let (low, high) = ((x & LOW) * (y & LOW), (x >> 32) * (y >> 32));
    let first = (x & LOW) * (y >> 32) + (low >> 32);
    let second = (x >> 32) * (y & LOW) + (first & LOW);
    montgomery(second << 32 | low & LOW, high + (first >> 32) + (second >> 32))
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]
fn times<const HALVES: bool>(mut x: State, y: State) -> State {
    for lane in 0..WIDTH {
        x[lane] = product::<HALVES>(x[lane], y[lane]);
    }
    x
}

/// x^(2^count) * y.
#[inline(always)]
fn raise<const HALVES: bool>(mut x: State, count: u32, y: State) -> State {
    for _ in 0..count {
        x = times::<HALVES>(x, x);
    }
    times::<HALVES>(x, y)
}

/// In the extension by z^3 = z + 1, over 2^64.
fn cubic_product(a: [u64; 3], [b0, b1, b2]: [u64; 3]) -> [u64; 3] {
    let (b02, b12) = (add(b0, b2), add(b1, b2));
    [[b0, b2, b1], [b1, b02, b12], [b2, b1, b02]]
        .map(|row| a.iter().zip(row).map(|(&a, b)| product::<false>(a, b)).fold(0, add))
}

/// `csrc/rescue.cuh` explains the chain of products.
#[inline(always)]
fn substitute<const HALVES: bool>(sbox: Sbox, mut x: State) -> State {
    match sbox {
        Sbox::Forward | Sbox::Inverse => {
            let square = times::<HALVES>(x, x);
            let r1 = times::<HALVES>(square, square);
            let seventh = times::<HALVES>(times::<HALVES>(square, x), r1);
            if sbox == Sbox::Forward {
                return seventh;
            }
            let r2 = raise::<HALVES>(r1, 3, r1);
            let r4 = raise::<HALVES>(r2, 6, r2);
            let r10 = raise::<HALVES>(raise::<HALVES>(r4, 12, r4), 6, r2);
            raise::<HALVES>(raise::<HALVES>(raise::<HALVES>(r10, 31, r10), 1, r10), 2, seventh)
        }
        Sbox::Cubic => {
            for own in x.as_chunks_mut().0 {
                let square = cubic_product(*own, *own);
                *own = cubic_product(cubic_product(square, square), cubic_product(square, *own));
            }
            x
        }
        Sbox::None => x,
    }
}

#[inline(always)]
fn linear(parameters: &Parameters, Step { sbox, constants, .. }: &Step, x: State) -> State {
    let mut mixed = x;
    if !parameters.is_circulant {
        mixed =
            parameters.matrix.map(|row| row.iter().zip(x).map(|(&entry, x)| crate::field::mul(entry, x)).fold(0, add));
    } else if *sbox != Sbox::Cubic {
        let (twice, mut low, mut high): ([u64; 2 * WIDTH], _, _) =
            (from_fn(|lane| x[lane % WIDTH]), [0; WIDTH], [0; WIDTH]);
        for (shift, entry) in CIRCULANT.into_iter().enumerate() {
            for lane in 0..WIDTH {
                low[lane] += (twice[lane + shift] & LOW) * u64::from(entry);
                high[lane] += (twice[lane + shift] >> 32) * u64::from(entry);
            }
        }
        // 2^64 = 2^32 - 1.
        mixed = from_fn(|lane| add(high[lane] << 32, low[lane] + (high[lane] >> 32) * LOW));
    }
    from_fn(|lane| add(mixed[lane], constants[lane]))
}

#[inline(always)]
fn permute_by<const HALVES: bool>(parameters: &Parameters, state: &mut State) {
    let mut x = state.map(reduce);
    for step in &parameters.steps {
        x = if parameters.is_miden { linear(parameters, step, x) } else { x };
        x = substitute::<HALVES>(step.sbox, x);
        x = if parameters.is_miden { x } else { linear(parameters, step, x) };
    }
    *state = x;
}

#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
pub fn permute(hash: Hash, state: &mut State) {
    if multiversion::target::target_cfg_f!(target_feature = "avx2") {
        permute_by::<true>(hash.parameters(), state);
    } else {
        permute_by::<false>(hash.parameters(), state);
    }
}

pub fn hash_elements(hash: Hash, elements: &[u64]) -> Digest {
    hash.parameters().sponge(elements, |state, _| permute(hash, state))
}
