//! Tests that `gptx bounds` never passes over a claim: a mark is checked or refused, a carry must be read, and a value
//! that depends on the schedule is undecided.

use crate::common::*;
use serde_json::Value;

/// The outcome of `gptx bounds` on a module: `proved`, `KIND at LINE`, or `refused at LINE`.
fn outcome_of(module: &str, options: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.ptx"), module).unwrap();
    std::fs::write(folder.path().join("x.bin"), [0; 1024]).unwrap();
    let arguments = format!("bounds k.ptx --json --arg in:x.bin --arg const:x.bin {options}");
    let run = gptx(&arguments).current_dir(&folder).output().unwrap();
    let errors = String::from_utf8(run.stderr).unwrap();
    match run.status.code() {
        Some(0) => "proved".into(),
        Some(1) => {
            let failure = &serde_json::from_slice::<Value>(&run.stdout).unwrap()["failures"][0];
            let site = &failure["site"];
            let line = if site["inlined"].is_object() { &site["inlined"]["line"] } else { &site["line"] };
            format!("{} at {line}", failure["kind"].as_str().unwrap())
        }
        Some(2) if let Some((_, place)) = errors.split_once("k.ptx:") => {
            format!("refused at {}", place.split(':').next().unwrap())
        }
        _ => errors,
    }
}

/// A module whose kernel has `body` from line 2 on. When `body` starts, `w` holds an unknown word, `x` its low byte,
/// `t` the thread's index and `b` the block's. `table` points to constant zeros, and `first` is true in thread 0.
fn kernel(body: &str) -> String {
    format!(
        ".version 8.4 .target sm_90 .address_size 64 .entry k(.param .u64 input, .param .u64 other) {{ \
         .shared .align 16 .b32 s[64]; .reg .b32 t, b, w, x, y, z; .reg .b64 data, table; .reg .pred p, first; \
         mov.u32 t, %tid.x; mov.u32 b, %ctaid.x; setp.eq.u32 first, t, 0; \
         ld.param.u64 data, [input]; ld.param.u64 table, [other]; \
         ld.global.u32 w, [data]; and.b32 x, w, 255; /* @range x 0 255 */\n{body}\n}}"
    )
}

/// A module with `function` from line 1 on, and then a [`kernel`] with `body`.
fn kernel_after(function: &str, body: &str) -> String {
    kernel(body).replacen(".entry", &format!("{function} .entry"), 1)
}

const ONE_WARP: &str = "--grid 1 --block 32";

#[track_caller]
fn expect(options: &str, cases: &[(&str, &str)]) {
    let outcomes = cases.iter().map(|&(body, expected)| (body, expected, outcome_of(&kernel(body), options)));
    let wrong = Vec::from_iter(outcomes.filter(|(_, expected, outcome)| outcome != expected));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Each text makes a false claim about the registers `w`, `x` and `y`.
const FALSE_CLAIMS: [(&str, &str); 12] = [
    ("/* @range x 0 9 */", "range at 2"),
    ("/**\n * About x.\n * @range x 0 9\n */", "range at 4"),
    ("///@range x, 0, 9: a digit", "range at 2"),
    ("// @range x 0 300 @range x 0 9", "range at 2"),
    ("HERE: // @range x 0 9", "range at 2"),
    ("{ add.u32 y, w, 1; } // @no-wrap", "overflow at 2"),
    ("add.u32 y, w, 1; HERE: // @no-wrap since w is small\n add.u32 y, x, 1; // @wraps", "overflow at 2"),
    ("add.u32 y, /* @no-wrap */ w, 1; mov.u32 y, 0;", "overflow at 2"),
    ("add.u32 y, // @no-wrap\n w, 1;", "overflow at 2"),
    ("/* @no-wrap */ add.u32 y, w, 1;", "overflow at 2"),
    ("add.u32 y, w, 1; // @range x 0 255 @wraps @no-wrap", "overflow at 2"),
    ("mul24.lo.u32 y, 0x800000, 0x800000; // @no-wrap", "overflow at 2"),
];

#[test]
fn a_mark_is_checked_in_any_comment_and_position() {
    expect(ONE_WARP, &FALSE_CLAIMS);
}

#[test]
fn a_mark_survives_inlining() {
    for (claim, expected) in FALSE_CLAIMS {
        let function = format!(".func (.reg .b32 y) f (.reg .b32 w, .reg .b32 x) {{\n{claim}\n}}");
        assert_eq!(outcome_of(&kernel_after(&function, "call (y), f, (w, x);"), ONE_WARP), expected, "{claim}");
    }
}

#[test]
fn a_mark_in_a_replaced_primitive_is_checked_or_refused() {
    let run = |mark: &str| {
        let folder = edited_normalize("@range.ptx", NO_CORRECTION[0], &format!("{} {mark}", NO_CORRECTION[0]));
        let mut command = gptx("bounds ntt32 --count 1 --replace normalize=@range.ptx");
        command.current_dir(&folder).output().unwrap().status.code()
    };
    assert_eq!(["/* @range fix 5 5 */", "/* @Range fix 5 5 */"].map(run), [Some(1), Some(2)]);
}

#[test]
fn what_looks_like_a_mark_and_cannot_be_read_is_refused() {
    let lines = [
        "// @range x 0 2^8 - 2",
        "// @range x 0 255 y 0 1",
        "// @RANGE x 0 9",
        "// @ range x 0 9",
        "// @rnage x 0 9",
        "// @range(x, 0, 9)",
        "// @rang x [0, 9]",
        "// @rangex 0 9",
        "// @`range` x 0 9",
        "// @\u{200b}range x 0 9",
        "// @bound x 0 9",
        "// \u{ff20}range x 0 9",
        "// note that @range x 0 9",
        "// @at home @range x 0 9",
        "// @range x 0 255: unlike @wraps",
        "// @stages one u64 0 data",
        "// @Item t",
        "// @item 2^64",
        "add.u32 y, x, 1; // @nowrap",
        "add.u32 y, x, 1; // @no wrap",
        "add.u32 y, x, 1; // @no_wrap",
        "add.u32 y, x, 1; // @no - wrap",
        "add.u32 y, x, 1; // @no-overflow",
        "add.u32 y, x, 1; // @does-not-wrap",
        "add.u32 y, x, 1; // @no\u{2013}wrap",
        "add.u32 y, x, 1; // @no-warp",
        "add.u32 y, x, 1; // @wrap",
        "add.u32 y, x, 1; /* @wraps */ add.u32 y, x, 1;",
        "mov.u32 y, /* @range x 0 9 */ x;",
        "ret; // @range x 0 9",
        "// @no-wrap",
        "} // @range x 0 9\n .func f {",
        "} .func f ( /* @wraps */ ) {",
    ];
    expect(ONE_WARP, &lines.map(|line| (line, "refused at 2")));
    assert_eq!(outcome_of(&(kernel("") + " /* @no-wrap */"), ONE_WARP), "refused at 3");
}

#[test]
fn other_comments_with_an_at_sign_are_left_alone() {
    let comments = "// @p bra DONE;\n // @!p ret;\n // @wrap bra AGAIN;\n /** @param stage the range\n @returns an item */\n\
        // ann@range.org, bob@stage.example.com\n // 4 warps @ stage 2\n // @state is kept\n // @iter count\n\
        // @note wraps\n // @param x 0 9\n // @no_overflow bra OUT;\n\
        // @inline everything\n // @line 7 of the paper\n // meet @at 10:30\n\
        //k.cu:7   asm(\"add.s32 %0, %0, 1; // @no-wrap\");\n }\n .file 1 \"/src/k.cu\"\n // @range\n .func range {";
    expect(ONE_WARP, &[(comments, "proved")]);
}

#[test]
fn no_wrap_is_refused_where_it_has_no_meaning() {
    for instruction in [
        "st.shared.u8 [s], w",
        "ld.global.u8 y, [data]",
        "cvt.u32.u64 y, data",
        "shf.l.wrap.b32 y, 0, w, 8",
        "shr.u32 y, w, 1",
        "mov.b64 {y, _}, data",
        "add.sat.s32 y, w, w",
        "red.shared.add.u32 [s], 1",
        "redux.sync.min.u32 y, w, -1",
        "call (data), add_words, (data, data)",
    ] {
        expect(ONE_WARP, &[(&format!("{instruction}; // @no-wrap"), "refused at 2")]);
    }
}

#[test]
fn a_carry_must_be_read_on_the_path_that_each_thread_takes() {
    let cases = [
        ("add.cc.u32 y, w, w;\n @first bra END; addc.u32 z, 0, 0; END:", "overflow at 2"),
        ("add.cc.u32 y, w, w;\n @first exit; addc.u32 z, 0, 0;", "overflow at 2"),
        ("sub.cc.u32 y, x, w;\n @first subc.u32 z, 1, 0;", "overflow at 2"),
        ("add.cc.u32 y, w, w;\n @first add.cc.u32 y, t, t; addc.u32 z, 0, 0;", "overflow at 2"),
        ("add.cc.u32 y, w, w;\n setp.lt.u32 p, x, 9; @p addc.u32 z, 0, 0;", "overflow at 2"),
        ("add.cc.u32 y, w, w;\n setp.lt.u32 p, x, 9; @p add.cc.u32 y, t, t; addc.u32 z, 0, 0;", "overflow at 2"),
        ("add.cc.u32 y, x, x; @first addc.u32 z, 0, 0;", "proved"),
        ("@first add.cc.u32 y, w, w; @first addc.u32 z, 0, 0;", "proved"),
        ("add.cc.u32 y, w, w; @first bra ELSE; addc.u32 z, 0, 0; ret; ELSE: addc.u32 z, 1, 0;", "proved"),
        ("setp.lt.u32 p, x, 9; @p add.cc.u32 y, w, w; @p addc.cc.u32 y, w, w; @p addc.u32 z, 0, 0;", "proved"),
        ("setp.lt.u32 p, x, 9; add.cc.u32 y, w, w; @!p addc.u32 z, 0, 0; @p addc.u32 z, 1, 0;", "proved"),
    ];
    expect(ONE_WARP, &cases);
}

#[test]
fn neither_a_carry_nor_an_unwritten_result_crosses_a_call() {
    let guarded = "setp.lt.u32 p, x, 9; @!p add.cc.u32 y, w, w; call (z), f, (t); @p add.cc.u32 y, w, w;";
    // A function that uses a variable of its own is not inlined.
    for extra in ["", ".local .b32 kept; st.local.b32 [kept], n;"] {
        for (callee, body, expected) in [
            ("mov.b32 r, n;", "add.cc.u32 y, w, w; call (z), f, (t); addc.u32 z, 0, 0;", "overflow at 2"),
            ("mov.b32 r, n;", "add.cc.u32 y, w, w; @first call (z), f, (t); addc.u32 z, 0, 0;", "overflow at 2"),
            ("mov.b32 r, n;", &format!("{guarded} addc.u32 z, 0, 0;"), "overflow at 2"),
            ("addc.u32 r, 0, 0;", "add.cc.u32 y, w, w; call (z), f, (t);", "overflow at 2"),
            ("add.cc.u32 r, n, n;", "call (z), f, (w); addc.u32 z, 0, 0;", "overflow at 1"),
            ("add.cc.u32 r, n, n; addc.u32 r, 0, 0;", "call (z), f, (w);", "proved"),
            ("ret;", "mov.b32 y, 0; call (y), f, (w); // @range y 0 0", "range at 2"),
            ("and.b32 r, r, n;", "mov.b32 y, 0; call (y), f, (w); // @range y 0 0", "range at 2"),
        ] {
            let function = format!(".func (.reg .b32 r) f (.reg .b32 n) {{ {extra} {callee} }}");
            let outcome = outcome_of(&kernel_after(&function, body), ONE_WARP);
            // The reader of a lost carry may be found to be out of reach before the run, or during it.
            assert_eq!(outcome.replace("unmarked", "overflow"), expected, "{extra} {callee} {body}");
        }
    }
}

#[test]
fn a_read_that_races_with_a_write_is_undecided() {
    for (space, address) in [("shared", "s"), ("global", "table")] {
        for (load, store) in [("ld", "st"), ("ld.volatile", "st.volatile"), ("ld.acquire.gpu", "st.release.gpu")] {
            let read = format!("@!first {load}.{space}.u32 y, [{address}];");
            let write = format!("@first {store}.{space}.u32 [{address}], x;");
            for (one, other) in [(&read, &write), (&write, &read)] {
                expect(ONE_WARP, &[(&format!("{one}\n{other}"), "undecided at 3")]);
                expect("--grid 1 --block 64", &[(&format!("{one} bar.sync 0; {other}"), "proved")]);
            }
        }
    }
    let cases = [
        ("setp.eq.u32 p, b, 0; @p ld.global.u32 y, [table];\n @!p st.global.u8 [table + 3], x;", "undecided at 3"),
        ("setp.eq.u32 p, b, 0; @p st.global.u32 [table], x; bar.sync 0;\n @!p ld.u32 y, [table];", "undecided at 3"),
        ("st.shared.u32 [s], x; ld.shared.u32 y, [s];", "proved"),
        ("cp.async.ca.shared.global [s], [data], 4;\n ld.shared.u32 y, [s];", "undecided at 3"),
        ("cp.async.ca.shared.global [s], [data], 4; cp.async.wait_all; ld.shared.u32 y, [s];", "proved"),
    ];
    expect("--grid 2 --block 1", &cases);
}

#[test]
fn a_result_that_a_barrier_does_not_fix_is_undecided() {
    let polling = |rest: &str| {
        format!(
            "@first mbarrier.init.shared.b64 [s], 64; bar.sync 0; mbarrier.arrive.shared.b64 _, [s]; mov.u32 y, 0; \
             mov.u32 z, 0; AGAIN:\n mbarrier.try_wait.parity.shared.b64 p, [s], 0; {rest}"
        )
    };
    let cases = [
        (&*polling("@!p bra AGAIN;"), "proved"),
        (&polling("selp.u32 z, 1, 0, p; setp.ne.u32 p, z, 0; @p bra ON; nanosleep.u32 9; bra AGAIN; ON:"), "proved"),
        (&polling("selp.u32 y, 1, 0, p;"), "undecided at 3"),
        (&polling("add.u32 y, y, 1; @!p bra AGAIN;"), "undecided at 3"),
        (&polling("@!p mov.u32 y, 1; @!p bra AGAIN;"), "undecided at 3"),
        ("@first st.global.u32 [table], 1; bar.sync 0;\n ld.global.nc.u32 y, [table];", "undecided at 3"),
        ("ld.global.nc.u32 y, [table];", "proved"),
        ("bar.red.popc.u32 y, 1, 32, first;", "undecided at 2"),
        ("bar.red.popc.u32 y, 1, 64, first;", "proved"),
    ];
    expect("--grid 1 --block 64", &cases);
}

#[test]
fn writes_that_race_matter_only_if_they_differ_and_are_read() {
    let cases = [
        ("st.shared.u32 [s], t; bar.sync 0;\n ld.shared.u32 y, [s];", "undecided at 3"),
        ("st.shared.u32 [s], 7; @first st.shared.u32 [s], 8; bar.sync 0;\n ld.shared.u32 y, [s];", "undecided at 3"),
        ("st.global.u32 [table], t;", "proved"),
        ("st.shared.u32 [s], 7; bar.sync 0; ld.shared.u32 y, [s];", "proved"),
        ("st.shared.u32 [s], t; bar.sync 0; @first st.shared.u32 [s], x; bar.sync 0; ld.shared.u32 y, [s];", "proved"),
    ];
    expect(ONE_WARP, &cases);
}

#[test]
fn the_order_of_atomics_is_trusted_only_for_a_declared_work_counter() {
    let claim = "atom.global.add.u32 y, [table], 1;\n sub.u32 y, y, t;\n // @range y 0 0";
    let cases = [
        (claim, "undecided at 2"),
        ("atom.global.exch.b32 y, [table], t;", "undecided at 2"),
        ("red.global.add.u32 [table], 1;\n red.global.max.u32 [table], 9;", "undecided at 3"),
        ("red.global.add.u32 [table], 1;\n ld.volatile.global.u32 y, [table];", "undecided at 3"),
        ("atom.global.add.u32 z, [table], 1; bar.sync 0; ld.global.u32 y, [table];\n // @range y 32 32", "proved"),
        ("activemask.b32 y;", "undecided at 2"),
        ("mov.u32 y, %smid;", "undecided at 2"),
    ];
    expect(ONE_WARP, &cases);
    let work = "atom.global.inc.u32 y, [table], 99; mad.wide.u32 data, y, 4, data; st.global.u32 [data + 4], x;";
    expect("--grid 2 --block 32", &[(work, "undecided at 2")]);
    expect("--grid 2 --block 32 --assume 2=counter", &[(work, "proved")]);
}
