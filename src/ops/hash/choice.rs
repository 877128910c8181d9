//! The list of hashes. This is the only place that connects a hash's name to its implementation.

use super::HashFunction;
use super::rescue::Rescue;

/// A hash function. The present ones are all of the Rescue family: width 12, rate 8, seven rounds, and the S-box x^7.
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
    /// A toy hash for tests, whose digests are bytes and not field elements.
    #[cfg(test)]
    #[value(skip)]
    Raw,
}

impl Hash {
    /// The hashes that the kernel catalogue and the benchmarks go through.
    pub(crate) const ALL: [Self; 4] = [Self::Rp64, Self::Rp64Legacy, Self::Rpo, Self::Rpx];

    pub(crate) fn function(self) -> &'static dyn HashFunction {
        match self {
            Self::Rp64 => &Rescue::Rp64,
            Self::Rp64Legacy => &Rescue::Rp64Legacy,
            Self::Rpo => &Rescue::Rpo,
            Self::Rpx => &Rescue::Rpx,
            #[cfg(test)]
            Self::Raw => &super::raw_tests::RawHash,
        }
    }

    /// The hash's name on the command line, such as `rp64-legacy`.
    pub fn name(self) -> &'static str {
        self.function().name()
    }

    /// The 32 x 32 -> 64-bit products in one permutation on a GPU.
    pub(crate) fn wide_products(self) -> f64 {
        self.function().kernels().wide_products()
    }
}
