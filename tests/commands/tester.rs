//! End-to-end tests of the `tester` command.

use crate::common::*;
use predicates::prelude::*;
use predicates::str::contains;
use std::fs;

#[test]
fn the_report_never_passes_emulator_time_off_as_a_gpus() {
    let report = contains("back end: emu, as asked")
        .and(contains("the emulated H100"))
        .and(contains("of emulator time"))
        .and(contains("NTT/s on the emulator"));
    tester("2 2 --backend emu").assert().success().stderr(report);
    let report = json(&mut tester("5 2 --backend EMU --shared-limit 99KB"), 0);
    assert_eq!((&report["clock"], &report["checked"]), (&"emulator".into(), &5.into()));
    assert_eq!(report["devices"][0]["kernel"], "ntt1024-tuned-compact");
}

#[test]
fn without_a_gpu_auto_is_the_emulator_and_cuda_is_an_error() {
    let hidden = ("CUDA_VISIBLE_DEVICES", "");
    tester("1 1").envs([hidden]).assert().success().stderr(contains("back end: emu, because there is no usable GPU: "));
    refuses(tester("1 1 --backend cuda").envs([hidden]), 3, "error: ");
}

#[test]
fn batches_that_do_not_divide_are_shared_among_devices() {
    for count in 1..=9 {
        let expected = output(&mut tester(&format!("{count} 1 --seed 5 --backend cpu")), 0);
        for devices in 2..=4 {
            assert!(
                output(&mut tester(&format!("{count} 1 --seed 5 --backend emu --devices {devices}")), 0) == expected,
                "{count} on {devices}"
            );
        }
    }
    assert_ne!(
        output(&mut tester("1 1 --seed 5 --backend cpu"), 0),
        output(&mut tester("1 1 --seed 6 --backend cpu"), 0)
    );
}

#[test]
fn a_result_can_be_fed_back_in_any_format() {
    let folder = tempfile::tempdir().unwrap();
    let run =
        |arguments: String| tester(&arguments).current_dir(&folder).assert().success().get_output().stdout.clone();
    for (file, option, format) in
        [("x.hex", "", "hex"), ("x.bin", "", "bin"), ("x.dec", "", "dec"), ("x.txt", "--format bin", "bin")]
    {
        assert!(run(format!("64 1 --backend cpu -o {file} {option}")).is_empty());
        run(format!("64 2 --backend emu --input {file} -o {file} {option}"));
        assert!(
            fs::read(folder.path().join(file)).unwrap() == run(format!("64 3 --backend cpu --format {format}")),
            "{file}"
        );
    }
    let piped =
        output(tester("64 2 --backend cpu --input -").write_stdin(output(&mut tester("64 1 --backend cpu"), 0)), 0);
    assert_eq!(sha256(piped.as_bytes()), DIGESTS[1].1);
}

fn check_modes(backend: &str) {
    for kernel in ["--kernel classic", "--kernel tuned", "--shared-limit 99K"] {
        for mode in ["compute-only", "data-only"] {
            tester(&format!("70 3 --backend {backend} {kernel} --mode {mode}"))
                .assert()
                .success()
                .stdout("")
                .stderr(contains(mode).and(contains("checked:  32 of 70")));
        }
    }
}

#[test]
fn compute_only_and_data_only_run_and_are_checked() {
    check_modes("emu");
}

#[test]
fn analyze_with_no_gpu_predicts_and_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let report = json(tester("3072 100 --backend emu --analyze --plot tuned.svg").current_dir(&folder), 0);
    let rows = report["rows"].as_array().unwrap();
    assert!(report["clock"].is_null() && rows.iter().all(|row| row["seconds"].is_null()));
    assert_eq!(
        [0, 1].map(|row| rows[row]["prediction"]["bottleneck"].as_str().unwrap()),
        ["arithmetic (issue)", "DRAM bandwidth"]
    );
    let svg = fs::read_to_string(folder.path().join("tuned.svg")).unwrap();
    assert!(svg.contains("Roofline") && svg.contains("the size of L2") && !svg.contains("full, measured"));
    assert!(
        output(&mut tester("8 1 --backend emu --analyze --emu-profile a100"), 0)
            .contains("a PREDICTION from an H100's rates, scaled")
    );
    refuses(&mut tester("1 1 --plot x.svg"), 2, "go with --analyze");
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_every_mode_runs_and_analyze_names_the_bottleneck() {
    check_modes("cuda");
    let report = output(&mut tester("512 5 --backend cuda --analyze"), 0);
    assert_eq!(report.matches("the measured bottleneck is").count(), 2, "{report}");
    // 2001 repeats are more launches than one CUDA graph holds.
    assert!(output(&mut tester("3 2001 --backend cuda"), 0) == output(&mut tester("3 2001 --backend cpu"), 0));
}

#[test]
fn a_wrong_result_fails_loudly_and_leaves_the_old_file() {
    let folder = edited_normalize("mine.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    fs::write(folder.path().join("out.hex"), "precious").unwrap();
    for options in ["--kernel tuned -o out.hex", "--kernel classic", "--mode compute-only"] {
        let mut command = tester(&format!("4 2 --backend emu --replace normalize=mine.ptx {options}"));
        refuses(command.current_dir(&folder), 1, "after 1 pass: transform 0, word 0");
    }
    assert_eq!(fs::read_to_string(folder.path().join("out.hex")).unwrap(), "precious");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_replacement_that_the_kernel_never_calls_is_pointed_out() {
    let warning = || contains("never calls mul");
    tester("1 1 --backend emu --replace multiply=ptx/limbs/mul.ptx").assert().success().stderr(warning());
    tester("1 1 --backend emu --replace multiply=ptx/limbs/mul.ptx --kernel classic")
        .assert()
        .success()
        .stderr(warning().not());
}

#[test]
fn bad_usage_is_refused_with_its_cause() {
    for (arguments, status, cause) in [
        ("", 2, "<COUNT>"),
        ("5", 2, "<REPEATS>"),
        ("0 1", 2, "from 1 to 16777216"),
        ("-3 1", 2, "from 1 to 16777216"),
        ("1 -1", 2, "from 1 to 1000000"),
        ("1.5 1", 2, "whole number"),
        ("99999999999999999999 1", 2, "from 1 to 16777216"),
        ("1 4000000000", 2, "from 1 to 1000000"),
        ("1 1 --kernel fast", 2, "tuned, classic"),
        ("1 1 --seed 1 --input x", 2, "cannot be used with"),
        ("1 1 --input missing.hex", 2, "cannot read missing.hex"),
        ("1 1 -o no/such/folder/x", 2, "cannot write no/such/folder/x"),
        ("1 1 -o missing/", 2, "it names a folder"),
        ("1 1 --mode data-only --dump", 2, "has no result to write"),
        ("1 1 --backend cpu --analyze", 2, "the cpu back end runs none"),
        ("1 1 --replace normalise=x.ptx", 2, "the choices are add, "),
        ("1 1 --replace normalize", 2, "PRIMITIVE=FILE.ptx"),
        ("1 1 --shared-limit lots", 2, "number of bytes"),
        ("1 1 --backend emu --shared-limit 48K", 3, "needs 83072 bytes of shared memory"),
        ("2000000 1 --backend emu --emu-profile rtx4070ti", 3, "too little device memory: the job needs 15.26 GiB"),
    ] {
        refuses(&mut tester(arguments), status, cause);
    }
}

#[test]
fn a_bad_input_is_refused_with_its_cause() {
    for (text, cause) in [
        (String::new(), "is short: it holds 0 elements, and a COUNT of 1 takes exactly 1024"),
        ("1 ".repeat(1023), "it holds 1023 elements"),
        ("1 ".repeat(1025), "holds too many elements"),
        ("1\n2 x3".to_owned(), "standard input: line 2, column 3: \"x3\" is not a hex number"),
    ] {
        refuses(tester("1 1 --backend cpu --input -").write_stdin(text), 2, cause);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    use std::process::{Command, Stdio};
    let mut command = Command::new(env!("CARGO_BIN_EXE_tester"));
    let mut child =
        command.args(["64", "1", "--backend", "cpu"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success() && !String::from_utf8_lossy(&ended.stderr).contains("error"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error() {
    refuses(&mut tester("1 1 --backend cpu -o /dev/full"), 3, "cannot write /dev/full");
}
