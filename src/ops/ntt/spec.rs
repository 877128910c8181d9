//! What a transform computes.

use crate::error::{Error, Result};
use crate::field::{self, CONVENTIONS, P};

/// The longest transform has 2^28 points.
pub const MAX_LOG_N: u32 = 28;
const MAX_BLOWUP: usize = 128;
/// The field has no root of unity of a higher order than 2^32.
const TWO_ADICITY: u32 = 32;

/// Which primitive root of unity a transform uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// Winterfell's, and pil2's.
    #[default]
    Winterfell,
    /// Plonky3's, and boojum's and sppark's.
    Plonky3,
    /// That of `tester`.
    Tester,
    /// This one. Its order must be the size of the transform, or for an extension the rows of the result.
    Own(u64),
}

/// Where in memory element i of a transform lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// At i.
    #[default]
    Natural,
    /// At i with its bits reversed.
    BitReversed,
}

/// How a matrix lies in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Layout {
    /// Row after row
    #[default]
    RowMajor,
    /// Column after column
    ColumnMajor,
}

/// Where a batch stays between two passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Caching {
    /// Whichever is faster on the card
    #[default]
    Auto,
    /// In L2, a few transforms at a time, if one fits
    L2,
    /// In the card's memory, in chunks of 256 MiB
    Dram,
}

impl Root {
    pub(crate) const NAMED: [Self; 3] = [Self::Winterfell, Self::Plonky3, Self::Tester];

    /// Its value, for the order 2^log_order.
    pub(crate) fn of_order(self, log_order: u32) -> Result<u64> {
        let Self::Own(root) = self else {
            let (name, _) = CONVENTIONS[Self::NAMED.iter().position(|&named| named == self).expect("it has a name")];
            return Ok(field::root_of(name, log_order).expect("the size has been checked"));
        };
        let fault = match (0..=TWO_ADICITY).find(|log| field::pow(root, 1 << log) == 1) {
            Some(log) if log == log_order => return Ok(field::reduce(root)),
            Some(log) => format!("has the order 2^{log}"),
            None => "is no root of unity of any power of two".to_owned(),
        };
        Err(Error::Input(format!("the root must have the order 2^{log_order}, and {root:#X} {fault}")))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// In place, on consecutive transforms. The orders are those of the input and the output.
    Ntt {
        is_inverse: bool,
        orders: [Order; 2],
    },
    Lde {
        log_blowup: u32,
        layout: Layout,
    },
}

/// What a plan is to do, checked.
#[derive(Clone, Copy, Debug)]
pub struct TransformSpec {
    pub log_n: u32,
    /// For an NTT, the transforms that it is tuned to. It takes any number.
    pub columns: u64,
    /// Its order is the length of a column of the output.
    pub root: u64,
    pub coset: u64,
    pub kind: Kind,
}

impl TransformSpec {
    pub fn new(log_n: u32, columns: usize, root: Root, coset: u64, kind: Kind) -> Result<Self> {
        let spec = Self { log_n, columns: columns as u64, root: 1, coset: field::reduce(coset), kind };
        let log_output = log_n.saturating_add(spec.log_blowup());
        let refusal = if log_n > MAX_LOG_N {
            format!("a transform has at most 2^{MAX_LOG_N} points, not 2^{log_n}")
        } else if log_output > TWO_ADICITY {
            format!("the field has roots of unity for at most 2^{TWO_ADICITY} rows, and the result has 2^{log_output}")
        } else if spec.coset == 0 {
            format!("the coset's shift must not be zero modulo p, and it is {coset}")
        } else if columns == 0 || spec.columns > 1 << (60 - log_output) {
            format!("a batch has from 1 to 2^{} columns of this size, not {columns}", 60 - log_output)
        } else {
            return Ok(Self { root: root.of_order(log_output)?, ..spec });
        };
        Err(Error::Input(refusal))
    }

    pub fn log_blowup(&self) -> u32 {
        if let Kind::Lde { log_blowup, .. } = self.kind { log_blowup } else { 0 }
    }

    pub fn is_inverse(&self) -> bool {
        matches!(self.kind, Kind::Ntt { is_inverse: true, .. })
    }

    pub fn is_row_major(&self) -> bool {
        matches!(self.kind, Kind::Lde { layout: Layout::RowMajor, .. })
    }

    /// The words of so many columns of the input, and of the output.
    pub fn words(&self, columns: u64) -> [u64; 2] {
        [self.log_n, self.log_n + self.log_blowup()].map(|log| columns << log)
    }
}

pub fn log_blowup(blowup: usize) -> Result<u32> {
    if blowup.is_power_of_two() && (2..=MAX_BLOWUP).contains(&blowup) {
        return Ok(blowup.ilog2());
    }
    Err(Error::Input(format!("the blowup is a power of two from 2 to {MAX_BLOWUP}, not {blowup}")))
}

pub(super) fn inverse(x: u64) -> u64 {
    field::pow(x, P - 2)
}
