//! Runs `gptx commit` and `gptx bench commit`, and compares the roots with Winterfell's `commit_to_rows`.

use crate::common::*;
use predicates::str::contains;
use winterfell::PartitionOptions;
use winterfell::crypto::MerkleTree;
use winterfell::crypto::hashers::Rp64_256;
use winterfell::math::FieldElement;
use winterfell::math::fields::QuadExtension;
use winterfell::math::fields::f64::BaseElement as Felt;
use winterfell::matrix::{ColMatrix, RowMatrix};

const ROWS: u64 = 4;

/// A `.bin` file of a trace with `width` words in each row. The words are 1, 2, 3 and so on.
fn trace(width: u64) -> Vec<u8> {
    (1..=ROWS * width).flat_map(u64::to_le_bytes).collect()
}

/// Winterfell's LDE of [`trace`] with a blowup of 2, and its tree with the given `PartitionOptions`.
fn oracle<E: FieldElement<BaseField = Felt>>(
    columns: usize,
    [count, rate]: [usize; 2],
) -> (RowMatrix<E>, MerkleTree<Rp64_256>) {
    let words = Vec::from_iter((1..=ROWS * (columns * E::EXTENSION_DEGREE) as u64).map(Felt::new));
    let column = |first| E::slice_from_base_elements(&words)[first..].iter().step_by(columns).copied().collect();
    let matrix =
        RowMatrix::evaluate_polys::<8>(&ColMatrix::new((0..columns).map(column).collect()).interpolate_columns(), 2);
    let tree = matrix.commit_to_rows::<Rp64_256, MerkleTree<_>>(PartitionOptions::new(count, rate));
    (matrix, tree)
}

fn root(columns: usize, partitions: [usize; 2]) -> String {
    lines([*oracle::<Felt>(columns, partitions).1.root()])
}

#[test]
fn each_way_to_split_a_row_gives_winterfells_root_on_any_devices() {
    for (options, partitions) in [
        ("", [1, 8]),
        ("--partitions 4", [4, 8]),
        ("--partitions 4 --hash-rate 1", [4, 1]),
        ("--partition-size 12", [2, 8]),
    ] {
        for backend in ["cpu", "emu --devices 3", "emu --memory-limit 64K"] {
            let arguments = format!("commit --columns 23 --blowup 2 --backend {backend} {options}");
            gives("x.bin", trace(23), &arguments, &root(23, partitions));
        }
    }
    let expected = lines([*oracle::<QuadExtension<Felt>>(9, [4, 8]).1.root()]);
    gives("x.bin", trace(18), "commit --columns 9 --extension 2 --partitions 4 --blowup 2", &expected);
}

#[test]
fn a_trace_may_be_saved_in_any_way() {
    let expected = root(2, [1, 8]);
    gives("x.csv", "Trace\r\n\r\na;b\r\n1;2\r\n3;4\r\n;\r\n5;6\r\n7;8\r\n", "commit --blowup 2", &expected);
    gives("x.txt", "[[1, 2], [3, 4], [5, 6], [7, 8]]", "commit --blowup 2 --columns 2", &expected);
    gives("x.txt", "1 3 5 7\n2 4 6 8", "commit --blowup 2 --columns 2 --layout column-major", &expected);
}

#[test]
fn auto_says_what_the_verifier_needs() {
    for (devices, count) in [(3, 3), (4, 1)] {
        let arguments = format!("commit --columns 23 --blowup 2 --backend emu --devices {devices} --partitions AUTO");
        with("x.bin", trace(23), &arguments, |command| {
            command.assert().stdout(root(23, [count, 8])).stderr(contains(format!("with_partitions({count}, 8)")));
            assert_eq!(json(command, 0)["winterfell"]["num_partitions"], count);
        });
    }
}

#[test]
fn opened_rows_follow_the_root() {
    let (matrix, tree) = oracle::<Felt>(4, [1, 8]);
    let rows = [6, 1].map(|index| Rp64Digest::new(matrix.row(index).try_into().unwrap()));
    let expected = lines([&[*tree.root()], &rows[..], &tree.prove_batch(&[6, 1]).unwrap().1.nodes.concat()].concat());
    gives("x.bin", trace(4), "commit --columns 4 --blowup 2 --backend emu --open 6,1", &expected);
}

#[test]
fn the_report_has_each_devices_work() {
    with("x.bin", trace(64), "commit --columns 64 --blowup 2 --backend emu --devices 4 --partitions 4", |command| {
        command.assert().stderr(contains("interpolate")).stderr(contains("uploaded"));
        let report = json(command, 0);
        let each = |key: &str| Vec::from_iter((0..4).map(|device| report["devices"][device][key].as_f64().unwrap()));
        // Each of the 8 rows takes 8 permutations for its partitions and 2 to merge their digests. The tree takes 7.
        assert_eq!(each("permutations").iter().sum::<f64>(), 8.0 * 10.0 + 7.0);
        assert!(each("uploaded_bytes").iter().all(|&bytes| bytes >= 8.0 * 16.0 * ROWS as f64));
        assert!(each("hash_seconds").iter().all(|&seconds| seconds > 0.0));
    });
}

#[test]
fn bad_input_is_refused_with_its_numbers() {
    let six = "1 2 3 4 5 6";
    for (file, content, arguments, status, cause) in [
        ("x.csv", "1,2,3\n4,5", "", 2, "this row has 2 numbers"),
        ("x.csv", "1,2\n3,4", "--columns 2 --extension 2", 2, "has 2 numbers in a row, and --columns says 2 of 2"),
        ("x.csv", "1,2,3\n4,5,6", "--extension 2", 2, "has 3 numbers in a row, which are not whole elements"),
        ("x.txt", six, "", 2, "give --columns"),
        ("x.txt", six, "--columns 4", 2, "has 6 numbers, which are not whole rows of 4"),
        ("x.txt", six, "--columns 2", 2, "has 3 rows, and the rows must be a power of two"),
        ("x.txt", six, "--columns 536870913", 2, "536870912"),
        ("x.txt", six, "--columns 3 --coset 0", 2, "zero"),
        ("x.txt", six, "--columns 3 --root 64", 2, "the root must have the order"),
        ("x.txt", six, "--columns 3 --partitions 17", 2, "16, or auto"),
        ("x.txt", six, "--columns 3 --partitions 2 --partition-size 2", 2, "cannot be used with"),
        ("x.txt", six, "--columns 3 --partitions auto --hash-rate 4", 2, "takes no --hash-rate"),
        (
            "x.txt",
            six,
            "--columns 3 --backend cpu --devices 3",
            2,
            "3 devices were asked for, and the cpu back end has 1",
        ),
        ("x.txt", six, "--columns 3 --open 4", 2, "no leaf 4"),
        ("x.txt", six, "--columns 3 --backend emu --memory-limit 100", 3, "may use 100 B (100 bytes)"),
    ] {
        with(file, content, &format!("commit --blowup 2 {arguments}"), |command| refuses(command, status, cause));
    }
}

#[test]
fn the_benchmark_has_a_row_for_each_case() {
    let report = json(&mut gptx("bench commit --quick --backend cpu --hash rpx"), 0);
    let columns = report["rows"].as_array().unwrap().iter().map(|row| row["columns"].as_u64().unwrap());
    assert!(columns.eq([72, 72, 72, 72, 72, 255, 8]));
}
