//! Tests of `gptx bounds --unmarked`.

use crate::bounds::report;
use crate::common::*;
use serde_json::{Value, json};

/// The line of each failure. See [`report`] for the registers that `body` can read.
fn lines_of(report: &Value) -> Vec<u64> {
    report["failures"].as_array().unwrap().iter().map(|failure| failure["site"]["line"].as_u64().unwrap()).collect()
}

#[track_caller]
fn lists(body: &str, lines: &[u64]) {
    let report = report(body, "--unmarked");
    assert_eq!((lines_of(&report), &report["complete"]), (lines.to_vec(), &json!(true)), "{body}: {report:#}");
}

#[test]
fn only_what_may_wrap_is_listed_with_its_range() {
    let body = "add.u32 y, x, x;\nmul.lo.u32 z, y, 200;\nadd.u32 z, z, w; // @wraps";
    let report = report(body, "--unmarked");
    let failure = &report["failures"][0];
    assert_eq!((lines_of(&report), &report["obligations"]), (vec![3], &json!(1)));
    assert_eq!([&failure["kind"], &failure["type"]], ["overflow", "u32"]);
    assert_eq!([&failure["range"], &failure["type_range"]], [&json!(["0", "6710886000"]), &json!(["0", "4294967295"])]);
}

#[test]
fn every_place_is_listed_once_and_the_proof_goes_on_with_the_wrapped_value() {
    lists(&"add.u32 w, w, x;\n".repeat(50), &Vec::from_iter(2..52));
    let wrapped = "mov.u32 z, 3; AGAIN:\nshl.b32 y, x, 9;\nsub.u32 z, z, 1; setp.ne.u32 p, z, 0; @p bra AGAIN;\n\
        shr.u32 z, y, 1; add.u32 z, z, z;\nadd.u32 z, y, 512;\n// @range x 0 5\nadd.u32 z, x, w; // @no-wrap";
    lists(wrapped, &[3, 6, 7, 8]);
}

#[test]
fn either_sign_is_accepted_until_an_instruction_reads_the_other() {
    let (large, negative) = ("shr.u32 y, w, 1;\nadd.s32 y, y, y;\n", "shr.u32 y, w, 8;\nsub.u32 y, x, y;\n");
    let through_memory = "mov.u32 z, s; mad.lo.u32 z, t, 4, z; st.shared.u32 [z], y; ld.shared.u32 y, [z];";
    lists(&format!("{large} shr.u32 z, y, 1; st.global.u32 [at], y;"), &[]);
    lists(&format!("{large} shr.s32 z, y, 1;"), &[3]);
    lists(&format!("{large} {through_memory} cvt.s64.s32 a, y;"), &[3]);
    lists(&format!("{negative} mul.wide.s32 a, y, y; shr.u32 z, y, 4; and.b32 z, z, 15; st.u32 [at], z;"), &[]);
    for misuse in ["cvt.u64.u32 a, y;", "setp.lt.u32 p, y, 5;", "st.u32 [at], y;", "shr.u32 z, y, 4; st.u32 [at], z;"] {
        lists(&format!("{negative} {misuse}"), &[3]);
    }
    lists(&format!("{large} and.b32 z, y, -16; shr.s32 z, z, 2;"), &[3]);
    lists(&format!("{large} setp.lt.u32 p, w, 5; selp.u32 z, y, x, p; shr.s32 z, z, 2;"), &[3]);
    for misuse in [
        ".reg .f64 f; cvt.rn.f64.u32 f, y;",
        "shf.r.wrap.b32 z, y, 0, 8;",
        "add.cc.u32 z, y, x; addc.u32 z, 0, 0;",
        "mov.b64 a, {y, 0}; shl.b64 a, a, 1;",
    ] {
        lists(&format!("{negative} {misuse}"), &[3]);
    }
    lists(&format!("{negative} .reg .f64 f; cvt.rn.f64.s32 f, y;"), &[]);
    assert_eq!(report("shr.u32 y, w, 8; sub.s32 y, x, y;", "--unmarked")["other_readings"][0]["type"], "s32");
    lists("or.b32 y, w, 1; add.s32 y, y, -1;\nadd.s32 y, w, -1;", &[3]);
    assert_eq!(report(large, "--unmarked")["other_readings"][0]["type"], "u32");
}

#[test]
fn carries_and_high_halves_that_are_used_lose_nothing() {
    lists("add.cc.u32 y, w, w; addc.u32 z, x, 0;", &[]);
    lists("add.cc.u32 y, w, w;\naddc.u32 z, w, 0;", &[3]);
    lists("add.cc.u32 y, w, w;\nsetp.lt.u32 p, t, 5; @p addc.u32 z, x, 0;", &[2]);
    lists("mul.lo.s32 y, w, w; mul.hi.u32 z, w, w;\nmul.lo.s32 y, w, x;", &[3]);
}

#[test]
fn the_sums_of_a_matrix_product_are_checked() {
    let product = |c| format!("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {{y, z}}, {{w}}, {{w}}, {{{c}, 0}};");
    lists(&format!("{}\n{}\nshl.b32 z, y, 6;", product("x"), product("y")), &[]);
    lists(&format!("shr.u32 y, w, 1;\n{}", product("y")), &[3]);
    assert_eq!(report(&product("x"), "")["failures"][0]["kind"], "unmarked");
    assert_eq!(report(&(product("x") + " // @no-wrap"), "")["proved"], true);
}

#[test]
fn what_was_not_checked_is_said() {
    let cut_short = report("add.u32 y, w, w;\nsetp.eq.u32 p, y, 0; @p bra END;\nadd.u32 y, y, w; END:", "--unmarked");
    assert_eq!((lines_of(&cut_short), &cut_short["complete"]), (vec![2, 3], &json!(false)));
    let skipped = report("add.u32 y, x, x; setp.lt.u32 p, t, 64; @p bra END;\nadd.u32 y, w, w; END:", "--unmarked");
    assert_eq!(skipped["unreached"], json!([{"file": "k.ptx", "line": 3}]));
    assert_eq!(report("xor.b32 y, w, x;", "--unmarked")["failures"][0]["kind"], "no-obligation");
}

#[test]
fn a_primitive_without_its_no_wrap_marks_is_still_proved() {
    let folder = edited_normalize("bare.ptx", "@no-wrap", "");
    let bounds = |option, status| {
        output(gptx(&format!("bounds ntt32 --replace normalize=bare.ptx {option}")).current_dir(&folder), status)
    };
    assert!(bounds("", 1).contains("add --unmarked"));
    assert!(bounds("--unmarked", 0).contains("ntt32: proved"));
}

/// Two squarings modulo 2^255 - 19 in ten signed limbs, and a product modulo 2^130 - 5 in five unsigned ones.
const LIMBS: &str = r#"extern "C" __global__ void ten(int* x) {
    int a[10]; for (int i = 0; i < 10; i++) a[i] = x[i];
    _Pragma("unroll") for (int round = 0; round < 2; round++) {
        long long h[10] = {};
        _Pragma("unroll") for (int i = 0; i < 10; i++) for (int j = 0; j < 10; j++)
            h[(i + j) % 10] += (long long)(i & j & 1 ? 2 * a[i] : a[i]) * (i + j >= 10 ? 19 * a[j] : a[j]);
        _Pragma("unroll") for (int i = 0; i < 11; i++) {
            int k = i % 10, bits = 26 - k % 2;
            long long carry = (h[k] + (1 << (bits - 1))) >> bits;
            h[(k + 1) % 10] += k == 9 ? 19 * carry : carry;
            h[k] -= carry << bits;
        }
        for (int i = 0; i < 10; i++) a[i] = h[i];
    }
    for (int i = 0; i < 10; i++) x[i] = a[i];
}
extern "C" __global__ void five(unsigned* x) {
    unsigned long long d[5] = {};
    for (int i = 0; i < 5; i++) for (int j = 0; j < 5; j++)
        d[(i + j) % 5] += (unsigned long long)x[i] * (i + j >= 5 ? 5 * x[5 + j] : x[5 + j]);
    unsigned carry = 0, h[5];
    for (int i = 0; i < 5; i++) { d[i] += carry; carry = d[i] >> 26; h[i] = d[i] & 0x3FFFFFF; }
    h[0] += 5 * carry;
    for (int i = 0; i < 5; i++) x[i] = h[i];
}"#;

#[test]
#[ignore = "needs nvcc on the PATH"]
fn nvcc_limb_code_is_proved_up_to_the_size_at_which_it_overflows() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cu"), LIMBS).unwrap();
    std::fs::write(folder.path().join("x.bin"), [0; 40]).unwrap();
    let mut nvcc = assert_cmd::Command::new("nvcc");
    nvcc.args(["-ptx", "-lineinfo", "-arch=sm_80", "k.cu"]).current_dir(&folder).assert().success();
    let cases: [(_, _, &[u64]); 4] = [
        ("ten", "s32:-2^26:2^26", &[]),
        ("ten", "s32:-2^27:2^27", &[6]),
        ("five", "u32:0:2^26", &[]),
        ("five", "u32:0:2^27", &[23]),
    ];
    for (entry, range, lines) in cases {
        let launch = format!("k.ptx --entry {entry} --grid 1 --block 1 --arg inout:x.bin:y.bin --assume 1={range}");
        let mut bounds = gptx(&format!("bounds {launch} --unmarked"));
        assert_eq!(lines_of(&json(bounds.current_dir(&folder), (!lines.is_empty()).into())), lines, "{entry} {range}");
    }
}
