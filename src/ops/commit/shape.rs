//! What is committed to, checked, and how a row becomes a leaf.

use crate::error::{Error, Result};
use crate::ops::hash::rescue::{Digest, Hash, RATE, cpu};
use crate::ops::ntt::{Kind, Layout, Root, TransformSpec, log_blowup};
use std::ops::Range;

/// The limits of Winterfell's `TraceInfo` and `PartitionOptions`.
const MAX_COLUMNS: usize = 255;
const MAX_PARTITIONS: usize = 16;
const MAX_HASH_RATE: usize = 255;

/// How a row becomes a leaf. Sizes count elements of the columns' field.
///
/// Where the size of a partition is the number of columns, the leaf is `hash_elements` of the row. Otherwise it is
/// `merge_many` of each partition's `hash_elements`, even if the size is larger and there is only one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitions {
    /// The plain row hash.
    #[default]
    One,
    /// Winterfell's `PartitionOptions`. Above one partition, the size is the larger of ceil(columns / `count`) and
    /// `hash_rate` / the extension's degree.
    Count {
        /// From 1 to 16.
        count: usize,
        /// From 1 to 255.
        hash_rate: usize,
    },
    /// This size, from 1 to 255.
    Size(usize),
}

fn within(what: &str, value: usize, most: usize) -> Result<usize> {
    if !(1..=most).contains(&value) {
        return Err(Error::Input(format!("{what} is from 1 to {most}, not {value}")));
    }
    Ok(value)
}

impl Partitions {
    /// One partition for each device, by Winterfell's rule at the rate of 8, so that each gets only its own columns.
    ///
    /// Where that would leave a device idle it is one partition, which all share by cosets. The result is always a
    /// [`Self::Count`], and the verifier needs it.
    pub fn auto(columns: usize, extension: usize, devices: usize) -> Self {
        let with = |count| Self::Count { count, hash_rate: RATE };
        let fills = with(devices).size(columns, extension).is_ok_and(|size| columns.div_ceil(size) == devices);
        with(if fills { devices } else { 1 })
    }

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

    /// The arguments of Winterfell's `with_partitions` that split a row in the same way, if any do.
    pub(crate) fn as_winterfell(self, columns: usize, extension: usize) -> Option<[usize; 2]> {
        let size = self.size(columns, extension).ok()?;
        let [count, hash_rate] = match self {
            Self::Count { count, hash_rate } => [count, hash_rate],
            _ if size == columns => [1, 1],
            _ => [columns.div_ceil(size).max(2), size * extension],
        };
        let gives_it =
            |&hash_rate: &usize| Self::Count { count, hash_rate }.size(columns, extension).ok() == Some(size);
        [hash_rate, 1].into_iter().find(gives_it).map(|hash_rate| [count, hash_rate])
    }
}

/// From here on, a column is one of the base field.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub log_rows: u32,
    pub log_blowup: u32,
    pub width: usize,
    /// The columns of a partition, of which the last may have fewer.
    pub part: usize,
    /// Whether a leaf is the hash of the partitions' digests.
    pub is_merged: bool,
    pub hash: Hash,
    /// Row r of the extension holds the values at shift * root^r. Coset c is the rows r = c modulo the blowup.
    pub shift: u64,
    pub root: u64,
}

impl Shape {
    /// The columns and the size of a partition count elements of the extension.
    pub fn new(
        log_rows: u32,
        blowup: usize,
        [columns, size]: [usize; 2],
        extension: usize,
        hash: Hash,
    ) -> Result<Self> {
        let (log_blowup, width) = (log_blowup(blowup)?, columns * extension);
        let TransformSpec { root, coset: shift, .. } = TransformSpec::new(
            log_rows,
            width,
            Root::Winterfell,
            7,
            Kind::Lde { log_blowup, layout: Layout::RowMajor },
        )?;
        let (part, is_merged) = (size.min(columns) * extension, size != columns);
        Ok(Self { log_rows, log_blowup, width, part, is_merged, hash, shift, root })
    }

    pub fn rows(&self) -> usize {
        1 << self.log_rows
    }

    pub fn blowup(&self) -> usize {
        1 << self.log_blowup
    }

    pub fn extended_rows(&self) -> usize {
        self.rows() << self.log_blowup
    }

    pub fn partitions(&self) -> usize {
        self.width.div_ceil(self.part)
    }

    pub fn columns_of(&self, partition: usize) -> Range<usize> {
        partition * self.part..self.width.min((partition + 1) * self.part)
    }

    /// The cosets that have any of these rows, which are numbered coset by coset.
    pub fn cosets_of(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start >> self.log_rows..rows.end.div_ceil(self.rows())
    }

    /// The words that the last hash of a row takes, if there is one.
    pub fn merged_words(&self) -> Option<usize> {
        self.is_merged.then(|| 4 * self.partitions())
    }

    /// Those of the rows and of the tree.
    pub fn permutations(&self) -> u64 {
        let lengths = (0..self.partitions()).map(|own| self.columns_of(own).len()).chain(self.merged_words());
        (1 + lengths.map(|length| length.div_ceil(RATE) as u64).sum::<u64>()) * self.extended_rows() as u64 - 1
    }

    pub fn leaf(&self, row: &[u64]) -> Digest {
        let digests = Vec::from_iter(row.chunks(self.part).map(|part| cpu::hash_elements(self.hash, part)));
        if self.is_merged { cpu::hash_elements(self.hash, digests.as_flattened()) } else { digests[0] }
    }
}

/// A range in pieces of `size`, of which the last may be shorter.
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// The share of `count` things that one of so many takes. Shares differ by one at most.
pub fn share(count: usize, taker: usize, takers: usize) -> Range<usize> {
    count * taker / takers..count * (taker + 1) / takers
}
