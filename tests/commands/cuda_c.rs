//! CUDA C as a kernel. The tests whose names start with `nvcc_` need a real nvcc, and the others use a script.

use crate::common::*;
use assert_cmd::Command;
use predicates::str::contains;
use serde_json::json;
use std::fs;
use tempfile::TempDir;

pub const FAKE_NVCC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake-nvcc");

/// What nvcc makes of two instances of a template, one of which stores VALUE, and of a table.
const PTX: &str = ".version 8.4\n.target sm_80\n.address_size 64
.const .align 8 .b8 _ZN2ns2rcE[32];
.visible .entry _ZN2ns4fillILj8EEEvPy(.param .u64 _ZN2ns4fillILj8EEEvPy_param_0) .maxntid 64, 1, 1 {
    .reg .u64 at;
    ld.param.u64 at, [_ZN2ns4fillILj8EEEvPy_param_0];
    st.global.u64 [at], VALUE;
}
.visible .entry _ZN2ns4fillILj9EEEvPy(.param .u64 _ZN2ns4fillILj9EEEvPy_param_0) { ret; }
.visible .entry plain(.param .align 8 .b8 view[16], .param .u32 count) { ret; }";
const LAUNCH: &str = "--backend emu --grid 1 --block 1 --arg out:y.bin:8";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files.iter().chain(&[("tmp/.keep", "")]) {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// A command that keeps its cache and its temporary files in `folder`.
fn real(folder: &TempDir, arguments: &str) -> Command {
    let mut command = gptx(arguments);
    command.current_dir(folder).env("XDG_CACHE_HOME", folder.path().join("cache"));
    command.env("TMPDIR", folder.path().join("tmp"));
    command
}

fn fake(folder: &TempDir, arguments: &str) -> Command {
    let mut command = real(folder, arguments);
    command.env("NVCC", FAKE_NVCC);
    command
}

/// The word that the kernel wrote. It also checks that no temporary file is left.
fn result(folder: &TempDir) -> u64 {
    assert_eq!(fs::read_dir(folder.path().join("tmp")).unwrap().count(), 1);
    u64::from_le_bytes(fs::read(folder.path().join("y.bin")).unwrap().try_into().unwrap())
}

#[test]
fn a_cu_file_is_compiled_for_the_card_and_run() {
    let folder = folder(&[("-a b.CU", &format!("#warning: careful\n{PTX}"))]);
    let arguments_for = |options: &str| {
        let mut command = fake(&folder, &format!("run {LAUNCH} -D VALUE=41 --entry fill<8> {options} --"));
        command.arg("-a b.CU").assert().success().stdout(contains("ns::fill<8> ran")).stderr(contains(": careful"));
        let log = folder.path().join("nvcc.log");
        let arguments = Vec::from_iter(fs::read_to_string(&log).unwrap().lines().map(String::from));
        fs::remove_file(log).unwrap();
        arguments
    };
    let has = |arguments: &[String], wanted: &str| arguments.iter().any(|argument| argument == wanted);

    let plain = arguments_for("--emu-profile a100 -I tmp");
    assert_eq!(result(&folder), 41);
    assert!(["./-a b.CU", "-arch=compute_80", "-std=c++17", "-lineinfo", "-Itmp"].iter().all(|one| has(&plain, one)));
    let headers = std::path::Path::new(&plain.last().unwrap()[2..]);
    assert_eq!(fs::read_to_string(headers.join("ntt/ntt8.cuh")).unwrap(), include_str!("../../csrc/ntt/ntt8.cuh"));

    // A damaged header is written again, and a card that nvcc does not know gets the newest target that it does.
    fs::write(headers.join("marks.cuh"), "").unwrap();
    assert!(has(&arguments_for("--emu-profile b200"), "-arch=compute_90"));
    assert_eq!(fs::read_to_string(headers.join("marks.cuh")).unwrap(), include_str!("../../csrc/marks.cuh"));
    let chosen = arguments_for("--nvcc-option -arch=sm_90a --nvcc-option=--std=c++20");
    assert!(has(&chosen, "-arch=sm_90a") && !has(&chosen, "-arch=compute_90") && !has(&chosen, "-std=c++17"));

    // A cache folder that cannot be made does not stop the command.
    let mut command = fake(&folder, &format!("run {LAUNCH} -D VALUE=5 --entry fill<8> --"));
    command.arg("-a b.CU").env("XDG_CACHE_HOME", folder.path().join("y.bin")).assert().success();
    assert_eq!(result(&folder), 5);
}

#[test]
fn a_files_kernels_and_variables_are_listed_as_the_source_spells_them() {
    let folder = folder(&[("k.cu", PTX)]);
    let expected = "\
kernel       parameters                  bytes  threads
ns::fill<8>  (unsigned long long*)       8      at most 64
ns::fill<9>  (unsigned long long*)       8      any
plain        (.b8 view[16], .u32 count)  16, 4  any

variable  memory  bytes  initialiser
ns::rc    const      32  no
";
    assert_eq!(output(&mut fake(&folder, "kernels k.cu -DVALUE=1"), 0), expected);
    fake(&folder, "kernels --dump k.cu -DVALUE=7 -o k.ptx").assert().success();
    let listed = json(&mut fake(&folder, "kernels k.ptx"), 0);
    assert_eq!(listed["kernels"][0]["symbol"], "_ZN2ns4fillILj8EEEvPy");
    assert_eq!(listed["kernels"][2]["parameters"][1], json!({"name": "count", "type": "u32", "bytes": 4}));
    fake(&folder, &format!("run k.ptx --ptx k.cu -DVALUE=9 --entry fill<8> {LAUNCH}")).assert().success();
    assert_eq!(result(&folder), 9);
}

#[test]
fn bad_use_of_cuda_c_is_refused_with_its_cause() {
    let ptx = PTX.replace("VALUE", "1");
    let folder = folder(&[("k.cu", &ptx), ("k.ptx", &ptx), ("bad.cu", "#error: no good"), ("a$b.cu", &ptx)]);
    for (arguments, cause) in [
        ("bad.cu", "nvcc could not compile bad.cu (exit status: 1):\n#error: no good"),
        ("missing.cu", "missing.cu"),
        ("k.cu --entry fill", "is ambiguous; choose one of `ns::fill<8>`, `ns::fill<9>`"),
        ("k.cu -D 1=2", "-D takes NAME or NAME=VALUE"),
        ("k.cu -I nowhere", "-I nowhere: there is no such folder"),
        ("k.cu -D A=$HOME", "which nvcc would hand to a shell"),
        ("a$b.cu", "which nvcc would hand to a shell"),
        ("k.ptx -D A=1", ".cu"),
    ] {
        refuses(&mut fake(&folder, &format!("run {arguments} {LAUNCH}")), 2, cause);
    }
    refuses(&mut fake(&folder, "kernels k.ptx -I tmp"), 2, "are for compiling a .cu file");
    refuses(fake(&folder, "kernels k.cu").env("NVCC", "no-such-nvcc"), 2, "micromamba create");
    assert!(!folder.path().join("y.bin").exists());
}

#[test]
#[cfg(unix)]
fn the_compiler_is_found_in_the_toolkits_folder() {
    let folder = folder(&[("k.cu", &PTX.replace("VALUE", "1")), ("cuda/bin/.keep", ""), ("bin/.keep", "")]);
    std::os::unix::fs::symlink(FAKE_NVCC, folder.path().join("cuda/bin/nvcc")).unwrap();
    for tool in ["sed", "grep"] {
        let found =
            ["/usr/bin", "/bin"].map(|bin| format!("{bin}/{tool}")).into_iter().find(|at| fs::exists(at).unwrap());
        std::os::unix::fs::symlink(found.unwrap(), folder.path().join("bin").join(tool)).unwrap();
    }
    let mut command = real(&folder, "kernels k.cu");
    command.env_remove("NVCC").env("PATH", folder.path().join("bin")).env("CUDA_PATH", folder.path().join("cuda"));
    command.assert().success();
    assert!(folder.path().join("nvcc.log").exists());
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_takes_templates_macros_and_headers() {
    let source = r#"#include "primitives.cuh"
        #include "mine.h"
        template <int A, int B> struct Pair { static constexpr int sum = A + B; };
        namespace ns { namespace {
        template <unsigned N, bool B>
        __global__ void k(u64* y) { int idle; *y = mul_loose(N, PAIR::sum + sizeof(TEXT) + MINE); }
        } }
        void host(u64* y) { ns::k<8, true><<<1, 1>>>(y); ns::k<9, false><<<1, 1>>>(y); }"#;
    let folder = folder(&[("-a, b.CU", source), ("my headers/mine.h", "#define MINE 100")]);
    for options in ["", "--nvcc-option=-rdc=true --nvcc-option=-arch=sm_90a --nvcc-option=-std=c++20"] {
        let mut command = real(&folder, &format!(r#"run {LAUNCH} {options} -D PAIR=Pair<1,2> -D TEXT="a,b""#));
        command.args(["-I", "my headers", "--entry", "k<8, true>", "--", "-a, b.CU"]);
        command.assert().success().stdout(contains("ns::k<8, true> ran")).stderr(contains(r#"variable "idle""#));
        assert_eq!(result(&folder), 8 * (3 + 4 + 100));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_errors_are_shown_and_an_extern_table_stays_undefined() {
    let external = "extern __constant__ long TABLE[4];\n__global__ void k(long* y) { *y = TABLE[threadIdx.x]; }";
    let folder = folder(&[("bad.cu", "\n__global__ void k() { nothing(); }"), ("extern.cu", external)]);
    refuses(&mut real(&folder, "kernels bad.cu"), 2, r#"bad.cu(2): error: identifier "nothing" is undefined"#);
    refuses(&mut real(&folder, &format!("run extern.cu {LAUNCH} --nvcc-option=-w")), 2, "TABLE");
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_finds_each_header_on_its_own() {
    let headers = ["primitives", "marks", "unroll", "copies", "field/field", "ntt/ntt8", "ntt/ntt32", "ntt/ntt_step"];
    for header in headers {
        let folder = folder(&[("k.cu", &format!("#include <{header}.cuh>\n__global__ void k() {{}}"))]);
        assert_eq!(json(&mut real(&folder, "kernels k.cu -DMODE=Full"), 0)["kernels"][0]["name"], "k", "{header}");
    }
}
