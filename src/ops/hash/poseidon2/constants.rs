//! The constants of Plonky3's `default_goldilocks_poseidon2_8` and `default_goldilocks_poseidon2_12`.

use crate::field::{P, inverse, mul, residue};
use crate::ops::hash::State;
use std::collections::VecDeque;
use std::sync::LazyLock;

/// The full rounds before the partial rounds, and again after them.
pub const HALF_ROUNDS: usize = 4;
pub const PARTIAL_ROUNDS: usize = 22;
pub const ROUNDS: usize = 2 * HALF_ROUNDS + PARTIAL_ROUNDS;

/// The first row of the circulant 4 x 4 block of the full rounds' matrix.
pub const BLOCK_ROW: [i128; 4] = [2, 3, 1, 1];

/// The partial rounds' matrix is all ones plus a diagonal. An entry `(n, k)` of the diagonal is n / 2^k.
pub const fn diagonal(width: usize) -> &'static [(i64, u32)] {
    if width == 8 {
        &[(-2, 0), (1, 0), (2, 0), (1, 1), (3, 0), (-1, 1), (-3, 0), (-4, 0)]
    } else {
        &[(-2, 0), (1, 0), (2, 0), (1, 1), (3, 0), (4, 0), (-1, 1), (-3, 0), (-4, 0), (1, 2), (-1, 2), (1, 3)]
    }
}

/// numerator / denominator in the field.
pub fn fraction(numerator: i128, denominator: u64) -> u64 {
    mul(residue(numerator), inverse(denominator))
}

/// The lanes that have an S-box and a constant in a round. Rounds are counted from 0.
pub fn active_lanes(width: usize, round: usize) -> usize {
    if (HALF_ROUNDS..HALF_ROUNDS + PARTIAL_ROUNDS).contains(&round) { 1 } else { width }
}

/// The Grain LFSR of the Poseidon paper, as a stream of field elements.
fn grain(width: usize) -> impl Iterator<Item = u64> {
    // The seed says: a prime field, an S-box x^a, the field's bits, the width, and the numbers of rounds.
    let fields = [(1, 2), (0, 4), (64, 12), (width, 12), (2 * HALF_ROUNDS, 10), (PARTIAL_ROUNDS, 10), (usize::MAX, 30)];
    let bits_of = |(value, bits): (usize, usize)| (0..bits).rev().map(move |bit| (value >> bit & 1) as u64);
    let mut register = VecDeque::from_iter(fields.into_iter().flat_map(bits_of));
    let step = move || {
        let bit = [0, 13, 23, 38, 51, 62].into_iter().fold(0, |sum, tap| sum ^ register[tap]);
        register.pop_front();
        register.push_back(bit);
        bit
    };
    // The bits come in pairs, and the second of a pair is kept if the first is 1.
    let mut raw = std::iter::repeat_with(step).skip(160);
    let mut kept = std::iter::from_fn(move || raw.next().zip(raw.next())).filter(|pair| pair.0 == 1);
    std::iter::repeat_with(move || kept.by_ref().take(64).fold(0, |word, pair| word << 1 | pair.1))
        .filter(|&word| word < P)
}

/// Each round's constants. A lane that has no S-box in the round has the constant 0.
pub fn round_constants(width: usize) -> &'static [State; ROUNDS] {
    fn generate<const WIDTH: usize>() -> [State; ROUNDS] {
        let (mut stream, mut rounds) = (grain(WIDTH), [State::default(); ROUNDS]);
        for (round, constants) in rounds.iter_mut().enumerate() {
            constants[..active_lanes(WIDTH, round)].iter_mut().zip(&mut stream).for_each(|(to, from)| *to = from);
        }
        rounds
    }
    static ALL: [LazyLock<[State; ROUNDS]>; 2] = [LazyLock::new(generate::<8>), LazyLock::new(generate::<12>)];
    &ALL[usize::from(width == 12)]
}
