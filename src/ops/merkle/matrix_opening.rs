//! Openings in Plonky3's format: which digests they contain, and how they are verified.

use crate::error::{Error, Result};
use crate::field::reduce;
use crate::ops::hash::{Digest, Hash, Operation};
use std::collections::BTreeMap;

/// The most rows in a matrix.
const MAX_HEIGHT: usize = u32::MAX as usize;

/// The checked heights of the matrices in one tree. Level 0 is the leaves.
#[derive(Debug)]
pub struct Heights {
    heights: Vec<usize>,
    tallest: usize,
    /// The level of the root.
    pub depth: u32,
}

impl Heights {
    pub fn new(heights: Vec<usize>) -> Result<Self> {
        let Some(&tallest) = heights.iter().max() else {
            return Err(Error::Input("a tree needs at least one matrix".into()));
        };
        if let Some(height) = heights.iter().find(|height| !(1..=MAX_HEIGHT).contains(height)) {
            return Err(Error::Input(format!("a matrix has from 1 to 2^32 - 1 rows, not {height}")));
        }
        let all = Self { heights, tallest, depth: tallest.next_power_of_two().ilog2() };
        for (place, &height) in all.heights.iter().enumerate() {
            let fitting = all.width(all.level_of(place));
            if height != fitting {
                let rule = format!("the levels of a tree over {tallest} rows have that many halved and rounded up");
                return Err(Error::Input(format!("matrix {place} has {height} rows, but {rule}, such as {fitting}")));
            }
        }
        Ok(all)
    }

    /// The number of nodes in a level.
    pub fn width(&self, level: u32) -> usize {
        self.tallest.div_ceil(1 << level)
    }

    /// The level at which the matrix at this place in the list enters the tree.
    pub fn level_of(&self, place: usize) -> u32 {
        self.depth - self.heights[place].next_power_of_two().ilog2()
    }

    /// The places of the matrices that enter at a level.
    pub fn entering(&self, level: u32) -> impl Iterator<Item = usize> {
        (0..self.heights.len()).filter(move |&place| self.level_of(place) == level)
    }

    /// The highest level at which a matrix enters.
    pub fn last_entry(&self) -> u32 {
        (0..self.heights.len()).map(|place| self.level_of(place)).fold(0, u32::max)
    }

    pub fn check_indices(&self, indices: &[usize]) -> Result<()> {
        let tallest = self.tallest;
        match indices.iter().max() {
            None => Err(Error::Input("an opening needs at least one row".into())),
            Some(index) if *index >= tallest => {
                Err(Error::Input(format!("there is no row {index}: the tallest matrix has {tallest}, numbered from 0")))
            }
            Some(_) => Ok(()),
        }
    }
}

/// The positions of the digests that prove some leaves against a cap, in Plonky3's order: level by level from the
/// leaves up, and from left to right within a level.
pub fn sibling_positions(depth: u32, cap_height: u32, indices: &[usize]) -> Vec<usize> {
    let (mut known, mut siblings) = (Vec::from_iter(indices.iter().map(|index| (1 << depth) + index)), Vec::new());
    known.sort_unstable();
    for _ in cap_height..depth {
        known.dedup();
        let alone = known.chunk_by(|left, right| left / 2 == right / 2).filter(|family| family.len() == 1);
        siblings.extend(alone.map(|family| family[0] ^ 1));
        known.iter_mut().for_each(|position| *position /= 2);
    }
    siblings
}

/// Some rows of the matrices in a [`MatrixTree`](crate::MatrixTree), and one proof for them all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MatrixOpening {
    /// The rows' indices in the tallest matrices, in the order in which they were requested.
    pub indices: Vec<usize>,
    /// For each index, one row of each matrix. Of a matrix that is 2^k times shorter, it is row index / 2^k.
    pub rows: Vec<Vec<Vec<u64>>>,
    /// The digests that the verifier cannot compute, as in the `sibling_hashes` of Plonky3's `PrunedMerklePaths`. For one
    /// index they are its authentication path.
    pub siblings: Vec<Digest>,
}

impl MatrixOpening {
    /// Checks on the CPU that the matrices committed to by `cap` have the opening's rows. `dimensions` has each matrix's
    /// numbers of rows and of columns.
    ///
    /// The result is false if a matrix has fewer rows than the cap has digests, since the cap says nothing about it.
    #[must_use]
    pub fn verify(&self, hash: Hash, cap: &[Digest], dimensions: &[(usize, usize)]) -> bool {
        self.reached_cap(hash, cap.len(), dimensions).is_some_and(|reached| {
            reached.into_iter().all(|(index, digest)| digest == hash.function().digest_kind().canonical(cap[index]))
        })
    }

    /// The digests of a cap of `cap_size` that the opening leads to, by their indices. `None` if it is malformed.
    fn reached_cap(
        &self,
        hash: Hash,
        cap_size: usize,
        dimensions: &[(usize, usize)],
    ) -> Option<BTreeMap<usize, Digest>> {
        let heights = Heights::new(dimensions.iter().map(|&(rows, _)| rows).collect()).ok()?;
        heights.check_indices(&self.indices).ok()?;
        let cap_level = heights.depth.checked_sub(cap_size.checked_ilog2()?)?;
        let has_widths = |rows: &Vec<Vec<u64>>| rows.iter().map(Vec::len).eq(dimensions.iter().map(|size| size.1));
        let is_whole = self.rows.len() == self.indices.len() && self.rows.iter().all(has_widths);
        if !is_whole || !cap_size.is_power_of_two() || heights.last_entry() > cap_level {
            return None;
        }
        let function = hash.function();
        let parent = |children: [Digest; 2]| function.hash_row(Operation::Compress, children.as_flattened());
        let (mut siblings, mut known) = (self.siblings.iter().copied(), BTreeMap::new());
        for level in 0..=cap_level {
            let mut parents = BTreeMap::new();
            while let Some((index, digest)) = known.pop_first() {
                let sibling = known.remove(&(index ^ 1)).or_else(|| siblings.next())?;
                parents.insert(index / 2, parent(if index % 2 == 0 { [digest, sibling] } else { [sibling, digest] }));
            }
            known = parents;
            for (index, row) in self.entering_rows(&heights, level)? {
                let digest = function.hash_row(Operation::HashElements, &row);
                known.entry(index).and_modify(|node| *node = parent([*node, digest])).or_insert(digest);
            }
        }
        siblings.next().is_none().then_some(known)
    }

    /// The joined rows that enter at a level, by their indices. `None` if the opening has two versions of one.
    fn entering_rows(&self, heights: &Heights, level: u32) -> Option<BTreeMap<usize, Vec<u64>>> {
        let (places, mut all) = (Vec::from_iter(heights.entering(level)), BTreeMap::new());
        for (index, rows) in self.indices.iter().zip(&self.rows).filter(|_| !places.is_empty()) {
            let row = Vec::from_iter(places.iter().flat_map(|&place| rows[place].iter().copied().map(reduce)));
            if *all.entry(index >> level).or_insert_with(|| row.clone()) != row {
                return None;
            }
        }
        Some(all)
    }
}
