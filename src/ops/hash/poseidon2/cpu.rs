//! The Poseidon2 permutation on the CPU: for one state in scalar code, and for a group of states in vector code.
//! As in the kernel, the linear layers are exact sums, which are reduced only before an S-box.
#![allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]

use super::constants::{HALF_ROUNDS, PARTIAL_ROUNDS, ROUNDS, diagonal, round_constants};
use super::sums::{Halves, Sum};
use crate::field::reduce;
use crate::field::word::Word;
use crate::ops::hash::State;
use crate::ops::hash::sponge::GROUP;
use multiversion::multiversion;
use std::array::from_fn;

/// Runs `$body` for each `$lane` below `$width`. The compiler would not unroll so large a loop. It would then vectorise
/// across the lanes and not across the states, and would not see the diagonal's entries as constants.
macro_rules! each_lane {
    ($lane:ident < $width:expr, $body:expr) => { each_lane!($lane, $width, $body, 0 1 2 3 4 5 6 7 8 9 10 11) };
    ($lane:ident, $width:expr, $body:expr, $($number:literal)*) => {{$(
        if let Some($lane) = Some($number).filter(|&lane: &usize| lane < $width) {
            $body
        }
    )*}};
}

#[inline(always)]
fn mix_external<S: Sum, const WIDTH: usize>(x: &mut [S; WIDTH]) {
    each_lane!(block < WIDTH / 4, {
        let block = &mut x.as_chunks_mut().0[block];
        let [a, b, c, d] = *block;
        let (front, back) = (a.add(b), c.add(d));
        let (first, second) = (front.add(back).add(b), front.add(back).add(d));
        *block = [first.add(front), first.add_times(2, c), second.add(back), second.add_times(2, a)];
    });
    let mut sums = [S::zero(); 4];
    each_lane!(lane < WIDTH, sums[lane % 4] = sums[lane % 4].add(x[lane]));
    each_lane!(lane < WIDTH, x[lane] = x[lane].add(sums[lane % 4]));
}

#[inline(always)]
fn mix_internal<S: Sum, const WIDTH: usize>(x: &mut [S; WIDTH]) {
    // The next S-box waits for lane 0, whose entry of the diagonal is -2. So that lane takes a short cut.
    let mut others = S::zero();
    each_lane!(lane < WIDTH - 1, others = others.add(x[lane + 1]));
    let sum = others.add(x[0]);
    x[0] = others.add_times(-1, x[0]);
    each_lane!(lane < WIDTH - 1, {
        let ((factor, bits), x) = (diagonal(WIDTH)[lane + 1], &mut x[lane + 1]);
        *x = sum.add_times(factor, if bits == 0 { *x } else { x.divided(bits) });
    });
}

/// States, transposed: `[word][lane][state]`, with N words for a lane of all the states. A lane is a [`Sum`] in both
/// words, or a u64 in the first.
struct States<S: Sum, const WIDTH: usize, const N: usize>([[[S::Word; N]; WIDTH]; 2]);

impl<S: Sum, const WIDTH: usize, const N: usize> States<S, WIDTH, N> {
    #[inline(always)]
    fn get(&self, lane: usize, state: usize) -> S {
        S::from_words([self.0[0][lane][state], self.0[1][lane][state]])
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, state: usize, sum: S) {
        [self.0[0][lane][state], self.0[1][lane][state]] = sum.words();
    }

    #[inline(always)]
    fn state(&self, state: usize) -> [S; WIDTH] {
        let mut x = [S::zero(); WIDTH];
        each_lane!(lane < WIDTH, x[lane] = self.get(lane, state));
        x
    }

    /// Turns the u64s of the first `lanes` lanes into their seventh powers, as sums. Each product has its own loop,
    /// because the processor cannot look far enough ahead to overlap whole S-boxes.
    #[inline(always)]
    fn substitute(&mut self, lanes: usize) {
        let [first, second] = &mut self.0;
        let (first, second) = (first[..lanes].as_flattened_mut(), second[..lanes].as_flattened_mut());
        for at in 0..lanes * N {
            second[at] = S::square(first[at]);
        }
        for at in 0..lanes * N {
            (first[at], second[at]) = (S::product(second[at], first[at]), S::square(second[at]));
        }
        for at in 0..lanes * N {
            [first[at], second[at]] = S::of_product(first[at], second[at]).words();
        }
    }

    /// Does the full rounds' linear layer, and adds the next round's constants. The results are u64s.
    #[inline(always)]
    fn mix_external(&mut self, constants: &State) {
        for state in 0..N {
            let mut x = self.state(state);
            mix_external(&mut x);
            each_lane!(lane < WIDTH, self.0[0][lane][state] = x[lane].reduced(constants[lane]));
        }
    }

    /// Turns u64s into sums, from lane `first` on.
    #[inline(always)]
    fn widen(&mut self, first: usize) {
        let [low, high] = self.0.each_mut().map(|words| words[first..].as_flattened_mut());
        for at in 0..(WIDTH - first) * N {
            [low[at], high[at]] = S::of(low[at]).words();
        }
    }

    /// Does the partial rounds, from u64s to u64s.
    #[inline(always)]
    fn partial_rounds(&mut self, constants: &[State; ROUNDS]) {
        for first in (0..PARTIAL_ROUNDS).step_by(UNREDUCED_ROUNDS) {
            self.widen(1);
            let end = PARTIAL_ROUNDS.min(first + UNREDUCED_ROUNDS);
            for round in first..end {
                self.substitute(1);
                let constant = constants[HALF_ROUNDS + round + 1][0];
                for state in 0..N {
                    let mut x = self.state(state);
                    mix_internal(&mut x);
                    self.0[0][0][state] = x[0].reduced(constant);
                    each_lane!(lane < WIDTH - 1, self.set(lane + 1, state, x[lane + 1]));
                }
            }
            for state in 0..N {
                each_lane!(lane < WIDTH - 1, {
                    let sum = self.get(lane + 1, state);
                    self.0[0][lane + 1][state] = sum.reduced(constants[HALF_ROUNDS + end][lane + 1]);
                });
            }
        }
    }
}

/// The partial rounds between two reductions of every lane. A lane grows by 3.6 bits in each.
const UNREDUCED_ROUNDS: usize = 8;

#[inline(always)]
fn permute_by<S: Sum, const WIDTH: usize, const N: usize>(states: &mut [State]) {
    let (constants, per_word) = (round_constants(WIDTH), S::Word::STATES);
    let words = from_fn(|lane| from_fn(|word| S::Word::from_fn(|at| states[word * per_word + at][lane])));
    let mut all = States::<S, WIDTH, N>([words, [[S::Word::of(0); N]; WIDTH]]);
    all.widen(0);
    for round in (0..=HALF_ROUNDS).chain(HALF_ROUNDS + PARTIAL_ROUNDS + 1..=ROUNDS) {
        all.mix_external(constants.get(round).unwrap_or(&[0; 12]));
        if round == HALF_ROUNDS {
            all.partial_rounds(constants);
        }
        if round < ROUNDS {
            all.substitute(WIDTH);
        }
    }
    let words = all.0[0].map(|lane| lane.map(|word| S::Word::from_fn(|at| reduce(word.at(at)))));
    for state in 0..N * per_word {
        each_lane!(lane < WIDTH, states[state][lane] = words[lane][state / per_word].at(state % per_word));
    }
}

#[multiversion(targets("x86_64+bmi2"))]
pub fn permute<const WIDTH: usize>(state: &mut State) {
    permute_by::<i128, WIDTH, 1>(std::slice::from_mut(state));
}

#[cfg(target_feature = "avx512f")]
pub fn permute_group<const WIDTH: usize>(states: &mut [State; GROUP]) {
    permute_by::<Halves<wide::u64x8>, WIDTH, { GROUP / 8 }>(states);
}

// `target_cfg_f` sees only the features that are listed, not those that they imply, so AVX2 is listed in both targets.
#[cfg(not(target_feature = "avx512f"))]
#[multiversion(targets("x86_64+avx2+avx512f+avx512vl", "x86_64+avx2"))]
pub fn permute_group<const WIDTH: usize>(states: &mut [State; GROUP]) {
    if multiversion::target::target_cfg_f!(target_feature = "avx2") {
        permute_by::<Halves<crate::field::word::Single>, WIDTH, GROUP>(states);
    } else {
        states.iter_mut().for_each(permute::<WIDTH>);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Hash;
    use crate::field::word::Single;
    use crate::ops::hash::oracles::oracle_permutation;
    use crate::ops::hash::poseidon2::sums::tests::LIMIT;
    use crate::ops::hash::tests::states;

    /// The other tests reach only the forms that this processor's features select.
    #[test]
    fn every_form_is_the_oracles() {
        fn check<const WIDTH: usize>(hash: Hash) {
            for start in states(2 * GROUP).as_chunks::<GROUP>().0 {
                let mut forms = [*start; 3];
                permute_by::<Halves<Single>, WIDTH, GROUP>(&mut forms[0]);
                permute_by::<Halves<wide::u64x8>, WIDTH, { GROUP / 8 }>(&mut forms[1]);
                forms[2].iter_mut().for_each(permute::<WIDTH>);
                assert_eq!(forms, [start.map(|state| oracle_permutation(hash, state)); 3]);
            }
        }
        check::<8>(Hash::Poseidon2W8);
        check::<12>(Hash::Poseidon2);
    }

    /// Follows a bound on each lane, in multiples of a u64, through the partial rounds.
    #[test]
    fn no_sum_outgrows_its_limit() {
        for diagonal in [8, 12].map(diagonal) {
            let mut bounds = vec![1; diagonal.len()];
            for _ in 0..UNREDUCED_ROUNDS {
                bounds[0] = 2;
                let sum: i64 = bounds.iter().sum();
                // The sum includes the lane itself, and a division adds up to two u64s.
                for (bound, &(factor, bits)) in bounds.iter_mut().zip(diagonal) {
                    *bound = sum + if bits == 0 { ((factor + 1).abs() - 1) * *bound } else { (*bound >> bits) + 3 };
                }
            }
            assert!(bounds.iter().all(|&bound| bound <= LIMIT), "{bounds:?}");
        }
    }
}
