//! Tests that trees and commitments need nothing but the hash interface, with a toy hash that is unlike Rescue.
//!
//! Every word of the toy hash's digests is p or more, so a reduction anywhere changes the result. It absorbs three
//! words at a time, and gives another digest for each [`Operation`], so a wrong choice of operation shows too.

use super::{DIGEST_WORDS, Digest, DigestKind, Hash, HashFunction, HashKernels, Hasher, Operation, Rows};
use crate::field::{P, reduce};
use crate::ops::commit::plan::floor;
use crate::{Commit, Device, Lde, Partitions, TreeOptions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub struct RawHash;

/// The state is one word.
fn mix(operation: Operation, state: u64, word: u64) -> u64 {
    let word = if operation == Operation::HashElements { reduce(word) } else { word };
    BuildHasherDefault::<DefaultHasher>::new().hash_one((operation as u8, state, word))
}

fn finish(state: u64) -> Digest {
    [0, 8, 16, 33].map(|shift| P + (state >> shift & 0x7FFF_FFFF))
}

impl HashFunction for RawHash {
    fn name(&self) -> &'static str {
        "raw"
    }

    fn digest_kind(&self) -> DigestKind {
        DigestKind::Bytes
    }

    fn block_words(&self) -> usize {
        3
    }

    fn saved_words(&self, _: usize) -> usize {
        1
    }

    fn hash_row(&self, operation: Operation, row: &[u64]) -> Digest {
        finish(row.iter().fold(0, |state, &word| mix(operation, state, word)))
    }

    fn absorb(&self, rows: &Rows, input: &[u64], states: &mut [u64], output: &mut [u64]) {
        assert!(rows.absorbed.is_multiple_of(self.block_words()));
        for row in 0..rows.count {
            let saved = rows.index_of(row, 0);
            let start = if rows.resumes() { states[saved] } else { 0 };
            let state =
                (0..rows.words).fold(start, |state, at| mix(rows.operation, state, input[rows.index_of(row, at)]));
            if rows.saves() {
                states[saved] = state;
            } else {
                output[rows.digests.index_of(row)..][..DIGEST_WORDS].copy_from_slice(&finish(state));
            }
        }
    }

    fn kernels(&self) -> &dyn HashKernels {
        unimplemented!("the toy hash runs only on the CPU")
    }
}

fn root_of(leaves: &[Digest]) -> Digest {
    let [leaf] = leaves else {
        let (left, right) = leaves.split_at(leaves.len() / 2);
        return RawHash.hash_row(Operation::Compress, &[root_of(left), root_of(right)].concat());
    };
    *leaf
}

#[test]
fn digests_of_bytes_go_through_a_tree_and_its_openings_unchanged() {
    let hasher = Hasher::new(&Device::cpu(), Hash::Raw).unwrap();
    let leaves = hasher.hash_rows(&Vec::from_iter(0..40), 5).unwrap();
    let tree = hasher.tree(&leaves, TreeOptions::default()).unwrap();
    let (root, single, batch) = (tree.root(), tree.open(5).unwrap(), tree.open_many(&[6, 1]).unwrap());
    assert_eq!([root, single.leaf, batch.leaves[1]], [root_of(&leaves), leaves[5], leaves[1]]);
    assert_eq!(hasher.merge(leaves.as_chunks().0).unwrap(), tree.nodes().unwrap()[4..]);
    assert!(single.verify(Hash::Raw, &root, 8) && batch.verify(Hash::Raw, &root, 8));
    assert!(!single.verify(Hash::Raw, &root.map(reduce), 8));
}

#[test]
fn digests_of_bytes_go_through_a_commitment_unchanged() {
    let trace = Vec::from_iter(0..8 * 23);
    let mut lde = vec![0; 2 * trace.len()];
    Lde::new(3, 23, 2).plan(&Device::cpu()).unwrap().run(&trace, &mut lde).unwrap();
    for size in [23, 10] {
        let leaf = |row: &[u64]| {
            let parts = Vec::from_iter(row.chunks(size).map(|part| RawHash.hash_row(Operation::HashElements, part)));
            if size == 23 { parts[0] } else { RawHash.hash_row(Operation::MergeDigests, parts.as_flattened()) }
        };
        let root = root_of(&Vec::from_iter(lde.chunks(23).map(leaf)));
        let commit = Commit::new(3, 23, 2).hash(Hash::Raw).partitions(Partitions::Size(size));
        // With the least memory, the state is saved between groups of three columns and the tree is built in subtrees.
        let tight = Device::cpu().with_memory_limit(floor(&commit.shape().unwrap(), &Device::cpu()).unwrap());
        for devices in [vec![Device::cpu()], vec![tight; 2]] {
            let commitment = commit.run(&devices, &trace).unwrap();
            assert_eq!(commitment.root(), root, "{:?}", commitment.plan);
            assert!(commit.verify(&root, &commitment.open(&[11, 2]).unwrap()));
        }
    }
}
