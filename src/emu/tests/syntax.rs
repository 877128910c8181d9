//! Tests that the rarer syntax of PTX loads, keeps its meaning when it is inlined, and blocks no other kernel.

use super::*;
use crate::ptx::{Library, loadable};

/// Each row has declarations, a body, and the value that the body leaves in `r`. The body starts with `a` set to 41.
const RUNNING: &[(&str, &str, u32)] = &[
    // Declarations.
    (".global .attribute(.managed) .u32 m = 3;", "ld.global.u32 r, [m];", 3),
    (".align 8 .attribute(.managed) .global .u32 m = 4;", "ld.global.u32 r, [m];", 4),
    (".common .global .u32 m; .weak .const .u32 n = 5;", "ld.const.u32 r, [n];", 5),
    (".extern .global .u32 m[]; .visible .global .u32 m[2] = {1, 6};", "ld.global.u32 r, [m + 4];", 6),
    (".global .u32 m<4>;", "st.global.u32 [m3], a; st.global.u32 [m2], 1; ld.global.u32 r, [m3];", 41),
    (".global .b128 m[WARP_SZ]; .global .f16x2 n; .global .f16 o; .global .b8 huge[5000000000];", "mov.u32 r, 1;", 1),
    (".global .texref t = { width = 4, filter_mode = nearest }; .global .surfref u;", "mov.u32 r, 1;", 1),
    ("", ".reg .f16x2 h; .reg .b128 w; mov.b32 h, a; mov.b32 r, h;", 41),
    (".entry e(.param .u64 .ptr.global.align 16 n, .param .u64 .ptr m) .maxnreg 32 {}", "mov.u32 r, 1;", 1),
    ("\n#line 3 \"a.cu\"\n.file 1 \"a.cu\", 5, 6 .pragma \"nounroll\";", ".loc 1\n2 3 mov.u32 r, 2;", 2),
    (".section .debug_str { S: .b8 97, 0 } .section .debug_loc { .b64 .debug_str+4 .b16 -1 }", "mov.u32 r, 1;", 1),
    // Initial values.
    (".global .f32 m[] = {1.5, -.25e+1};", "ld.global.u32 r, [m + 4];", (-2.5f32).to_bits()),
    (".global .u8 m[] = {0xFF00(0x1234)};", "ld.global.u8 r, [m];", 0x12),
    (
        ".global .u32 n[] = {7, 8}; .global .align 8 .u8 m[] = {0xFF(generic(n) + 4), 0xFF00(generic(n) + 4), \
         0xFF0000(generic(n) + 4), 0xFF000000(generic(n) + 4), 0xFF00000000(generic(n) + 4), \
         0xFF0000000000(generic(n) + 4), 0xFF000000000000(generic(n) + 4), 0xFF00000000000000(generic(n) + 4)};",
        "ld.global.u64 x, [m]; ld.u32 r, [x];",
        8,
    ),
    // Aliases and prototypes.
    (
        ".func (.reg .u32 z) g(); .func (.reg .u32 z) h(); .alias h, g; .func (.reg .u32 z) g() { mov.u32 z, 9; }",
        "call (a), h; mov.u64 x, h; P: .callprototype (.reg .u32 _) _ (); call (b), x, P; add.u32 r, a, b;",
        18,
    ),
    (".func g(.reg .u32 n, .reg .u32 n); .func g(.reg .u32 n, .reg .u32 m) {}", "call .uni g, (a, (1 + 2));", 0),
    // Operands.
    ("", "add.u32 r, a + 1, a + -2 * 3;", 77),
    ("", "mov.u32 b, -1; cvt.u64.u32 x, b + 3; shr.u64 y, x, 32; add.u64 x, x + 1, y; cvt.u32.u64 r, x;", 3),
    ("", "mov.u32 r, %laneid + 5;", 5),
    ("", "@%is_explicit_cluster mov.u32 a, 0; mov.pred p, !%is_explicit_cluster; selp.u32 r, a, 1, p;", 41),
    (".global .u32 m[] = {1, 2, 3};", "ld.global.u32 r, m[2];", 3),
    (".global .u32 m[] = {1, 2, 3};", "st.global.u32 m[a + -40], 8; mov.u64 x, m[1]; ld.global.u32 r, [x];", 8),
    (".shared .u16 m[50];", "st.u16 m[a], 6; mov.u32 b, m[a]; ld.shared.u16 r, [b];", 6),
    ("", "mov.v4.u32 {b, c, a, r}, %ntid; add.u32 r, r, b; mov.u32 b, %ntid .g; add.u32 r, r, b;", 2),
    ("", "st .global .u32 [mine], {a}; ld.global .u32 {r}, [mine].unified;", 41),
    ("", "T: .branchtargets L<2>; mov.u32 b, 1; brx.idx b, T; L0: mov.u32 a, 0; L1: mov.u32 r, a;", 41),
    ("", "bra %over; mov.u32 a, 0; %over: .pragma \"nounroll\"; mov.u32 r, a;", 41),
    ("", "mov.f32 r, 1.5 * 2.0 - 1e0 / 4.;", 2.75f32.to_bits()),
];

/// Constant expressions, with the values that ptxas gives them.
const CONSTANTS: &[(&str, i64)] = &[
    ("-7 % 3", 0),
    ("7 % -3", 7),
    ("(6 % 3 - 1) >> 63", 1),
    ("(1 ? -1 : 2U) >> 63", -1),
    ("0 ? 1 : 0 ? 2 : 3", 3),
    ("(!5 - 1) >> 63", -1),
    ("(-1 < 1) + 2 * (-1 < 1U) + 4 * (2 >= 2) + 8 * (1 != 1) + 16 * (1.5 <= 2.0)", 21),
    ("(.s64)~0 >> 63", -1),
    ("(.u64)-1 >> 63", 1),
    ("1 || 0 && 0", 1),
    ("1 | 2 == 2 << 1", 1),
    ("10 - 3 - 2 + 9 / -2", 1),
    ("0.1", 0.1f64.to_bits() as i64),
];

/// Each row has declarations, a body that the emulator refuses, and a part of the message.
const LACKING: &[(&str, &str, &str)] = &[
    ("", ".reg .f16x2 h; add.f16x2 h, h, h;", "half-precision arithmetic"),
    ("", ".reg .b16 h; fma.rn.bf16 h, h, h, h;", "half-precision arithmetic"),
    ("", ".reg .b16 h; .reg .f32 v; cvt.rn.satfinite.e4m3x2.f32 h, v, v;", "floats of 8 bits"),
    ("", "mov.u64 x, 3; tex.2d.v4.u32.s32 {a, b, c, r}|p, [x, {a, b}];", "textures"),
    (".global .texref t;", "txq.width.b32 r, [t];", "textures"),
    ("", "sust.b.1d.b32.trap [x, {a}], {b};", "surfaces"),
    ("", "vmad.s32.s32.s32 r, -a.b0, a.h1, b;", "video instructions"),
    ("", "vabsdiff4.u32.u32.u32 r.b310, a.b7654, b.b0123, c;", "video instructions"),
    ("", "alloca.u64 x, 8;", "`alloca`"),
    ("", "mov.u32 r, %pm3; mov.u64 x, %pm7_64;", "performance counters"),
    (".extern .func (.reg .b64 z) malloc(.reg .b64 n);", "call (x), malloc, (y);", "`malloc`"),
];

/// A module whose kernel `k` has `body`, and one in which `k` calls a function that has it.
fn both_ways(declarations: &str, body: &str) -> [Source; 2] {
    let registers = ".reg .u32 b, c; .reg .u64 x, y; .reg .pred p;";
    let function = format!(
        "{declarations} .func (.reg .b32 r) f(.reg .u32 a, .reg .u64 mine) {{ {registers} mov.u32 r, 0; {body} }}"
    );
    [
        source(
            declarations,
            &format!("{{ .reg .b32 r; mov.u32 r, 0; mov.u32 a, 41; {body} mov.u32 tid, r; }} mov.u32 r, tid;"),
        ),
        source(&function, "call (r), f, (41, mine);"),
    ]
}

fn link(source: &Source) -> Source {
    Library::default().link(source).unwrap_or_else(|error| panic!("{error}"))
}

/// The first word of the buffer after one thread has run the kernel `k`, or the error.
pub fn outcome(source: &Source) -> Result<u32, String> {
    let (grid, global) = launch(source, Geometry::linear(1, 1, 64), Options::FAST)?;
    grid.run(&global).map(|_| contents(&global)[0]).map_err(|fault| fault.to_string())
}

#[test]
fn rare_syntax_runs_linked_and_unlinked() {
    let mut inlined = 0;
    for &(declarations, body, wanted) in RUNNING {
        for source in both_ways(declarations, body) {
            let linked = link(&source);
            assert_eq!([outcome(&source), outcome(&linked)], [Ok(wanted), Ok(wanted)], "{}", linked.text);
            inlined += usize::from(linked.text.contains("@inline"));
        }
    }
    assert!(inlined + 2 >= RUNNING.len(), "{inlined}");
}

fn constant(expression: &str) -> Source {
    source(&format!(".visible .global .b64 m[] = {{0x1122334455667788, {expression}}};"), "")
}

#[test]
fn constant_expressions_follow_the_rules_of_ptx() {
    for &(expression, wanted) in CONSTANTS {
        let actual = match parse(&constant(expression)).unwrap().variables[0].initial[1] {
            crate::ptx::ast::Operand::Immediate(bits) => bits,
            crate::ptx::ast::Operand::Float(float) => float.bits(64),
            ref other => panic!("{other:?}"),
        };
        assert_eq!(actual, wanted, "{expression}");
    }
    for wrong in ["1.5 * 2", "1.0 / 0.0", "1e999", "1 % 0", "1 ? 1.5 : 2.5", "!1.5", "0f3F800000 + 1.0", "0xFFFF(1)"] {
        assert!(parse(&constant(wrong)).is_err(), "{wrong}");
    }
}

#[test]
fn what_the_emulator_lacks_is_named_and_blocks_no_other_kernel() {
    for &(declarations, body, feature) in LACKING {
        for source in both_ways(declarations, body) {
            let linked = link(&source);
            let message = outcome(&linked).unwrap_err();
            assert!(
                message.starts_with("k.ptx:") && message.contains(feature) && message.contains("a GPU can run"),
                "{message}"
            );
            let other = linked.text.replace(".entry k(", ".entry other(")
                + &super::source("", "mov.u32 r, 7;").text.replace(".version 8.4 .target sm_90 .address_size 64", "");
            assert_eq!(outcome(&Source::new("k.ptx", other)), Ok(7));
        }
    }
}

/// A table of three functions. The second needs textures, and the third is undefined but takes no argument.
const TABLE: &str = ".func (.reg .u32 z) f(.reg .u32 n) { add.u32 z, n, 1; } \
    .func (.reg .u32 z) g(.reg .u32 n) { .reg .u64 t; txq.width.b32 z, [t]; } \
    .extern .func (.reg .u32 z) h(); .global .u64 table[] = {f, g, h};";

fn through_table(index: usize) -> Source {
    source(
        TABLE,
        &format!(
            "ld.global.u64 x, table[{index}]; P: .callprototype (.reg .u32 _) _ (.reg .u32 _); call (r), x, (4), P;"
        ),
    )
}

#[test]
fn a_table_of_functions_fails_only_for_the_one_that_is_called() {
    assert_eq!(outcome(&through_table(0)), Ok(5));
    assert!(outcome(&through_table(1)).unwrap_err().contains("textures"));
    let undefined = source(TABLE, "ld.global.u64 x, table[2]; P: .callprototype (.reg .u32 _) _ (); call (r), x, P;");
    assert!(outcome(&undefined).unwrap_err().contains("the function `h` is undefined"));
}

#[test]
fn a_pointer_may_lead_to_a_function_that_only_another_kernel_names() {
    let declarations = ".func (.reg .u32 z) f() { mov.u32 z, 3; } .entry other() { .reg .u64 x; mov.u64 x, f; }";
    // The address of the module's first function is 16.
    let body = "mov.u64 x, 16; P: .callprototype (.reg .u32 _) _ (); call (r), x, P;";
    assert_eq!(outcome(&source(declarations, body)), Ok(3));
}

/// Functions and variables, none of which a kernel may reach.
const FAULTY: &str = ".extern .func (.param .b32 z) missing(.param .b32 n); \
    .extern .const .align 8 .b8 _ZN2ns5tableE[]; \
    .extern .entry child(); .extern .global .u32 v; .global .u64 pointer = generic(v); \
    .func objected() { ret;; } \
    .func calls() { .param .b32 z, n; call (z), missing, (n); .extern .func nested(); call nested; } \
    .entry reads() { .reg .u32 a; .reg .u64 x; ld.const.u32 a, [_ZN2ns5tableE]; mov.u64 x, child; call calls; }";

#[test]
fn an_undefined_name_or_an_objection_blocks_only_the_kernels_that_reach_it() {
    assert_eq!(outcome(&source(FAULTY, "mov.u32 r, 2;")), Ok(2));
    for (body, wanted) in [
        ("call calls;", "is undefined; link the module that defines it"),
        ("ld.const.u32 r, [_ZN2ns5tableE];", "k.ptx:2:1: the variable `ns::table` is undefined"),
        ("ld.global.u64 x, [pointer];", "k.ptx:2:1: the variable `v` is undefined"),
        ("call objected;", "no empty statement"),
    ] {
        let message = outcome(&source(FAULTY, body)).unwrap_err();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn the_text_for_a_driver_defines_everything_but_the_drivers_functions() {
    let plain = source(".extern .func free(.param .b64 n); .extern .shared .b8 s[];", "");
    assert_eq!(loadable(&parse(&plain).unwrap()).text, plain.text);
    let module = parse(&loadable(&parse(&source(FAULTY, "")).unwrap())).unwrap();
    assert!(module.variables.iter().all(|variable| !variable.is_extern));
    assert!(module.functions.iter().all(|function| module.definition(&function.name).unwrap().objection.is_none()));
}

#[test]
#[ignore = "needs ptxas 12.4 on the PATH"]
fn ptxas_accepts_the_rare_syntax_linked_and_unlinked() {
    let rows = RUNNING.iter().map(|row| (row.0, row.1)).chain(LACKING.iter().map(|row| (row.0, row.1)));
    for source in rows.flat_map(|(declarations, body)| both_ways(declarations, body)) {
        for text in [link(&source), source] {
            assert_eq!(ptxas(&text), Ok(()), "{}", text.text);
        }
    }
    for source in [source(FAULTY, ""), through_table(0)] {
        assert!(ptxas(&source).is_err());
        assert_eq!(ptxas(&loadable(&parse(&source).unwrap())), Ok(()));
    }
}

#[test]
#[ignore = "needs ptxas 12.4 on the PATH"]
fn ptxas_gives_the_constants_the_same_values() {
    let folder = tempfile::tempdir().unwrap();
    for &(expression, wanted) in CONSTANTS {
        std::fs::write(folder.path().join("k.ptx"), &*constant(expression).text).unwrap();
        let mut ptxas = std::process::Command::new("ptxas");
        assert!(ptxas.args(["-arch=sm_90", "k.ptx", "-o", "k.cubin"]).current_dir(&folder).status().unwrap().success());
        let bytes = [0x1122334455667788, wanted].map(i64::to_le_bytes).concat();
        let cubin = std::fs::read(folder.path().join("k.cubin")).unwrap();
        assert!(cubin.windows(16).any(|window| window == bytes), "{expression}");
    }
}
