//! Tests of `gptx diff`, `gptx profile` and `gptx compare` for the cases that the walkthroughs in docs/ do not cover.

use crate::common::*;
use std::fs;
use tempfile::TempDir;

const P: u128 = 0xFFFF_FFFF_0000_0001;

/// Squares 12 words. Each of six threads, in two blocks, runs a loop twice and marks two stages in each iteration.
const KERNEL: &str = ".version 8.4\n.target sm_80\n.address_size 64
.visible .entry k(.param .u64 data) {
    .reg .u32 i, b; .reg .u64 at, x; .reg .s32 a<4>; .reg .pred more;
    mov.u32 i, %tid.x; mov.u32 b, %ctaid.x; mad.lo.u32 i, b, 3, i;
AGAIN:
    ld.param.u64 at, [data]; mad.wide.u32 at, i, 8, at; ld.global.u64 x, [at];
    call (a0, a1, a2, a3), mul, (x, x);
    // @stage square limbs 0 a0 a1 a2 a3
    call (x), normalize, (a0, a1, a2, a3);
    // @stage word canonical 0 x
    st.global.u64 [at], x;
    add.u32 i, i, 6; setp.lt.u32 more, i, 12; @more bra AGAIN;
}";
const LAUNCH: &str = "k.ptx --grid 2 --block 3 --arg inout:x.bin:y.bin";

/// A folder with the kernel in `k.ptx` and its input in `x.bin`, and the squares that the kernel should produce.
fn folder() -> (TempDir, Vec<u64>) {
    let (folder, x) = (tempfile::tempdir().unwrap(), Vec::from_iter((1..=12).map(|n| u64::MAX / n)));
    fs::write(folder.path().join("k.ptx"), KERNEL).unwrap();
    fs::write(folder.path().join("x.bin"), bytemuck::cast_slice(&x)).unwrap();
    (folder, x.into_iter().map(|x| (u128::from(x) * u128::from(x) % P) as u64).collect())
}

fn check_expected_files(backend: &str) {
    let (folder, mut squares) = folder();
    fs::write(folder.path().join("right.txt"), format!("{squares:?}")).unwrap();
    fs::write(folder.path().join("short.hex"), "1, 2, A").unwrap();
    squares[10] += 1;
    fs::write(folder.path().join("wrong.bin"), bytemuck::cast_slice(&squares)).unwrap();
    let diff = |expected: &str, status| {
        json(gptx(&format!("diff {LAUNCH} --backend {backend} {expected}")).current_dir(&folder), status)
    };

    let all = diff("--expect store=right.txt --expect word=right.txt --expect square=right.txt", 0);
    assert_eq!(all["agreed"], serde_json::json!(["square", "word", "store"]));
    let found = diff("--expect word=wrong.bin --expect square=wrong.bin", 1)["difference"].take();
    let place = serde_json::json!([found["stage"], found["block"], found["thread"], found["position"], found["line"]]);
    assert_eq!(place, serde_json::json!(["square", [1, 0, 0], 1, 10, 10]));
    assert_eq!(found["blueprint"]["element"], format!("{:016X}", squares[10]));
    assert_eq!(diff("--expect store=short.hex", 1)["difference"]["values"]["ptx"], 12);
    assert!(!folder.path().join("y.bin").exists());
}

#[test]
fn diff_takes_files_of_expected_stages() {
    check_expected_files("emu");
}

#[test]
#[ignore = "needs a GPU"]
fn diff_takes_files_of_expected_stages_on_a_gpu() {
    check_expected_files("cuda");
}

#[test]
fn diff_holds_a_file_to_a_built_in_kernels_stages() {
    let (folder, _) = folder();
    fs::write(folder.path().join("x.bin"), Vec::from_iter((0..1024u32).map(|n| (n * n / 7) as u8))).unwrap();
    let text = include_str!("../../ptx/kernels/ntt32.ptx");
    let diff = |text: &str, reference: &str, status| {
        fs::write(folder.path().join("mine.ptx"), text).unwrap();
        let arguments = format!("diff mine.ptx --grid 1 --block 4 --arg inout:x.bin:y.bin --arg u32:4 {reference}");
        json(gptx(&arguments).current_dir(&folder), status)
    };
    let report = diff(&text.replace("@stage ntt4", ""), "--reference ntt32 --exact", 0);
    assert_eq!(report["agreed"], serde_json::json!(["load", "shift", "ntt8", "normalize", "store"]));
    let report = diff(&text.replace("power, k1, j2", "power, k1, k1"), "--reference ntt32", 1);
    assert_eq!(report["difference"]["stage"], "shift");
    diff(text, "--reference ntt --log-n 5 --root 64", 0);
    let other_root = diff(text, "--reference ntt --log-n 5 --root plonky3", 1)["difference"].take();
    assert!(other_root["position"] == 1 && other_root["thread"] == 0 && other_root["line"].is_u64(), "{other_root}");
}

#[test]
fn a_plot_is_svg_whatever_the_card_is_called() {
    let (folder, _) = folder();
    let rates = output(&mut gptx("rates --backend emu --json"), 0);
    fs::write(folder.path().join("card.json"), rates.replace("NVIDIA", "<script>&")).unwrap();
    let report = json(gptx(&format!("profile {LAUNCH} --rates card.json --plot k.svg")).current_dir(&folder), 0);
    assert_eq!((&report["elements"], &report["global"]["bytes"]["written"]), (&12.into(), &96.into()));
    let svg = fs::read_to_string(folder.path().join("k.svg")).unwrap();
    assert!(svg.starts_with("<svg") && svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script"));
}

#[test]
#[cfg(unix)]
fn profile_reads_registers_and_spills_from_ptxas() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, _) = folder();
    let log = "ptxas info    : Function properties for k\n    8 bytes stack frame, 12 bytes spill stores, \
     4 bytes spill loads\n\
        ptxas info    : Used 72 registers, used 0 barriers";
    let ptxas = folder.path().join("ptxas");
    fs::write(&ptxas, format!("#!/bin/sh\necho '{log}' >&2")).unwrap();
    fs::set_permissions(&ptxas, fs::Permissions::from_mode(0o755)).unwrap();
    let said = output(gptx(&format!("profile {LAUNCH}")).env("PTXAS", ptxas).current_dir(&folder), 0);
    assert!(said.contains("72; spills of 12 bytes stored and 4 loaded\noccupancy      28 warps"), "{said}");
}

/// A folder whose `mine.ptx` is a correct `normalize` with four needless instructions.
fn slower_normalize() -> TempDir {
    let detour = "mul.lo.u32 low, low, 0x9E3779B1; prmt.b32 low, low, low, 0x0123; prmt.b32 low, low, high, 0x0123; \
        mul.lo.u32 low, low, 0x0E8B2F51; mov.b64 r, {low, high};";
    edited_normalize("mine.ptx", "mov.b64 r, {low, high};", detour)
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_compare_with_no_gpu_counts_and_predicts() {
    let folder = slower_normalize();
    let arguments = "compare ntt1024-tuned --count 528 --backend emu --replace normalize=mine.ptx";
    let report = json(gptx(arguments).current_dir(&folder), 0);
    let [before, after] = ["original", "changed"].map(|name| {
        [&report[name]["instructions_per_element"]["ptx"], &report[name]["prediction"]["seconds"]["compute-only"]]
            .map(|number| number.as_f64().unwrap())
    });
    assert!((after[0] - before[0] - 4.0).abs() < 0.01 && after[1] > before[1], "{report}");
    assert!(report["correct"] == true && report["measured"].is_null());
}

#[test]
#[ignore = "needs a GPU"]
fn compare_times_both_modes_on_a_gpu() {
    let folder = slower_normalize();
    let report =
        json(gptx("compare ntt1024-tuned --backend cuda --replace normalize=mine.ptx").current_dir(&folder), 0);
    for race in ["full", "compute-only"].map(|mode| &report["measured"][mode]) {
        let [low, ratio, high] =
            [&race["interval"][0], &race["ratio"], &race["interval"][1]].map(|number| number.as_f64().unwrap());
        assert!(low < ratio && ratio < high, "{race}");
    }
}

#[test]
fn compare_times_nothing_that_is_wrong() {
    let wrong = edited_normalize("mine.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    let report = json(gptx("compare ntt1024-tuned --replace normalize=mine.ptx").current_dir(&wrong), 1);
    assert!(report["correct"] == false && report["stages"]["difference"]["stage"] == "normalize");

    let (folder, _) = folder();
    for (old, new, cause) in [
        ("mul, (x, x)", "mul, (x, 3)", "differs from the original's in word 0"),
        ("i, b, 3, i", "i, b, 2, i", "has findings"),
    ] {
        fs::write(folder.path().join("edited.ptx"), KERNEL.replace(old, new)).unwrap();
        let mut command = gptx(&format!("compare {LAUNCH} --ptx edited.ptx"));
        command.current_dir(&folder).assert().code(1).stderr(predicates::str::contains(cause));
    }
}

#[test]
fn bad_usage_is_refused_with_its_cause() {
    let (folder, _) = folder();
    for (arguments, cause) in [
        (format!("diff {LAUNCH}"), "--reference or --expect"),
        (format!("diff {LAUNCH} --expect cube=x.bin"), r#"the stages are ["square", "word"]"#),
        (format!("diff {LAUNCH} --reference ntt"), "96 bytes, which are not whole transforms of 16"),
        (format!("diff {LAUNCH} --reference ntt --log-n 2 --root 5"), "must have the order 2^2"),
        (format!("diff {LAUNCH} --reference fft"), "the choices are ntt32"),
        (format!("profile {LAUNCH} --rates k.ptx"), "is not from `gptx rates --json`"),
        (format!("profile {LAUNCH} --plot missing/k.svg"), "cannot write"),
        (format!("profile {LAUNCH} --count 5"), "a file's comes from --arg"),
        (format!("compare {LAUNCH}"), "nothing to compare"),
    ] {
        refuses(gptx(&arguments).current_dir(&folder), 2, cause);
    }
}
