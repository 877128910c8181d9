//! The Poseidon2 permutation on the CPU: for one state in scalar code, and for a group of states in code that the
//! compiler vectorises. As in the kernel, the linear layers are exact sums, which are reduced only before an S-box.
#![allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]

use super::constants::{HALF_ROUNDS, PARTIAL_ROUNDS, ROUNDS, diagonal, round_constants};
use crate::field::{plus, reduce};
use crate::ops::hash::State;
use crate::ops::hash::products::{LOW, loose_product, product, square, whole_product};
use crate::ops::hash::sponge::GROUP;
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use std::array::from_fn;
use std::hint::{black_box, cold_path};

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

/// One lane of a state, as an unreduced sum. It may grow to nearly 2^30 times a u64, with either sign.
trait Sum: Copy {
    /// Whether the S-boxes use Montgomery products, whose factors of 2^-64 cancel.
    const VECTOR: bool;

    fn of(word: u64) -> Self;
    /// The last product of an S-box. It is at most twice as long as a u64.
    fn of_product(x: u64, y: u64) -> Self;
    /// `self` + `factor` * `other`.
    fn add_times(self, factor: i64, other: Self) -> Self;
    /// `self` / 2^`bits` modulo p.
    fn divided(self, bits: u32) -> Self;
    /// A u64 that is congruent to `self` + `constant`, and may be p or more.
    fn reduced(self, constant: u64) -> u64;
    /// The two words in which it is stored.
    fn words(self) -> [u64; 2];
    fn from_words(words: [u64; 2]) -> Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.add_times(1, other)
    }
}

/// The scalar form.
impl Sum for i128 {
    const VECTOR: bool = false;

    #[inline(always)]
    fn of(word: u64) -> Self {
        word.into()
    }

    #[inline(always)]
    fn of_product(x: u64, y: u64) -> Self {
        let whole = u128::from(x) * u128::from(y);
        let (w2, w3) = ((whole >> 64) as u64 & LOW, (whole >> 96) as u64);
        Self::from(whole as u64) + Self::from(w2 * LOW) - Self::from(w3)
    }

    #[inline(always)]
    fn add_times(self, factor: i64, other: Self) -> Self {
        self.wrapping_add(other.wrapping_mul(factor.into()))
    }

    /// The bits that are shifted out are worth t / 2^32, which is t - 2^32 t.
    #[inline(always)]
    fn divided(self, bits: u32) -> Self {
        let t = u64::from((self as u32) << (32 - bits));
        (self >> bits).wrapping_sub(((t << 32) - t).into())
    }

    #[inline(always)]
    fn reduced(self, constant: u64) -> u64 {
        let whole = self.wrapping_add(constant.into());
        let top = (whole >> 64) as i64;
        // 2^64 is 2^32 - 1 modulo p. The top is nearly always small, and the addition then rarely wraps.
        let (sum, wrapped) = (whole as u64).overflowing_add_signed(top.wrapping_mul(LOW as i64));
        if wrapped {
            cold_path();
            return black_box(sum).wrapping_add_signed(top.signum() * LOW as i64);
        }
        sum
    }

    #[inline(always)]
    fn words(self) -> [u64; 2] {
        [self as u64, (self >> 64) as u64]
    }

    #[inline(always)]
    fn from_words([low, high]: [u64; 2]) -> Self {
        Self::from(low) | Self::from(high) << 64
    }
}

/// The vector form, low + 2^32 high. Its sums need no carry.
#[derive(Clone, Copy)]
struct Halves(i64, i64);

impl Sum for Halves {
    const VECTOR: bool = true;

    #[inline(always)]
    fn of(word: u64) -> Self {
        Self((word & LOW) as i64, (word >> 32) as i64)
    }

    /// With f = 2^32, the four words of a product divided by 2^64 are (w2 + w1) + f (w3 - w0 - w1).
    #[inline(always)]
    fn of_product(x: u64, y: u64) -> Self {
        let (w0, w1, high) = whole_product(x, y);
        Self(((high & LOW) + w1) as i64, (high >> 32) as i64 - (w0 + w1) as i64)
    }

    #[inline(always)]
    fn add_times(self, factor: i64, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0.wrapping_mul(factor)), self.1.wrapping_add(other.1.wrapping_mul(factor)))
    }

    #[inline(always)]
    fn divided(self, bits: u32) -> Self {
        let [low, high] = [self.0, self.1].map(|half| (half << (32 - bits)) & LOW as i64);
        Self((self.0 >> bits).wrapping_add(low + high), (self.1 >> bits).wrapping_sub(low))
    }

    #[inline(always)]
    fn reduced(self, constant: u64) -> u64 {
        // This is 2^30 p, and makes both halves positive.
        let bias = Self((1 << 62) + (1 << 30), (1 << 62) - (1 << 31));
        let [low, high] = self.add(bias.add(Self::of(constant))).words();
        plus(low.wrapping_add((high & !LOW) - (high >> 32)), high << 32)
    }

    #[inline(always)]
    fn words(self) -> [u64; 2] {
        [self.0 as u64, self.1 as u64]
    }

    #[inline(always)]
    fn from_words([low, high]: [u64; 2]) -> Self {
        Self(low as i64, high as i64)
    }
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
    let mut sums = [S::of(0); 4];
    each_lane!(lane < WIDTH, sums[lane % 4] = sums[lane % 4].add(x[lane]));
    each_lane!(lane < WIDTH, x[lane] = x[lane].add(sums[lane % 4]));
}

#[inline(always)]
fn mix_internal<S: Sum, const WIDTH: usize>(x: &mut [S; WIDTH]) {
    // The next S-box waits for lane 0, whose entry of the diagonal is -2. So that lane takes a short cut.
    let mut others = S::of(0);
    each_lane!(lane < WIDTH - 1, others = others.add(x[lane + 1]));
    let sum = others.add(x[0]);
    x[0] = others.add_times(-1, x[0]);
    each_lane!(lane < WIDTH - 1, {
        let ((factor, bits), x) = (diagonal(WIDTH)[lane + 1], &mut x[lane + 1]);
        *x = sum.add_times(factor, if bits == 0 { *x } else { x.divided(bits) });
    });
}

/// N states, transposed: `[word][lane][state]`. A lane is a [`Sum`] in both words, or a u64 in the first.
struct States<const WIDTH: usize, const N: usize>([[[u64; N]; WIDTH]; 2]);

impl<const WIDTH: usize, const N: usize> States<WIDTH, N> {
    #[inline(always)]
    fn get<S: Sum>(&self, lane: usize, state: usize) -> S {
        S::from_words([self.0[0][lane][state], self.0[1][lane][state]])
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, state: usize, sum: impl Sum) {
        [self.0[0][lane][state], self.0[1][lane][state]] = sum.words();
    }

    #[inline(always)]
    fn state<S: Sum>(&self, state: usize) -> [S; WIDTH] {
        let mut x = [S::of(0); WIDTH];
        each_lane!(lane < WIDTH, x[lane] = self.get(lane, state));
        x
    }

    /// Turns the u64s of the first `lanes` lanes into their seventh powers, as sums. Each product has its own loop,
    /// because the processor cannot look far enough ahead to overlap whole S-boxes.
    #[inline(always)]
    fn substitute<S: Sum>(&mut self, lanes: usize) {
        let [first, second] = &mut self.0;
        let (first, second) = (first[..lanes].as_flattened_mut(), second[..lanes].as_flattened_mut());
        let square = |x| if S::VECTOR { square::<true>(x) } else { loose_product(x, x) };
        let product = |x, y| if S::VECTOR { product::<true>(x, y) } else { loose_product(x, y) };
        for at in 0..lanes * N {
            second[at] = square(first[at]);
        }
        for at in 0..lanes * N {
            (first[at], second[at]) = (product(second[at], first[at]), square(second[at]));
        }
        for at in 0..lanes * N {
            [first[at], second[at]] = S::of_product(first[at], second[at]).words();
        }
    }

    /// Does the full rounds' linear layer, and adds the next round's constants. The results are u64s.
    #[inline(always)]
    fn mix_external<S: Sum>(&mut self, constants: &State) {
        for state in 0..N {
            let mut x = self.state::<S>(state);
            mix_external(&mut x);
            each_lane!(lane < WIDTH, self.0[0][lane][state] = x[lane].reduced(constants[lane]));
        }
    }

    /// Turns u64s into sums, from lane `first` on.
    #[inline(always)]
    fn widen<S: Sum>(&mut self, first: usize) {
        let [low, high] = self.0.each_mut().map(|words| words[first..].as_flattened_mut());
        for at in 0..(WIDTH - first) * N {
            [low[at], high[at]] = S::of(low[at]).words();
        }
    }

    /// Does the partial rounds, from u64s to u64s.
    #[inline(always)]
    fn partial_rounds<S: Sum>(&mut self, constants: &[State; ROUNDS]) {
        for first in (0..PARTIAL_ROUNDS).step_by(UNREDUCED_ROUNDS) {
            self.widen::<S>(1);
            let end = PARTIAL_ROUNDS.min(first + UNREDUCED_ROUNDS);
            for round in first..end {
                self.substitute::<S>(1);
                let constant = constants[HALF_ROUNDS + round + 1][0];
                for state in 0..N {
                    let mut x = self.state::<S>(state);
                    mix_internal(&mut x);
                    self.0[0][0][state] = x[0].reduced(constant);
                    each_lane!(lane < WIDTH - 1, self.set(lane + 1, state, x[lane + 1]));
                }
            }
            for state in 0..N {
                each_lane!(lane < WIDTH - 1, {
                    let sum: S = self.get(lane + 1, state);
                    self.0[0][lane + 1][state] = sum.reduced(constants[HALF_ROUNDS + end][lane + 1]);
                });
            }
        }
    }
}

/// The partial rounds between two reductions of every lane. A lane grows by 3.6 bits in each.
const UNREDUCED_ROUNDS: usize = 8;

#[inline(always)]
fn permute_by<S: Sum, const WIDTH: usize, const N: usize>(states: &mut [State; N]) {
    let constants = round_constants(WIDTH);
    let mut all = States::<WIDTH, N>([from_fn(|lane| from_fn(|state| states[state][lane])), [[0; N]; WIDTH]]);
    all.widen::<S>(0);
    for round in (0..=HALF_ROUNDS).chain(HALF_ROUNDS + PARTIAL_ROUNDS + 1..=ROUNDS) {
        all.mix_external::<S>(constants.get(round).unwrap_or(&[0; 12]));
        if round == HALF_ROUNDS {
            all.partial_rounds::<S>(constants);
        }
        if round < ROUNDS {
            all.substitute::<S>(WIDTH);
        }
    }
    let words = all.0[0].map(|lane| lane.map(reduce));
    for state in 0..N {
        each_lane!(lane < WIDTH, states[state][lane] = words[lane][state]);
    }
}

#[multiversion(targets("x86_64+bmi2"))]
pub fn permute<const WIDTH: usize>(state: &mut State) {
    permute_by::<i128, WIDTH, 1>(std::array::from_mut(state));
}

// `target_cfg_f` sees only the features that are listed, not those that they imply, so AVX2 is listed in both targets.
#[multiversion(targets("x86_64+avx2+avx512f+avx512vl", "x86_64+avx2"))]
pub fn permute_group<const WIDTH: usize>(states: &mut [State; GROUP]) {
    if target_cfg_f!(target_feature = "avx2") {
        permute_by::<Halves, WIDTH, GROUP>(states);
    } else {
        states.iter_mut().for_each(permute::<WIDTH>);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Hash;
    use crate::field::{EDGES, P, mul, residue};
    use crate::ops::hash::oracles::oracle_permutation;
    use crate::ops::hash::tests::states;

    /// The largest sum, in multiples of a u64.
    const LIMIT: i64 = (1 << 30) - 4;

    /// The other tests reach only the forms that this processor's features select.
    #[test]
    fn every_form_is_the_oracles() {
        fn check<const WIDTH: usize>(hash: Hash) {
            for start in states(2 * GROUP).as_chunks::<GROUP>().0 {
                let mut forms = [*start; 2];
                permute_by::<Halves, WIDTH, GROUP>(&mut forms[0]);
                forms[1].iter_mut().for_each(permute::<WIDTH>);
                assert_eq!(forms, [start.map(|state| oracle_permutation(hash, state)); 2]);
            }
        }
        check::<8>(Hash::Poseidon2W8);
        check::<12>(Hash::Poseidon2);
    }

    /// Whole permutations never come near the largest sums.
    #[test]
    fn sums_hold_at_their_limits() {
        let ends = [0, 1, -1, LOW as i64, -(LOW as i64), 1 << 32, LIMIT << 32, -LIMIT << 32];
        for (low, high) in ends.into_iter().flat_map(|low| ends.map(|high| (low, high))) {
            let (halves, whole) = (Halves(low, high), i128::from(low) + (i128::from(high) << 32));
            for constant in [0, P - 1] {
                let reduced = [halves.reduced(constant), whole.reduced(constant)].map(reduce);
                assert_eq!(reduced, [residue(whole + i128::from(constant)); 2]);
            }
            for bits in 1..=3 {
                let quotients = [halves.divided(bits).reduced(0), whole.divided(bits).reduced(0)];
                assert_eq!(quotients.map(|x| mul(x, 1 << bits)), [residue(whole); 2]);
            }
        }
        for (x, y) in EDGES.into_iter().flat_map(|x| EDGES.map(|y| (x, y))) {
            let products = [mul(Halves::of_product(x, y).reduced(0), LOW), reduce(i128::of_product(x, y).reduced(0))];
            assert_eq!(products, [mul(x, y); 2]);
        }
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
