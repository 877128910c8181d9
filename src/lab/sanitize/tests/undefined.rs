//! Tests of how undefined bits travel, and of where they are reported.

use super::*;

const BAD: &[Kind] = &[Uninitialised];

/// Checks, for each body, whether an undefined bit is reported. The registers `u` and `wide` are never written.
#[track_caller]
fn reports(declarations: &str, cases: &[(&str, bool)]) {
    for &(body, is_reported) in cases {
        let body = format!(".reg .u32 u; .reg .u64 wide; .local .align 8 .u32 pair[2]; {body}");
        expect_with(1, declarations, &[(&body, if is_reported { BAD } else { &[] })]);
    }
}

#[test]
fn an_undefined_value_is_reported_where_it_matters() {
    let half = "setp.lt.u32 p, tid, 40; @p mov.u32 u, 1;";
    reports(
        "",
        &[
            (&format!("{half} add.u32 c, u, 1; selp.u32 r, c, 0, p;"), false),
            (&format!("{half} add.u32 c, u, 1; selp.u32 r, 0, c, p;"), true),
            (&format!("{half} setp.eq.u32 q, u, 0; and.pred q, q, p; @q exit;"), false),
            (&format!("{half} setp.eq.u32 q, u, 0; @q exit;"), true),
            ("setp.eq.u32 q, u, 0; @q mov.u32 r, 1; st.shared.u32 [a], r; exit;", false),
            ("setp.eq.u32 q, u, 0; @q mov.u32 r, 1;", true),
            ("and.b32 c, u, 4; add.u32 c, c, a; ld.shared.u32 c, [c];", true),
            ("addc.u32 r, tid, 1;", true),
        ],
    );
    let message = run(1, &format!(".reg .u32 u; {half}\nadd.u32 r, u, 1;"))[0].to_string();
    let expected =
        "`u` has not been written\n  block 0, thread 40 reads it at k.ptx:3\n  block 0, thread 40 writes it to an";
    assert!(message.contains(expected), "{message}");
    let chosen = run(1, ".reg .u32 u, v; setp.eq.u32 p, tid, 99; selp.u32 r, u, v, p;").remove(0);
    assert!(chosen.message.contains("`v`"), "{chosen}");
}

#[test]
fn definedness_is_tracked_by_bit() {
    let low_byte = "bfi.b32 u, tid, u, 0, 8;";
    reports(
        "",
        &[
            ("sub.cc.u32 c, tid, 5; subc.u32 r, u, u;", false),
            ("xor.b32 r, u, u;", false),
            ("mul.lo.u32 r, u, 0;", false),
            ("bfi.b32 u, tid, u, 0, 16; bfi.b32 r, tid, u, 16, 16;", false),
            ("bfi.b32 u, tid, u, 0, 16; bfi.b32 r, tid, u, 16, 15;", true),
            ("and.b32 u, u, 0xFF00; or.b32 u, u, 0xFF01; add.u32 r, u, tid;", false),
            ("prmt.b32 r, tid, u, 0x0123;", false),
            ("prmt.b32 r, tid, u, 0x0124;", true),
            ("shl.b64 wide, wide, 32; cvt.u32.u64 r, wide;", false),
            ("shl.b64 wide, wide, 31; cvt.u32.u64 r, wide;", true),
            (&format!("{low_byte} mad.lo.u32 u, u, 77, 5; and.b32 r, u, 0xFF;"), false),
            (&format!("{low_byte} mad.lo.u32 u, u, 77, 5; and.b32 r, u, 0x1FF;"), true),
            (&format!("{low_byte} st.global.u8 [mine], u;"), false),
            (&format!("{low_byte} st.global.u16 [mine], u;"), true),
            (&format!("{low_byte} setp.eq.u32 q, u, 200; @q exit;"), false),
            (&format!("{low_byte} setp.eq.u32 q, u, 20; @q exit;"), true),
            ("and.b32 c, tid, 3; mul.lo.u32 u, u, c; setp.eq.u32 p, c, 0; selp.u32 r, u, 0, p;", false),
            ("and.b32 c, tid, 3; mul.lo.u32 u, u, c; setp.eq.u32 p, c, 2; selp.u32 r, u, 0, p;", true),
            ("or.b32 u, u, 0x80000000; clz.b32 r, u;", false),
            // A carry reaches as far as it can.
            ("and.b32 u, u, 1; add.u32 u, u, 6; shr.u32 r, u, 1;", false),
            ("and.b32 u, u, 1; add.u32 u, u, 7; shr.u32 r, u, 3;", true),
            ("and.b32 u, u, 15; setp.lt.s32 q, u, 16; @q exit;", false),
            ("and.b32 u, u, 15; setp.lt.s32 q, u, 15; @q exit;", true),
        ],
    );
}

#[test]
fn undefined_bits_pass_through_memory_and_between_lanes() {
    let half = "setp.lt.u32 p, tid, 40; @p mov.u32 u, 1;";
    reports(
        ".global .u32 kept[64];",
        &[
            ("st.local.u32 [pair], tid; ld.local.v2.u32 {r, c}, [pair];", false),
            ("st.local.u32 [pair], tid; ld.local.v2.u32 {c, r}, [pair];", true),
            ("st.local.u8 [pair + 1], tid; ld.local.u32 c, [pair]; bfe.u32 r, c, 8, 8;", false),
            ("st.local.u8 [pair], tid; ld.local.u32 r, [pair];", true),
            ("ld.shared.u32 c, [a]; st.shared.u32 [a + 256], c;", false),
            ("ld.shared.u32 c, [a]; st.shared.u32 [a + 256], c; bar.sync 0; ld.shared.u32 r, [b + 256];", true),
            ("st.shared.u16 [a], tid; ld.shared.u32 c, [a]; st.shared.u32 [a], c; ld.shared.u16 r, [a];", false),
            ("st.shared.u16 [a], tid; ld.shared.u8 r, [a + 2];", true),
            ("red.shared.add.u32 [s], 1;", false),
            ("red.shared.add.u32 [s], 1; bar.sync 0; ld.shared.u32 r, [s];", true),
            ("atom.shared.exch.b32 c, [a], 1; ld.shared.u32 r, [a];", false),
            ("red.shared.and.b32 [a], 0xFF00; ld.shared.u8 r, [a];", false),
            ("red.shared.or.b32 [a], 0xFF00; ld.shared.u8 r, [a];", true),
            ("st.shared.u8 [a], 1; red.shared.add.u32 [a], 1; ld.shared.u8 r, [a];", false),
            ("red.global.add.u32 [mine], u;", true),
            (&format!("{half} shfl.sync.idx.b32 c, tid, u, 31, -1; selp.u32 r, c, 0, p;"), false),
            (&format!("{half} shfl.sync.idx.b32 r, tid, u, 31, -1;"), true),
            ("mov.u64 x, kept; mad.wide.u32 x, tid, 4, x; st.global.u32 [x], u;", false),
            ("mov.u64 x, kept; mad.wide.u32 x, tid, 4, x; st.global.u32 [x], u; ld.global.u32 r, [x];", true),
            (&format!("{half} shfl.sync.idx.b32 r, u, 7, 31, -1;"), false),
            (&format!("{half} shfl.sync.idx.b32 r, u, 8, 31, -1;"), true),
            ("setp.ge.u32 p, tid, 16; @p exit; shfl.sync.down.b32 r, tid, 1, 31, 0xFFFF;", true),
            (&format!("{half} setp.eq.u32 q, u, 1; vote.sync.ballot.b32 c, q, -1; and.b32 r, c, 0xFF;"), false),
            (&format!("{half} setp.eq.u32 q, u, 1; vote.sync.ballot.b32 c, q, -1; and.b32 r, c, 0x100;"), true),
            (&format!("{half} setp.eq.u32 q, u, 1; vote.sync.any.pred q, q, -1; @q exit;"), false),
            (&format!("{half} setp.eq.u32 q, u, 1; vote.sync.all.pred q, q, -1; @q exit;"), true),
            (&format!("{half} redux.sync.add.u32 r, u, -1;"), true),
        ],
    );
}

#[test]
fn a_function_starts_with_nothing_from_its_last_call() {
    // Each function writes its storage only if `n` is 0, and then returns what the storage holds.
    let functions = [
        ".reg .u32 kept; @first mov.u32 kept, 1; mov.u32 z, kept;",
        ".local .u32 kept; @first st.local.u32 [kept], 1; ld.local.u32 z, [kept];",
        ".local .u8 kept[3]; @first st.local.u8 [kept + 2], 1; ld.local.u8 z, [kept + 2];",
        "@first mov.u32 z, 1;",
        // The inner call writes only its own frame.
        ".local .u32 kept; @first st.local.u32 [kept], 1; @!first call (z), f, (0); ld.local.u32 z, [kept];",
    ];
    for body in functions {
        let function =
            format!(".func (.reg .u32 z) f(.reg .u32 n) {{ .reg .pred first; setp.eq.u32 first, n, 0; {body} }}");
        let calls = |second| format!("call (r), f, (0); st.global.u32 [mine], r; call (r), f, ({second});");
        reports(&function, &[(&calls(0), false), (&calls(1), true)]);
    }
}

#[test]
fn an_output_buffer_is_undefined_until_some_launch_writes_it() {
    let of_output = |bodies: &[&str]| run_all(bodies.iter().map(|body| prepare(1, "", body)), Role::Out);
    let copy = "cp.async.ca.shared.global [a], [mine + 1024], 4; cp.async.wait_all; ld.shared.u32 r, [a];";
    let cases: [(&[&str], &[Kind]); 8] = [
        (&["ld.global.u32 r, [mine];"], BAD),
        (&["ld.global.u32 c, [mine];"], &[]),
        (&["atom.global.add.u32 r, [mine], 1; ld.global.u32 r, [mine];"], &[]),
        (&["", "ld.global.u32 r, [mine];"], &[]),
        (&["", "", "ld.global.u32 r, [mine + 1024];", "ld.global.u32 r, [mine + 1024];"], BAD),
        (&["st.global.u16 [mine + 1024], 1;", "ld.global.u32 r, [mine + 1024];"], BAD),
        (&["", copy], BAD),
        (&["st.global.u32 [mine + 1024], 1;", copy], &[]),
    ];
    cases.into_iter().for_each(|(bodies, kinds)| assert_kinds(&of_output(bodies), kinds, &bodies.join(" | ")));
}
