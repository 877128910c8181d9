//! `gptx compare` with many variants, and the forms of `--reference ntt`.

use crate::common::*;
use crate::cuda_c::FAKE_NVCC;
use assert_cmd::Command;
use p3_dft::{Radix2Bowers, TwoAdicSubgroupDft};
use p3_field::PrimeField64;
use p3_goldilocks::Goldilocks;
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

/// Copies one word for each thread and adds ADDEND to it, after WASTE dependent multiplications that change nothing.
const KERNEL: &str = ".version 8.4\n.target sm_80\n.address_size 64
.visible .entry copy(.param .u64 from, .param .u64 to) {
    .reg .u32 i, b, n; .reg .u64 at, x, one; .reg .pred more;
    mov.u32 i, %tid.x; mov.u32 b, %ctaid.x; mov.u32 n, %ntid.x; mad.lo.u32 i, b, n, i;
    ld.param.u64 at, [from]; mad.wide.u32 at, i, 8, at; ld.global.u64 x, [at];
    mov.u32 n, %ntid.y; cvt.u64.u32 one, n; mov.u32 n, 0;
AGAIN:
    mul.lo.u64 x, x, one; add.u32 n, n, 1; setp.lt.u32 more, n, WASTE; @more bra AGAIN;
    add.u64 x, x, ADDEND;
    ld.param.u64 at, [to]; mad.wide.u32 at, i, 8, at; st.global.u64 [at], x;
}";
const BUFFERS: &str = "--arg in:x.bin --arg out:y.bin:8192";

fn kernel(waste: u32, addend: u32) -> String {
    KERNEL.replace("WASTE", &waste.to_string()).replace("ADDEND", &addend.to_string())
}

/// A folder with 1024 words in `x.bin`, and versions of the kernel.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, contents: &[u8]| fs::write(folder.path().join(name), contents).unwrap();
    write("x.bin", bytemuck::cast_slice(&Vec::from_iter((1..=1024).map(|n| u64::MAX / n))));
    write("k.cu", KERNEL.as_bytes());
    write("fast.ptx", kernel(1, 0).as_bytes());
    write("slow.ptx", kernel(100, 0).as_bytes());
    write("wrong.ptx", kernel(1, 1).as_bytes());
    write("racy.ptx", kernel(1, 0).replace("i, 8, at; st", "b, 8, at; st").as_bytes());
    write("bad.cu", b"#error: no good");
    folder
}

fn compare(folder: &TempDir, arguments: &str) -> Command {
    let mut command = gptx(&format!("compare {arguments}"));
    command.current_dir(folder).env("NVCC", FAKE_NVCC).env("PTXAS", "no-ptxas").env("XDG_CACHE_HOME", folder.path());
    command
}

/// One field of every variant, in the order of the ranking.
fn column(report: &Value, field: &str) -> Value {
    report["variants"].as_array().unwrap().iter().map(|variant| variant[field].clone()).collect()
}

/// Checks a sweep of good and bad files on a back end, and returns its report.
fn check_mixed_sweep(backend: &str) -> Value {
    let folder = folder();
    let files = "bad.cu slow.ptx wrong.ptx racy.ptx fast.ptx";
    let mut command = compare(&folder, &format!("{files} --backend {backend} --grid 32 --block 32 {BUFFERS}"));
    let report = json(command.args(["--variant", "fast.ptx --block 2048"]), 1);
    let names = ["fast.ptx", "slow.ptx", "bad.cu", "wrong.ptx", "racy.ptx", "fast.ptx --block 2048"];
    assert_eq!(column(&report, "name"), json!(names));
    assert_eq!(column(&report, "status"), json!(["correct", "correct", "failed", "wrong", "findings", "failed"]));
    assert_eq!(column(&report, "rank"), json!([1, 2, null, null, null, null]));
    let errors = column(&report, "error");
    assert!(errors[2].as_str().unwrap().contains("#error: no good"));
    assert_eq!(errors[3], "output 1 differs from that of slow.ptx in word 0");
    assert_eq!(report["variants"][4]["findings"][0]["kind"], "race");
    assert!(report["correct"] == false && !folder.path().join("y.bin").exists());
    report
}

#[test]
fn a_sweep_ranks_the_correct_variants_and_reports_the_others() {
    let report = check_mixed_sweep("emu");
    assert!(report["ranked_by"] == "prediction" && report["variants"][0]["sampled"] == false);
}

#[test]
#[ignore = "needs a GPU"]
fn a_sweep_is_timed_on_a_gpu_and_emulates_a_sample() {
    let report = check_mixed_sweep("cuda");
    let best = &report["variants"][0];
    assert!(report["ranked_by"] == "measurement" && best["sampled"] == true, "{report}");
    assert_eq!(best["seconds"], best["measured"]["seconds"]);
}

#[test]
fn lists_of_macros_make_every_combination_with_its_own_launch() {
    let folder = folder();
    let sweep = "k.cu --backend emu -D THREADS=32,128 -D STEPS=9,1 -D WASTE={STEPS*10} -D ADDEND=0";
    let launch = format!("--block {{THREADS}} --grid {{1024/THREADS}} {BUFFERS}");
    let report = json(&mut compare(&folder, &format!("{sweep} {launch}")), 0);
    let mut seen = Vec::from_iter(report["variants"].as_array().unwrap().iter().map(|variant| {
        let launch = &variant["launches"][0];
        format!("{} {} {} {}", variant["defines"]["WASTE"], variant["name"], launch["grid"][0], launch["block"][0])
    }));
    seen.chunks_mut(2).for_each(<[_]>::sort);
    let expected = [
        r#""10" "THREADS=128 STEPS=1" 8 128"#,
        r#""10" "THREADS=32 STEPS=1" 32 32"#,
        r#""90" "THREADS=128 STEPS=9" 8 128"#,
        r#""90" "THREADS=32 STEPS=9" 32 32"#,
    ];
    assert_eq!(seen, expected);

    // A PTX file takes the macros that its launch uses, and is not repeated for the others.
    let report = json(&mut compare(&folder, &format!("fast.ptx {sweep} {launch}")), 0);
    assert!(column(&report, "name").as_array().unwrap().contains(&json!("fast.ptx THREADS=128")));
    assert_eq!(report["variants"].as_array().unwrap().len(), 2 + 4);
}

#[test]
fn edits_and_replaced_primitives_are_variants() {
    let folder = folder();
    let edits = format!("slow.ptx --ptx wrong.ptx --ptx fast.ptx --backend emu --grid 8 --block 128 {BUFFERS}");
    assert_eq!(column(&json(&mut compare(&folder, &edits), 1), "name"), json!(["fast.ptx", "slow.ptx", "wrong.ptx"]));

    let folder = edited_normalize("mine.ptx", NO_CORRECTION[0], NO_CORRECTION[1]);
    let mut command = compare(&folder, "ntt32 --count 4 --backend emu");
    let report = json(command.args(["--variant", "--replace normalize=mine.ptx"]), 1);
    assert_eq!(column(&report, "status"), json!(["correct", "wrong"]));
}

#[test]
fn a_bad_sweep_is_refused_with_its_cause() {
    let folder = folder();
    let many = String::from_iter((0..100).map(|number| format!(" -D M{number}=1,2")));
    for (arguments, cause) in [
        ("", "needs a KERNEL"),
        ("k.cu -D A=1,2,3,4,5,6,7 -D B=1,2,3,4,5,6,7 -D C=1,2,3,4,5,6,7", "343 variants, and the limit is 256"),
        (&format!("k.cu {many}"), "too many variants"),
        ("fast.ptx -D A=1,2 --block {A/0}", "in {A/0}, 1 / 0 cannot be computed"),
        ("fast.ptx -D A=1,2 --block {B}", "invalid value '{B}' for '--block"),
        ("fast.ptx slow.ptx --count 3", "fast.ptx; slow.ptx:\n  --count and --seed"),
        ("fast.ptx --variant --nonsense", "unexpected argument '--nonsense'"),
        ("fast.ptx --variant 'a", "a quote is not closed"),
        ("--variant --grid=1", "it names no KERNEL"),
        ("fast.ptx slow.ptx --reference ntt32 --inverse", "go with `--reference ntt`"),
        ("ntt32 ntt32 --ptx a.ptx --compute-only-ptx b.ptx", "not with a sweep"),
    ] {
        refuses(&mut compare(&folder, &format!("--backend emu {arguments}")), 2, cause);
    }
    assert!(!folder.path().join("nvcc.log").exists());
    refuses(compare(&folder, "k.cu -D A=1,2").env("NVCC", "no-such-nvcc"), 2, "micromamba create");
}

/// The kernel copies Plonky3's result to its output, so the commands agree with it only if their reference does.
#[test]
fn the_reference_ntt_has_plonky3s_orders_inverse_and_cosets() {
    let folder = folder();
    let input = Vec::from_iter((1..=32).map(|n| u64::MAX / n));
    fs::write(folder.path().join("x.bin"), bytemuck::cast_slice(&input)).unwrap();
    fs::write(folder.path().join("k.ptx"), kernel(1, 0).replace(".u64 to)", ".u64 to, .param .u64 data)")).unwrap();
    let launch = "k.ptx --backend emu --grid 1 --block 32 --arg const:p3.bin --arg out:y.bin:256 --arg in:x.bin";
    let in_order = |words: &[Goldilocks], order: u8| {
        Vec::from_iter((0..16u8).map(|at| words[usize::from(if order == b'r' { at.reverse_bits() >> 4 } else { at })]))
    };
    for order in ["nn", "nr", "rn", "rr"] {
        for (inverse, coset) in [("", 1), ("", 7), ("--inverse", 1), ("--inverse", 7)] {
            let transform = |words: &[u64]| {
                let natural =
                    in_order(&Vec::from_iter(words.iter().copied().map(Goldilocks::new)), order.as_bytes()[0]);
                let result = match inverse {
                    "" => Radix2Bowers.coset_dft(natural, Goldilocks::new(coset)),
                    _ => Radix2Bowers.coset_idft(natural, Goldilocks::new(coset)),
                };
                in_order(&result, order.as_bytes()[1])
            };
            let expected = Vec::from_iter(input.chunks(16).flat_map(transform).map(|word| word.as_canonical_u64()));
            fs::write(folder.path().join("p3.bin"), bytemuck::cast_slice(&expected)).unwrap();
            let reference =
                format!("--reference ntt --log-n 4 --root plonky3 --order {order} --coset {coset} {inverse}");
            gptx(&format!("diff {launch} {reference}")).current_dir(&folder).assert().success();
        }
    }
    let reference = "--reference ntt --log-n 4 --root plonky3 --order rr --coset 7";
    compare(&folder, &format!("{launch} {reference} --inverse")).assert().success();
    let report = json(&mut compare(&folder, &format!("{launch} {reference}")), 1);
    assert_eq!(report["variants"][0]["error"], "output 1 differs from that of the reference in word 0");
}

/// A job that copies `x.bin` to `y.bin` in two launches with different grids. A table comes first.
const JOB: &str = r#"
modules = ["fast.ptx"]
[buffers]
table = { from = "fast.ptx", const = true }
x = { from = "x.bin" }
middle = { bytes = 8192 }
y = { bytes = 8192, to = "y.bin" }
[[launch]]
grid = [8]
block = [128]
args = ["buf:x", "buf:middle"]
[[launch]]
grid = [32]
block = [32]
args = ["buf:middle", "buf:y"]
"#;

#[test]
fn a_job_is_a_variant_and_has_a_reference() {
    let folder = folder();
    fs::write(folder.path().join("job.toml"), JOB).unwrap();
    let sweep = format!("job.toml k.cu -D WASTE=1,2 -D ADDEND=0 --backend emu --grid 8 --block 128 {BUFFERS}");
    let report = json(&mut compare(&folder, &sweep), 0);
    assert_eq!(column(&report, "name"), json!(["k.cu WASTE=1", "k.cu WASTE=2", "job.toml"]));
    let instructions = column(&report, "prediction");
    assert_eq!(instructions[2]["ptx_per_element"], 2.0 * instructions[0]["ptx_per_element"].as_f64().unwrap());
    let pair = output(&mut compare(&folder, "job.toml --ptx slow.ptx --launch 2 --backend emu"), 0);
    assert!(pair.contains("for launch 2 of 2"), "{pair}");
    assert_eq!(json(gptx("kernels job.toml").current_dir(&folder), 0)["kernels"][0]["name"], "copy");

    // This job copies `z`, which is a transform of `x`. Its table is an input too, but of another size.
    gptx("ntt x.bin --inverse --coset 7 --order nr -o z.bin").current_dir(&folder).assert().success();
    let job = JOB.replace("middle = {", "z = { from = \"z.bin\" }\nmiddle = {");
    fs::write(folder.path().join("job.toml"), job.replace("buf:x", "buf:z").replace(", const = true", "")).unwrap();
    let diff = |options: &str, status| json(gptx(&format!("diff job.toml {options}")).current_dir(&folder), status);
    diff("--reference ntt --inverse --coset 7 --order nr", 0);
    diff("--reference ntt --inverse --coset 7 --order nr --from x --to middle", 0);
    diff("--reference ntt --inverse --coset 7 --order nr --from z", 1);
    // A difference is placed in the grid of the launch that wrote the word.
    let mut expected = fs::read(folder.path().join("z.bin")).unwrap();
    expected[8 * 1000] ^= 1;
    fs::write(folder.path().join("expected.bin"), expected).unwrap();
    let found = &diff("--expect store=expected.bin", 1)["difference"];
    assert_eq!(json!([found["block"], found["thread"]]), json!([[31, 0, 0], 8]));
}
