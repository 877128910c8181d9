//! Merkle openings in Winterfell's formats: which digests they contain, and how they are verified.
//!
//! A *position* is a node's number, or for a leaf, the number of leaves plus the leaf's index.

use super::matrix_opening::sibling_positions;
use crate::error::{Error, Result};
use crate::ops::hash::{Digest, Hash, Operation};
use std::collections::BTreeMap;

/// One leaf of a Merkle tree, and the authentication path that proves it is in the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    /// The leaf's index, from 0.
    pub index: usize,
    /// The leaf's digest.
    pub leaf: Digest,
    /// The sibling at each level, starting with the leaf's sibling and ending with a child of the root.
    pub path: Vec<Digest>,
}

/// Several leaves of a Merkle tree, and one proof for them all. It omits every node that the verifier can compute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchOpening {
    /// The leaves' indices, in the order in which they were requested.
    pub indices: Vec<usize>,
    /// The leaves' digests, in the order of `indices`.
    pub leaves: Vec<Digest>,
    /// The other digests that the verifier needs, arranged as the `nodes` of Winterfell's `BatchMerkleProof`.
    pub nodes: Vec<Vec<Digest>>,
    /// The tree's depth, which is log2 of its number of leaves.
    pub depth: u8,
}

/// The positions of the digests in [`BatchOpening::nodes`], in Winterfell's arrangement.
///
/// There is one list for each pair of sibling leaves of which at least one is opened. If the other is not, it goes into
/// that pair's list. At each higher level the verifier knows some nodes. If the k-th of them, counted from the left,
/// has an unknown sibling, that sibling goes into list k.
pub fn batch_positions(leaves: usize, indices: &[usize]) -> Result<Vec<Vec<usize>>> {
    if let Some(index) = indices.iter().find(|&&index| index >= leaves) {
        return Err(Error::Input(format!("there is no leaf {index}: the tree has {leaves}, numbered from 0")));
    }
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

/// Whether the digests in `known`, by position, hash up to `root`. They must be exactly the digests that this takes.
fn lead_to(hash: Hash, mut known: BTreeMap<usize, Digest>, root: &Digest) -> bool {
    let function = hash.function();
    while let Some((position, right)) = known.pop_last() {
        let Some(left) = known.remove(&(position ^ 1)) else {
            return position == 1 && right == function.digest_kind().canonical(*root);
        };
        known.insert(position / 2, function.hash_row(Operation::Compress, [left, right].as_flattened()));
    }
    false
}

impl Opening {
    /// Checks that the tree with this `root` and this number of `leaves` has the opening's leaf at the opening's index.
    #[must_use]
    pub fn verify(&self, hash: Hash, root: &Digest, leaves: usize) -> bool {
        // A batch of one leaf has one list of nodes, which is that leaf's path.
        let (nodes, depth) = (vec![self.path.clone()], self.path.len().try_into().unwrap_or(u8::MAX));
        BatchOpening { indices: vec![self.index], leaves: vec![self.leaf], nodes, depth }.verify(hash, root, leaves)
    }
}

impl BatchOpening {
    /// The digests of `nodes` as one list, in the order of Plonky3's `sibling_hashes`. For one leaf that is its path.
    ///
    /// # Errors
    ///
    /// If `nodes` does not have the digests that `indices` and `depth` call for.
    pub fn siblings(&self) -> Result<Vec<Digest>, Error> {
        let lists =
            self.positions().ok_or_else(|| Error::Input("the opening's nodes do not match its indices".into()))?;
        let nodes = BTreeMap::from_iter(lists.into_iter().flatten().zip(self.nodes.iter().flatten()));
        Ok(sibling_positions(self.depth.into(), 0, &self.indices).iter().map(|position| *nodes[position]).collect())
    }

    /// The position of each digest in `nodes`, or `None` if there are too many or too few of them.
    fn positions(&self) -> Option<Vec<Vec<usize>>> {
        let leaves = (1..usize::BITS - 1).contains(&self.depth.into()).then(|| 1 << self.depth)?;
        let lists = batch_positions(leaves, &self.indices).ok()?;
        lists.iter().map(Vec::len).eq(self.nodes.iter().map(Vec::len)).then_some(lists)
    }

    /// Checks that the tree with this `root` and this number of `leaves` has the opening's leaves at its indices.
    #[must_use]
    pub fn verify(&self, hash: Hash, root: &Digest, leaves: usize) -> bool {
        let Some(lists) = self.positions() else { return false };
        if leaves != 1 << self.depth || self.leaves.len() != self.indices.len() {
            return false;
        }
        let positions = self.indices.iter().map(|index| leaves + index).chain(lists.concat());
        let digests = self.leaves.iter().chain(self.nodes.iter().flatten()).copied();
        lead_to(hash, positions.zip(digests).collect(), root)
    }
}
