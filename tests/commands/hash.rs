//! Runs `gptx hash`, `gptx merkle` and their benchmarks, and compares the digests with winter-crypto's.

use crate::common::*;
use winter_crypto::hashers::Rp64_256;
use winter_crypto::{ElementHasher, MerkleTree};
use winter_math::fields::f64::BaseElement;

/// The numbers from 1 to `count`, as field elements and as the bytes of a `.bin` file.
fn counting(count: u64) -> (Vec<BaseElement>, Vec<u8>) {
    ((1..=count).map(BaseElement::new).collect(), (1..=count).flat_map(u64::to_le_bytes).collect())
}

#[test]
fn a_file_or_each_row_of_it_is_hashed() {
    let (elements, bytes) = counting(6);
    let rows = lines(elements.chunks(3).map(Rp64_256::hash_elements));
    for backend in ["cpu", "emu", "emu --devices 3"] {
        gives("x.bin", &bytes, &format!("hash --backend {backend}"), &lines([Rp64_256::hash_elements(&elements)]));
        gives("x.bin", &bytes, &format!("hash --backend {backend} --columns 3"), &rows);
    }
    gives("x.txt", "1 2\n3 4 5 6", "hash --columns 3 --hash RP64", &rows);
    for csv in ["1,2,3\n4,5,6", "Trace\r\n\r\na;b;c\r\n1;2;3\r\n;;\r\n4;5;6\r\n", "\u{feff}\"1\"\t2\t3\t\n4\t5\t6\t\n"]
    {
        gives("x.CSV", csv, "hash", &rows);
    }
}

#[test]
fn a_tree_gives_its_root_and_an_opening() {
    let (elements, bytes) = counting(32);
    let tree = MerkleTree::<Rp64_256>::new(elements.as_chunks().0.iter().map(|&leaf| Rp64Digest::new(leaf)).collect())
        .unwrap();
    let ((leaf, path), (leaves, batch)) = (tree.prove(5).unwrap(), tree.prove_batch(&[6, 1]).unwrap());
    for how in ["--backend cpu", "--backend emu", "--backend emu --approach fused --group-size 2"] {
        gives("x.bin", &bytes, &format!("merkle {how}"), &lines([*tree.root()]));
        gives("x.bin", &bytes, &format!("merkle {how} --open 5"), &lines([&[*tree.root(), leaf], &path[..]].concat()));
        let all = [vec![*tree.root()], leaves.clone(), batch.nodes.concat()].concat();
        gives("x.bin", &bytes, &format!("merkle {how} --open 6,1"), &lines(all));
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let sixteen = "1 ".repeat(16);
    for (file, content, arguments, cause) in [
        ("x.txt", "", "hash", "holds no elements"),
        ("x.txt", "1 2 3", "hash --columns 2", "not whole rows of 2"),
        ("x.csv", "1,2\n3,4", "hash --columns 4", "has 2 columns, and --columns says 4"),
        ("x.csv", "1,2,3\n4,5", "hash", "this row has 2 numbers"),
        ("x.csv", "1,,3\n4,5,", "hash", "empty cells"),
        ("x.csv", ",a,b\n0,1,2", "hash", "the first column has no name"),
        ("x.txt", "1", "hash --hash sha", "rp64-legacy"),
        ("x.txt", &sixteen[..18], "merkle", "partial digest"),
        ("x.txt", &sixteen[..24], "merkle", "power of two from 2 to 2^32, not 3"),
        ("x.txt", &sixteen, "merkle --open 4", "no leaf 4"),
        ("x.txt", &sixteen, "merkle --group-size 48", "not 48"),
    ] {
        with(file, content, arguments, |command| refuses(command, 2, cause));
    }
}

#[test]
fn the_benchmarks_have_a_row_for_each_size() {
    for (suite, key, expected) in [("rescue", "dimension", [32, 64, 128]), ("merkle", "leaves", [256, 512, 1024])] {
        let report = json(&mut gptx(&format!("bench {suite} --quick --backend cpu --hash rpx")), 0);
        assert!(report["rows"].as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).eq(expected));
    }
}
