//! Tests of `gptx selftest`, `gptx kernels`, and `gptx diff` on built-in kernels, run through the command line.

use crate::common::*;
use std::fs;
use std::path::Path;

#[test]
fn selftest_covers_every_primitive_and_the_instructions() {
    let report = json(&mut gptx("selftest --backend emu --count 2000"), 0);
    let mut tested: Vec<_> =
        report["rows"].as_array().unwrap().iter().map(|row| format!("{}.ptx", row["test"].as_str().unwrap())).collect();
    assert_eq!(tested.pop().unwrap(), "instructions.ptx");
    // Every folder under ptx/ holds a family of primitives, except for kernels/.
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let families =
        entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("ptx")).filter(|path| !path.ends_with("kernels"));
    let paths = families.flat_map(|family| entries(&family));
    let mut files: Vec<_> = paths.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned()).collect();
    tested.sort();
    files.sort();
    assert_eq!(tested, files);
}

fn check_replay(backend: &str) {
    let file = "my $normalize; 1.ptx";
    let folder = edited_normalize(file, NO_CORRECTION[0], NO_CORRECTION[1]);
    let mut command = gptx(&format!("selftest normalize --backend {backend} --replace"));
    let found =
        json(command.arg(format!("normalize={file}")).current_dir(&folder), 1)["rows"][0]["counterexample"].take();

    let words = shlex::split(found["replay"].as_str().unwrap()).unwrap();
    assert_eq!(json(gptx("").args(&words[1..]).current_dir(&folder), 1)["rows"][0]["counterexample"], found);
    let shipped = format!("selftest normalize --backend {backend} --operands {}", found["operands"].as_str().unwrap());
    assert!(output(&mut gptx(&shipped), 0).contains("ok, 1 case"));
}

#[test]
fn a_counterexample_can_be_replayed() {
    check_replay("emu");
}

#[test]
#[ignore = "needs a GPU"]
fn a_counterexample_can_be_replayed_on_a_gpu() {
    check_replay("cuda");
}

#[test]
fn a_replacement_may_be_saved_by_any_editor_and_named_as_in_prose() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("\u{feff}{}", include_str!("../../ptx/limbs/shift_root32.ptx").replace('\n', "\r\n"));
    fs::write(folder.path().join("a.ptx"), &text).unwrap();
    fs::write(folder.path().join("b.ptx"), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    for file in ["a.ptx", "b.ptx"] {
        let arguments = format!("selftest shift-root32 --count 2000 --backend emu --replace shiftRoot32={file}");
        output(gptx(&arguments).current_dir(&folder), 0);
    }
}

#[test]
fn an_unknown_instruction_is_refused_with_its_own_line() {
    let folder = edited_normalize("mine.ptx", "shl.b32 m, n3, 8;", "shift.b32 m, n3, 8;");
    let mut command = tester("1 1 --backend emu --replace normalize=mine.ptx");
    refuses(command.current_dir(&folder), 2, "mine.ptx:19, inlined at csrc/ntt/ntt1024_tuned.cu:");
}

#[test]
fn diff_names_the_stage_of_an_edit() {
    let folder = tempfile::tempdir().unwrap();
    let linked = output(&mut gptx("kernels --dump ntt32"), 0);
    let edit = |text: String, old: &str, new: &str| {
        let place = "; // @at ptx/limbs/shift_root32";
        text.replacen(&format!("{old}{place}"), &format!("{new}{place}"), 1)
    };
    let edited = edit(edit(linked, "16777215", "16777214"), ", 18", ", 17");
    fs::write(folder.path().join("edited.ptx"), edited).unwrap();
    let report = json(gptx("diff ntt32 --ptx edited.ptx").current_dir(&folder), 1);
    assert_eq!((&report["agreed"], &report["difference"]["stage"]), (&["load", "ntt4"].into(), &"shift".into()));
    assert!(output(&mut gptx("diff ntt32 --exact"), 0).ends_with("store      3200 values agree\n"));
}

#[test]
fn diff_points_at_the_line_of_c_that_marks_the_stage() {
    let folder = edited_normalize("mine.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    let report = json(gptx("diff ntt1024-tuned --replace normalize=mine.ptx").current_dir(&folder), 1);
    let mut source = include_str!("../../csrc/ntt/ntt1024_tuned.cu").lines();
    let line = source.position(|line| line.contains("STAGE_WORD(\"normalize\"")).unwrap() + 1;
    let place = report["difference"]["place"].as_str().unwrap();
    assert!(place.starts_with(&format!("csrc/ntt/ntt1024_tuned.cu:{line} ")), "{report}");
}

#[test]
fn diff_keeps_the_users_step_limit() {
    refuses(&mut gptx("diff ntt32 --step-limit 10"), 3, "still running after 10 steps");
}

#[test]
fn every_listed_kernel_is_fully_linked() {
    let list = json(&mut gptx("kernels"), 0);
    assert_eq!(list["kernels"].as_array().unwrap().len(), 108);
    for kernel in list["kernels"].as_array().unwrap() {
        let text = output(gptx("kernels --dump").arg(kernel["name"].as_str().unwrap()), 0);
        assert!(text.contains(&format!(".target sm_{}", kernel["sm"])) && !text.contains("call "), "{kernel}");
        let has_absolute_path = text.lines().any(|line| line.contains(".file") && line.contains("\"/"));
        assert!(!has_absolute_path, "{kernel} holds an absolute path");
    }
}

#[test]
fn bad_usage_is_refused_with_its_cause() {
    for (arguments, cause) in [
        ("selftest reduce", "the choices are add, "),
        ("selftest --count 0", "from 1 to"),
        ("selftest --backend cpu", "its back ends are emu and cuda"),
        ("selftest --record", "needs --backend cuda"),
        ("selftest normalize --backend emu --operands 1,2,3", "takes 4 operands, not 3"),
        (
            "selftest normalize --backend emu --operands 0,0,0,0x7FFFFFFF",
            "operand 4 of normalize is from -2113929216 to 2113929216",
        ),
        ("selftest --replace add=missing.ptx", "cannot read missing.ptx"),
        ("selftest --replace add=ptx/limbs/sub.ptx", "has no `.func` named `add`"),
        ("kernels --dump ntt2048", "the choices are ntt32, "),
        ("diff ntt1024-tuned-data-only", "has no stages"),
        ("diff ntt32 --backend cpu", "its back ends are emu and cuda"),
    ] {
        refuses(&mut gptx(arguments), 2, cause);
    }
}
