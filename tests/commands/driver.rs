//! Old cards, old drivers and faults, played by a mock `libcuda.so.1`.
#![cfg(gpu)]

use crate::common::{refuses, tester};
use crate::jobs::{Folder, tensor_map_job};
use assert_cmd::Command;
use goldilocks_ptx::{Device, Error, Ntt};
use predicates::str::contains;
use rayon::prelude::*;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Compiles the mock with these further options, and returns its folder.
fn compile_mock(options: &[&str]) -> PathBuf {
    // A folder for each process, since some test runners start one for each test.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
    Command::new("cc")
        .args(options)
        .args(["-shared", "-fPIC", "tests/common/mock_driver.c", "-o"])
        .arg(folder.join("libcuda.so.1"))
        .assert()
        .success();
    folder
}

static MOCK: LazyLock<PathBuf> = LazyLock::new(|| compile_mock(&[]));

fn mocked(arguments: &str, setting: &str, value: impl ToString) -> Command {
    let mut command = tester(arguments);
    command.env("LD_LIBRARY_PATH", &*MOCK).env(setting, value.to_string());
    command
}

fn on_four_elements(arguments: &str) -> Command {
    let mut command = crate::common::gptx(&format!("{arguments} - --backend cuda"));
    command.env("LD_LIBRARY_PATH", &*MOCK).write_stdin("1 2 3 4");
    command
}

#[test]
fn an_old_card_or_an_old_or_wrong_driver_is_named_with_what_is_needed() {
    for (setting, value, cause) in [
        ("MOCK_SM", 75, "Mock GPU is too old: it has compute capability 7.5, and the kernels need 8.0"),
        (
            "MOCK_VERSION",
            11080,
            "the driver of Mock GPU is too old: it supports CUDA 11.8, and the kernels need 12.4 (driver 550",
        ),
        ("MOCK_BORROW", 1, "Mock GPU fails the test of the carry flag, so its results would be wrong"),
    ] {
        refuses(&mut mocked("1 1 --backend cuda", setting, value), 3, cause);
        mocked("1 1", setting, value)
            .assert()
            .success()
            .stderr(contains(format!("back end: emu, because there is no usable GPU: {cause}")));
    }
}

#[test]
fn a_card_is_listed_with_its_limits_or_with_why_it_cannot_be_used() {
    let list = |sm: &str| {
        crate::common::json(crate::common::gptx("devices").env("LD_LIBRARY_PATH", &*MOCK).env("MOCK_SM", sm), 0)
    };
    let card = &list("89")["devices"][0];
    assert!(card["name"] == "Mock GPU" && card["sm"] == 89 && card["shared_bytes"] == 101_376, "{card}");
    assert!(list("75")["unusable"][0].as_str().unwrap().contains("Mock GPU is too old"));
}

#[test]
fn a_card_is_tested_once_and_is_not_used_if_the_test_cannot_run() {
    // The mock fails a second test.
    on_four_elements("ntt --log-n 1 --device-ids 0,0").assert().success();
    refuses(
        &mut mocked("1 1", "MOCK_TEST_ERROR", 719),
        3,
        "the test of the carry flag could not run: Mock GPU: launching",
    );
}

#[test]
fn a_compiler_failure_shows_its_log_and_does_not_fall_back() {
    for part in [
        "Mock GPU: compiling ntt1024-tuned-compact.ptx for sm_89",
        "unsupported toolchain (CUDA error 222)",
        "ptxas fatal: Unsupported",
    ] {
        refuses(&mut mocked("1 1", "MOCK_JIT_ERROR", 222), 3, part);
    }
}

#[test]
fn what_the_machine_lacks_is_refused_with_the_numbers() {
    refuses(&mut mocked("3072 1", "MOCK_FREE", 1 << 20), 3, "the job needs 24.00 MiB, and Mock GPU has 1.00 MiB free");
    refuses(&mut mocked("1 1 --devices 2", "MOCK_SM", 89), 2, "there is no GPU 1: this machine has 1");
    refuses(
        &mut on_four_elements("commit --blowup 2 --columns 2 --devices 4"),
        2,
        "there is no GPU 1: this machine has 1",
    );
}

/// Fails each driver call of a command in turn, and only that call. Returns how many calls there are.
///
/// The command must end with status 3, no result and no leak. Only a failure in releasing resources, or in the wait
/// before that, may leave it as it would have been, and only when all the work is done.
fn fail_each_call(command: impl Fn() -> Command + Sync) -> usize {
    let clean = command().output().unwrap();
    let check = |call: usize| {
        let ended = command().env("MOCK_FAIL_AT", call.to_string()).output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert!(!said.contains("mock: leak"), "call {call}: {said}");
        let failed = said.lines().find_map(|line| line.strip_prefix("mock: ")?.strip_suffix(" fails"))?;
        let is_release = ["Destroy", "Free", "Unload", "Release", "cuCtx", "cuEventSynchronize"]
            .iter()
            .any(|part| failed.contains(part));
        let is_unchanged = (ended.status, &ended.stdout) == (clean.status, &clean.stdout);
        let is_refused = ended.status.code() == Some(3) && ended.stdout.is_empty() && said.contains("(CUDA error 700)");
        assert!(is_refused || is_release && is_unchanged && !said.contains("after the failure"), "call {call}: {said}");
        Some(())
    };
    let calls = (0..).map(|round| (1..=16).into_par_iter().filter_map(|call| check(16 * round + call)).count());
    calls.take_while(|&count| count > 0).sum()
}

#[test]
fn each_call_may_fail_and_a_card_that_computes_nothing_is_found_out() {
    let run = || mocked("2 2 --backend cuda", "MOCK_SPARE_CONTEXT", 1);
    assert!(fail_each_call(run) > 40);
    refuses(&mut run(), 1, "WRONG RESULT from ntt1024-tuned-compact on Mock GPU after 1 pass");
}

/// One function pushes and pops the context for every call, so `spares_context` may leave those out.
fn fail_each_call_of_data_command(arguments: &str, spares_context: bool) {
    let run = || {
        let mut command = on_four_elements(arguments);
        command.env("MOCK_SPARE_CONTEXT", u8::from(spares_context).to_string());
        command
    };
    run().assert().success();
    assert!(fail_each_call(run) > 40);
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_no_call_of_a_transform_fails_and_leaves_a_result_or_a_leak() {
    fail_each_call_of_data_command("ntt", false);
}

#[test]
#[ignore = "takes half a minute"]
fn slow_no_call_of_an_lde_or_a_commitment_fails_and_leaves_a_result_or_a_leak() {
    fail_each_call_of_data_command("lde --blowup 2", true);
    fail_each_call_of_data_command("commit --blowup 2 --columns 2", true);
}

#[test]
fn each_status_is_named_if_it_is_known() {
    for (status, words) in [
        (46, "starting failed with CUDA_ERROR_DEVICE_UNAVAILABLE: an error that the driver"),
        (916, "CUDA_ERROR_KEY_ROTATION"),
        (12345, "starting failed: an error that the driver does not describe (CUDA error 12345)"),
    ] {
        refuses(mocked("1 1 --backend cuda", "MOCK_STATUS", status).env("MOCK_FAIL_AT", "1"), 3, words);
    }
}

/// The driver is found when a process starts, so this test runs itself again for each kind of machine.
#[test]
fn a_program_can_tell_the_causes_of_errors_apart() {
    if let Ok(expected) = std::env::var("EXPECTED_KIND") {
        let device = Device::auto();
        let work = || Ntt::new(10).plan(&device)?.run_on(&mut device.zeros(1 << 20)?);
        let kind = device.fallback_reason().map_or_else(|| work().unwrap_err().kind(), Error::kind);
        return assert_eq!(format!("{kind:?}"), expected);
    }
    let no_driver = tempfile::tempdir().unwrap();
    std::fs::write(no_driver.path().join("libcuda.so.1"), "").unwrap();
    for (kind, settings) in [
        ("NoDriver", &[("LD_LIBRARY_PATH", no_driver.path().to_str().unwrap())][..]),
        ("NoGpu", &[("MOCK_FAIL_AT", "1"), ("MOCK_STATUS", "100")]),
        ("OldCard", &[("MOCK_SM", "75")]),
        ("OldDriver", &[("MOCK_VERSION", "11080")]),
        ("OldDriver", &[("MOCK_JIT_ERROR", "222")]),
        ("OutOfMemory", &[("MOCK_FREE", "4000000")]),
        ("DeviceFault", &[("MOCK_LAUNCH_ERROR", "700")]),
        ("DeviceFault", &[("MOCK_TEST_ERROR", "719")]),
    ] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("a_program_can_tell_the_causes").env("EXPECTED_KIND", kind).env("LD_LIBRARY_PATH", &*MOCK);
        command.envs(settings.iter().copied()).assert().success().stdout(contains("1 passed"));
    }
}

/// The mock's L2 cache holds one transform of 2^14 points, so the plan in L2 has eight launches and the other has two.
#[test]
fn the_faster_of_the_measured_plans_is_kept() {
    let launches = |options: &str, launch_ms: i32| {
        let mut command = crate::common::gptx(&format!("ntt - --log-n 14 --format bin --backend cuda {options}"));
        command.env("LD_LIBRARY_PATH", &*MOCK).env("MOCK_SM", "90").env("MOCK_LOG", "1");
        let ended = command.env("MOCK_LAUNCH_MS", launch_ms.to_string()).write_stdin(vec![0; 32 << 14]).unwrap();
        String::from_utf8_lossy(&ended.stderr).matches("launch attribute 6").count()
    };
    let [in_dram, in_l2] = ["--caching dram", "--caching l2"].map(|options| launches(options, 0));
    assert_eq!([in_dram, in_l2], [2, 8]);
    let timed = 4 * (in_dram + in_l2);
    assert_eq!([1, -1].map(|launch_ms| launches("--caching measure", launch_ms)), [timed + in_dram, timed + in_l2]);
}

/// Runs a user's kernel on a mock card of sm_90, which prints the attributes that it is given.
fn on_hopper(folder: &Folder, arguments: &str) -> Command {
    let mut command = folder.gptx(&format!("run {arguments} --backend cuda"));
    command.env("LD_LIBRARY_PATH", &*MOCK).env("MOCK_SM", "90").env("MOCK_LOG", "1");
    command
}

#[test]
fn cooperative_and_cluster_launches_reach_the_driver() {
    let folder = Folder::new();
    let count = |options: &str| on_hopper(&folder, &format!("host.ptx --entry count --block 32 {options}"));
    let both = "launch attribute 2 = 1 0 0\nlaunch attribute 4 = 2 4 1\n";
    count("--grid 4,4 --cooperative --cluster 2,4").assert().success().stderr(contains(both));
    count("--grid 16 --cluster 16").assert().success().stderr(contains("function attribute 14 = 1"));
    // The mock has 60 multiprocessors, and says that one block fits on each.
    refuses(&mut count("--grid 61 --cooperative"), 3, "the card holds at most 60: 1 on each multiprocessor");
    refuses(count("--grid 2 --cluster 2").env("MOCK_LAUNCH_ERROR", "912"), 3, "(CUDA error 912)");
}

#[test]
fn the_driver_encodes_tensor_maps_and_finds_symbols() {
    let folder = tensor_map_job();
    on_hopper(&folder, "job.toml").assert().success();
    let arguments = [0, 4, 2, 16, 8, 128, 4, 2, 1, 1, 0, 1, 0, 0, 0, 0];
    assert_eq!([&folder.words("stored.bin"), &folder.words("symbol.bin")[..16]], [arguments; 2]);
    refuses(
        on_hopper(&folder, "job.toml").env("LD_LIBRARY_PATH", compile_mock(&["-DOLD_DRIVER"])),
        3,
        "the driver has no function cuTensorMapEncodeTiled, so it must be updated",
    );
}
