//! Blocks that run together, and the instructions of Hopper, through the commands.

use crate::common::{gptx, json, output, refuses};
use std::collections::BTreeSet;
use std::path::Path;

/// A kernel of `tests/nvcc/together.cu`, the word that its thread `i` writes when `in[i]` is `i`, and whether
/// compute-sanitizer's racecheck can see what its broken version lacks.
type Case = (&'static str, fn(u32) -> u32, bool);

const CASES: [Case; 11] = [
    ("grid_sync", |i| i ^ 64, false),
    ("spin_barrier", |i| i ^ 64, false),
    ("lock", |_| 255 * 128, false),
    ("cluster_barrier", |i| i ^ 64, true),
    ("cluster_exit", |i| i ^ 64, true),
    ("remote_store", |i| i ^ 64, false),
    ("multicast", |i| i & !64, true),
    ("bulk_store", |i| i ^ 1, false),
    ("copy_then_arrive", |i| i ^ 32, true),
    ("load_matrix", |i| i ^ 32, true),
    ("load_box", |i| i / 128 * 128 + i % 64 / 8 * 16 + i / 64 % 2 * 8 + i % 8, false),
];

/// A folder with the PTX of both versions of the kernels, and the jobs `NAME-mended.toml` and `NAME-broken.toml`.
fn jobs() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    write("together.cu", include_bytes!("../nvcc/together.cu"));
    write("in.bin", bytemuck::cast_slice(&Vec::from_iter(0..256u32)));
    write("state.bin", &[0; 2048]);
    for (version, define) in [("mended", "MENDED"), ("broken", "BROKEN")] {
        gptx(&format!("kernels --dump together.cu -D {define} -o {version}.ptx"))
            .current_dir(&folder)
            .assert()
            .success();
        for (name, ..) in CASES {
            let arguments =
                if name == "load_box" { r#""map:in", "buf:out""# } else { r#""buf:in", "buf:out", "buf:state""# };
            let job = format!(
                "modules = ['{version}.ptx']\n\
                 buffers = {{ in = {{ from = 'in.bin' }}, state = {{ from = 'state.bin' }}, out = {{ bytes = 1024, to = 'out.bin' }} }}\n\
                 tensor_maps.in = {{ buffer = 'buf:in', type = 'u32', sizes = [16, 16], box = [8, 8] }}\n\
                 launch = [{{ entry = '{name}', grid = [4], block = [64], cooperative = {}, args = [{arguments}] }}]",
                matches!(name, "grid_sync" | "lock")
            );
            write(&format!("{name}-{version}.toml"), job.as_bytes());
        }
    }
    folder
}

#[track_caller]
fn check_output(folder: &Path, (name, word, _): Case) {
    let expected = Vec::from_iter((0..256).flat_map(|thread| word(thread).to_le_bytes()));
    assert!(std::fs::read(folder.join("out.bin")).unwrap() == expected, "{name}");
}

#[test]
#[ignore = "needs nvcc on the PATH"]
fn nvcc_kernels_that_lack_a_synchronisation_are_told_from_those_that_have_it() {
    let folder = jobs();
    for case @ (name, ..) in CASES {
        output(gptx(&format!("run {name}-mended.toml --check --strict")).current_dir(&folder), 0);
        check_output(folder.path(), case);
        let report = json(gptx(&format!("run {name}-broken.toml --check")).current_dir(&folder), 1);
        let finding = &report["findings"][0];
        assert!(finding["kind"] == "race" || finding["message"].as_str().unwrap().contains("has exited"), "{report}");
        output(gptx(&format!("profile {name}-mended.toml --backend emu")).current_dir(&folder), 0);
    }
    let job = std::fs::read_to_string(folder.path().join("grid_sync-mended.toml")).unwrap();
    std::fs::write(folder.path().join("plain.toml"), job.replace("true", "false")).unwrap();
    refuses(gptx("run plain.toml --backend emu").current_dir(&folder), 3, "needs a cooperative launch");
}

#[test]
#[ignore = "needs an sm_90 GPU, nvcc and compute-sanitizer"]
fn compute_sanitizer_agrees_where_it_has_a_verdict() {
    let folder = jobs();
    let is_clean = |tool: &str, job: String| {
        let mut command = std::process::Command::new("compute-sanitizer");
        command.args([
            "--tool",
            tool,
            "--error-exitcode",
            "9",
            env!("CARGO_BIN_EXE_gptx"),
            "run",
            &job,
            "--backend",
            "cuda",
        ]);
        command.current_dir(&folder).output().unwrap().status.success()
    };
    for case @ (name, _, is_visible) in CASES {
        for tool in ["racecheck", "memcheck", "synccheck"] {
            assert!(is_clean(tool, format!("{name}-mended.toml")), "{name} under {tool}");
            check_output(folder.path(), case);
        }
        assert!(!is_visible || !is_clean("racecheck", format!("{name}-broken.toml")), "{name}");
    }
}

/// Each block publishes its index plus 1 in shared memory, reads its neighbour's in the cluster, waits until the last
/// block has added its value to a counter, and prints.
const MEETING: &str = r#".version 8.4
.target sm_90
.address_size 64
.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
.global .b8 text[] = {115, 97, 119, 32, 37, 117, 10, 0};
.shared .u32 mine;
.entry meet(.param .u64 counter) {
    .reg .u32 block, far, seen, sum;
    .reg .u64 at, format, values;
    .reg .pred early;
    .local .u32 value;
    mov.u32 block, %ctaid.x;
    add.u32 block, block, 1;
    st.shared.u32 [mine], block;
    barrier.cluster.arrive;
    barrier.cluster.wait;
    mov.u32 far, %cluster_ctarank;
    xor.b32 far, far, 1;
    mapa.shared::cluster.u32 far, mine, far;
READ:
    ld.shared::cluster.u32 seen, [far];
    barrier.cluster.arrive;
    barrier.cluster.wait;
    ld.param.u64 at, [counter];
    red.global.add.u32 [at], seen;
WAIT:
    ld.relaxed.gpu.u32 sum, [at];
    setp.lt.u32 early, sum, 10;
    @early bra WAIT;
MET:
    st.local.u32 [value], seen;
    cvta.local.u64 values, value;
    cvta.global.u64 format, text;
    call (sum), vprintf, (format, values);
}"#;

fn meeting(tool: &str, blocks: u32) -> (tempfile::TempDir, assert_cmd::Command) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("meet.ptx"), MEETING).unwrap();
    let mut command =
        gptx(&format!("{tool} meet.ptx --grid {blocks} --block 1 --cluster 2 --arg out:sum.bin:4 --backend emu"));
    command.current_dir(&folder);
    (folder, command)
}

#[test]
fn a_kernels_text_goes_to_standard_output_unless_that_is_json() {
    let (_folder, mut command) = meeting("run --check", 4);
    let text = output(&mut command, 0);
    assert_eq!(BTreeSet::from_iter(text.lines().take(4)), ["saw 1", "saw 2", "saw 3", "saw 4"].into());
    let (_folder, mut command) = meeting("run", 4);
    assert_eq!(json(&mut command, 0)["outcome"], "meet ran");
    command.assert().stderr(predicates::str::contains("saw 4\n"));
}

#[test]
fn the_range_prover_is_undecided_where_blocks_wait_for_each_other() {
    let (_folder, mut command) = meeting("bounds --assume 1=counter", 4);
    assert_eq!(json(&mut command, 1)["failures"][0]["kind"], "undecided");
}

#[test]
fn the_debugger_runs_the_blocks_that_the_one_in_focus_waits_for() {
    let (_folder, mut command) = meeting("debug", 4);
    let script = "block 1\nuntil READ\nx/1dw shared far\nx/1dw mine\nset/w [shared far] = 5\nuntil MET\np block, sum, seen\ncontinue\n";
    let text = output(command.write_stdin(script), 0);
    for expected in [
        "mine + 0:  1",
        "mine + 0:  2",
        "block 1, warp 0, lane 0 (thread 0) at meet.ptx:31",
        "saw 5\n",
        "The kernel has ended.",
    ] {
        assert!(
            text.split_whitespace().collect::<String>().contains(&expected.replace([' ', '\n'], "")),
            "{expected}\n{text}"
        );
    }
    let (_folder, mut command) = meeting("debug", 2);
    let text = command.write_stdin("continue\n").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&text).contains("waits for a write that no thread will make"));
}
