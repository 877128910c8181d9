//! The list of hashes. This is the only place that connects a hash's name to its implementation.

use super::HashFunction;
use super::blake3::Blake3;
use super::poseidon2::Poseidon2;
use super::rescue::Rescue;

/// A hash function: one of four of the Rescue family, Poseidon2 at one of two widths, or BLAKE3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, clap::ValueEnum)]
#[non_exhaustive]
pub enum Hash {
    /// `Rp64_256` of winter-crypto 0.13
    #[default]
    Rp64,
    /// `Rp64_256` of winter-crypto 0.3.1
    Rp64Legacy,
    /// `Rpo256` of miden-crypto up to 0.20. Version 0.21 moved the rate, so its digests differ
    Rpo,
    /// `Rpx256` of miden-crypto up to 0.20. Version 0.21 moved the rate, so its digests differ
    Rpx,
    /// Poseidon2 of Plonky3 0.8, with width 12 and rate 8
    Poseidon2,
    /// Poseidon2 of Plonky3 0.8, with width 8 and rate 4
    #[value(name = "poseidon2-w8")]
    Poseidon2W8,
    /// BLAKE3 of the elements' little-endian bytes, as in Plonky3 and in `Blake3_256` of winter-crypto
    Blake3,
}

impl Hash {
    /// The hashes that the kernel catalogue and the benchmarks go through.
    pub(crate) const ALL: [Self; 7] =
        [Self::Rp64, Self::Rp64Legacy, Self::Rpo, Self::Rpx, Self::Poseidon2, Self::Poseidon2W8, Self::Blake3];
    /// The hashes that Plonky3 has.
    pub(crate) const OF_PLONKY3: [Self; 3] = [Self::Poseidon2, Self::Poseidon2W8, Self::Blake3];

    pub(crate) fn function(self) -> &'static dyn HashFunction {
        match self {
            Self::Rp64 => &Rescue::Rp64,
            Self::Rp64Legacy => &Rescue::Rp64Legacy,
            Self::Rpo => &Rescue::Rpo,
            Self::Rpx => &Rescue::Rpx,
            Self::Poseidon2 => &Poseidon2::<12>,
            Self::Poseidon2W8 => &Poseidon2::<8>,
            Self::Blake3 => &Blake3,
        }
    }

    /// The hash's name on the command line, such as `rp64-legacy`.
    pub fn name(self) -> &'static str {
        self.function().name()
    }
}
