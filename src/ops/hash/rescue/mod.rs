//! The Rescue hashes, described four times: the [`mod@reference`], a [`blueprint`] of the kernels, the [`LoadedRescue`] that
//! launches their PTX, and the [`cpu`] back end. Tests hold them all to winter-crypto and miden-crypto.

pub mod blueprint;
mod constants;
pub mod cpu;
mod plan;
pub mod reference;
pub mod strided;
#[cfg(test)]
pub mod tests;

pub use plan::{Entry, LoadedRescue, RescueLaunch, TABLE_BYTES, table};

use std::sync::LazyLock;

pub const WIDTH: usize = 12;
pub const RATE: usize = 8;
const ROUNDS: usize = 7;

/// The twelve elements that a permutation works on.
pub type State = [u64; WIDTH];
/// Four elements, each below p wherever this crate has made them.
pub type Digest = [u64; 4];

/// A hash of the Rescue family: width 12, rate 8, seven rounds, and the S-box x^7.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
#[non_exhaustive]
pub enum Hash {
    /// `Rp64_256` of winter-crypto 0.13
    #[default]
    Rp64,
    /// `Rp64_256` of winter-crypto 0.3.1
    Rp64Legacy,
    /// `Rpo256` of miden-crypto 0.19
    Rpo,
    /// `Rpx256` of miden-crypto 0.19
    Rpx,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sbox {
    Forward,
    Inverse,
    /// The seventh power of each three elements, in the cubic extension.
    Cubic,
    None,
}

/// A linear layer with its constants, and an S-box.
pub struct Step {
    pub sbox: Sbox,
    pub constants: State,
    /// The number of the round that it ends, from 1.
    pub ends: Option<usize>,
}

/// All in which the hashes differ.
pub struct Parameters {
    /// Where the rate lies, which starts with the digest, and the lane that starts as the length.
    pub rate_start: usize,
    pub tag_lane: usize,
    /// Miden's hashes take the length mod 8, overwrite the rate, and put the linear layer before the S-box.
    pub is_miden: bool,
    pub is_circulant: bool,
    /// A step whose S-box is cubic leaves it out.
    pub matrix: [State; WIDTH],
    pub steps: Vec<Step>,
}

impl Parameters {
    fn of(hash: Hash) -> Self {
        let (is_miden, is_circulant) = (matches!(hash, Hash::Rpo | Hash::Rpx), hash != Hash::Rp64Legacy);
        let constants = if is_miden { constants::rpo() } else { constants::RP64 };
        let round = |round: usize| {
            let step = |sbox, half: usize, ends: bool| Step {
                sbox,
                constants: constants[2 * round + half],
                ends: ends.then_some(round + 1),
            };
            match (hash, round) {
                (Hash::Rpx, 1 | 3 | 5) => vec![step(Sbox::Cubic, 0, true)],
                (Hash::Rpx, 6) => vec![step(Sbox::None, 0, true)],
                _ => vec![step(Sbox::Forward, 0, false), step(Sbox::Inverse, 1, true)],
            }
        };
        let (rate_start, tag_lane, matrix) =
            if is_circulant { (4, 0, constants::circulant()) } else { (0, 11, constants::dense()) };
        Self { rate_start, tag_lane, is_miden, is_circulant, matrix, steps: (0..ROUNDS).flat_map(round).collect() }
    }

    /// What the tag lane starts as, for so many elements.
    pub fn tag(&self, length: usize) -> u64 {
        (if self.is_miden { length % RATE } else { length }) as u64
    }

    /// The lanes, from the first, that a sponge carries from one block to the next.
    pub fn parked_lanes(&self) -> usize {
        if self.is_miden { WIDTH - RATE } else { WIDTH }
    }

    /// Takes the elements of a block into the rate. Where there is none, it takes a zero.
    pub fn absorb(&self, state: &mut State, element: impl Fn(usize) -> Option<u64>) {
        for (at, own) in state[self.rate_start..][..RATE].iter_mut().enumerate() {
            *own = crate::field::add(if self.is_miden { 0 } else { *own }, element(at).unwrap_or(0));
        }
    }

    /// The sponge: `permute` gets the state after each block, and whether that is the last.
    pub fn sponge(&self, elements: &[u64], mut permute: impl FnMut(&mut State, bool)) -> Digest {
        self.sponges([elements], |[state], is_last| permute(state, is_last))[0]
    }

    /// The sponges of rows of one length, side by side.
    fn sponges<const N: usize>(
        &self,
        rows: [&[u64]; N],
        mut permute: impl FnMut(&mut [State; N], bool),
    ) -> [Digest; N] {
        let (length, mut state) = (rows[0].len(), [0; WIDTH]);
        state[self.tag_lane] = self.tag(length);
        let mut states = [state; N];
        for start in (0..length).step_by(RATE) {
            for (state, row) in states.iter_mut().zip(rows) {
                self.absorb(state, |at| row.get(start + at).copied());
            }
            permute(&mut states, start + RATE >= length);
        }
        states.map(|state| std::array::from_fn(|lane| state[self.rate_start + lane]))
    }
}

impl Hash {
    pub(crate) const ALL: [Self; 4] = [Self::Rp64, Self::Rp64Legacy, Self::Rpo, Self::Rpx];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["rp64", "rp64-legacy", "rpo", "rpx"][self as usize]
    }

    pub(crate) fn parameters(self) -> &'static Parameters {
        static ALL: LazyLock<[Parameters; 4]> = LazyLock::new(|| Hash::ALL.map(Parameters::of));
        &ALL[self as usize]
    }

    /// The 32 x 32 -> 64-bit products in one permutation on a GPU.
    pub(crate) fn wide_products(self) -> f64 {
        let (product, square) = (4.0, 3.0);
        let root = 63.0 * square + 9.0 * product;
        let round = 12.0 * (2.0 * (square + product) + root);
        match self {
            Self::Rp64 => 7.0 * round,
            Self::Rp64Legacy => 7.0 * round + 14.0 * 144.0 * product,
            Self::Rpo => 7.0 * round - 8.0 * root,
            Self::Rpx => 3.0 * (round + 16.0 * 9.0 * product),
        }
    }

    pub(crate) fn module_name(self) -> String {
        format!("rescue-{}", self.name())
    }
}
