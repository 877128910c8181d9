//! A BLAKE3 digest is bytes, so a word of it may be p or more. That is true of only one word in 2^32, so random tests
//! would never notice a reduction. These tests use a message that was found by search.

use super::Hash::Blake3;
use super::oracles::{oracle_hash, oracle_merge};
use crate::field::{P, reduce};
use crate::{Commit, Convention, Device, Digest, Hasher, Layout, Matrix, Partitions, TreeOptions};

/// Eight words whose digest has a word of p or more. They serve as a row, and as two children.
const RARE: [u64; 8] = [761581681, 0, 0, 0, 0, 0, 0, 0];

fn check(device: &Device) {
    let (hasher, rare) = (Hasher::new(device, Blake3).unwrap(), oracle_hash(Blake3, &RARE));
    assert!(rare.iter().any(|&word| word >= P));
    let twice = |digest: Digest| oracle_merge(Blake3, [digest; 2]);
    assert_eq!(hasher.hash_rows(&RARE, 8).unwrap(), [rare]);
    assert_eq!(hasher.merge_many(&[rare; 2], 2).unwrap(), [twice(rare)]);

    // The digest is the root, then an inner node, and then a leaf.
    let children: [Digest; 2] = bytemuck::cast(RARE);
    for (leaves, root) in [(children.to_vec(), rare), (children.repeat(2), twice(rare)), (vec![rare; 2], twice(rare))] {
        let (tree, count) = (hasher.tree(&leaves, TreeOptions::default()).unwrap(), leaves.len());
        let mut opening = tree.open(1).unwrap();
        assert!(tree.root() == root && opening.leaf == leaves[1] && opening.verify(Blake3, &root, count));
        opening.path.iter_mut().for_each(|digest| *digest = digest.map(reduce));
        assert!(!opening.verify(Blake3, &root.map(reduce), count));
    }

    // Every row of the LDE of a constant trace is the same. With two devices the digests go through the host.
    let plonky3 = Commit::new(1, 8, 2).hash(Blake3).convention(Convention::Plonky3);
    let merged = Commit::new(0, 16, 2).hash(Blake3).partitions(Partitions::Size(8));
    for (commit, leaf) in [(plonky3, rare), (merged, twice(rare))] {
        for devices in [vec![device.clone()], vec![device.clone(); 2]] {
            let commitment = commit.run(&devices, &RARE.repeat(2)).unwrap();
            let opening = commitment.open(&[1]).unwrap();
            assert_eq!([commitment.root(), opening.paths.nodes[0][0]], [twice(twice(rare)), leaf]);
            assert!(commit.verify(&commitment.root(), &opening));
        }
    }

    let matrix =
        |rows| Matrix { buffer: device.upload(&RARE.repeat(rows)).unwrap(), columns: 8, layout: Layout::RowMajor };
    let tree =
        hasher.enqueue_matrix_tree(&device.queue().unwrap(), vec![matrix(2), matrix(1)]).unwrap().wait().unwrap();
    let (cap, opening) = (tree.cap(0).unwrap(), tree.open(&[0], 0).unwrap());
    assert_eq!([cap[0], opening.siblings[0]], [oracle_merge(Blake3, [twice(rare), rare]), rare]);
    assert!(opening.verify(Blake3, &cap, &[(2, 8), (1, 8)]));
}

#[test]
fn a_word_of_p_or_more_is_never_reduced() {
    check(&Device::cpu());
    check(&Device::emulator());
}

#[test]
#[ignore = "needs a GPU"]
fn a_word_of_p_or_more_is_never_reduced_on_a_gpu() {
    check(&Device::cuda(0).unwrap());
}
