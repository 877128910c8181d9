//! Compares our trees and openings with Winterfell's, and has Winterfell's verifiers check our openings.

use super::Approach;
use crate::field::reduce;
use crate::ops::hash::oracles::{digest, legacy_element, oracle_merge, winter_digest};
use crate::ops::hash::tests::{small_emulator, words};
use crate::{Device, Digest, Hash, Hasher, MerkleTree, TreeOptions};
use miden_crypto::hash::{rpo::Rpo256, rpx::Rpx256};
use winter_crypto::hashers::{Blake3_256, Rp64_256};
use winter_crypto::{BatchMerkleProof, Digest as _, Hasher as Oracle};
use winter_crypto_legacy::hashers::Rp64_256 as Legacy;
use winter_crypto_legacy::{self as legacy, Digest as _};
use winter_math::fields::f64::BaseElement;

fn leaves(count: usize) -> Vec<Digest> {
    words(4 * count).as_chunks().0.to_vec()
}

fn theirs<H: Oracle>(digests: &[Digest]) -> Vec<H::Digest> {
    let is_bytes = std::any::type_name::<H>().contains("Blake3");
    digests.iter().map(|&words| winter_digest::<H>(if is_bytes { words } else { words.map(reduce) })).collect()
}

fn legacy_digests(digests: &[Digest]) -> Vec<<Legacy as legacy::Hasher>::Digest> {
    digests.iter().map(|words| words.map(legacy_element).into()).collect()
}

fn oracle_nodes(hash: Hash, leaves: &[Digest]) -> Vec<Digest> {
    fn by<H: Oracle>(leaves: &[Digest]) -> Vec<Digest> {
        let nodes = winter_crypto::build_merkle_nodes::<H>(&theirs::<H>(leaves));
        nodes.iter().map(|node| digest(node.as_bytes())).collect()
    }
    match hash {
        Hash::Rp64 => by::<Rp64_256>(leaves),
        Hash::Rpo => by::<Rpo256>(leaves),
        Hash::Rpx => by::<Rpx256>(leaves),
        Hash::Rp64Legacy => {
            let nodes = legacy::build_merkle_nodes::<Legacy>(&legacy_digests(leaves));
            nodes.iter().map(|node| digest(node.as_bytes())).collect()
        }
        Hash::Blake3 => by::<Blake3_256<BaseElement>>(leaves),
        Hash::Poseidon2 | Hash::Poseidon2W8 => {
            let mut all = [vec![Digest::default(); leaves.len()], leaves.to_vec()].concat();
            (1..leaves.len()).rev().for_each(|node| all[node] = oracle_merge(hash, [all[2 * node], all[2 * node + 1]]));
            all[..leaves.len()].to_vec()
        }
    }
}

fn tree(device: &Device, hash: Hash, leaves: &[Digest]) -> MerkleTree {
    Hasher::new(device, hash).unwrap().tree(leaves, TreeOptions::default()).unwrap()
}

fn check_nodes(device: &Device, hash: Hash, counts: &[usize], group_sizes: &[u32]) {
    let hasher = Hasher::new(device, hash).unwrap();
    for leaves in counts.iter().map(|&count| leaves(count)) {
        let expected = oracle_nodes(hash, &leaves);
        for (approach, &size) in Approach::ALL.iter().flat_map(|how| group_sizes.iter().map(move |size| (*how, size))) {
            let tree = hasher.tree(&leaves, TreeOptions::default().approach(approach).group_size(size)).unwrap();
            let is_right = tree.root() == expected[1] && tree.nodes().unwrap() == expected;
            assert!(is_right, "{hash:?}, {approach:?}, {} leaves, groups of {size}", leaves.len());
        }
    }
}

const GROUP_SIZES: [u32; 11] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];

#[test]
fn every_node_is_the_oracles() {
    for hash in Hash::ALL {
        check_nodes(&Device::cpu(), hash, &[2, 4, 8, 1024], &[128]);
        check_nodes(&small_emulator(), hash, &[2, 4, 8, 512], &[32]);
    }
}

#[test]
fn every_group_size_gives_the_same_nodes() {
    check_nodes(&small_emulator(), Hash::Rpx, &[2, 4, 8, 64], &GROUP_SIZES);
    // A block has at most 512 threads, so with groups of 1024 each thread hashes two rows.
    check_nodes(&small_emulator(), Hash::Rpx, &[4096], &[1024]);
    // On this card, levels of more than 256 nodes are wide, and one launch does up to four of them.
    check_nodes(&small_emulator(), Hash::Blake3, &[64, 1 << 14], &[1, 128, 1024]);
}

#[test]
fn changing_any_one_leaf_changes_the_root() {
    let hasher = Hasher::new(&Device::emulator(), Hash::Rpx).unwrap();
    for approach in Approach::ALL {
        let root = |changed: usize| {
            let leaves =
                Vec::from_iter((0..16).map(|leaf| std::array::from_fn(|at| (4 * leaf + at == changed).into())));
            hasher.tree(&leaves, TreeOptions::default().approach(approach).group_size(4)).unwrap().root()
        };
        // Set one element of each leaf in turn, and finally none.
        let roots: std::collections::HashSet<_> = (0..=16).map(|leaf| root(4 * leaf + leaf % 4)).collect();
        assert_eq!(roots.len(), 17);
    }
}

/// Opens every leaf alone, and then sets of leaves in descending order: every set if the tree has at most 8 leaves, and
/// otherwise a sample.
fn check_openings<H: Oracle>(device: &Device, hash: Hash, count: usize) {
    let leaves = leaves(count);
    let ours = tree(device, hash, &leaves);
    let oracle = winter_crypto::MerkleTree::<H>::new(theirs::<H>(&leaves)).unwrap();
    for index in 0..count {
        let opening = ours.open(index).unwrap();
        let (leaf, path) = (theirs::<H>(&[opening.leaf])[0], theirs::<H>(&opening.path));
        winter_crypto::MerkleTree::<H>::verify(*oracle.root(), index, leaf, &path).unwrap();
        assert!((leaf, path) == oracle.prove(index).unwrap() && opening.verify(hash, &ours.root(), count));
    }
    let sets = if count <= 8 { (1..1 << count).collect() } else { words(60) };
    for set in sets.into_iter().filter(|&set| set != 0) {
        let indices: Vec<_> = (0..count).rev().filter(|index| set >> (index % 64) & 1 == 1).collect();
        let opening = ours.open_many(&indices).unwrap();
        let nodes = opening.nodes.iter().map(|list| theirs::<H>(list)).collect();
        let (opened, proof) = (theirs::<H>(&opening.leaves), BatchMerkleProof::<H> { nodes, depth: opening.depth });
        winter_crypto::MerkleTree::verify_batch(oracle.root(), &indices, &opened, &proof).unwrap();
        let (their_leaves, their_proof) = oracle.prove_batch(&indices).unwrap();
        assert!(opened == their_leaves && proof.nodes == their_proof.nodes, "{indices:?}");
        assert!(opening.verify(hash, &ours.root(), count));
    }
}

fn check_all_openings(device: &Device) {
    for count in [2, 4, 8, 64] {
        check_openings::<Rp64_256>(device, Hash::Rp64, count);
    }
    check_openings::<Blake3_256<BaseElement>>(device, Hash::Blake3, 8);
    check_openings::<Rpo256>(device, Hash::Rpo, 8);
    check_openings::<Rpx256>(device, Hash::Rpx, 8);
    let old = tree(device, Hash::Rp64Legacy, &leaves(8));
    for opening in (0..8).map(|index| old.open(index).unwrap()) {
        let root = legacy_digests(&[old.root()])[0];
        let path = legacy_digests(&[&[opening.leaf], &opening.path[..]].concat());
        legacy::MerkleTree::<Legacy>::verify(root, opening.index, &path).unwrap();
    }
}

#[test]
fn openings_are_winterfells_and_its_verifier_accepts_them() {
    check_all_openings(&Device::cpu());
    check_all_openings(&Device::emulator());
}

#[test]
#[ignore = "needs a GPU"]
fn nodes_and_openings_from_a_gpu_are_the_oracles() {
    let device = Device::cuda(0).unwrap();
    for hash in Hash::ALL {
        check_nodes(&device, hash, &[2, 4, 8, 1 << 16], &GROUP_SIZES);
    }
    Hash::OF_PLONKY3.into_iter().for_each(|hash| check_nodes(&device, hash, &[1 << 21], &[128]));
    check_all_openings(&device);
}

#[test]
fn a_changed_opening_is_not_accepted() {
    let (hash, tree) = (Hash::Rpx, tree(&Device::cpu(), Hash::Rpx, &leaves(16)));
    let (root, single, batch) = (tree.root(), tree.open(5).unwrap(), tree.open_many(&[9, 2, 3]).unwrap());
    assert!(single.verify(hash, &root, 16) && !single.verify(Hash::Rpo, &root, 16) && !single.verify(hash, &root, 32));
    let changes: [fn(&mut crate::Opening); 6] = [
        |opening| opening.index = 4,
        |opening| opening.index += 16,
        |opening| opening.leaf[3] ^= 1,
        |opening| opening.path[3][0] ^= 1,
        |opening| opening.path.truncate(3),
        |opening| opening.path.clear(),
    ];
    for change in changes {
        let mut changed = single.clone();
        change(&mut changed);
        assert!(!changed.verify(hash, &root, 16), "{changed:?}");
    }
    let changes: [fn(&mut crate::BatchOpening); 7] = [
        |opening| opening.indices.swap(0, 1),
        |opening| opening.indices[1] = 3,
        |opening| opening.leaves[2][1] ^= 1,
        |opening| opening.leaves.truncate(2),
        |opening| opening.nodes[1][0][0] ^= 1,
        |opening| opening.nodes[0].push([0; 4]),
        |opening| opening.depth = 255,
    ];
    for change in changes {
        let mut changed = batch.clone();
        change(&mut changed);
        assert!(batch.verify(hash, &root, 16) && !changed.verify(hash, &root, 16), "{changed:?}");
    }
}

#[test]
fn a_tree_holds_only_the_memory_of_its_leaves_and_nodes() {
    let device = Device::emulator();
    let free = || device.free_memory().unwrap();
    let (before, tree) = (free(), tree(&device, Hash::Rpx, &leaves(256)));
    assert_eq!(before - free(), 2 * 256 * 32);
    drop(tree);
    assert_eq!(free(), before);
}

#[test]
fn what_cannot_be_built_or_opened_is_refused() {
    for device in [Device::cpu(), Device::emulator()] {
        let (hasher, four) = (Hasher::new(&device, Hash::Rpx).unwrap(), tree(&device, Hash::Rpx, &leaves(4)));
        let build = |count, size| hasher.tree(&leaves(count), TreeOptions::default().group_size(size)).err();
        for (error, cause) in [
            (build(0, 1), "power of two from 2 to 2^32, not 0"),
            (build(1, 1), "not 1"),
            (build(6, 1), "not 6"),
            (build(4, 0), "group size is a power of two from 1 to 1024, not 0"),
            (build(4, 3), "not 3"),
            (build(4, 2048), "not 2048"),
            (four.open(4).err(), "no leaf 4: the tree has 4"),
            (four.open_many(&[0, usize::MAX]).err(), "no leaf"),
            (four.open_many(&[1, 2, 1]).err(), "leaf 1 is asked for twice"),
            (four.open_many(&[]).err(), "at least one leaf"),
        ] {
            assert!(error.unwrap().to_string().contains(cause), "{cause}");
        }
    }
}
