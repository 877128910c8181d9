//! The checked sizes of a commitment, and the rule by which a row of the LDE becomes a leaf.

use crate::error::{Error, Result};
use crate::ops::hash::{DIGEST_WORDS, Digest, Hash, Operation};
use crate::ops::ntt::{Kind, Layout, Root, TransformSpec, log_blowup};
use crate::ops::strided::reversed;
use std::ops::Range;

/// The most columns, so that a row has fewer than 2^32 words even as its partitions' digests.
pub const MAX_COLUMNS: usize = 1 << 29;
/// The limits of Winterfell's `PartitionOptions`.
const MAX_PARTITIONS: usize = 16;
const MAX_HASH_RATE: usize = 255;
/// The `hash_rate` of [`Partitions::Count`] if the user gives none. It does not depend on the hash.
pub const DEFAULT_HASH_RATE: usize = 8;
/// The coset shift if the user gives none, which is Winterfell's.
pub const DEFAULT_COSET: u64 = 7;

/// How a commitment splits each row into partitions of columns, which are hashed separately. This changes the root.
///
/// A partition's size counts elements of the columns' field. If the size equals the number of columns, the leaf is
/// `hash_elements` of the row. Otherwise the leaf is `merge_many` of each partition's `hash_elements`, even when the
/// size exceeds the number of columns and so there is only one partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitions {
    /// The row is not split: its leaf is `hash_elements` of the whole row.
    #[default]
    One,
    /// The rule of Winterfell's `PartitionOptions`. If `count` is above 1, a partition's size is the larger of
    /// ceil(columns / `count`) and `hash_rate` / the degree of the columns' field.
    Count {
        /// The most partitions in a row, from 1 to 16.
        count: usize,
        /// The smallest size of a partition, in elements of the base field, from 1 to 255.
        hash_rate: usize,
    },
    /// Partitions of this many columns, from 1 to 2^29. The last partition may have fewer.
    Size(usize),
}

/// Whose commitment a [`Commit`](crate::Commit) makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Convention {
    /// `commit_to_rows` of Winterfell 0.13: its root of unity, and the LDE's rows in natural order
    #[default]
    Winterfell,
    /// `TwoAdicFriPcs::commit` of Plonky3 0.8: its root of unity, and the LDE's rows in bit-reversed order
    Plonky3,
}

impl Convention {
    pub(crate) fn root(self) -> Root {
        if self == Self::Plonky3 { Root::Plonky3 } else { Root::Winterfell }
    }
}

fn within(what: &str, value: usize, most: usize) -> Result<usize> {
    if !(1..=most).contains(&value) {
        return Err(Error::Input(format!("{what} is from 1 to {most}, not {value}")));
    }
    Ok(value)
}

impl Partitions {
    /// Chooses one partition for each device, so that each device is sent only its partition's columns.
    ///
    /// If Winterfell's rule with a hash rate of 8 would leave a device idle, this chooses a single partition, which the
    /// devices share by cosets. The result is always a [`Self::Count`], and the verifier must use the same one.
    pub fn auto(columns: usize, extension: usize, devices: usize) -> Self {
        let of_count = |count| Self::Count { count, hash_rate: DEFAULT_HASH_RATE };
        let uses_all = of_count(devices).size(columns, extension).is_ok_and(|size| columns.div_ceil(size) == devices);
        of_count(if uses_all { devices } else { 1 })
    }

    /// The columns in a partition, after checking every limit. `extension` is the degree of the columns' field.
    pub(crate) fn size(self, columns: usize, extension: usize) -> Result<usize> {
        within("the number of columns", columns, MAX_COLUMNS)?;
        within("the degree of the extension", extension, 3)?;
        Ok(match self {
            Self::One => columns,
            Self::Size(size) => within("the size of a partition", size, MAX_COLUMNS)?,
            Self::Count { count, hash_rate } => {
                let least = within("the hash rate", hash_rate, MAX_HASH_RATE)? / extension;
                let count = within("the number of partitions", count, MAX_PARTITIONS)?;
                if count == 1 { columns } else { columns.div_ceil(count).max(least) }
            }
        })
    }

    /// The arguments of Winterfell's `with_partitions` that split a row in the same way, if there are any.
    pub(crate) fn as_winterfell(self, columns: usize, extension: usize) -> Option<[usize; 2]> {
        let size = self.size(columns, extension).ok()?;
        let [count, hash_rate] = match self {
            Self::Count { count, hash_rate } => [count, hash_rate],
            _ if size == columns => [1, 1],
            _ => [columns.div_ceil(size).max(2), size * extension],
        };
        let size_with = |hash_rate| Self::Count { count, hash_rate }.size(columns, extension).ok();
        [hash_rate, 1].into_iter().find(|&rate| size_with(rate) == Some(size)).map(|rate| [count, rate])
    }
}

/// The sizes of a commitment. Here, and in all the code that takes a shape, a column holds elements of the base field:
/// a column of an extension field of degree d counts as d columns.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub log_rows: u32,
    pub log_blowup: u32,
    /// The number of columns.
    pub width: usize,
    /// The columns in a partition. The last partition may have fewer.
    pub partition_width: usize,
    /// Whether a leaf is `merge_many` of the partitions' digests, and not the digest of the whole row.
    pub is_merged: bool,
    pub hash: Hash,
    /// Row r of the LDE holds the polynomials' values at `shift` * `root`^r. Coset c is the rows with r mod blowup = c.
    pub shift: u64,
    pub root: u64,
    /// Whether leaf i, and row i of an opening or of a kept LDE, is the row whose number is i with its bits reversed.
    pub is_reversed: bool,
    /// Whether the whole LDE stays on the device.
    pub keeps_lde: bool,
}

impl Shape {
    /// `columns` and the partitions' `size` count elements of the columns' field, which has this `degree`.
    pub fn new(log_rows: u32, blowup: usize, [columns, size]: [usize; 2], degree: usize, hash: Hash) -> Result<Self> {
        let (log_blowup, width, partition_width) = (log_blowup(blowup)?, columns * degree, size.min(columns) * degree);
        let is_merged = size != columns;
        let (shift, root, is_reversed, keeps_lde) = (1, 1, false, false);
        let shape =
            Self { log_rows, log_blowup, width, partition_width, is_merged, hash, shift, root, is_reversed, keeps_lde };
        shape.on_domain(Root::Winterfell, DEFAULT_COSET)
    }

    /// The same sizes with another root of unity and coset shift.
    pub fn on_domain(self, root: Root, coset: u64) -> Result<Self> {
        let kind = Kind::plain_lde(self.log_blowup, Layout::RowMajor);
        let TransformSpec { root, coset: shift, .. } =
            TransformSpec::new(self.log_rows, self.width, root, coset, kind)?;
        Ok(Self { root, shift, ..self })
    }

    /// The rows of the trace, and so of each coset.
    pub fn rows(&self) -> usize {
        1 << self.log_rows
    }

    pub fn blowup(&self) -> usize {
        1 << self.log_blowup
    }

    /// The rows of the LDE.
    pub fn extended_rows(&self) -> usize {
        self.rows() << self.log_blowup
    }

    /// The coset that has the row of a leaf, and the row's number within that coset.
    pub fn place_of(&self, leaf: usize) -> (usize, usize) {
        let row = if self.is_reversed { reversed(leaf, self.log_rows + self.log_blowup) } else { leaf };
        (row % self.blowup(), row >> self.log_blowup)
    }

    pub fn partitions(&self) -> usize {
        self.width.div_ceil(self.partition_width)
    }

    pub fn columns_of(&self, partition: usize) -> Range<usize> {
        partition * self.partition_width..self.width.min((partition + 1) * self.partition_width)
    }

    /// The cosets that contain any of these rows, where the rows are numbered coset by coset.
    pub fn cosets_of(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start >> self.log_rows..rows.end.div_ceil(self.rows())
    }

    /// The words in the digests of one row's partitions, if they are merged into a leaf.
    pub fn merged_words(&self) -> Option<usize> {
        self.is_merged.then(|| DIGEST_WORDS * self.partitions())
    }

    /// The permutations of the hash in the whole commitment: those of each row, and one for each node of the tree.
    pub fn permutations(&self) -> u64 {
        let lengths = (0..self.partitions()).map(|number| self.columns_of(number).len()).chain(self.merged_words());
        let per_row: u64 = lengths.map(|words| self.hash.function().permutations(words)).sum();
        (per_row + 1) * self.extended_rows() as u64 - 1
    }

    /// Computes the leaf of one row of the LDE, on the CPU.
    pub fn leaf(&self, row: &[u64]) -> Digest {
        let function = self.hash.function();
        let digests = row.chunks(self.partition_width).map(|part| function.hash_row(Operation::HashElements, part));
        let digests = Vec::from_iter(digests);
        if self.is_merged { function.hash_row(Operation::MergeDigests, digests.as_flattened()) } else { digests[0] }
    }
}

/// Splits `0..count` among `takers`, and returns the range of number `taker`. The lengths differ by at most one.
pub fn share(count: usize, taker: usize, takers: usize) -> Range<usize> {
    count * taker / takers..count * (taker + 1) / takers
}
