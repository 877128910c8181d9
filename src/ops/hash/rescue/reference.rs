//! The Rescue permutations, written straight from their definitions in plain field arithmetic.

use super::parameters::{Rescue, Sbox, Step};
use crate::field::{add, mul, pow};
use crate::ops::hash::State;
use std::array::from_fn;

/// The inverse of 7 modulo p - 1, which is the exponent of the inverse S-box.
const ONE_SEVENTH: u64 = 10_540_996_611_094_048_183;

/// Multiplies in the cubic extension field, where z^3 = z + 1.
fn cubic_product(a: [u64; 3], b: [u64; 3]) -> [u64; 3] {
    let term = |power: usize| (0..3).filter_map(|i| Some(mul(a[i], *b.get(power.checked_sub(i)?)?))).fold(0, add);
    let [c0, c1, c2, c3, c4] = from_fn(term);
    [add(c0, c3), add(add(c1, c3), c4), add(c2, c4)]
}

fn substitute(sbox: Sbox, mut state: State) -> State {
    match sbox {
        Sbox::Forward => state.map(|x| pow(x, 7)),
        Sbox::Inverse => state.map(|x| pow(x, ONE_SEVENTH)),
        Sbox::Cubic => {
            state.as_chunks_mut().0.iter_mut().for_each(|x| *x = (1..7).fold(*x, |power, _| cubic_product(power, *x)));
            state
        }
        Sbox::None => state,
    }
}

/// Permutes `state`. After each round, `watch` is called with the round's number, from 1, and the state.
pub fn permute(hash: Rescue, state: &mut State, mut watch: impl FnMut(usize, &State)) {
    let parameters = hash.parameters();
    for Step { sbox, constants, ends_round } in &parameters.steps {
        let linear = |x: State| {
            let row = |i: usize| parameters.matrix[i].iter().zip(x).map(|(&entry, x)| mul(entry, x)).fold(0, add);
            from_fn(|i| add(if *sbox == Sbox::Cubic { x[i] } else { row(i) }, constants[i]))
        };
        *state =
            if parameters.is_miden { substitute(*sbox, linear(*state)) } else { linear(substitute(*sbox, *state)) };
        ends_round.inspect(|&round| watch(round, state));
    }
}
