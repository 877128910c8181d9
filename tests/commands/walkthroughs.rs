//! Runs the `console` blocks of the walkthroughs in docs/, with no GPU and no ptxas. The page on CUDA C
//! needs nvcc.
//!
//! Each line of output that a block shows must appear in the command's real output, in the same order. A line of `...`
//! marks output that is left out, and so does one `...` within a line. Lines that start with `(gptx) ` are also typed
//! into the debugger.

use std::fs;
use std::path::Path;
use std::process::Command;

fn is_shown_as(printed: &str, shown: &str) -> bool {
    match shown.split_once("...") {
        Some((start, end)) => printed.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => printed == shown,
    }
}

/// Runs a page with the two commands on the path, and after them the folders of `path`.
fn run_page_with(page: &str, path: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    for file in ["ptx/limbs/shift_root32.ptx", "ptx/limbs/normalize.ptx", "examples/ntt64.ptx", "examples/ntt256.cu"] {
        fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        fs::copy(root.join(file), folder.path().join(file)).unwrap();
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_gptx")).parent().unwrap();
    let text = fs::read_to_string(root.join("docs").join(page)).unwrap();
    let blocks = text.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() >= 3);
    // Each step runs in a new shell, so variable assignments are collected here and repeated for later steps.
    let mut settings = "export PTXAS=no-ptxas CUDA_VISIBLE_DEVICES=;".to_owned();
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let typed: String =
            shown.lines().filter_map(|line| line.strip_prefix("(gptx) ")).map(|line| format!("{line}\n")).collect();
        fs::write(folder.path().join("typed"), typed).unwrap();
        let script = format!("{settings} exec 2>&1 <typed; {command}");
        let mut shell = Command::new("sh");
        shell.env("PATH", format!("{}:{path}", programs.display())).env("XDG_CACHE_HOME", folder.path().join("cache"));
        let run = shell.args(["-c", &script]).current_dir(&folder).output().unwrap();
        let printed = String::from_utf8(run.stdout).unwrap();
        let mut lines = printed.lines();
        for line in shown.lines().filter(|line| *line != "...") {
            let found = lines.any(|printed_line| is_shown_as(printed_line.trim_end(), line));
            assert!(found, "`{command}` does not go on to print\n{line}\nbut\n{printed}");
        }
        assert_eq!(run.status.success(), !shown.contains("error: "), "{command}\n{printed}");
        if command.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_lowercase())) {
            settings += &format!("{command};");
        }
    }
}

fn run_page(page: &str) {
    run_page_with(page, "/usr/bin:/bin");
}

#[test]
fn a_broken_primitive_is_found_and_debugged() {
    run_page("find-a-fault.md");
}

#[test]
fn a_users_kernel_is_run_checked_diffed_and_profiled() {
    run_page("own-kernel.md");
}

#[test]
fn a_proof_shows_the_slack_and_a_missing_mask() {
    run_page("bounds.md");
}

#[test]
fn a_needle_is_refuted_in_a_primitive_and_named_in_a_kernel() {
    run_page("prove.md");
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_compiles_a_users_ntt_for_every_tool() {
    run_page_with("cuda-kernel.md", &std::env::var("PATH").unwrap());
}

#[test]
fn the_cuda_c_in_the_walkthrough_is_the_examples() {
    let example = include_str!("../../examples/ntt256.cu");
    let blocks = include_str!("../../docs/cuda-kernel.md").split("```c\n").skip(1);
    let lines = Vec::from_iter(blocks.flat_map(|rest| rest.split_once("```").unwrap().0.lines()));
    assert!(lines.len() > 10);
    lines.iter().for_each(|line| assert!(example.contains(line.split("//").next().unwrap().trim()), "{line}"));
}
