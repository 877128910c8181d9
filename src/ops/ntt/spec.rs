//! The public options of a transform, and [`TransformSpec`], the validated description that every back end works from.

use crate::error::{Error, Result};
use crate::field::{self, CONVENTIONS};
use crate::ops::Layout;

/// The largest transform has 2^28 points.
pub const MAX_LOG_N: u32 = 28;
pub(super) const MAX_BLOWUP: usize = 128;
/// 2^32 is the largest power of two that divides p - 1, and so the largest power-of-two order of a root of unity.
const TWO_ADICITY: u32 = 32;

/// Which primitive root of unity a transform uses. Libraries differ, so choose the one whose results you need to match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// The roots of Winterfell and pil2: powers of `0x64FDD1A46201E246`, which has order 2^32.
    #[default]
    Winterfell,
    /// The roots of Plonky3, boojum and sppark: powers of `0x185629DCDA58878C`, which has order 2^32.
    Plonky3,
    /// The roots of GoldilocksNTT and of the `tester` program: powers of `0x0000005A1597A0CA`, which has order 2^32.
    Tester,
    /// A root that you supply. Its order must be the number of points of an NTT, or the number of rows of an LDE's
    /// result.
    Own(u64),
}

/// The order in memory of an NTT's input or output, or of the rows of an LDE.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Element i is at index i.
    #[default]
    Natural,
    /// Element i is at the index whose `log_n` bits are those of i, reversed. With 8 points, element 1 is at index 4.
    BitReversed,
}

/// Where a GPU keeps the data between the passes (kernel launches) of a large transform. This affects speed and scratch
/// memory, but never the result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Caching {
    /// L2 where that is expected to be faster on this card, and otherwise DRAM
    #[default]
    Auto,
    /// In the L2 cache, if the part of the data that is between two passes fits
    L2,
    /// In the card's main memory, usually in chunks of 256 MiB
    Dram,
    /// Whichever of the two is faster on this GPU, as timed when the plan is made
    Measure,
}

impl Root {
    pub(crate) const NAMED: [Self; 3] = [Self::Winterfell, Self::Plonky3, Self::Tester];

    /// The root of order 2^`log_order`. Fails if the user supplied a root of another order.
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

/// The operation, with the options that apply only to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An in-place NTT of each column. `orders` are the input's and the output's.
    Ntt { is_inverse: bool, orders: [Order; 2], layout: Layout },
    /// An LDE of each column. The input and the output have the same layout, and `order` is that of the output's rows.
    Lde { log_blowup: u32, layout: Layout, order: Order },
}

impl Kind {
    /// NTTs one after another, in natural order.
    pub const fn plain_ntt(is_inverse: bool) -> Self {
        Self::Ntt { is_inverse, orders: [Order::Natural; 2], layout: Layout::ColumnMajor }
    }

    /// An LDE in natural order.
    pub const fn plain_lde(log_blowup: u32, layout: Layout) -> Self {
        Self::Lde { log_blowup, layout, order: Order::Natural }
    }
}

/// A validated description of a batch of NTTs, or of an LDE. Each NTT of a batch counts as a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TransformSpec {
    /// log2 of the length of an input column.
    pub log_n: u32,
    /// The number of columns. If they are column-major, this is only the number to tune for, and a run can have any.
    pub columns: u64,
    /// The root w, whose order is the length of an output column.
    pub root: u64,
    /// The coset shift g, which is canonical and not zero.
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
        matches!(self.kind, Kind::Ntt { layout: Layout::RowMajor, .. } | Kind::Lde { layout: Layout::RowMajor, .. })
    }

    /// The total words in `columns` columns of the input, and in `columns` columns of the output.
    pub fn words(&self, columns: u64) -> [u64; 2] {
        [self.log_n, self.log_n + self.log_blowup()].map(|log| columns << log)
    }
}

/// Checks an LDE's blowup factor, and returns its log2.
pub fn log_blowup(blowup: usize) -> Result<u32> {
    if blowup.is_power_of_two() && (2..=MAX_BLOWUP).contains(&blowup) {
        return Ok(blowup.ilog2());
    }
    Err(Error::Input(format!("the blowup is a power of two from 2 to {MAX_BLOWUP}, not {blowup}")))
}
