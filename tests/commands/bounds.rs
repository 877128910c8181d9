//! Tests of `gptx bounds`, on small kernels and on the built-in ones.

use crate::common::*;
use serde_json::Value;

/// The JSON report on a kernel that has `body` from line 2 on. When `body` starts, `w` holds an unknown word, `x` its
/// low 24 bits, and `t` the thread's index. `at` and `to` point to the thread's element of the input and of a constant
/// buffer.
pub fn report(body: &str, options: &str) -> Value {
    let text = format!(
        ".version 8.4 .target sm_80 .address_size 64 .entry k(.param .u64 input, .param .u64 other) {{ \
         .shared .align 8 .u64 s[64]; .reg .b32 t, w, x, y, z; .reg .b64 at, to, a, b; .reg .pred p; \
         mov.u32 t, %tid.x; ld.param.u64 at, [input]; mad.wide.u32 at, t, 8, at; \
         ld.param.u64 to, [other]; mad.wide.u32 to, t, 8, to; \
         ld.global.u32 w, [at]; and.b32 x, w, 0xFFFFFF;\n{body}\n}}"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.ptx"), text).unwrap();
    std::fs::write(folder.path().join("x.bin"), [0; 512]).unwrap();
    let arguments = format!("bounds k.ptx --json --grid 1 --block 64 --arg in:x.bin --arg const:x.bin {options}");
    let run = gptx(&arguments).current_dir(&folder).output().unwrap();
    let report: Value = serde_json::from_slice(&run.stdout).unwrap_or_else(|_| panic!("{body}: {run:?}"));
    assert_eq!(run.status.code(), Some((report["proved"] != true).into()));
    report
}

#[track_caller]
fn proved(body: &str) {
    assert_eq!(report(body, "")["failures"], serde_json::json!([]), "{body}");
}

/// Checks that the first failure has this kind and is on this line.
#[track_caller]
fn rejected(body: &str, kind: &str, line: usize) {
    let failure = &report(body, "")["failures"][0];
    assert_eq!((&failure["kind"], &failure["site"]["line"]), (&kind.into(), &line.into()), "{body}: {failure:#}");
}

#[test]
#[ignore = "takes long, so only .ci/run has it"]
fn long_every_shipped_kernel_and_shape_of_pass_is_proved() {
    let report = json(&mut gptx("bounds all"), 0);
    let kernels = report["kernels"].as_array().unwrap();
    for name in [
        "ntt32",
        "ntt1024-tuned",
        "ntt1024-tuned-compact",
        "ntt1024-classic",
        "rescue-rp64",
        "poseidon2",
        "poseidon2-w8",
        "ntt-pass-sm80: 32 x, 32",
    ] {
        let proof = kernels.iter().find(|proof| proof["kernel"] == name).unwrap();
        assert!(proof["proved"] == true && proof["obligations"].as_u64() > Some(500), "{name}");
    }
    // Every built-in kernel is either proved or listed as left out, and never both.
    let left_out = report["left_out"].as_array().unwrap();
    for kernel in json(&mut gptx("kernels"), 0)["kernels"].as_array().unwrap() {
        let entries = kernels.iter().chain(left_out).filter(|entry| entry["kernel"] == kernel["name"]);
        assert_eq!(entries.count(), 1, "{kernel}");
    }
}

#[test]
fn a_limb_may_be_doubled_seven_times_and_not_eight() {
    for doubling in ["add.s32 x, x, x;", "shl.b32 x, x, 1;", "mul.lo.s32 x, x, 2;"] {
        let line = format!("{doubling} // @no-wrap\n");
        proved(&line.repeat(7));
        rejected(&line.repeat(8), "overflow", 9);
    }
    let trail = &report(&"add.s32 x, x, x; // @no-wrap\n".repeat(8), "")["failures"][0]["trail"];
    let highs = trail.as_array().unwrap().iter().map(|step| step["range"][1].as_str().unwrap().parse::<u64>().unwrap());
    assert!(highs.eq((0..=8).map(|doublings| 0xFF_FFFF << doublings)), "{trail:#}");
}

#[test]
fn a_stage_has_its_ranges_and_its_bits_to_spare() {
    let body = "shr.u32 y, w, 28; \n sub.s32 y, y, x; // @no-wrap\n // @stage both limbs t x y y y";
    let stage = &report(body, "")["stages"][0];
    assert_eq!(stage["ranges"][1], serde_json::json!(["-16777215", "15"]));
    assert_eq!(stage["spare_bits"].as_f64().unwrap().floor(), 7.0);
}

#[test]
fn arithmetic_on_the_data_needs_a_mark() {
    let claim = "// @range x 0 2^24\n";
    for arithmetic in [
        "add.s32 y, x, 1",
        "sub.u32 y, 9, x",
        "neg.s32 y, x",
        "mul.wide.u32 a, x, x",
        "mad.lo.s32 y, t, t, x",
        "shl.b32 y, x, 1",
        "add.cc.u32 y, x, x",
        "redux.sync.add.u32 y, x, -1",
        "dp4a.u32.u32 y, x, x, t",
    ] {
        rejected(&format!("{claim}{arithmetic};"), "unmarked", 3);
        proved(&format!("{claim}{arithmetic}; // @wraps"));
        proved(&format!("{claim}{arithmetic};").replace(", x", ", t"));
    }
    for body in ["", "add.s32 y, x, x; // @wraps", "add.s32 y, t, t; // @no-wrap"] {
        assert_eq!(report(body, "")["failures"][0]["kind"], "no-obligation");
    }
    rejected(&format!("{claim}shl.b32 y, t, 26; // @no-wrap"), "overflow", 3);
    rejected("// @range t 0 62", "range", 2);
    rejected("// @no-wrap\n add.s32 y, w, w; // @wraps", "overflow", 3);
    let function = ".func (.reg .b32 r) shifted (.reg .b32 k) { shl.b32 r, 4, k; // @no-wrap";
    rejected(&format!("{claim}call (y), shifted, (30); }} {function}"), "overflow", 3);
}

#[test]
fn a_carry_chain_needs_no_marks_unless_it_drops_a_carry() {
    proved("add.cc.u32 y, w, w;\n addc.cc.u32 z, w, w;\n addc.u32 z, x, x;");
    rejected("add.cc.u32 y, w, w;\n addc.u32 z, w, 0;", "overflow", 3);
    rejected("add.cc.u32 y, w, w;\n addc.cc.u32 z, w, x;", "overflow", 3);
    rejected("add.cc.u32 y, w, w;\n setp.eq.u32 p, t, 99; @p add.cc.u32 z, t, t;", "unmarked", 2);
    // After a carry the sum is at most 2^32 - 2, so adding that carry cannot overflow.
    proved("add.cc.u32 y, w, x;\n addc.u32 y, y, 0;");
}

#[test]
fn a_chain_that_adds_the_low_half_of_a_product_must_take_the_high_half_too() {
    let low = "mad.lo.cc.u32 y, w, x, w;\n";
    rejected(&format!("{low} addc.u32 z, 0, 0;"), "overflow", 2);
    rejected(&format!("{low} madc.hi.u32 z, x, x, 0;"), "overflow", 2);
    rejected(
        &format!("{low} addc.u32 z, 0, 0; setp.ne.u32 p, t, 40; @p mul.hi.u32 z, w, x; // @no-wrap"),
        "overflow",
        2,
    );
    rejected(
        &format!("{low} addc.u32 z, 0, 0; setp.ne.u32 p, w, 40; @p mul.hi.u32 z, w, x; // @no-wrap"),
        "overflow",
        2,
    );
    rejected("cvt.u64.u32 a, w; mov.b64 b, {w, w}; mad.lo.cc.u64 a, a, b, b;\n addc.u32 z, 0, 0;", "overflow", 2);
    proved(&format!("{low} madc.hi.u32 z, x, w, 0;"));
    proved(&format!("mul.hi.u32 z, w, x; // @no-wrap\n {low} addc.u32 z, z, 0;"));
    proved("mad.lo.cc.u32 y, x, 256, w;\n addc.u32 z, 0, 0;");
    proved("mad.lo.cc.u32 y, w, x, w; // @wraps\n addc.u32 z, x, 0;");
}

#[test]
fn marks_that_no_thread_reaches_are_listed() {
    let body =
        "// @range x 0 2^24\n setp.gt.u32 p, t, 63;\n @p add.u32 y, w, w; // @no-wrap\n @!p ret;\n // @range w 0 0";
    let lines = serde_json::json!([{"file": "k.ptx", "line": 4}, {"file": "k.ptx", "line": 6}]);
    assert_eq!(report(body, "")["unreached"], lines);
}

#[test]
fn control_flow_and_addresses_that_depend_on_the_data_are_never_proved() {
    for (step, kind) in [
        ("setp.lt.u32 p, x, 5; @p bra END; END: ret;", "undecided"),
        ("setp.lt.u32 p, x, 5; @p st.global.u32 [to], x;", "undecided"),
        ("and.b32 y, x, 4; ld.shared.u32 y, [y];", "undecided"),
        ("shfl.sync.idx.b32 y, t, x, 31, -1;", "undecided"),
        ("atom.shared.max.u32 y, [s], t;", "undecided"),
        ("red.global.max.u32 [to], x;", "undecided"),
        ("mov.u32 y, %clock; setp.lt.u32 p, y, 1000000; @p ret;", "undecided"),
        ("ld.global.u32 y, [at + 8];", "fault"),
    ] {
        rejected(&format!("// @range x 0 2^24\n{step}"), kind, 3);
    }
    proved("// @range x 0 2^24\n setp.gt.u32 p, x, 0xFFFFFF; @p trap;");
}

#[test]
fn ranges_follow_values_wherever_they_go() {
    for (way, bound) in [
        (
            "mov.u32 z, s; mad.lo.u32 z, t, 8, z; st.shared.u32 [z], x; bar.sync 0; \
             xor.b32 z, z, 256; ld.shared.u32 y, [z];",
            0xFF_FFFF,
        ),
        ("st.global.u32 [to], x; ld.global.u32 y, [to];", 0xFF_FFFF),
        ("st.global.u32 [to], x; ld.global.u16 y, [to + 2];", 0xFF),
        ("shfl.sync.bfly.b32 y, x, 1, 31, -1;", 0xFF_FFFF),
        ("setp.lt.u32 p, w, 77; selp.b32 y, x, 0x1000005, p;", 0x100_0005),
        (
            "mul.lo.u32 z, w, x; // @wraps\n mul.hi.u32 y, w, x; // @wraps\n \
             st.global.v2.u32 [to], {z, y}; ld.global.v2.u32 {z, y}, [to];",
            0xFF_FFFE,
        ),
        ("add.cc.u32 z, w, x; addc.u32 y, 0, 0; shfl.sync.up.b32 z, z, 1, 0, -1; shfl.sync.up.b32 y, y, 1, 0, -1;", 1),
        ("prmt.b32 y, w, x, 0x7765;", 0xFFFF),
        ("shf.r.wrap.b32 y, w, x, 28;", 0xFFF_FFFF),
        ("lop3.b32 y, w, 0xF0, 1, 0xEA;", 0xF1),
        ("add.cc.u32 z, w, w; addc.u32 y, x, 0;", 0x100_0000),
        ("mov.b32 y, x; setp.ge.u32 p, x, 0x900000; @p sub.u32 y, x, 0x900000; // @no-wrap", 0x8F_FFFF),
    ] {
        proved(&format!("{way}\n // @range y 0 {bound}"));
        rejected(&format!("{way}\n // @range y 0 {bound}-1"), "range", 2 + way.lines().count());
    }
}

#[test]
fn small_signed_values_stay_small() {
    proved("mul.wide.s32 a, x, -3; // @no-wrap\n st.global.u64 [to], a; ld.global.u64 b, [to];\n // @range b -2^26 0");
    proved("shr.s32 y, w, 8; shr.s32 z, w, 31; xor.b32 y, y, z; sub.s32 y, y, z; // @no-wrap\n // @range y -2^23 2^23");
    proved("rem.s32 y, w, 1000; mul.lo.s32 y, y, y; // @no-wrap\n // @range y 0 999^2");
}

#[test]
fn a_value_cancels_itself_but_not_the_same_term_of_another_lane() {
    let difference = "add.s32 y, y, 1; // @no-wrap\n sub.s32 y, y, x; // @no-wrap\n // @range y 1 1";
    proved(&format!("mov.b32 y, x; {difference}"));
    for twin in [
        "shfl.sync.bfly.b32 y, x, 1, 31, -1;",
        "redux.sync.min.u32 y, x, -1;",
        "ld.global.u32 y, [at + 4]; and.b32 y, y, 0xFFFFFF;",
    ] {
        rejected(&format!("{twin} {difference}"), "range", 4);
    }
}

#[test]
fn a_stored_word_stays_canonical_but_halves_of_two_words_do_not() {
    let stored =
        "call (a), normalize, (x, x, x, x); mov.u32 z, s; mad.lo.u32 z, t, 8, z; st.shared.u64 [z], a; bar.sync 0;";
    let square = "\n call (a), mont_square, (b);";
    proved(&format!("{stored} xor.b32 z, z, 8; ld.shared.u64 b, [z]; {square}"));
    let mixed_halves = "ld.shared.u32 y, [z]; ld.shared.u32 z, [s + 4]; mov.b64 b, {y, z};";
    rejected(&format!("{stored} {mixed_halves} {square}"), "range", 3);
}

#[test]
fn a_const_buffer_is_concrete_unless_an_assumption_covers_it() {
    let body = "ld.global.s32 y, [to]; mul.lo.s32 y, y, x; // @no-wrap\n // @range x 0 2^24";
    for (options, holds) in
        [("", true), ("--assume 2=s32:-2^7:2^7", true), ("--assume 2=S32:0:2^7+1", false), ("--assume 2=any", false)]
    {
        assert_eq!(report(body, options)["proved"], holds, "{options}");
    }
    let square = "ld.global.u64 a, [at]; call (b), mont_square, (a);";
    assert_eq!(["", "--assume 1=canonical"].map(|options| report(square, options)["proved"] == true), [false, true]);
}

#[test]
fn a_kernel_without_a_mask_or_a_carry_is_rejected_at_the_line_that_breaks() {
    for (kernel, primitive, old, new, at) in [
        ("ntt32", "split", "and.b32 r1, middle, 0xFFFFFF;", "mov.b32 r1, middle;", "@range r1 0"),
        ("ntt1024-tuned", "shift_root32", "and.b32 low1, low1, 0xFFFFFF;", "", "@range r1 -2^25"),
        ("ntt1024-tuned", "cut", "and.b32 piece0, bits, 0xFFFFFF;", "mov.b32 piece0, bits;", "sub.s32 y0, re0, im2;"),
        (
            "ntt1024-classic",
            "mul_words",
            "addc.u32 cross2, 0, 0;  // @no-wrap",
            "mov.u32 cross2, 0;",
            "madc.hi.cc.u32 cross1",
        ),
        (
            "ntt1024-classic",
            "mul_loose",
            "addc.u32 taken1, 0, 0;  // @no-wrap",
            "mov.u32 taken1, 0;",
            "addc.cc.u32 taken0",
        ),
        ("ntt32", "normalize", NO_CORRECTION[0], NO_CORRECTION[1], "add.cc.u32 high, high, h;"),
        ("ntt-log5", "normalize_lifted", "subc.cc.u32 high, high, t;", "sub.cc.u32 high, high, t;", "subc.cc.u32 low"),
        ("rescue-rpx", "thirds", "and.b32 r0, x0, 0x3FFFFF;", "and.b32 r0, x0, 0x7FFFFF;", "@range x4 0 2^22-1"),
        // This quotient is too long to pass through many partial rounds.
        ("poseidon2", "long_shr", "shr.s64 high, x1, k;", "shl.b64 high, x1, 12;  // @no-wrap", "shl.b64 high"),
    ] {
        let read_from = |family, name| std::fs::read_to_string(format!("ptx/{family}/{name}.ptx")).ok();
        let read =
            |name| ["limbs", "words", "long", "hashes"].into_iter().find_map(|family| read_from(family, name)).unwrap();
        let (text, callee) = (read(primitive).replace(old, new), read("circulant"));
        let line =
            1 + if primitive == "thirds" { &callee } else { &text }.lines().position(|line| line.contains(at)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("mine.ptx"), text).unwrap();
        let report = json(gptx(&format!("bounds {kernel} --replace {primitive}=mine.ptx")).current_dir(&folder), 1);
        let site = &report["failures"][0]["site"];
        assert_eq!(site["inlined"]["line"], line, "{primitive}: {site}");
    }
}

#[test]
fn bad_usage_is_refused() {
    for (arguments, cause) in [
        ("ntt32 --assume 2=any", "argument 2 is not a buffer"),
        ("ntt32 --assume 0=any", "expected N=any"),
        ("ntt32 --assume 1=s32:0:2^31", "is no range of .s32"),
        ("ntt32 --assume 1=f32:0:1", "u32, s32, u64 or s64"),
        ("ntt32 --backend cuda", "emulator only"),
        ("all --count 3", "brings its own launches"),
        ("nothing", "the choices are ntt32"),
    ] {
        refuses(&mut gptx(&format!("bounds {arguments}")), 2, cause);
    }
}
