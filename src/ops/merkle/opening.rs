//! Openings in Winterfell's forms, and their verifiers.
//!
//! A position is a node's number, or the number of leaves plus a leaf's index.

use crate::error::{Error, Result};
use crate::field::reduce;
use crate::ops::hash::rescue::{Digest, Hash, cpu};
use std::collections::BTreeMap;

/// One leaf, and what shows that a tree has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    /// The leaf's place, from 0.
    pub index: usize,
    /// The leaf.
    pub leaf: Digest,
    /// The siblings, from the leaf's own upwards.
    pub path: Vec<Digest>,
}

/// Several leaves, and what shows that a tree has them. No node is given that the verifier can work out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchOpening {
    /// The leaves' places, in the order in which they were asked for.
    pub indices: Vec<usize>,
    /// The leaves, in that order.
    pub leaves: Vec<Digest>,
    /// The `nodes` of Winterfell's `BatchMerkleProof`.
    pub nodes: Vec<Vec<Digest>>,
    /// The levels of the tree: the logarithm of its number of leaves.
    pub depth: u8,
}

fn check_index(leaves: usize, index: usize) -> Result<()> {
    if index >= leaves {
        return Err(Error::Input(format!("there is no leaf {index}: the tree has {leaves}, numbered from 0")));
    }
    Ok(())
}

/// The positions of a leaf and then of its path.
pub fn path_positions(leaves: usize, index: usize) -> Result<Vec<usize>> {
    check_index(leaves, index)?;
    Ok([leaves + index].into_iter().chain((0..leaves.ilog2()).map(|level| (leaves + index) >> level ^ 1)).collect())
}

/// The positions of the `nodes` of a batch opening.
///
/// There is a list for each pair of leaves that has one of the indices. A missing leaf goes to its pair's list. Higher
/// up, a missing node goes to the list whose number is its sibling's place among the known nodes of its level.
pub fn batch_positions(leaves: usize, indices: &[usize]) -> Result<Vec<Vec<usize>>> {
    indices.iter().try_for_each(|&index| check_index(leaves, index))?;
    let mut known: Vec<_> = indices.iter().map(|index| leaves + index).collect();
    known.sort_unstable();
    if let Some([twice, _]) = known.array_windows().find(|[one, next]| one == next) {
        return Err(Error::Input(format!("leaf {} is asked for twice", twice - leaves)));
    } else if known.is_empty() {
        return Err(Error::Input("an opening needs at least one leaf".into()));
    }
    let are_siblings = |one: &usize, next: &usize| one / 2 == next / 2;
    let mut lists = vec![Vec::new(); known.chunk_by(are_siblings).count()];
    while known[0] > 1 {
        let (mut place, mut parents) = (0, Vec::new());
        for family in known.chunk_by(are_siblings) {
            if let &[only] = family {
                lists[if only >= leaves { parents.len() } else { place }].push(only ^ 1);
            }
            place += family.len();
            parents.push(family[0] / 2);
        }
        known = parents;
    }
    Ok(lists)
}

/// Whether digests at these positions, which must be all that it takes, lead to `root`.
fn lead_to(hash: Hash, mut known: BTreeMap<usize, Digest>, root: &Digest) -> bool {
    while let Some((position, right)) = known.pop_last() {
        match known.remove(&(position ^ 1)) {
            Some(left) => known.insert(position / 2, cpu::hash_elements(hash, [left, right].as_flattened())),
            None => return position == 1 && right == root.map(reduce),
        };
    }
    false
}

/// The leaves of a tree of this depth, if there can be one.
fn leaves_of(depth: usize) -> Option<usize> {
    (1..usize::BITS as usize - 1).contains(&depth).then(|| 1 << depth)
}

impl Opening {
    /// Whether the tree of `leaves` leaves with this root has this leaf at this index.
    #[must_use]
    pub fn verify(&self, hash: Hash, root: &Digest, leaves: usize) -> bool {
        let positions = leaves_of(self.path.len())
            .filter(|&own| own == leaves)
            .and_then(|_| path_positions(leaves, self.index).ok());
        let digests = [self.leaf].into_iter().chain(self.path.iter().copied());
        positions.is_some_and(|positions| lead_to(hash, positions.into_iter().zip(digests).collect(), root))
    }
}

impl BatchOpening {
    /// Whether the tree of `leaves` leaves with this root has these leaves at these indices.
    #[must_use]
    pub fn verify(&self, hash: Hash, root: &Digest, leaves: usize) -> bool {
        let lists = leaves_of(self.depth.into())
            .filter(|&own| own == leaves)
            .and_then(|_| batch_positions(leaves, &self.indices).ok());
        let fits = |lists: &Vec<Vec<usize>>| {
            self.leaves.len() == self.indices.len() && lists.iter().map(Vec::len).eq(self.nodes.iter().map(Vec::len))
        };
        lists.filter(fits).is_some_and(|lists| {
            let positions = self.indices.iter().map(|index| leaves + index).chain(lists.concat());
            lead_to(hash, positions.zip(self.leaves.iter().chain(self.nodes.iter().flatten()).copied()).collect(), root)
        })
    }
}
