//! How the four Rescue hashes differ, and the sponge that they share.

use super::constants::{self, CIRCULANT};
use super::{RATE, ROUNDS, WIDTH, cpu};
use crate::field::{Element, to_montgomery};
use crate::ops::hash::sponge::{GROUP, Sponge};
use crate::ops::hash::{Operation, State};
use std::ops::Range;
use std::sync::LazyLock;

/// A hash of the Rescue family. The variants of [`Hash`](enum@crate::Hash) with the same names say what each equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rescue {
    Rp64,
    Rp64Legacy,
    Rpo,
    Rpx,
}

impl Rescue {
    pub const ALL: [Self; 4] = [Self::Rp64, Self::Rp64Legacy, Self::Rpo, Self::Rpx];

    pub(super) fn parameters(self) -> &'static Parameters {
        static ALL: LazyLock<[Parameters; 4]> = LazyLock::new(|| Rescue::ALL.map(Parameters::of));
        &ALL[self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sbox {
    /// x^7.
    Forward,
    /// x^(1/7).
    Inverse,
    /// x^7, where each three adjacent lanes are one element x of the cubic extension field.
    Cubic,
    None,
}

/// Part of a round: an S-box, and a linear layer that multiplies by the MDS matrix and adds constants.
pub struct Step {
    pub sbox: Sbox,
    pub constants: State,
    /// If this is the last step of a round, that round's number, from 1.
    pub ends_round: Option<usize>,
}

/// Everything in which the hashes differ. A *lane* is one element of the state.
pub struct Parameters {
    /// The first lane of the rate. The digest is the first four lanes of the rate.
    pub rate_start: usize,
    /// The lane that starts with a tag, which encodes the row's length. All others start as zero.
    pub tag_lane: usize,
    /// Miden's hashes take the length mod 8 as the tag, overwrite the rate in place of adding to it, and put the linear
    /// layer before the S-box.
    pub is_miden: bool,
    pub is_circulant: bool,
    /// The MDS matrix. A step with the cubic S-box does not apply it.
    pub matrix: [State; WIDTH],
    pub steps: Vec<Step>,
    /// The words of `Table` in `csrc/hash/rescue.cuh`.
    pub table: Vec<u64>,
}

impl Parameters {
    fn of(hash: Rescue) -> Self {
        let is_miden = matches!(hash, Rescue::Rpo | Rescue::Rpx);
        let is_circulant = hash != Rescue::Rp64Legacy;
        let constants = if is_miden { constants::rpo() } else { constants::RP64 };
        let steps_of_round = |round: usize| {
            let (rows, last) = (&constants[2 * round..], Some(round + 1));
            let step = |sbox, half: usize, ends_round| Step { sbox, constants: rows[half], ends_round };
            match (hash, round) {
                (Rescue::Rpx, 1 | 3 | 5) => vec![step(Sbox::Cubic, 0, last)],
                (Rescue::Rpx, 6) => vec![step(Sbox::None, 0, last)],
                _ => vec![step(Sbox::Forward, 0, None), step(Sbox::Inverse, 1, last)],
            }
        };
        let steps = Vec::from_iter((0..ROUNDS).flat_map(steps_of_round));
        let (rate_start, tag_lane, matrix) =
            if is_circulant { (4, 0, constants::circulant()) } else { (0, 11, constants::dense()) };

        // The table has the constants of 14 steps, the matrix in Montgomery form, and the circulant row as 32-bit
        // words.
        let mut table = Vec::from_iter(steps.iter().flat_map(|step| step.constants));
        table.resize(2 * ROUNDS * WIDTH, 0);
        table.extend(matrix.as_flattened().iter().copied().map(to_montgomery));
        table.extend(bytemuck::cast::<_, [u64; WIDTH / 2]>(CIRCULANT));
        Self { rate_start, tag_lane, is_miden, is_circulant, matrix, steps, table }
    }
}

// Digests are field elements, and are merged by hashing those elements. So every `Operation` is the same sponge.
impl Sponge for Rescue {
    fn rate(&self, _: Operation) -> usize {
        RATE
    }

    fn first_state(&self, total_words: usize) -> State {
        let (parameters, mut state) = (self.parameters(), State::default());
        state[parameters.tag_lane] = (if parameters.is_miden { total_words % RATE } else { total_words }) as u64;
        state
    }

    /// A short block is padded with zeros.
    fn absorb_block<F: Element>(&self, state: &mut State<F>, count: usize, element: impl Fn(usize) -> F) {
        let Parameters { rate_start, is_miden, .. } = *self.parameters();
        for (at, lane) in state[rate_start..][..RATE].iter_mut().enumerate() {
            *lane = if is_miden { F::of(0) } else { *lane }.plus(if at < count { element(at) } else { F::of(0) });
        }
    }

    /// Miden's hashes overwrite all but the capacity.
    fn saved_lanes(&self, _: usize) -> Range<usize> {
        0..if self.parameters().is_miden { WIDTH - RATE } else { WIDTH }
    }

    fn digest_lane(&self) -> usize {
        self.parameters().rate_start
    }

    fn permute_one(&self, state: &mut State) {
        cpu::permute(*self, state);
    }

    fn permute_group(&self, states: &mut [State; GROUP]) {
        cpu::permute_group(*self, states);
    }
}
