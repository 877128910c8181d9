//! The Poseidon2 permutation, written straight from its definition in plain field arithmetic.

use super::constants::{BLOCK_ROW, ROUNDS, active_lanes, diagonal, fraction, round_constants};
use crate::field::{Element, add, residue};
use crate::ops::hash::State;
use std::array::from_fn;

/// Multiplies by the matrix with these entries, by row and column.
pub fn multiply<F: Element, const WIDTH: usize>(x: [F; WIDTH], entry: impl Fn(usize, usize) -> u64) -> [F; WIDTH] {
    from_fn(|row| F::sum((0..WIDTH).map(|column| F::of(entry(row, column)).times(x[column]))))
}

/// An entry of the full rounds' matrix, which consists of equal 4 x 4 blocks. Those on its diagonal are doubled.
fn external(row: usize, column: usize) -> u64 {
    residue(BLOCK_ROW[(column + 4 - row % 4) % 4] << u32::from(row / 4 == column / 4))
}

/// The partial rounds' matrix, as a function that gives its entries.
pub fn internal<const WIDTH: usize>() -> impl Fn(usize, usize) -> u64 + Copy {
    let entries: [u64; WIDTH] = from_fn(|lane| diagonal(WIDTH)[lane]).map(|(n, k)| fraction(n.into(), 1 << k));
    move |row, column| if row == column { add(1, entries[row]) } else { 1 }
}

/// Permutes the first `WIDTH` lanes of `state`. `watch` gets each round's number, from 0, and its S-boxes' inputs.
pub fn permute<F: Element, const WIDTH: usize>(state: &mut State<F>, mut watch: impl FnMut(usize, &[F])) {
    let (mut x, internal) = (multiply::<F, WIDTH>(from_fn(|lane| state[lane]), external), internal::<WIDTH>());
    for round in 0..ROUNDS {
        let lanes = active_lanes(WIDTH, round);
        x = from_fn(|lane| x[lane].plus(F::of(round_constants(WIDTH)[round][lane])));
        watch(round, &x[..lanes]);
        x[..lanes].iter_mut().for_each(|x| *x = x.power(7));
        x = if lanes == 1 { multiply(x, internal) } else { multiply(x, external) };
    }
    state[..WIDTH].copy_from_slice(&x);
}
