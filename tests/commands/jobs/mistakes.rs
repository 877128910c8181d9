//! Mistakes in a job, and tables that nothing fills.

use super::{Folder, launch};
use crate::common::*;

#[test]
fn a_mistake_in_a_job_file_gets_its_line_and_cause() {
    // The line of `args` is the seventh.
    let with_args = |args: &str| format!("buffers.x = {{ from = 'x.bin' }}\n{}", launch("reverse", 4, args));
    let before_launch = |text: &str| format!("{text}\n{}", launch("count", 1, ""));
    let in_launch = |text: &str| format!("\n[[launch]]\nentry = 'count'\n{text}");
    let map = |fields: &str| {
        before_launch(&format!("buffers.x.bytes = 64\ntensor_maps.m = {{ buffer = 'buf:x', box = [2], {fields} }}"))
    };
    for (job, status, line, cause) in [
        (with_args("'buf:x', 'buf:y'"), 2, 7, "there is no buffer `y`; the job has x"),
        (with_args("'buf:x',\n'buf:x+65'"), 2, 8, "the offset 65 is past the end of the buffer `x`, of 64 bytes"),
        (with_args("'buf:x', 'buf:x+-1'"), 2, 7, "expected an offset in bytes"),
        (with_args("'buf:x',\n'u32:1'"), 2, 8, "is given u32:1  <- here"),
        (with_args("'buf:x'"), 2, 7, "is given nothing  <- here"),
        (with_args("'buf:x',\n[\n'u8:256']"), 2, 9, "an integer of 8 bits"),
        (with_args("'buf:x',\n7"), 2, 8, "expected a value with its kind"),
        (with_args("'buf:x', 'x'"), 2, 7, "buf:NAME[+OFFSET]"),
        (with_args("'buf:x', 'map:m'"), 2, 7, "there is no tensor map `m`; the job has none"),
        (with_args("'buf:x', 'zeros:9G'"), 2, 7, "too many to pass by value"),
        (launch("revert", 4, ""), 2, 3, "there is no kernel `revert`"),
        (before_launch("[bufers]"), 2, 2, "unknown field `bufers`"),
        (before_launch("[buffers]\nx = { form = 'x.bin' }"), 2, 3, "unknown field `form`"),
        (before_launch("[buffers]\nx = { from = 'x.bin' "), 2, 4, ""),
        (before_launch("[buffers]\nx = 'x.bin'"), 2, 3, "expected a buffer, such as"),
        (before_launch("[buffers]\nx.bytes = 8\nx.bytes = 8"), 2, 4, "duplicate key"),
        (before_launch("[buffers]\nx = { from = 'absent.bin' }"), 2, 3, "absent.bin"),
        (before_launch("[buffers]\nx = { to = 'y.bin' }"), 2, 3, "needs `from`, `bytes` or `value`"),
        (before_launch("[buffers]\nx = { bytes = -1 }"), 2, 3, "expected a number of bytes"),
        (before_launch("[buffers]\nx = { from = 'x.bin', bytes = 8 }"), 2, 3, "the contents have 64 bytes"),
        (before_launch("[buffers]\nx = { bytes = 9223372036854775807 }"), 3, 3, "too little device memory"),
        (before_launch("buffers.x = { bytes = 8, to = 'y.bin' }\nsave.counter = './y.bin'"), 2, 3, "the same file"),
        (before_launch("[symbols]\nconstants = 'file:x.bin'"), 2, 3, "`constants` has 32 bytes, and is given 64"),
        (before_launch("[symbols]\nview = ['u64:1']"), 2, 3, "`view` has 16 bytes, and is given 8"),
        (before_launch("[symbols]\nconstant = 'u64:1'"), 2, 3, "there is no variable `constant`"),
        (map("type = 'u64', sizes = [10]"), 2, 3, "the tensor ends at byte 80 of the buffer `x`"),
        (map("type = 'u32', sizes = [8]"), 2, 3, "must be a multiple of 16 bytes"),
        (map("type = 'f16', sizes = [8]"), 2, 3, "the type is one of u8,"),
        (in_launch("grid = [1]"), 2, 3, "a launch needs a `grid` and a `block`"),
        (in_launch("grid = [1]\nblock = [0]"), 2, 6, "one to three whole numbers"),
        (in_launch("grid = 1\nblock = 2000"), 3, 3, "a block of [2000, 1, 1] is impossible"),
        (in_launch("grid = 999\nblock = 1024\ncooperative = true"), 3, 3, "all its 999 blocks resident"),
        ("[[launch]]\ngrid = 1\nblock = 1".into(), 2, 2, "needs an `entry`"),
        (String::new(), 2, 1, "at least one [[launch]]"),
    ] {
        let ended = Folder::with_job(&job).gptx("run job.toml --backend emu").output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        let is_placed = said.contains(&format!("error: job.toml:{line}:"));
        assert!(ended.status.code() == Some(status) && is_placed && said.contains(cause), "{job}\n{said}");
    }
}

#[test]
fn a_mistake_in_the_options_is_refused() {
    let folder = Folder::with_job(&launch("count", 1, ""));
    let count = "host.ptx --entry count --grid 1 --block 1";
    for (arguments, cause) in [
        (format!("{count} --symbol constants=x.bin"), "`constants` has 32 bytes, and is given 64"),
        (format!("{count} --symbol constants=c.bin --symbol constants=c.bin"), "filled twice"),
        (format!("{count} --symbol constants"), "expected NAME=FILE"),
        (format!("{count} --link absent.ptx"), "absent.ptx"),
        (format!("{count} --arg [u32:1"), "must end with ]"),
        (format!("{count} --arg {}", "[".repeat(5000) + &"]".repeat(5000)), "nested"),
        ("host.ptx --entry reverse --arg in:x.bin --arg buf:2".into(), "there is no buffer `2`; the job has 1"),
        ("job.toml --grid 2".into(), "brings its own launches"),
        ("ntt32 --symbol a=c.bin".into(), "brings its own launch"),
    ] {
        refuses(&mut folder.gptx(&format!("run {arguments} --backend emu")), 2, cause);
    }
}

#[test]
fn nothing_is_written_after_a_fault() {
    let launches = launch("reverse", 4, "'buf:x', 'buf:x+32'") + &launch("reverse", 4, "'buf:x+40', 'buf:x'");
    let folder = Folder::with_job(&format!(
        "buffers.x = {{ from = 'x.bin', to = 'y.bin' }}\nsave.counter = 'n.bin'\n{launches}"
    ));
    refuses(&mut folder.gptx("run job.toml --backend emu"), 3, "job.toml:9: launch 2, of `reverse`: ");
    assert!(output(&mut folder.gptx("run job.toml --check"), 1).contains("out-of-bounds"));
    assert!(!folder.has("y.bin") && !folder.has("n.bin"));
}

#[test]
fn a_table_that_nothing_fills_is_a_warning_under_every_tool() {
    let folder = Folder::new();
    let kernel = "host.ptx --entry add_constants --grid 1 --block 4 --arg inout:x.bin:y.bin";
    let warning = "nothing fills the __constant__ variable `constants`, so add_constants reads zeros from it at host";
    for tool in ["run", "profile", "bounds", "debug", "diff --expect store=x.bin", "compare --ptx host.ptx"] {
        assert_eq!(folder.said(&format!("{tool} {kernel} --backend emu")).matches(warning).count(), 1, "{tool}");
    }
    let report = json(&mut folder.gptx(&format!("run {kernel} --check")), 0);
    assert!(report["warnings"][0]["kind"] == "unfilled" && report["findings"] == serde_json::json!([]), "{report}");
    assert!(output(&mut folder.gptx(&format!("run {kernel} --check --strict")), 1).contains(warning));
}

#[test]
fn only_an_earlier_launch_fills_a_table() {
    let launches = launch("read_squares", 4, "'buf:x'") + &launch("make_squares", 4, "") + &launch("count", 1, "");
    let said = Folder::with_job(&format!("buffers.x.bytes = 32\n{launches}")).said("run job.toml --backend emu");
    assert!(said.contains("__device__ variable `squares`") && said.matches("warning").count() == 1, "{said}");
}
