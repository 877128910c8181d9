//! Files of elements and of digests, in every command that reads or writes them.

use crate::common::*;
use assert_cmd::Command;
use predicates::prelude::*;
use predicates::str::contains;
use std::fs;
use tempfile::TempDir;
use winter_crypto::{ElementHasher, MerkleTree, hashers::Rp64_256};
use winter_math::fields::f64::BaseElement;

const MATRICES: [&str; 5] = ["x.csv", "x.TSV", "x.json", "x.npy", "fortran.Npy"];

fn npy(is_fortran: bool, shape: &str, words: impl Iterator<Item = u64>) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{:117}\n", format!("{{'descr': '<u8', 'fortran_order': {order}, 'shape': {shape}}}"));
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(words.flat_map(u64::to_le_bytes)).collect()
}

/// A folder with one matrix in each of [`MATRICES`], and as plain text in `x.txt`. Its elements are 10, 11, 12 and so
/// on.
fn matrices(rows: u64, columns: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let table = Vec::from_iter((0..rows).map(|row| Vec::from_iter((0..columns).map(|at| 10 + row * columns + at))));
    let text = |separator| {
        String::from_iter(table.iter().map(|row| Vec::from_iter(row.iter().map(u64::to_string)).join(separator) + "\n"))
    };
    let shape = format!("({rows}, {columns})");
    let by_columns = (0..columns as usize).flat_map(|at| table.iter().map(move |row| row[at]));
    for (file, bytes) in [
        ("x.txt", text(" ").into_bytes()),
        ("x.csv", text(",").into_bytes()),
        ("x.TSV", format!("A trace\n\n{}", text("\t")).into_bytes()),
        ("x.json", serde_json::to_vec_pretty(&table).unwrap()),
        ("x.npy", npy(false, &shape, table.concat().into_iter())),
        ("fortran.Npy", npy(true, &shape, by_columns)),
    ] {
        fs::write(folder.path().join(file), bytes).unwrap();
    }
    folder
}

/// The standard output of a successful run in `folder`.
#[track_caller]
fn result(folder: &TempDir, arguments: &str) -> String {
    output(gptx(arguments).current_dir(folder), 0)
}

/// winter-crypto's digests of the rows of `matrices(4, 2)`.
fn row_digests() -> Vec<Rp64Digest> {
    Vec::from_iter((10..18).map(BaseElement::new)).chunks(2).map(Rp64_256::hash_elements).collect()
}

#[test]
fn every_kind_of_matrix_gives_the_same_result_in_every_command() {
    let folder = matrices(4, 2);
    assert_eq!(result(&folder, "hash x.txt --columns 2"), lines(row_digests()));
    for (command, width) in [
        ("hash", "--columns 2"),
        ("lde --blowup 2", "--columns 2"),
        ("commit --blowup 2", "--columns 2"),
        ("ntt", ""),
        ("merkle", ""),
    ] {
        let expected = result(&folder, &format!("{command} x.txt {width}"));
        for file in MATRICES {
            assert_eq!(result(&folder, &format!("{command} {file}")), expected, "{command} {file}");
        }
    }
    for file in MATRICES {
        let refused = |options, cause| refuses(gptx(&format!("{options} {file}")).current_dir(&folder), 2, cause);
        refused("hash --columns 4", "has 2 columns, and --columns says 4");
        refused("commit --blowup 2 --columns 4", "has 2 numbers in a row, and --columns says 4");
        refused("lde --blowup 2 --layout column-major", "cannot be column-major");
    }
}

#[test]
fn tester_and_diff_read_every_kind_of_matrix() {
    let folder = matrices(32, 32);
    let transformed =
        |options: &str| output(tester(&format!("1 1 --backend cpu --input {options}")).current_dir(&folder), 0);
    let expected = transformed("x.txt --format dec");
    fs::write(folder.path().join("x.bin"), Vec::from_iter((10..1034).flat_map(u64::to_le_bytes))).unwrap();
    let copy = ".version 8.4\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 data) { ret; }";
    fs::write(folder.path().join("copy.ptx"), copy).unwrap();
    for file in MATRICES {
        assert_eq!(transformed(&format!("{file} --format dec")), expected, "{file}");
        let report =
            result(&folder, &format!("diff copy.ptx --grid 1 --block 1 --arg inout:x.bin:y.bin --expect store={file}"));
        assert!(report.contains("1024 values agree"), "{file}: {report}");
    }
    // JSON's numbers and NumPy's are never hex.
    for file in ["x.json", "x.npy"] {
        assert_eq!(transformed(file), transformed("x.bin"), "{file}");
    }
}

#[test]
fn a_result_reads_back_with_its_shape() {
    let folder = matrices(4, 2);
    result(&folder, "lde x.csv --blowup 2 -o y.bin");
    let (digests, words) = (result(&folder, "hash y.bin --columns 2"), fs::read(folder.path().join("y.bin")).unwrap());
    result(&folder, "lde x.csv --blowup 2 -o y.npy");
    result(&folder, "ntt y.npy -o z.NPY");
    result(&folder, "ntt z.NPY --inverse -o y.npy");
    assert_eq!(result(&folder, "hash y.npy"), digests);
    // Text is always a list, and the note says how to read it back.
    for file in ["y.csv", "y.tsv", "y.JSON"] {
        let written = gptx(&format!("lde x.csv --blowup 2 -o {file}")).current_dir(&folder).assert();
        written.success().stderr(contains("gets a plain list; read it with --columns 2"));
        assert_eq!(result(&folder, &format!("hash {file} --columns 2")), digests, "{file}");
    }
    let elements = words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    assert_eq!(fs::read(folder.path().join("y.npy")).unwrap(), npy(false, "(8, 2)", elements));

    fs::write(folder.path().join("columns.txt"), "10 12 14 16 11 13 15 17").unwrap();
    result(&folder, "lde columns.txt --blowup 2 --columns 2 --layout column-major -o y.npy");
    assert_eq!(result(&folder, "hash y.npy"), digests);
}

#[test]
fn digests_go_from_hash_to_merkle_in_every_kind_of_file() {
    let folder = matrices(4, 2);
    let root = *MerkleTree::<Rp64_256>::new(row_digests()).unwrap().root();
    for (file, format) in
        [("d.BIN", ""), ("d.hex", ""), ("d.npy", ""), ("d.csv", "--format hex"), ("d.json", "--format hex")]
    {
        result(&folder, &format!("hash x.csv -o {file}"));
        assert_eq!(result(&folder, &format!("merkle {file} {format}")), lines([root]), "{file}");
    }
    // A .bin holds the same words as the text, whatever the command.
    for command in
        ["hash x.csv", "merkle d.hex --open 1", "commit x.csv --blowup 2", "commit x.csv --blowup 2 --open 1,6"]
    {
        let text = result(&folder, command);
        let words = text.split_whitespace().flat_map(|word| u64::from_str_radix(word, 16).unwrap().to_le_bytes());
        result(&folder, &format!("{command} -o d.bin"));
        assert_eq!(fs::read(folder.path().join("d.bin")).unwrap(), Vec::from_iter(words), "{command}");
    }
}

#[test]
fn the_text_that_version_0_1_wrote_under_any_name_still_opens() {
    let root = lines([*MerkleTree::<Rp64_256>::new(row_digests()).unwrap().root()]);
    with("d.bin", lines(row_digests()), "merkle", |command| {
        command.assert().success().stdout(root.clone()).stderr(contains("d.bin holds hex text, and was read as that"));
    });
    let decimal = String::from_iter((10..18).map(|element| format!("{element}\n")));
    let hex = String::from_iter(
        (10..18).map(|element| format!("{element:016X}{}", if element % 4 == 1 { '\n' } else { ' ' })),
    );
    let raw = Vec::from_iter((10..18).flat_map(u64::to_le_bytes));
    for file in ["y.tsv", "y.json", "y.npy"] {
        gives(file, lines(row_digests()), "merkle --format hex", &root);
        gives(file, &decimal, "hash --columns 2", &lines(row_digests()));
        gives(file, &hex, "hash --columns 2 --format hex", &lines(row_digests()));
        gives(file, &raw, "hash --columns 2 --format bin", &lines(row_digests()));
    }
}

#[test]
fn standard_error_says_how_an_ambiguous_file_was_read() {
    let folder = matrices(4, 2);
    let says = |mut command: Command, words: Option<&str>| {
        let ended = command.current_dir(&folder).assert().success();
        match words {
            Some(words) => ended.stderr(contains(words)),
            None => ended.stderr(contains("note:").not()),
        };
    };
    says(
        gptx("hash x.txt"),
        Some("x.txt has 4 rows of 2 numbers, and was read as one list with one digest; --columns 2"),
    );
    says(gptx("lde x.txt --blowup 2"), Some("was read as one column of 8; --columns 2"));
    says(gptx("ntt x.csv"), Some("was read as one transform of 8 points; --log-n 1"));
    says(gptx("merkle x.json"), Some("was read as 2 leaves of 4"));
    fs::write(folder.path().join("pandas.tsv"), "0\t1\n5\t6\n7\t8\n").unwrap();
    says(gptx("hash pandas.tsv"), Some("the first row of pandas.tsv numbers the columns, and was read as data"));
    fs::write(folder.path().join("list.tsv"), "5\n6\n7\n").unwrap();
    says(gptx("hash list.tsv"), Some("each element gets a digest; --columns 3 gives one for all"));
    for clear in ["hash x.txt --columns 8", "hash x.TSV", "lde x.npy --blowup 2", "ntt x.txt --log-n 1"] {
        says(gptx(clear), None);
    }

    let digits = "19 ".repeat(1024);
    for (file, text) in
        [("digits.txt", &digits), ("digits.hex", &digits), ("letters.txt", &digits.replacen('9', "F", 1))]
    {
        fs::write(folder.path().join(file), text).unwrap();
    }
    let input = |options| tester(&format!("1 1 --backend cpu --input {options}"));
    says(input("digits.txt"), Some("digits.txt has only the digits 0 to 9, and was read as hex; --format dec"));
    for clear in ["digits.hex", "digits.txt --format hex", "digits.txt --format dec", "letters.txt"] {
        says(input(clear), None);
    }
}

#[test]
fn a_header_that_claims_a_huge_array_is_refused() {
    for shape in ["(1099511627776,)", "(1099511627776, 1099511627776)"] {
        let file = npy(true, shape, 0..4);
        with("x.npy", &file, "hash", |command| refuses(command, 2, "is cut short"));
        refuses(gptx("hash -").write_stdin(file.clone()), 3, "too little host memory for all of standard input");
        refuses(tester("1 1 --backend cpu --input -").write_stdin(file), 2, "holds too many elements");
    }
}
