//! Tests of `gptx run`, on built-in kernels and on users' PTX files.

use crate::common::*;
use std::fs;
use tempfile::TempDir;

const P: u128 = 0xFFFF_FFFF_0000_0001;

/// A folder with the example kernel in scale.ptx, and 1000 words in x.bin, which are also returned. others.ptx has one
/// kernel that counts threads in a module-level variable, and one that loops forever.
fn folder() -> (TempDir, Vec<u64>) {
    let folder = tempfile::tempdir().unwrap();
    let words: Vec<_> = (0..1000u64).map(|index| index.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_sub(1)).collect();
    fs::write(folder.path().join("x.bin"), bytemuck::cast_slice(&words)).unwrap();
    fs::write(folder.path().join("scale.ptx"), include_str!("../../examples/scale.ptx")).unwrap();
    let others = ".version 8.4\n.target sm_80\n.address_size 64\n.global .u32 total = 5;\n\
        .visible .entry count(.param .u64 p) { .reg .u64 q; .reg .u32 n; ld.param.u64 q, [p];\n\
        atom.global.add.u32 n, [total], 1; red.global.max.u32 [q], n; ret; }\n\
        .visible .entry spin() { AGAIN: bra AGAIN; }\n";
    fs::write(folder.path().join("others.ptx"), others).unwrap();
    (folder, words)
}

fn check_runs(backend: &str) {
    let (folder, words) = folder();
    let run = |arguments: &str| output(gptx(&format!("run {arguments} --backend {backend}")).current_dir(&folder), 0);
    run("scale.ptx --grid 4 --block 256 --arg in:x.bin --arg out:y.bin:8000 --arg u64:-3 --arg u32:1000");
    let scaled =
        |(&x, index): (&u64, u128)| ((u128::from(x) * u128::from(-3i64 as u64) % P + index % 2 * (P - 1)) % P) as u64;
    let expected: Vec<_> = words.iter().zip(0..).map(scaled).collect();
    assert!(fs::read(folder.path().join("y.bin")).unwrap() == bytemuck::cast_slice::<_, u8>(&expected));

    fs::write(folder.path().join("n.bin"), [0, 0, 0, 0, 9]).unwrap();
    run("others.ptx --entry count --grid 2,1,3 --block 5x2 --arg inout:n.bin:n.bin");
    assert_eq!(fs::read(folder.path().join("n.bin")).unwrap(), [64, 0, 0, 0, 9]);

    for kernel in ["ntt32", "ntt1024-classic", "ntt1024-tuned-compact"] {
        assert!(run(kernel).contains("outputs match the reference"));
    }
}

#[test]
fn kernels_run_on_the_emulator() {
    check_runs("emu");
}

#[test]
#[ignore = "needs a GPU"]
fn kernels_run_on_a_gpu() {
    check_runs("cuda");
}

#[test]
fn a_wrong_built_in_kernel_fails() {
    let folder = edited_normalize("mine.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    let arguments = "run ntt32 --backend emu --replace normalize=mine.ptx";
    refuses(gptx(arguments).current_dir(&folder), 1, "WRONG RESULT from ntt32");
}

#[test]
fn a_bad_launch_is_refused_and_writes_nothing() {
    let (folder, _) = folder();
    let scale = "scale.ptx --grid 4 --block 256 --arg in:x.bin";
    for (arguments, status, cause) in [
        (format!("{scale} --arg out:y.bin:8000 --arg u32:7"), 2, "is given u32:7  <- here\n  4. .u32 count (4 bytes)"),
        (format!("{scale} --arg out:y.bin:7992 --arg u64:7 --arg u32:1000"), 3, "scale.ptx:42 (linked line "),
        (format!("{scale} --arg out:y.bin:999G --arg u64:7 --arg u32:1000"), 3, "too little device memory"),
        (format!("{scale} --arg u32:4294967296"), 2, "an integer of 32 bits"),
        (format!("{scale} --arg out:y.bin"), 2, "out:FILE:BYTES"),
        ("others.ptx --grid 1 --block 1".into(), 2, r#"has ["count", "spin"]"#),
        ("others.ptx --entry spin".into(), 2, "needs --grid and --block"),
        ("others.ptx --entry spin --grid 1 --block 2000".into(), 3, "a block of [2000, 1, 1] is impossible"),
        ("others.ptx --entry spin --grid 1 --block 1 --step-limit 1000".into(), 3, "endless loop"),
        ("ntt32 --grid 5".into(), 2, "brings its own launch"),
    ] {
        refuses(gptx(&format!("run {arguments} --backend emu")).current_dir(&folder), status, cause);
    }
    assert!(!folder.path().join("y.bin").exists());
}
