//! The permutations by their definition, in plain field arithmetic.

use super::{Digest, Hash, Sbox, State, Step};
use crate::field::{add, mul, pow};
use std::array::from_fn;

/// 1/7 modulo p - 1.
const ONE_SEVENTH: u64 = 10_540_996_611_094_048_183;

/// A product in the extension by z^3 = z + 1.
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

/// Permutes `state`, and shows it to `watch` after each round, with the round's number.
pub fn permute(hash: Hash, state: &mut State, mut watch: impl FnMut(usize, &State)) {
    let parameters = hash.parameters();
    for Step { sbox, constants, ends } in &parameters.steps {
        let linear = |x: State| {
            let row = |i: usize| parameters.matrix[i].iter().zip(x).map(|(&entry, x)| mul(entry, x)).fold(0, add);
            from_fn(|i| add(if *sbox == Sbox::Cubic { x[i] } else { row(i) }, constants[i]))
        };
        *state =
            if parameters.is_miden { substitute(*sbox, linear(*state)) } else { linear(substitute(*sbox, *state)) };
        ends.inspect(|&round| watch(round, state));
    }
}

pub fn hash_elements(hash: Hash, elements: &[u64]) -> Digest {
    hash.parameters().sponge(elements, |state, _| permute(hash, state, |_, _| {}))
}
