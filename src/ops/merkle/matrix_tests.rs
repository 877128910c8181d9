//! Compares trees over several matrices with Plonky3's `MerkleTreeMmcs`, whose verifier checks our openings too.

use crate::ops::hash::oracles::{oracle_matrix, oracle_mmcs, words_of};
use crate::ops::hash::tests::{small_emulator, words};
use crate::{Device, Error, Hash, Hasher, Layout, Matrix, MatrixOpening, MatrixTree};
use p3_commit::Mmcs;
use p3_matrix::Dimensions;

/// The row-major elements of the matrix at this place in a list.
fn elements(place: usize, (rows, columns): (usize, usize)) -> Vec<u64> {
    words(rows * columns + place).split_off(place)
}

/// The matrices alternate between the two layouts.
fn tree(device: &Device, hash: Hash, dimensions: &[(usize, usize)]) -> Result<MatrixTree, Error> {
    let matrix = |(place, &(rows, columns)): (usize, &(usize, usize))| {
        let by_rows = elements(place, (rows, columns));
        let by_columns = Vec::from_iter((0..by_rows.len()).map(|at| by_rows[at % rows * columns + at / rows]));
        let (layout, words) =
            if place % 2 == 0 { (Layout::RowMajor, by_rows) } else { (Layout::ColumnMajor, by_columns) };
        Matrix { buffer: device.upload(&words).unwrap(), columns, layout }
    };
    let matrices = dimensions.iter().enumerate().map(matrix).collect();
    Hasher::new(device, hash)?.enqueue_matrix_tree(&device.queue()?, matrices)?.wait()
}

fn check(device: &Device, hash: Hash, dimensions: &[(usize, usize)]) {
    let ours = tree(device, hash, dimensions).unwrap();
    let heights = dimensions.iter().map(|size| size.0);
    let (tallest, shortest) = (heights.clone().max().unwrap(), heights.min().unwrap());
    let matrices = dimensions.iter().enumerate().map(|(place, &size)| oracle_matrix(&elements(place, size), size.1));
    let (_, theirs) = oracle_mmcs(hash, 0).commit(matrices.collect());
    let sizes = Vec::from_iter(dimensions.iter().map(|&(height, width)| Dimensions { width, height }));
    // The caps of all heights are all the nodes. Plonky3 has no cap for a level that is two or more nodes short.
    let depth = tallest.next_power_of_two().ilog2();
    for height in (0..=depth).filter(|height| tallest.div_ceil(1 << (depth - height)) + 1 >= 1 << height) {
        let (mmcs, cap, their_cap) =
            (oracle_mmcs(hash, height), ours.cap(height).unwrap(), theirs.cap(height as usize));
        assert!(cap == their_cap.roots(), "{hash:?} of {dimensions:?} at height {height} on {device:?}");
        for indices in [vec![tallest - 1], vec![tallest / 2, 0, tallest - 1, tallest / 3, 0]] {
            let opening = ours.open(&indices, height).unwrap();
            let (rows, proof) = mmcs.open_multi_batch(&indices, &theirs);
            let as_words = |rows: &Vec<Vec<_>>| Vec::from_iter(rows.iter().map(|row| words_of(row)));
            assert!(rows.iter().map(as_words).eq(opening.rows.clone()) && proof.sibling_hashes == opening.siblings);
            assert!(indices.len() > 1 || mmcs.open_batch(indices[0], &theirs).opening_proof == opening.siblings);
            let is_covered = shortest.next_power_of_two() >= cap.len();
            assert_eq!(opening.verify(hash, &cap, dimensions), is_covered);
            assert!(!is_covered || mmcs.verify_multi_batch(&their_cap, &sizes, &indices, &rows, &proof).is_ok());
        }
    }
    assert_eq!(ours.cap(u32::MAX).unwrap(), ours.cap(depth).unwrap());
}

fn check_shapes(device: &Device, tallest: usize) {
    for hash in Hash::OF_PLONKY3 {
        check(device, hash, &[(tallest, 9)]);
        check(device, hash, &[(tallest / 4, 3), (tallest, 5), (tallest, 6), (tallest / 4, 130), (tallest / 8, 1)]);
        check(device, hash, &[(tallest - 1, 2), (tallest / 2, 7)]);
        check(device, hash, &[(21, 4), (11, 1), (6, 9), (6, 2), (1, 3)]);
        check(device, hash, &[(1, 3), (1, 8)]);
    }
}

#[test]
fn caps_and_openings_are_plonky3s() {
    check_shapes(&Device::cpu(), 128);
    check_shapes(&small_emulator(), 32);
}

#[test]
#[ignore = "needs a GPU"]
fn caps_and_openings_from_a_gpu_are_plonky3s() {
    let device = Device::cuda(0).unwrap();
    check_shapes(&device, 1 << 16);
    // These two are joined in several pieces.
    check(&device, Hash::Blake3, &[(1 << 17, 100), (1 << 17, 99)]);
}

#[test]
fn a_changed_opening_is_not_accepted() {
    let (hash, dimensions) = (Hash::Blake3, [(16, 3), (4, 2), (4, 1)]);
    let tree = tree(&Device::cpu(), hash, &dimensions).unwrap();
    let (cap, opening) = (tree.cap(1).unwrap(), tree.open(&[9, 2, 3], 1).unwrap());
    let changes: [fn(&mut MatrixOpening); 10] = [
        |opening| opening.indices[0] = 8,
        |opening| opening.indices[0] += 16,
        |opening| opening.rows[0][0][2] ^= 1,
        // Indices 2 and 3 share this row.
        |opening| opening.rows[1][1][0] ^= 1,
        |opening| opening.rows[2][1][0] ^= 1,
        // This changes the widths, but not the joined row.
        |opening| opening.rows[0][1].pop().into_iter().for_each(|last| opening.rows[0][2].insert(0, last)),
        |opening| opening.rows.truncate(2),
        |opening| opening.siblings[1][3] ^= 1,
        |opening| opening.siblings.push([0; 4]),
        |opening| *opening = MatrixOpening { indices: vec![], rows: vec![], siblings: vec![] },
    ];
    for (number, change) in changes.iter().enumerate() {
        let mut changed = opening.clone();
        change(&mut changed);
        assert!(!changed.verify(hash, &cap, &dimensions), "change {number}");
    }
    assert!(opening.verify(hash, &cap, &dimensions) && !opening.verify(hash, &cap, &[(16, 3), (8, 2), (8, 1)]));
    for wrong in [vec![], vec![cap[1], cap[0]], vec![cap[0]; 3], tree.cap(2).unwrap()] {
        assert!(!opening.verify(hash, &wrong, &dimensions));
    }
}

#[test]
fn what_cannot_be_built_or_opened_is_refused() {
    let build = |dimensions: &[_]| tree(&Device::cpu(), Hash::Blake3, dimensions);
    for (error, cause) in [
        (build(&[]).err(), "at least one matrix"),
        (build(&[(4, 1), (0, 1)]).err(), "rows, not 0"),
        (build(&[(4, 0)]).err(), "elements, not 0"),
        (build(&[(8, 1), (3, 1)]).err(), "matrix 1 has 3 rows"),
        (build(&[(5, 1)]).unwrap().open(&[5], 0).err(), "there is no row 5: the tallest matrix has 5"),
        (build(&[(5, 1)]).unwrap().open(&[], 0).err(), "at least one row"),
    ] {
        assert!(error.unwrap().to_string().contains(cause), "{cause}");
    }
}
