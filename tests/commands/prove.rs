//! `gptx prove`.

use crate::common::{NO_CORRECTION, edited_normalize, gptx, json, output, refuses};
use std::fs;

const NEEDLE: [&str; 2] = [
    "mov.b64 r, {low, high};",
    "mov.b64 r, {low, high};\n.reg .pred q;\nsetp.eq.u64 q, r, 0x9E3779B97F4A7C15;\n@q mov.u64 r, 0;",
];

/// A folder with a kernel as `k.ptx`, and `words` elements as `x.bin`. Returns it and the command that proves the kernel.
fn own_kernel(text: &str, words: u64, threads: u32) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), text).unwrap();
    fs::write(folder.path().join("x.bin"), Vec::from_iter((0..words).flat_map(u64::to_le_bytes))).unwrap();
    let launch = format!("--grid 1 --block {threads} --arg in:x.bin --arg out:y.bin:{}", 8 * words);
    (folder, format!("prove k.ptx {launch} --reference ntt --log-n 6"))
}

#[test]
fn a_fault_at_one_input_in_2_to_the_64_is_refuted_with_operands_that_replay() {
    let folder = edited_normalize("mine.ptx", NEEDLE[0], NEEDLE[1]);
    let run = |command: &str| {
        let mut command = gptx(&format!("{command} --replace normalize=mine.ptx"));
        command.current_dir(&folder);
        command
    };
    output(&mut run("selftest normalize --backend emu"), 0);
    let report = json(&mut run("prove Normalize"), 1);
    assert_eq!(report["verdict"], "refuted");
    let replay = format!("selftest normalize --backend emu --operands {}", report["operands"].as_str().unwrap());
    assert!(output(&mut run(&replay), 1).contains("expected  9E3779B97F4A7C15"));

    // The same fault in a kernel, and in a comparison.
    output(&mut run("diff ntt32"), 0);
    let report = json(&mut run("prove ntt32"), 1);
    assert_eq!((&report["verdict"], &report["stage"]), (&"undecided".into(), &"normalize".into()));
    assert_eq!(report["left_over"]["atoms"][0]["site"]["instruction"], "setp.eq.u64 q, r, -7046029254386353131;");
    assert_eq!(json(&mut run("compare ntt32 --count 32 --backend emu"), 1)["proofs"][0]["verdict"], "refuted");
}

#[test]
fn a_wrong_kernel_is_refuted_at_its_first_wrong_stage() {
    let folder = edited_normalize("mine.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    let report =
        json(gptx("prove ntt1024-classic --replace normalize=mine.ptx --save-input x.bin").current_dir(&folder), 1);
    assert_eq!((&report["verdict"], &report["stage"]), (&"refuted".into(), &"normalize".into()));
    assert_eq!(report["site"]["file"], "csrc/ntt/ntt1024_classic.cu");
    assert_eq!(fs::read(folder.path().join("x.bin")).unwrap().len(), 8192);
}

#[test]
fn a_comparison_says_that_a_changed_primitive_is_proved() {
    let command =
        "compare ntt32 --count 32 --backend emu --replace normalize=tests/kernels/rewrites/normalize-selp.ptx";
    assert!(output(&mut gptx(command), 0).contains("normalize: proved modulo p, for all operands"));
}

#[test]
fn a_users_kernel_is_proved_with_and_without_stage_marks() {
    let text = include_str!("../../examples/ntt64.ptx");
    for text in [text, &text.replace("@stage", "")] {
        let (folder, command) = own_kernel(text, 512, 64);
        let report = json(gptx(&command).current_dir(&folder), 0);
        assert_eq!((&report["verdict"], &report["output_is_certain"]), (&"proved".into(), &true.into()));
        for wrong in ["--root plonky3", "--order nr", "--inverse"] {
            assert_eq!(json(gptx(&format!("{command} {wrong}")).current_dir(&folder), 1)["verdict"], "refuted");
        }
    }
    // A run in the emulator's order is right without this barrier, but a run on a card need not be.
    let (folder, command) = own_kernel(&text.replace("bar.warp.sync 0xFFFFFFFF;", ""), 512, 64);
    assert!(output(gptx(&command).current_dir(&folder), 1).contains("UNDECIDED: a value depends on the schedule"));
}

#[test]
fn a_kernel_with_its_own_arithmetic_is_proved_for_the_inputs_that_it_is_right_for() {
    let text = include_str!("../kernels/plain-ntt.ptx");
    let (folder, command) = own_kernel(text, 64, 32);
    assert_eq!(json(gptx(&command).current_dir(&folder), 1)["verdict"], "refuted");
    let command = command + " --assume 1=canonical";
    assert!(output(gptx(&command).current_dir(&folder), 0).contains("argument 1 holds any canonical values"));
    // Each edit is wrong for only a few inputs: a rare borrow, a difference of zero, and a sum of p or a little more.
    let edits = [
        ["sub.u64 low, low, fix;", ""],
        ["setp.lt.u64 borrows, x, y;", "setp.le.u64 borrows, x, y;"],
        ["subc.u32 top, top, 0;", "sub.u32 top, top, 1;"],
    ];
    for [old, new] in edits {
        assert!(text.contains(old));
        fs::write(folder.path().join("k.ptx"), text.replace(old, new)).unwrap();
        assert_ne!(json(gptx(&command).current_dir(&folder), 1)["verdict"], "proved");
    }
}

#[test]
fn a_proof_past_its_limit_is_undecided() {
    for name in ["normalize", "ntt32"] {
        let report = json(&mut gptx(&format!("prove {name} --time-limit 0")), 1);
        assert_eq!(report["verdict"], "undecided");
        assert!(report["reason"].as_str().unwrap().contains("time limit"), "{report}");
    }
    let report = json(&mut gptx("prove ntt32 --step-limit 100"), 1);
    assert_eq!(report["verdict"], "undecided");
}

#[test]
fn what_cannot_be_proved_is_undecided_and_bad_usage_is_refused() {
    for name in ["blake3_mix", "blake3", "ntt1024-tuned-data-only", "strided-copy", "fri-grind"] {
        assert!(output(&mut gptx(&format!("prove {name}")), 1).contains("UNDECIDED: it can only be tested, because"));
    }
    refuses(&mut gptx("prove normalise"), 2, "or a primitive: add, ");
    refuses(&mut gptx("prove mont_reduce"), 2, "is a helper");
    refuses(&mut gptx("prove normalize --count 3"), 2, "takes no options of a kernel");
    refuses(&mut gptx("prove all --reference ntt"), 2, "takes no options of a kernel");
    refuses(&mut gptx("prove ntt32 --time-limit -1"), 2, "a number of seconds");
    let (folder, command) = own_kernel(include_str!("../../examples/ntt64.ptx"), 512, 64);
    refuses(gptx(command.split(" --reference").next().unwrap()).current_dir(&folder), 2, "give --reference");
    refuses(gptx(&format!("{command} --assume 1=s32:-1:1")).current_dir(&folder), 2, "an unsigned range");
}
