//! Runs `gptx hash`, `merkle` and `commit` with Plonky3's hashes, and compares the results with Plonky3 and `blake3`.

use crate::common::*;
use p3_commit::Mmcs;
use p3_dft::{Radix2Bowers, TwoAdicSubgroupDft};
use p3_field::PrimeField64;
use p3_goldilocks::{Goldilocks, default_goldilocks_poseidon2_8};
use p3_matrix::{Matrix, bitrev::BitReversibleMatrix, dense::RowMajorMatrix};
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{PaddingFreeSponge, TruncatedPermutation};
use predicates::str::contains;

fn line(words: impl IntoIterator<Item = u64>) -> String {
    Vec::from_iter(words.into_iter().map(|word| format!("{word:016X}"))).join(" ") + "\n"
}

fn blake3(words: &[u64]) -> [u64; 4] {
    bytemuck::cast(*blake3::hash(bytemuck::cast_slice(words)).as_bytes())
}

#[test]
fn a_commitment_and_its_opening_are_plonky3s() {
    let trace = RowMajorMatrix::new((1..=64 * 5).map(Goldilocks::new).collect(), 5);
    let lde = Radix2Bowers.coset_lde_batch(trace, 1, Goldilocks::new(7)).bit_reverse_rows().to_row_major_matrix();
    let sponge = PaddingFreeSponge::<_, 8, 4, 4>::new(default_goldilocks_poseidon2_8());
    let compress = TruncatedPermutation::<_, 2, 4, 8>::new(default_goldilocks_poseidon2_8());
    let mmcs = MerkleTreeMmcs::<Goldilocks, Goldilocks, _, _, 2, 4>::new(sponge, compress, 0);
    let (cap, tree) = mmcs.commit_matrix(lde);
    let (rows, proof) = mmcs.open_multi_batch(&[77, 5], &tree);
    let printed =
        [&cap[0][..], &rows[0][0], &rows[1][0]].into_iter().chain(proof.sibling_hashes.iter().map(|node| &node[..]));
    let expected = String::from_iter(printed.map(|words| line(words.iter().map(Goldilocks::as_canonical_u64))));

    let (file, command) = (line(1..=64 * 5), "commit --columns 5 --blowup 2 --format hex --convention Plonky3");
    for backend in ["cpu", "emu --devices 3"] {
        gives("x", &file, &format!("{command} --hash poseidon2-w8 --open 77,5 --backend {backend}"), &expected);
    }
    with("x", &file, &format!("{command} --hash poseidon2-w8 --open 77,5"), |command| {
        let report = json(command, 0);
        assert_eq!(report["convention"], "plonky3");
        assert!(
            expected.lines().skip(3).eq(report["opening"]["siblings"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|node| node.as_str()))
        );
    });
    with("x", &file, command, |command| _ = command.assert().success().stderr(contains("Plonky3 has no rp64")));
    with("x", &file, &format!("{command} --partitions auto"), |command| refuses(command, 2, "has no partitions"));
}

#[test]
fn a_blake3_digest_goes_through_every_kind_of_file_unchanged() {
    // The digest of this row has a word of p or more.
    let row = [761581681, 0, 0, 0, 0, 0, 0, 0];
    let leaf = blake3(&row);
    assert!(leaf.iter().any(|&word| word >= Goldilocks::ORDER_U64));
    let expected = [blake3(&leaf.repeat(2)), leaf, leaf].map(line).concat();

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rows.csv"), (row.map(|word| word.to_string()).join(",") + "\n").repeat(2))
        .unwrap();
    let run = |arguments: String| output(gptx(&arguments).current_dir(&folder), 0);
    for file in ["leaves.bin", "leaves.npy", "leaves.hex"] {
        run(format!("hash rows.csv --hash blake3 -o {file}"));
        assert_eq!(run(format!("merkle {file} --hash BLAKE3 --open 1")), expected, "{file}");
    }
    for file in ["x.json", "x.csv", "x.txt"] {
        gives(file, format!("[{leaf:?},\n{leaf:?}]"), "merkle --hash blake3 --open 1", &expected);
    }
    with("x.txt", "1 2 3 -4 5 6 7 8", "merkle --hash blake3", |command| refuses(command, 2, "\"-4\" is negative"));
    // Elements are still reduced.
    gives(
        "x.txt",
        "-1 18446744073709551615",
        "hash --hash blake3",
        &line(blake3(&[0xFFFF_FFFF_0000_0000, 0xFFFF_FFFE])),
    );
}
