//! Tests of `gptx run --check` on the built-in kernels, both as they ship and with one barrier removed.

use crate::common::*;
use std::fs;

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_every_built_in_kernel_is_clean() {
    for kernel in json(&mut gptx("kernels"), 0)["kernels"].as_array().unwrap() {
        let name = kernel["name"].as_str().unwrap();
        // The counts give each warp several transforms, and make the compact kernel use its work counter.
        let count = match name {
            "ntt1024-tuned-compact" => 4400,
            _ if name.contains("-log") => 5,
            _ if name.starts_with("ntt") => 1700,
            _ if name.ends_with("spread") => 19,
            _ if ["rescue", "poseidon2", "blake3"].iter().any(|hash| name.starts_with(hash)) => 150,
            _ if name.starts_with("field") => 7,
            _ => 64,
        };
        let report = json(&mut gptx(&format!("run {name} --check --count {count}")), 0);
        assert_eq!([&report["findings"], &report["warnings"]], [&serde_json::json!([]); 2], "{name}");
    }
}

/// Removes each of a kernel's waiting instructions in turn. Returns its opcode, and whether a race is then found.
fn races_without_each_wait(kernel: &str) -> Vec<(String, bool)> {
    let (folder, text) = (tempfile::tempdir().unwrap(), output(gptx("kernels --dump").arg(kernel), 0));
    let waits = ["bar.", "cp.async.wait_", "mbarrier.try_wait", "fence."]
        .map(|start| text.match_indices(start).map(|(at, _)| at));
    let mut waits: Vec<_> =
        waits.into_iter().flatten().filter(|&at| text[..at].ends_with(char::is_whitespace)).collect();
    waits.sort_unstable();
    let without = |at: usize| {
        let (instruction, rest) = text[at..].split_once(';').unwrap();
        let stand_in = if instruction.starts_with("mbarrier") { "mov.pred landed, 1;" } else { "" };
        fs::write(folder.path().join("edited.ptx"), [&text[..at], stand_in, rest].concat()).unwrap();
        let arguments = format!("run {kernel} --ptx edited.ptx --check --count 1700 --json");
        let run = gptx(&arguments).current_dir(&folder).output().unwrap();
        let findings = serde_json::from_slice::<serde_json::Value>(&run.stdout).unwrap()["findings"].take();
        assert_eq!(run.status.success(), findings.as_array().unwrap().is_empty());
        let has_race = findings[0]["kind"] == "race" && findings[0]["sites"][1]["line"].is_u64();
        // The only other finding may be a fault that stops the run.
        assert!(findings[1].is_null() || findings[1]["kind"] == "illegal", "{findings}");
        (instruction.split_whitespace().next().unwrap().to_owned(), has_race)
    };
    waits.into_iter().map(without).collect()
}

/// The kernel has `count` waiting instructions. Deleting any one gives a race, unless its index is among the `redundant`.
fn check_waits(kernel: &str, count: usize, redundant: &[usize]) {
    let races = races_without_each_wait(kernel);
    let as_expected = races.iter().enumerate().all(|(index, (_, race))| *race != redundant.contains(&index));
    assert!(races.len() == count && as_expected, "{kernel}: {races:?}");
}

#[test]
fn deleting_any_barrier_of_the_classic_kernel_gives_one_race() {
    check_waits("ntt1024-classic", 2, &[]);
}

#[test]
#[ignore = "takes half a minute"]
fn slow_deleting_any_barrier_that_a_tuned_kernel_needs_gives_one_race() {
    check_waits("ntt1024-tuned-compact", 9, &[]);
    // The tuned kernel's first barrier is there only for the sake of the machine code. In PTX terms it is redundant,
    // because the block-level barrier orders the same accesses. Four more only time the first fetches, and two are for
    // launches that take turns.
    check_waits("ntt1024-tuned", 14, &[0, 3, 4, 5, 6, 7, 13]);
}

#[test]
fn a_warning_fails_only_a_strict_check() {
    let kernel = ".version 8.4\n.target sm_80\n.address_size 64\n\
        .entry k(.param .u64 out) { .reg .u64 at; ld.param.u64 at, [out]; st.global.u32 [at], 7; }";
    for (strict, status) in [("", 0), ("--strict", 1)] {
        with("k.ptx", kernel, &format!("run --check {strict} --grid 1 --block 32 --arg out:o.bin:4"), |command| {
            let report = json(command, status);
            assert_eq!(
                (&report["findings"], &report["warnings"][0]["kind"]),
                (&serde_json::json!([]), &"same-value".into())
            );
            assert_eq!(report["outcome"], "k ran; the sanitizer has no findings and 1 warning");
        });
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.ptx"), kernel).unwrap();
    let mut compare = gptx("compare k.ptx --ptx k.ptx --backend emu --grid 1 --block 32 --arg out:o.bin:8");
    let report = output(compare.current_dir(&folder), 0);
    assert!(report.contains("warning: same-value") && report.contains("the sanitizer has only warnings"), "{report}");
    refuses(&mut gptx("run ntt32 --strict"), 2, "--check");
}

#[test]
fn a_fault_is_status_1_and_writes_no_output() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("x.bin"), [1; 800]).unwrap();
    fs::write(folder.path().join("scale.ptx"), include_str!("../../examples/scale.ptx")).unwrap();
    let launch =
        "run scale.ptx --check --grid 1 --block 128 --arg in:x.bin --arg out:y.bin:792 --arg u64:7 --arg u32:100";
    let finding = json(gptx(launch).current_dir(&folder), 1)["findings"][0].take();
    let site = &finding["sites"][0];
    assert_eq!((&finding["kind"], &site["thread"], &site["line"]), (&"out-of-bounds".into(), &99.into(), &42.into()));
    assert!(!folder.path().join("y.bin").exists());
    output(gptx(&launch.replace("792", "800")).current_dir(&folder), 0);
    assert!(folder.path().join("y.bin").exists());
    refuses(&mut gptx("run ntt32 --check --backend cuda"), 2, "on the emulator only");
}
