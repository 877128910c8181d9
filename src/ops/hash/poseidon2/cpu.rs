//! The Poseidon2 permutation on the CPU: for one state in scalar code, and for a group of states in code that the
//! compiler vectorises. As in the kernel, the linear layers are exact sums, which are reduced only before an S-box.
#![allow(clippy::needless_range_loop, reason = "plain counted loops are what vectorises")]

use super::constants::{HALF_ROUNDS, PARTIAL_ROUNDS, ROUNDS, diagonal, round_constants};
use crate::field::{P, plus, reduce};
use crate::ops::hash::State;
use crate::ops::hash::products::{LOW, loose_product, product, square};
use crate::ops::hash::sponge::GROUP;
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use std::array::from_fn;

/// One lane of one or more states, as an unreduced sum. It may grow to 2^29 times a u64, with either sign.
trait Sum: Copy {
    /// The same lane as u64s.
    type Words: Copy;

    fn of(words: Self::Words) -> Self;
    fn constant(word: u64) -> Self;
    /// `self` + `factor` * `other`.
    fn add_times(self, factor: i64, other: Self) -> Self;
    /// `self` / 2^`bits` modulo p.
    fn divided(self, bits: u32) -> Self;
    /// Congruent u64s, which may be p or more.
    fn reduced(self) -> Self::Words;
    fn seventh_power(words: Self::Words) -> Self::Words;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.add_times(1, other)
    }
}

impl Sum for i128 {
    type Words = u64;

    #[inline(always)]
    fn of(word: u64) -> Self {
        word.into()
    }

    #[inline(always)]
    fn constant(word: u64) -> Self {
        word.into()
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
    fn reduced(self) -> u64 {
        let positive = self.wrapping_add(i128::from(P) << 30);
        let (sum, carried) = (positive as u64).overflowing_add(((positive >> 64) as u64).wrapping_mul(LOW));
        sum.wrapping_add(u64::from(carried) * LOW)
    }

    #[inline(always)]
    fn seventh_power(x: u64) -> u64 {
        let second = loose_product(x, x);
        loose_product(loose_product(second, second), loose_product(second, x))
    }
}

/// A lane of a group of states. Each is `low` + 2^32 `high`, so that a sum needs no carry.
#[derive(Clone, Copy)]
struct Halves {
    low: [i64; GROUP],
    high: [i64; GROUP],
}

impl Halves {
    #[inline(always)]
    fn from_fn(halves: impl Fn(usize) -> (i64, i64)) -> Self {
        let mut all = Self { low: [0; GROUP], high: [0; GROUP] };
        for at in 0..GROUP {
            (all.low[at], all.high[at]) = halves(at);
        }
        all
    }
}

impl Sum for Halves {
    type Words = [u64; GROUP];

    #[inline(always)]
    fn of(words: Self::Words) -> Self {
        Self::from_fn(|at| ((words[at] & LOW) as i64, (words[at] >> 32) as i64))
    }

    #[inline(always)]
    fn constant(word: u64) -> Self {
        Self::of([word; GROUP])
    }

    #[inline(always)]
    fn add_times(self, factor: i64, other: Self) -> Self {
        let sum = |x: i64, y: i64| x.wrapping_add(y.wrapping_mul(factor));
        Self::from_fn(|at| (sum(self.low[at], other.low[at]), sum(self.high[at], other.high[at])))
    }

    #[inline(always)]
    fn divided(self, bits: u32) -> Self {
        let dropped = |half: i64| (half << (32 - bits)) & LOW as i64;
        Self::from_fn(|at| {
            let (low, high) = (self.low[at], self.high[at]);
            ((low >> bits).wrapping_add(dropped(low) + dropped(high)), (high >> bits).wrapping_sub(dropped(low)))
        })
    }

    #[inline(always)]
    fn reduced(self) -> Self::Words {
        // Adding 2^30 p in this form makes both halves positive.
        const BIAS: [i64; 2] = [(1 << 62) + (1 << 30), (1 << 62) - (1 << 31)];
        let mut words = [0; GROUP];
        for at in 0..GROUP {
            let (low, high) = (self.low[at].wrapping_add(BIAS[0]) as u64, self.high[at].wrapping_add(BIAS[1]) as u64);
            words[at] = plus(low.wrapping_add((high & !LOW) - (high >> 32)), high << 32);
        }
        words
    }

    /// The Montgomery products' factors of 2^-64 cancel, as they do in the kernel.
    #[inline(always)]
    fn seventh_power(mut x: Self::Words) -> Self::Words {
        for at in 0..GROUP {
            let second = square::<true>(x[at]);
            x[at] = product::<true>(square::<true>(second), product::<true>(second, x[at]));
        }
        x
    }
}

#[inline(always)]
fn mix_external<S: Sum, const WIDTH: usize>(x: &mut [S; WIDTH]) {
    for block in x.as_chunks_mut().0 {
        let [a, b, c, d] = *block;
        let (front, back) = (a.add(b), c.add(d));
        let (first, second) = (front.add(back).add(b), front.add(back).add(d));
        *block = [first.add(front), first.add_times(2, c), second.add(back), second.add_times(2, a)];
    }
    for place in 0..4 {
        let sum = if WIDTH == 8 { x[place].add(x[place + 4]) } else { x[place].add(x[place + 4]).add(x[place + 8]) };
        for block in 0..WIDTH / 4 {
            x[4 * block + place] = x[4 * block + place].add(sum);
        }
    }
}

#[inline(always)]
fn mix_internal<S: Sum, const WIDTH: usize>(x: &mut [S; WIDTH]) {
    // Lane 0 comes last, since its S-box has only just finished.
    let mut sum = x[WIDTH - 1];
    for lane in (0..WIDTH - 1).rev() {
        sum = sum.add(x[lane]);
    }
    // A macro, because the compiler does not unroll a loop this large, and must see each factor as a constant.
    macro_rules! update {
        ($($lane:literal)*) => {$(
            if let (Some(x), Some(&(factor, bits))) = (x.get_mut($lane), diagonal(WIDTH).get($lane)) {
                *x = sum.add_times(factor, if bits == 0 { *x } else { x.divided(bits) });
            }
        )*};
    }
    update!(0 1 2 3 4 5 6 7 8 9 10 11);
}

#[inline(always)]
fn permute_by<S: Sum, const WIDTH: usize>(words: &mut [S::Words; WIDTH]) {
    let (constants, mut x) = (round_constants(WIDTH), [S::constant(0); WIDTH]);
    for lane in 0..WIDTH {
        x[lane] = S::of(words[lane]);
    }
    mix_external(&mut x);
    for round in 0..ROUNDS {
        let partial = round.wrapping_sub(HALF_ROUNDS);
        if partial >= PARTIAL_ROUNDS {
            for lane in 0..WIDTH {
                words[lane] = x[lane].add(S::constant(constants[round][lane])).reduced();
            }
            for lane in 0..WIDTH {
                x[lane] = S::of(S::seventh_power(words[lane]));
            }
            mix_external(&mut x);
            continue;
        }
        // The lanes start up to 5 bits too long, and grow by 3.7 bits in each round.
        if partial % 6 == 5 {
            for lane in 1..WIDTH {
                x[lane] = S::of(x[lane].reduced());
            }
        }
        x[0] = S::of(S::seventh_power(x[0].add(S::constant(constants[round][0])).reduced()));
        mix_internal(&mut x);
    }
    for lane in 0..WIDTH {
        words[lane] = x[lane].reduced();
    }
}

#[multiversion(targets("x86_64+bmi2"))]
pub fn permute<const WIDTH: usize>(state: &mut State) {
    let words = state.first_chunk_mut().expect("a state has twelve lanes");
    permute_by::<i128, WIDTH>(words);
    *words = words.map(reduce);
}

#[inline(always)]
fn permute_together<const WIDTH: usize>(states: &mut [State; GROUP]) {
    let mut words = from_fn(|lane| from_fn(|state| states[state][lane]));
    permute_by::<Halves, WIDTH>(&mut words);
    for lane in 0..WIDTH {
        for state in 0..GROUP {
            states[state][lane] = reduce(words[lane][state]);
        }
    }
}

// `target_cfg_f` sees only the features that are listed, not those that they imply, so AVX2 is listed in both targets.
#[multiversion(targets("x86_64+avx2+avx512f+avx512vl", "x86_64+avx2"))]
pub fn permute_group<const WIDTH: usize>(states: &mut [State; GROUP]) {
    if target_cfg_f!(target_feature = "avx2") {
        permute_together::<WIDTH>(states);
    } else {
        states.iter_mut().for_each(permute::<WIDTH>);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Hash;
    use crate::field::{mul, residue};
    use crate::ops::hash::oracles::oracle_permutation;
    use crate::ops::hash::tests::states;

    /// The other tests reach only the forms that this processor's features select.
    #[test]
    fn every_form_is_the_oracles() {
        fn check<const WIDTH: usize>(hash: Hash) {
            for start in states(2 * GROUP).as_chunks::<GROUP>().0 {
                let mut forms = [*start; 2];
                permute_together::<WIDTH>(&mut forms[0]);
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
        let ends = [0, 1, -1, LOW as i64, -(LOW as i64), 1 << 32, (1 << 61) - 1, -(1 << 61)];
        for high in ends {
            let halves = Halves { low: ends, high: [high; GROUP] };
            let wholes = ends.map(|low| i128::from(low) + (i128::from(high) << 32));
            assert_eq!([halves.reduced(), wholes.map(Sum::reduced)].map(|x| x.map(reduce)), [wholes.map(residue); 2]);
            for bits in 1..=3 {
                let quotients = [halves.divided(bits).reduced(), wholes.map(|x| x.divided(bits).reduced())];
                assert_eq!(quotients.map(|x| x.map(|x| mul(x, 1 << bits))), [wholes.map(residue); 2]);
            }
        }
    }

    /// Follows a bound on each lane, in multiples of a u64, through the partial rounds.
    #[test]
    fn no_sum_outgrows_its_limit() {
        for diagonal in [8, 12].map(diagonal) {
            let mut bounds = vec![28; diagonal.len()];
            for partial in 0..PARTIAL_ROUNDS {
                bounds[..if partial % 6 == 5 { diagonal.len() } else { 1 }].fill(1);
                let sum: i64 = bounds.iter().sum();
                // A division adds up to two u64s.
                (0..).zip(diagonal).for_each(|(at, (n, k))| bounds[at] = sum + (n.abs() * bounds[at] >> k) + 3);
                assert!(bounds.iter().all(|&bound| bound < 1 << 29), "{bounds:?}");
            }
        }
    }
}
