//! Runs the `console` blocks of the walkthroughs in docs/, with no GPU and no CUDA toolkit.
//!
//! Each line of output that a block shows must appear in the command's real output, in the same order. A line of `...`
//! marks output that is left out. Lines that start with `(gptx) ` are also typed into the debugger.

use std::fs;
use std::path::Path;
use std::process::Command;

fn run_page(page: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = tempfile::tempdir().unwrap();
    for file in ["ptx/limbs/shift_root32.ptx", "examples/ntt64.ptx"] {
        fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        fs::copy(root.join(file), folder.path().join(file)).unwrap();
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_gptx")).parent().unwrap();
    let text = fs::read_to_string(root.join("docs").join(page)).unwrap();
    let blocks = text.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() >= 3);
    // Each step runs in a new shell, so variable assignments are collected here and repeated for later steps.
    let mut settings =
        format!("PATH='{}':/usr/bin:/bin; export PTXAS=no-ptxas CUDA_VISIBLE_DEVICES=;", programs.display());
    for step in steps {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let typed: String =
            shown.lines().filter_map(|line| line.strip_prefix("(gptx) ")).map(|line| format!("{line}\n")).collect();
        fs::write(folder.path().join("typed"), typed).unwrap();
        let script = format!("{settings} exec 2>&1 <typed; {command}");
        let run = Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
        let printed = String::from_utf8(run.stdout).unwrap();
        let mut lines = printed.lines();
        for line in shown.lines().filter(|line| *line != "...") {
            let found = lines.any(|printed_line| printed_line.trim_end() == line);
            assert!(found, "`{command}` does not go on to print\n{line}\nbut\n{printed}");
        }
        assert_eq!(run.status.success(), !shown.contains("error: "), "{command}\n{printed}");
        if command.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_lowercase())) {
            settings += &format!("{command};");
        }
    }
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
