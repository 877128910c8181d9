//! Each tool on a job of several launches.

use super::{Folder, launch};
use crate::common::*;

/// A job that leaves the squares plus the constants in `scratch`, and those in reverse order in `y`.
fn job() -> Folder {
    let launches = [
        launch("make_squares", 4, ""),
        launch("read_squares", 4, "'buf:scratch'"),
        launch("add_constants", 4, "'buf:scratch'"),
        launch("reverse", 4, "'buf:y', 'buf:scratch'"),
        launch("count", 1, ""),
    ];
    Folder::with_job(&format!(
        "buffers = {{ scratch.bytes = 32, y = {{ bytes = 32, to = 'y.bin' }} }}\n\
         symbols.constants = 'file:c.bin'\nsave.counter = 'n.bin'\n{}",
        launches.concat()
    ))
}

#[test]
fn the_sanitizer_names_a_jobs_buffers_and_knows_which_are_unwritten() {
    let check = |buffers: &str, args: &str| {
        let folder = Folder::with_job(&format!("[buffers]\n{buffers}\n{}", launch("reverse", 4, args)));
        output(&mut folder.gptx("run job.toml --check"), 1)
    };
    let race = check("data = { from = 'x.bin' }", "'buf:data+8', 'buf:data+8'");
    assert!(race.starts_with("race") && race.contains("buffer data + "), "{race}");
    let unwritten = check("y = { bytes = 32, to = 'y.bin' }\nwork.bytes = 32", "'buf:y', 'buf:work'");
    assert!(unwritten.starts_with("uninitialised") && unwritten.contains("buffer work + "), "{unwritten}");
}

#[test]
fn the_profiler_and_the_debugger_take_any_launch() {
    let folder = job();
    assert_eq!(json(&mut folder.gptx("profile job.toml --launch 3"), 0)["entry"], "add_constants");
    let transcript = output(folder.gptx("debug job.toml --launch 2").write_stdin("x/4gd squares\n"), 0);
    assert!(transcript.split_whitespace().any(|word| word == "9"), "{transcript}");
}

#[test]
fn diff_compares_the_first_output_or_a_named_buffer() {
    let folder = job();
    folder.write_words("sums.bin", &[10, 21, 34, 49]);
    folder.write_words("reversed.bin", &[49, 34, 21, 10]);
    folder.said("diff job.toml --expect store=reversed.bin");
    folder.said("diff job.toml --expect store=sums.bin --to scratch");
    assert!(output(&mut folder.gptx("diff job.toml --expect store=sums.bin"), 1).contains("word 0"));
    refuses(&mut folder.gptx("diff job.toml --expect store=sums.bin --to z"), 2, "has buffer scratch, buffer y");
}

#[test]
fn bounds_takes_buffers_by_name_and_symbols_as_constants() {
    let folder = Folder::with_job(&format!(
        "buffers.Data = {{ from = 'x.bin', to = 'y.bin' }}\nsymbols.constants = 'file:c.bin'\n{}",
        launch("add_constants", 4, "'buf:Data'")
    ));
    let marked = "add.u64 x, x, c; // @no-wrap\n// @range x 10 140\n";
    folder.write("host.ptx", include_str!("../../kernels/host.ptx").replace("call (x), add_words, (x, c);", marked));
    let report = output(&mut folder.gptx("bounds job.toml --assume Data=u64:0:100"), 0);
    assert!(report.contains("buffer Data holds any") && report.contains("symbol constants holds what it"), "{report}");
    output(&mut folder.gptx("bounds job.toml --assume 1=u64:0:101"), 1);
    refuses(&mut folder.gptx("bounds job.toml --assume x=any"), 2, "there is no buffer `x`");
}

fn check_compare(backend: &str) {
    let (folder, text) = (job(), include_str!("../../kernels/host.ptx"));
    let compare = || folder.gptx(&format!("compare job.toml --ptx edited.ptx --backend {backend}"));
    folder.write("edited.ptx", text.replace("xor.b32 other, t, 3", "sub.u32 other, 3, t"));
    compare().assert().success();
    folder.write("edited.ptx", text.replace("[counter], 1", "[counter], 2"));
    compare().assert().code(1).stderr(predicates::str::contains("output 2 differs"));
}

#[test]
fn compare_checks_buffers_and_saved_variables() {
    check_compare("emu");
}

#[test]
#[ignore = "needs a GPU"]
fn compare_checks_buffers_and_saved_variables_on_a_gpu() {
    check_compare("cuda");
}

#[test]
fn the_debugger_knows_a_jobs_buffers_and_no_output_replaces_the_job() {
    let folder = tempfile::tempdir().unwrap();
    let job = "modules = ['k.ptx']\nbuffers.data = { value = ['u64:77'], to = 'job.toml' }\n\
        [[launch]]\ngrid = [1]\nblock = [1]\nargs = ['buf:data']";
    let kernel = ".version 8.4 .target sm_80 .address_size 64 .entry k(.param .u64 p) { ret; }";
    for (name, text) in [("job.toml", job), ("k.ptx", kernel)] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let shown = output(gptx("debug job.toml").current_dir(&folder).write_stdin("x/1dg data\n"), 0);
    assert!(shown.contains("77"), "{shown}");
    refuses(gptx("run job.toml --backend emu").current_dir(&folder), 2, "would replace");
}
