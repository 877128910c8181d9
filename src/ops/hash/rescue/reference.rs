//! The Rescue permutations, written straight from their definitions in plain field arithmetic.

use super::parameters::{Rescue, Sbox, Step};
use crate::field::Element;
use crate::ops::hash::State;
use std::array::from_fn;

/// The inverse of 7 modulo p - 1, which is the exponent of the inverse S-box.
const ONE_SEVENTH: u64 = 10_540_996_611_094_048_183;

/// Multiplies in the cubic extension field, where z^3 = z + 1.
fn cubic_product<F: Element>(a: [F; 3], b: [F; 3]) -> [F; 3] {
    let term = |power: usize| F::sum((0..3).filter_map(|i| Some(a[i].times(*b.get(power.checked_sub(i)?)?))));
    let [c0, c1, c2, c3, c4] = from_fn(term);
    [c0.plus(c3), c1.plus(c3).plus(c4), c2.plus(c4)]
}

fn substitute<F: Element>(sbox: Sbox, mut state: State<F>) -> State<F> {
    match sbox {
        Sbox::Forward => state.map(|x| x.power(7)),
        Sbox::Inverse => state.map(|x| x.power(ONE_SEVENTH)),
        Sbox::Cubic => {
            state.as_chunks_mut().0.iter_mut().for_each(|x| *x = (1..7).fold(*x, |power, _| cubic_product(power, *x)));
            state
        }
        Sbox::None => state,
    }
}

/// Permutes `state`. After each round, `watch` is called with the round's number, from 1, and the state.
pub fn permute<F: Element>(hash: Rescue, state: &mut State<F>, mut watch: impl FnMut(usize, &State<F>)) {
    let parameters = hash.parameters();
    for Step { sbox, constants, ends_round } in &parameters.steps {
        let linear = |x: State<F>| {
            let row = |i: usize| F::sum(parameters.matrix[i].iter().zip(x).map(|(&entry, x)| F::of(entry).times(x)));
            from_fn(|i| if *sbox == Sbox::Cubic { x[i] } else { row(i) }.plus(F::of(constants[i])))
        };
        *state =
            if parameters.is_miden { substitute(*sbox, linear(*state)) } else { linear(substitute(*sbox, *state)) };
        ends_round.inspect(|&round| watch(round, state));
    }
}
